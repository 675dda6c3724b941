"""Optimizers under the first FSDP, whose parameters are pieces of flattened ones. Only FSDP can
turn their state into that of the model's own parameters, and back."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .._errors import MismatchError
from .._names import is_instance, quoted
from .groups import SavedGroups, listed
from .kind import calling
from .module import Module
from .optimizer import Optimizer
from .optimizer_state import OptimizerState
from .parameters import is_optimizer, parameters_of
from .submodules import FSDP

if TYPE_CHECKING:
    from .._capture import Capture
    from .._planning.place import Place
    from .._planning.plan import Plan


def _fsdp() -> Any:
    return sys.modules[FSDP[0]]


class FlattenedOptimizer(Optimizer):
    is_standard = True

    @staticmethod
    def accepts(thing: Any) -> bool:
        return (
            is_optimizer(thing)
            and FSDP[0] in sys.modules
            and hasattr(thing, "param_groups")
            and any(hasattr(each, "_fsdp_flattened") for each in parameters_of(thing))
        )

    def get_state(self, capture: Capture) -> Any:
        self._model = self._find_model(capture)
        state = self.thing.state_dict()
        if capture.is_for_load:  # Only the names in the groups are needed, so gather nothing.
            state = {**state, "state": {}}
        if self._model is None:
            return state
        # As whole tensors, the state would take each rank the memory of all.
        with self._state_dict_type("SHARDED_STATE_DICT") as group:
            fsdp = _fsdp().FullyShardedDataParallel
            return fsdp.optim_state_dict(self._model.thing, self.thing, state, group)

    def _find_model(self, capture: Capture) -> Module | None:
        """Without its module in the state, the optimizer is saved as it is, by position."""
        optimized = set(map(id, parameters_of(self.thing)))
        for view in capture.parameters.modules():
            if not optimized.isdisjoint(map(id, view.thing.parameters())):
                return view
        return None

    @contextlib.contextmanager
    def _state_dict_type(self, kind: str) -> Iterator[Any]:
        """Gives the process group that the model is sharded over."""
        assert self._model
        model, fsdp = self._model.thing, _fsdp()
        first = next(each for each in model.modules() if is_instance(each, *FSDP))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            with fsdp.FullyShardedDataParallel.state_dict_type(model, fsdp.StateDictType[kind]):
                yield first.process_group

    def describe(self, name: str, capture: Capture) -> OptimizerState:
        if self._model is None:
            return super().describe(name, capture)
        groups = [listed(group) for group in self.state["param_groups"]]
        for group in groups:
            for parameter in group.parameters:
                parameter.name = self._model.submodules.bare(parameter.key)
        return OptimizerState(self.state, groups)

    def plan(self, plan: Plan, name: str, place: Place) -> Callable[[], None] | None:
        if self._model and not SavedGroups(plan, name).is_by_name():
            raise MismatchError(
                f"cannot load {quoted(name)}: it was saved by position, and FSDP has put the "
                "parameters in another order; load it without FSDP, and save it with its module"
            )
        return super().plan(plan, name, place)

    def load_described(self, name: str, described: OptimizerState, state: Any) -> None:
        if self._model is None:
            super().load_described(name, described, state)
            return
        with calling("load_state_dict", name), self._state_dict_type("FULL_STATE_DICT") as group:
            fsdp = _fsdp().FullyShardedDataParallel
            flat = fsdp.optim_state_dict_to_load(self._model.thing, self.thing, state, group=group)
            self.thing.load_state_dict(flat)
