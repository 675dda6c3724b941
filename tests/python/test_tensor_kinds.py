"""Sparse, quantized and wrapper tensors, in every place that a state has for them."""

import gc

import pytest
import torch
from torch import nn

import cairn
from subclasses import Scaled, scaled
from support import Holder, frozen

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch", "ignore:.*(beta|deprecated)")


def uncoalesced(dense):
    indices = torch.tensor([[0, 0, 1], [2, 2, 3]])[:, : 1 + int(dense.sum()) % 3]
    return torch.sparse_coo_tensor(indices, dense[0, : indices.shape[1]], dense.shape)


def by_channel(dense, dtype=torch.qint8, zero_points=torch.long):
    scales, zeros = dense[:, 1].abs() + 0.1, torch.ones(len(dense), dtype=zero_points)
    return torch.quantize_per_channel(dense, scales, zeros, 0, dtype)


KINDS = {
    "coo": torch.Tensor.to_sparse,
    "hybrid": lambda dense: dense.to_sparse(1),
    "uncoalesced": uncoalesced,
    "csr": torch.Tensor.to_sparse_csr,
    "csc": torch.Tensor.to_sparse_csc,
    "bsr": lambda dense: dense.to_sparse_bsr((2, 2)),
    "per tensor": lambda dense: torch.quantize_per_tensor(dense, dense.max() / 50, 3, torch.quint8),
    "32 bits": lambda dense: torch.quantize_per_tensor(dense, dense.max() / 50, 0, torch.qint32),
    "per channel": by_channel,
    "float zero points": lambda dense: by_channel(dense, torch.quint8, torch.float32),
    "wrapper": lambda dense: scaled(dense, bits=int(dense.max())),
    "wrapper of wrapper": lambda dense: Scaled(dense.to(torch.int8), scaled(dense)),
}


def pair(kind):
    dense = torch.arange(24.0).view(4, 6)
    return KINDS[kind](dense * (dense % 3)), KINDS[kind](torch.eye(4, 6))


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_rebuilt_with_no_pickle_and_no_template(store, kind):
    saved, fresh = pair(kind)
    store.save(1, {"x": saved, "object": Holder([saved])})
    state = {"x": None, "object": Holder([fresh])}
    assert store.load(state).unused == []
    assert frozen([state["x"], *state["object"].state]) == frozen([saved, saved])
    assert frozen(store.read()) == frozen({"x": saved, "object.0": saved})


@pytest.mark.parametrize("kind", KINDS)
def test_the_callers_own_is_filled_in_place(store, kind):
    saved, target = pair(kind)
    store.save(1, {"x": saved})
    store.load({"x": target})
    assert frozen(target) == frozen(saved)


@pytest.mark.parametrize("kind", ["coo", "per tensor", "wrapper"])
def test_it_can_be_a_buffer_but_not_of_another_shape(store, kind):
    def model(tensor):
        module = nn.Linear(1, 1)
        module.register_buffer("x", tensor)
        return module

    (saved, target), wider = map(model, pair(kind)), model(KINDS[kind](torch.ones(4, 8)))
    store.save(1, {"model": saved})
    store.load({"model": target})
    assert frozen(target) == frozen(saved)

    before = frozen(wider)
    with pytest.raises(cairn.MismatchError, match=r'"model\.x".*\[4, 8\].*\[4, 6\]'):
        store.load({"model": wider})
    assert frozen(wider) == before


def test_a_packed_quantized_tensor_keeps_its_bits(store):
    saved = torch.quantize_per_tensor(torch.arange(15.0).view(3, 5), 1.0, 0, torch.quint4x2)
    store.save(1, {"x": saved})
    assert frozen(store.read("x")) == frozen(saved)


def test_a_module_converts_between_wrapped_and_plain_weights(store):
    plain, wrapped = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
    wrapped.weight = nn.Parameter(scaled(torch.ones(2, 2) * 2), requires_grad=False)
    store.save(1, {"model": wrapped})
    store.load({"model": plain})
    assert plain.weight.tolist() == [[4, 4], [4, 4]]
    store.save(2, {"model": plain})
    store.load({"model": wrapped})
    assert (wrapped.weight.codes.tolist(), wrapped.weight.scale) == ([[4, 4], [4, 4]], 1)


def test_a_wrapper_that_the_program_has_not_defined_is_refused(store):
    kind = type("Forgotten", (Scaled,), {})
    store.save(1, {"w": torch.ones(1), "x": kind(torch.ones(2), torch.ones(()))})
    kind.__qualname__ = "Other"
    gc.collect()
    state = {"w": torch.zeros(1), "x": None}
    with pytest.raises(cairn.InvalidError, match=r'"x".*Forgotten.*import its module'):
        store.load(state)
    assert state["w"] == 0


class Opaque(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *_arguments):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda: torch.Tensor._make_wrapper_subclass(Opaque, (2,)), "__tensor_flatten__"),
        (lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), "unbind"),
        (lambda: torch.empty(2, dtype=torch.complex32), "dtype torch.complex32"),
    ],
)
def test_other_tensors_are_refused_with_the_cause(store, make, remedy):
    with pytest.raises(cairn.InvalidError, match=rf'"a\.x".*{remedy}.*allow_pickle'):
        store.save(1, {"a": {"x": make()}})
