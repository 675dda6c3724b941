"""Seeing through the wrappers of modules, and finding those that have loading code of their own."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from .._names import cached_by_type, join

FSDP = ("torch.distributed.fsdp", "FullyShardedDataParallel")

# Each wrapper's module and class, and the attribute that holds what it wraps.
_WRAPPERS = (
    ("torch.nn.parallel", "DistributedDataParallel", "module"),
    ("torch.nn.parallel", "DataParallel", "module"),
    ("torch._dynamo.eval_frame", "OptimizedModule", "_orig_mod"),
    (
        "torch.distributed.algorithms._checkpoint.checkpoint_wrapper",
        "ActivationWrapper",
        "_checkpoint_wrapped_module",
    ),
    (*FSDP, "_fsdp_wrapped_module"),
)
_LEFT_OUT_OF_KEYS = ("_checkpoint_wrapped_module", "_fsdp_wrapped_module")

# Loading code from these parts of torch changes no name, shape or value of a current state dict.
_ROUTINE = ("torch.nn.modules.", "torch.distributed.", "torch.jit.", "torch._dynamo.")


def _is_routine(function: Any) -> bool:
    function = getattr(function, "hook", function)
    function = getattr(function, "func", function)
    return (getattr(function, "__module__", None) or "").startswith(_ROUTINE)


def overrides(module: Any, method: str) -> bool:
    return not _is_routine(vars(module).get(method) or getattr(type(module), method))


@cached_by_type
def _class_has_loading_code(module_type: Any) -> bool:
    return not _is_routine(module_type._load_from_state_dict)


@cached_by_type
def _class_has_saving_code(module_type: Any) -> bool:
    return not all(map(_is_routine, (module_type.state_dict, module_type._save_to_state_dict)))


class Submodule(NamedTuple):
    module: Any
    """None where a state dict has a key that leads to no submodule."""
    wrappers: tuple[str, ...]
    """The attributes that lead to `module` from its wrappers, outermost first."""
    prefix: str
    """What its keys would begin with if nothing were wrapped."""

    @property
    def bare(self) -> str:
        return self.prefix[:-1]


class LoadingCode(NamedTuple):
    judges: set[str]
    """The outermost submodules that may change what they are given, by path in the state dict."""
    only_copies: bool
    """`load_state_dict` does no more than copy each tensor to the one that `state_dict` gave."""


def find_loading_code(root: Any) -> LoadingCode:
    if overrides(root, "load_state_dict"):
        return LoadingCode({""}, only_copies=False)
    judges, only_copies, pending = set(), True, [("", root)]
    while pending:
        path, module = pending.pop()
        before, after = module._load_state_dict_pre_hooks, module._load_state_dict_post_hooks
        hooks = (*before.values(), *after.values()) if before or after else ()
        if _class_has_loading_code(type(module)) or not all(map(_is_routine, hooks)):
            judges.add(path)
            continue
        if hooks or module._state_dict_hooks or "state_dict" in vars(module):
            only_copies = False
        only_copies = only_copies and not _class_has_saving_code(type(module))
        for name, child in module._modules.items():
            if child is not None:
                pending.append((path if name in _LEFT_OUT_OF_KEYS else join(path, name), child))
    return LoadingCode(judges, only_copies and not judges)


class Submodules:
    """The submodules of a module, by their paths in it or in its state dict."""

    def __init__(self, module: Any) -> None:
        self._wrappers = {
            kind: attribute
            for where, name, attribute in _WRAPPERS
            if (kind := getattr(sys.modules.get(where), name, None))
        }
        self._any_wrapper = tuple(self._wrappers)
        self._found = {"": self._unwrapped(module, "")}

    def find(self, path: str) -> Submodule:
        found = self._found.get(path)
        if found is None:
            outer, _, part = path.rpartition(".")
            found = self._found[path] = self._descend(self.find(outer), part)
        return found

    def owner(self, key: str) -> tuple[Submodule, str]:
        """The submodule that has a key, and what it calls the key."""
        path, _, last = key.rpartition(".")
        return self._found.get(path) or self.find(path), last

    def bare(self, key: str) -> str:
        """A key as the bare module would spell it, whatever wraps the module or its parts."""
        owner, last = self.owner(key)
        return owner.prefix + last

    def is_parameter(self, key: str) -> bool:
        owner, last = self.owner(key)
        return owner.module is not None and last in owner.module._parameters

    def _unwrapped(self, module: Any, prefix: str) -> Submodule:
        wrappers: tuple[str, ...] = ()
        while isinstance(module, self._any_wrapper):
            inner = next(name for kind, name in self._wrappers.items() if isinstance(module, kind))
            module, wrappers = getattr(module, inner), (*wrappers, inner)
        return Submodule(module, wrappers, prefix)

    def _descend(self, outer: Submodule, part: str) -> Submodule:
        module, wrappers, prefix = outer
        # Some wrappers leave their own attribute out of state_dict(), and some do not.
        if part in wrappers:
            return Submodule(module, wrappers[wrappers.index(part) + 1 :], prefix)
        child = module._modules[part] if module is not None and part in module._modules else None
        return self._unwrapped(child, f"{prefix}{part}.")
