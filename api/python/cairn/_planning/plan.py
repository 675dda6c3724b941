"""From named tensors and values back to a nested state.

A load is planned first, which changes nothing, and finished once the library has filled the
buffers. Two rules decide what comes back:

- In the caller's own containers, the keys choose what is loaded, and tensors are filled in place.
- Everywhere else, what was saved is rebuilt: in an object's state, in per-rank state, and for a
  placeholder such as None. What is there now is only a template, whose tensors are used as buffers.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from .. import _capi, _containers, _generators, _objects, _tensors, _values
from .._buffers import Buffers
from .._capture import Capture
from .._classes import Classes
from .._errors import InvalidError, MismatchError
from .._markers import LowestRank, PerRank
from .._names import join
from .._results import Report
from .._tensors import PLAIN, Sharded
from .._tensors.kind import check_shape
from .._tensors.lazy import is_lazy
from .._values import Assembly
from . import rebuilding
from .loans import Loans
from .place import Finish, Place
from .reading import Reader
from .saved import Entry, Saved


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
        self.optimizers: list[_objects.PlannedOptimizer] = []
        self._ranks = ranks
        self._skipped: set[str] = set()
        self._refilled: set[int] = set()
        self._loans = Loans(self.buffers, saved, self.reader, cast=options.cast)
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
        _objects.match_schedulers(self)
        self._loans.settle()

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
        if kind := _tensors.kind_of(template):
            if not place.is_callers:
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
        if by_parameter := _objects.plan_optimizer_dict(self, name, template, place):
            return by_parameter
        if place.is_callers and self._keys_choose(name, template):
            return self.by_template(name, template, place)
        return self.rebuild(name, template, place)

    def fill(self, name: str, tensor: Any) -> Finish:
        """Plan to fill a tensor in place. The library checks its shape and dtype."""
        self.buffers.add_tensor(name, tensor, _tensors.dense_kind(tensor))
        return lambda: tensor

    def by_template(self, name: str, container: Any, place: Place) -> Finish:
        """Plan to load the parts that a container has now."""
        parts, prefix = _containers.parts(container) or {}, join(name, "")
        is_callers, others = place.is_callers, []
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
        """A record, or a dict of plain values, is replaced whole if it was saved as one value."""
        has_named_parts = not (name and self.capture.is_value(template))
        if has_named_parts and not _containers.is_record_type(type(template)):
            return True
        if not (has_named_parts or (isinstance(template, Mapping) and template)):
            return False
        found = self.saved.look_up(name)
        return found.is_bookkeeping if isinstance(found, Entry) else has_named_parts or bool(found)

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
            return self.tensor(name, entry, template, place)
        self.want_value(name or entry.name, entry)
        if not _values.is_python(entry.tag):
            return lambda: self.buffers.value(name)
        value = self.reader.value(entry, base_types=not place.owner)
        if isinstance(value, Assembly):
            return _tensors.composite(name, value).plan(self, name, value, template, place)
        if _values.is_outline(value) or type(value) is _containers.TextKeys:
            is_complete = _values.has_flag(entry.tag, _values.COMPLETE)
            return rebuilding.container(self, name, value, template, place, is_complete)
        return self._value(name, value, template, place)

    def rebuild_from_names(self, name: str, template: Any, place: Place) -> Finish:
        return rebuilding.container(self, name, None, template, place, False)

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
        if not self.buffers.has(name) or entry.name not in self.taken:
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
        is_collection = isinstance(template, Mapping) or _containers.is_sequence(template)
        if is_collection and self.capture.holds_objects(template):
            return self.by_template(name, template, place)
        if self.options.allow_missing and not place.keeps_no_keys:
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

    def tensor(self, name: str, entry: Entry, template: Any, place: Place) -> Finish:
        """Like `rebuild`, where the entry is known to be a tensor for this rank."""
        self.taken.add(entry.name)
        # A sharded tensor is never replaced, which would make it whole.
        if template is not None and isinstance(_tensors.kind_of(template), Sharded):
            return self.fill(name, _tensors.plain_shards(template))
        return self._loans.borrow(name, entry, template, place)
