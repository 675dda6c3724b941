"""cairn.accelerate against the stock Accelerator. An epoch has 6 steps, and every 4th is saved."""

import pytest

from launch import KILLED, PREEMPTED, differing, history, kept, launch, nodes

long = pytest.mark.long


def train(folders, **options):
    return launch("accelerate", folders, **options)


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=long), 2])
def test_a_killed_run_ends_as_an_unbroken_stock_run(tmp_path, ranks):
    expected = train([tmp_path / "stock"] * ranks, stock=True)
    folders = nodes(tmp_path, ranks)
    train(folders, limit=2, kill_at=10, ending=KILLED)
    found = train(folders, limit=2, resume=True)
    assert found["first_step"] == 8
    assert differing(found["weights"], expected["weights"]) == []
    assert kept(*folders) == [12, 16]
    assert [list(version.metrics) for version in history(*folders)] == [["loss"]] * 4
    names = sorted(path.name for path in (folders[-1] / "checkpoints").iterdir())
    assert names == ["checkpoint_2", "checkpoint_3"]


@long
@pytest.mark.parametrize(("name", "store"), [("step_{}", "."), ("last", "last")])
def test_a_script_names_its_own_checkpoints(tmp_path, name, store):
    expected = train([tmp_path / "stock"] * 2, stock=True)
    folders = nodes(tmp_path, 2)
    train(folders, name=name, kill_at=10, ending=KILLED)
    found = train(folders, name=name, resume=name.format(8))
    assert differing(found["weights"], expected["weights"]) == []
    assert kept(folders[0] / store) == ([16] if name == "last" else [4, 8, 12, 16])


@long
def test_a_stock_checkpoint_resumes_and_is_not_loaded_once_replaced(tmp_path):
    expected = train([tmp_path / "stock"], stock=True)
    train([tmp_path], stock=True, name="last", kill_at=5, ending=KILLED)
    train([tmp_path], name="last", resume="last", kill_at=10, ending=KILLED)
    assert not (tmp_path / "last/model.safetensors").exists()
    found = train([tmp_path], name="last", resume="last")
    assert found["first_step"] == 8
    assert differing(found["weights"], expected["weights"]) == []


@long
def test_hooks_may_save_the_model_themselves(tmp_path):
    expected = train([tmp_path / "stock"], stock=True)
    train([tmp_path], hooks=True, kill_at=10, ending=KILLED)
    assert (
        differing(train([tmp_path], hooks=True, resume=True)["weights"], expected["weights"]) == []
    )


@long
def test_another_rank_count_continues_as_the_stock_class_does(tmp_path):
    options = {"dropout": 0, "name": "step_{}"}
    train([tmp_path / "stock"] * 2, stock=True, kill_at=10, ending=KILLED, **options)
    expected = train([tmp_path / "stock"], stock=True, resume="step_8", **options)
    train([tmp_path / "run"] * 2, kill_at=10, ending=KILLED, **options)
    found = train([tmp_path / "run"], resume="step_8", expected_warnings=[".*rank"], **options)
    assert differing(found["weights"], expected["weights"]) == []


@long
def test_sigterm_to_one_rank_saves_and_archives_one_step(tmp_path):
    expected = train([tmp_path / "stock"] * 2, stock=True)
    store = {"archive": tmp_path / "archive", "archive_every": 100}
    options = {"options": {"preemption": True, "store_options": store}}
    train(nodes(tmp_path / "old", 2), signal_at=1, ending=PREEMPTED, **options)
    stopped = history(*nodes(tmp_path / "old", 2))[-1].iteration
    found = train(nodes(tmp_path / "new", 2), resume=True, **options)
    assert found["first_step"] == stopped < 8
    assert differing(found["weights"], expected["weights"]) == []


@long
def test_it_resumes_under_deepspeed(tmp_path):
    expected = train([tmp_path / "stock"] * 2, stock=True, stage=2)
    folders = nodes(tmp_path, 2)
    train(folders, stage=2, kill_at=10, ending=KILLED)
    assert differing(train(folders, stage=2, resume=True)["weights"], expected["weights"]) == []
