"""What one version holds, looked up by the names that a load wants."""

from __future__ import annotations

import bisect
import ctypes
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from .. import _capi, _dtypes, _values
from .._names import ARRAY_MARK, ancestors

_info_at = _capi.TensorInfo.from_address


class Entry:
    """A saved tensor or value, as one rank sees it."""

    __slots__ = ("_address", "_rank", "is_per_rank", "is_value", "name")

    def __init__(self, address: int, rank: int) -> None:
        self._address, self._rank, info = address, rank, _info_at(address)
        self.name = _capi.text(info.name)
        """As saved."""
        self.is_value: bool = info.is_value
        self.is_per_rank: bool = info.sharing == _capi.PER_RANK

    @property
    def _info(self) -> Any:
        return _info_at(self._address)

    @property
    def canonical(self) -> str:
        return _capi.text(self._info.canonical)

    @property
    def tag(self) -> int:
        return int(self._info.tag) if self.is_value else _values.RAW

    @property
    def is_mark(self) -> bool:
        # Release 0.1.0 had one mark, and no flag for it.
        is_old = _values.has_flag(self.tag, _values.OUTLINE) and self.name.endswith(ARRAY_MARK)
        return is_old or _values.has_flag(self.tag, _values.MARK)

    @property
    def is_bookkeeping(self) -> bool:
        """Whether it only records the form of other names."""
        is_outline = _values.has_flag(self.tag, _values.OUTLINE) and not self.is_per_rank
        return is_outline or self.is_mark

    @property
    def dtype(self) -> int:
        return int(self._info.dtype)

    @property
    def dtype_name(self) -> str:
        """As torch and NumPy have it."""
        return _dtypes.their_name(self._info.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        """As torch has it."""
        info = self._info
        whole = self.own_part() if self.is_per_rank else info
        return _dtypes.torch_axes(tuple(whole.shape[: info.ndim]), info.dtype)

    @property
    def original(self) -> str:
        """The saved name that it shared its memory with, or else its own."""
        tied_to = self._info.tied_to
        return _capi.text(tied_to) if tied_to else self.name

    def own_part(self) -> Any:
        """This rank's cairn_rank_part of per-rank state, or None."""
        # Parts are in rank order, so where every rank has one there is no need to search.
        for i in range(min(self._rank, self._info.part_count - 1), -1, -1):
            if self._info.parts[i].contents.rank == self._rank:
                return self._info.parts[i].contents
        return None


class _Index:
    def __init__(self, entries: dict[str, Entry]) -> None:
        self.entries = entries

    @functools.cached_property
    def _names(self) -> list[str]:
        return sorted(self.entries)

    def below(self, name: str) -> dict[str, Entry]:
        names, start = self._names, len(name) + 1 if name else 0
        if name:  # A slash is the character after the dot.
            names = names[bisect.bisect_left(names, f"{name}.") : bisect.bisect(names, f"{name}/")]
        found = ((each[start:], self.entries[each]) for each in names if each != f"{name}/")
        return {key: entry for key, entry in found if not (entry.is_value and entry.is_mark)}


class Saved:
    """A view of a cairn_listing, which must outlive it. It only decides what to ask for: the
    library matches the names again, and refuses any that are ambiguous."""

    def __init__(
        self,
        listing: Any,
        options: Any,
        canonical: Callable[[str, Any], str],
        *,
        rank: int,
        ranks: int,
    ) -> None:
        self.id = _capi.text(listing.version.contents.id)
        self.ranks: int = listing.version.contents.ranks
        self.iteration: int = listing.version.contents.iteration
        self.is_partial: bool = listing.version.contents.partial
        chosen = options.per_rank == _capi.PER_RANK_FROM
        self.source_rank: int | None = (
            options.from_rank if chosen else rank if self.ranks == ranks else None
        )
        """The saved rank whose per-rank state this rank gets."""
        self.contents: dict[str, bytes] = {}
        """The values that have been read ahead, by name as saved."""
        self._listing = listing
        self._options = options
        self._canonical = canonical

    @functools.cached_property
    def _addresses(self) -> list[int]:
        """Of each cairn_tensor_info, in the order of their names. A ctypes pointer for each of
        100,000 would keep the garbage collector busy."""
        pointers = ctypes.cast(self._listing.items, ctypes.POINTER(ctypes.c_size_t))
        return list(pointers[: self._listing.count])

    @functools.cached_property
    def entries(self) -> dict[str, Entry]:
        """By name as saved, without the per-rank state that only other ranks saved."""
        rank = self.source_rank
        return {
            entry.name: entry
            for entry in map(Entry, self._addresses, itertools.repeat(rank or 0))
            if rank is None or not entry.is_per_rank or entry.own_part() is not None
        }

    @functools.cached_property
    def values(self) -> list[Entry]:
        """The values that the Python package wrote."""
        addresses = (each for each in self._addresses if _info_at(each).is_value)
        entries = (Entry(each, self.source_rank or 0) for each in addresses)
        return [entry for entry in entries if _values.is_python(entry.tag)]

    @functools.cached_property
    def has_every_mark(self) -> bool:
        """Whether a tensor without marks is known to have been one of torch's, and row-major."""
        return any(_values.has_flag(entry.tag, _values.COMPLETE) for entry in self.values)

    def is_bookkeeping(self, saved_name: str) -> bool:
        """Found without a look at every name, since most loads leave only a few unused."""
        raw = _capi.string(saved_name, "a name")
        at = bisect.bisect_left(self._addresses, raw, key=lambda each: _info_at(each).name)
        return Entry(self._addresses[at], 0).is_bookkeeping

    def values_for(self, names: Iterable[str]) -> list[Entry]:
        """The Python values that this rank may get, and that are in or around any of `names`."""
        wanted = {each for name in names for each in (name, self.stem(name))}
        around = {each for name in wanted for each in (self._spell(name), *ancestors(name))}

        def is_needed(entry: Entry) -> bool:
            if entry.is_per_rank and (self.source_rank is None or entry.own_part() is None):
                return False
            spellings = (self._renamed(entry, exact=True), self._renamed(entry, exact=False))
            return any(
                name in around or not wanted.isdisjoint(("", name, *ancestors(name)))
                for name in spellings
            )

        return [entry for entry in self.values if is_needed(entry)] if wanted else []

    def find(self, name: str) -> Entry | None:
        entry = self._literal.entries.get(name)
        if entry or self._options.exact or not name:
            return entry
        return self._rewritten.entries.get(self._spell(name))

    def below(self, name: str) -> dict[str, Entry]:
        """What was saved under names that continue `name`, by the rest of the name. No marks."""
        found = self._literal.below(name)
        return found if found or self._options.exact else self._rewritten.below(self.stem(name))

    def look_up(self, name: str) -> Entry | dict[str, Entry]:
        """What `find` gives, or else what `below` gives. The rules are tried last, for speed."""
        return (
            self._literal.entries.get(name)
            or self._literal.below(name)
            or self.find(name)
            or self.below(name)
        )

    def stem(self, name: str, *, is_saved: bool = False) -> str:
        """What the names below `name` begin with, as they are matched."""
        # Rules treat a name's last part differently from the others.
        spelt = self._spell(f"{name}._", is_saved=is_saved) if name else ""
        return spelt.removesuffix("_").removesuffix(".")

    def _spell(self, name: str, *, is_saved: bool = False, exact: bool = False) -> str:
        renames = self._options.renames if is_saved else None
        options = _capi.sized(
            _capi.LoadOptions, exact=exact or self._options.exact, renames=renames
        )
        return self._canonical(name, options) if name else ""

    def _renamed(self, entry: Entry, *, exact: bool) -> str:
        if self._options.renames:
            return self._spell(entry.name, is_saved=True, exact=exact)
        return entry.name if exact else entry.canonical

    @functools.cached_property
    def _literal(self) -> _Index:
        if not self._options.renames:
            return _Index(self.entries)
        return _Index({self._renamed(each, exact=True): each for each in self.entries.values()})

    @functools.cached_property
    def _rewritten(self) -> _Index:
        return _Index({self._renamed(each, exact=False): each for each in self.entries.values()})
