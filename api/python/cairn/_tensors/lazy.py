"""The parameters and buffers of a lazy module that has not run, which have no shape yet."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._errors import MismatchError
from .._names import cached_by_type, derives, is_instance
from .._values import Assembly
from .kind import Composite

if TYPE_CHECKING:
    from .._planning.plan import Plan
    from .._saving import Saver, Scope


@cached_by_type
def _is_lazy_type(thing_type: type) -> bool:
    return derives(thing_type, "torch.nn.parameter", "UninitializedTensorMixin")


def is_lazy(thing: object) -> bool:
    return _is_lazy_type(type(thing))


class Uninitialized(Composite):
    name = "uninitialized"

    def accepts_type(self, thing_type: type) -> bool:
        return _is_lazy_type(thing_type)

    def save(self, saver: Saver, name: str, tensor: Any, scope: Scope) -> None:
        details = {"is_parameter": is_instance(tensor, "torch.nn", "Parameter")}
        saver.add_assembly(name, Assembly(self.name, (), [], details), {}, scope)

    def assembler(
        self, plan: Plan, name: str, assembly: Assembly, template: Any
    ) -> Callable[[dict[str, Any]], Any]:
        from torch import Tensor, nn

        if is_lazy(template):
            return lambda _: template
        if isinstance(template, Tensor):
            raise MismatchError(
                f'cannot load "{name}": it was saved before its lazy module had run, and this one '
                "has; load into a new module"
            )
        is_parameter = assembly.details["is_parameter"]
        return lambda _: nn.UninitializedParameter() if is_parameter else nn.UninitializedBuffer()


UNINITIALIZED = Uninitialized()
