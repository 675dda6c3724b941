"""Names as PyTorch's wrappers spell them."""

import csv
import itertools

import pytest
import torch
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.nn.parallel import DistributedDataParallel

import cairn
from support import ROOT, Net, frozen, on_ranks, train

with (ROOT / "tests" / "fixtures" / "names.tsv").open() as table:
    ROWS = list(csv.reader(table, delimiter="\t"))[1:]


@pytest.mark.parametrize(("wrapper", "wrapped", "bare"), ROWS)
def test_each_spelling_answers_to_the_other(store, wrapper, wrapped, bare):
    for iteration, (saved, wanted) in enumerate([(wrapped, bare), (bare, wrapped)]):
        store.save(iteration, {saved: torch.tensor([iteration + 1]), "other": torch.tensor([9])})
        state = {wanted: torch.tensor([0])}
        store.load(state)
        assert state[wanted].item() == store.read(wanted).item() == iteration + 1


def test_spellings_that_collide_never_give_another_tensor(store):
    """The whole table in one version: each name gets its own tensor, or the load is refused."""
    names = sorted({row[1] for row in ROWS})
    saved = {name: torch.tensor(i) for i, name in enumerate(names)}
    store.save(1, saved)
    same = {name: torch.tensor(-1) for name in names}
    store.load(same)
    assert frozen(same) == frozen(saved)

    for bare in {row[2] for row in ROWS}:
        rivals = [
            name for name in names if store.canonical_name(name) == store.canonical_name(bare)
        ]
        if len(rivals) == 1:
            assert store.read(bare) == saved[rivals[0]]
        else:
            with pytest.raises(cairn.MismatchError, match=rivals[0]):
                store.read(bare)
    assert store.read(names[0], exact=True) == 0


def compiled(module):
    return torch.compile(module, backend="eager")


def per_block(wrap):
    def apply(model):
        for i, block in enumerate(model.blocks):
            model.blocks[i] = wrap(block)
        return model

    return apply


def save_under_wrappers(_rank, path):
    inner = [
        per_block(compiled),
        per_block(lambda block: compiled(checkpoint_wrapper(block))),
        per_block(DistributedDataParallel),
    ]
    outer = [
        DistributedDataParallel,
        nn.DataParallel,
        lambda model: compiled(DistributedDataParallel(model)),
    ]
    with cairn.Store(path) as store:
        for i, (wrap_parts, wrap) in enumerate(itertools.product(inner, outer)):
            bare, wrapped = Net(i), wrap(wrap_parts(Net(100)))
            state = {"model": bare, "optim": torch.optim.AdamW(bare.parameters())}
            train(*state.values())
            store.save(2 * i, state)
            target = {"model": wrapped, "optim": torch.optim.AdamW(wrapped.parameters())}
            store.load(target, exact=True)
            store.save(2 * i + 1, target)
            assert frozen(store.read()) == frozen(store.read(version=2 * i))


def test_wrappers_are_seen_through_by_type(tmp_path):
    on_ranks(1, save_under_wrappers, tmp_path)


def test_a_child_that_is_really_named_module_keeps_its_name(store):
    def build(steps):
        model = nn.Linear(10, 2)
        model.module = nn.Linear(10, 2)
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(steps):
            sum((i + 1) * each.sum() for i, each in enumerate(model.parameters())).backward()
            optimizer.step()
        return {"model": model, "optim": optimizer}

    saved, target = build(1), build(0)
    store.save(1, saved)
    assert {"model.weight", "model.module.weight"} < store.inspect().keys()
    store.load(target)
    assert frozen(target) == frozen(saved)


def test_renames_and_rules_reach_a_fresh_optimizer(store):
    def build(name, steps):
        model = nn.Sequential()
        model.add_module(name, nn.Linear(10, 2))
        optimizer = torch.optim.AdamW(model.parameters())
        train(model, optimizer, steps)
        return {"model": model, "optim": optimizer}

    saved, renamed, ruled = build("old", 1), build("new", 0), build("new", 0)
    store.save(1, saved)
    rules = "prefix model.old model.new\nprefix optim.state.old optim.state.new"
    store.load(renamed, renames=rules)
    store.set_rules(rules)
    store.load(ruled)
    assert frozen(renamed["optim"]) == frozen(ruled["optim"]) == frozen(saved["optim"])
    assert store.canonical_name("model.old.weight") == "model.new.weight"
