"""Tensors, schedulers and generators, in one process."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import cairn
from support import Net, frozen

NAMES = {
    "bool": "BOOL",
    "uint8": "U8",
    "int8": "I8",
    "uint16": "U16",
    "int16": "I16",
    "uint32": "U32",
    "int32": "I32",
    "uint64": "U64",
    "int64": "I64",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
    "complex64": "C64",
    "complex128": "C128",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    "float4_e2m1fn_x2": "F4",
}
DTYPES = {getattr(torch, theirs): ours for theirs, ours in NAMES.items() if hasattr(torch, theirs)}


def test_every_dtype_keeps_its_bits(store):
    saved = {
        name: torch.randint(2 if name == "BOOL" else 256, (3, 32), dtype=torch.uint8).view(dtype)
        for dtype, name in DTYPES.items()
    }
    store.save(1, saved)
    assert all(info.dtype == name for name, info in store.inspect().items())
    assert "F4" not in saved or store.inspect()["F4"].shape == (3, 64)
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


def generators(seed):
    bits = [np.random.MT19937(seed), np.random.Philox(seed), np.random.SFC64(seed)]
    return [
        torch.Generator().manual_seed(seed),
        random.Random(seed),
        np.random.default_rng(seed),
        np.random.RandomState(seed),
        *map(np.random.Generator, bits),
    ]


def draw(generator):
    if isinstance(generator, torch.Generator):
        return torch.rand(1, generator=generator).item()
    return generator.gauss(0, 1) if hasattr(generator, "gauss") else generator.normal()


def test_generators_resume(store):
    def draw_from_all(own):
        return random.gauss(0, 1), np.random.randn(), torch.randn(1).item(), *map(draw, own)

    saved, target = generators(1), generators(2)
    draw_from_all(saved)
    store.save(1, {"rng": cairn.RNG(*saved)})
    expected = draw_from_all(saved)
    store.load({"rng": cairn.RNG(*target)})
    assert draw_from_all(target) == expected


def test_other_generators_than_were_saved_are_refused_before_any_changes(store):
    store.save(1, {"w": torch.ones(1), "rng": cairn.RNG(random.Random())})
    state = {"w": torch.zeros(1), "rng": cairn.RNG(torch.Generator())}
    with pytest.raises(cairn.MismatchError, match=r'"rng".*0 generators of torch and 1 others'):
        store.load(state)
    assert state["w"] == 0


def test_generators_are_values_too(store):
    saved, target = generators(1), generators(2)
    list(map(draw, saved))
    saved[2].spawn(1)
    store.save(1, {str(i): each for i, each in enumerate(saved)})
    store.load({str(i): each for i, each in enumerate(target)})
    rebuilt = list(store.read().values())
    assert list(map(draw, target)) == list(map(draw, rebuilt)) == list(map(draw, saved))
    assert rebuilt[2].spawn(1)[0].random() == saved[2].spawn(1)[0].random()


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
