"""Sharded tensors that list their own shards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._markers import FlatShard, Shard, Shards
from .._names import derives
from .kind import Sharded


class ByHand(Sharded):
    def accepts_type(self, thing_type: type) -> bool:
        return issubclass(thing_type, Shard | FlatShard | Shards)

    def shards(self, name: str, tensor: Any) -> Sequence[Shard | FlatShard]:
        return tensor.shards if isinstance(tensor, Shards) else [tensor]


class ShardedTensor(Sharded):
    def accepts_type(self, thing_type: type) -> bool:
        return derives(thing_type, "torch.distributed._shard.sharded_tensor", "ShardedTensor")

    def shards(self, name: str, tensor: Any) -> Sequence[Shard]:
        shape = tensor.metadata().size
        own = [
            Shard(part.tensor, shape, part.metadata.shard_offsets) for part in tensor.local_shards()
        ]
        # An empty shard still tells the library the tensor's name and shape.
        return own or [empty_shard(tensor.metadata().tensor_properties.dtype, shape)]


class Checkpointable(Sharded):
    """A tensor with the methods that DCP asks of those that shard themselves."""

    def accepts_type(self, thing_type: type) -> bool:
        methods = ("__create_write_items__", "__get_tensor_shard__")
        return all(hasattr(thing_type, method) for method in methods)

    def shards(self, name: str, tensor: Any) -> Sequence[Shard]:
        return [
            Shard(
                tensor.__get_tensor_shard__(item.index),
                item.tensor_data.size,
                item.tensor_data.chunk.offsets,
            )
            for item in tensor.__create_write_items__(name, tensor)
        ]


def empty_shard(dtype: Any, shape: Sequence[int]) -> Shard:
    import torch

    return Shard(torch.empty([0] * len(shape), dtype=dtype), shape, [0] * len(shape))


BY_HAND = ByHand()
SHARDED_TENSOR = ShardedTensor()
CHECKPOINTABLE = Checkpointable()
