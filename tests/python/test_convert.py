"""A converted checkpoint gives back what the old one would have, or is refused."""

import argparse
import collections
import sys

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

import cairn
from cairn.convert import convert, main
from support import Holder, exactly, frozen, on_ranks, run
from test_dcp import trainer

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def through_dcp(store, folder, state):
    dcp.save(state, checkpoint_id=folder / "old")
    convert(store, folder / "old", 1, allow_pickle=True)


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


@pytest.mark.parametrize("steps", [0, 1])
def test_an_optimizer_that_dcp_saved_by_position_resumes(store, tmp_path, steps):
    saved, target = trainer(1, steps=steps), trainer(2, steps=1)
    through_dcp(store, tmp_path, saved)
    store.load(target)
    assert frozen(target) == frozen(saved)
    assert list(store.read("optim")["state"]) == list(saved["optim"].state_dict()["state"])


def test_what_dcp_does_not_keep_comes_from_the_state_being_loaded(store, tmp_path):
    saved = {"milestones": collections.Counter({3: 1, 7: 2}), "seen": {}, "best": torch.ones(1)}
    through_dcp(store, tmp_path, {"schedule": saved})
    target = Holder({"milestones": collections.Counter({3: 0}), "seen": {}})
    store.load({"schedule": target})
    assert exactly(target.state["milestones"]) == exactly(saved["milestones"])
    assert frozen(target) == frozen(saved)


@pytest.mark.parametrize(("fresh", "reason"), [({}, "only as text"), ({4: 1}, "milestones.4")])
def test_keys_that_nothing_shows_the_meaning_of_are_refused(store, tmp_path, fresh, reason):
    through_dcp(store, tmp_path, {"schedule": {"milestones": {3: 1}}})
    with pytest.raises(cairn.MismatchError, match=reason):
        store.load({"schedule": Holder({"milestones": fresh})})


def tensors():
    whole = torch.arange(35.0).view(5, 7)
    return {"rows": whole, "columns": whole.t(), "few": whole[:1].bfloat16(), "none": whole[:0]}


def save_sharded(_rank, folder):
    mesh = init_device_mesh("cpu", (2,))
    state = {name: distribute_tensor(each, mesh, [Shard(0)]) for name, each in tensors().items()}
    dcp.save({"sharded": state, "whole": tensors()}, checkpoint_id=folder)


def test_chunks_of_any_layout_are_put_together(store, tmp_path):
    on_ranks(2, save_sharded, tmp_path / "old")
    convert(store, tmp_path / "old", 1, allow_pickle=True)
    assert frozen(store.read("sharded")) == frozen(store.read("whole")) == frozen(tensors())


def test_a_file_that_is_cut_short_is_refused(store, tmp_path):
    dcp.save(tensors(), checkpoint_id=tmp_path / "old")
    (file,) = (tmp_path / "old").glob("*.distcp")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(cairn.InvalidError, match="cannot read"):
        convert(store, tmp_path / "old", 1, allow_pickle=True)


MEASURE_PEAK = """
import re, sys
import cairn.convert

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10

before = peak()
cairn.convert.convert(sys.argv[1], sys.argv[2], 1, allow_pickle=True)
print(peak() - before)
"""


def test_a_dcp_folder_is_not_held_in_memory(tmp_path):
    state = {str(i): torch.full((4 << 20,), float(i)) for i in range(32)}
    dcp.save(state, checkpoint_id=tmp_path / "old")
    growth = int(run(sys.executable, "-c", MEASURE_PEAK, tmp_path / "run", tmp_path / "old").stdout)
    assert growth < sum(each.nbytes for each in state.values()) / 3
    assert torch.equal(cairn.Store(tmp_path / "run").read("31"), state["31"])
