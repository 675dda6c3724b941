"""What a kind of tensor must be able to do.

A whole tensor is one piece of memory. A sharded one is some boxes of a global tensor, each of them
whole. A composite one is made of other tensors, which are saved under names of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .._errors import MismatchError
from .._names import join
from .._values import Assembly

if TYPE_CHECKING:
    from .._markers import FlatShard, Shard
    from .._planning.place import Finish, Place
    from .._planning.plan import Plan
    from .._saving import Saver, Scope


class Kind:
    def accepts_type(self, thing_type: type) -> bool:
        raise NotImplementedError

    def accepts(self, tensor: Any) -> bool:
        """Whether a thing whose type is accepted is of this kind."""
        return True

    def save(self, saver: Saver, name: str, tensor: Any, scope: Scope) -> None:
        raise NotImplementedError

    def is_filled_directly(self, tensor: Any) -> bool:
        """Whether a load needs to know nothing of what was saved, to fill this tensor."""
        return True

    def identity(self, tensor: Any) -> object:
        """Equal for two tensors that are the same view of the same memory."""
        return id(tensor)


class Whole(Kind):
    def stand_in(self, name: str, tensor: Any, *, copy: bool, loading: bool) -> Any:
        """A row-major copy for the library to use, or None if it may use the tensor itself."""
        return None

    def locate(self, name: str, tensor: Any, shard: Any) -> object:
        """Say in a cairn_shard where a row-major tensor is. Returns what keeps the memory alive."""
        raise NotImplementedError

    def address(self, tensor: Any) -> int:
        raise NotImplementedError

    def assign(self, target: Any, source: Any) -> None:
        raise NotImplementedError

    def is_writable(self, tensor: Any) -> bool:
        return False

    def marks(self, tensor: Any, *, with_type: bool) -> dict[str, Any]:
        """The marks to save beside the tensor, so that `allocate` can make another like it."""
        return {}

    def fits(self, tensor: Any, marks: dict[str, Any]) -> bool:
        """Whether a tensor of the right shape and dtype is as the saved one's marks describe."""
        return True

    def allocate(self, dtype: str, shape: tuple[int, ...], marks: dict[str, Any], near: Any) -> Any:
        """A new tensor, on the device of `near` if that is one of this kind."""
        raise NotImplementedError

    def save(self, saver: Saver, name: str, tensor: Any, scope: Scope) -> None:
        saver.add_tensor(name, tensor, self, scope)
        for mark, content in self.marks(tensor, with_type=scope.in_object).items():
            saver.add_mark(name, mark, content, scope)


class Sharded(Kind):
    def shards(self, name: str, tensor: Any) -> Sequence[Shard | FlatShard]:
        """The parts that this rank holds."""
        raise NotImplementedError

    def save(self, saver: Saver, name: str, tensor: Any, scope: Scope) -> None:
        saver.add_tensor(name, tensor, self, scope)


class Composite(Kind):
    name: str
    """What a store calls this kind."""

    def split(self, tensor: Any) -> tuple[dict[str, Any], Any]:
        """The tensor's parts, and a value with whatever else `assembler` needs."""
        raise NotImplementedError

    def assembler(
        self, plan: Plan, name: str, assembly: Assembly, template: Any
    ) -> Callable[[dict[str, Any]], Any]:
        """A function that makes the saved tensor from its loaded parts. Raises if it cannot."""
        raise NotImplementedError

    def is_filled_directly(self, tensor: Any) -> bool:
        return False

    def save(self, saver: Saver, name: str, tensor: Any, scope: Scope) -> None:
        parts, details = self.split(tensor)
        assembly = Assembly(self.name, tuple(tensor.shape), list(parts), details)
        saver.add_assembly(name, assembly, parts, scope)

    def plan(
        self, plan: Plan, name: str, assembly: Assembly, template: Any, place: Place
    ) -> Finish:
        """Plan to build the saved tensor, in the template's memory where that fits."""
        assemble = self.assembler(plan, name, assembly, template)
        old = self.parts_of(template)
        parts = {
            key: plan.rebuild(join(name, key), old.get(key), place.for_parts())
            for key in assembly.parts
        }
        return lambda: assemble({key: finish() for key, finish in parts.items()})

    def parts_of(self, template: Any) -> dict[str, Any]:
        """Parts of `template` that a load may fill. Others could be out of step with the rest."""
        return {}


def check_shape(name: str, template: Any, saved: Sequence[int]) -> None:
    if tuple(template.shape) != tuple(saved):
        raise MismatchError(
            f'"{name}" is wanted with shape {list(template.shape)} but was saved with {list(saved)}'
        )
