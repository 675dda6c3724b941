"""The plug-in for torch.distributed.checkpoint."""

import os

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint import state_dict_saver
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

import cairn
from cairn.dcp import plugin
from support import Net, frozen, on_ranks, train

HAS_ASYNC_OPTIONS = hasattr(state_dict_saver, "AsyncCheckpointerType")
pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def trainer(seed, steps=0):
    model = Net(seed)
    model.head.bias.requires_grad = False
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1 * seed)
    train(model, optimizer, steps)
    return {"model": model, "optim": optimizer}


def cause(caught):
    return caught.value.failures[0][0]


def test_objects_and_values_pass_through(store):
    saved = {**trainer(1, steps=1), "extra": {1: (None, b"x")}, "step": 5}
    dcp.save(saved, **plugin(store, save=5, metrics={"loss": 2}))
    target = {**trainer(2), "extra": None, "step": 0}
    arguments = plugin(store, load="min:loss")
    dcp.load(target, **arguments)
    assert frozen(target) == frozen(saved)
    assert arguments["storage_reader"].report.iteration == 5


def test_errors_are_cairns_own(store):
    state = {"w": torch.ones(1)}
    dcp.load(state, **plugin(store, load="latest", missing_ok=True))
    with pytest.raises(dcp.CheckpointException) as caught:
        dcp.load(state, **plugin(store, load="latest"))
    assert isinstance(cause(caught), cairn.EmptyError)
    with pytest.raises(dcp.CheckpointException) as caught:
        dcp.save({"w": object()}, **plugin(store, save=1))
    assert isinstance(cause(caught), cairn.InvalidError)


def test_halves_of_the_plugin_do_not_mix_with_dcps(store, tmp_path):
    state = {"w": torch.ones(1)}
    for arguments in ({"planner": None}, {"storage_writer": dcp.FileSystemWriter(tmp_path / "x")}):
        with pytest.raises(dcp.CheckpointException, match="lanner"):
            dcp.save(state, **plugin(store, save=1) | arguments)
    with pytest.raises(cairn.InvalidError, match="checkpoint_id"):
        dcp.save(state, checkpoint_id="x", **plugin(store, save=1))
    with pytest.raises(cairn.InvalidError, match="either"):
        plugin(store)
    assert store.history() == []


def save_asynchronously(rank, folder, kind):
    os.environ["MASTER_ADDR"] = "127.0.0.1"
    if HAS_ASYNC_OPTIONS:
        options = {"async_checkpointer_type": state_dict_saver.AsyncCheckpointerType(kind)}
    else:
        options = {"process_group": dist.new_group()}
    w, ranks = torch.zeros(1 << 16), dist.get_world_size()
    with cairn.Store(folder / str(rank)) as store:
        for step in range(4):
            future = dcp.async_save({"w": w}, **options, **plugin(store, save=step))
            w += 1
            total = torch.ones(1)
            dist.all_reduce(total)
            assert total == ranks
            if kind == "process" or not HAS_ASYNC_OPTIONS:
                future.result()
        future.result()
        assert [store.read("w", step).unique().item() for step in range(4)] == [0, 1, 2, 3]

        if ranks > 1:
            future = dcp.async_save({"w": w + rank}, **options, **plugin(store, save=4))
            with (
                pytest.warns(cairn.StoreWarning, match="failed"),
                pytest.raises(dcp.CheckpointException) as caught,
            ):
                future.result()
            assert isinstance(cause(caught), cairn.MismatchError)
            store.save(4, {"w": w})


@pytest.mark.parametrize(("kind", "ranks"), [("thread", 2), ("process", 1)])
def test_async_save(tmp_path, kind, ranks):
    if kind == "process" and not HAS_ASYNC_OPTIONS:
        pytest.skip("this release of torch saves only in a thread")
    on_ranks(ranks, save_asynchronously, tmp_path, kind)


@pytest.mark.parametrize("by_name", [True, False])
def test_an_optimizer_that_the_store_saved_loads_through_the_plugin(store, by_name):
    saved, target = trainer(1, steps=2), trainer(2)
    store.save(1, saved)
    if by_name:
        state = dict(zip(target, get_state_dict(*target.values()), strict=True))
        dcp.load(state, **plugin(store, load="latest"))
        model, optimizer = state.values()
        set_state_dict(*target.values(), model_state_dict=model, optim_state_dict=optimizer)
    else:
        dcp.load(target, **plugin(store, load="latest"))
    assert frozen(target) == frozen(saved)


def test_tensors_on_the_meta_device_are_given_memory(store):
    dcp.save({"model": Net(1)}, **plugin(store, save=1))
    state = {"model": Net(2).to("meta").state_dict()}
    dcp.load(state, **plugin(store, load="latest"))
    assert frozen(state["model"]) == frozen(Net(1))


def use_some_ranks(rank, folder):
    pair = dist.new_group([0, 1])  # DCP itself needs rank 0 in the group, in old releases.
    own = {"w": torch.ones(1), "data": {f"rank{rank}": rank}}
    if rank < 2:
        dcp.save(own, process_group=pair, **plugin(folder, save=1))
        dcp.async_save(own, process_group=pair, **plugin(folder, save=2)).result()
        with cairn.Store(folder, group=pair) as store:
            for source in (store, folder):
                state = {"w": torch.zeros(1), "data": {f"rank{rank}": None}}
                dcp.load(state, process_group=pair, **plugin(source, load="latest"))
                assert frozen(state) == frozen(own)
    dist.barrier()
    if rank == 2 and torch.__version__ < "2.7":
        with pytest.raises(cairn.UnsupportedError, match="local=True"):
            plugin(folder, load="latest", no_dist=True)
    elif rank == 2:
        dcp.load(state := {"data": {}}, no_dist=True, **plugin(folder, load="latest"))
        assert state == {"data": {"rank0": 0, "rank1": 1}}
        dcp.save(own, **plugin(folder, save=3, no_dist=True))
        assert cairn.Store(folder, local=True).history()[0].ranks == 1


def test_a_path_is_opened_for_the_ranks_that_dcp_is_given(tmp_path):
    on_ranks(3, use_some_ranks, tmp_path)
    assert [version.ranks for version in cairn.Store(tmp_path).history(last_iteration=2)] == [2, 2]
