"""cairn.deepspeed against the stock engine. An epoch has 6 steps, and every 4th is saved."""

import pytest
import torch

import cairn
from launch import KILLED, PREEMPTED, differing, history, launch, nodes

long = pytest.mark.long

FP16 = {"fp16": {"enabled": True, "initial_scale_power": 10, "loss_scale_window": 3}}
SETTINGS = {
    "stage 3": {"stage": 3},
    "stage 3, fp32": {"stage": 3, "precision": None},
    "stage 2": {"stage": 2},
    "stage 2, round robin": {"stage": 2, "zero": {"round_robin_gradients": True}},
    "stage 2, fp16": {"stage": 2, "precision": None, "config": FP16},
    "stage 2, offload": {
        "stage": 2,
        "zero": {"offload_optimizer": {"device": "cpu"}},
        "config": {"zero_force_ds_cpu_optimizer": False},
    },
    "stage 1": {"stage": 1},
    "stage 1, fp32 gradients": {"stage": 1, "config": {"data_types": {"grad_accum_dtype": "fp32"}}},
    "stage 0, fp32": {"stage": 0, "precision": None},
}
RUNS = [
    ("stage 3", 2),
    *(pytest.param(name, 2, marks=long) for name in SETTINGS if name != "stage 3"),
    *(pytest.param(f"stage {stage}", 1, marks=long) for stage in (1, 2, 3)),
]


def train(folders, **options):
    return launch("deepspeed", folders, **options)


@pytest.mark.parametrize(("name", "ranks"), RUNS)
def test_a_killed_run_ends_as_an_unbroken_stock_run(tmp_path, name, ranks):
    settings = SETTINGS[name]
    expected = train([tmp_path / "stock"] * ranks, stock=True, **settings)
    folders = nodes(tmp_path, ranks)
    train(folders, kill_at=10, ending=KILLED, **settings)
    found = train(folders, resume=True, **settings)
    assert found["first_step"] == 8
    assert differing(found["weights"], expected["weights"]) == []
    assert found["loss_scale"] == expected["loss_scale"]
    assert [list(version.metrics) for version in history(*folders)] == [["loss"]] * 4


@long
@pytest.mark.parametrize(
    ("before", "after"), [((3, 2), (1, 4)), ((2, 4), (3, 2)), ((1, 1), (3, 4)), ((3, 4), (2, 1))]
)
def test_another_stage_and_rank_count_get_the_same_masters_and_moments(tmp_path, before, after):
    saved = train([tmp_path] * before[1], stage=before[0], steps=8)
    loaded = train([tmp_path] * after[1], stage=after[0], steps=8, resume=True)
    assert differing(loaded["weights"], saved["weights"]) == []
    assert loaded["lr"] == saved["lr"]
    assert train([tmp_path] * after[1], stage=after[0], steps=10, resume=True)["first_step"] == 8


@long
def test_shards_are_saved_by_name_and_export_as_the_model(tmp_path):
    saved = train([tmp_path] * 2, stage=3, steps=4)["weights"]
    with cairn.Store(tmp_path / "_cairn") as store:
        name = "transformer.h.0.mlp.c_fc.weight"
        for each in f"model.{name}", f"optimizer.state.{name}.exp_avg":
            assert store.inspect()[each].shape == (15, 60)
            assert store.inspect()[each].shards >= 2
        store.export(tmp_path / "hub", under="model", cast=torch.bfloat16)
    model = {name: tensor for name, tensor in saved.items() if "/" not in name}
    assert differing(launch("transformers.open_pretrained", [tmp_path / "hub"]), model) == []


@long
def test_a_stock_checkpoint_resumes(tmp_path):
    expected = train([tmp_path / "stock"] * 2, stock=True, stage=2)
    train([tmp_path] * 2, stock=True, stage=2, kill_at=5, ending=KILLED)
    train([tmp_path] * 2, stage=2, resume=True, kill_at=10, ending=KILLED)
    found = train([tmp_path] * 2, stage=2, resume=True)
    assert found["first_step"] == 8
    assert differing(found["weights"], expected["weights"]) == []


@long
def test_loading_takes_the_stock_options(tmp_path):
    def load(**options):
        return launch("deepspeed.load_only", [tmp_path], stage=2, **options)

    assert load()["path"] is None
    early = train([tmp_path], stage=2, steps=4)["weights"]
    train([tmp_path], stage=2, steps=8, resume=True)
    alone = load(tag="global_step4", choices={"load_module_only": True})
    assert alone["step"] == 0
    assert differing(alone["weights"], {name: early[name] for name in alone["weights"]}) == []
    (tmp_path / "latest").write_text("global_step4\n")
    assert load()["step"] == 4


@long
def test_an_unsupported_setting_is_named_and_gets_stock_checkpoints(tmp_path):
    train([tmp_path], stage=0, steps=4, ending=1)
    expected_warnings = ["Cairn does not support the optimizer FP16_UnfusedOptimizer"]
    train([tmp_path], stage=0, steps=4, expected_warnings=expected_warnings)
    assert list(tmp_path.glob("global_step4/*model_states.pt"))
    found = train([tmp_path], stage=0, steps=5, resume=True, expected_warnings=expected_warnings)
    assert found["first_step"] == 4


@long
def test_sigterm_to_one_rank_saves_and_archives_one_step(tmp_path):
    expected = train([tmp_path / "stock"] * 2, stock=True, stage=2)
    store = {"archive": tmp_path / "archive", "archive_every": 100}
    options = {"stage": 2, "options": {"preemption": True, "store_options": store}}
    train(nodes(tmp_path / "old", 2), signal_at=1, ending=PREEMPTED, **options)
    stopped = history(*nodes(tmp_path / "old", 2))[-1].iteration
    found = train(nodes(tmp_path / "new", 2), resume=True, **options)
    assert found["first_step"] == stopped < 8
    assert differing(found["weights"], expected["weights"]) == []
