"""Optimizer state keyed by parameter name, which torch keys by position."""

from __future__ import annotations

import collections
import functools
import sys
from typing import Any

from . import _buffers, _objects
from ._errors import InvalidError, MismatchError
from ._objects import join

_FACTORED = ("Adafactor", "LBFGS")
"""torch's optimizers whose state is not shaped like their parameters."""


def _settings(group: dict[str, Any]) -> dict[str, Any]:
    return {key: setting for key, setting in group.items() if key not in ("params", "param_names")}


def _identity(tensor: Any) -> object:
    """Equal for a parameter and for its entry in a state dict, which is another object."""
    local = tensor._local_tensor if _buffers.is_dtensor(tensor) else tensor
    return local.untyped_storage()._cdata, local.storage_offset(), tensor.shape, local.stride()


class Parameters:
    """The parameters that a state holds, found when an optimizer first asks."""

    def __init__(self, state: object) -> None:
        self._state = state

    @functools.cached_property
    def _things(self) -> list[tuple[str, Any]]:
        return list(_objects.walk(self._state))

    @functools.cached_property
    def _in_modules(self) -> dict[int, tuple[str, str]]:
        found: dict[int, tuple[str, str]] = {}
        for path, thing in self._things:
            if _objects.is_module(thing):
                names = _objects.ModuleNames(thing)
                for name, parameter in thing.named_parameters():
                    found.setdefault(id(parameter), (path, names.bare(name)))
        return found

    @functools.cached_property
    def _in_containers(self) -> dict[object, tuple[str, str]]:
        found: dict[object, tuple[str, str]] = {}
        for path, thing in self._things:
            if _objects.is_instance(thing, "torch", "Tensor") and _buffers.is_tensor(thing):
                owner, _, name = path.partition(".")
                found.setdefault(_identity(thing), (owner, name) if name else ("", owner))
        return found

    def names(self, optimizer: Any) -> list[str]:
        """A name for each parameter: as its module spells it, or its whole path where they come
        from several; failing that as the optimizer was told it; failing that its position."""
        told = [
            (parameter, name)
            for group in optimizer.param_groups
            for parameter, name in zip(
                group["params"],
                group.get("param_names") or [""] * len(group["params"]),
                strict=True,
            )
        ]
        places = [
            self._in_modules.get(id(parameter)) or self._in_containers.get(_identity(parameter))
            for parameter, _ in told
        ]
        several = len({place[0] for place in places if place}) > 1
        return [
            (join(*place) if several else place[1]) if place else name or str(position)
            for position, (place, (_, name)) in enumerate(zip(places, told, strict=True))
        ]

    def fsdp_of(self, optimizer: Any) -> Any:
        """The module whose parameters the first FSDP has flattened for `optimizer`, or None."""
        if "torch.distributed.fsdp" not in sys.modules:
            return None
        optimized = {id(each) for group in optimizer.param_groups for each in group["params"]}
        for _, thing in self._things:
            if (
                _objects.is_module(thing)
                and any(_objects.is_fsdp(part) for part in thing.modules())
                and any(id(each) in optimized for each in thing.parameters())
            ):
                return thing
        return None


class FlattenedOptimizer:
    """An optimizer under the first FSDP, which alone can unflatten its state."""

    def __init__(self, module: Any, optimizer: Any) -> None:
        self._fsdp = sys.modules["torch.distributed.fsdp"].FullyShardedDataParallel
        self._pair = (module, optimizer)

    def state_dict(self) -> Any:
        return self._fsdp.optim_state_dict(*self._pair)

    def load_state_dict(self, state: Any) -> None:
        self._pair[1].load_state_dict(self._fsdp.optim_state_dict_to_load(*self._pair, state))


class NamedOptimizer:
    """A view of an optimizer for one save or load."""

    def __init__(self, path: str, optimizer: Any, parameters: Parameters) -> None:
        self._path = path
        self._outer = optimizer
        self.warnings: list[str] = []
        # ZeRO keeps the state of this rank's parameters in an optimizer of its own.
        zero = _objects.is_instance(optimizer, "torch.distributed.optim", "ZeroRedundancyOptimizer")
        self._inner = optimizer.optim if zero else optimizer
        everyones = [each for group in optimizer.param_groups for each in group["params"]]
        names = parameters.names(optimizer)
        name_of = dict(zip(map(id, everyones), names, strict=True))
        if len(set(name_of.values())) != len(name_of):
            twice = collections.Counter(name_of.values()).most_common(1)[0][0]
            raise InvalidError(f'two parameters of "{path}" have the name "{twice}"')

        self._packed = self._inner.state_dict()
        self._keys: dict[str, Any] = {}
        self.parameters: dict[str, Any] = {}
        for packed, live in zip(
            self._packed["param_groups"], self._inner.param_groups, strict=True
        ):
            for key, parameter in zip(packed["params"], live["params"], strict=True):
                self._keys[name_of[id(parameter)]] = key
                self.parameters[name_of[id(parameter)]] = parameter
        self.positions = {name: position for position, name in enumerate(names)}

        # A parameter with no state has an empty entry, so that one with none saved is an error.
        self.state = {name: self._packed["state"].get(key, {}) for name, key in self._keys.items()}
        groups = optimizer.param_groups if zero else self._packed["param_groups"]
        self.groups = [_settings(group) for group in groups]
        self.rest = {
            key: part for key, part in self._packed.items() if key not in ("state", "param_groups")
        }

    def check_group_count(self, saved: int) -> None:
        if saved != len(self.groups):
            raise MismatchError(
                f'cannot load "{self._path}": it has {len(self.groups)} parameter groups, '
                f"but {saved} were saved"
            )

    def allocate(
        self, owner: str, name: str, dtype_name: str, shape: tuple[int, ...], *, cast: bool
    ) -> Any:
        """Memory for saved state, placed and sharded like its parameter if it has that shape."""
        import torch

        parameter, dtype = self.parameters[owner], _buffers.torch_dtype(dtype_name)
        # Where the shape must be the parameter's, another is left for the library to refuse.
        kind = type(self._inner)
        elementwise = kind.__module__.startswith("torch.optim") and kind.__name__ not in _FACTORED
        alike = shape == tuple(parameter.shape) or (elementwise and shape != ())
        if dtype and alike and not name.endswith(".step"):
            follows = cast and dtype.is_floating_point and parameter.is_floating_point()
            return torch.empty_like(parameter, dtype=parameter.dtype if follows else dtype)
        whole = _buffers.allocate(name, dtype_name, shape)
        if shape and _buffers.is_dtensor(parameter):
            # Only a DTensor can meet the gradient.
            return type(parameter).from_local(whole, parameter.device_mesh, run_check=False)
        return whole

    def restore(self, state: dict[str, Any], groups: list[Any], rest: dict[str, Any]) -> None:
        self.check_group_count(len(groups))
        settings = [_settings(group) for group in groups]
        # A newer torch adds settings, and a scheduler adds some. Another optimizer does both.
        ours, theirs = self.groups[0].keys(), settings[0].keys()
        if ours - theirs and theirs - ours:
            self.warnings.append(
                f'"{self._path}" may have been saved by another kind of optimizer: it had the '
                f"setting {min(theirs - ours)}, and not {min(ours - theirs)}"
            )
        packed_groups = zip(self._packed["param_groups"], settings, strict=True)
        self._inner.load_state_dict(
            {
                "state": {self._keys[name]: entry for name, entry in state.items() if entry},
                "param_groups": [{**group, **saved} for group, saved in packed_groups],
                **rest,
            }
        )
        if self._outer is not self._inner:
            for group, saved in zip(self._outer.param_groups, settings, strict=True):
                group.update(saved)
        for name, entry in state.items():
            if entry:
                _undo_casts(self._inner.state.get(self.parameters[name], {}), entry)


def _undo_casts(live: dict[str, Any], loaded: dict[str, Any]) -> None:
    """load_state_dict() rounds state to its parameter's dtype, such as fp32 moments to bf16."""
    for key, tensor in loaded.items():
        if _buffers.is_tensor(tensor) and key in live and live[key].dtype != tensor.dtype:
            live[key] = tensor.to(live[key].device)
