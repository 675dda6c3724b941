"""Tensors, modules and other objects, in one process."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import cairn
from support import Net, frozen

DTYPES = {
    torch.bool: "BOOL",
    torch.uint8: "U8",
    torch.int8: "I8",
    torch.uint16: "U16",
    torch.int16: "I16",
    torch.uint32: "U32",
    torch.int32: "I32",
    torch.uint64: "U64",
    torch.int64: "I64",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.float32: "F32",
    torch.float64: "F64",
    torch.complex64: "C64",
    torch.complex128: "C128",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.float8_e5m2: "F8_E5M2",
    torch.float8_e4m3fnuz: "F8_E4M3FNUZ",
    torch.float8_e5m2fnuz: "F8_E5M2FNUZ",
    torch.float8_e8m0fnu: "F8_E8M0",
    torch.float4_e2m1fn_x2: "F4",
}


class Holder:
    def __init__(self, state):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


def test_every_dtype_keeps_its_bits(store):
    saved = {
        name: torch.randint(2 if name == "BOOL" else 256, (3, 32), dtype=torch.uint8).view(dtype)
        for dtype, name in DTYPES.items()
    }
    store.save(1, saved)
    assert all(info.dtype == name for name, info in store.inspect().items())
    assert store.inspect()["F4"].shape == (3, 64)
    assert frozen(store.read()) == frozen(saved)


def test_any_layout_is_saved_and_filled_in_place(store):
    def layouts(fill):
        return {
            "scalar": fill(()),
            "one": fill((1,)),
            "empty": fill((0, 8)),
            "transposed": fill((3, 5)).t(),
            "strided": fill((10,))[1::3],
            "channels last": fill((2, 3, 4, 5)).contiguous(memory_format=torch.channels_last),
            "conjugate": torch.view_as_complex(fill((3, 2))).conj(),
            "parameter": nn.Parameter(fill((2,))),
            "array": fill((2, 3)).numpy(),
            "scalar array": fill(()).numpy(),
            "fortran": np.asfortranarray(fill((2, 3)).numpy()),
        }

    saved, target = layouts(torch.randn), layouts(torch.zeros)
    store.save(1, saved)
    state = dict(target)
    store.load(state)
    assert all(state[name] is target[name] for name in target)
    assert frozen(target) == frozen(saved)


def test_contiguous_tensors_are_not_copied(store):
    state = {"model": nn.Linear(300, 300), "w": torch.randn(300, 300)}
    with torch.profiler.profile(profile_memory=True) as profile:
        store.save(1, state)
        store.load(state)
        state["w"].clone()
    allocated = sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())
    assert allocated == state["w"].nbytes


def test_tied_weights_are_stored_once(store):
    def tied():
        model = nn.Sequential(nn.Embedding(50, 8), nn.Linear(8, 50, bias=False))
        model[1].weight = model[0].weight
        return model

    saved, target = tied(), tied()
    store.save(1, {"model": saved})
    assert {info.tied_to for info in store.inspect().values()} - {None}
    store.load({"model": target})
    assert target[1].weight is target[0].weight
    assert frozen(target) == frozen(saved)


def test_a_module_can_be_the_whole_state(store):
    saved, target = Net(1), Net(2)
    store.save(1, saved)
    assert store.inspect().keys() == saved.state_dict().keys()
    store.load(target)
    assert frozen(target) == frozen(saved)


def test_extra_state_and_load_hooks_are_honoured(store):
    class Counting(nn.Linear):
        calls = None

        def get_extra_state(self):
            return self.calls

        def set_extra_state(self, state):
            self.calls = state

    saved, target, hooked = Counting(2, 2), Counting(2, 2), []
    saved.calls = {"count": 3, "scale": torch.ones(2)}
    target.register_load_state_dict_post_hook(lambda *_: hooked.append(True))
    store.save(1, {"model": saved})
    store.load({"model": target})
    assert frozen(target.calls) == frozen(saved.calls)
    assert hooked == [True]


@pytest.mark.parametrize(
    ("saved", "fresh"),
    [
        ({"step": 3, "shadow": torch.ones(2)}, {"step": 0}),
        ({"step": 3, "shadow": torch.ones(2)}, {"step": 0, "shadow": None}),
        ({"seen": [torch.ones(2), torch.ones(3)]}, {"seen": [torch.zeros(2)]}),
        ({"seen": []}, {"seen": [torch.zeros(2)]}),
        ({"losses": torch.ones(5)}, {"losses": torch.zeros(0)}),
        ({"a": torch.ones(2), "b": torch.zeros(2)}, dict.fromkeys("ab", torch.empty(2))),
        ({"a": [torch.ones(2), torch.zeros(2)]}, {"a": [torch.empty(2)] * 2}),
        ({"inner": {"model": Net(1)}}, {"inner": {"model": Net(2)}}),
    ],
)
def test_an_object_gets_back_state_of_another_form(store, saved, fresh):
    store.save(1, {"object": Holder(saved)})
    target = Holder(fresh)
    store.load({"object": target})
    assert frozen(target) == frozen(saved)


@pytest.mark.parametrize("place", [lambda model: model, lambda model: {"model": model}])
def test_a_smaller_module_is_warned_of(store, place):
    store.save(1, place(nn.Linear(2, 2)))
    with pytest.warns(cairn.StoreWarning, match='bias"$') as caught:
        store.load(place(nn.Linear(2, 2, bias=False)))
    assert caught[0].filename == __file__


def test_grad_scaler_and_schedulers_resume(store):
    def build(steps):
        optimizer = torch.optim.SGD(Net(0).parameters(), lr=1)
        schedulers = torch.optim.lr_scheduler
        state = {
            "scaler": torch.amp.GradScaler("cpu", init_scale=2.0 + steps),
            "multi": schedulers.MultiStepLR(optimizer, [2, 2, 5]),
            "lambda": schedulers.LambdaLR(optimizer, lambda step: 0.9**step),
            "plateau": schedulers.ReduceLROnPlateau(optimizer),
        }
        for _ in range(steps):
            optimizer.step()
            state["multi"].step()
            state["lambda"].step()
        return state

    saved, target = build(3), build(0)
    store.save(1, saved)
    store.load(target)
    assert frozen(target) == frozen(saved)
    assert target["scaler"].get_scale() == 5


def test_generators_resume(store):
    generator = torch.Generator()

    def draw():
        own = torch.rand(1, generator=generator).item()
        return random.gauss(0, 1), np.random.randn(), torch.randn(1).item(), own

    draw()
    store.save(1, {"rng": cairn.RNG(generator)})
    expected = draw()
    store.load({"rng": cairn.RNG(generator)})
    assert draw() == expected


def test_shards_by_hand(store):
    whole = torch.arange(35.0).reshape(5, 7)
    top = cairn.Shard(whole[:2], whole.shape, (0, 0))
    rest = cairn.FlatShard(whole.flatten()[14:], whole.shape, 14)
    with pytest.raises(cairn.InvalidError, match='"w"'):
        store.save(1, {"w": top})
    store.save(1, {"w": cairn.Shards(top, rest)})
    columns = np.zeros((5, 2), np.float32)
    store.load({"w": cairn.Shard(columns, (5, 7), (0, 3))})
    assert columns.tolist() == whole[:, 3:5].tolist()


@pytest.mark.parametrize(
    "thing",
    [
        torch.empty(2, device="meta"),
        cairn.Shard(torch.ones(2), (4, 1), (0, 0)),
        cairn.Shard(torch.ones(2), (4,), (-1,)),
        cairn.Shard(torch.ones(2), (4,), (3,)),
        cairn.Shard([1, 2], (2,), (0,)),
    ],
)
def test_unusable_tensors_are_refused_by_name(store, thing):
    with pytest.raises(cairn.InvalidError, match=r'"a\.w"'):
        store.save(1, {"a": {"w": thing}})


def test_unwritable_tensors_are_refused_before_any_changes(store):
    store.save(1, {"a": torch.ones(3), "b": torch.ones(3)})
    first = torch.zeros(3)
    for second in (torch.zeros(1).expand(3), np.broadcast_to(np.float32(0), 3)):
        with pytest.raises(cairn.InvalidError, match='"b"'):
            store.load({"a": first, "b": second})
    assert first.tolist() == [0, 0, 0]


def test_a_tensor_that_outruns_its_storage_is_refused(store):
    tensor = torch.ones(1000)
    tensor.untyped_storage().resize_(0)
    with pytest.raises(cairn.InvalidError, match="freed"):
        store.save(1, {"w": tensor})


def test_subsets_missing_names_and_casts_are_reported(store):
    store.save(1, {"a": torch.ones(2), "b": {"n": 5, "w": torch.ones(2)}, "c": torch.ones(2)})
    state = {
        "a": torch.zeros(2, dtype=torch.bfloat16),
        "b": {"n": 0},
        "d": torch.zeros(4)[::2],
        "e": 9,
    }
    for options in ({"cast": True}, {"allow_missing": True}):
        with pytest.raises(cairn.MismatchError) as caught:
            store.load(state, **options)
        assert not caught.value.buffers_changed
        assert (state["a"].tolist(), state["b"]) == ([0, 0], {"n": 0})

    report = store.load(state, cast=True, allow_missing=True)
    assert (report.cast, report.missing, report.unused) == (["a"], ["d", "e"], ["b.w", "c"])
    assert (state["a"].tolist(), state["b"]) == ([1, 1], {"n": 5})
    assert (state["d"].tolist(), state["e"]) == ([0, 0], 9)


def test_a_failure_in_load_state_dict_says_that_buffers_changed(store):
    store.save(1, {"object": Holder({"n": 1})})
    target = Holder({"n": 0})
    target.load_state_dict = lambda state: state["absent"]
    with pytest.raises(cairn.AbortedError, match="KeyError: 'absent'") as caught:
        store.load({"object": target})
    assert caught.value.buffers_changed
    assert isinstance(caught.value.__cause__, KeyError)
