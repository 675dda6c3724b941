"""Wrappers that say how a part of the state is spread over the ranks."""

from __future__ import annotations

import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from . import _generators
from ._errors import InvalidError, MismatchError
from ._names import is_instance

_Value = TypeVar("_Value")


@dataclass(eq=False)
class PerRank(Generic[_Value]):
    """State of which each rank has its own, such as a position in the data. A load sets `value`."""

    value: _Value


@dataclass(eq=False)
class LowestRank(Generic[_Value]):
    """State that may differ between ranks, of which the lowest rank's is kept.

    A module's buffers are treated so already. A load sets `value`.
    """

    value: _Value


@dataclass(eq=False)
class Shard:
    """A tensor or array that is the box at `offset` of a global tensor of shape `shape`."""

    data: Any
    shape: Sequence[int]
    offset: Sequence[int]


@dataclass(eq=False)
class FlatShard:
    """The elements from `first` on of a global tensor of shape `shape`, as ZeRO cuts it."""

    data: Any
    shape: Sequence[int]
    first: int


class Shards:
    """Several shards that one rank holds of one tensor."""

    def __init__(self, *shards: Shard | FlatShard) -> None:
        self.shards = shards


class RNG:
    """Each rank's random number generators: the global ones of Python and NumPy, torch's on the
    CPU and on the current CUDA device, and any `generators` of those three libraries.

    When the rank count has changed, a load leaves them alone and warns.
    """

    def __init__(self, *generators: Any) -> None:
        for generator in generators:
            if not _generators.kind_of(generator):
                raise InvalidError(
                    "cairn.RNG takes generators of torch, NumPy and Python's random, "
                    f"not a {type(generator).__name__}"
                )
        self._of_torch = [each for each in generators if is_instance(each, "torch", "Generator")]
        self._others = [each for each in generators if each not in self._of_torch]

    def state_dict(self) -> PerRank[dict[str, Any]]:
        state: dict[str, Any] = {"python": random.getstate()}
        if numpy := sys.modules.get("numpy"):
            state["numpy"] = _generators.as_lists(numpy.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            generators = (torch.default_generator, *self._of_torch)
            state["torch"] = [_generators.get_state(each) for each in generators]
            if torch.cuda.is_initialized():
                state["cuda"] = _generators.as_bytes(torch.cuda.get_rng_state())
        if self._others:
            state["others"] = [_generators.get_state(each) for each in self._others]
        return PerRank(state)

    def load_state_dict(self, saved: PerRank[dict[str, Any]]) -> None:
        state = saved.value
        given = self._pair_up(state)
        random.setstate(state["python"])
        if "numpy" in state:
            import numpy

            numpy.random.set_state(state["numpy"])
        if "torch" in state:
            import torch

            _generators.set_state(torch.default_generator, state["torch"][0])
            if "cuda" in state and torch.cuda.is_available():
                torch.cuda.set_rng_state(_generators.as_tensor(state["cuda"]))
        for generator, own in given:
            _generators.set_state(generator, own)

    def _pair_up(self, state: dict[str, Any]) -> list[tuple[Any, Any]]:
        """Each of the generators that were given, with its saved state."""
        of_torch, others = state.get("torch", [])[1:], state.get("others", [])
        if (len(of_torch), len(others)) != (len(self._of_torch), len(self._others)):
            raise MismatchError(
                f"cairn.RNG was saved with {len(of_torch)} generators of torch and {len(others)} "
                f"others, and now has {len(self._of_torch)} and {len(self._others)}"
            )
        return list(zip(self._of_torch + self._others, of_torch + others, strict=True))
