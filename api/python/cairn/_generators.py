"""Random number generators of Python, NumPy and torch, whose states are plain values."""

from __future__ import annotations

import random
from typing import Any

from ._names import is_instance

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def kind_of(thing: object) -> str | None:
    """The name of the generator's class, or None if `thing` is no generator."""
    if isinstance(thing, random.Random):
        return "random.Random"
    if is_instance(thing, "torch", "Generator"):
        return "torch.Generator"
    for name in ("Generator", "RandomState", "BitGenerator"):
        if is_instance(thing, "numpy.random", name):
            return f"numpy.{name}"
    return None


def as_lists(state: Any) -> Any:
    """NumPy's state with no array in it, which would be saved under a name of its own."""
    if isinstance(state, dict):
        return {key: as_lists(part) for key, part in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def as_bytes(state: Any) -> bytes:
    """Likewise for torch's state."""
    return bytes(state.tolist())


def as_tensor(state: bytes) -> Any:
    import torch

    return torch.frombuffer(bytearray(state), dtype=torch.uint8)


def get_state(generator: Any) -> Any:
    match kind_of(generator):
        case "random.Random":
            return generator.getstate()
        case "torch.Generator":
            return as_bytes(generator.get_state())
        case "numpy.RandomState":
            return as_lists(generator.get_state(legacy=False))
        case _:
            return as_lists(getattr(generator, "bit_generator", generator).state)


def set_state(generator: Any, state: Any) -> None:
    match kind_of(generator):
        case "random.Random":
            generator.setstate(state)
        case "torch.Generator":
            generator.set_state(as_tensor(state))
        case "numpy.RandomState":
            generator.set_state(state)
        case _:
            getattr(generator, "bit_generator", generator).state = state


def refill(old: Any, new: Any) -> bool:
    """Give `old` the state of `new`, if they are generators of the same kind."""
    algorithms = (type(getattr(each, "bit_generator", each)) for each in (old, new))
    if type(old) is not type(new) or not kind_of(old) or len(set(algorithms)) > 1:
        return False
    set_state(old, get_state(new))
    return True


def describe(generator: Any) -> list[Any] | None:
    """The arguments from which `create` makes an equal generator, if it can."""
    kind, library = kind_of(generator), type(generator).__module__.partition(".")[0]
    if type(generator) is random.Random:
        return [kind, get_state(generator), None]
    if kind and library == "torch":
        return [kind, get_state(generator), str(generator.device)]
    if kind and library == "numpy":
        # The seeds decide what spawn() gives.
        seeds = getattr(getattr(generator, "bit_generator", generator), "seed_seq", None)
        return [kind, get_state(generator), as_lists(getattr(seeds, "state", None))]
    return None


def create(kind: str, state: Any, origin: Any) -> Any:
    """A new generator. `origin` is the device of one of torch's, or the seeds of one of NumPy's."""
    if kind == "random.Random":
        generator: Any = random.Random()
    elif kind == "torch.Generator":
        import torch

        generator = torch.Generator(origin)
    else:
        generator = _create_for_numpy(kind, state["bit_generator"], origin)
    set_state(generator, state)
    return generator


def _create_for_numpy(kind: str, algorithm: str, seeds: dict[str, Any] | None) -> Any:
    import numpy.random

    if algorithm not in _BIT_GENERATORS:
        raise ValueError(f"{algorithm} is none of NumPy's bit generators")
    bits = getattr(numpy.random, algorithm)(seeds and numpy.random.SeedSequence(**seeds))
    if kind == "numpy.BitGenerator":
        return bits
    return (numpy.random.Generator if kind == "numpy.Generator" else numpy.random.RandomState)(bits)
