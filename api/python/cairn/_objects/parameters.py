"""The names of the parameters that optimizers hold, which the optimizers themselves do not know."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .. import _containers, _tensors
from .._errors import InvalidError
from .._names import is_instance, join, quoted
from .module import Module

if TYPE_CHECKING:
    from .._capture import Capture

_Place = tuple[str, str]
"""The name of a module or state dict, and a parameter's name in that."""


def is_optimizer(thing: object) -> bool:
    return is_instance(thing, "torch.optim", "Optimizer")


def parameters_of(optimizer: Any) -> list[Any]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def _optimizers_in(thing: Any, depth: int) -> Iterator[Any]:
    """Optimizers that are attributes of `thing`, or in containers or optimizers that are."""
    parts = _containers.parts(thing)
    if is_optimizer(thing):
        yield thing
    if depth and (parts is not None or is_optimizer(thing)):
        for key, part in (vars(thing) if parts is None else parts).items():
            if is_optimizer(part) or (isinstance(part, list | tuple | dict) and key != "state"):
                yield from _optimizers_in(part, depth - 1)


class Parameters:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._sources: dict[int, tuple[Any, Any]] = {}

    def modules(self) -> list[Module]:
        return [view for view in self._capture.objects.values() if isinstance(view, Module)]

    @contextlib.contextmanager
    def watching_optimizers_of(self, thing: Any) -> Iterator[None]:
        """Note which state dicts come from optimizers that `thing` wraps."""

        def note(optimizer: Any, state: Any) -> None:
            if groups := state.get("param_groups"):
                self._sources[id(groups)] = groups, optimizer

        start = thing if is_optimizer(thing) else getattr(thing, "__dict__", {})
        with contextlib.ExitStack() as hooks:
            for optimizer in _optimizers_in(start, depth=2):
                if "_optimizer_state_dict_post_hooks" in vars(optimizer):
                    hooks.enter_context(optimizer.register_state_dict_post_hook(note))
            yield

    def source_of(self, state: Any) -> Any:
        """The optimizer that a state dict came from, or None."""
        return self._sources.get(id(state["param_groups"]), (None, None))[1]

    def names(self, name: str, optimizer: Any) -> list[str | None]:
        """A name for each parameter: as its module spells it, or its whole path where they come
        from several; failing that, as the optimizer was told it."""
        places = [self._find(parameter) for parameter in parameters_of(optimizer)]
        told = [
            each
            for group in optimizer.param_groups
            for each in group.get("param_names") or [None] * len(group["params"])
        ]
        several = len({place[0] for place in places if place}) > 1
        names = [
            (join(*place) if several else place[1]) if place else own
            for place, own in zip(places, told, strict=True)
        ]
        distinct = dict(zip(map(id, parameters_of(optimizer)), names, strict=True)).values()
        for twice, count in collections.Counter(filter(None, distinct)).most_common(1):
            if count > 1:
                raise InvalidError(f'two parameters of {quoted(name)} have the name "{twice}"')
        return names

    def _find(self, parameter: Any) -> _Place | None:
        place = self._in_modules.get(id(parameter))
        return place or self._in_containers.get(_tensors.identity(parameter))

    @functools.cached_property
    def _in_modules(self) -> dict[int, _Place]:
        found: dict[int, _Place] = {}
        for view in self.modules():
            for name, parameter in view.thing.named_parameters():
                found.setdefault(id(parameter), (view.name, view.submodules.bare(name)))
        return found

    @functools.cached_property
    def _in_containers(self) -> dict[object, _Place]:
        found: dict[object, _Place] = {}
        for path, thing in self._capture.leaves(self._capture.state):
            if _tensors.kind_of(thing):
                owner, _, name = path.partition(".")
                found.setdefault(_tensors.identity(thing), (owner, name) if name else ("", owner))
        return found
