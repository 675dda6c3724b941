"""The kinds of object, which is anything with `state_dict` and `load_state_dict`. To add a kind,
write a subclass of `Object` and list it here."""

from __future__ import annotations

from collections.abc import Mapping

from .fsdp import FlattenedOptimizer
from .groups import PlannedOptimizer
from .kind import Object, no_dict
from .module import Module
from .optimizer import Optimizer, ZeroOptimizer
from .optimizer_dicts import plan_optimizer_dict, save_optimizer_dict
from .optimizer_state import is_optimizer_state
from .parameters import Parameters
from .rng import Generators
from .scheduler import Scheduler, match_schedulers

__all__ = [
    "Object",
    "Parameters",
    "PlannedOptimizer",
    "is_optimizer_state",
    "kind_of",
    "match_schedulers",
    "no_dict",
    "plan_optimizer_dict",
    "save_optimizer_dict",
]

# An object is of the first kind that accepts it.
_KINDS: tuple[type[Object], ...] = (
    Module,
    FlattenedOptimizer,
    ZeroOptimizer,
    Optimizer,
    Scheduler,
    Generators,
    Object,
)


def kind_of(thing: object) -> type[Object] | None:
    if type(thing) in (dict, list, tuple) or isinstance(thing, type):
        return None
    # A dict that offers its keys as attributes may raise KeyError for the others.
    owner = type(thing) if isinstance(thing, Mapping) else thing
    if not all(callable(getattr(owner, name, None)) for name in ("state_dict", "load_state_dict")):
        return None
    return next(kind for kind in _KINDS if kind.accepts(thing))
