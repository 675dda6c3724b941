"""torch's dense tensors."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from .. import _capi, _classes, _dtypes
from .._errors import InvalidError
from .._names import TENSOR_MARK, derives
from .kind import Whole


def hides_memory(tensor_type: Any) -> bool:
    return tensor_type.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__


def is_ordinary(tensor_type: type) -> bool:
    return derives(tensor_type, "torch", "Tensor") and not hides_memory(tensor_type)


def defined_subclasses(base: Any = None) -> Iterator[type]:
    """The subclasses of torch.Tensor that the program has defined so far."""
    import torch

    for subclass in (base or torch.Tensor).__subclasses__():
        yield subclass
        yield from defined_subclasses(subclass)


def dense_strides(tensor: Any) -> tuple[int, ...] | None:
    """The strides of a copy with its axes in the same order, or None if that is row-major."""
    if tensor.is_contiguous():
        return None
    copy = sys.modules["torch"].empty_like(tensor, device="meta")
    return None if copy.is_contiguous() else tuple(copy.stride())


def _is_on_gpu(tensor: Any) -> bool:
    """Whether the library can reach it there. To torch, AMD's GPUs are CUDA devices too."""
    return tensor.is_cuda and sys.modules["torch"].version.hip is None


def direct_storage(tensor: Any) -> Any:
    """The storage of an ordinary tensor, if that is row-major and within the library's reach."""
    if (
        tensor.layout is sys.modules["torch"].strided
        and not tensor.is_nested
        and tensor.is_contiguous()
        and not (tensor.is_conj() or tensor.is_neg())
        and (tensor.is_cpu or _is_on_gpu(tensor))
    ):
        storage = tensor.untyped_storage()
        return storage if storage.data_ptr() or tensor.numel() == 0 else None
    return None


def _is_expanded(tensor: Any) -> bool:
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    return any(size > 1 and step == 0 for size, step in axes)


def _no_memory(name: str) -> InvalidError:
    return InvalidError(
        f'"{name}" has no memory: it was freed, or is on the meta device; see to_empty()'
    )


def _type_marks(tensor: Any) -> dict[str, Any]:
    torch = sys.modules["torch"]
    marks: dict[str, Any] = {"requires_grad": True} if tensor.requires_grad else {}
    if type(tensor) is not torch.Tensor:
        marks["class"] = _classes.reference(type(tensor))
    return marks


class Plain(Whole):
    def accepts_type(self, thing_type: type) -> bool:
        return is_ordinary(thing_type)

    def accepts(self, tensor: Any) -> bool:
        dense = tensor.layout is sys.modules["torch"].strided and not tensor.is_nested
        return dense and _dtypes.code(tensor.dtype) > 0

    def identity(self, tensor: Any) -> object:
        storage = tensor.untyped_storage()._cdata
        return storage, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype

    def stand_in(self, name: str, tensor: Any, *, copy: bool, loading: bool) -> Any:
        if not copy and direct_storage(tensor) is not None:
            return None
        if not self._has_memory(tensor):
            raise _no_memory(name)
        if loading and _is_expanded(tensor):
            raise InvalidError(f'cannot load "{name}" into an expanded tensor; clone it first')
        device = tensor.device if _is_on_gpu(tensor) else "cpu"
        fresh = sys.modules["torch"].empty(tensor.shape, dtype=tensor.dtype, device=device)
        return fresh.copy_(tensor.detach())

    def locate(self, name: str, tensor: Any, shard: Any) -> object:
        # The storage holds the memory even if the caller assigns to `tensor.data`.
        storage = tensor.untyped_storage()
        shard.data = tensor.data_ptr()
        if tensor.is_cpu:
            shard.memory = _capi.HOST
        else:
            shard.memory, shard.device = _capi.CUDA, tensor.get_device()
        return storage

    def address(self, tensor: Any) -> int:
        return int(tensor.data_ptr())

    def assign(self, target: Any, source: Any) -> None:
        target.detach().copy_(source)

    def is_writable(self, tensor: Any) -> bool:
        return self._has_memory(tensor) and (tensor.is_contiguous() or not _is_expanded(tensor))

    def marks(self, tensor: Any, *, with_type: bool) -> dict[str, Any]:
        mark = _type_marks(tensor) if with_type else {}
        if strides := dense_strides(tensor):
            mark["strides"] = strides
        return {TENSOR_MARK: mark} if mark else {}

    def fits(self, tensor: Any, marks: dict[str, Any]) -> bool:
        mark = marks.get(TENSOR_MARK, {})
        same_type = "class" not in mark or type(tensor) is not sys.modules["torch"].Tensor
        return same_type and dense_strides(tensor) == mark.get("strides")

    def allocate(self, dtype: str, shape: tuple[int, ...], marks: dict[str, Any], near: Any) -> Any:
        import torch

        mark = marks.get(TENSOR_MARK, {})
        device = near.device if isinstance(near, torch.Tensor) and not near.is_meta else "cpu"
        tensor = torch.empty(shape, dtype=getattr(torch, dtype), device=device)
        if strides := mark.get("strides"):
            tensor = tensor.as_strided(shape, strides).detach()
        # A subclass that the program no longer defines comes back as a plain tensor.
        if "class" in mark and (kind := _classes.choose(mark["class"], defined_subclasses())):
            tensor = torch.Tensor._make_subclass(kind, tensor)
        return tensor.requires_grad_() if mark.get("requires_grad") else tensor

    @staticmethod
    def _has_memory(tensor: Any) -> bool:
        return bool(tensor.untyped_storage().data_ptr() or tensor.numel() == 0)


PLAIN = Plain()
