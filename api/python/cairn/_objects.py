"""Telling apart the things that a state may hold, and seeing through wrappers."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._buffers import is_tensor
from ._errors import InvalidError
from ._markers import RNG, LowestRank, PerRank

# Each wrapper's module and class, and the attribute that holds what it wraps. A class whose
# module was never imported has no instances.
_FSDP = ("torch.distributed.fsdp", "FullyShardedDataParallel")
_WRAPPERS = (
    ("torch.nn.parallel", "DistributedDataParallel", "module"),
    ("torch.nn.parallel", "DataParallel", "module"),
    ("torch._dynamo.eval_frame", "OptimizedModule", "_orig_mod"),
    (
        "torch.distributed.algorithms._checkpoint.checkpoint_wrapper",
        "ActivationWrapper",
        "_checkpoint_wrapped_module",
    ),
    (*_FSDP, "_fsdp_wrapped_module"),
)

# BatchNorm's and InstanceNorm's buffers, which a plain state dict does not mark as such.
_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")

ARRAY_MARK = ".__ndarray__"
"""Ends the name of an empty value which says that its tensor was a NumPy array."""

_ATOMS = (type(None), bool, int, float, str, bytes)


def is_instance(thing: object, module: str, name: str) -> bool:
    return isinstance(thing, getattr(sys.modules.get(module), name, ()))


def is_module(thing: object) -> bool:
    return is_instance(thing, "torch.nn", "Module")


def is_optimizer(thing: object) -> bool:
    return is_instance(thing, "torch.optim", "Optimizer")


def is_fsdp(thing: object) -> bool:
    """Whether `thing` is the first FSDP, a wrapper. The second one wraps nothing."""
    return is_instance(thing, *_FSDP)


def is_stateful(thing: object) -> bool:
    if type(thing) in (dict, list, tuple) or isinstance(thing, type):
        return False
    # A dict that offers its keys as attributes may raise KeyError for the others.
    owner = type(thing) if isinstance(thing, Mapping) else thing
    return all(callable(getattr(owner, name, None)) for name in ("state_dict", "load_state_dict"))


def is_statistic(name: str) -> bool:
    return name.rpartition(".")[2] in _STATISTICS


def join(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def children(thing: object) -> Iterable[tuple[Any, Any]] | None:
    """The keys and parts of a container, and None for anything else."""
    if isinstance(thing, Mapping):
        return thing.items()
    return enumerate(thing) if isinstance(thing, list | tuple | deque) else None


def parts_of(container: object) -> Iterable[tuple[Any, Any]]:
    parts = children(container)
    if parts is None:
        raise InvalidError(f"state_dict() must give a dict, not a {type(container).__name__}")
    return parts


def check_root(state: object) -> None:
    if not (isinstance(state, Mapping) or is_stateful(state)) or isinstance(state, RNG):
        raise InvalidError(
            f'the state must be a dict, such as {{"model": model}}, not a {type(state).__name__}'
        )


def is_value(thing: object) -> bool:
    """Whether `thing` is stored as one value, since nothing in it needs a name of its own."""
    if type(thing) in _ATOMS:
        return True
    if is_tensor(thing) or isinstance(thing, PerRank | LowestRank) or is_stateful(thing):
        return False
    return all(is_value(part) for _, part in children(thing) or ())


def walk(thing: object, path: str = "") -> Iterator[tuple[str, Any]]:
    """Everything in a state that is no container, with its name. Calls no state_dict()."""
    if isinstance(thing, PerRank | LowestRank):
        yield from walk(thing.value, path)
    elif (parts := children(thing)) is None or is_stateful(thing):
        yield path, thing
    else:
        for key, part in parts:
            yield from walk(part, join(path, key))


class ModuleNames:
    """Spells the names in a module as the bare module would, whatever wraps it or its parts."""

    def __init__(self, module: Any) -> None:
        self._wrappers = {
            kind: attribute
            for where, name, attribute in _WRAPPERS
            if (kind := getattr(sys.modules.get(where), name, None))
        }
        self._any_wrapper = tuple(self._wrappers)
        self._places: dict[str, tuple[Any, str]] = {"": (module, "")}

    def bare(self, name: str) -> str:
        place, _, last = name.rpartition(".")
        return join(self._find(place)[1], last)

    def is_buffer(self, name: str) -> bool:
        place, _, last = name.rpartition(".")
        module = self._find(place)[0]
        while attribute := self._wrapped(module):
            module = getattr(module, attribute)
        return module is not None and last in module._buffers

    def _wrapped(self, module: object) -> str | None:
        if not isinstance(module, self._any_wrapper):
            return None
        return next(inner for kind, inner in self._wrappers.items() if isinstance(module, kind))

    def _find(self, place: str) -> tuple[Any, str]:
        """The submodule at `place`, if there is one, and its bare name."""
        if place not in self._places:
            outer, _, part = place.rpartition(".")
            self._places[place] = self._descend(*self._find(outer), part)
        return self._places[place]

    def _descend(self, module: Any, bare: str, part: str) -> tuple[Any, str]:
        # Some wrappers leave their own attribute out of state_dict(), and some do not.
        while attribute := self._wrapped(module):
            module = getattr(module, attribute)
            if part == attribute:
                return module, bare
        return None if module is None else module._modules.get(part), join(bare, part)
