"""The steps of a load."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

from . import _capi, _containers, _results, _tensors
from ._buffers import Buffers
from ._capture import Capture
from ._errors import DamagedError, EmptyError, Error, MismatchError, NotFoundError
from ._handle import Handle, warn
from ._names import ancestors, join
from ._planning.place import Finish
from ._planning.plan import Plan
from ._planning.saved import Saved
from ._results import Report

_READS_AHEAD = ""
"""What a rank tells the others if it needs values to plan with. No key has this name."""


@dataclasses.dataclass(frozen=True)
class Request:
    """What to load."""

    state: object
    names: list[str] | None
    """The names to read with no template, where "" is all. None to load the state."""
    plan: Callable[[Plan], Finish]


def into(state: object) -> Request:
    return Request(state, None, Plan.state)


def reading(name: str | None) -> Request:
    if name is None:
        return Request({}, [""], Plan.everything)
    return Request({}, [name], lambda plan: plan.name(name))


class _OtherVersionError(Exception):
    """The library fell back, or another writer moved the head, after the version was listed."""

    def __init__(self, report: Report) -> None:
        self.report = report


class _PassOverError(Exception):
    """The version is partial, and a full one has more of what is wanted."""


class Load:
    """List a version, read its values, plan for it, load it and finish. Collective."""

    def __init__(
        self, handle: Handle, function: str, options: Any, request: Request, *, allow_pickle: bool
    ) -> None:
        self._handle = handle
        self._function = function
        self._options = options
        self._request = request
        self._allow_pickle = allow_pickle
        self._buffers_changed = False
        self._among_full: bytes | None = None
        """The selector that passes over partial versions, while that is still a choice."""

    def run(self, selector: bytes) -> tuple[Any, Report]:
        if selector in (b"latest", b"clean") or selector.startswith((b"min:", b"max:")):
            self._among_full = b"full:" + selector
        try:
            return self._run_with_fallback(selector)
        except _PassOverError as passing:
            reason = str(passing)
        self._among_full = None
        warn(f"passing over partial versions: {reason}")
        result, report = self._run_with_fallback(b"full:" + selector)
        return result, dataclasses.replace(report, fallback=report.fallback or reason)

    def _run_with_fallback(self, selector: bytes) -> tuple[Any, Report]:
        try:
            return self._attempt(selector)
        except _OtherVersionError as other:
            first = other.report
        # That version may hold other things, such as no optimizer state yet, so plan again.
        try:
            result, report = self._attempt_from(first)
        except Error as error:
            error.buffers_changed |= self._buffers_changed
            raise
        return result, dataclasses.replace(report, fallback=first.fallback)

    def _attempt_from(self, chosen: Report) -> tuple[Any, Report]:
        """Where only the values of a version were found sound, its tensors may not be."""
        line = self._handle.fetch("cairn_log", _results.history, None) if chosen.fallback else []
        takes_partial = any(version.partial for version in line if version.id == chosen.id)
        ids = [each.id for each in line if each.has_data and (takes_partial or not each.partial)]
        *newer, oldest = ids[ids.index(chosen.id) :] if chosen.id in ids else [chosen.id]
        for each in newer:
            try:
                return self._attempt(_pinned(each))
            except DamagedError as error:
                self._buffers_changed |= error.buffers_changed
                warn(f"{error}; falling back further")
        return self._attempt(_pinned(oldest))

    @functools.cached_property
    def _capture(self) -> Capture:
        """Made only once there is a version to load, since state_dict() may have side effects."""
        return Capture(self._request.state, ranks=self._handle.ranks, is_for_load=True)

    def _attempt(self, selector: bytes) -> tuple[Any, Report]:
        handle = self._handle
        with self._listed(selector) as saved:
            if self._function == "cairn_rollback":
                selector = _pinned(saved.id)
            keys_in_use = self._look_ahead(selector, saved)
            with handle.agreed():
                plan = Plan(
                    self._capture,
                    saved,
                    self._options,
                    ranks=handle.ranks,
                    keys_in_use=keys_in_use,
                    allow_pickle=self._allow_pickle,
                )
                finish = self._request.plan(plan)
                plan.complete()
            if saved.is_partial and self._among_full:
                self._check_partial(saved, plan.buffers, self._among_full)
            report = self._fill(selector, saved, plan.buffers)
            with handle.agreed(buffers_changed=True):
                result, report = plan.finish(finish, report)
        for warning in plan.warnings:
            warn(warning)
        return result, report

    def _check_partial(self, partial: Saved, buffers: Buffers, among_full: bytes) -> None:
        """The library would pass over it too, but into buffers that were planned for it."""
        mine = [name for name in buffers.names() if not partial.find(name)]
        lacking = sorted(self._handle.holders(mine))
        if not lacking:
            return
        # With no full version, the library refuses the load or reports the names.
        with contextlib.suppress(NotFoundError), self._listed(among_full) as full:
            if self._options.allow_missing:
                found = [name for name in lacking if _may_hold(full, name)]
                lacking = sorted(self._handle.holders(found))
            if lacking:
                raise _PassOverError(
                    f'iteration {partial.iteration} is partial, and lacks "{lacking[0]}"'
                )

    @contextlib.contextmanager
    def _listed(self, selector: bytes) -> Iterator[Saved]:
        handle = self._handle
        with handle.result(_capi.Listing) as listing:
            self._inspect(selector, listing)
            yield Saved(
                listing.contents,
                self._options,
                handle.canonical_name,
                rank=handle.rank,
                ranks=handle.ranks,
            )

    def _inspect(self, selector: bytes, listing: Any) -> None:
        try:
            self._handle.call("cairn_inspect", selector, ctypes.byref(listing))
        except EmptyError:
            # A load must find the store empty too: that is what makes the second of two jobs that
            # start afresh get a conflict.
            self._handle.call("cairn_load", selector, Buffers(loading=True), self._options, None)
            raise

    def _look_ahead(self, selector: bytes, saved: Saved) -> set[str]:
        """Read the values that planning needs, and learn the keys that all ranks' objects have."""
        handle, buffers = self._handle, Buffers(loading=True)
        with handle.agreed():
            entries = saved.values_for(self._names_to_plan())
            for entry in entries:
                buffers.want_value(entry.name)
            views = self._capture.objects.values() if handle.ranks > 1 else ()
            keys = [key for view in views for key in view.keys()]  # noqa: SIM118
        keys_in_use = set(handle.holders([*keys, _READS_AHEAD] if entries else keys))
        if _READS_AHEAD in keys_in_use:
            self._read_values(selector, saved, buffers)
            saved.contents = {entry.name: buffers.value(entry.name) for entry in entries}
        return keys_in_use

    def _names_to_plan(self) -> list[str]:
        """The parts of the state that are more than tensors to be filled."""
        names, state = self._request.names, self._capture.state
        if names is None and id(state) in self._capture.objects:
            names = [""]
        elif names is None:
            parts = _containers.parts(state) or {}
            names = [join("", key) for key, part in parts.items() if not self._is_plain(part)]
        # A prefix rule can match a name with any other.
        moves_names = names and "prefix" in self._handle.fetch("cairn_describe", _rules)
        return [""] if moves_names else names

    def _is_plain(self, thing: object) -> bool:
        if kind := _tensors.kind_of(thing):
            return kind.is_filled_directly(thing)
        is_special = id(thing) in self._capture.objects or _containers.is_record_type(type(thing))
        parts = None if is_special else _containers.parts(thing)
        return bool(parts) and all(map(self._is_plain, (parts or {}).values()))

    def _read_values(self, selector: bytes, saved: Saved, buffers: Buffers) -> None:
        options = _capi.sized(_capi.LoadOptions, exact=True, peek=True, allow_missing=True)
        options.from_rank = self._options.from_rank
        is_chosen = self._options.per_rank == _capi.PER_RANK_FROM
        options.per_rank = _capi.PER_RANK_FROM if is_chosen else _capi.PER_RANK_SKIP
        self._call("cairn_load", selector, saved, buffers, options, lambda _: None)

    def _fill(self, selector: bytes, saved: Saved, buffers: Buffers) -> Any:
        try:
            return self._call(
                self._function, selector, saved, buffers, self._options, _results.report
            )
        except _OtherVersionError:
            self._buffers_changed = True
            raise

    def _call(
        self,
        function: str,
        selector: bytes,
        saved: Saved,
        buffers: Buffers,
        options: Any,
        convert: Callable[[Any], Any],
    ) -> Any:
        with self._handle.result(_capi.Report) as outcome:
            try:
                self._handle.call(function, selector, buffers, options, ctypes.byref(outcome))
            except MismatchError:
                if not outcome or _capi.text(outcome.contents.id) == saved.id:
                    raise
                # The library warns only of a fallback that succeeds.
                warn(_capi.text(outcome.contents.fallback))
            if _capi.text(outcome.contents.id) != saved.id:
                raise _OtherVersionError(_results.report(outcome.contents))
            return convert(outcome.contents)


def _may_hold(saved: Saved, name: str) -> bool:
    """Whether it has the name, names below it, or a value that the name may be a part of."""
    around = (saved.find(each) for each in ancestors(name))
    return bool(saved.look_up(name)) or any(each and not each.is_bookkeeping for each in around)


def _pinned(version_id: str) -> bytes:
    return f"id:{version_id}".encode()


def _rules(store_info: Any) -> str:
    return _capi.text(store_info.rules)
