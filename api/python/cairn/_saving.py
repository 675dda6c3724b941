"""From a nested state to named tensors and values."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

from . import _buffers, _capi, _objects, _values
from ._markers import LowestRank, PerRank
from ._objects import join
from ._optimizers import FlattenedOptimizer, NamedOptimizer, Parameters


def flatten(state: object, *, allow_pickle: bool, lazy: bool) -> _buffers.Buffers:
    _objects.check_root(state)
    flattener = _Flattener(state, allow_pickle=allow_pickle, lazy=lazy)
    flattener.add("", state, _capi.REPLICATED)
    return flattener.buffers


def _outline(container: Any) -> object:
    """The container, with stand-ins for its parts. Other types come back as their base type."""
    if isinstance(container, Mapping):
        kind: Any = type(container) if _values.is_mapping_type(type(container)) else dict
        return kind(dict.fromkeys(container, _values.Elsewhere()))
    parts = [_values.Elsewhere()] * len(container)
    if isinstance(container, deque):
        return deque(parts, container.maxlen)
    return tuple(parts) if isinstance(container, tuple) else parts


class _Flattener:
    def __init__(self, state: object, *, allow_pickle: bool, lazy: bool) -> None:
        self.buffers = _buffers.Buffers(loading=False)
        self._parameters = Parameters(state)
        self._allow_pickle = allow_pickle
        self._lazy = lazy

    def add(self, name: str, thing: Any, sharing: int) -> bool:
        """Add anything, and tell whether it took just the one name."""
        if _buffers.is_tensor(thing):
            self._add_tensor(name, thing, sharing)
        elif name and _objects.is_value(thing):
            self._add_value(name, thing, sharing)
        else:
            self._add_compound(name, thing, sharing)
            return False
        return True

    def _add_compound(self, name: str, thing: Any, sharing: int) -> None:
        if isinstance(thing, PerRank):
            self.add(name, thing.value, _capi.PER_RANK)
        elif isinstance(thing, LowestRank):
            self.add(name, thing.value, max(sharing, _capi.LOWEST_RANK))
        elif _objects.is_module(thing):
            self._add_module(name, thing, sharing)
        elif _objects.is_optimizer(thing):
            self._add_optimizer(name, thing, sharing)
        elif _objects.is_stateful(thing):
            self.add(name, thing.state_dict(), sharing)
        else:
            self._add_container(name, thing, sharing)

    def _add_tensor(self, name: str, tensor: Any, sharing: int, *, is_buffer: bool = False) -> None:
        is_buffer = is_buffer or _objects.is_statistic(name)
        if is_buffer:
            sharing = max(sharing, _capi.LOWEST_RANK)
        # The forward pass changes buffers, and a lazy snapshot is meant to overlap it.
        self.buffers.add_tensor(name, tensor, sharing, copy=self._lazy and is_buffer)
        if _buffers.is_array(tensor):
            self._add_value(name + _objects.ARRAY_MARK, None, sharing, _values.OUTLINE)

    def _add_value(self, name: str, value: object, sharing: int, flags: int = 0) -> None:
        if sharing == _capi.REPLICATED and type(value) is bytes:
            self.buffers.add_value(name, value, _values.RAW, sharing)
            return
        encoder = _values.Encoder(allow_pickle=self._allow_pickle)
        raw = encoder.encode(value, name)
        # A tag must be equal on all ranks, even where their contents are not.
        if sharing == _capi.REPLICATED and encoder.pickled:
            flags |= _values.PICKLED
        if sharing == _capi.PER_RANK:
            flags |= _values.OUTLINE
        self.buffers.add_value(name, raw, _values.PYTHON | flags, sharing)

    def _add_container(self, name: str, container: Any, sharing: int) -> None:
        flat = isinstance(container, Mapping)
        for key, part in _objects.parts_of(container):
            flat &= self.add(join(name, key), part, sharing) and type(key) is str
        # The names alone describe a flat dict. Pipeline stages hold different keys, so the
        # outline is no replica.
        if name and not flat:
            outline_sharing = max(sharing, _capi.LOWEST_RANK)
            self._add_value(name, _outline(container), outline_sharing, _values.OUTLINE)

    def _add_module(self, name: str, module: Any, sharing: int) -> None:
        names = _objects.ModuleNames(module)
        for key, part in module.state_dict().items():
            path = join(name, names.bare(key))
            if _buffers.is_tensor(part):
                self._add_tensor(path, part, sharing, is_buffer=names.is_buffer(key))
            else:
                self.add(path, part, sharing)

    def _add_optimizer(self, name: str, optimizer: Any, sharing: int) -> None:
        if module := self._parameters.fsdp_of(optimizer):
            self.add(name, FlattenedOptimizer(module, optimizer), sharing)
            return
        named = NamedOptimizer(name, optimizer, self._parameters)
        for parameter, entry in named.state.items():
            self.add(join(name, f"state.{parameter}"), entry, sharing)
        for number, group in enumerate(named.groups):
            self.add(join(name, f"param_groups.{number}"), group, sharing)
        for key, part in named.rest.items():
            self.add(join(name, key), part, sharing)
