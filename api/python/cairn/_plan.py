"""From named tensors and values back to a nested state.

A load is planned first, which changes nothing, and finished once the library has filled the
buffers. Two rules decide what comes back:

- In the caller's own containers, the keys choose what is loaded, and tensors are filled in place.
- Everywhere else, what was saved is rebuilt: in an object's state, in per-rank state, and for a
  placeholder such as None. What is there now is only a template, whose tensors are used as buffers.
"""

from __future__ import annotations

import dataclasses
import importlib.util
import sys
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any, NamedTuple

from . import _capi, _containers, _dtypes, _generators, _objects, _rebuilding, _tensors, _values
from ._buffers import Buffers
from ._capture import Capture
from ._classes import Classes
from ._errors import InvalidError, MismatchError, UnsupportedError
from ._markers import LowestRank, PerRank
from ._names import ARRAY_MARK, TENSOR_MARK, join
from ._reading import Reader
from ._results import Report
from ._saved import Entry, Saved
from ._tensors import ARRAY, PLAIN, Sharded, Whole
from ._tensors.kind import check_shape
from ._tensors.lazy import is_lazy
from ._values import Assembly

Finish = Callable[[], Any]
"""Completes the load of one thing, and gives what is to stand in its place."""


class Place(NamedTuple):
    """What encloses a part of the state."""

    per_rank: bool = False
    owner: object = None
    """The object whose state this is. The template is not the caller's, and stays as it is."""
    parameter: Any = None
    """The parameter whose optimizer state this is, if it is known."""
    allocate: Callable[[str, Entry, dict[str, Any]], Any] | None = None
    """May give the memory for a saved tensor with these marks."""

    def for_parts(self) -> Place:
        """The place of a composite tensor's parts."""
        return Place(self.per_rank, self.owner or object())


@dataclasses.dataclass
class _Loan:
    """A tensor in an object's state, which names that shared their memory at the save share."""

    names: list[str]
    tensor: Any
    kind: Whole | Sharded
    entry: Entry
    marks: dict[str, Any]


class Plan:
    """The buffers of one load, and what remains to do once they are full."""

    def __init__(
        self,
        capture: Capture,
        saved: Saved,
        options: Any,
        *,
        ranks: int,
        keys_in_use: set[str],
        allow_pickle: bool,
    ) -> None:
        self.buffers = Buffers(loading=True)
        self.capture = capture
        self.saved = saved
        self.options = options
        self.reader = Reader(saved, Classes(capture.examples), allow_pickle=allow_pickle)
        self.keys_in_use = keys_in_use
        """The names of the keys that objects' dicts have now, on any rank."""
        self.taken: set[str] = set()
        """The saved names that have been dealt with."""
        self.missing: list[str] = []
        """Names that were not saved, and that the library does not know were wanted."""
        self.warnings: list[str] = []
        self._ranks = ranks
        self._skipped: set[str] = set()
        self._refilled: set[int] = set()
        self._loans: dict[object, _Loan] = {}
        self._calls: list[tuple[_objects.Object, str, Callable[[], None]]] = []

    # What a load, a rollback and a read ask for.

    def state(self) -> Finish:
        """Plan to load the captured state in place."""
        state = self.capture.state
        if not (isinstance(state, MutableMapping) or id(state) in self.capture.objects):
            raise InvalidError(f"cannot load into a {type(state).__name__}, which is read-only")
        return self.thing("", state, Place())

    def name(self, name: str) -> Finish:
        """Plan to read whatever was saved as `name`."""
        return self.rebuild(name, None, Place())

    def everything(self) -> Finish:
        """Plan to read every tensor and value, by name as saved."""
        wanted = {}
        for name, entry in self.saved.entries.items():
            if name in self.taken or entry.is_bookkeeping or self.skips(name, entry):
                continue
            is_outline = name in self.saved.contents and _values.is_outline(
                self.reader.value(entry, base_types=True)
            )
            if is_outline:
                self.want_value(name, entry)
            else:
                wanted[name] = self.rebuild(name, None, Place())
        return lambda: {name: finish() for name, finish in wanted.items()}

    def complete(self) -> None:
        """Do the planning that has to wait for all the rest."""
        for view, name, _ in self._calls:
            view.check(self, name)
        # A new object may hold one tensor in two places that differed when it was saved, as
        # schedulers do. So its tensors are used only where nothing else is loaded.
        for loan in self._loans.values():
            if isinstance(loan.kind, Whole) and self.buffers.holds(loan.kind.address(loan.tensor)):
                loan.tensor = self._allocate(loan.names[0], loan.entry, loan.marks, loan.tensor)
            for name in loan.names:
                self.buffers.add_tensor(name, loan.tensor, _dense_kind(loan.tensor))

    def finish(self, finish: Finish, report: Report) -> tuple[Any, Report]:
        """Complete the load, and put the library's report in the caller's terms."""
        self.buffers.copy_back()
        thing = finish()
        unused = {name for name in report.unused if not self.saved.is_bookkeeping(name)}
        skipped = sorted({*report.skipped, *(unused & self._skipped)})
        unused -= self._skipped
        for view, name, load in sorted(self._calls, key=lambda call: call[0].order):
            load()
            view.warn_of_unused(self, name, unused)
        missing = sorted({*report.missing, *self.missing})
        return thing, dataclasses.replace(
            report, missing=missing, unused=sorted(unused), skipped=skipped
        )

    # The caller's own state.

    def thing(self, name: str, template: Any, place: Place) -> Finish:
        """Plan for anything, by whichever rule applies."""
        is_callers = not (place.owner or place.per_rank)
        if kind := _tensors.kind_of(template):
            if not is_callers:
                return self.rebuild(name, template, place)
            if kind.is_filled_directly(template):
                return self.fill(name, template)
            finish = self.rebuild_same_shape(name, template, place.for_parts())
            return lambda: _tensors.overwrite(template, finish())
        if isinstance(template, PerRank | LowestRank):
            return self._marked(name, template, place)
        if view := self.capture.objects.get(id(template)):
            if load := view.plan(self, name, Place(place.per_rank, view)):
                self._calls.append((view, name, load))
            return lambda: template
        if by_parameter := _objects.plan_optimizer_state(self, name, template, place):
            return by_parameter
        if is_callers and self._keys_choose(name, template):
            return self.by_template(name, template, place)
        return self.rebuild(name, template, place)

    def fill(self, name: str, tensor: Any) -> Finish:
        """Plan to fill a tensor in place. The library checks its shape and dtype."""
        self.buffers.add_tensor(name, tensor, _dense_kind(tensor))
        return lambda: tensor

    def by_template(self, name: str, container: Any, place: Place) -> Finish:
        """Plan to load the parts that a container has now."""
        parts, prefix = _containers.parts(container) or {}, join(name, "")
        is_callers, others = not (place.owner or place.per_rank), []
        for key, part in parts.items():
            if is_callers and _tensors.kind_of(part) is PLAIN:  # Quickly, as there may be many.
                self.buffers.add_tensor(f"{prefix}{key}", part, PLAIN)
            else:
                others.append(key)
        # Longest first, so that "a" does not take its sibling "a.b" for a part of itself.
        others.sort(key=lambda key: -len(str(key)))
        plans = {key: self.thing(join(name, key), parts[key], place) for key in others}

        def finish() -> Any:
            changed = {key: new for key, done in plans.items() if (new := done()) is not parts[key]}
            if place.owner:
                return _containers.like(container, {**parts, **changed})
            return _containers.replace_parts(container, changed)

        return finish

    def _keys_choose(self, name: str, template: Any) -> bool:
        """A dict of plain values is replaced whole, if it was saved as one value."""
        if not name or not self.capture.is_value(template):
            return True
        if not (isinstance(template, Mapping) and template):
            return False
        found = self.saved.look_up(name)
        return found.is_bookkeeping if isinstance(found, Entry) else bool(found)

    def _marked(self, name: str, marker: PerRank[Any] | LowestRank[Any], place: Place) -> Finish:
        if isinstance(marker, PerRank):
            place = place._replace(per_rank=True)
            found = self.saved.look_up(name)
            entries = [found] if isinstance(found, Entry) else list(found.values())
            if entries and all(self.skips(name, entry) for entry in entries):
                return lambda: marker
        value = self.thing(name, marker.value, place)

        def finish() -> Any:
            marker.value = value()
            return marker

        return finish

    # What was saved.

    def rebuild(self, name: str, template: Any, place: Place) -> Finish:
        """Plan to build what was saved as `name`, in the template's tensors where they fit."""
        entry = self.saved.look_up(name) if name else self.reader.root_outline() or {}
        if not isinstance(entry, Entry):
            if name and not entry:
                return self._unnamed(name, template, place)
            if _containers.is_sequence(template) and template:
                return self.by_template(name, template, place)
            if _tensors.kind_of(template):
                return self.unsaved(name, template)
            return self.rebuild_from_names(name, template, place)
        if self.skips(name, entry):
            return lambda: template
        if not entry.is_value:
            return self._tensor(name, entry, template, place)
        self.want_value(name or entry.name, entry)
        if not _values.is_python(entry.tag):
            return lambda: self.buffers.value(name)
        value = self.reader.value(entry, base_types=not place.owner)
        if isinstance(value, Assembly):
            return _tensors.composite(name, value).plan(self, name, value, template, place)
        if _values.is_outline(value) or type(value) is _containers.TextKeys:
            is_complete = _values.has_flag(entry.tag, _values.COMPLETE)
            return _rebuilding.container(self, name, value, template, place, is_complete)
        return self._value(name, value, template, place)

    def rebuild_from_names(self, name: str, template: Any, place: Place) -> Finish:
        return _rebuilding.container(self, name, None, template, place, False)

    def rebuild_same_shape(self, name: str, tensor: Any, place: Place) -> Finish:
        """Like `rebuild`, for a tensor whose shape cannot change."""
        entry = self.saved.find(name)
        if entry and not is_lazy(tensor) and not self.skips(name, entry):
            saved = self.reader.preview(name) if entry.is_value else entry
            if not hasattr(saved, "shape"):
                raise MismatchError(f'"{name}" is wanted as a tensor but was saved as a value')
            if not (isinstance(saved, Assembly) and saved.kind == "uninitialized"):
                check_shape(name, tensor, saved.shape)
        return self.rebuild(name, tensor, place)

    def has(self, name: str) -> bool:
        return bool(self.saved.look_up(name) or self.reader.inside_value(name))

    def take(self, name: str) -> None:
        """Count all that was saved as `name` as dealt with."""
        entry = self.saved.find(name)
        if entry:
            self.taken.add(entry.name)
        if entry is None or entry.is_value:
            self.taken.update(each.name for each in self.saved.below(name).values())

    def want_value(self, name: str, entry: Entry) -> None:
        """Ask the library for it, even if it was read ahead, so that it checks the name."""
        if entry.name not in self.taken or not self.buffers.has(name):
            self.buffers.want_value(name)
        self.taken.add(entry.name)

    def unsaved(self, name: str, template: Any) -> Finish:
        """Ask anyway, so that the library refuses the load or reports the name."""
        self.buffers.want_value(name)
        return lambda: template

    def skips(self, name: str, entry: Entry) -> bool:
        """Whether it is per-rank state of another rank count. Raises unless that is allowed."""
        if self.saved.source_rank is not None or not entry.is_per_rank:
            return False
        if self.options.per_rank == _capi.PER_RANK_OWN:
            raise MismatchError(
                f'cannot load "{name}": {self.rank_change()}; pass per_rank="skip" to leave it, '
                "or per_rank=RANK to take a saved rank's"
            )
        self.skip(name)
        return True

    def skip(self, name: str) -> None:
        entries = [self.saved.find(name), *self.saved.below(name).values()]
        self._skipped.update(entry.name for entry in entries if entry and entry.is_per_rank)

    def rank_change(self) -> str:
        return f"it is per-rank, and the rank count went from {self.saved.ranks} to {self._ranks}"

    def _unnamed(self, name: str, template: Any, place: Place) -> Finish:
        """Nothing has this name, but it may be a part of a value."""
        if inside := self.reader.inside_value(name):
            outer, value = inside
            if not self.buffers.has(outer):
                self.buffers.want_value(outer)
            return self._value(name, value, template, place)
        if _containers.parts(template) and not self.capture.is_value(template):
            return self.by_template(name, template, place)
        return self.unsaved(name, template)

    def _value(self, name: str, value: Any, template: Any, place: Place) -> Finish:
        if _containers.parts(template) and self.capture.holds_objects(template):
            return self.by_template(name, template, place)
        if self.options.allow_missing and place.allocate is None:
            self._keep_unsaved_keys(name, template, value)
        return lambda: self.deliver(template, value, place)

    def _keep_unsaved_keys(self, name: str, old: Any, new: Any) -> None:
        """The library sees a dict of plain values as one name, and so none of its keys."""
        if isinstance(old, Mapping) and isinstance(new, dict):
            for key, part in old.items():
                if key in new:
                    self._keep_unsaved_keys(join(name, key), part, new[key])
                else:
                    new[key] = part
                    self.missing.append(join(name, key))

    def deliver(self, old: Any, new: Any, place: Place) -> Any:
        """Fill the caller's own container or generator, which others may refer to. One that
        stands in two places can hold only the first's contents."""
        if place.owner or id(old) in self._refilled:
            return new
        if not (_containers.refill(old, new) or _generators.refill(old, new)):
            return new
        self._refilled.add(id(old))
        return old

    def _tensor(self, name: str, entry: Entry, template: Any, place: Place) -> Finish:
        self.taken.add(entry.name)
        key = (id(place.owner), entry.original) if place.owner else name
        kind = _tensors.kind_of(template)
        if isinstance(kind, Sharded):  # It is never replaced, which would make it whole.
            return self.fill(name, _tensors.plain_shards(template))
        if loan := self._loans.get(key):
            loan.names.append(name)
        else:
            marks = self.reader.marks_beside(entry, (ARRAY_MARK, TENSOR_MARK))
            if not (isinstance(kind, Whole) and self._fits(template, kind, entry, marks)):
                given = place.allocate(name, entry, marks) if place.allocate else None
                template = self._allocate(name, entry, marks, template) if given is None else given
            loan = self._loans[key] = _Loan([name], template, _dense_kind(template), entry, marks)
        return lambda: loan.tensor

    def _fits(self, tensor: Any, kind: Whole, entry: Entry, marks: dict[str, Any]) -> bool:
        dtype = _dtypes.code(tensor.dtype)
        if dtype != entry.dtype and not (
            self.options.cast and _dtypes.is_float(dtype) and _dtypes.is_float(entry.dtype)
        ):
            return False
        if tuple(tensor.shape) != entry.shape or not kind.is_writable(tensor):
            return False
        if not (marks or self.saved.has_every_mark):
            return True
        return (kind is ARRAY) == (ARRAY_MARK in marks) and kind.fits(tensor, marks)

    def _allocate(self, name: str, entry: Entry, marks: dict[str, Any], near: Any) -> Any:
        """Memory for a saved tensor: torch's if that is installed, and otherwise NumPy's."""
        has_torch = sys.modules.get("torch") or importlib.util.find_spec("torch")
        kind = PLAIN if has_torch and ARRAY_MARK not in marks else ARRAY
        dtype = entry.dtype_name
        if self.options.cast and _dtypes.is_float(entry.dtype) and _tensors.kind_of(near) is kind:
            wanted = _dtypes.code(near.dtype)
            dtype = _dtypes.their_name(wanted) if _dtypes.is_float(wanted) else dtype
        try:
            return kind.allocate(dtype, entry.shape, marks, near)
        except (ImportError, TypeError, AttributeError) as cause:
            raise UnsupportedError(
                f'cannot load "{name}": no installed torch or NumPy has its dtype, {dtype}'
            ) from cause


def _dense_kind(tensor: Any) -> Whole | Sharded:
    kind = _tensors.kind_of(tensor)
    assert isinstance(kind, Whole | Sharded)
    return kind
