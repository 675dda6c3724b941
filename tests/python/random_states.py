"""Seeded random modules, optimizers, schedulers and values, for the tests against torch.save."""

import argparse
import collections
import dataclasses
import enum
import io
import math
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.optim import lr_scheduler, swa_utils

from subclasses import scaled

WIDTH = 6


class Remembering(nn.Module):
    """Its buffer grows with every call, and its extra state changes type."""

    def __init__(self):
        super().__init__()
        self.register_buffer("means", torch.zeros(0))
        self.last = None

    def forward(self, x):
        self.means = torch.cat([self.means, x.detach().mean()[None]])
        previous, self.last = self.last, {"x": x.detach().t().clone(), "calls": len(self.means)}
        return x + self.means.mean() + (previous["x"].t() if previous else 0)

    def get_extra_state(self):
        return self.last

    def set_extra_state(self, state):
        self.last = state

    def _load_from_state_dict(self, state, prefix, *arguments):
        self.means = torch.empty_like(state[f"{prefix}means"])
        super()._load_from_state_dict(state, prefix, *arguments)


class Tied(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH))
        self[2].weight = self[0].weight


class Image(nn.Conv2d):
    def __init__(self):
        super().__init__(2, 2, 3, padding=1)
        self.to(memory_format=torch.channels_last)

    def forward(self, x):
        return super().forward(x.view(-1, 2, 1, WIDTH // 2)).reshape(x.shape)


class Table(nn.Embedding):
    def __init__(self, sparse):
        super().__init__(9, WIDTH, sparse=sparse)

    def forward(self, x):
        return x + super().forward(torch.randint(9, (len(x),)))


class Unused(nn.Linear):
    def forward(self, x):
        return x


LAYERS = [
    lambda: nn.Linear(WIDTH, WIDTH),
    lambda: nn.Linear(WIDTH, WIDTH).requires_grad_(False),
    lambda: nn.LazyLinear(WIDTH),
    lambda: nn.BatchNorm1d(WIDTH, momentum=None),
    lambda: nn.LayerNorm(WIDTH),
    lambda: nn.Dropout(0.3),
    lambda: parametrizations.weight_norm(nn.Linear(WIDTH, WIDTH)),
    lambda: parametrizations.spectral_norm(nn.Linear(WIDTH, WIDTH)),
    lambda: Table(sparse=False),
    lambda: Unused(2, 2),
    Remembering,
    Tied,
    Image,
]

OPTIMIZERS = sorted(
    name
    for name, kind in vars(torch.optim).items()
    if isinstance(kind, type) and torch.optim.Optimizer in kind.__mro__[1:]
)
OPTIONS = {
    "Adam": [{"amsgrad": True}, {"foreach": True}, {"lr": torch.tensor(0.01)}],
    "AdamW": [{"fused": True}, {"betas": (0.8, 0.9)}],
    "LBFGS": [{"max_iter": 3}],
    "RMSprop": [{"momentum": 0.5, "centered": True}],
    "SGD": [{}, {"momentum": 0.9, "nesterov": True}],
}

SCHEDULERS = {
    "LambdaLR": lambda _: [lambda step: 0.9**step],
    "MultiplicativeLR": lambda _: [lambda step: 0.9],
    "StepLR": lambda _: [2],
    "MultiStepLR": lambda _: [[1, 4, 4, 5]],
    "ConstantLR": lambda _: [0.5, 4],
    "LinearLR": lambda _: [],
    "ExponentialLR": lambda _: [0.8],
    "PolynomialLR": lambda _: [9],
    "CosineAnnealingLR": lambda _: [7],
    "CosineAnnealingWarmRestarts": lambda _: [2, 2],
    "ReduceLROnPlateau": lambda _: ["min", 0.5, 0],
    "CyclicLR": lambda each: [1e-3, [0.01 * (1 + g["tag"]) for g in each.param_groups], 2],
    "OneCycleLR": lambda each: [[0.01 * (1 + g["tag"]) for g in each.param_groups], 20],
    "SequentialLR": lambda each: [[lr_scheduler.LinearLR(each), lr_scheduler.StepLR(each, 1)], [4]],
    "ChainedScheduler": None,
    "SWALR": None,
}


def scheduler(name, optimizer):
    if name == "ChainedScheduler":
        inner = [lr_scheduler.ConstantLR(optimizer), lr_scheduler.ExponentialLR(optimizer, 0.9)]
        return lr_scheduler.ChainedScheduler(inner)
    if name == "SWALR":
        return swa_utils.SWALR(optimizer, 1e-3, anneal_epochs=6)
    has_momentum = {"momentum", "betas"} & optimizer.defaults.keys()
    options = {"cycle_momentum": bool(has_momentum)} if "Cycl" in name else {}
    return getattr(lr_scheduler, name)(optimizer, *SCHEDULERS[name](optimizer), **options)


def model(choose, optimizer):
    """A module that the optimizer of that name can train."""
    if optimizer == "SparseAdam":
        return nn.Sequential(Table(sparse=True), Remembering(), Table(sparse=True))
    layers = [choose.choice(LAYERS)() for _ in range(choose.randint(1, 5))]
    unsuitable = {"Adagrad": nn.LazyLinear, "LBFGS": Image}.get(optimizer, ())
    layers = [each for each in layers if not isinstance(each, unsuitable)]
    return nn.Sequential(*layers, nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH))


Phase = enum.Enum("Phase", "WARM HOT")
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Box:
    content: object


def tensor(choose):
    shape = [choose.randint(0, 3) for _ in range(choose.randint(0, 3))]
    dense = torch.tensor([choose.randint(0, 9) for _ in range(math.prod(shape))]).view(shape)
    dtype = choose.choice([torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.complex64])
    return choose.choice(
        [
            lambda: dense.to(dtype),
            lambda: dense.to(dtype).permute(choose.sample(range(len(shape)), len(shape))),
            lambda: nn.Parameter(dense.float()),
            lambda: dense.numpy(),
            lambda: dense.double().numpy().T,
            lambda: dense.float().to_sparse(),
            lambda: torch.quantize_per_tensor(dense.float(), 0.5, 1, torch.qint8),
            lambda: scaled(dense.float()),
        ]
    )()


def atom(choose):
    numbers = [choose.getrandbits(choose.choice([3, 130])), choose.random(), math.nan, -0.0, 1j]
    texts = ["", "é.\n", b"\0", Path("a"), io.BytesIO(choose.randbytes(3)), range(3), {1, "a"}]
    return choose.choice([None, True, *numbers, *texts, torch.half, np.float32(0.1), Phase.HOT])


def value(choose, depth=3):
    if depth == 0 or choose.random() < 0.25:
        return choose.choice([tensor, atom])(choose)
    items = [value(choose, depth - 1) for _ in range(choose.randint(0, 3))]
    keys = choose.sample(["a", "b", "step", "state", "a.z", "module", "", 0, 7, (1, 2), None], 3)
    pairs = list(zip(keys, items, strict=False))
    return choose.choice(
        [
            lambda: items,
            lambda: tuple(items),
            lambda: collections.deque(items, 5),
            lambda: dict(pairs),
            lambda: dict(pairs),
            lambda: collections.OrderedDict(pairs),
            lambda: collections.defaultdict(list, pairs),
            lambda: argparse.Namespace(**{str(key): item for key, item in pairs}),
            lambda: Pair(*[*items, None, None][:2]),
            lambda: Box(items),
        ]
    )()
