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


def _has_loading_code(module: Any) -> bool:
    before, after = module._load_state_dict_pre_hooks, module._load_state_dict_post_hooks
    if (before or after) and not all(map(_is_routine, (*before.values(), *after.values()))):
        return True
    return _class_has_loading_code(type(module))


class Submodule(NamedTuple):
    module: Any
    """None where a state dict has a key that leads to no submodule."""
    bare: str
    """Its path if nothing were wrapped."""


class Submodules:
    """The submodules of a module, by their paths in it or in its state dict."""

    def __init__(self, module: Any) -> None:
        self._root = module
        self._wrappers = {
            kind: attribute
            for where, name, attribute in _WRAPPERS
            if (kind := getattr(sys.modules.get(where), name, None))
        }
        self._any_wrapper = tuple(self._wrappers)
        self._found = {"": Submodule(module, "")}

    def bare(self, key: str) -> str:
        """A key as the bare module would spell it, whatever wraps the module or its parts."""
        path, _, last = key.rpartition(".")
        return join(self.find(path).bare, last)

    def owner(self, key: str) -> tuple[Any, str]:
        """The unwrapped submodule that has a key, if any, and what it calls the key."""
        path, _, last = key.rpartition(".")
        module = self.find(path).module
        while attribute := self._wrapped(module):
            module = getattr(module, attribute)
        return module, last

    def is_buffer(self, key: str) -> bool:
        module, last = self.owner(key)
        return module is not None and last in module._buffers

    def is_parameter(self, key: str) -> bool:
        module, last = self.owner(key)
        return module is not None and last in module._parameters

    def with_loading_code(self) -> list[str]:
        """The outermost submodules that may change what they are given, by their paths in the
        state dict."""
        if overrides(self._root, "load_state_dict"):
            return [""]
        found, pending = [], [("", self._root)]
        while pending:
            path, module = pending.pop()
            if _has_loading_code(module):
                found.append(path)
                continue
            for name, child in module._modules.items():
                if child is not None:
                    pending.append((path if name in _LEFT_OUT_OF_KEYS else join(path, name), child))
        return found

    def find(self, path: str) -> Submodule:
        if path not in self._found:
            outer, _, part = path.rpartition(".")
            self._found[path] = self._descend(self.find(outer), part)
        return self._found[path]

    def _wrapped(self, module: object) -> str | None:
        if not isinstance(module, self._any_wrapper):
            return None
        return next(inner for kind, inner in self._wrappers.items() if isinstance(module, kind))

    def _descend(self, outer: Submodule, part: str) -> Submodule:
        # Some wrappers leave their own attribute out of state_dict(), and some do not.
        module, bare = outer
        while attribute := self._wrapped(module):
            module = getattr(module, attribute)
            if part == attribute:
                return Submodule(module, bare)
        child = module._modules[part] if module is not None and part in module._modules else None
        return Submodule(child, join(bare, part))
