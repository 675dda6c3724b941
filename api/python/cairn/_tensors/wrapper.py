"""Wrapper subclasses, such as low-bit tensors, which say by `__tensor_flatten__` what is in them.

As the local tensor of a DTensor, a wrapper is saved in one of two ways. If each of its parts has
its shape, each is saved as a DTensor, and any mesh can load it. Otherwise nothing tells how the
parts would be cut, so each rank's wrapper is saved under the name of its box.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _classes
from .._errors import InvalidError, MismatchError
from .._names import derives, join
from .._values import Assembly
from .kind import Composite, check_shape
from .placement import Box, is_dtensor, local_box, with_local
from .plain import PLAIN, defined_subclasses, is_ordinary

if TYPE_CHECKING:
    from .._planning.place import Finish, Place
    from .._planning.plan import Plan
    from .._saving import Saver, Scope


def _dtensor_for(assembly: Assembly, template: Any, place: Place) -> Any:
    """The DTensor that the loaded one must be placed like, or None if it is to be whole."""
    if is_dtensor(template):
        return template
    parameter = place.parameter
    return parameter if is_dtensor(parameter) and parameter.shape == assembly.shape else None


def _other_sharding(name: str, box: Box) -> MismatchError:
    return MismatchError(
        f'cannot load "{name}": it is a tensor subclass whose parts cannot be cut anew, and no '
        f"rank saved the box {box}; load it with the sharding that it was saved with"
    )


def _whole(shape: tuple[int, ...]) -> Box:
    return Box((0,) * len(shape), shape)


class Wrapper(Composite):
    name = "wrapper"

    def accepts_type(self, thing_type: type) -> bool:
        return derives(thing_type, "torch", "Tensor") and hasattr(thing_type, "__tensor_flatten__")

    def accepts(self, tensor: Any) -> bool:
        return not tensor.is_nested

    def split(self, tensor: Any) -> tuple[dict[str, Any], Any]:
        names, context = tensor.__tensor_flatten__()
        details = {"class": _classes.reference(type(tensor)), "context": context}
        return {name: getattr(tensor, name) for name in names}, details

    def identity(self, tensor: Any) -> object:
        parts = self.split(tensor)[0].values()
        return tuple(
            PLAIN.identity(part) if is_ordinary(type(part)) else id(part) for part in parts
        )

    def parts_of(self, template: Any) -> dict[str, Any]:
        return self.split(template)[0] if self.accepts_type(type(template)) else {}

    def assembler(
        self, plan: Plan, name: str, assembly: Assembly, template: Any
    ) -> Callable[[dict[str, Any]], Any]:
        wanted, context = assembly.details["class"], assembly.details["context"]
        candidates = [*filter(self.accepts_type, [*defined_subclasses(), type(template)])]
        kind: Any = _classes.choose(wanted, candidates)
        if kind is None and plan.reader.allow_pickle:
            kind = _classes.imported(wanted)
        if not (isinstance(kind, type) and self.accepts_type(kind)):
            raise InvalidError(
                f'cannot load "{name}": it is a {wanted.replace(":", ".")}, which this program '
                "has not defined; import its module first"
            )
        shape = sys.modules["torch"].Size(assembly.shape)
        strides = sys.modules["torch"].empty(shape, device="meta").stride()

        def assemble(parts: dict[str, Any]) -> Any:
            if type(template) is kind and self._is_made_of(template, parts, context):
                return template
            return kind.__tensor_unflatten__(parts, context, shape, strides)  # type: ignore[attr-defined]

        return assemble

    def _is_made_of(self, tensor: Any, parts: dict[str, Any], context: Any) -> bool:
        own, details = self.split(tensor)
        same_parts = own.keys() == parts.keys() and all(own[key] is parts[key] for key in own)
        return same_parts and repr(details["context"]) == repr(context)

    def plan(
        self, plan: Plan, name: str, assembly: Assembly, template: Any, place: Place
    ) -> Finish:
        dtensor = _dtensor_for(assembly, template, place)
        if dtensor is None:
            return super().plan(plan, name, assembly, template, place)
        check_shape(name, dtensor, assembly.shape)
        box = local_box(name, dtensor)
        if box is None:
            return lambda: template
        old = template._local_tensor if template is dtensor else None
        if box == _whole(assembly.shape):
            local = super().plan(plan, name, assembly, old, place)
        else:
            local = self._plan_box(plan, name, assembly, dtensor, box, old, place)
        return lambda: template if (new := local()) is old else with_local(dtensor, new)

    def _plan_box(
        self,
        plan: Plan,
        name: str,
        assembly: Assembly,
        dtensor: Any,
        box: Box,
        old: Any,
        place: Place,
    ) -> Finish:
        """Plan to build one box of a wrapper, from that box of each part."""
        import torch

        local = Assembly(self.name, box.extent, assembly.parts, assembly.details)
        assemble, parts = self.assembler(plan, name, local, old), self.parts_of(old)
        for key in assembly.parts:
            entry = plan.saved.find(join(name, key))
            if entry is None or entry.is_value or entry.shape != assembly.shape:
                raise _other_sharding(name, box)
            if key not in parts:
                dtype = getattr(torch, entry.dtype_name)
                parts[key] = torch.empty(box.extent, dtype=dtype, device=dtensor.device)
            plan.fill(join(name, key), with_local(dtensor, parts[key]))
        return lambda: assemble({key: parts[key] for key in assembly.parts})


WRAPPER = Wrapper()


class LocalWrappers(Composite):
    """A DTensor whose local tensors are wrappers."""

    name = "boxes"
    _CANNOT_BE_CUT = "boxes"

    def accepts_type(self, thing_type: type) -> bool:
        return False

    def describe(self, saver: Saver, name: str, dtensor: Any) -> str:
        """What the ranks must have in common to save the parts as DTensors."""
        local = dtensor._local_tensor
        parts, details = WRAPPER.split(local)
        if any(part.shape != local.shape or WRAPPER.parts_of(part) for part in parts.values()):
            return self._CANNOT_BE_CUT
        return saver.encode(name, [list(parts), details])

    def save_dtensor(
        self, saver: Saver, name: str, dtensor: Any, scope: Scope, descriptions: list[str]
    ) -> None:
        local, shape, box = dtensor._local_tensor, tuple(dtensor.shape), local_box(name, dtensor)
        if box is None or (0 in box.extent and 0 not in shape):
            return
        if len(descriptions) == 1 and descriptions != [self._CANNOT_BE_CUT]:
            parts, details = WRAPPER.split(local)
            assembly = Assembly(WRAPPER.name, shape, list(parts), details)
            parts = {key: with_local(dtensor, part) for key, part in parts.items()}
            saver.add_assembly(name, assembly, parts, scope)
        else:
            saver.add_assembly(name, Assembly(self.name, shape, [], None), {str(box): local}, scope)

    def plan(
        self, plan: Plan, name: str, assembly: Assembly, template: Any, place: Place
    ) -> Finish:
        dtensor = _dtensor_for(assembly, template, place)
        box = _whole(assembly.shape) if dtensor is None else local_box(name, dtensor)
        if box is None or (0 in box.extent and dtensor is not None):
            return lambda: template if template is dtensor else dtensor.detach().clone()
        if not plan.saved.find(join(name, box)):
            if template is None and not place.owner:  # Only to be looked at: a dict of the boxes.
                return plan.rebuild_from_names(name, None, place)
            raise _other_sharding(name, box)
        if dtensor is None:
            return plan.rebuild(join(name, box), template, place.for_parts())
        check_shape(name, dtensor, assembly.shape)
        old = template._local_tensor if template is dtensor else None
        local = plan.rebuild(join(name, box), old, place.for_parts())
        return lambda: template if (new := local()) is old else with_local(dtensor, new)


LOCAL_WRAPPERS = LocalWrappers()
