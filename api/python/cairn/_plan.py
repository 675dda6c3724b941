"""From named tensors and values back to a nested state.

A load is planned first, which changes nothing, and finished once the library has succeeded.
Where the state has tensors, they are filled. Where it has only a placeholder, such as None or a
fresh optimizer's empty dict, what was saved there is built from the version's listing.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections import deque
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

from . import _buffers, _capi, _objects, _optimizers, _values
from ._errors import InvalidError, MismatchError
from ._markers import RNG, LowestRank, PerRank
from ._objects import ARRAY_MARK, join
from ._results import Report
from ._saved import Entries, Saved, has_flag, names_below

Finish = Callable[[], Any]
"""Completes the load of one thing, and gives what is to stand in its place."""

_Allocate = Callable[[str, str, tuple[int, ...]], Any]


@dataclass(frozen=True)
class _Within:
    """What encloses a part of the state."""

    per_rank: bool = False
    state_dict: bool = False
    """It is an object's own, to be replaced through load_state_dict() and not changed."""


def _assemble(parts: dict[str, Any]) -> Any:
    """Nest the parts, which are keyed by suffix, as their outlines say."""
    suffixes = sorted(parts)

    def build(at: str) -> Any:
        thing = parts.pop(at, {})
        inner = [
            key
            for key, part in _objects.children(thing) or ()
            if isinstance(part, _values.Elsewhere)
        ]
        # Longest first, so that "a" does not take its sibling "a.b" for a part of itself.
        built = {key: build(f"{at}.{key}") for key in sorted(inner, key=lambda k: -len(str(k)))}
        thing = _replaced(thing, built)
        if isinstance(thing, dict):
            for suffix in names_below(suffixes, at):
                if suffix in parts:
                    thing[suffix[len(at) + 1 :]] = parts.pop(suffix)
        return thing

    return build("")


def _replaced(container: Any, parts: dict[Any, Any]) -> Any:
    """The container with those parts, in place unless it is immutable."""
    if not parts:
        return container
    if isinstance(container, tuple):
        items = [parts.get(i, item) for i, item in enumerate(container)]
        return getattr(container, "_make", type(container))(items)
    if isinstance(container, Mapping) and not isinstance(container, MutableMapping):
        return {**container, **parts}
    for key, part in parts.items():
        container[key] = part
    return container


def _holds_objects(thing: object) -> bool:
    return any(_objects.is_stateful(part) for _, part in _objects.walk(thing))


def _is_whole(entries: Entries) -> bool:
    return "" in entries and not has_flag(entries[""], _values.OUTLINE)


def _fits(tensor: Any, shape: tuple[int, ...]) -> bool:
    """Whether to load into `tensor`. A shard is never replaced, which would make it whole."""
    return not _buffers.is_whole(tensor) or _buffers.stored_shape(tensor) == shape


class Plan:
    """The buffers of one load, and what remains to do once they are full."""

    def __init__(
        self, saved: Saved, options: Any, *, rank: int, ranks: int, allow_pickle: bool
    ) -> None:
        self.buffers = _buffers.Buffers(loading=True)
        self.warnings: list[str] = []
        self._saved = saved
        self._options = options
        self._allow_pickle = allow_pickle
        self._ranks = ranks
        chosen = options.per_rank == _capi.PER_RANK_FROM
        self._source_rank = options.from_rank if chosen else rank
        self._has_source = chosen or saved.ranks == ranks
        self._parameters = _optimizers.Parameters(None)
        self._value_names: list[str] = []
        self._values: dict[str, Any] = {}
        self._skipped: set[str] = set()
        self._stateful_names: list[str] = []
        self._refilled: set[int] = set()
        self._kept: list[str] = []
        self._lent: dict[str, tuple[Any, int]] = {}

    def state(self, state: object) -> Finish:
        """Plan to load `state` in place."""
        _objects.check_root(state)
        if not (isinstance(state, MutableMapping) or _objects.is_stateful(state)):
            raise InvalidError(f"cannot load into a {type(state).__name__}, which is read-only")
        self._parameters = _optimizers.Parameters(state)
        finish = self._plan("", state, _Within())
        for name, (tensor, sharing) in self._lent.items():
            self._lent[name] = self.buffers.add_unshared(name, tensor, sharing), sharing
        return finish

    def name(self, name: str) -> Finish:
        """Plan to read whatever was saved as `name`."""
        return self._plan(name, None, _Within())

    def everything(self) -> Finish:
        """Plan to read every tensor and value, by name as saved."""
        wanted = {}
        for name, entry in self._saved.entries.items():
            entries = self._saved.gather(name) if not entry.is_value else {"": entry}
            if not self._saved.is_bookkeeping(name) and (mine := self._mine(name, entries)):
                wanted[name] = self._request(name, mine, None, _Within(), None)[""]

        def finish() -> dict[str, Any]:
            things = {name: get() for name, get in wanted.items()}
            return {name: thing for name, thing in things.items() if not _values.is_outline(thing)}

        return finish

    def finish(self, finish: Finish, report: Report) -> tuple[Any, Report]:
        """Complete the load, and put the library's report in the caller's terms."""
        for name in self._value_names:
            raw, tag = self.buffers.value(name)
            self._values[name] = _values.decode(raw, tag, name, allow_pickle=self._allow_pickle)
        self.buffers.copy_back()
        unused = [name for name in report.unused if not self._saved.is_bookkeeping(name)]
        skipped = sorted({*report.skipped, *self._skipped.intersection(unused)})
        unused = sorted(set(unused) - self._skipped)
        for owner in self._stateful_names if unused else ():
            self._warn_of_leftovers(owner, unused)
        thing = finish()
        missing = sorted({*report.missing, *self._kept})
        return thing, dataclasses.replace(report, missing=missing, unused=unused, skipped=skipped)

    def _warn_of_leftovers(self, owner: str, unused: list[str]) -> None:
        """Loading some of the state's objects is usual. Loading a part of one is likely a slip."""
        if owner:
            own = {_capi.text(entry.name) for entry in self._saved.gather(owner).values()}
        else:
            own = {name for name, entry in self._saved.entries.items() if not entry.is_value}
        if left := [name for name in unused if name in own]:
            names = ", ".join(f'"{name}"' for name in left[:3])
            more = f" and {len(left) - 3} more" if len(left) > 3 else ""
            self.warnings.append(f"saved, but not in state_dict() and not loaded: {names}{more}")

    def _plan(self, name: str, thing: Any, within: _Within) -> Finish:
        if _buffers.is_tensor(thing):
            return self._tensor(name, thing, within)
        if name and _objects.is_value(thing):
            return self._placeholder(name, thing, within)
        if isinstance(thing, PerRank | LowestRank):
            return self._marked(name, thing, within)
        if isinstance(thing, RNG):
            return self._rng(name, thing)
        if _objects.is_module(thing):
            return self._module(name, thing, within)
        if _objects.is_optimizer(thing):
            return self._optimizer(name, thing, within)
        if _objects.is_stateful(thing):
            return self._stateful(name, thing, within)
        if entries := self._other_form(name, thing, within):
            return self._rebuild(name, entries, thing, within)
        return self._container(name, thing, within)

    def _other_form(self, name: str, container: Any, within: _Within) -> Entries:
        """What was saved, where its form prevails over the container's: in a rank's own state, and
        in an object's lists. An object's dicts keep their keys, which may be one pipeline stage's,
        unless they held no tensor when they were saved."""
        if not name or within == _Within() or _holds_objects(container):
            return {}
        entries = self._saved.gather(name)
        prevails = within.per_rank or not isinstance(container, Mapping) or _is_whole(entries)
        return entries if prevails else {}

    def _tensor(self, name: str, tensor: Any, within: _Within) -> Finish:
        shape = getattr(tensor, "shape", ())
        unsized = within.state_dict and math.prod(shape) == 0
        if (within.per_rank or unsized) and (entries := self._saved.gather(name)):
            return self._rebuild(name, entries, tensor, within)
        return self._fill(name, tensor, _capi.REPLICATED, within)

    def _fill(self, name: str, tensor: Any, sharing: int, within: _Within) -> Finish:
        if not within.state_dict or name in self._lent:
            self.buffers.add_tensor(name, tensor, sharing)
            return lambda: tensor
        # A fresh object may hold one tensor in two places that differed when it was saved, as
        # schedulers do. So its tensors are added last, and only where nothing else is loaded.
        self._lent[name] = tensor, sharing
        return lambda: self._lent[name][0]

    def _placeholder(self, name: str, thing: Any, within: _Within) -> Finish:
        entries = self._saved.gather(name)
        if not entries:
            return self._missing(name, thing)
        if isinstance(thing, Mapping) and thing and not _is_whole(entries) and within == _Within():
            return self._container(name, thing, within)  # Its keys choose among what was saved.
        return self._rebuild(name, entries, thing, within)

    def _missing(self, name: str, thing: Any) -> Finish:
        """Ask anyway, so that the library refuses the load or reports the name."""
        self.buffers.add_value(name, b"", _values.RAW, _capi.REPLICATED)
        return lambda: thing

    def _container(self, name: str, container: Any, within: _Within) -> Finish:
        parts = [
            (key, part, self._plan(join(name, key), part, within))
            for key, part in _objects.parts_of(container)
        ]

        def finish() -> Any:
            changed = {key: new for key, old, done in parts if (new := done()) is not old}
            return _replaced(copy.copy(container) if within.state_dict else container, changed)

        return finish

    def _marked(self, name: str, marker: PerRank[Any] | LowestRank[Any], within: _Within) -> Finish:
        if isinstance(marker, PerRank):
            within = dataclasses.replace(within, per_rank=True)
            entries = self._saved.gather(name)
            if entries and not self._mine(name, entries):
                return lambda: marker
        value = self._plan(name, marker.value, within)

        def finish() -> Any:
            marker.value = value()
            return marker

        return finish

    def _rng(self, name: str, rng: RNG) -> Finish:
        entries = self._saved.gather(name)
        if entries and not self._has_source:
            self._skip(entries)
            if self._options.per_rank == _capi.PER_RANK_OWN:
                self.warnings.append(f'"{name}" was not loaded: {self._rank_change()}')
            return lambda: rng
        return self._stateful(name, rng, _Within())

    def _stateful(self, name: str, thing: Any, within: _Within) -> Finish:
        self._stateful_names.append(name)
        state = self._plan(name, thing.state_dict(), dataclasses.replace(within, state_dict=True))

        def finish() -> Any:
            thing.load_state_dict(state())
            return thing

        return finish

    def _module(self, name: str, module: Any, within: _Within) -> Finish:
        self._stateful_names.append(name)
        names = _objects.ModuleNames(module)
        state = module.state_dict()
        extra = {}
        for key, part in state.items():
            path = join(name, names.bare(key))
            if _buffers.is_tensor(part) and not key.endswith("_extra_state"):
                sharing = _capi.PER_RANK if within.per_rank else _capi.REPLICATED
                self.buffers.add_tensor(path, part, sharing)
            else:
                extra[key] = self._plan(path, part, dataclasses.replace(within, state_dict=True))

        def finish() -> Any:
            # For hooks and extra state. torch skips the copy of a tensor onto itself.
            state.update({key: done() for key, done in extra.items()})
            module.load_state_dict(state)
            return module

        return finish

    def _optimizer(self, name: str, optimizer: Any, within: _Within) -> Finish:
        within = dataclasses.replace(within, state_dict=True)
        if module := self._parameters.fsdp_of(optimizer):
            flattened = self._stateful(
                name, _optimizers.FlattenedOptimizer(module, optimizer), within
            )
            return lambda: (flattened(), optimizer)[1]
        named = _optimizers.NamedOptimizer(name, optimizer, self._parameters)
        groups_name = join(name, "param_groups")
        saved_groups = self._saved.gather(groups_name)
        if saved_groups and "" not in saved_groups:
            named.check_group_count(len({suffix.split(".")[1] for suffix in saved_groups}))
            groups = self._container(groups_name, named.groups, within)
        else:
            groups = self._placeholder(groups_name, named.groups, within)
        state = self._parameter_states(name, named, within, from_state_dict="" in saved_groups)
        rest = self._container(name, named.rest, within)

        def finish() -> Any:
            named.restore({key: done() for key, done in state.items()}, groups(), rest())
            self.warnings += named.warnings
            return optimizer

        return finish

    def _parameter_states(
        self,
        name: str,
        named: _optimizers.NamedOptimizer,
        within: _Within,
        *,
        from_state_dict: bool,
    ) -> dict[str, Finish]:
        def gather(key: object) -> Entries:
            entries = self._saved.gather(join(name, f"state.{key}"))
            # Without an outline, deeper names belong to another parameter: "0.weight", not "0".
            return {s: e for s, e in entries.items() if "" in entries or s.count(".") == 1}

        keys: Mapping[str, object] = {parameter: parameter for parameter in named.state}
        found = {parameter: gather(parameter) for parameter in named.state}
        if not any(found.values()):
            by_position = {each: gather(named.positions[each]) for each in named.state}
            if any(by_position.values()):
                keys, found = named.positions, by_position
        # A plain state dict has no entry for a parameter that has no state.
        saved_state = self._saved.gather(join(name, "state")) if from_state_dict else {}
        gaps = from_state_dict and (any(found.values()) or not any(saved_state))
        plans = {}
        for parameter, entry in named.state.items():
            path = join(name, f"state.{keys[parameter]}")
            if found[parameter]:
                allocate = functools.partial(named.allocate, parameter, cast=self._options.cast)
                plans[parameter] = self._rebuild(path, found[parameter], entry, within, allocate)
            elif not gaps and named.parameters[parameter].requires_grad:
                plans[parameter] = self._missing(path, entry)
        return plans

    def _rebuild(
        self,
        name: str,
        entries: Entries,
        template: Any,
        within: _Within,
        allocate: _Allocate | None = None,
    ) -> Finish:
        """Plan to build what was saved, in the template's tensors where they fit."""
        mine = self._mine(name, entries)
        if not mine:
            return lambda: template
        parts = self._request(name, mine, template, within, allocate)

        def finish() -> Any:
            thing = _assemble({suffix: get() for suffix, get in parts.items()})
            if self._options.allow_missing and allocate is None:
                self._keep_unsaved_keys(name, template, thing)
            return thing if within.state_dict else self._refill(template, thing)

        return finish

    def _keep_unsaved_keys(self, name: str, old: Any, new: Any) -> None:
        """The library sees a dict of plain values as one name, and so none of its keys."""
        if isinstance(old, Mapping) and isinstance(new, dict):
            for key, part in old.items():
                if key in new:
                    self._keep_unsaved_keys(join(name, key), part, new[key])
                else:
                    new[key] = part
                    self._kept.append(join(name, key))

    def _request(
        self,
        name: str,
        entries: Entries,
        template: Any,
        within: _Within,
        allocate: _Allocate | None,
    ) -> dict[str, Finish]:
        existing = dict(_objects.walk(template, name))
        parts: dict[str, Finish] = {}
        for suffix, entry in entries.items():
            path = name + suffix
            if suffix.endswith(ARRAY_MARK):
                continue
            if entry.is_value:
                parts[suffix] = self._request_value(path, entry)
                continue
            tensor, shape = existing.get(path), self._shape(entry)
            if not _buffers.is_tensor(tensor) or not _fits(tensor, shape):
                dtype = _capi.text(_capi.library().cairn_dtype_name(entry.dtype))
                as_array = suffix + ARRAY_MARK in entries
                if allocate and not as_array:
                    tensor = allocate(path, dtype, shape)
                else:
                    device = getattr(tensor, "device", "cpu")
                    tensor = _buffers.allocate(path, dtype, shape, device, as_array=as_array)
            parts[suffix] = self._fill(path, tensor, entry.sharing, within)
        return parts

    def _request_value(self, name: str, entry: Any) -> Finish:
        if has_flag(entry, _values.PICKLED) and not self._allow_pickle:
            raise _values.pickle_refusal(name)
        self.buffers.add_value(name, b"", entry.tag, entry.sharing)
        self._value_names.append(name)
        return lambda: self._values[name]

    def _refill(self, old: Any, new: Any) -> Any:
        """Fill the caller's own list or dict, which others may refer to. One that stands in two
        places can hold only the first's contents."""
        mutable = isinstance(old, list | dict | set | deque)
        if not mutable or type(old) is not type(new) or id(old) in self._refilled:
            return new
        if any(
            getattr(old, a, None) != getattr(new, a, None) for a in ("maxlen", "default_factory")
        ):
            return new
        self._refilled.add(id(old))
        old.clear()
        (old.extend if isinstance(old, list | deque) else old.update)(new)
        return old

    def _mine(self, name: str, entries: Entries) -> Entries:
        """The entries without per-rank state that is not for this rank."""
        own = {s: entry for s, entry in entries.items() if entry.sharing == _capi.PER_RANK}
        if not own:
            return entries
        if not self._has_source:
            if self._options.per_rank == _capi.PER_RANK_OWN:
                raise MismatchError(
                    f'cannot load "{name}": {self._rank_change()}; pass per_rank="skip" to leave '
                    "it, or per_rank=RANK to take a saved rank's"
                )
            self._skip(own)
            return {s: entry for s, entry in entries.items() if s not in own}
        mine = {s: e for s, e in entries.items() if s not in own or self._part(e) is not None}
        if not mine:
            raise MismatchError(f'cannot load "{name}": rank {self._source_rank} did not save it')
        return mine

    def _skip(self, entries: Entries) -> None:
        self._skipped.update(_capi.text(entry.name) for entry in entries.values())

    def _rank_change(self) -> str:
        return f"it is per-rank, and the rank count went from {self._saved.ranks} to {self._ranks}"

    def _part(self, entry: Any) -> Any:
        # Parts are in rank order, so where every rank has one there is no need to search.
        for i in range(min(self._source_rank, entry.part_count - 1), -1, -1):
            if entry.parts[i].contents.rank == self._source_rank:
                return entry.parts[i].contents
        return None

    def _shape(self, entry: Any) -> tuple[int, ...]:
        whole = self._part(entry) if entry.sharing == _capi.PER_RANK else entry
        return tuple(whole.shape[: entry.ndim])
