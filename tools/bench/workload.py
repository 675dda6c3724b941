"""The state that is saved, and the checks on what is loaded."""

import math

import torch

from .measure import require

State = dict[str, torch.Tensor]


def _gpt2_shapes(width: int) -> dict[str, tuple[int, ...]]:
    layers = {
        "ln_1": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "ln_2": (width,),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }
    modules = {f"h.{i}.{name}": shape for i in range(12) for name, shape in layers.items()}
    shapes: dict[str, tuple[int, ...]] = {
        "wte.weight": (round(50257 * width / 768), width),
        "wpe.weight": (round(1024 * width / 768), width),
    }
    for name, shape in {**modules, "ln_f": (width,)}.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return shapes


def gpt2_with_adam(scale: float, device: str = "cpu") -> State:
    """444 tensors in fp32, which at scale 1 take 1.39 GiB. Every process gets the same."""
    random = torch.Generator(device).manual_seed(0)
    shapes = _gpt2_shapes(2 * max(1, round(384 * math.sqrt(scale))))
    return {
        f"{kind}.{name}": torch.empty(shape, device=device).normal_(0, 0.02, generator=random)
        for kind in ("model", "exp_avg", "exp_avg_sq")
        for name, shape in shapes.items()
    }


def local(tensor: torch.Tensor) -> torch.Tensor:
    """This rank's part, if it is a DTensor."""
    return getattr(tensor, "_local_tensor", tensor)


def size(state: State) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in state.values())


def describe(state: State) -> str:
    return f"{len(state):,} tensors, {size(state) / 2**30:.3g} GiB."


def change(state: State) -> None:
    """Flip a bit of every byte; the numbers stay finite. A second call undoes the first."""
    for tensor in state.values():
        local(tensor).view(torch.uint8).bitwise_xor_(1)


def small_part(state: State) -> State:
    """As many of the last tensors as make less than 1% of the state."""
    part: State = {}
    room = size(state) // 100
    for name, tensor in reversed(state.items()):
        if tensor.nbytes < room:
            part[name] = tensor
            room -= tensor.nbytes
    return part


def blank_like(state: State) -> State:
    return {name: torch.zeros_like(tensor) for name, tensor in state.items()}


def blank(state: State) -> None:
    for tensor in state.values():
        local(tensor).zero_()


def copy(target: State, source: State) -> None:
    for name, tensor in source.items():
        target[name].copy_(tensor, non_blocking=True)


def check(loaded: State, saved: State) -> None:
    for name, tensor in saved.items():
        require(torch.equal(local(loaded[name]), local(tensor)), f"{name} was loaded wrong")
