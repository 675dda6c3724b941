"""torch's sparse tensors, in every layout."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _dtypes
from .kind import Composite
from .plain import is_ordinary

if TYPE_CHECKING:
    from .._planning.plan import Plan
    from .._values import Assembly

# The method that gives each part, in the order in which the layout's constructor takes them.
_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    "torch.sparse_csr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_bsr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_csc": ("ccol_indices", "row_indices", "values"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices", "values"),
}


class Sparse(Composite):
    name = "sparse"

    def accepts_type(self, thing_type: type) -> bool:
        return is_ordinary(thing_type)

    def accepts(self, tensor: Any) -> bool:
        return str(tensor.layout) in _PARTS and _dtypes.code(tensor.dtype) > 0

    def split(self, tensor: Any) -> tuple[dict[str, Any], Any]:
        methods, data = _PARTS[str(tensor.layout)], tensor.detach()
        parts = {method.lstrip("_"): getattr(data, method)() for method in methods}
        coalesced = tensor.is_sparse and tensor.is_coalesced()
        return parts, {"layout": tensor.layout, "coalesced": coalesced}

    def assembler(
        self, plan: Plan, name: str, assembly: Assembly, template: Any
    ) -> Callable[[dict[str, Any]], Any]:
        import torch

        layout, coalesced = assembly.details["layout"], assembly.details["coalesced"]
        if layout is torch.sparse_coo:
            make, options = torch.sparse_coo_tensor, {"is_coalesced": coalesced}
        else:
            make, options = torch.sparse_compressed_tensor, {"layout": layout}  # type: ignore[assignment]
        # Indices out of range would crash whatever used them.
        options |= {"size": assembly.shape, "check_invariants": True}
        return lambda parts: make(*parts.values(), **options)


SPARSE = Sparse()
