"""Optimizer state goes by parameter name, and needs no dummy step."""

import functools

import pytest
import torch
from torch import nn

import cairn
from support import Net, files, flip_bit, frozen, train


def trainer(seed, kind=torch.optim.AdamW, steps=0):
    model = Net(seed)
    state = {"model": model, "optim": kind(model.parameters(), lr=0.01 * (seed + 1))}
    train(*state.values(), steps)
    return state


@pytest.mark.parametrize(
    "kind",
    [
        functools.partial(torch.optim.AdamW, amsgrad=True),
        functools.partial(torch.optim.Adam, fused=True),
        functools.partial(torch.optim.SGD, momentum=0.9),
        torch.optim.SGD,
        torch.optim.Adafactor,
        torch.optim.Adagrad,
        torch.optim.NAdam,
    ],
)
def test_a_fresh_optimizer_takes_the_same_next_step(store, kind):
    saved, target = trainer(1, kind, steps=2), trainer(2, kind)
    store.save(2, saved)
    assert store.load(target).unused == []
    for state in (saved, target):
        torch.manual_seed(3)
        train(*state.values())
    assert frozen(target) == frozen(saved)


def test_nested_state_is_rebuilt(store):
    def build(steps):
        model = Net(steps).eval()
        optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3, lr=0.1)

        def closure():
            optimizer.zero_grad()
            loss = model(torch.ones(10)).square().sum()
            loss.backward()
            return loss

        for _ in range(steps):
            optimizer.step(closure)
        return {"model": model, "optim": optimizer}

    saved, target = build(2), build(0)
    store.save(2, saved)
    store.load(target)
    assert frozen(target) == frozen(saved)


def test_state_follows_names_not_positions(store):
    saved = trainer(1, steps=1)
    store.save(1, saved)
    assert "optim.state.blocks.0.up.weight.exp_avg" in store.inspect()
    model = Net(2)
    optimizer = torch.optim.AdamW(list(model.parameters())[::-1])
    store.load({"optim": optimizer, "model": model.state_dict()})
    for old, new in zip(saved["model"].parameters(), model.parameters(), strict=True):
        assert frozen(optimizer.state[new]) == frozen(saved["optim"].state[old])


def test_parameters_from_several_places_take_their_paths(store):
    a, b, scale = (
        nn.Linear(1, 1, bias=False),
        nn.Linear(1, 1, bias=False),
        nn.Parameter(torch.ones(())),
    )
    optimizer = torch.optim.SGD([a.weight, b.weight, scale], momentum=0.9)
    (a.weight + b.weight + scale).sum().backward()
    optimizer.step()
    store.save(1, {"a": a, "b": b, "scale": scale, "optim": optimizer})
    names = {f"optim.state.{name}.momentum_buffer" for name in ("a.weight", "b.weight", "scale")}
    assert names < store.inspect().keys()


def test_an_optimizer_alone_goes_by_position_and_checks_shapes(store):
    saved, target = trainer(1, steps=1), trainer(2)
    store.save(1, {"optim": saved["optim"]})
    store.load({"optim": target["optim"]})
    assert frozen(target["optim"]) == frozen(saved["optim"])
    with pytest.raises(cairn.MismatchError, match="exp_avg"):
        store.load({"optim": torch.optim.AdamW(list(Net(3).parameters())[::-1])})


def test_state_that_cannot_be_placed_is_never_dropped_in_silence(store):
    model = nn.Sequential(nn.Linear(10, 2))
    optimizer = torch.optim.AdamW(model.parameters())
    train(model, optimizer)
    store.save(1, {"model": model, "optim": optimizer})
    with pytest.raises(cairn.MismatchError, match=r"optim\.state\.0"):
        store.load({"optim": torch.optim.AdamW(model.parameters())})


def test_another_kind_of_optimizer_is_warned_of(store):
    store.save(1, trainer(1, steps=1))
    with pytest.warns(cairn.StoreWarning, match="another kind"):
        store.load(trainer(2, torch.optim.SGD))


def test_wide_state_of_narrow_parameters_is_not_rounded(store):
    def build():
        model = Net(1).bfloat16()
        return {"model": model, "optim": torch.optim.SGD(model.parameters(), momentum=0.9)}

    saved, target = build(), build()
    for parameter in saved["model"].parameters():
        saved["optim"].state[parameter]["momentum_buffer"] = torch.randn(parameter.shape)
    store.save(1, saved)
    store.load(target)
    assert frozen(target) == frozen(saved)


def test_a_cast_takes_state_to_its_parameters_dtype(store):
    store.save(1, trainer(1, steps=1))
    model = Net(2).bfloat16()
    optimizer = torch.optim.AdamW(model.parameters())
    store.load({"model": model, "optim": optimizer}, cast=True)
    assert optimizer.state[model.head.bias]["exp_avg"].dtype == torch.bfloat16
    train(model, optimizer)


def test_a_rollback_reuses_memory_and_can_clear_state(store):
    state = trainer(1)
    start = frozen(state)
    store.save(0, state)
    train(*state.values())
    store.save(1, state)
    middle, moment = frozen(state), state["optim"].state[state["model"].head.bias]["exp_avg"]
    train(*state.values())

    assert store.rollback(1, state).iteration == 1
    assert frozen(state) == middle
    assert state["optim"].state[state["model"].head.bias]["exp_avg"] is moment
    store.rollback("0", state)
    assert frozen(state) == start


@pytest.mark.parametrize("steps", [0, 1])
def test_a_refused_load_leaves_everything_as_it_was(store, steps):
    store.save(1, {**trainer(1, steps=1), "step": 1})
    target = {**trainer(2, steps=steps), "step": 0}
    before = frozen(target)
    with pytest.raises(cairn.MismatchError, match="absent"):
        store.load({**target, "absent": torch.ones(1)})
    groups = [{"params": part.parameters()} for part in target["model"].children()]
    with pytest.raises(cairn.MismatchError, match="2 parameter groups, but 1"):
        store.load({**target, "optim": torch.optim.AdamW(groups)})
    assert frozen(target) == before


@pytest.mark.parametrize(("older_steps", "newer_steps"), [(0, 1), (1, 0), (1, 2)])
def test_a_fallback_plans_for_the_older_version(store, tmp_path, older_steps, newer_steps):
    older = {**trainer(1, steps=older_steps), "big": torch.randn(5000)}
    newer = {**trainer(2, steps=newer_steps), "big": torch.randn(5000)}
    store.save(1, older)
    store.save(2, newer)
    flip_bit(files(tmp_path), newer["big"])

    target = {**trainer(3), "big": torch.zeros(5000)}
    with pytest.warns(cairn.StoreWarning):
        report = store.load(target)
    assert report.iteration == 1
    assert report.fallback
    assert frozen(target) == frozen(older)
    store.save(2, target)
    assert store.history()[0].parent == report.version
