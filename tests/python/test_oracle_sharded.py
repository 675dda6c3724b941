"""A run that changes its wrapper and rank count at every save ends as an unsharded run does.

Every rank trains on the same batch. So the average of 1, 2 or 4 ranks' gradients is exact, and the
results must be equal bit for bit.
"""

import random
import warnings

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

import cairn
import random_states
from support import FSDP2_RUNS_ON_CPU, frozen, on_ranks

# Those that treat each element alone, so that sharding does not change their arithmetic.
OPTIMIZERS = ["Adadelta", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "SGD"]
WRAPPERS = ["bare", "ddp", "zero", "fsdp1", "fsdp1 with original parameters"]
WRAPPERS += ["fsdp2", "hsdp"] if FSDP2_RUNS_ON_CPU else []
STEPS = 2


def wrap(model, wrapper):
    ranks = dist.get_world_size() if dist.is_initialized() else 1
    if wrapper in ("ddp", "zero"):
        return DistributedDataParallel(model)
    if wrapper.startswith("fsdp1"):
        options = {"device_id": torch.device("cpu"), "use_orig_params": wrapper != "fsdp1"}
        blocks = [FullyShardedDataParallel(block, **options) for block in model]
        return FullyShardedDataParallel(nn.Sequential(*blocks), **options)
    if wrapper in ("fsdp2", "hsdp"):
        shape = {"replicate": max(ranks // 2, 1), "shard": min(ranks, 2)}
        shape = shape if wrapper == "hsdp" else {"shard": ranks}
        mesh = init_device_mesh("cpu", tuple(shape.values()), mesh_dim_names=tuple(shape))
        for block in model:
            fully_shard(block, mesh=mesh)
        return fully_shard(model, mesh=mesh)
    return model


def build(seed, start, wrapper="bare"):
    """`seed` decides the model, and `start` its initial weights and how it is listed."""
    choose, vary = random.Random(seed), random.Random(f"{seed} {start}")
    torch.manual_seed(start)
    widths = [5, *(choose.randint(1, 9) for _ in range(choose.randint(2, 3)))]
    blocks = [
        nn.Sequential(nn.Linear(before, after), nn.Softsign(), nn.Linear(after, after, bias=False))
        for before, after in zip(widths, widths[1:], strict=False)  # noqa: RUF007
    ]
    model = nn.Sequential(*(checkpoint_wrapper(b) if vary.random() < 0.3 else b for b in blocks))
    model = wrap(model, wrapper)
    children = getattr(model, "module", model)
    groups = [
        {"params": list(b.parameters()), "lr": 0.01 * (i + 1)} for i, b in enumerate(children)
    ]
    vary.shuffle(groups)
    name = OPTIMIZERS[seed % len(OPTIMIZERS)]
    kind, options = getattr(torch.optim, name), {"momentum": 0.9} if name == "SGD" else {}
    if wrapper == "zero":
        optimizer = ZeroRedundancyOptimizer(groups, kind, foreach=False, **options)
    else:
        optimizer = kind(groups, foreach=False, **options)
    schedule = choose.choice(["LambdaLR", "MultiStepLR", "CosineAnnealingWarmRestarts"])
    return {
        "model": model,
        "optim": optimizer,
        "schedule": random_states.scheduler(schedule, optimizer),
    }


def train(state, leg):
    for step in range(leg * STEPS, (leg + 1) * STEPS):
        batch = torch.randn(3, 5, generator=torch.Generator().manual_seed(step))
        state["optim"].zero_grad()
        state["model"](batch).square().sum().backward()
        state["optim"].step()
        state["schedule"].step()


def wrapper_of(seed, leg):
    """Over as many seeds as there are pairs of wrappers, the first two legs have every pair."""
    stride = 1 + seed // len(WRAPPERS)
    return WRAPPERS[(seed + leg * stride) % len(WRAPPERS)]


def run_leg(_rank, folder, seeds, leg):
    warnings.filterwarnings("ignore", module="torch")
    for seed in seeds:
        state = build(seed, leg, wrapper_of(seed, leg))
        with cairn.Store(folder / str(seed)) as store:
            if leg > 0:
                assert store.load(state).unused == []
            train(state, leg)
            store.save(leg, state)


def by_name(state):
    moments = {name: state["optim"].state[each] for name, each in state["model"].named_parameters()}
    return frozen([list(state["model"].state_dict().values()), list(moments.values())])


@pytest.mark.parametrize(
    ("seeds", "rank_counts"),
    [(range(7), [2, 4, 1]), pytest.param(range(49), [4, 2, 1, 2], marks=pytest.mark.long)],
)
def test_wrappers_and_rank_counts_may_change_at_every_save(tmp_path, seeds, rank_counts):
    for leg, ranks in enumerate(rank_counts):
        for first in range(0, len(seeds), 7):
            on_ranks(ranks, run_leg, tmp_path, seeds[first : first + 7], leg)
    for seed in seeds:
        expected, resumed = build(seed, 0), build(seed, 9)
        for leg in range(len(rank_counts)):
            train(expected, leg)
        cairn.Store(tmp_path / str(seed)).load(resumed)
        wrappers = [wrapper_of(seed, leg) for leg in range(len(rank_counts))]
        assert by_name(resumed) == by_name(expected), f"seed {seed}: {wrappers}"
