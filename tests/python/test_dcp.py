"""The plug-in for torch.distributed.checkpoint, and the converter."""

import argparse
import os
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType

import cairn
from cairn.convert import convert, main
from cairn.dcp import plugin
from support import Net, frozen, on_ranks, train


def trainer(seed, steps=0):
    model = Net(seed)
    model.head.bias.requires_grad = False
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1 * seed)
    train(model, optimizer, steps)
    return {"model": model, "optim": optimizer}


def cause(caught):
    ((error, _),) = caught.value.failures.values()
    return error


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
    w, ranks = torch.zeros(1 << 16), dist.get_world_size()
    with cairn.Store(folder / str(rank)) as store:
        for step in range(4):
            future = dcp.async_save(
                {"w": w}, async_checkpointer_type=kind, **plugin(store, save=step)
            )
            w += 1
            total = torch.ones(1)
            dist.all_reduce(total)
            assert total == ranks
            if kind is AsyncCheckpointerType.PROCESS:
                future.result()
        future.result()
        assert [store.read("w", step).unique().item() for step in range(4)] == [0, 1, 2, 3]

        if ranks > 1:
            future = dcp.async_save({"w": w + rank}, **plugin(store, save=4))
            with (
                pytest.warns(cairn.StoreWarning, match="failed"),
                pytest.raises(dcp.CheckpointException) as caught,
            ):
                future.result()
            assert isinstance(cause(caught), cairn.MismatchError)
            store.save(4, {"w": w})


@pytest.mark.parametrize(("kind", "ranks"), [("thread", 2), ("process", 1)])
def test_async_save(tmp_path, kind, ranks):
    on_ranks(ranks, save_asynchronously, tmp_path, AsyncCheckpointerType(kind))


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_dcp_folder_converts_when_trusted(store, tmp_path):
    saved, target = trainer(1, steps=1), trainer(2)
    model, optimizer = get_state_dict(*saved.values())
    dcp.save({"model": model, "optim": optimizer, "step": 7}, checkpoint_id=tmp_path / "old")
    with pytest.raises(cairn.InvalidError, match="pickle"):
        convert(store, tmp_path / "old", 7)
    convert(store, tmp_path / "old", 7, allow_pickle=True)
    assert store.load(target).unused == ["step"]
    assert frozen(target) == frozen(saved)
    assert store.read("step") == 7


def test_a_torch_file_converts_with_no_trust(tmp_path, monkeypatch):
    saved, target = trainer(1, steps=1), trainer(2)
    torch.save({name: thing.state_dict() for name, thing in saved.items()}, tmp_path / "old.pt")
    words = ["convert", str(tmp_path / "run"), str(tmp_path / "old.pt"), "--iteration", "7"]
    monkeypatch.setattr(sys, "argv", words)
    main()
    assert cairn.Store(tmp_path / "run").load(target).iteration == 7
    assert frozen(target) == frozen(saved)


def test_a_torch_file_with_objects_needs_trust(store, tmp_path):
    torch.save({"args": argparse.Namespace(lr=1)}, tmp_path / "old.pt")
    with pytest.raises(cairn.InvalidError, match="allow_pickle"):
        convert(store, tmp_path / "old.pt", 1)
    convert(store, tmp_path / "old.pt", 1, allow_pickle=True)
    assert store.read("args", allow_pickle=True).lr == 1


@pytest.mark.parametrize("source", ["absent", "text", "."])
def test_other_sources_are_refused(store, tmp_path, source):
    (tmp_path / "text").write_text("no checkpoint")
    with pytest.raises(cairn.InvalidError, match="cannot read"):
        convert(store, tmp_path / source, 1, allow_pickle=True)
