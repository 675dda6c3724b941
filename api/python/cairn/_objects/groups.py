"""Matching an optimizer's parameters and groups with the saved ones.

A parameter gets the state that was saved under its name, and a group gets the settings of the saved
group that had its parameters. Without names on both sides they are matched by position, and then
only if both have the same groups and shapes.
"""

from __future__ import annotations

import collections
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _containers
from .._errors import MismatchError
from .._names import PARAMETERS_MARK, join, quoted
from .._values import ELSEWHERE

if TYPE_CHECKING:
    from .._planning.plan import Plan
    from .._saving import Saver, Scope


@dataclass(eq=False)
class Parameter:
    key: Any
    """What `params` lists it as, and the key of its state: a name or a position."""
    name: str | None
    shape: tuple[int, ...] | None = None
    tensor: Any = None


@dataclass(eq=False)
class Group:
    settings: dict[str, Any]
    parameters: list[Parameter]


@dataclass
class Match:
    keys: dict[Parameter, Any] = field(default_factory=dict)
    """What follows "state." in the name of each parameter's state, if the parameter was saved."""
    sources: list[list[int]] = field(default_factory=list)
    """For each group, the saved groups that it comes from."""
    is_reordered: bool = False
    """The parameters are not those that were saved, in the same order."""


class PlannedOptimizer(NamedTuple):
    name: str
    owner: Any
    """The view of the object whose state it is, if any."""
    match: Match
    saved_groups: list[Group]


def reordered(name: str, positional: str) -> MismatchError:
    return MismatchError(
        f"cannot load {quoted(name)}: its parameters are in another order than at the save, and "
        f"{positional} may go by their positions; list them as they were"
    )


def settings_of(group: Mapping[str, Any]) -> dict[str, Any]:
    return {key: setting for key, setting in group.items() if key not in ("params", "param_names")}


def listed(group: Mapping[str, Any]) -> Group:
    """A group of a state dict. Release 0.1.0 saved no `params`."""
    keys = group.get("params", ())
    names = group.get("param_names") or [None] * len(keys)
    parameters = [
        Parameter(key, key if isinstance(key, str) else name)
        for key, name in zip(keys, names, strict=True)
    ]
    return Group(settings_of(group), parameters)


def save(saver: Saver, name: str, groups: list[Any], scope: Scope, *, as_list: bool) -> None:
    """Save `param_groups`. Where ranks have different groups, as the stages of a pipeline do, those
    of each stage are numbered after those of the stage before."""
    own = json.dumps([group["params"] for group in groups], default=str)
    if not scope.same_form:
        saver.tell(f"{name}.params", own)

    def add() -> None:
        stages, within = list(saver.told(f"{name}.params")) or [own], scope._replace(same_form=True)
        if as_list and len(stages) == 1:
            saver.add(name, groups, within)
            return
        first = sum(len(json.loads(stage)) for stage in stages[: stages.index(own)])
        for number, group in enumerate(groups, first):
            saver.add(join(name, number), group, within)

    saver.later(add)


def save_parameters(saver: Saver, name: str, groups: list[Group], scope: Scope) -> None:
    """Record what positions alone do not tell."""
    described = [(each.name, each.shape) for group in groups for each in group.parameters]
    saver.add_mark(name, PARAMETERS_MARK, described, scope)


class SavedGroups:
    def __init__(self, plan: Plan, name: str) -> None:
        self._plan, self._name = plan, name
        listing = plan.reader.preview(join(name, "param_groups"))
        if isinstance(listing, Mapping):  # Each has a name of its own.
            listing = [listing.get(str(number)) for number in range(len(listing))]
        is_valid = isinstance(listing, list) and all(isinstance(g, Mapping) for g in listing)
        self.groups = [listed(group) for group in listing] if is_valid else []
        self.parameters = [each for group in self.groups for each in group.parameters]
        marks = plan.reader.marks(name, PARAMETERS_MARK)
        if marks and len(marks[0]) == len(self.parameters):
            for parameter, (own_name, shape) in zip(self.parameters, marks[0], strict=True):
                parameter.name, parameter.shape = own_name or parameter.name, shape

    def is_by_name(self) -> bool:
        """Whether state is saved under names. In release 0.1.0 that shows in having no `params`."""
        return not self.parameters or any(isinstance(each.key, str) for each in self.parameters)

    def match(self, groups: list[Group], *, has_model: bool) -> Match:
        """`has_model` says that names are missing only because the caller left the model out."""
        if not self.parameters:
            return self._match_release_0_1(groups)
        fresh = [each for group in groups for each in group.parameters]
        if all(each.name for each in fresh):
            found = self._find_by_name(fresh)
            if found or self.is_by_name():
                return self._match_by_name(groups, found)
        if has_model and all(isinstance(each.key, str) for each in self.parameters):
            position = next(i for i, each in enumerate(fresh) if not each.name)
            raise MismatchError(
                f'cannot load "{join(self._name, f"state.{position}")}": the optimizer was saved '
                "by parameter name, and the state being loaded does not name this parameter; put "
                "its module in the state too"
            )
        return self._match_by_position(groups)

    def _refusal(self, reason: str) -> MismatchError:
        return MismatchError(f"cannot load {quoted(self._name)}: {reason}")

    def _find_by_name(self, fresh: list[Parameter]) -> dict[Parameter, Parameter]:
        by_name = {each.name: each for each in self.parameters if each.name}
        found = {each: by_name[each.name] for each in fresh if each.name in by_name}
        if len(found) == len(fresh) and not self._plan.options.renames:
            return found
        # Spell both sides as the library does the names of their state.
        saved, wanted = self._plan.saved, join(self._name, "state.")
        prefix = self._saved_name() + "state."
        by_stem = {saved.stem(prefix + name, is_saved=True): each for name, each in by_name.items()}
        stems = {each: saved.stem(f"{wanted}{each.name}") for each in fresh}
        respelt = {each: by_stem[stem] for each, stem in stems.items() if stem in by_stem}
        return respelt if self._plan.options.renames else respelt | found

    def _saved_name(self) -> str:
        """What the optimizer's names began with at the save."""
        groups = join(self._name, "param_groups")
        entry = self._plan.saved.find(groups) or next(
            iter(self._plan.saved.below(groups).values()), None
        )
        return entry.name.rpartition("param_groups")[0] if entry else join(self._name, "")

    def _match_by_name(self, groups: list[Group], found: dict[Parameter, Parameter]) -> Match:
        keys = {
            new: new.name if isinstance(old.key, str) else old.key for new, old in found.items()
        }
        numbers = collections.defaultdict(list)
        for number, group in enumerate(self.groups):
            for each in group.parameters:
                numbers[each.key].append(number)
        sources = [
            self._sources(
                index, group, [numbers[found[p].key] for p in group.parameters if p in found]
            )
            for index, group in enumerate(groups)
        ]
        self._check_not_split(sources)
        order = [found.get(each) for group in groups for each in group.parameters]
        return Match(keys, sources, is_reordered=order != self.parameters)

    def _sources(self, index: int, group: Group, choices: list[list[int]]) -> list[int]:
        """The saved groups for a group, given those that had each of its parameters."""
        if not group.parameters:
            return [index] if index < len(self.groups) and not self.groups[index].parameters else []
        # A parameter that stages share was in a group of each. Take the one that had most others.
        counts = collections.Counter(number for numbers in choices for number in numbers)
        sources = sorted({max(numbers, key=counts.__getitem__) for numbers in choices})
        first, *others = [self.groups[number].settings for number in sources] or [{}]
        for other in others:
            for key in first | other:
                if _has_tensors(first.get(key)) or first.get(key) != other.get(key):
                    raise self._refusal(
                        f"the parameters of its group {index} were saved in groups with different "
                        f"settings of {key}; group them as they were"
                    )
        return sources

    def _check_not_split(self, sources: list[list[int]]) -> None:
        """The saved settings would undo whatever the groups were split for."""
        for index, own in enumerate(sources):
            if any(own == earlier for earlier in sources[:index] if own):
                raise self._refusal(
                    f"it has {len(sources)} parameter groups, but {len(self.groups)} were saved, "
                    f"and group {index} was a part of another; group the parameters as they were"
                )

    def _match_by_position(self, groups: list[Group]) -> Match:
        self._check_group_order(groups)
        remedy = "they can be matched only by position, so list them as they were"
        match = Match(sources=[[number] for number in range(len(groups))])
        for index, (group, saved) in enumerate(zip(groups, self.groups, strict=True)):
            if len(group.parameters) != len(saved.parameters):
                raise self._refusal(
                    f"its group {index} has {len(group.parameters)} parameters, but "
                    f"{len(saved.parameters)} were saved; {remedy}"
                )
            for new, old in zip(group.parameters, saved.parameters, strict=True):
                if None not in (new.shape, old.shape) and new.shape != old.shape:
                    state = ", ".join(self._plan.saved.below(join(self._name, f"state.{old.key}")))
                    raise self._refusal(
                        f"its parameter {old.key} has shape {new.shape}, but the saved one "
                        f"({state or 'with no state'}) had {old.shape}; {remedy}"
                    )
                match.keys[new] = new.name if isinstance(old.key, str) and new.name else old.key
        return match

    def _match_release_0_1(self, groups: list[Group]) -> Match:
        """It saved an entry for every parameter, by name or position, and did not say whose
        settings are whose."""
        self._check_group_order(groups)
        fresh = [each for group in groups for each in group.parameters]

        def find(keys: Mapping[Parameter, Any]) -> dict[Parameter, Any]:
            paths = {each: join(self._name, f"state.{key}") for each, key in keys.items()}
            return {each: keys[each] for each in keys if _has_own_state(self._plan, paths[each])}

        keys = find({each: each.name or i for i, each in enumerate(fresh)})
        keys = keys or find({each: i for i, each in enumerate(fresh)})
        if _has_own_state(self._plan, join(self._name, f"state.{len(fresh)}")):
            raise self._refusal(
                f"it has {len(fresh)} parameters, but more were saved, and only by position; "
                "list them as they were"
            )
        return Match(keys, [[number] for number in range(len(groups))])

    def _check_group_order(self, groups: list[Group]) -> None:
        if len(groups) != len(self.groups):
            raise self._refusal(
                f"it has {len(groups)} parameter groups, but {len(self.groups)} were saved; "
                "group the parameters as they were"
            )
        # The usual settings that tell groups apart. A schedule changes "lr", but not "initial_lr".
        for key in ("initial_lr", "lr", "weight_decay"):
            ours, theirs = ([repr(g.settings.get(key)) for g in s] for s in (groups, self.groups))
            if ours != theirs and sorted(ours) == sorted(theirs):
                raise self._refusal(
                    f"its groups have the saved settings in another order ({key}), and can be "
                    "matched only by position; list them as they were"
                )
            if key == "initial_lr" and ours == theirs and len(set(ours)) > 1:
                return


def _has_own_state(plan: Plan, path: str) -> bool:
    """Deeper names alone belong to another parameter: "0.weight", and not "0"."""
    found = plan.saved.look_up(path)
    if isinstance(found, dict) and found:
        return any("." not in key for key in found)
    return plan.has(path)


def _has_tensors(setting: Any) -> bool:
    """Whether a setting is more than its preview shows, so that it cannot be compared."""
    parts = _containers.parts(setting) or {}
    return setting is ELSEWHERE or any(map(_has_tensors, parts.values()))
