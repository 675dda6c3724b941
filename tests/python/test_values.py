"""Plain values come back as they went in, and nothing is unpickled unasked."""

import argparse
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import io
import math
import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch

import cairn
from support import Holder, exactly, frozen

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
    "time": [datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.timezone.utc), datetime.timedelta(1)],
    "exact": [decimal.Decimal("0.10"), fractions.Fraction(1, 3), slice(1, None)],
    "namespaces": [argparse.Namespace(lr=1, data=types.SimpleNamespace(path="a"))],
    "constants": [torch.__version__, torch.sparse_coo, torch.channels_last, np.dtype("f2")],
    "big-endian array": np.arange(3, dtype=">i4"),
}


def test_values_come_back_with_their_types(store):
    store.save(1, VALUES)
    state = dict.fromkeys(VALUES)
    store.load(state)
    assert repr(state) == repr(VALUES)
    assert frozen(store.read()) == frozen(VALUES)


Point = collections.namedtuple("Point", "x y")
Phase = enum.IntEnum("Phase", "WARM HOT")
Access = enum.Flag("Access", "READ WRITE")


class Settings(dict):
    __getattr__ = dict.get


@dataclasses.dataclass(frozen=True)
class Layer:
    width: int


@dataclasses.dataclass
class Config:
    phase: Phase | None = None
    layers: list[Layer] = dataclasses.field(default_factory=list)


INSTANCES = [
    (Point(1, [2]), Point(0, 0)),
    (Point(torch.ones(2), None), Point(None, None)),
    (Phase.HOT, Phase.WARM),
    (Access.READ | Access.WRITE, Access),
    ({Phase.HOT: torch.ones(1)}, {Phase.WARM: torch.zeros(1)}),
    (Settings(lr=1), Settings()),
    (Layer(torch.ones(1)), Layer(0)),
    (Config(Phase.HOT, [Layer(3)]), Config()),
]


@pytest.mark.parametrize(("saved", "fresh"), INSTANCES, ids=repr)
def test_instances_come_back_where_the_state_shows_their_class(store, saved, fresh):
    store.save(1, {"object": Holder({"x": saved})})
    target = Holder({"x": fresh})
    store.load({"object": target})
    assert exactly(target.state["x"]) == exactly(saved)


@pytest.mark.parametrize("saved", [saved for saved, _ in INSTANCES], ids=repr)
def test_any_other_class_is_imported_only_with_allow_pickle(store, saved):
    store.save(1, {"w": torch.ones(1), "object": Holder(saved)})
    state = {"w": torch.zeros(1), "object": Holder(None)}
    with pytest.raises(cairn.InvalidError, match=r'"object".*test_values\..*class itself'):
        store.load(state)
    assert state["w"] == 0
    store.load(state, allow_pickle=True)
    assert exactly(state["object"]) == exactly(saved)


def test_a_name_in_a_store_imports_nothing():
    raw = b'{"dataclass":["tabnanny:NannyNag",[]]}'
    with pytest.raises(cairn.InvalidError, match="tabnanny"):
        cairn._values.decode(raw, cairn._values.PYTHON, "x", allow_pickle=False)
    assert "tabnanny" not in sys.modules


def test_a_class_that_has_changed_is_refused(store):
    store.save(1, {"point": Point(1, 2), "phase": Phase.HOT})
    with pytest.raises(cairn.MismatchError, match=r"\['y', 'x'\], and had \['x', 'y'\]"):
        store.load({"point": collections.namedtuple("Point", "y x")(0, 0)})
    with pytest.raises(cairn.MismatchError, match="member HOT"):
        store.load({"phase": enum.Enum("Phase", "WARM COLD").WARM})


def test_the_callers_own_records_are_filled(store):
    def build(n):
        model = torch.nn.Linear(1, 1)
        return {"args": argparse.Namespace(lr=n), "run": Config(Phase(n), [model]), "at": Layer(n)}

    saved, target = build(2), build(1)
    state = dict(target)
    store.save(1, saved)
    store.load(state)
    assert exactly(state) == exactly(saved)
    assert (target["args"].lr, target["run"].phase, target["at"].width) == (2, Phase.HOT, 1)


def test_a_stream_keeps_its_bytes_and_position(store):
    stream = io.BytesIO(b"scales")
    stream.seek(2)
    store.save(1, {"stream": stream})
    assert store.read("stream").read() == b"ales"


def test_a_part_of_a_value_can_be_loaded(store):
    store.save(1, {"run": {"tracker": {"best": 0.5}, "step": 3, "a.b": {"c": 4}}})
    state = {"run": {"tracker": Holder({}), "step": 0}}
    assert store.load(state).unused == []
    assert (state["run"]["tracker"].state, state["run"]["step"]) == ({"best": 0.5}, 3)
    assert store.read("run.a.b.c") == 4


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
    with pytest.raises(cairn.InvalidError, match=r'"again".*holds itself'):
        store.save(1, state)
