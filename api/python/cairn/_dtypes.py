"""The dtypes of a store, and those of torch and NumPy."""

from __future__ import annotations

import functools
from typing import Any

from . import _capi

# Our name for each dtype, and the one that torch and NumPy share.
_NAMES = {
    "BOOL": "bool",
    "U8": "uint8",
    "I8": "int8",
    "U16": "uint16",
    "I16": "int16",
    "U32": "uint32",
    "I32": "int32",
    "U64": "uint64",
    "I64": "int64",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
    "C128": "complex128",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F4": "float4_e2m1fn_x2",
}
_OUR_NAMES = {theirs: ours for ours, theirs in _NAMES.items()}
F4 = 23


@functools.cache
def code(dtype: Any) -> int:
    """The cairn_dtype for a dtype of torch or NumPy, or 0. Swapped byte orders have none."""
    ours = _OUR_NAMES.get(str(dtype).removeprefix("torch."), "")
    return int(_capi.library().cairn_dtype_from_name(ours.encode()))


def our_name(dtype: int) -> str:
    return _capi.text(_capi.library().cairn_dtype_name(dtype))


@functools.cache
def their_name(dtype: int) -> str:
    """What torch and NumPy call a cairn_dtype, if they have it."""
    return _NAMES.get(our_name(dtype), our_name(dtype))


def is_float(dtype: int) -> bool:
    """Whether a load can cast to and from it."""
    return "float" in their_name(dtype) and dtype != F4


def stored_axes(axes: tuple[int, ...], dtype: int) -> tuple[int, ...]:
    """A store counts each 4-bit float, where to torch a byte of two is one element."""
    return (*axes[:-1], axes[-1] * 2) if dtype == F4 and axes else axes


def torch_axes(axes: tuple[int, ...], dtype: int) -> tuple[int, ...]:
    return (*axes[:-1], axes[-1] // 2) if dtype == F4 and axes else axes
