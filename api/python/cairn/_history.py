"""The methods of a store that ask about its history, edit it, and keep it sound."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, SupportsFloat, TypeVar

from . import _capi, _export, _options, _results, _values
from ._capi import optional_string, path_string, string
from ._errors import InvalidError
from ._handle import Handle
from ._options import AnyPath, Selector, optional_selector, selector
from ._results import Change, Health, StoreInfo, StoreStatus, TensorInfo, Verdict, Version

_Result = TypeVar("_Result")
_Arguments = Callable[[], tuple[Any, ...]]


def _is_mark(info: TensorInfo | None) -> bool:
    return info is not None and info.is_value and _values.has_flag(info.tag, _values.MARK)


class History:
    """The half of `Store` that moves no tensor into or out of Python, and so needs no torch."""

    _handle: Handle

    def history(
        self,
        *,
        all: bool = False,  # noqa: A002 (as `cairn log --all`)
        first_iteration: int | None = None,
        last_iteration: int | None = None,
        metric: str | None = None,
        above: float | None = None,
        below: float | None = None,
        limit: int | None = None,
    ) -> list[Version]:
        """The versions on the head's line or, with `all`, on every branch, newest first.

        With `metric`, only those that have it, strictly between `above` and `below`. With `limit`,
        at most so many. Local: on several ranks it is as of the last collective call; see
        `refresh`.
        """
        with self._handle.local():
            options = _options.log(
                first_iteration, last_iteration, metric, above, below, all_branches=all, limit=limit
            )
            if self._handle.ranks == 1 and not self._handle.flight:
                self._handle.call("cairn_refresh")
            return self._handle.fetch("cairn_log", _results.history, options)[:limit]

    def refresh(self) -> None:
        """Read the catalog again, to see what other writers did."""
        self._do("cairn_refresh", tuple)

    def describe(self) -> StoreInfo:
        """The part of `status` that is local: id, head, rules, retention and traffic."""
        with self._handle.local():
            return self._handle.fetch("cairn_describe", _results.store_info)

    def status(self) -> StoreStatus:
        """Who writes to the store, how safe its versions are, and what space it takes."""
        return self._ask("cairn_get_status", _results.store_status, tuple)

    @contextlib.contextmanager
    def hold(self, version: Selector = "latest") -> Iterator[Version]:
        """Let this handle load, export and diff a version for a `with` block, although a job that
        is running prunes or thins it."""
        held = self._ask("cairn_hold", _results.version, lambda: (selector(version),))
        try:
            yield held
        finally:
            # Closing the store has ended the hold already.
            with contextlib.suppress(InvalidError), self._handle.local():
                self._handle.release(held.id)

    def inspect(self, version: Selector = "latest") -> dict[str, TensorInfo]:
        """The tensors and values of a version by name, also after its data was pruned."""
        listing = self._ask("cairn_inspect", _results.tensors, lambda: (selector(version),))
        return {tensor.name: tensor for tensor in listing if not _is_mark(tensor)}

    def trace(self, name: str) -> list[TensorInfo]:
        """One tensor, under any spelling of its name, along the head's line, newest first."""
        return self._ask("cairn_trace", _results.tensors, lambda: (string(name, "name"),))

    def first_bad(self, name: str | None = None) -> list[TensorInfo]:
        """The tensors with a NaN or new infinities, in the first version where `name`, or any
        tensor, has them. Empty if there is no such version."""
        return self._ask(
            "cairn_first_bad", _results.tensors, lambda: (optional_string(name, "name"),)
        )

    def diff(self, before: Selector, after: Selector, *, measure: bool = False) -> list[Change]:
        """Compare two versions, whatever their shardings. `measure` finds each change's size."""
        options = _capi.sized(_capi.DiffOptions, measure=measure)
        changes = self._ask(
            "cairn_diff", _results.changes, lambda: (selector(before), selector(after), options)
        )
        return [change for change in changes if not _is_mark(change.after or change.before)]

    def tag(self, version: Selector, tag: str, *, move: bool = False) -> None:
        """Tag a version, which keeps its data. `move` takes the tag from another version."""
        self._do("cairn_tag", lambda: (selector(version), string(tag, "tag"), move))

    def untag(self, tag: str) -> None:
        """Remove a tag."""
        self._do("cairn_untag", lambda: (string(tag, "tag"),))

    def note(self, version: Selector, note: str | None) -> None:
        """Replace a version's note, or remove it."""
        self._do("cairn_note", lambda: (selector(version), optional_string(note, "note")))

    annotate = note

    def set_metrics(self, version: Selector, metrics: Mapping[str, SupportsFloat]) -> None:
        """Add rank 0's metrics to a version, in place of any with the same names."""
        self._do(
            "cairn_set_metrics",
            lambda: (selector(version), _options.metrics(metrics), len(metrics)),
        )

    def drop(
        self, version: Selector, *, branch: bool = False, dry_run: bool = False
    ) -> list[Verdict]:
        """Delete the data of a version or, with `branch`, of the branch that it is on."""
        options = _capi.sized(_capi.DropOptions, branch=branch, dry_run=dry_run)
        return self._ask("cairn_drop", _results.verdicts, lambda: (selector(version), options))

    def prune(
        self,
        *,
        keep_last: int | None = None,
        keep_every: int | None = None,
        keep_best: int | None = None,
        best_metric: str | None = None,
        keep_full: int | None = None,
        thin_to: str | None = None,
        remember: bool = False,
        dry_run: bool = False,
    ) -> list[Verdict]:
        """Apply a retention policy, by default the one in force, and delete what no version needs.

        `remember` keeps the policy in the store, to apply after every save.
        """

        def arguments() -> tuple[Any]:
            policy = _options.optional_retention(
                keep_last=keep_last,
                keep_every=keep_every,
                keep_best=keep_best,
                best_metric=best_metric,
                keep_full=keep_full,
                thin_to=thin_to,
            )
            return (
                _capi.sized(
                    _capi.PruneOptions, retention=policy, remember=remember, dry_run=dry_run
                ),
            )

        return self._ask("cairn_prune", _results.verdicts, arguments)

    def set_rules(self, rules: str | None) -> None:
        """Replace the store's rewrite table. None restores the default."""
        self._do("cairn_set_rules", lambda: (optional_string(rules, "rules"),))

    def canonical_name(self, name: str, *, renames: str | None = None) -> str:
        """The name that a load matches `name` by. Local."""
        with self._handle.local():
            return self._handle.canonical_name(name, _options.load(renames))

    def verify(self, version: Selector | None = None) -> Health:
        """Read and check every copy of one version, or of everything.

        Faults raise DamagedError, whose `health` lists them.
        """
        return self._ask("cairn_verify", _results.health, lambda: (optional_selector(version),))

    def repair(self, *, keep: AnyPath | None = None) -> Health:
        """Replace damaged files from sound copies and restore redundancy. Deletes no data.

        Where histories have diverged, `keep` is the directory whose head stays. Faults that remain
        raise DamagedError, whose `health` lists them.
        """
        return self._ask(
            "cairn_repair",
            _results.health,
            lambda: (None if keep is None else path_string(keep, "keep"),),
        )

    def drain(self, *leaving: AnyPath) -> None:
        """Copy what some directories hold to the others, and take them off the store's list.

        Each is a path as this rank sees it, or "host:NAME". Ranks may name different ones, or none.
        """
        self._do("cairn_drain", lambda: tuple(_options.directories(leaving).values()))

    def archive(self, path: AnyPath, version: Selector | None = None) -> None:
        """Copy one version, or all that have data, into a store at `path` on rank 0."""
        self._do("cairn_archive", lambda: (optional_selector(version), path_string(path, "path")))

    def export(
        self,
        path: AnyPath,
        version: Selector = "latest",
        *,
        under: str | None = None,
        only: _export.Patterns = (),
        skip: _export.Patterns = (),
        cast: object = None,
        canonical: bool = False,
        max_file_size: int | None = None,
    ) -> None:
        """Write a version as safetensors on rank 0, as `cairn export` does, in bounded memory.

        `path` is a folder, unless it ends in ".safetensors" or ".safetensors.index.json". `cast`
        is a float dtype or its name. A value saved as "config.json" is written beside the model.
        """
        _export.export(
            self._handle,
            path,
            version,
            under=under,
            only=only,
            skip=skip,
            cast=cast,
            canonical=canonical,
            max_file_size=max_file_size,
        )

    def _do(self, function: str, arguments: _Arguments) -> None:
        with self._handle.collective():
            self._handle.call(function, *self._checked(arguments))

    def _ask(
        self, function: str, convert: Callable[[Any], _Result], arguments: _Arguments
    ) -> _Result:
        with self._handle.collective():
            return self._handle.fetch(function, convert, *self._checked(arguments))

    def _checked(self, arguments: _Arguments) -> tuple[Any, ...]:
        with self._handle.agreed():
            return arguments()
