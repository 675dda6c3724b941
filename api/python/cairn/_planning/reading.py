"""The values of a version that were read ahead, decoded as a plan asks for them."""

from __future__ import annotations

import functools
from typing import Any

from .. import _containers, _values
from .._classes import Classes
from .._names import ROOT_OUTLINE, ancestors, join
from .._values import ByRank
from .saved import Entry, Saved


class Reader:
    def __init__(self, saved: Saved, classes: Classes, *, allow_pickle: bool) -> None:
        self.allow_pickle = allow_pickle
        self._saved = saved
        self._classes = classes
        self._decoded: dict[str, Any] = {}

    def value(self, entry: Entry, *, base_types: bool = False) -> Any:
        """A Python value, outline or mark."""
        if entry.name not in self._decoded:
            raw = self._saved.contents[entry.name]
            self._decoded[entry.name] = _values.decode(
                raw,
                entry.tag,
                entry.name,
                allow_pickle=self.allow_pickle,
                classes=self._classes,
                base_types=base_types,
            )
        return self._decoded[entry.name]

    def variants(self, form: Any) -> tuple[Any, list[Any]]:
        """This rank's own outline or mark, if it has one, and those of all ranks."""
        if not isinstance(form, ByRank):
            return form, [form]
        own = (each for ranks, each in form.variants if self._saved.source_rank in ranks)
        return next(own, None), [each for _, each in form.variants]

    def marks(self, name: str, mark: str) -> list[Any]:
        """That mark of `name`, as each rank had it, this rank's first. Empty if there is none."""
        return self._marks(self._saved.find(join(name, mark)))

    def marks_beside(self, tensor: Entry) -> dict[str, Any]:
        """The marks that a tensor has."""
        marks = self._marks_by_owner.get(tensor.name)
        return {mark: self._marks(entry)[0] for mark, entry in marks.items()} if marks else {}

    @functools.cached_property
    def _marks_by_owner(self) -> dict[str, dict[str, Entry]]:
        found: dict[str, dict[str, Entry]] = {}
        for entry in self._saved.values:
            if entry.name in self._saved.contents and entry.is_mark:
                owner, _, mark = entry.name.rpartition(".")
                found.setdefault(owner, {})[mark] = entry
        return found

    def _marks(self, entry: Entry | None) -> list[Any]:
        if entry is None or entry.name not in self._saved.contents:
            return []
        own, everyones = self.variants(self.value(entry))
        return sorted(everyones, key=lambda each: each is not own)

    def root_outline(self) -> Entry | None:
        return self._saved.entries.get(ROOT_OUTLINE)

    def inside_value(self, name: str) -> tuple[str, Any] | None:
        """Find `name` in a container that was saved as one value. Gives that container's name,
        and the part."""
        for outer in ancestors(name):
            if entry := self._saved.find(outer):
                if entry.name not in self._saved.contents or entry.is_bookkeeping:
                    return None
                found = _descend(self.value(entry), name[len(outer) + 1 :])
                return (outer, found[0]) if found and found[0] is not _values.ELSEWHERE else None
        return None

    def preview(self, name: str) -> Any:
        """What was saved as `name`, with `ELSEWHERE` for tensors. None if nothing was."""
        found = self._saved.look_up(name)
        if isinstance(found, dict):
            keys = dict.fromkeys(key.partition(".")[0] for key in found)
            inside = None if found else self.inside_value(name)
            return (
                inside[1]
                if inside
                else {key: self.preview(join(name, key)) for key in keys} or None
            )
        if found.name not in self._saved.contents:
            return _values.ELSEWHERE
        value = self.value(found)
        if not _values.is_outline(value):
            return value
        outline = self.variants(value)[1][0]
        parts = {key: self.preview(join(name, key)) for key in _containers.parts(outline) or ()}
        return _containers.like(outline, parts)

    def keys(self, name: str) -> list[Any]:
        """The keys that the outline or value of the container `name` has on any rank."""
        entry = self._saved.find(name)
        if entry and entry.name in self._saved.contents:
            forms = self.variants(self.value(entry))[1]
        else:
            forms = [inside[1]] if (inside := self.inside_value(name)) else []
        return list({key: None for form in forms for key in _containers.parts(form) or ()})


def _descend(container: Any, path: str) -> list[Any]:
    """The part at `path` as a list of one, or else an empty list. A key may have dots in it."""
    for key, part in (_containers.parts(container) or {}).items():
        if path == str(key):
            return [part]
        if path.startswith(f"{key}.") and (found := _descend(part, path[len(str(key)) + 1 :])):
            return found
    return []
