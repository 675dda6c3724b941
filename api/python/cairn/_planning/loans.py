"""Memory for the tensors that a load rebuilds: the template's where it fits, and otherwise new."""

from __future__ import annotations

import dataclasses
import importlib.util
import sys
from typing import Any

from .. import _dtypes, _tensors
from .._buffers import Buffers
from .._errors import UnsupportedError
from .._names import ARRAY_MARK
from .._tensors import ARRAY, PLAIN, Whole
from .place import Finish, Place
from .reading import Reader
from .saved import Entry, Saved


@dataclasses.dataclass
class _Loan:
    """One tensor, for all the names in an object's state that shared their memory at the save."""

    names: list[str]
    tensor: Any
    entry: Entry
    marks: dict[str, Any]


class Loans:
    def __init__(self, buffers: Buffers, saved: Saved, reader: Reader, *, cast: bool) -> None:
        self._buffers = buffers
        self._saved, self._reader, self._cast = saved, reader, cast
        self._loans: list[_Loan] = []
        self._tied: dict[object, _Loan] = {}

    def borrow(self, name: str, entry: Entry, template: Any, place: Place) -> Finish:
        # In an optimizer nothing stays tied, because the first FSDP gives one step count to many
        # parameters, each of which would add to it.
        key = (id(place.owner), entry.original) if place.owner and not place.allocate else None
        if loan := self._tied.get(key):
            loan.names.append(name)
            return lambda: loan.tensor
        marks, tensor = self._reader.marks_beside(entry), template
        if template is None or not self._fits(template, entry, marks):
            tensor = place.allocate(name, entry, marks) if place.allocate else None
            tensor = self._allocate(name, entry, marks, template) if tensor is None else tensor
            if key is None:  # Nothing else can have a claim on it.
                self._buffers.add_tensor(name, tensor, _tensors.dense_kind(tensor))
                return lambda: tensor
        new = _Loan([name], tensor, entry, marks)
        self._loans.append(new)
        if key:
            self._tied[key] = new
        return lambda: new.tensor

    def settle(self) -> None:
        """This comes last. A new object may hold one tensor in two places that differed when it
        was saved, as schedulers do, so its tensors are used only where nothing else is loaded."""
        for loan in self._loans:
            kind = _tensors.dense_kind(loan.tensor)
            if isinstance(kind, Whole) and self._buffers.holds(kind.address(loan.tensor)):
                loan.tensor = self._allocate(loan.names[0], loan.entry, loan.marks, loan.tensor)
                kind = _tensors.dense_kind(loan.tensor)
            for name in loan.names:
                self._buffers.add_tensor(name, loan.tensor, kind)

    def _can_cast(self, entry: Entry, tensor: Any) -> bool:
        dtypes = (entry.dtype, _dtypes.code(tensor.dtype))
        return self._cast and all(map(_dtypes.is_float, dtypes))

    def _fits(self, tensor: Any, entry: Entry, marks: dict[str, Any]) -> bool:
        kind = _tensors.kind_of(tensor)
        if not isinstance(kind, Whole) or tensor.shape != entry.shape:
            return False
        if _dtypes.code(tensor.dtype) != entry.dtype and not self._can_cast(entry, tensor):
            return False
        if not (marks or self._saved.has_every_mark):
            return kind.is_writable(tensor)
        same_kind = (kind is ARRAY) == (ARRAY_MARK in marks)
        return same_kind and kind.is_writable(tensor) and kind.fits(tensor, marks)

    def _allocate(self, name: str, entry: Entry, marks: dict[str, Any], template: Any) -> Any:
        """One of torch's tensors if torch is installed, and otherwise an array."""
        has_torch = sys.modules.get("torch") or importlib.util.find_spec("torch")
        kind = PLAIN if has_torch and ARRAY_MARK not in marks else ARRAY
        is_cast = _tensors.kind_of(template) is kind and self._can_cast(entry, template)
        dtype = _dtypes.their_name(_dtypes.code(template.dtype) if is_cast else entry.dtype)
        try:
            return kind.allocate(dtype, entry.shape, marks, template)
        except (ImportError, TypeError, AttributeError) as cause:
            raise UnsupportedError(
                f'cannot load "{name}": no installed torch or NumPy has its dtype, {dtype}'
            ) from cause
