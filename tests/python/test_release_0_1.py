"""What release 0.1.0 of the package saved still loads."""

import shutil

import pytest
import torch

import cairn
from release_0_1 import build, generator
from support import ROOT, frozen


@pytest.fixture
def old(tmp_path):
    shutil.copytree(ROOT / "tests" / "fixtures" / "python-0.1.0", tmp_path / "old")
    with cairn.Store(tmp_path / "old") as store:
        yield store


def known(optimizer):
    """Its state dict, without a setting that was saved and that old releases of torch lack."""
    state = optimizer if isinstance(optimizer, dict) else optimizer.state_dict()
    groups = [{**group, "decoupled_weight_decay": None} for group in state["param_groups"]]
    return frozen({**state, "param_groups": groups})


def contents(state):
    optimizers = {name: known(state[name]) for name in ("optim", "alone", "as dict")}
    plain = {"cursor": state["cursor"].value, "args": vars(state["args"])}
    return optimizers, frozen({**state, **plain, **dict.fromkeys(optimizers)})


def test_every_part_comes_back(old):
    state, own = build(0), generator(0)
    loaded = {**state, "rng": cairn.RNG(own)}
    assert old.load(loaded, allow_pickle=True).unused == []
    assert contents({name: loaded[name] for name in state}) == contents(build(2))
    assert torch.equal(own.get_state(), generator(2).get_state())
    weight = state["model"][2].weight
    assert state["optim"].state[weight]["exp_avg"].stride() == weight.stride()


def test_it_is_read_with_no_template(old):
    assert frozen(old.read("tracker")) == frozen(build(2)["tracker"])
    assert old.read(allow_pickle=True)["optim.state.0.bias.step"] == 2


def test_its_optimizer_loads_into_a_state_dict(old):
    state = {"alone": build(0)["alone"].state_dict()}
    old.load(state)
    assert known(state["alone"]) == known(build(2)["alone"])


def test_groups_in_another_order_are_refused(old):
    state = build(0, order=-1)
    with pytest.raises(cairn.MismatchError, match="another order"):
        old.load({"model": state["model"], "optim": state["optim"]})
