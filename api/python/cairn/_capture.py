"""The first step of a save or load: find a state's objects, and call `state_dict` on each, once.

`state_dict` and `load_state_dict` may hold collectives, so every rank must call them in one order.
Modules come first, then optimizers, other objects, and random number generators, which the others
might use. Within each stage, several ranks go by name, and one process as the state lists them.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from . import _containers, _objects, _tensors
from ._errors import InvalidError
from ._markers import RNG, LowestRank, PerRank
from ._names import cached_by_type, join, quoted
from ._objects import Object, Parameters

_ATOMS = (type(None), bool, int, float, str, bytes)


@cached_by_type
def _is_leaf_type(thing_type: type) -> bool:
    return thing_type in _ATOMS or bool(_tensors.candidates(thing_type))


def _branches(parts: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """The parts that may have others in them."""
    return [(key, part) for key, part in parts.items() if not _is_leaf_type(type(part))]


class Capture:
    """A state, and a view of each object in it, at any depth."""

    def __init__(self, state: object, *, ranks: int, is_for_load: bool) -> None:
        _check_root(state)
        self.state = state
        self.is_for_load = is_for_load
        self.objects: dict[int, Object] = {}
        """By the id of the object."""
        self.parameters = Parameters(self)
        self._by_name = ranks > 1
        self._counter = itertools.count()
        self._waiting: list[Any] = []
        self._find_objects("", state, 0, [])
        while self._waiting:
            order, _, kind, name, thing, depth = heapq.heappop(self._waiting)
            if id(thing) not in self.objects:
                view = self.objects[id(thing)] = kind(name, thing, self)
                # An object in another's state is loaded before that one.
                view.order = (-depth, *order)
                self._find_objects(name, view.state, depth + 1, [id(thing)])

    def _find_objects(self, name: str, thing: Any, depth: int, enclosing: list[int]) -> None:
        if id(thing) in enclosing:
            raise InvalidError(f"{quoted(name)} is a container or object that holds itself")
        if isinstance(thing, PerRank | LowestRank):
            self._find_objects(name, thing.value, depth, enclosing)
        elif kind := _objects.kind_of(thing):
            number = next(self._counter)
            order = (kind.stage, name if self._by_name else number)
            heapq.heappush(self._waiting, (order, number, kind, name, thing, depth))
        elif parts := _containers.parts(thing):
            enclosing = [*enclosing, id(thing)]
            for key, part in _branches(parts):
                if type(part) is not dict or _branches(part):  # There may be many that are flat.
                    self._find_objects(join(name, key), part, depth, enclosing)

    def is_value(self, thing: object) -> bool:
        """Whether `thing` is stored as one value, since nothing in it needs a name of its own."""
        if type(thing) in _ATOMS:
            return True
        if _tensors.kind_of(thing) or self._is_special(thing):
            return False
        parts = _containers.parts(thing) or {}
        return type(thing) is not _containers.TextKeys and all(map(self.is_value, parts.values()))

    def holds_objects(self, thing: object) -> bool:
        branches = _branches(_containers.parts(thing) or {})
        return self._is_special(thing) or any(self.holds_objects(part) for _, part in branches)

    def _is_special(self, thing: object) -> bool:
        return id(thing) in self.objects or isinstance(thing, PerRank | LowestRank)

    def leaves(self, thing: object, name: str = "") -> Iterator[tuple[str, Any]]:
        """All that is no container, without looking into objects."""
        if isinstance(thing, PerRank | LowestRank):
            yield from self.leaves(thing.value, name)
        elif id(thing) in self.objects or (parts := _containers.parts(thing)) is None:
            yield name, thing
        else:
            for key, part in parts.items():
                yield from self.leaves(part, join(name, key))

    def examples(self) -> Iterator[Any]:
        """All in which a load may look for the classes of saved values."""
        pending = [self.state]
        for view in self.objects.values():
            pending += view.examples()
        while pending:
            thing = pending.pop()
            if isinstance(thing, PerRank | LowestRank):
                pending.append(thing.value)
            elif isinstance(thing, type) or not _is_leaf_type(type(thing)):
                yield thing
                if self.holds_objects(thing):
                    pending += (_containers.parts(thing) or {}).values()


def _check_root(state: object) -> None:
    if not (isinstance(state, Mapping) or _objects.kind_of(state)) or isinstance(state, RNG):
        raise InvalidError(
            f'the state must be a dict, such as {{"model": model}}, not a {type(state).__name__}'
        )
