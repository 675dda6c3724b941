"""Partial versions, and following a store."""

import re
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

import cairn
from support import ROOT, Net, files, flip_bit, frozen, on_ranks, run, train


def job(seed):
    model = Net(seed)
    return {"model": model, "optim": torch.optim.AdamW(model.parameters(), lr=0.01)}


def contents(state):
    return frozen({key: each.state_dict() for key, each in state.items()})


def run_steps(store, steps):
    """Every third step is saved in full. Returns the contents of the job at each."""
    state, seen = job(1), {}
    for step in steps:
        train(state["model"], state["optim"])
        partial = step % 3 != 0
        store.save(step, {"model": state["model"]} if partial else state, partial=partial)
        seen[step] = contents(state)
    return seen


@pytest.mark.parametrize("allow_missing", [False, True])
@pytest.mark.parametrize("selector", ["latest", "clean"])
def test_a_resume_passes_over_partial_versions(store, selector, allow_missing):
    seen = run_steps(store, range(3, 9))
    assert [each.partial for each in store.history()] == [True, True, False] * 2
    state = job(2)
    with pytest.warns(cairn.StoreWarning, match="iteration 8.*partial") as caught:
        report = store.load(state, selector, allow_missing=allow_missing)
    assert len(caught) == 1
    assert (report.iteration, report.missing) == (6, [])
    assert "partial" in report.fallback
    assert contents(state) == seen[6]


def test_a_named_partial_version_gives_what_it_has_and_refuses_the_rest(store):
    run_steps(store, range(3, 5))
    state = job(2)
    before = contents(state)
    with pytest.raises(cairn.PartialError, match="full version before it is iteration 3"):
        store.load(state, 4)
    with pytest.raises(cairn.PartialError):
        store.rollback(4, state)
    assert contents(state) == before
    assert store.load({"model": state["model"]}).iteration == 4


def test_a_rollback_to_the_last_clean_version_takes_a_full_one(store):
    seen = run_steps(store, range(3, 6))
    state = job(2)
    with pytest.warns(cairn.StoreWarning, match="partial"):
        assert store.rollback("clean", state).iteration == 3
    assert contents(state) == seen[3]
    assert store.history()[0].iteration == 3


def test_a_follower_gets_every_version_and_the_names_that_changed(store, tmp_path):
    model, served = Net(1), Net(2)
    state = {"model": served, "step": None}
    reader = cairn.Store(tmp_path / "run")
    follower = reader.follow(state, timeout=0)
    assert list(follower) == []
    store.save(0, {"model": model, "step": 0})
    assert [report.iteration for report in follower] == [0]

    expected = []
    for step, (name, parameter) in enumerate(model.named_parameters(), 1):
        parameter.data += 1
        store.save(step, {"model": model, "step": step}, partial=True)
        names = [each for each, tensor in model.state_dict().items() if tensor.is_set_to(parameter)]
        assert name in names
        expected.append(
            (step, sorted(f"model.{each}" for each in names), frozen(model.state_dict()))
        )
    got = [(state["step"], report.changed, frozen(served.state_dict())) for report in follower]
    assert got == expected


def test_a_strided_tensor_that_was_changed_is_put_right(store):
    saved = torch.arange(12.0).view(3, 4)
    served = torch.zeros(4, 3).T
    follower = store.follow({"w": served}, timeout=0)
    for step, (disturbs, changed) in enumerate([(False, ["w"]), (False, []), (True, ["w"])]):
        served[1, 1] += disturbs
        store.save(step, {"w": saved})
        assert next(follower).changed == changed
        assert torch.equal(served, saved)


def test_a_follower_that_wants_the_optimizer_gets_the_full_versions(store, tmp_path):
    seen = run_steps(store, range(3, 11))
    with pytest.warns(cairn.StoreWarning, match="resumes from iteration 3"):
        store.rollback(4)
    state = job(2)
    follower = cairn.Store(tmp_path / "run").follow(state, timeout=0)
    with pytest.warns(cairn.StoreWarning, match="passing over partial versions"):
        assert next(follower).iteration == 3
    with pytest.warns(cairn.StoreWarning, match="resumes from iteration 9"):
        store.rollback("@8")
    assert [(each.iteration, contents(state)) for each in follower] == [(6, seen[6]), (9, seen[9])]


@pytest.mark.parametrize("newest", [False, True])
def test_a_follower_goes_on_after_a_version_that_lacks_its_names(store, tmp_path, newest):
    follower = cairn.Store(tmp_path / "run").follow({"w": torch.zeros(3)}, timeout=0, newest=newest)
    store.save(1, {"w": torch.ones(3), "ema": torch.ones(3)})
    store.save(1, {"ema": torch.ones(3)}, partial=True)
    with pytest.warns(cairn.StoreWarning, match="passing over partial versions"):
        assert [each.iteration for each in follower] == [1]
    store.save(2, {"w": torch.ones(3)}, partial=True)
    assert [each.iteration for each in follower] == [2]


def test_a_follower_skips_what_is_damaged_and_fails_if_that_is_the_newest(store, tmp_path):
    served = torch.zeros(100)
    follower = cairn.Store(tmp_path / "run").follow({"w": served}, timeout=0)
    steps = [torch.randn(100) for _ in range(5)]
    store.save(0, {"w": steps[0]})
    next(follower)
    for step in range(1, 4):
        store.save(step, {"w": steps[step]})
    for step in (1, 3):
        flip_bit(files(tmp_path), steps[step])
    with pytest.warns(cairn.StoreWarning, match="skipped"), pytest.raises(cairn.DamagedError):
        next(follower)
    store.save(4, {"w": steps[4]})
    assert [report.iteration for report in follower] == [4]
    assert torch.equal(served, steps[4])


def test_a_timeout_must_make_sense(store):
    with pytest.raises(cairn.InvalidError, match="timeout"):
        store.follow({"w": np.zeros(1)}, timeout=-1)


def follow_in_columns(rank, folder):
    whole = torch.arange(35.0).view(5, 7)
    served = distribute_tensor(torch.zeros(5, 7), init_device_mesh("cpu", (2,)), [Shard(1)])
    with cairn.Store(folder) as store, cairn.Store(folder, local=True) as writer:
        follower = store.follow({"w": served, "norm": nn.LayerNorm(3)}, timeout=0.3)
        assert next(follower, None) is None
        for step in range(3):
            whole[0, 0] += 1
            if rank == 0:
                writer.save(step, {"w": whole, "norm": nn.LayerNorm(3)})
            torch.distributed.barrier()
            report = next(follower)
            assert (report.iteration, report.changed) == (step, ["w"])
            assert torch.equal(served.full_tensor(), whole)


def test_ranks_follow_under_another_sharding(tmp_path):
    on_ranks(2, follow_in_columns, tmp_path / "run")


def test_the_example_feeds_a_follower_and_finds_a_planted_fault(tmp_path):
    example = ROOT / "api" / "examples" / "every_step.py"
    output = run(sys.executable, example, tmp_path / "run", "--steps=24", "--fault-at=13").stdout
    assert "the fault began at step 13, in model.2.weight" in output
    served = re.search(r"serving step 24: loss (\S+),", output)
    assert f"trained to step 24: loss {served[1]}" in output
