"""A cairn_state: the memory and the values that one save reads, or that one load fills."""

from __future__ import annotations

import ctypes
import functools
import math
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from . import _capi, _dtypes, _errors, _tensors
from ._errors import InvalidError
from ._markers import FlatShard, Shard
from ._tensors import PLAIN, Sharded, Whole
from ._tensors.plain import direct_storage


@functools.lru_cache(maxsize=4096)
def _axes(numbers: tuple[int, ...], dtype: int) -> Any:
    array = (ctypes.c_uint64 * len(numbers))(*_dtypes.stored_axes(numbers, dtype))
    return ctypes.cast(array, ctypes.POINTER(ctypes.c_uint64))


def _checked_axes(numbers: Sequence[int], what: str) -> tuple[int, ...]:
    return tuple(_capi.unsigned(number, what) for number in numbers)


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
        self._stand_ins: list[tuple[Whole, Any, Any]] = []
        self._streams: dict[int, int] = {}
        self._as_parameter_ = ctypes.c_void_p()
        self._check(self._library.cairn_state_new(ctypes.byref(self._as_parameter_), self._error))
        weakref.finalize(self, self._library.cairn_state_free, self._as_parameter_).atexit = False
        self._add = self._adder(self._shard)
        self._forms: dict[object, tuple[Any, Callable[[], int]]] = {}
        """For `add_direct`: a filled-in cairn_shard and its `_adder`, by all that it says."""

    def add_tensor(
        self,
        name: str,
        tensor: Any,
        kind: Whole | Sharded,
        sharing: int = _capi.REPLICATED,
        *,
        copy: bool = False,
    ) -> None:
        """With `copy`, the tensor may change before it is read."""
        if kind is PLAIN and not copy and self.add_direct(name, tensor, sharing):
            return
        self._shard.name = self._claim(name)
        self._shard.sharing = sharing
        if isinstance(kind, Whole):
            self._set_memory(name, tensor, kind, copy)
            self._set_shape(tensor.shape)
            if status := self._add():
                self._check(status)
        else:
            for shard in kind.shards(name, tensor):
                self._add_shard(name, shard, copy)

    def add_direct(self, name: str, tensor: Any, sharing: int) -> bool:
        """Add a torch.Tensor if the library can use its memory as it is, and tell whether it can.

        This takes few steps, since a state may have 100,000 such tensors, of a few shapes.
        """
        storage = direct_storage(tensor)
        if storage is None:
            return False
        form = tensor.dtype, tensor.shape, tensor.get_device(), sharing
        shard, add = self._forms.get(form) or self._new_form(form, name, tensor, sharing)
        if not shard.dtype:
            return False
        shard.name = self._claim(name)
        shard.data = address = tensor.data_ptr()
        self._owners.append(storage)
        if self._loading:
            self._addresses.add(address)
        if status := add():
            self._check(status)
        return True

    def has(self, name: str) -> bool:
        return name in self._names

    def names(self) -> frozenset[str]:
        return frozenset(self._names)

    def hold(self, address: int) -> None:
        """Count a tensor as filled by this load, although the library does not write it."""
        self._addresses.add(address)

    def holds(self, address: int) -> bool:
        """Whether a load fills a tensor that begins at this address."""
        return address != 0 and address in self._addresses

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

    def want_value(self, name: str) -> None:
        self.add_value(name, b"", 0, _capi.REPLICATED)

    def value(self, name: str) -> bytes:
        value = _capi.sized(_capi.Value)
        raw_name = _capi.string(name, "a name")
        self._check(self._library.cairn_state_get_value(self, raw_name, value, self._error))
        # string_at() takes its length as an int.
        return (ctypes.c_char * value.length).from_address(value.data).raw if value.length else b""

    def copy_back(self) -> None:
        """After a load, fill the tensors that the library could not write itself."""
        for kind, target, stand_in in self._stand_ins:
            kind.assign(target, stand_in)

    def _adder(self, shard: Any) -> Callable[[], int]:
        """A call of cairn_state_add, with its arguments converted once and for all."""
        arguments = self._as_parameter_, ctypes.byref(shard), ctypes.byref(self._error)
        return functools.partial(self._library["cairn_state_add"], *arguments)

    def _new_form(
        self, form: object, name: str, tensor: Any, sharing: int
    ) -> tuple[Any, Callable[[], int]]:
        dtype = _dtypes.code(tensor.dtype)
        shape = _axes(tensor.shape, dtype)
        shard = _capi.sized(_capi.Shard, dtype=dtype, ndim=tensor.ndim, shape=shape)
        shard.sharing = sharing
        self._locate(name, tensor, PLAIN, shard)
        return self._forms.setdefault(form, (shard, self._adder(shard)))

    def _check(self, status: int) -> None:
        if status != _capi.OK:
            raise _errors.from_struct(status, self._error)

    def _claim(self, name: str) -> bytes:
        if name in self._names:
            raise InvalidError(
                f'two parts of the state have the name "{name}"; give one of them another key'
            )
        self._names.add(name)
        return _capi.string(name, "a name")

    def _add_shard(self, name: str, shard: Shard | FlatShard, copy: bool) -> None:
        kind = _tensors.kind_of(shard.data)
        if not isinstance(kind, Whole):
            raise InvalidError(f'the data of "{name}" must be a plain tensor or array')
        self._set_memory(name, shard.data, kind, copy)
        shape = _checked_axes(shard.shape, f'the shape of "{name}"')
        extent = tuple(shard.data.shape)
        self._set_shape(shape)
        if isinstance(shard, FlatShard):
            packing = 2 if self._shard.dtype == _dtypes.F4 else 1
            first = _capi.unsigned(shard.first, f'the first element of "{name}"') * packing
            count = math.prod(extent) * packing
            self._check(
                self._library.cairn_state_add_flat(self, self._shard, first, count, self._error)
            )
            return
        offset = _checked_axes(shard.offset, f'the offset of "{name}"')
        if not len(shape) == len(offset) == len(extent):
            raise InvalidError(
                f'a shard of "{name}" has shape {extent} and offset {offset}, '
                f"but the tensor's shape is {shape}"
            )
        self._shard.offset = _axes(offset, self._shard.dtype)
        self._shard.extent = _axes(extent, self._shard.dtype)
        status = self._add()
        self._shard.offset = self._shard.extent = None
        self._check(status)

    def _set_shape(self, shape: tuple[int, ...]) -> None:
        self._shard.ndim = len(shape)
        self._shard.shape = _axes(shape, self._shard.dtype)

    def _set_memory(self, name: str, tensor: Any, kind: Whole, copy: bool) -> None:
        shard = self._shard
        shard.dtype = _dtypes.code(tensor.dtype)
        # A stand-in is a copy for a load too: a name that was not saved must keep its contents.
        stand_in = kind.stand_in(name, tensor, copy=copy, loading=self._loading)
        self._locate(name, tensor if stand_in is None else stand_in, kind, shard)
        if self._loading:
            self._addresses.add(shard.data if stand_in is None else kind.address(tensor))
            if stand_in is not None:
                self._stand_ins.append((kind, tensor, stand_in))

    def _locate(self, name: str, tensor: Any, kind: Whole, shard: Any) -> None:
        self._owners.append(kind.locate(name, tensor, shard))
        if shard.memory == _capi.CUDA:
            shard.stream = self._stream(shard.device)

    def _stream(self, device: int) -> int:
        if device not in self._streams:
            self._streams[device] = sys.modules["torch"].cuda.current_stream(device).cuda_stream
        return self._streams[device]
