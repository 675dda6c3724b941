"""Real low-bit optimizers, quantization, adapters and data loaders resume exactly."""

import itertools

import pytest
import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import cairn
from support import frozen, on_ranks

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning:torch")


def wide(seed):
    """Wide enough for torchao to keep its state in low bits."""
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 2))


def train(state, steps):
    for step in steps:
        batch = torch.randn(4, 64, generator=torch.Generator().manual_seed(step))
        state["optim"].zero_grad()
        state["model"](batch).square().mean().backward()
        with torch.compiler.set_stance("force_eager"):  # Compiling torchao's step takes minutes.
            state["optim"].step()


def resume(store, build):
    """A trained state and a new one that has loaded it, after both have trained on."""
    saved, target = build(1), build(2)
    train(saved, range(2))
    store.save(2, saved)
    assert store.load(target).unused == []
    for state in (saved, target):
        train(state, range(2, 4))
    return saved, target


def low_bit(name, model):
    return {
        "model": model,
        "optim": getattr(pytest.importorskip("torchao.optim"), name)(model.parameters()),
    }


@pytest.mark.parametrize("name", ["AdamW8bit", "AdamW4bit", "AdamWFp8"])
def test_low_bit_optimizers(store, name):
    saved, target = resume(store, lambda seed: low_bit(name, wide(seed)))
    assert hasattr(target["optim"].state[target["model"][0].weight]["exp_avg"], "codes")
    assert frozen(target) == frozen(saved)


def shard_low_bit_state(_rank, folder):
    def build(seed):
        # Rank 0 has 64 rows of it, which is just enough for low bits, and rank 1 has 63.
        model = nn.Sequential(wide(seed), nn.Linear(2, 64), nn.Linear(64, 127))
        return low_bit("AdamW8bit", fully_shard(model, mesh=init_device_mesh("cpu", (2,))))

    def local(state):
        moments = (entry["exp_avg"] for entry in state["optim"].state.values())
        return frozen([each._local_tensor for each in (*state["model"].parameters(), *moments)])

    with cairn.Store(folder) as store:
        saved, target = resume(store, build)
    assert local(target) == local(saved)


def test_a_low_bit_optimizer_under_fsdp2(tmp_path):
    pytest.importorskip("torchao.optim")
    on_ranks(2, shard_low_bit_state, tmp_path)


def test_quantized_weights_of_torchao(store):
    quantization = pytest.importorskip("torchao.quantization")
    saved, target = wide(1), wide(2)
    for model in (saved, target):
        quantization.quantize_(model, quantization.Int8WeightOnlyConfig())
    store.save(1, {"model": saved})
    store.load({"model": target})
    assert torch.equal(target(torch.ones(1, 64)), saved(torch.ones(1, 64)))


def test_quantization_aware_training_and_the_model_that_it_gives(store):
    quantization = pytest.importorskip("torch.ao.quantization")

    def build(seed):
        model = quantization.QuantWrapper(wide(seed))
        model.qconfig = quantization.get_default_qat_qconfig()
        model = quantization.prepare_qat(model)
        return {"model": model, "optim": torch.optim.AdamW(model.parameters())}

    saved, target = resume(store, build)
    assert frozen(target) == frozen(saved)

    train(target, range(9))
    saved, target = (quantization.convert(state["model"].eval()) for state in (saved, target))
    store.save(3, {"model": saved})
    store.load({"model": target})
    assert frozen(target) == frozen(saved)
    assert torch.equal(target(torch.ones(1, 64)), saved(torch.ones(1, 64)))


@pytest.mark.parametrize("only_adapters", [False, True])
def test_peft_adapters(store, only_adapters):
    peft = pytest.importorskip("peft")

    def build(seed):
        base = wide(0 if only_adapters else seed)
        torch.manual_seed(seed)
        model = peft.get_peft_model(base, peft.LoraConfig(target_modules=["0"], use_dora=True))
        if only_adapters:
            whole = model.state_dict
            model.state_dict = lambda: peft.get_peft_model_state_dict(model, whole())
        trained = [each for each in model.parameters() if each.requires_grad]
        return {"model": model, "optim": torch.optim.AdamW(trained)}

    saved, target = resume(store, build)
    assert frozen(list(target["model"].parameters())) == frozen(list(saved["model"].parameters()))
    assert any("base_layer" in name for name in store.inspect()) != only_adapters


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("mark", [lambda loader: loader, cairn.PerRank])
def test_a_stateful_data_loader(store, workers, mark):
    torchdata = pytest.importorskip("torchdata.stateful_dataloader")

    def build():
        return torchdata.StatefulDataLoader(range(40), 3, shuffle=True, num_workers=workers)

    saved, target = build(), build()
    batches = iter(saved)
    list(itertools.islice(batches, 5))
    store.save(5, {"data": mark(saved), "rng": cairn.RNG()})
    expected = frozen(list(batches))
    store.load({"data": mark(target), "rng": cairn.RNG()})
    assert frozen(list(target)) == expected
