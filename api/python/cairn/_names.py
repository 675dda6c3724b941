"""How the parts of a state are named, and how classes are recognised without importing them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

_Answer = TypeVar("_Answer")

# A mark is a small value, saved beside something under that thing's name and one of these. It
# holds what the tensors and values alone do not tell.
ARRAY_MARK = "__ndarray__"
"""The tensor was a NumPy array."""
TENSOR_MARK = "__tensor__"
"""The tensor's strides and type, where they are not the usual ones."""
VERSIONS_MARK = "__versions__"
"""The `_metadata` of a module's state dict, which has each submodule's version."""
PARAMETERS_MARK = "__parameters__"
"""The names and shapes of the parameters of an optimizer that is saved by position."""
ROOT_OUTLINE = "__outline__"
"""Stands for the empty name, where the whole state is one object."""


def join(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def ancestors(name: str) -> list[str]:
    """For "a.b.c", ["a.b", "a"]."""
    found = []
    while name := name.rpartition(".")[0]:
        found.append(name)
    return found


def usual_order(keys: Iterable[str]) -> list[str]:
    """The order of the keys of a dict that has no outline. It is that of Adam's state."""
    return sorted(keys, key=lambda key: (key != "step", key))


def quoted(name: str) -> str:
    return f'"{name}"' if name else "the state"


def class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def cached_by_type(function: Callable[[Any], _Answer]) -> Callable[[Any], _Answer]:
    """For a question about a type, which is asked for each of perhaps 100,000 things."""
    return functools.lru_cache(maxsize=1024)(function)


def derives(kind: type, module: str, name: str) -> bool:
    """Whether `kind` is a subclass of `module.name`. A class that is not imported has none."""
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def is_instance(thing: object, module: str, name: str) -> bool:
    return derives(type(thing), module, name)
