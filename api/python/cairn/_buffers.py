"""A cairn_state, filled from torch tensors and NumPy arrays. Imports neither unless it must."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import math
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from . import _capi, _errors
from ._errors import InvalidError, UnsupportedError
from ._markers import FlatShard, Shard, Shards

# Our name for each dtype, and the one that torch and NumPy share.
_DTYPES = {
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
_OUR_NAMES = {theirs: ours for ours, theirs in _DTYPES.items()}
_F4 = 23


@functools.cache
def dtype_code(dtype: Any) -> int:
    """The cairn_dtype for a dtype of torch or NumPy, or 0. Swapped byte orders have none."""
    ours = _OUR_NAMES.get(str(dtype).removeprefix("torch."), "")
    return int(_capi.library().cairn_dtype_from_name(ours.encode()))


def torch_dtype(name: str) -> Any:
    import torch

    return getattr(torch, _DTYPES.get(name, name), None)


def allocate(
    name: str, dtype: str, shape: tuple[int, ...], device: Any = "cpu", *, as_array: bool = False
) -> Any:
    """Memory for a saved tensor: torch's if that is installed, and otherwise NumPy's."""
    try:
        if as_array or not (sys.modules.get("torch") or importlib.util.find_spec("torch")):
            import numpy

            return numpy.empty(shape, _DTYPES[dtype])
        import torch

        if dtype == "F4":
            shape = (*shape[:-1], shape[-1] // 2)
        return torch.empty(shape, dtype=getattr(torch, _DTYPES[dtype]), device=device)
    except (ImportError, KeyError, TypeError, AttributeError) as cause:
        raise UnsupportedError(
            f'cannot load "{name}": no installed torch or NumPy has its dtype, {dtype}'
        ) from cause


def _derives(kind: type, module: str, name: str) -> bool:
    # A class whose module was never imported has no subclasses.
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def _find_family(kind: type) -> str:
    if _derives(kind, "torch.distributed.tensor", "DTensor"):
        return "dtensor"
    by_hand = issubclass(kind, Shard | FlatShard | Shards)
    if by_hand or _derives(kind, "torch.distributed._shard.sharded_tensor", "ShardedTensor"):
        return "shards"
    if _derives(kind, "torch", "Tensor"):
        return "tensor"
    if _derives(kind, "numpy", "ndarray") and not _derives(kind, "numpy.ma", "MaskedArray"):
        return "array"
    return ""


# Asked several times for each of perhaps 100,000 tensors.
_family: Callable[[type], str] = functools.lru_cache(maxsize=256)(_find_family)


def is_array(thing: object) -> bool:
    return _family(type(thing)) == "array"


def is_dtensor(thing: object) -> bool:
    return _family(type(thing)) == "dtensor"


def is_tensor(thing: Any) -> bool:
    """Whether `thing` is stored as a tensor. Sparse tensors and arrays of text are values."""
    family = _family(type(thing))
    if family == "tensor":
        dense = thing.layout is sys.modules["torch"].strided and not thing.is_nested
        return dense and dtype_code(thing.dtype) > 0
    return dtype_code(thing.dtype) > 0 if family == "array" else family != ""


def is_whole(tensor: object) -> bool:
    """Whether a thing that `is_tensor` is all of its global tensor."""
    return _family(type(tensor)) in ("tensor", "array")


def _address(tensor: Any) -> int:
    return int(tensor.ctypes.data if is_array(tensor) else tensor.data_ptr())


def stored_shape(tensor: Any) -> tuple[int, ...]:
    return _unpacked(tuple(tensor.shape), dtype_code(tensor.dtype))


def _unpacked(axes: tuple[int, ...], dtype: int) -> tuple[int, ...]:
    """To torch, a byte of two 4-bit floats is one element."""
    return (*axes[:-1], axes[-1] * 2) if dtype == _F4 and axes else axes


@functools.lru_cache(maxsize=4096)
def _axes(numbers: tuple[int, ...], dtype: int) -> Any:
    return (ctypes.c_uint64 * len(numbers))(*_unpacked(numbers, dtype))


def _checked_axes(numbers: Sequence[int], what: str) -> tuple[int, ...]:
    return tuple(_capi.unsigned(number, what) for number in numbers)


def _dtensor_shards(name: str, tensor: Any) -> list[Shard]:
    """The box that this rank holds, if it is in the mesh."""
    placements = tensor.placements
    for i, placement in enumerate(placements):
        # A strided shard is a box only once later axes of the mesh have cut out one stripe.
        stripes = getattr(placement, "split_factor", 1)
        cuts = math.prod(
            tensor.device_mesh.size(later)
            for later in range(i + 1, len(placements))
            if stripes > 1 and getattr(placements[later], "dim", None) == placement.dim
        )
        if placement.is_partial() or cuts % stripes:
            raise InvalidError(
                f'"{name}" has the placement {placement!r}, which is no box of the global '
                "tensor; redistribute it to Shard or Replicate"
            )
    if tensor.device_mesh.get_coordinate() is None:
        return []
    (box,) = tensor.__create_chunk_list__()
    local = tensor._local_tensor
    if local.numel() == 0:
        return [Shard(local.new_empty(box.sizes), tensor.shape, [0] * tensor.ndim)]
    if local.shape != box.sizes:
        raise InvalidError(
            f'"{name}" has a local tensor of shape {tuple(local.shape)}, '
            f"where its placements give {tuple(box.sizes)}"
        )
    return [Shard(local, tensor.shape, box.offsets)]


def _shards(name: str, tensor: Any) -> Sequence[Shard | FlatShard]:
    """This rank's parts of a tensor that is not whole."""
    if isinstance(tensor, Shard | FlatShard):
        return [tensor]
    if isinstance(tensor, Shards):
        return tensor.shards
    if is_dtensor(tensor):
        return _dtensor_shards(name, tensor)
    parts = tensor.local_shards()
    return [Shard(part.tensor, tensor.size(), part.metadata.shard_offsets) for part in parts]


class Buffers:
    """The shards and values of one save or load, and the objects that own their memory."""

    def __init__(self, *, loading: bool) -> None:
        self._library = _capi.library()
        self._loading = loading
        self._error = _capi.Error()
        self._shard = _capi.sized(_capi.Shard)
        self._names: set[str] = set()
        self._addresses: set[int] = set()
        self._owners: list[object] = []
        self._stand_ins: list[tuple[Any, Any]] = []
        self._streams: dict[int, int] = {}
        self._as_parameter_ = ctypes.c_void_p()
        self._check(self._library.cairn_state_new(ctypes.byref(self._as_parameter_), self._error))
        weakref.finalize(self, self._library.cairn_state_free, self._as_parameter_).atexit = False

    def add_tensor(self, name: str, tensor: Any, sharing: int, *, copy: bool = False) -> None:
        """Add anything that `is_tensor`. With `copy`, it may change before it is read."""
        self._shard.name = self._claim(name)
        self._shard.sharing = sharing
        if is_whole(tensor):
            self._describe(name, tensor, copy=copy)
            self._place(tensor.shape)
            self._check(self._library.cairn_state_add(self, self._shard, self._error))
        else:
            for shard in _shards(name, tensor):
                self._add_shard(name, shard, copy=copy)

    def add_unshared(self, name: str, tensor: Any, sharing: int) -> Any:
        """Add and return `tensor` or, if a tensor with its memory was added before, a copy."""
        if is_whole(tensor) and _address(tensor) in self._addresses:
            tensor = tensor.copy() if is_array(tensor) else tensor.detach().clone()
        self.add_tensor(name, tensor, sharing)
        return tensor

    def add_value(self, name: str, raw: bytes, tag: int, sharing: int) -> None:
        data = ctypes.cast(ctypes.c_char_p(raw), ctypes.c_void_p)
        value = _capi.sized(
            _capi.Value,
            name=self._claim(name),
            data=data,
            length=len(raw),
            tag=tag,
            sharing=sharing,
        )
        self._check(self._library.cairn_state_set_value(self, value, self._error))

    def value(self, name: str) -> tuple[bytes, int]:
        """The bytes and tag of a value."""
        value = _capi.sized(_capi.Value)
        raw_name = _capi.string(name, "a name")
        self._check(self._library.cairn_state_get_value(self, raw_name, value, self._error))
        # string_at() takes its length as an int.
        raw = (ctypes.c_char * value.length).from_address(value.data).raw if value.length else b""
        return raw, value.tag

    def copy_back(self) -> None:
        """After a load, fill the tensors that the library could not write itself."""
        for target, stand_in in self._stand_ins:
            if is_array(target):
                target[...] = stand_in
            else:
                target.copy_(stand_in)

    def _check(self, status: int) -> None:
        if status != _capi.OK:
            raise _errors.from_struct(status, self._error)

    def _claim(self, name: str) -> bytes:
        if name in self._names:
            raise InvalidError(f'two parts of the state have the name "{name}"')
        self._names.add(name)
        return _capi.string(name, "a name")

    def _add_shard(self, name: str, shard: Shard | FlatShard, *, copy: bool) -> None:
        if not is_tensor(shard.data) or not is_whole(shard.data):
            raise InvalidError(f'the data of "{name}" must be a plain tensor or array')
        self._describe(name, shard.data, copy=copy)
        shape = _checked_axes(shard.shape, f'the shape of "{name}"')
        extent = tuple(shard.data.shape)
        if isinstance(shard, FlatShard):
            self._place(shape)
            packing = 2 if self._shard.dtype == _F4 else 1
            first = _capi.unsigned(shard.first, f'the first element of "{name}"') * packing
            count = math.prod(extent) * packing
            status = self._library.cairn_state_add_flat(
                self, self._shard, first, count, self._error
            )
        else:
            offset = _checked_axes(shard.offset, f'the offset of "{name}"')
            if not len(shape) == len(offset) == len(extent):
                raise InvalidError(
                    f'a shard of "{name}" has shape {extent} and offset {offset}, '
                    f"but the tensor's shape is {shape}"
                )
            self._place(shape, offset, extent)
            status = self._library.cairn_state_add(self, self._shard, self._error)
        self._check(status)

    def _place(
        self,
        shape: tuple[int, ...],
        offset: tuple[int, ...] | None = None,
        extent: tuple[int, ...] | None = None,
    ) -> None:
        shard = self._shard
        shard.ndim = len(shape)
        shard.shape = _axes(shape, shard.dtype)
        shard.offset = None if offset is None else _axes(offset, shard.dtype)
        shard.extent = None if extent is None else _axes(extent, shard.dtype)

    def _describe(self, name: str, data: Any, *, copy: bool) -> None:
        """Set the dtype and the memory."""
        self._shard.dtype = dtype_code(data.dtype)
        self._shard.memory = _capi.HOST
        if is_array(data):
            self._describe_array(name, data, copy=copy)
        else:
            self._describe_tensor(name, data, copy=copy)
        if self._loading:
            self._addresses.add(_address(data))

    def _describe_array(self, name: str, array: Any, *, copy: bool) -> None:
        if self._loading and not array.flags.writeable:
            raise InvalidError(f'cannot load "{name}" into a read-only array')
        if copy or not array.flags.c_contiguous:
            array = self._stand_in(array, array.copy(order="C"))
        self._owners.append(array)
        self._shard.data = array.ctypes.data

    def _describe_tensor(self, name: str, tensor: Any, *, copy: bool) -> None:
        torch = sys.modules["torch"]
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise InvalidError(f'"{name}" is a {type(tensor).__name__}, whose memory is hidden')
        # The storage holds the memory even if the caller assigns to `tensor.data`.
        self._owners.append(storage := tensor.untyped_storage())
        if storage.data_ptr() == 0 and tensor.numel() > 0:
            raise InvalidError(
                f'"{name}" has no memory: it was freed, or is on the meta device; see to_empty()'
            )
        on_gpu = tensor.is_cuda and torch.version.hip is None
        plain = tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()
        if copy or not plain or not (on_gpu or tensor.is_cpu):
            axes = zip(tensor.shape, tensor.stride(), strict=True)
            if self._loading and any(size > 1 and step == 0 for size, step in axes):
                raise InvalidError(f'cannot load "{name}" into an expanded tensor')
            # Copied for a load too: a name that was not saved must keep its contents.
            alias, device = tensor.detach(), tensor.device if on_gpu else "cpu"
            fresh = torch.empty(tensor.shape, dtype=tensor.dtype, device=device)
            tensor = self._stand_in(alias, fresh.copy_(alias))
        self._shard.data = tensor.data_ptr()
        if on_gpu:
            self._shard.memory, self._shard.device = _capi.CUDA, tensor.get_device()
            self._shard.stream = self._stream(self._shard.device)

    def _stand_in(self, target: Any, contiguous: Any) -> Any:
        self._stand_ins.append((target, contiguous))
        return contiguous

    def _stream(self, device: int) -> int:
        if device not in self._streams:
            self._streams[device] = sys.modules["torch"].cuda.current_stream(device).cuda_stream
        return self._streams[device]
