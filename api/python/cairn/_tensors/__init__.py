"""The kinds of tensor. To add one, write a subclass of one of the bases in kind.py and list it."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

from .._errors import UnsupportedError
from .._names import cached_by_type
from .._values import Assembly
from .array import ARRAY
from .dtensor import DTENSOR
from .file import FILE_RANGE
from .kind import Composite, Kind, Sharded, Whole
from .lazy import UNINITIALIZED, is_lazy
from .placement import with_local
from .plain import PLAIN
from .quantized import QUANTIZED
from .sharded import BY_HAND, CHECKPOINTABLE, SHARDED_TENSOR
from .sparse import SPARSE
from .wrapper import LOCAL_WRAPPERS, WRAPPER

__all__ = [
    "ARRAY",
    "DTENSOR",
    "PLAIN",
    "Composite",
    "Kind",
    "Sharded",
    "Whole",
    "candidates",
    "composite",
    "dense_kind",
    "identity",
    "kind_of",
    "maybe_tied",
    "overwrite",
    "plain_shards",
]

# A tensor is of the first kind that accepts it.
_KINDS: tuple[Kind, ...] = (
    DTENSOR,
    SHARDED_TENSOR,
    CHECKPOINTABLE,
    BY_HAND,
    UNINITIALIZED,
    WRAPPER,
    PLAIN,
    SPARSE,
    QUANTIZED,
    ARRAY,
    FILE_RANGE,
    LOCAL_WRAPPERS,
)

_COMPOSITES = {kind.name: kind for kind in _KINDS if isinstance(kind, Composite)}


@cached_by_type
def candidates(thing_type: type) -> list[Kind]:
    return [kind for kind in _KINDS if kind.accepts_type(thing_type)]


def kind_of(thing: object) -> Kind | None:
    """None unless `thing` is stored as a tensor. An array of text, for one, is a value."""
    for kind in candidates(type(thing)):
        if kind.accepts(thing):
            return kind
    return None


def dense_kind(tensor: Any) -> Whole | Sharded:
    """The kind of a tensor that is known not to be a composite one."""
    kind = kind_of(tensor)
    assert isinstance(kind, Whole | Sharded)
    return kind


def composite(name: str, assembly: Assembly) -> Composite:
    if assembly.kind not in _COMPOSITES:
        raise UnsupportedError(
            f'cannot load "{name}": it is a {assembly.kind} tensor, which needs a newer release'
        )
    return _COMPOSITES[assembly.kind]


def identity(thing: Any) -> object:
    """Equal for two tensors that are the same view of the same memory."""
    kind = kind_of(thing)
    return kind.identity(thing) if kind else id(thing)


def maybe_tied(things: Mapping[str, Any]) -> list[str]:
    """The keys of all tensors but those plain ones whose address is theirs alone."""
    tensors = {key: kind for key, thing in things.items() if (kind := kind_of(thing))}
    addresses = [things[key].data_ptr() if kind is PLAIN else 0 for key, kind in tensors.items()]
    counts = collections.Counter(addresses)
    return [key for key, address in zip(tensors, addresses, strict=True) if counts[address] > 1]


def plain_shards(sharded: Any) -> Any:
    """A sharded tensor that the library can fill: itself, unless its local tensor is a wrapper."""
    kind = kind_of(sharded)
    if kind and kind.is_filled_directly(sharded):
        return sharded
    import torch

    local = sharded._local_tensor
    return with_local(sharded, torch.empty(local.shape, dtype=local.dtype, device=local.device))


def overwrite(target: Any, source: Any) -> Any:
    """Give one of the caller's tensors the contents of one that a load has built."""
    import torch

    if source is not target:
        with torch.no_grad():
            if is_lazy(target):
                target.materialize(source.shape)
            elif kind_of(target) is SPARSE and not target.is_sparse:
                target.resize_as_sparse_(source)
            target.copy_(source)
    return target
