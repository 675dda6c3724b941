"""Modules load what they would from torch.load, or are refused before anything changes."""

import pytest
import safetensors.torch
import torch
from torch import nn

import cairn
from support import Net, exactly, frozen


def across(store, saved, target, **options):
    store.save(1, {"model": saved})
    return store.load({"model": target}, **options)


def tied():
    model = nn.Sequential(nn.Embedding(50, 8), nn.Linear(8, 50, bias=False))
    model[1].weight = model[0].weight
    return model


def test_tied_weights_are_stored_once(store):
    saved, target = tied(), tied()
    across(store, saved, target)
    assert {info.tied_to for info in store.inspect().values()} - {None}
    assert target[1].weight is target[0].weight
    assert frozen(target) == frozen(saved)


@pytest.mark.parametrize("name", ["0.weight", "1.weight"])
def test_one_name_of_a_tied_pair_is_enough(store, tmp_path, name):
    saved, target = tied(), tied()
    safetensors.torch.save_file({name: saved[0].weight.detach()}, tmp_path / "file")
    store.save(1, safetensors.torch.load_file(tmp_path / "file"))
    assert store.load(target).missing == []
    assert frozen(target) == frozen(saved)

    target[1].weight = nn.Parameter(target[0].weight.clone())
    with pytest.raises(cairn.MismatchError, match="no such tensor"):
        store.load(target)


def test_a_module_can_be_the_whole_state(store):
    saved, target = Net(1), Net(2)
    store.save(1, saved)
    assert store.inspect().keys() == saved.state_dict().keys()
    store.load(target)
    assert frozen(target) == frozen(saved)


@pytest.mark.parametrize("place", [lambda model: model, lambda model: {"model": model}])
def test_a_smaller_module_is_warned_of(store, place):
    store.save(1, place(nn.Linear(2, 2)))
    with pytest.warns(cairn.StoreWarning, match='bias"$') as caught:
        store.load(place(nn.Linear(2, 2, bias=False)))
    assert caught[0].filename == __file__


class WithExtra(nn.Linear):
    def __init__(self, extra):
        super().__init__(2, 2)
        self.extra = extra

    def get_extra_state(self):
        return self.extra

    def set_extra_state(self, state):
        self.extra = state


@pytest.mark.parametrize(
    ("saved", "fresh"),
    [
        ({"count": 3, "scale": torch.ones(2)}, None),
        (torch.arange(9, dtype=torch.uint8), torch.zeros(4, dtype=torch.uint8)),
        (None, torch.zeros(4)),
        (b"scales", {"scale": torch.zeros(1)}),
    ],
)
def test_extra_state_may_change_its_length_and_type(store, saved, fresh):
    target, hooked = nn.Sequential(WithExtra(fresh)), []
    target.register_load_state_dict_post_hook(lambda *_: hooked.append(True))
    across(store, nn.Sequential(WithExtra(saved)), target)
    assert exactly(target[0].extra) == exactly(saved)
    assert hooked == [True]


class Queue(nn.Linear):
    def __init__(self, length, width=2):
        super().__init__(2, width)
        self.register_buffer("items", None if length is None else torch.rand(length))


class GrowingQueue(Queue):
    def _load_from_state_dict(self, state, prefix, *arguments):
        self.items = torch.empty_like(state[f"{prefix}items"])
        super()._load_from_state_dict(state, prefix, *arguments)


@pytest.mark.parametrize("length", [None, 0, 2])
def test_loading_code_may_resize_or_add_a_buffer(store, length):
    saved, target = nn.Sequential(GrowingQueue(5)), nn.Sequential(GrowingQueue(length))
    assert across(store, saved, target).unused == []
    assert frozen(target) == frozen(saved)


@pytest.mark.parametrize(
    ("target", "name"), [(Queue(2), "items"), (GrowingQueue(5, width=3), "weight|bias")]
)
def test_other_shapes_are_refused_before_any_changes(store, target, name):
    before = frozen(target)
    with pytest.raises(cairn.MismatchError, match=name) as caught:
        across(store, Queue(5), target)
    assert not caught.value.buffers_changed
    assert frozen(target) == before


def test_a_buffer_that_loading_code_rejects_is_said_to_have_changed_things(store):
    target = Queue(2)
    target.register_load_state_dict_pre_hook(lambda *_: None)
    with pytest.raises(cairn.AbortedError, match=r"buffers have changed.*size mismatch") as caught:
        across(store, Queue(5), target)
    assert caught.value.buffers_changed


def lazy():
    return nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d())


def test_a_lazy_module_and_its_optimizer_take_the_saved_shapes(store):
    saved, target = (
        {"model": m, "optim": torch.optim.Adam(m.parameters())} for m in (lazy(), lazy())
    )

    def step(model, optim):
        optim.zero_grad()
        model(torch.linspace(0, 1, 20).view(4, 5)).sin().sum().backward()
        optim.step()

    step(**saved)
    store.save(1, saved)
    store.load(target)
    step(**saved)
    step(**target)
    assert frozen(target) == frozen(saved)


def test_a_lazy_module_can_be_saved_before_it_runs(store):
    target = lazy()
    across(store, lazy(), target)
    assert target(torch.ones(2, 7)).shape == (2, 3)
    with pytest.raises(cairn.MismatchError, match="before its lazy module had run"):
        store.load({"model": target})


class FirstVersion(nn.Module):
    def __init__(self):
        super().__init__()
        self.gamma = nn.Parameter(torch.rand(2))
        self.turn = nn.Parameter(torch.rand(2, 2))


class SecondVersion(nn.Module):
    _version = 2

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.rand(2))
        self.turn = nn.Parameter(torch.rand(2, 2))

    def _load_from_state_dict(self, state, prefix, metadata, *arguments):
        if metadata.get("version", 1) < 2:
            state[f"{prefix}scale"] = state.pop(f"{prefix}gamma") + 1
            state[f"{prefix}turn"] = state[f"{prefix}turn"].t()
        super()._load_from_state_dict(state, prefix, metadata, *arguments)


@pytest.mark.parametrize("kind", [FirstVersion, SecondVersion])
@pytest.mark.parametrize("as_saved", [lambda model: model, nn.Module.state_dict])
@pytest.mark.parametrize("wrap", [lambda model: model, nn.DataParallel])
def test_a_module_is_told_which_version_was_saved(store, kind, as_saved, wrap):
    saved = nn.Sequential(kind())
    expected, target, through_dict = (nn.Sequential(SecondVersion()) for _ in range(3))
    expected.load_state_dict(saved.state_dict())
    assert across(store, as_saved(saved), wrap(target)).unused == []
    through_dict.load_state_dict(store.read("model"))
    assert frozen(target) == frozen(through_dict) == frozen(expected)


def test_a_key_that_loading_code_does_not_supply_is_an_error_unless_allowed(store):
    target = nn.Linear(2, 2)
    target.register_load_state_dict_pre_hook(lambda *_: None)
    with pytest.raises(cairn.MismatchError, match='nothing saved for "bias"'):
        across(store, nn.Linear(2, 2, bias=False), target)
    assert store.load({"model": target}, allow_missing=True).missing == ["model.bias"]


class HeadOnly(Net):
    def state_dict(self):
        return {key: part for key, part in super().state_dict().items() if "head" in key}


class RenamedHead(Net):
    def state_dict(self):
        return {f"adapter.{key}": part for key, part in self.head.state_dict().items()}


@pytest.mark.parametrize("kind", [HeadOnly, RenamedHead])
def test_a_state_dict_of_adapters_leaves_the_rest_alone(store, kind):
    target = kind(2)
    across(store, kind(1), target)
    assert frozen(target.head) == frozen(Net(1).head)
    assert frozen(target.blocks) == frozen(Net(2).blocks)


def test_copies_that_the_module_cannot_take_back_are_an_error(store):
    class Exporting(Net):
        def state_dict(self):
            return {"merged": self.head.weight + 1}

    with pytest.raises(cairn.MismatchError, match='did not accept "merged"'):
        across(store, Exporting(1), Exporting(2))


def test_an_override_of_load_state_dict_is_called_as_it_is_declared(store):
    class Doubling(Net):
        def load_state_dict(self, state):
            super().load_state_dict({key: 2 * part for key, part in state.items()})

    target = Doubling(2)
    across(store, Net(1), target)
    assert torch.equal(target.head.bias, 2 * Net(1).head.bias)
