"""Whole trainers: resumed runs equal uninterrupted ones, and resharded loads equal DCP's."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

import cairn
from support import FSDP2_RUNS_ON_CPU, Net, frozen, on_ranks, train

runs_fsdp2 = pytest.mark.skipif(not FSDP2_RUNS_ON_CPU, reason="this torch runs FSDP2 only on GPUs")


def fsdp2(model, mesh=None):
    mesh = mesh or init_device_mesh("cpu", (dist.get_world_size(),))
    for block in model.blocks:
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def fsdp2_with_tensor_parallelism(model):
    shape = (dist.get_world_size() // 2, 2)
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("data", "tensor"))
    for block in model.blocks:
        parallelize_module(
            block, mesh["tensor"], {"up": ColwiseParallel(), "down": RowwiseParallel()}
        )
    return fsdp2(model, mesh["data"])


WRAPPERS = {
    "bare": lambda model: model,
    "compiled": lambda model: torch.compile(model, backend="aot_eager"),
    "ddp": DistributedDataParallel,
    "fsdp1": lambda model: FullyShardedDataParallel(model, device_id=torch.device("cpu")),
    "fsdp1 with original parameters": lambda model: FullyShardedDataParallel(
        model, device_id=torch.device("cpu"), use_orig_params=True
    ),
    "fsdp2": fsdp2,
    "fsdp2+tp": fsdp2_with_tensor_parallelism,
}


def trainer(wrapper, seed):
    model = WRAPPERS[wrapper](Net(seed))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 8)
    return {"model": model, "optim": optimizer, "scheduler": scheduler, "rng": cairn.RNG()}


def train_to_the_end(rank, folder, wrapper, seed):
    """Train 6 steps with a save after 3, or else resume from that save."""
    state = trainer(wrapper, seed)
    torch.manual_seed(10 * seed + rank)
    with cairn.Store(folder / str(rank)) as store:
        if not store.load(state, missing_ok=True):
            train(state["model"], state["optim"], 3, state["scheduler"])
            store.save(3, state)
    train(state["model"], state["optim"], 3, state["scheduler"])
    return frozen([state["model"], state["optim"], state["scheduler"], torch.rand(1)])


@pytest.mark.parametrize(
    ("wrapper", "ranks"),
    [
        ("bare", 1),
        ("compiled", 1),
        ("ddp", 2),
        ("fsdp1", 2),
        ("fsdp1 with original parameters", 2),
        pytest.param("fsdp2", 2, marks=runs_fsdp2),
    ],
)
def test_a_resumed_run_equals_the_uninterrupted_one(tmp_path, wrapper, ranks):
    uninterrupted = on_ranks(ranks, train_to_the_end, tmp_path, wrapper, 1)
    assert on_ranks(ranks, train_to_the_end, tmp_path, wrapper, 2) == uninterrupted


def dcp_state(state):
    return dict(
        zip(("model", "optim"), get_state_dict(state["model"], state["optim"]), strict=True)
    )


def save_both_ways(rank, folder, wrapper):
    state = trainer(wrapper, 1)
    train(state["model"].eval(), state["optim"], 2)
    with cairn.Store(folder / f"native{rank}", copies=1) as store:
        store.save(2, {"model": state["model"], "optim": state["optim"]})
    dcp.save(dcp_state(state), **cairn.dcp.plugin(folder / "plugin", save=2))
    dcp.save(dcp_state(state), checkpoint_id=folder / "dcp")
    return frozen(dcp_state(state))


def load_both_ways(rank, folder, wrapper, expected):
    def through_dcp(**arguments):
        state = trainer(wrapper, 2)
        loaded = dcp_state(state)
        dcp.load(loaded, **arguments)
        set_state_dict(
            state["model"],
            state["optim"],
            model_state_dict=loaded["model"],
            optim_state_dict=loaded["optim"],
        )
        return frozen(dcp_state(state))

    reference = through_dcp(checkpoint_id=folder / "dcp")
    assert reference == expected
    assert through_dcp(**cairn.dcp.plugin(folder / "plugin", load="latest")) == reference

    # Fewer ranks share out the four directories.
    first, *others = [folder / f"native{i}" for i in range(rank, 4, dist.get_world_size())]
    for store in (cairn.Store(first, directories=others), cairn.Store(folder / "plugin")):
        state = trainer(wrapper, 3)
        with store:
            store.load({"model": state["model"], "optim": state["optim"]})
        assert frozen(dcp_state(state)) == reference
    train(state["model"].eval(), state["optim"])


@runs_fsdp2
@pytest.mark.parametrize("wrapper", ["fsdp2", "fsdp2+tp"])
def test_four_ranks_load_on_fewer_as_dcp_does(tmp_path, wrapper):
    expected = on_ranks(4, save_both_ways, tmp_path, wrapper)[0]
    for ranks, loader in [(3, "fsdp2"), (2, wrapper), (1, "bare")]:
        on_ranks(ranks, load_both_ways, tmp_path, loader, expected)


def save_after_validation(rank, folder):
    def listed(state):
        return {"optim": state["optim"], "model": state["model"]}

    saved, target = trainer("fsdp2", 1), trainer("fsdp2", 2)
    train(saved["model"], saved["optim"])
    with cairn.Store(folder) as store, torch.no_grad():
        for state in (saved, target):
            state["model"](torch.ones(2, 10))
        store.save(1, listed(saved))
        store.load(listed(target))
        assert "optim.state.head.bias.exp_avg" in store.inspect()
    assert frozen(listed(target)) == frozen(listed(saved))


@runs_fsdp2
def test_fsdp2_names_its_parameters_after_a_forward_pass_with_no_backward(tmp_path):
    on_ranks(2, save_after_validation, tmp_path)
