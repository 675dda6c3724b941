"""From a nested state to named tensors and values.

Most parts are added at once. Where the right form depends on what other ranks hold, as it does
between the stages of a pipeline, a rank `tell`s what it has and leaves the rest for `later`.
"""

from __future__ import annotations

import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from . import _capi, _containers, _objects, _tensors, _values, _versions
from ._buffers import Buffers
from ._capture import Capture
from ._handle import Handle
from ._markers import LowestRank, PerRank
from ._names import ROOT_OUTLINE, VERSIONS_MARK, join, usual_order
from ._tensors import Sharded, Whole
from ._values import COMPLETE, MARK, OUTLINE, PYTHON, Assembly

# BatchNorm's and InstanceNorm's buffers, which a plain state dict does not mark as such.
_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


class Scope(NamedTuple):
    """What encloses a part of the state."""

    sharing: int = _capi.REPLICATED
    in_object: bool = False
    """It is in what some `state_dict` returned, and must come back in exactly that form."""
    is_buffer: bool = False
    same_form: bool = False
    """All ranks that hold it have the same keys in it, so there is nothing to compare."""

    def lowest_rank(self) -> Scope:
        return self._replace(sharing=max(self.sharing, _capi.LOWEST_RANK), same_form=True)

    def buffer(self) -> Scope:
        return self.lowest_rank()._replace(is_buffer=True)


class Saver:
    """Adds all of a state that it can without the other ranks. `finish` adds the rest."""

    def __init__(self, state: object, *, ranks: int, allow_pickle: bool, lazy: bool) -> None:
        self.buffers = Buffers(loading=False)
        self.capture = Capture(state, ranks=ranks, is_for_load=False)
        self._encoder = _values.Encoder(allow_pickle=allow_pickle)
        self._lazy = lazy
        self._is_alone = ranks == 1
        self._told: defaultdict[str, dict[str, list[int]]] = defaultdict(dict)
        self._postponed: list[Callable[[], None]] | None = None if self._is_alone else []
        self.add("", state, Scope())

    def finish(self, handle: Handle) -> Buffers:
        """Collective."""
        if self._postponed is not None:
            own = [f"{name}\0{each}" for name, told in self._told.items() for each in told]
            holders = handle.holders(own)
            self._told.clear()
            for statement, ranks in sorted(holders.items(), key=lambda pair: pair[1][0]):
                name, _, description = statement.rpartition("\0")
                self._told[name][description] = ranks
            postponed, self._postponed = self._postponed, None
            with handle.agreed():
                for add in postponed:
                    add()
        return self.buffers

    def tell(self, name: str, description: str) -> None:
        """Let the other ranks know what this one has under `name`."""
        self._told[name].setdefault(description, [])

    def told(self, name: str) -> dict[str, list[int]]:
        """Each description of `name`, with the ranks that gave it, lowest first. For `later`."""
        return self._told.get(name, {})

    def later(self, add: Callable[[], None]) -> None:
        """Call `add` once all ranks have told what they have."""
        if self._postponed is None:
            add()
        else:
            self._postponed.append(add)

    def encode(self, name: str, value: object) -> str:
        return self._encoder.encode(value, name).decode("ascii")

    def add(self, name: str, thing: Any, scope: Scope) -> bool:
        """Add anything, and tell whether it is a tensor or a value."""
        if kind := _tensors.kind_of(thing):
            is_statistic = name.rpartition(".")[2] in _STATISTICS
            kind.save(self, name, thing, scope.buffer() if is_statistic else scope)
            return True
        if isinstance(thing, PerRank):
            self.add(name, thing.value, scope._replace(sharing=_capi.PER_RANK, same_form=True))
        elif isinstance(thing, LowestRank):
            self.add(name, thing.value, scope.lowest_rank())
        elif view := self.capture.objects.get(id(thing)):
            view.save(self, name, scope._replace(in_object=True))
        elif _objects.is_optimizer_state(thing):
            _objects.save_optimizer_dict(self, name, thing, scope)
        elif name and self.capture.is_value(thing):
            self._add_value_or_its_parts(name, thing, scope)
            return True
        else:
            self.add_container(name, thing, scope)
        return False

    def add_tensor(self, name: str, tensor: Any, kind: Whole | Sharded, scope: Scope) -> None:
        # The forward pass changes buffers, and a lazy snapshot is meant to overlap it.
        copy = self._lazy and scope.is_buffer
        self.buffers.add_tensor(name, tensor, kind, scope.sharing, copy=copy)

    def add_assembly(
        self, name: str, assembly: Assembly, parts: dict[str, Any], scope: Scope
    ) -> None:
        self._add_value(name, assembly, scope)
        for key, part in parts.items():
            self.add(join(name, key), part, scope)

    def add_mark(self, name: str, mark: str, content: object, scope: Scope) -> None:
        self._add_form(join(name, mark), content, MARK, scope)

    def add_outline(self, name: str, container: Any, scope: Scope) -> None:
        if name:
            self._add_form(name, _values.outline(container), 0, scope)
        elif scope.in_object:
            self._add_form(ROOT_OUTLINE, _values.outline(container), MARK, scope)

    def _add_value(self, name: str, value: object, scope: Scope) -> None:
        if scope.sharing == _capi.REPLICATED and type(value) is bytes:
            self.buffers.add_value(name, value, _values.RAW, scope.sharing)
            return
        # A tag must be equal on all ranks, and another rank may have an outline here.
        flags = OUTLINE | COMPLETE if scope.sharing == _capi.PER_RANK else 0
        raw = self._encoder.encode(value, name)
        self.buffers.add_value(name, raw, PYTHON | flags, scope.sharing)

    def _add_value_or_its_parts(self, name: str, value: Any, scope: Scope) -> None:
        """A dict is one value, unless it or a dict in it has other keys on another rank."""
        if self._is_alone or scope.same_form or not _containers.is_storable_mapping(value):
            self._add_value(name, value, scope)
            return
        names = self._tell_keys(name, value)

        def add() -> None:
            if all(len(self.told(each)) == 1 for each in names):
                self._add_value(name, value, scope)
            else:
                self.add_container(name, value, scope)

        self.later(add)

    def _tell_keys(self, name: str, mapping: Mapping[Any, Any]) -> list[str]:
        self.tell(name, self.encode(name, _values.outline(mapping)))
        names = [name]
        for key, part in mapping.items():
            if _containers.is_storable_mapping(part):
                names += self._tell_keys(join(name, key), part)
        return names

    def add_container(self, name: str, container: Any, scope: Scope) -> None:
        parts = _containers.parts(container)
        if parts is None:
            raise _objects.no_dict(container)
        is_flat, prefix = True, join(name, "")
        # Such a tensor needs no mark and no copy, and is shared like its neighbours.
        usual_type = None if scope.in_object or scope.is_buffer else _tensor_type()
        for key, part in parts.items():
            path = f"{prefix}{key}"
            is_usual = type(part) is usual_type and not path.endswith(_STATISTICS)
            if not (is_usual and self.buffers.add_direct(path, part, scope.sharing)):
                is_flat &= self.add(path, part, scope)
        if is_flat and not scope.in_object and _is_told_by_names(container):
            return
        self.add_outline(name, container, scope)
        if metadata := _containers.metadata(container):
            self.add_mark(name, VERSIONS_MARK, _versions.pack(metadata.items()), scope)

    def _add_form(self, name: str, form: object, flags: int, scope: Scope) -> None:
        """Add an outline or a mark. Where the ranks' differ, all of them are kept."""
        encoded = self.encode(name, form)
        tag, sharing = PYTHON | OUTLINE | COMPLETE | flags, scope.lowest_rank().sharing

        def add() -> None:
            variants = [(ranks, each) for each, ranks in self.told(name).items()]
            raw = _values.by_rank(variants) if len(variants) > 1 else encoded.encode("ascii")
            self.buffers.add_value(name, raw, tag, sharing)

        if not (self._is_alone or scope.same_form):
            self.tell(name, encoded)
        self.later(add)


def _tensor_type() -> type | None:
    return getattr(sys.modules.get("torch"), "Tensor", None)


def _is_told_by_names(container: Any) -> bool:
    """Whether a container of tensors and values needs no outline."""
    return type(container) is dict and 0 < len(container) < 16 and _are_usual_keys(*container)


@functools.lru_cache(maxsize=64, typed=True)
def _are_usual_keys(*keys: Any) -> bool:
    return all(type(key) is str and "." not in key for key in keys) and [*keys] == usual_order(keys)
