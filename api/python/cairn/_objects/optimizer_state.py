"""An optimizer's state dict: `state` for each parameter, and `param_groups`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._names import join, quoted, usual_order
from .._planning.place import Finish, Place
from .._planning.rebuilding import leftovers
from .._tensors.lazy import is_lazy
from . import groups as _groups
from .groups import Group, Match, Parameter, PlannedOptimizer, SavedGroups
from .parameters import Parameters, parameters_of
from .state_memory import StateMemory, mark_row_major_state

if TYPE_CHECKING:
    from .._planning.plan import Plan
    from .._saving import Saver, Scope

_OTHER_STATE = "other_state"
"""The name for the entries of `state` that are no parameter's."""


def is_optimizer_state(thing: Any) -> bool:
    if not (isinstance(thing, dict) and "param_groups" in thing and "state" in thing):
        return False
    groups = thing["param_groups"]
    return (
        isinstance(thing["state"], Mapping)
        and isinstance(groups, list)
        and len(groups) > 0
        and all(isinstance(each, Mapping) and _lists_keys(each.get("params")) for each in groups)
    )


def _lists_keys(params: object) -> bool:
    return isinstance(params, list) and all(type(key) in (int, str) for key in params)


def lists_parameters_of(state: Any, optimizer: Any) -> bool:
    """Whether `state` is a state dict with one key for each of the optimizer's parameters."""
    return is_optimizer_state(state) and [len(g["params"]) for g in state["param_groups"]] == [
        len(group["params"]) for group in optimizer.param_groups
    ]


def describe(name: str, optimizer: Any, parameters: Parameters, listing: list[Any]) -> list[Group]:
    """The groups that `listing` has for an optimizer, with what is known of each parameter."""
    groups = [_groups.listed(group) for group in listing]
    everyone = (each for group in groups for each in group.parameters)
    names = parameters.names(name, optimizer)
    for parameter, tensor, own in zip(everyone, parameters_of(optimizer), names, strict=True):
        parameter.tensor, parameter.name = tensor, own or parameter.name
        parameter.shape = None if is_lazy(tensor) else tuple(tensor.shape)
    return groups


class OptimizerState:
    """`state` may be for only some of the parameters of `groups`: those that are in `held`."""

    def __init__(
        self,
        state_dict: dict[str, Any],
        groups: list[Group],
        optimizer: Any = None,
        held: Mapping[Parameter, Any] | None = None,
    ) -> None:
        self.state_dict, self.groups, self.optimizer = state_dict, groups, optimizer
        everyone = [each for group in groups for each in group.parameters]
        self.held = {each: each.key for each in everyone} if held is None else held
        """The key of each parameter in `state_dict`."""
        self.match = Match()
        self._labels = {each: each.name or position for position, each in enumerate(everyone)}
        self._rest = {k: v for k, v in state_dict.items() if k not in ("state", "param_groups")}
        keys = set(self.held.values())
        self._other_state = {k: v for k, v in state_dict["state"].items() if k not in keys}

    def save_by_name(self, saver: Saver, name: str, scope: Scope) -> None:
        within, saved = scope._replace(in_object=False, same_form=True), set()
        for parameter, key in self.held.items():
            if key not in saved and (entry := self.state_dict["state"].get(key)):
                saved.add(key)
                path = join(name, f"state.{self._labels[parameter]}")
                saver.add(path, entry, within)
                mark_row_major_state(saver, path, entry, parameter.tensor, within)
        listing = [
            {**group.settings, "params": [self._labels[each] for each in group.parameters]}
            for group in self.groups
        ]
        _groups.save(saver, join(name, "param_groups"), listing, scope, as_list=False)
        if not all(each.name for each in self._labels):
            _groups.save_parameters(saver, name, self.groups, scope)
        if self._other_state:
            saver.add(join(name, _OTHER_STATE), self._other_state, scope)
        for key, part in self._rest.items():
            saver.add(join(name, key), part, scope)

    def plan(
        self, plan: Plan, name: str, place: Place, saved: SavedGroups, *, has_model: bool
    ) -> Finish:
        """Plan to make a state dict like this one, with what was saved."""
        self.match = saved.match(self.groups, has_model=has_model)
        plan.optimizers.append(PlannedOptimizer(name, place.owner, self.match, saved.groups))
        self._warn_of_another_kind(plan, name, saved)
        settings = [
            self._plan_settings(plan, name, place, group, {n: saved.groups[n] for n in sources})
            for group, sources in zip(self.groups, self.match.sources, strict=True)
        ]
        state = self._plan_states(plan, name, place)
        other_state = self._plan_other_state(plan, name, place, saved)
        rest = self._plan_rest(plan, name, place)

        def finish() -> dict[str, Any]:
            listing = zip(self.state_dict["param_groups"], settings, strict=True)
            entries = {key: entry for key, done in state.items() if (entry := done())}
            return {
                "state": entries | other_state(),
                "param_groups": [{**group, **done()} for group, done in listing],
                **{key: done() for key, done in rest.items()},
            }

        return finish

    def _warn_of_another_kind(self, plan: Plan, name: str, saved: SavedGroups) -> None:
        """A newer torch adds settings, and a scheduler adds some. Another optimizer does both."""
        ours, theirs = self.groups[0].settings.keys(), saved.groups[0].settings.keys()
        if ours - theirs and theirs - ours:
            plan.warnings.append(
                f"{quoted(name)} may have been saved by another kind of optimizer: it had the "
                f"setting {min(theirs - ours)}, and not {min(ours - theirs)}"
            )

    def _plan_settings(
        self, plan: Plan, name: str, place: Place, group: Group, sources: dict[int, Group]
    ) -> Finish:
        """Several sources have the same settings. All are asked for, so that none is unused."""
        within = place._replace(owner=place.owner or self, keeps_no_keys=True)
        plans: list[Finish] = [dict]
        for number, saved in sources.items():
            path = join(name, f"param_groups.{number}")
            if plan.buffers.has(path):  # Another group has parameters from it too.
                plans.append(saved.settings.copy)
            else:
                plans.append(plan.rebuild(path, group.settings, within))
        return lambda: _groups.settings_of(plans[-1]())

    def _plan_rest(self, plan: Plan, name: str, place: Place) -> dict[str, Finish]:
        """What a subclass adds to its state dict, which may list the parameters in their order."""
        rest = {key: plan.thing(join(name, key), part, place) for key, part in self._rest.items()}
        if place.owner and name:
            plan.take(join(name, "state"))
            plan.take(join(name, "param_groups"))
            rest |= leftovers(plan, name, place)
        for key in rest if self.match.is_reordered else ():
            keys = plan.reader.keys(join(name, key))
            if keys and all(type(each) is int for each in keys):
                raise _groups.reordered(name, f'"{key}"')
        return rest

    def _plan_states(self, plan: Plan, name: str, place: Place) -> dict[Any, Finish]:
        plans: dict[Any, Finish] = {}
        for parameter, key in self.held.items():
            entry = self.state_dict["state"].get(key, {})
            path = join(name, f"state.{self.match.keys.get(parameter, self._labels[parameter])}")
            if key in plans:
                continue
            if parameter in self.match.keys:
                plans[key] = self._plan_state(plan, path, place, parameter, entry)
            elif getattr(parameter.tensor, "requires_grad", True):
                plans[key] = plan.unsaved(path, entry)
        return plans

    def _plan_state(
        self, plan: Plan, path: str, place: Place, parameter: Parameter, entry: dict[str, Any]
    ) -> Finish:
        memory = StateMemory(self.optimizer, parameter.tensor, cast=plan.options.cast)
        within = Place(place.per_rank, place.owner, True, parameter.tensor, memory.allocate)
        found = plan.saved.look_up(path)
        if not (isinstance(found, dict) and found):
            return plan.thing(path, entry, within) if plan.has(path) else dict
        # Without an outline it is a flat dict, and deeper names are another parameter's.
        parts = {}
        for key in usual_order(key for key in found if "." not in key):
            saved, part = found[key], entry.get(key)
            if part is None and not (saved.is_value or saved.is_per_rank):  # The usual case.
                parts[key] = plan.tensor(f"{path}.{key}", saved, None, within)
            else:
                parts[key] = plan.thing(f"{path}.{key}", part, within)
        return lambda: {key: finish() for key, finish in parts.items()}

    def _plan_other_state(self, plan: Plan, name: str, place: Place, saved: SavedGroups) -> Finish:
        if plan.saved.look_up(join(name, _OTHER_STATE)):
            return plan.rebuild(join(name, _OTHER_STATE), self._other_state, place)
        texts = {str(each.key) for each in saved.parameters}
        parts = {
            key: plan.thing(join(name, f"state.{key}"), self._other_state.get(key), place)
            for key in plan.reader.keys(join(name, "state"))
            if str(key) not in texts
        }
        return lambda: {key: finish() for key, finish in parts.items()}
