"""Plain values come back as they went in, and nothing is unpickled unasked."""

import collections
import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import cairn
from support import frozen

VALUES = {
    "none": None,
    "flag": True,
    "numbers": [0, -1, 2**63, -(2**127), 0.1, -0.0, 5e-324, math.inf, -math.inf, math.nan, 1 + 2j],
    "text": ["", "é\0\n😀", "\udc80"],
    "bytes": b"\0\xff",
    "no bytes": b"",
    "nested bytes": (b"\0", bytearray(b"a")),
    "keys": {1: "int", "1": "str", (1, 2): "tuple", None: "none", 2.5: {}},
    "looks tagged": {"tuple": [1]},
    "empty": [{}, [], (), set()],
    "counter": collections.Counter({30: 2, 80: 1}),
    "ordered": collections.OrderedDict(b=1, a=2),
    "default": collections.defaultdict(list, a=[1]),
    "deque": collections.deque([1, 2], maxlen=5),
    "sets": [{1, 2, 3}, frozenset({4})],
    "range": range(1, 10, 3),
    "path": Path("data/train"),
    "torch": [torch.bfloat16, torch.device("cuda:1"), torch.Size([2, 3])],
    "numpy": [np.float32(0.1), np.float64(0.1), np.int8(-3), np.bool_(True)],
    "text array": np.array(["a", "bc"]),
    "big-endian array": np.arange(3, dtype=">i4"),
}


def test_values_come_back_with_their_types(store):
    store.save(1, VALUES)
    state = dict.fromkeys(VALUES)
    store.load(state)
    assert repr(state) == repr(VALUES)
    assert frozen(store.read()) == frozen(VALUES)


def test_integers_have_no_limit(store):
    store.save(1, {"big": 7**20000})
    assert store.read("big") == 7**20000


def test_values_are_json_for_other_languages():
    encoder = cairn._values.Encoder(allow_pickle=False)
    assert encoder.encode([500, "a", (0.5, None)], "x") == b'[500,"a",{"tuple":[0.5,null]}]'


def test_containers_of_tensors_are_rebuilt_from_a_placeholder(store):
    saved = {
        "list": [torch.ones(2), 5, (torch.zeros(1), None)],
        "by number": {1: torch.ones(1), 2: {"deep.er": torch.ones(2), "n": 3}},
        "siblings": {"a": {"b": torch.ones(1)}, "a.c": torch.zeros(1)},
        "numpy": np.random.RandomState(1).get_state(),
        "array": np.arange(3.0),
    }
    store.save(1, saved)
    state = dict.fromkeys(saved)
    assert store.load(state).unused == []
    assert frozen(state) == frozen(saved)
    assert frozen(store.read("by number")) == frozen(saved["by number"])
    assert frozen(store.read()["list.2.0"]) == frozen(torch.zeros(1))


def test_the_callers_own_containers_are_filled(store):
    store.save(1, {"config": {"lr": 0.1}, "a": [1], "b": [2], "pair": (torch.ones(1), 7)})
    config, shared, tensor = {"lr": 0, "stale": 1}, [], torch.zeros(1)
    state = {"config": config, "a": shared, "b": shared, "pair": (tensor, 0)}
    store.load(state)
    assert config == {"lr": 0.1}
    assert (state["a"], state["b"]) == ([1], [2])
    assert state["pair"][0] is tensor
    assert (tensor.item(), state["pair"][1]) == (1, 7)


@pytest.mark.parametrize(
    "thing",
    [re.compile("a"), math.sqrt, np.array([None])],
    ids=lambda thing: type(thing).__name__,
)
def test_other_objects_need_pickle_at_both_ends(store, thing):
    state = {"w": torch.ones(2), "run": {"args": [0, thing]}}
    with pytest.raises(cairn.InvalidError, match=r'"run\.args\.1".*allow_pickle'):
        store.save(1, state)
    assert store.history() == []

    store.save(1, state, allow_pickle=True)
    target = {"w": torch.zeros(2), "run": None}
    with pytest.raises(cairn.InvalidError, match=r'"run".*allow_pickle'):
        store.load(target)
    assert target["w"].tolist() == [0, 0]
    store.load(target, allow_pickle=True)
    assert repr(target["run"]["args"][1]) == repr(thing)


def test_a_pickle_is_refused_even_when_its_tag_hides_it():
    raw = cairn._values.Encoder(allow_pickle=True).encode(math.sqrt, "x")
    with pytest.raises(cairn.InvalidError, match="allow_pickle"):
        cairn._values.decode(raw, cairn._values.PYTHON, "x", allow_pickle=False)


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"[" * 100_000,
        b'{"ndarray":"UEsDBA=="}',
        b'{"torch.device":"x"}',
        b'{"torch.dtype":"load"}',
    ],
    ids=lambda raw: raw[:16].decode(),
)
def test_malformed_values_are_damage(raw):
    with pytest.raises(cairn.DamagedError, match='"x"'):
        cairn._values.decode(raw, cairn._values.PYTHON, "x", allow_pickle=False)


def test_allow_missing_keeps_and_reports_new_keys_of_a_dict(store):
    store.save(1, {"config": {"lr": 1, "data": {"path": "a"}}})
    state = {"config": {"lr": 0, "warmup": 5, "data": {"path": "", "seed": 7}}}
    assert store.load(state, allow_missing=True).missing == ["config.data.seed", "config.warmup"]
    assert state == {"config": {"lr": 1, "warmup": 5, "data": {"path": "a", "seed": 7}}}


def test_two_things_cannot_share_a_name(store):
    with pytest.raises(cairn.InvalidError, match=r'"a\.b"'):
        store.save(1, {"a": {"b": torch.ones(1)}, "a.b": torch.zeros(1)})


def test_a_state_that_holds_itself_is_an_error(store):
    state = {"w": torch.ones(1)}
    state["again"] = state
    with pytest.raises(cairn.Error):
        store.save(1, state)
