"""Optimizers' state dicts that stand in a state as plain dicts: what `optimizer.state_dict()` or
DCP's `get_state_dict` gave, or a part of the state of an object that wraps optimizers.

They load what an optimizer saved, and an optimizer loads what they saved.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _containers
from .._names import join
from .._planning.place import Finish, Place
from . import groups as _groups
from .groups import SavedGroups
from .optimizer_state import OptimizerState, describe, is_optimizer_state, lists_parameters_of
from .parameters import Parameters

if TYPE_CHECKING:
    from .._planning.plan import Plan
    from .._saving import Saver, Scope


def _described(name: str, state_dict: Any, parameters: Parameters) -> OptimizerState:
    optimizer, listing = parameters.source_of(state_dict), state_dict["param_groups"]
    if optimizer is not None and lists_parameters_of(state_dict, optimizer):
        return OptimizerState(state_dict, describe(name, optimizer, parameters, listing), optimizer)
    return OptimizerState(state_dict, [_groups.listed(group) for group in listing])


def save_optimizer_dict(saver: Saver, name: str, state_dict: Any, scope: Scope) -> None:
    """Save it with the keys that it has."""
    for key, part in state_dict.items():
        if key == "param_groups":
            _groups.save(saver, join(name, key), part, scope, as_list=True)
        elif key == "state":  # Outlines for the state of each parameter would be many.
            saver.add(join(name, key), part, scope._replace(in_object=False))
        else:
            saver.add(join(name, key), part, scope)
    saver.add_outline(name, state_dict, scope)
    parameters = saver.capture.parameters
    if parameters.source_of(state_dict) is not None:
        _groups.save_parameters(saver, name, _described(name, state_dict, parameters).groups, scope)


def plan_optimizer_dict(plan: Plan, name: str, template: Any, place: Place) -> Finish | None:
    """None unless `template` is an optimizer's state dict whose parameters need matching."""
    if not is_optimizer_state(template) or not (saved := SavedGroups(plan, name)).groups:
        return None
    is_wrapped = plan.capture.parameters.source_of(template) is not None
    has_names = any(isinstance(key, str) for g in template["param_groups"] for key in g["params"])
    was_a_dict = "state" in plan.reader.keys(name)
    if was_a_dict and not (is_wrapped or has_names or saved.is_by_name()):
        return None  # There are only positions, which are for load_state_dict() to match.
    if entry := plan.saved.find(name):
        plan.want_value(name, entry)
    described = _described(name, template, plan.capture.parameters)
    finish = described.plan(plan, name, place, saved, has_model=False)
    if is_wrapped and described.match.is_reordered:
        raise _groups.reordered(name, "the object that wraps it")
    if place.owner:
        return lambda: _containers.like(template, finish())
    return lambda: _containers.replace_parts(template, finish())
