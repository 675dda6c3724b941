"""What one version holds, looked up by the names that a load wants."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable, Iterator
from typing import Any

from . import _capi, _results, _values
from ._objects import ARRAY_MARK

Entries = dict[str, Any]
"""A cairn_tensor_info for each suffix of some name: "" for the name itself, ".weight" below it."""


def names_below(names: list[str], name: str) -> Iterator[str]:
    """Those of the sorted `names` that continue `name` with a dot."""
    for i in range(bisect.bisect_left(names, name + "."), len(names)):
        if not names[i].startswith(name + "."):
            break
        yield names[i]


def has_flag(entry: Any, flag: int) -> bool:
    return bool(entry.is_value and (_values.flags(entry.tag) or 0) & flag)


class _Index:
    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self._names = sorted(entries)

    def gather(self, name: str, stem: str) -> Entries:
        """`name`, and unless it is a plain tensor or value, the names that continue `stem`."""
        entry = self.entries.get(name)
        if entry is None or has_flag(entry, _values.OUTLINE):
            below = list(names_below(self._names, stem))
        else:
            below = [stem + ARRAY_MARK] if stem + ARRAY_MARK in self.entries else []
        found = {each[len(stem) :]: self.entries[each] for each in below}
        return found if entry is None else {"": entry, **found}


class Saved:
    """A view of a cairn_listing, which must outlive it. It only decides what to ask for: the
    library matches the names again, and refuses any that are ambiguous."""

    def __init__(self, listing: Any, options: Any, canonical: Callable[[str, Any], str]) -> None:
        self.version: int = listing.version.contents.version
        self.ranks: int = listing.version.contents.ranks
        self._listing = listing
        self._options = options
        self._canonical = canonical

    def _spell(self, name: str, *, exact: bool, renames: bytes | None = None) -> str:
        return self._canonical(name, _capi.sized(_capi.LoadOptions, exact=exact, renames=renames))

    @functools.cached_property
    def entries(self) -> Entries:
        """By name as saved."""
        return {_capi.text(entry.name): entry for entry in _results.items(self._listing)}

    def _respelt(self, *, exact: bool) -> _Index:
        renames = self._options.renames
        return _Index(
            {
                self._spell(name, exact=exact, renames=renames): entry
                for name, entry in self.entries.items()
            }
        )

    @functools.cached_property
    def _literal(self) -> _Index:
        return self._respelt(exact=True) if self._options.renames else _Index(self.entries)

    @functools.cached_property
    def _rewritten(self) -> _Index:
        if self._options.renames:
            return self._respelt(exact=False)
        return _Index({_capi.text(entry.canonical): entry for entry in self.entries.values()})

    def gather(self, name: str) -> Entries:
        """All that was saved as `name` or as a part of it."""
        found = self._literal.gather(name, name)
        if found or self._options.exact:
            return found
        # Rules treat a name's last part differently from the others.
        stem = self._spell(f"{name}._", exact=False).removesuffix("._")
        return self._rewritten.gather(self._spell(name, exact=False), stem)

    def is_bookkeeping(self, name: str) -> bool:
        """Whether the saved name only records the form of other names."""
        entry = self.entries.get(name)
        if entry is None or not has_flag(entry, _values.OUTLINE):
            return False
        return entry.sharing != _capi.PER_RANK or name.endswith(ARRAY_MARK)
