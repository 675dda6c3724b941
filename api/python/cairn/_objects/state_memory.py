"""Memory for an optimizer's state, which a new optimizer does not have yet."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from .. import _containers, _tensors
from .._names import ARRAY_MARK, TENSOR_MARK, join
from .._tensors import PLAIN
from .._tensors.lazy import is_lazy
from .._tensors.placement import is_dtensor, with_local
from .._tensors.plain import dense_strides

if TYPE_CHECKING:
    from .._planning.saved import Entry
    from .._saving import Saver, Scope

# The keys under which torch's own optimizers keep a tensor of the parameter's shape.
_ELEMENTWISE = frozenset(
    [
        "acc_delta",
        "ax",
        "exp_avg",
        "exp_avg_sq",
        "exp_inf",
        "grad_avg",
        "max_exp_avg_sq",
        "momentum_buffer",
        "prev",
        "square_avg",
        "step_size",
        "sum",
        "variance",
    ]
)


class StateMemory:
    """For the state of one parameter. Either argument is None where it is not known."""

    def __init__(self, optimizer: Any, parameter: Any, *, cast: bool) -> None:
        self._is_torchs = type(optimizer).__module__.startswith("torch.optim")
        self._parameter = parameter
        self._cast = cast

    def allocate(self, name: str, entry: Entry, marks: dict[str, Any]) -> Any:
        """A tensor placed and sharded like the parameter, or None where a plain one will do."""
        parameter, dtype = (
            self._parameter,
            getattr(sys.modules.get("torch"), entry.dtype_name, None),
        )
        if parameter is None or dtype is None or ARRAY_MARK in marks or is_lazy(parameter):
            return None
        shape, key = entry.shape, name.rpartition(".")[2]
        # Where the shape must be the parameter's, another is left for the library to refuse.
        if (self._is_torchs and key in _ELEMENTWISE) or (
            shape == parameter.shape and key != "step"
        ):
            follows = self._cast and dtype.is_floating_point and parameter.is_floating_point()
            return _empty_like(parameter, parameter.dtype if follows else dtype, marks)
        if shape and is_dtensor(parameter):
            # Only a DTensor can meet the gradient.
            whole = PLAIN.allocate(entry.dtype_name, shape, {}, parameter._local_tensor)
            return type(parameter).from_local(whole, parameter.device_mesh, run_check=False)
        return None


def _empty_like(parameter: Any, dtype: Any, marks: dict[str, Any]) -> Any:
    """A plain tensor or DTensor, with the saved strides or else the parameter's."""
    torch = sys.modules["torch"]
    if not marks and type(parameter) is torch.nn.Parameter and parameter.layout is torch.strided:
        return torch.empty_like(parameter, dtype=dtype)
    local = parameter._local_tensor if is_dtensor(parameter) else parameter
    strides = dense_strides(local) if _tensors.kind_of(local) is PLAIN else None
    if TENSOR_MARK in marks and local is parameter:
        strides = marks[TENSOR_MARK].get("strides")
    empty = torch.empty(local.shape, dtype=dtype, device=local.device)
    if strides and len(strides) == local.ndim:
        empty = empty.as_strided(local.shape, strides).detach()
    return empty if local is parameter else with_local(parameter, empty)


def mark_row_major_state(saver: Saver, path: str, entry: Any, parameter: Any, scope: Scope) -> None:
    """State without a mark comes back with its parameter's strides."""
    if _tensors.kind_of(parameter) is PLAIN and dense_strides(parameter):
        for key, part in (_containers.parts(entry) or {}).items():
            is_alike = _tensors.kind_of(part) is PLAIN and part.shape == parameter.shape
            if is_alike and not dense_strides(part):
                saver.add_mark(join(path, key), TENSOR_MARK, {}, scope)
