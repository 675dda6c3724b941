"""An optimizer's state dict: `state` for each parameter, and `param_groups`.

It may come from an optimizer in the state, or stand in the state itself, as the result of
`optimizer.state_dict()` or of DCP's `get_state_dict` does. Either loads what either saved.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import _containers, _rebuilding, _tensors
from .._errors import MismatchError
from .._names import ARRAY_MARK, TENSOR_MARK, join, quoted, usual_order
from .._tensors import PLAIN
from .._tensors.lazy import is_lazy
from .._tensors.placement import is_dtensor, with_local
from .._tensors.plain import dense_strides
from . import groups as _groups
from .groups import Group, Match, Parameter, SavedGroups
from .parameters import Parameters, parameters_of

if TYPE_CHECKING:
    from .._plan import Finish, Place, Plan
    from .._saved import Entry
    from .._saving import Saver, Scope

_OTHER_STATE = "other_state"
"""The name for the entries of `state` that are no parameter's."""
_FACTORED = ("Adafactor", "LBFGS")
"""torch's optimizers whose state is not shaped like their parameters."""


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
        self.saved_count = 0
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
                _mark_row_major_state(saver, path, entry, parameter.tensor, within)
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
        self.match, self.saved_count = (
            saved.match(self.groups, has_model=has_model),
            len(saved.groups),
        )
        self._check_positional_extras(plan, name)
        settings = [
            self._plan_settings(plan, name, place, group, [(n, saved.groups[n]) for n in sources])
            for group, sources in zip(self.groups, self.match.sources, strict=True)
        ]
        state = self._plan_states(plan, name, place)
        other_state = self._plan_other_state(plan, name, place, saved)
        rest = {key: plan.thing(join(name, key), part, place) for key, part in self._rest.items()}
        if place.owner:
            for part in ("state", "param_groups"):
                plan.take(join(name, part))
            rest |= _rebuilding.leftovers(plan, name, place) if name else {}

        def finish() -> dict[str, Any]:
            listing = zip(self.state_dict["param_groups"], settings, strict=True)
            entries = {key: entry for key, done in state.items() if (entry := done())}
            return {
                "state": entries | other_state(),
                "param_groups": [{**group, **done()} for group, done in listing],
                **{key: done() for key, done in rest.items()},
            }

        return finish

    def _check_positional_extras(self, plan: Plan, name: str) -> None:
        """What a subclass adds to its state dict may list the parameters or groups in order."""
        extras = [*self._rest.items(), *self._other_state.items()]
        for key, part in extras if self.match.is_reordered else ():
            parts = _containers.parts(part) or _containers.parts(
                plan.reader.preview(join(name, key))
            )
            if parts and all(type(each) is int for each in parts):
                raise MismatchError(
                    f'cannot load {quoted(name)}: its parameters are not as they were, and "{key}" '
                    "may go by their positions; list them as they were"
                )

    def _plan_settings(
        self, plan: Plan, name: str, place: Place, group: Group, sources: list[tuple[int, Group]]
    ) -> Finish:
        plans: list[Finish] = []
        for number, saved in sources:
            template = {key: part for key, part in group.settings.items() if key in saved.settings}
            path = join(name, f"param_groups.{number}")
            if not plan.buffers.has(path):
                within = place._replace(owner=place.owner or self, allocate=_anywhere)
                plans.append(plan.rebuild(path, None if plans else template, within))
            else:  # Another group has parameters of it too.
                plans.append(functools.partial(dict, saved.settings))
        # A newer torch adds settings, and a scheduler adds some. Another optimizer does both.
        ours, theirs = group.settings.keys(), sources[0][1].settings.keys() if sources else set()
        if ours - theirs and theirs - ours and group is self.groups[0]:
            plan.warnings.append(
                f"{quoted(name)} may have been saved by another kind of optimizer: it had the "
                f"setting {min(theirs - ours)}, and not {min(ours - theirs)}"
            )
        return lambda: _groups.settings_of(plans[0]()) if plans else {}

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
        if not _groups.has_own_state(plan, path):
            return dict
        allocate = functools.partial(self._allocate, parameter.tensor, plan.options.cast)
        within = place._replace(parameter=parameter.tensor, allocate=allocate)
        found = plan.saved.look_up(path)
        if not (isinstance(found, dict) and found):
            return plan.thing(path, entry, within)
        # Without an outline it is a flat dict, and deeper names are another parameter's.
        keys = usual_order(key for key in found if "." not in key)
        parts = {key: plan.thing(f"{path}.{key}", entry.get(key), within) for key in keys}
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

    def _allocate(
        self, parameter: Any, cast: bool, name: str, entry: Entry, marks: dict[str, Any]
    ) -> Any:
        """Memory for saved state, placed and sharded like its parameter if it has that shape."""
        import torch

        dtype = getattr(torch, entry.dtype_name, None)
        if parameter is None or is_lazy(parameter) or dtype is None or ARRAY_MARK in marks:
            return None
        shape, kind = entry.shape, type(self.optimizer)
        # Where the shape must be the parameter's, another is left for the library to refuse.
        elementwise = kind.__module__.startswith("torch.optim") and kind.__name__ not in _FACTORED
        is_alike = shape == parameter.shape or (elementwise and shape != ())
        if is_alike and not name.endswith(".step"):
            follows = cast and dtype.is_floating_point and parameter.is_floating_point()
            return _empty_like(parameter, parameter.dtype if follows else dtype, marks)
        if shape and is_dtensor(parameter):
            # Only a DTensor can meet the gradient.
            whole = PLAIN.allocate(entry.dtype_name, shape, {}, parameter._local_tensor)
            return type(parameter).from_local(whole, parameter.device_mesh, run_check=False)
        return None


def _anywhere(name: str, entry: Entry, marks: dict[str, Any]) -> None:
    """Leaves the allocation of a setting to the plan."""


def _empty_like(parameter: Any, dtype: Any, marks: dict[str, Any]) -> Any:
    """A plain tensor or DTensor, with the saved strides or else the parameter's."""
    import torch

    local = parameter._local_tensor if is_dtensor(parameter) else parameter
    strides = dense_strides(local) if _tensors.kind_of(local) is PLAIN else None
    if TENSOR_MARK in marks and local is parameter:
        strides = marks[TENSOR_MARK].get("strides")
    empty = torch.empty(local.shape, dtype=dtype, device=local.device)
    if strides and len(strides) == local.ndim:
        empty = empty.as_strided(local.shape, strides).detach()
    return empty if local is parameter else with_local(parameter, empty)


def _mark_row_major_state(
    saver: Saver, path: str, entry: Any, parameter: Any, scope: Scope
) -> None:
    """State without a mark comes back with its parameter's strides."""
    if _tensors.kind_of(parameter) is PLAIN and dense_strides(parameter):
        for key, part in (_containers.parts(entry) or {}).items():
            is_alike = _tensors.kind_of(part) is PLAIN and part.shape == parameter.shape
            if is_alike and not dense_strides(part):
                saver.add_mark(join(path, key), TENSOR_MARK, {}, scope)


def _standing_alone(name: str, state_dict: Any, parameters: Parameters) -> OptimizerState:
    """A state dict that is in the state itself, or in that of an object that wraps optimizers."""
    optimizer, listing = parameters.source_of(state_dict), state_dict["param_groups"]
    if optimizer is not None and lists_parameters_of(state_dict, optimizer):
        return OptimizerState(state_dict, describe(name, optimizer, parameters, listing), optimizer)
    return OptimizerState(state_dict, [_groups.listed(group) for group in listing])


def save_optimizer_state(saver: Saver, name: str, state_dict: Any, scope: Scope) -> None:
    """Save it with the keys that it has."""
    for key, part in state_dict.items():
        if key == "param_groups":
            _groups.save(saver, join(name, key), part, scope, as_list=True)
        else:
            saver.add(
                join(name, key), part, scope._replace(in_object=scope.in_object and key != "state")
            )
    saver.add_outline(name, state_dict, scope)
    if saver.capture.parameters.source_of(state_dict) is not None:
        described = _standing_alone(name, state_dict, saver.capture.parameters)
        _groups.save_parameters(saver, name, described.groups, scope)


def plan_optimizer_state(plan: Plan, name: str, template: Any, place: Place) -> Finish | None:
    """None unless `template` is an optimizer's state dict whose parameters need matching."""
    if not is_optimizer_state(template) or not (saved := SavedGroups(plan, name)).groups:
        return None
    described = _standing_alone(name, template, plan.capture.parameters)
    if not saved.is_by_name() and described.optimizer is None:
        # Where neither side has more than positions, load_state_dict() is the one to match them.
        is_native = not plan.saved.find(name) and not plan.reader.keys(join(name, "state"))
        everyone = itertools.chain.from_iterable(group.parameters for group in described.groups)
        if not is_native and not any(isinstance(each.key, str) for each in everyone):
            return None
    if entry := plan.saved.find(name):
        plan.want_value(name, entry)
    finish = described.plan(plan, name, place, saved, has_model=False)
    if place.owner:
        return lambda: _containers.like(template, finish())
    return lambda: _containers.replace_parts(template, finish())
