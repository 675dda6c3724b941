"""Finding the class of a saved dataclass, enum or named tuple.

A name that is found in a store is imported only with `allow_pickle`. Otherwise the class must be
one that the caller's own state shows.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import pkgutil
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _containers
from ._errors import InvalidError


def reference(kind: type) -> str:
    """What a store calls the class."""
    return f"{kind.__module__}:{kind.__qualname__}"


def is_enum_type(kind: type) -> bool:
    return issubclass(kind, enum.Enum)


def is_named_tuple_type(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def is_dict_type(kind: type) -> bool:
    return issubclass(kind, dict)


def choose(wanted: str, candidates: Iterable[type]) -> type | None:
    """The class called `wanted`, or else the only one of that name in another module: a script's
    classes are in `__main__` only while it is the script that runs."""
    namesakes = [kind for kind in candidates if kind.__qualname__ == wanted.partition(":")[2]]
    exact = [kind for kind in namesakes if reference(kind) == wanted]
    return exact[-1] if exact else namesakes[0] if len(set(namesakes)) == 1 else None


class UnknownClassError(InvalidError):
    """A saved value needs a class that the state being loaded does not show."""


def imported(wanted: str) -> Any:
    try:
        return pkgutil.resolve_name(wanted)
    except (ImportError, AttributeError, ValueError) as cause:
        raise UnknownClassError(f"cannot import the class {wanted}: {cause}") from cause


class Classes:
    """The classes in some examples, in their parts, and in the annotations of their fields."""

    def __init__(self, examples: Callable[[], Iterable[Any]] = tuple) -> None:
        self._examples = examples

    def find(self, wanted: str, is_suitable: Callable[[type], bool], *, may_import: bool) -> Any:
        kind = choose(wanted, filter(is_suitable, self._shown))
        if kind is None and may_import:
            kind = imported(wanted)
        if not (isinstance(kind, type) and is_suitable(kind)):
            raise UnknownClassError(
                f"it holds a {wanted.replace(':', '.')}, and the state being loaded does not; put "
                "one there, or the class itself, or pass allow_pickle=True if you trust this store"
            )
        return kind

    @functools.cached_property
    def _shown(self) -> list[type]:
        kinds: dict[type, None] = {}
        seen: dict[int, Any] = {}
        pending = list(self._examples())
        while pending:
            thing = pending.pop()
            if id(thing) not in seen:
                seen[id(thing)] = thing
                kind = thing if isinstance(thing, type) else type(thing)
                if kind not in kinds:
                    kinds[kind] = None
                    pending += _annotations(kind)
                pending += _contents(thing)
        return list(kinds)


def _contents(thing: Any) -> Iterable[Any]:
    if isinstance(thing, Mapping):
        return [*thing.keys(), *thing.values()]
    if isinstance(thing, set | frozenset):
        return thing
    parts = _containers.parts(thing)
    return typing.get_args(thing) if parts is None else parts.values()


def _annotations(kind: type) -> Iterable[Any]:
    if dataclasses.is_dataclass(kind) or is_named_tuple_type(kind):
        # An annotation may name something that only a type checker imports.
        with contextlib.suppress(NameError, TypeError, AttributeError):
            return typing.get_type_hints(kind).values()
    return ()
