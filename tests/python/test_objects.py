"""`load_state_dict` receives what `state_dict` returned at the save."""

import collections

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn

import cairn
from support import Holder, Net, exactly, frozen, on_ranks

ones, zeros = torch.ones, torch.zeros

CHANGES = {
    "gains a key": ({"step": 3, "shadow": ones(2)}, {"step": 0}),
    "gains a tensor": ({"count": ones(1), "best": ones(3)}, {"count": zeros(1)}),
    "loses a tensor": ({"count": ones(1)}, {"count": zeros(1), "best": zeros(3)}),
    "fills a None": ({"step": 3, "shadow": ones(2)}, {"step": 0, "shadow": None}),
    "becomes None": ({"a": ones(1), "shadow": None}, {"a": zeros(1), "shadow": zeros(2)}),
    "longer list": ({"seen": [ones(2), ones(3)]}, {"seen": [zeros(2)]}),
    "shorter list": ({"seen": []}, {"seen": [zeros(2)]}),
    "list to dict": ({"seen": {1: ones(1)}}, {"seen": [zeros(1), zeros(1)]}),
    "dict to tensor": ({"seen": ones(1)}, {"seen": {"a": zeros(1)}}),
    "other shape": ({"losses": ones(5)}, {"losses": zeros(2)}),
    "other dtype": ({"sum": ones(2).double()}, {"sum": zeros(2)}),
    "other key order": ({"b": ones(1), "a": ones(2)}, {"a": zeros(2), "b": zeros(1)}),
    "other key type": ({1: ones(1)}, {"1": zeros(1)}),
    "other dict type": (collections.defaultdict(list, a=ones(1)), {"a": zeros(1)}),
    "column-major": ({"q": torch.rand(3, 2).t()}, {"q": zeros(2, 3)}),
    "row-major": ({"q": torch.rand(2, 3)}, {"q": zeros(3, 2).t()}),
    "fortran": ({"q": np.asfortranarray(np.eye(2, 3))}, {"q": np.zeros((2, 3))}),
    "array to tensor": ({"q": ones(2)}, {"q": np.zeros(2, np.float32)}),
    "parameter": ({"q": nn.Parameter(ones(2))}, {"q": None}),
    "expanded": ({"q": torch.rand(3)}, {"q": zeros(1).expand(3)}),
    "one tensor twice": ({"a": ones(2), "b": zeros(2)}, dict.fromkeys("ab", zeros(2))),
    "dotted siblings": ({"a": {"b": ones(1)}, "a.c": zeros(1)}, {}),
    "holds a module": ({"inner": {"model": Net(1)}}, {"inner": {"model": Net(2)}}),
    "no dict": ([ones(1), 2], [zeros(3)]),
}


@pytest.mark.parametrize("place", [lambda thing: {"object": thing}, lambda thing: thing])
@pytest.mark.parametrize("change", CHANGES)
def test_state_comes_back_in_the_saved_form(store, change, place):
    saved, fresh = CHANGES[change]
    store.save(1, place(Holder(saved)))
    target = Holder(fresh)
    assert store.load(place(target)).unused == []
    assert exactly(target) == exactly(saved)


def test_tensors_that_fit_are_used_as_buffers(store):
    store.save(1, {"ema": Holder({"w": ones(2), "n": ones(1)})})
    fresh = {"w": zeros(2)}
    target = Holder(fresh)
    store.load({"ema": target})
    assert target.state["w"] is fresh["w"]
    assert list(fresh) == ["w"]


def test_one_tensor_in_two_places_stays_one(store):
    store.save(1, {"object": Holder(dict.fromkeys("ab", ones(2)))})
    target = Holder({})
    store.load({"object": target})
    assert target.state["a"] is target.state["b"]


def test_a_neighbour_whose_name_continues_the_objects_is_not_its_part(store):
    store.save(1, {"ema": Holder({"a": ones(1)}), "ema.decay": 0.5})
    target = Holder({})
    assert store.load({"ema": target}).unused == ["ema.decay"]
    assert list(target.state) == ["a"]


def test_keys_take_the_present_spelling(store):
    store.save(1, {"app": Holder({"module.w": ones(1), "old": ones(2), "module.n": ones(3)})})
    target = Holder({"w": zeros(1)})
    store.load({"app": target}, renames="prefix app.old app.new")
    assert frozen(target) == frozen({"w": ones(1), "new": ones(2), "module.n": ones(3)})


def test_allow_missing_and_cast_apply_in_an_object(store):
    store.save(1, {"app": Holder({"w": ones(1), "grown": ones(3)})})
    target = Holder({"w": zeros(1).half(), "grown": zeros(1).half(), "new": zeros(2), "n": 5})
    report = store.load({"app": target}, allow_missing=True, cast=True)
    expected = {"w": ones(1).half(), "grown": ones(3).half(), "new": zeros(2), "n": 5}
    assert frozen(target) == frozen(expected)
    assert (report.missing, report.cast) == (["app.n", "app.new"], ["app.grown", "app.w"])


def test_an_object_that_was_not_saved_is_refused(store):
    store.save(1, {"w": ones(1)})
    with pytest.raises(cairn.MismatchError, match=r'"ema\.w"'):
        store.load({"w": zeros(1), "ema": Holder({"w": zeros(1)})})


def test_an_empty_store_calls_no_state_dict(store):
    target = Holder({})
    target.state_dict = lambda: pytest.fail("it may have side effects")
    assert store.load({"object": target}, missing_ok=True) is None


@pytest.mark.parametrize("method", ["state_dict", "load_state_dict"])
def test_an_exception_is_named_by_its_object_and_kept_as_the_cause(store, method):
    store.save(1, {"run": {"data": Holder({"n": 1})}})
    target = Holder({"n": 0})
    setattr(target, method, lambda *_: {}["absent"])
    message = rf"""\b{method}\(\) of "run.data" raised KeyError: 'absent'"""
    with pytest.raises(cairn.AbortedError, match=message) as caught:
        store.load({"run": {"data": target}})
    assert isinstance(caught.value.__cause__, KeyError)
    assert caught.value.buffers_changed == (method == "load_state_dict")


class Reducing(Holder):
    def state_dict(self):
        total = self.state.clone()
        dist.all_reduce(total)
        return {"total": total}

    def load_state_dict(self, state):
        self.state = state["total"]
        dist.all_reduce(self.state)


def list_objects_in_any_order(rank, folder):
    def listed(**parts):
        return dict(list(parts.items())[:: 1 if rank == 0 else -1])

    a, b, c = (Reducing(torch.tensor(n)) for n in (1, 10, 100))
    state = listed(a=a, outer=Holder(listed(b=b, c=c)))
    with cairn.Store(folder) as store:
        store.save(1, state)
        store.load(state)
    assert [a.state, b.state, c.state] == [4, 40, 400]


def test_ranks_call_their_objects_in_one_order(tmp_path):
    on_ranks(2, list_objects_in_any_order, tmp_path)


def test_generators_are_saved_and_loaded_after_objects_that_use_them(store):
    class Drawing(Holder):
        def state_dict(self):
            return {"seed": torch.rand(1)}

        def load_state_dict(self, state):
            torch.rand(1)

    state = {"rng": cairn.RNG(), "data": Drawing(None)}
    store.save(1, state)
    expected = torch.rand(1)
    store.load(state)
    assert torch.rand(1) == expected


def layers(*numbers):
    return {number: torch.full((2,), number) for number in numbers}


def blank(tensors):
    return Holder({key: torch.zeros_like(tensor) for key, tensor in tensors.items()})


def move_stages(rank, folder):
    own = layers(*[(0, 1, 2), (3,), (4,)][rank])
    cursor = {"epoch": 1, "by rank": {f"rank{rank}": rank}}
    with cairn.Store(folder) as store:
        store.save(1, {"stage": Holder(own), "cursor": Holder(cursor)})
        state = {"stage": Holder({}), "cursor": Holder({})}
        assert store.load(state).unused == []
        assert exactly(state) == exactly({"stage": own, "cursor": cursor})

        moved = layers(*[(0,), (1, 2), (3, 4)][rank])
        store.load({"stage": (target := blank(moved))})
        assert frozen(target) == frozen(moved)


def test_each_stage_of_a_pipeline_gets_its_own_keys(tmp_path):
    on_ranks(3, move_stages, tmp_path)
    target = Holder({})
    cairn.Store(tmp_path).load({"stage": target})
    assert exactly(target) == exactly(layers(0, 1, 2, 3, 4))


def load_stage(rank, folder):
    with cairn.Store(folder) as store:
        store.load({"stage": (target := blank(layers(rank)))})
    assert frozen(target) == frozen(layers(rank, 2))


def test_stages_divide_what_one_process_saved(tmp_path):
    cairn.Store(tmp_path).save(1, {"stage": Holder(layers(0, 1, 2))})
    on_ranks(2, load_stage, tmp_path)
