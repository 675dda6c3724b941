"""torch's quantized tensors: integers, with a scale and zero point for all or for each channel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .kind import Composite
from .plain import is_ordinary

if TYPE_CHECKING:
    from .._planning.plan import Plan
    from .._values import Assembly


class Quantized(Composite):
    name = "quantized"

    def accepts_type(self, thing_type: type) -> bool:
        return is_ordinary(thing_type)

    def accepts(self, tensor: Any) -> bool:
        return bool(tensor.is_quantized)

    def split(self, tensor: Any) -> tuple[dict[str, Any], Any]:
        import torch

        if tensor.dtype in (torch.quint4x2, torch.quint2x4):
            # They are packed row by row, which int_repr() does not allow for.
            integers = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
        else:
            integers = tensor.contiguous().int_repr()
        parts, details = {"integers": integers}, {"dtype": tensor.dtype}
        if tensor.qscheme() == torch.per_tensor_affine:
            return parts, details | {"scale": tensor.q_scale(), "zero_point": tensor.q_zero_point()}
        parts["scales"] = tensor.q_per_channel_scales()
        parts["zero_points"] = tensor.q_per_channel_zero_points()
        return parts, details | {"axis": tensor.q_per_channel_axis()}

    def assembler(
        self, plan: Plan, name: str, assembly: Assembly, template: Any
    ) -> Callable[[dict[str, Any]], Any]:
        import torch

        def assemble(parts: dict[str, Any]) -> Any:
            integers = parts.pop("integers").contiguous()
            per_channel = "axis" in assembly.details
            make: Any = (
                torch._empty_per_channel_affine_quantized
                if per_channel
                else torch._empty_affine_quantized
            )
            tensor = make(assembly.shape, **parts, **assembly.details)
            tensor.untyped_storage().copy_(integers.untyped_storage())
            return tensor

        return assemble


QUANTIZED = Quantized()
