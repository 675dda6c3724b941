"""torch's optimizers, whose state is saved by parameter name where torch keys it by position."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .. import _tensors
from .._names import is_instance, join
from .groups import SavedGroups, settings_of
from .kind import OPTIMIZERS, Object, calling
from .optimizer_state import OptimizerState, describe, lists_parameters_of
from .parameters import is_optimizer, parameters_of

if TYPE_CHECKING:
    from .._capture import Capture
    from .._planning.place import Place
    from .._planning.plan import Plan
    from .._saving import Saver, Scope


class Optimizer(Object):
    """One whose state dict has a form of its own is treated like any other object."""

    stage = OPTIMIZERS

    @staticmethod
    def accepts(thing: Any) -> bool:
        return is_optimizer(thing)

    @functools.cached_property
    def is_standard(self) -> bool:
        return hasattr(self.thing, "param_groups") and lists_parameters_of(self.state, self.thing)

    def describe(self, name: str, capture: Capture) -> OptimizerState:
        groups = describe(name, self.thing, capture.parameters, self.state["param_groups"])
        return OptimizerState(self.state, groups, self.thing)

    def keys(self) -> Iterator[str]:
        return iter(()) if self.is_standard else super().keys()

    def examples(self) -> list[Any]:
        return [self.state] if self.is_standard else super().examples()

    def save(self, saver: Saver, name: str, scope: Scope) -> None:
        if self.is_standard:
            self.describe(name, saver.capture).save_by_name(saver, name, scope)
        else:
            super().save(saver, name, scope)

    def plan(self, plan: Plan, name: str, place: Place) -> Callable[[], None] | None:
        if not self.is_standard:
            return super().plan(plan, name, place)
        saved = SavedGroups(plan, name)
        if not saved.groups:
            plan.unsaved(join(name, "param_groups"), None)
            return None
        described = self.describe(name, plan.capture)
        state = described.plan(plan, name, place, saved, has_model=True)
        return lambda: self.load_described(name, described, state())

    def load_described(self, name: str, described: OptimizerState, state: Any) -> None:
        entries = {key: dict(entry) for key, entry in state["state"].items() if type(entry) is dict}
        with calling("load_state_dict", name):
            described.optimizer.load_state_dict(state)
        live = getattr(described.optimizer, "state", {})
        for parameter, key in described.held.items():
            _undo_casts(live.get(parameter.tensor, {}), entries.get(key, {}))


def _undo_casts(live: dict[str, Any], loaded: dict[str, Any]) -> None:
    """load_state_dict() rounds state to its parameter's dtype, such as fp32 moments to bf16."""
    for key, tensor in loaded.items():
        now: Any = live.get(key)
        if now is not tensor and _tensors.kind_of(now) and _tensors.kind_of(tensor):
            live[key] = now if now.dtype == tensor.dtype else tensor.to(now.device)


class ZeroOptimizer(Optimizer):
    """ZeRO keeps the state of this rank's parameters in an optimizer of its own."""

    is_standard = True

    @staticmethod
    def accepts(thing: Any) -> bool:
        return is_instance(thing, "torch.distributed.optim", "ZeroRedundancyOptimizer")

    def get_state(self, capture: Capture) -> Any:
        return self.thing.optim.state_dict()

    def describe(self, name: str, capture: Capture) -> OptimizerState:
        positions = iter(range(len(parameters_of(self.thing))))
        listing = [
            {**group, "params": [next(positions) for _ in group["params"]]}
            for group in self.thing.param_groups
        ]
        groups = describe(name, self.thing, capture.parameters, listing)
        by_tensor = {id(each.tensor): each for group in groups for each in group.parameters}
        keys = (key for group in self.state["param_groups"] for key in group["params"])
        own = zip(parameters_of(self.thing.optim), keys, strict=True)
        held = {by_tensor[id(tensor)]: key for tensor, key in own}
        return OptimizerState(self.state, groups, self.thing.optim, held)

    def load_described(self, name: str, described: OptimizerState, state: Any) -> None:
        super().load_described(name, described, state)
        for outer, inner in zip(
            self.thing.param_groups, self.thing.optim.param_groups, strict=True
        ):
            outer.update(settings_of(inner))
