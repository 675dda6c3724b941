"""Optimizer state goes by parameter name, and needs no dummy step."""

import functools

import pytest
import torch
from torch import nn

import cairn
from subclasses import scaled
from support import Holder, Net, exactly, files, flip_bit, frozen, train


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


def grouped(seed, order, *, named=True, kind=torch.optim.AdamW):
    model = Net(seed)
    groups = [
        {"params": model.blocks[i].parameters(), "lr": 0.1 ** (i + seed), "weight_decay": i / 2}
        for i in order
    ]
    optimizer = kind(groups)
    return {"model": model, "optim": optimizer} if named else {"optim": optimizer}, model


@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimizer: torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 0.9**step),
        lambda optimizer: torch.optim.lr_scheduler.SequentialLR(
            optimizer,
            [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n) for n in (4, 9)],
            [3],
        ),
    ],
)
def test_settings_and_schedules_follow_parameters_into_groups_in_another_order(store, schedule):
    (saved, _), (target, _) = grouped(1, [0, 1]), grouped(2, [1, 0])
    for state in (saved, target):
        state["schedule"] = schedule(state["optim"])
    train(saved["model"], saved["optim"], 2, saved["schedule"])
    store.save(1, saved)
    store.load(target)
    for state in (saved, target):
        torch.manual_seed(3)
        train(state["model"], state["optim"], 3, state["schedule"])
    assert frozen(target["model"]) == frozen(saved["model"])


def test_groups_in_another_order_are_refused_with_a_schedule_of_unknown_kind(store):
    (saved, _), (target, _) = grouped(1, [0, 1]), grouped(2, [1, 0])
    for state in (saved, target):
        state["schedule"] = Holder(
            {"rates": [group["lr"] for group in state["optim"].param_groups]}
        )
        state["schedule"].optimizer = state["optim"]
    store.save(1, saved)
    with pytest.raises(cairn.MismatchError, match=r'another order.*"schedule"'):
        store.load(target)


def test_groups_in_another_order_are_refused_with_a_schedule_that_is_only_a_dict(store):
    (saved, _), (target, _) = grouped(1, [0, 1]), grouped(2, [1, 0])
    for state in (saved, target):
        state["schedule"] = torch.optim.lr_scheduler.StepLR(state["optim"], 2).state_dict()
    store.save(1, saved)
    with pytest.raises(cairn.MismatchError, match=r"another order.*its scheduler"):
        store.load(target)


def test_groups_merge_only_where_their_settings_agree(store):
    (saved, _), target = grouped(1, [0, 1]), {"model": Net(2)}
    target["optim"] = torch.optim.AdamW(target["model"].blocks.parameters())
    store.save(1, saved)
    with pytest.raises(cairn.MismatchError, match="different settings of lr"):
        store.load(target)
    saved["optim"].param_groups[1].update(lr=0.1, weight_decay=0)
    store.save(2, saved)
    store.load(target)
    assert target["optim"].param_groups[0]["lr"] == 0.1


def test_a_new_group_needs_allow_missing_and_keeps_its_settings(store):
    (saved, _), (target, _) = grouped(1, [0]), grouped(2, [1, 0])
    store.save(1, saved)
    with pytest.raises(cairn.MismatchError, match=r"optim\.state\.blocks\.1"):
        store.load(target)
    store.load(target, allow_missing=True)
    assert [group["lr"] for group in target["optim"].param_groups] == [0.1**3, 0.1]


@pytest.mark.parametrize("as_saved", [lambda optimizer: optimizer, lambda each: each.state_dict()])
@pytest.mark.parametrize(
    ("order", "reason"), [([1, 0], "settings in another order"), ([1], "1 parameter groups, but 2")]
)
def test_positions_are_refused_unless_the_groups_are_the_same(store, as_saved, order, reason):
    saved, model = grouped(1, [0, 1], named=False)
    train(model, saved["optim"])
    store.save(1, {"optim": as_saved(saved["optim"])})
    with pytest.raises(cairn.MismatchError, match=reason):
        store.load(grouped(1, order, named=False)[0])


def test_positions_are_refused_for_fewer_parameters(store):
    saved, model = trainer(1, steps=1), Net(2)
    store.save(1, {name: thing.state_dict() for name, thing in saved.items()})
    with pytest.raises(cairn.MismatchError, match="has 4 parameters, but 10 were saved"):
        store.load({"model": model, "optim": torch.optim.AdamW(model.blocks[1].parameters())})


def test_param_names_in_a_plain_state_dict_are_followed(store):
    def build(seed, step):
        model = Net(seed)
        return {"model": model, "optim": torch.optim.AdamW(list(model.named_parameters())[::step])}

    saved, target = build(1, 1), build(2, -1)
    train(*saved.values())
    store.save(1, {name: thing.state_dict() for name, thing in saved.items()})
    store.load(target)
    for old, new in zip(saved["model"].parameters(), target["model"].parameters(), strict=True):
        assert frozen(target["optim"].state[new]) == frozen(saved["optim"].state[old])


@pytest.mark.parametrize("steps", [0, 1])
def test_an_optimizer_loads_into_its_own_state_dict(store, steps):
    saved, target = trainer(1, steps=2), trainer(2, steps=steps)
    store.save(1, saved)
    state = {name: thing.state_dict() for name, thing in target.items()}
    assert store.load(state).unused == []
    assert frozen(state) == frozen(saved)


class Lookahead(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        self.inner = torch.optim.AdamW(parameters, lr)
        self.param_groups, self.slow = self.inner.param_groups, []

    def zero_grad(self):
        self.inner.zero_grad()

    def step(self):
        self.inner.step()
        self.slow.append(self.inner.param_groups[0]["params"][0].detach().clone())

    def state_dict(self):
        return {"slow": self.slow, "inner": self.inner.state_dict()}

    def load_state_dict(self, state):
        self.slow = state["slow"]
        self.inner.load_state_dict(state["inner"])


class Counting(torch.optim.AdamW):
    """It has state that is no parameter's, and keys of its own."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, lr)
        self.rates = None

    def step(self):
        self.state["calls"] = self.state.get("calls", 0) + 1
        self.rates = [torch.rand(1) for _ in self.param_groups[0]["params"]]
        super().step()

    def state_dict(self):
        return super().state_dict() | ({"rates": self.rates} if self.rates else {})

    def load_state_dict(self, state):
        self.rates = state.pop("rates")
        super().load_state_dict(state)

    def __setstate__(self, state):
        torch.optim.Optimizer.__setstate__(self, state)


@pytest.mark.parametrize("kind", [Lookahead, Counting])
def test_an_optimizer_with_more_than_torchs_state_resumes(store, kind):
    saved, target = trainer(1, kind, steps=2), trainer(2, kind)
    store.save(1, saved)
    assert store.load(target).unused == []
    assert frozen(target) == frozen(saved)


@pytest.mark.parametrize(("kind", "reason"), [(Lookahead, "wraps it"), (Counting, '"rates"')])
def test_extra_state_by_position_is_refused_in_another_order(store, kind, reason):
    store.save(1, trainer(1, kind, steps=1))
    model = Net(2)
    with pytest.raises(cairn.MismatchError, match=f"{reason} may go by their positions"):
        store.load({"model": model, "optim": kind(list(model.parameters())[::-1], 0.1)})


@pytest.mark.parametrize("is_column_major", [False, True])
def test_state_keeps_its_strides_and_kinds(store, is_column_major):
    def build():
        weight = nn.Parameter(torch.rand(4, 4).t() if is_column_major else torch.rand(4, 4))
        return {"weight": weight, "optim": torch.optim.SGD([weight])}

    saved, target, dense = build(), build(), torch.rand(4, 4)
    saved["optim"].state[saved["weight"]] = {
        "rows": dense,
        "columns": dense.t(),
        "factor": torch.rand(2, 4).t(),
        "sparse": dense.to_sparse(),
        "low-bit": scaled(dense),
    }
    store.save(1, saved)
    store.load(target)
    assert exactly(target["optim"]) == exactly(saved["optim"])
