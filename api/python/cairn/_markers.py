"""Wrappers that say how a part of the state is spread over the ranks."""

from __future__ import annotations

import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    import torch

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


def _as_lists(state: Any) -> Any:
    """With no array in it, the state of all the generators is a single value."""
    if isinstance(state, dict):
        return {key: _as_lists(part) for key, part in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


class RNG:
    """Each rank's random number generators: Python's, NumPy's, torch's on the CPU and on the
    current CUDA device, and any torch `generators` given.

    When the rank count has changed, a load leaves them alone and warns.
    """

    def __init__(self, *generators: torch.Generator) -> None:
        self._generators = generators

    def state_dict(self) -> PerRank[dict[str, Any]]:
        state: dict[str, Any] = {"python": random.getstate()}
        if numpy := sys.modules.get("numpy"):
            state["numpy"] = _as_lists(numpy.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            generators = (torch.default_generator, *self._generators)
            state["torch"] = [bytes(each.get_state().tolist()) for each in generators]
            if torch.cuda.is_initialized():
                state["cuda"] = bytes(torch.cuda.get_rng_state().tolist())
        return PerRank(state)

    def load_state_dict(self, saved: PerRank[dict[str, Any]]) -> None:
        state = saved.value
        random.setstate(state["python"])
        if "numpy" in state:
            import numpy

            numpy.random.set_state(state["numpy"])
        if "torch" in state:
            self._load_torch(state["torch"], state.get("cuda"))

    def _load_torch(self, saved: list[bytes], cuda: bytes | None) -> None:
        import torch

        def as_tensor(raw: bytes) -> torch.Tensor:
            return torch.frombuffer(bytearray(raw), dtype=torch.uint8)

        generators = (torch.default_generator, *self._generators)
        if len(saved) != len(generators):
            raise ValueError(f"{len(saved) - 1} generators were saved, not {len(generators) - 1}")
        for generator, raw in zip(generators, saved, strict=True):
            generator.set_state(as_tensor(raw))
        if cuda is not None and torch.cuda.is_available():
            torch.cuda.set_rng_state(as_tensor(cuda))
