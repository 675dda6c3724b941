"""DTensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._markers import Shard
from .._names import derives
from .kind import Sharded
from .placement import local_box
from .plain import PLAIN, hides_memory
from .sharded import CHECKPOINTABLE, empty_shard
from .wrapper import LOCAL_WRAPPERS, WRAPPER

if TYPE_CHECKING:
    from .._saving import Saver, Scope


def _lists_its_shards(local: Any) -> bool:
    return CHECKPOINTABLE.accepts_type(type(local))


class DTensor(Sharded):
    def accepts_type(self, thing_type: type) -> bool:
        return derives(thing_type, "torch.distributed.tensor", "DTensor")

    def is_filled_directly(self, tensor: Any) -> bool:
        local = tensor._local_tensor
        return not hides_memory(type(local)) or _lists_its_shards(local)

    def identity(self, tensor: Any) -> object:
        local = tensor._local_tensor
        if not hides_memory(type(local)):
            return PLAIN.identity(local)
        return WRAPPER.identity(local) if WRAPPER.accepts_type(type(local)) else id(local)

    def shards(self, name: str, tensor: Any) -> Sequence[Shard]:
        if _lists_its_shards(tensor._local_tensor):
            return CHECKPOINTABLE.shards(name, tensor)
        box = local_box(name, tensor)
        if box is None:
            return []
        if 0 in box.extent:
            return [empty_shard(tensor.dtype, tensor.shape)]
        return [Shard(tensor._local_tensor, tensor.shape, box.offset)]

    def save(self, saver: Saver, name: str, tensor: Any, scope: Scope) -> None:
        # The ranks must agree on a form, and some may hold a wrapper where others do not.
        local = tensor._local_tensor
        if WRAPPER.accepts_type(type(local)) and not _lists_its_shards(local):
            saver.tell(name, LOCAL_WRAPPERS.describe(saver, name, tensor))

        def add() -> None:
            if descriptions := saver.told(name):
                LOCAL_WRAPPERS.save_dtensor(saver, name, tensor, scope, list(descriptions))
            else:
                saver.add_tensor(name, tensor, self, scope)

        saver.later(add)


DTENSOR = DTensor()
