"""NumPy's arrays."""

from __future__ import annotations

from typing import Any

from .. import _capi, _dtypes
from .._errors import InvalidError
from .._names import ARRAY_MARK, derives
from .kind import Whole


def _order(array: Any) -> str | None:
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else None


class Array(Whole):
    def accepts_type(self, thing_type: type) -> bool:
        is_masked = derives(thing_type, "numpy.ma", "MaskedArray")
        return derives(thing_type, "numpy", "ndarray") and not is_masked

    def accepts(self, tensor: Any) -> bool:
        return _dtypes.code(tensor.dtype) > 0

    def stand_in(self, name: str, tensor: Any, *, copy: bool, loading: bool) -> Any:
        if loading and not tensor.flags.writeable:
            raise InvalidError(f'cannot load "{name}" into a read-only array; copy it first')
        return tensor.copy(order="C") if copy or not tensor.flags.c_contiguous else None

    def locate(self, name: str, tensor: Any, shard: Any) -> object:
        shard.memory, shard.data = _capi.HOST, tensor.ctypes.data
        return tensor

    def address(self, tensor: Any) -> int:
        return int(tensor.ctypes.data)

    def assign(self, target: Any, source: Any) -> None:
        target[...] = source

    def is_writable(self, tensor: Any) -> bool:
        return bool(tensor.flags.writeable)

    def marks(self, tensor: Any, *, with_type: bool) -> dict[str, Any]:
        return {ARRAY_MARK: _order(tensor)}

    def fits(self, tensor: Any, marks: dict[str, Any]) -> bool:
        return _order(tensor) == marks.get(ARRAY_MARK)

    def allocate(self, dtype: str, shape: tuple[int, ...], marks: dict[str, Any], near: Any) -> Any:
        import numpy

        return numpy.empty(shape, dtype, order="F" if marks.get(ARRAY_MARK) else "C")


ARRAY = Array()
