"""cairn.transformers against the stock Trainer. An epoch has 6 steps, and every 4th is saved."""

import shutil

import pytest

import cairn
from launch import KILLED, PREEMPTED, differing, history, kept, launch, nodes

long = pytest.mark.long


def train(folders, **options):
    return launch("transformers", folders, **options)


def opened(folder, **options):
    return launch("transformers.open_pretrained", [folder], **options)


def checkpoint_names(folder):
    return sorted(path.name for path in folder.glob("checkpoint-*"))


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=long), 2])
def test_a_killed_run_ends_as_an_unbroken_stock_run(tmp_path, ranks):
    expected = train([tmp_path / "stock"] * ranks, stock=True)
    folders = nodes(tmp_path, ranks)
    train(folders, kill_at=10, ending=KILLED)
    assert not list(tmp_path.glob("node*/checkpoint-8/*.pt"))
    found = train(folders, resume=True)
    assert found["first_step"] == 8
    assert differing(found["weights"], expected["weights"]) == []
    losses = {log["step"]: log.get("loss") for log in expected["state"]["log_history"][:-1]}
    assert {each.iteration: each.metrics["loss"] for each in history(*folders)} == {
        step: losses[step] for step in (4, 8, 12, 16, 18)
    }
    assert differing(opened(folders[0] / "final"), expected["weights"]) == []


@long
def test_a_script_that_searches_for_folders_resumes_with_one_node_wiped(tmp_path):
    expected = train([tmp_path / "stock"] * 2, stock=True)
    folders = nodes(tmp_path, 2)
    train(folders, kill_at=10, ending=KILLED)
    shutil.rmtree(folders[0])
    found = train(folders, resume="search", expected_warnings=[".*director"])
    assert found["first_step"] == 8
    assert differing(found["weights"], expected["weights"]) == []


@long
def test_the_placeholder_of_an_unfinished_save_is_passed_over(tmp_path, capfd):
    train([tmp_path], kill_at=10, ending=KILLED)
    marker = (tmp_path / "checkpoint-8/cairn.json").read_text()
    (tmp_path / "checkpoint-12").mkdir()
    (tmp_path / "checkpoint-12/cairn.json").write_text(marker.replace("-8", "-12"))
    found = train([tmp_path], resume="search", expected_warnings=[".*did not finish"])
    assert found["first_step"] == 8


@long
def test_a_script_that_searches_for_folders_resumes_on_empty_nodes_and_obeys_a_rollback(tmp_path):
    expected = train([tmp_path / "stock"] * 2, stock=True)
    store = {"archive": tmp_path / "archive", "archive_every": 1}
    options = {"options": {"store_options": store}, "resume": "search"}
    train(nodes(tmp_path / "old", 2), options=options["options"])
    with cairn.Store(tmp_path / "archive") as archive:
        archive.rollback(8)
    for place, warning in ("new", ".*was empty"), ("old", ".*rolled back"):
        warnings = [warning, ".*rolled back past"]
        found = train(nodes(tmp_path / place, 2), expected_warnings=warnings, **options)
        assert found["first_step"] == 8
        assert differing(found["weights"], expected["weights"]) == []
        with cairn.Store(tmp_path / "archive") as archive:
            archive.rollback(8)


@long
def test_a_signal_during_the_last_step_lets_training_end(tmp_path):
    found = train([tmp_path], signal_at=17, options={"preemption": True})
    assert found["state"]["global_step"] == 18


@long
def test_a_stock_checkpoint_resumes_and_is_rotated_away(tmp_path):
    expected = train([tmp_path / "stock"] * 2, stock=True)
    folders, limit = [tmp_path / "run"] * 2, {"save_total_limit": 1}
    train(folders, stock=True, arguments=limit, kill_at=10, ending=KILLED)
    found = train(folders, resume=True, arguments=limit)
    assert found["first_step"] == 8
    assert differing(found["weights"], expected["weights"]) == []
    assert checkpoint_names(folders[0]) == ["checkpoint-18"]
    assert kept(folders[0]) == [18]


@long
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_best_is_kept_across_a_kill_and_loaded_at_the_end(tmp_path, ranks):
    options = {"best": True, "arguments": {"save_total_limit": 2}}
    expected = train([tmp_path / "stock"] * ranks, stock=True, **options)
    folders = nodes(tmp_path, ranks)
    train(folders, kill_at=14, ending=KILLED, **options)
    found = train(folders, resume=True, **options)
    assert differing(found["weights"], expected["weights"]) == []
    assert found["state"]["best_model_checkpoint"] == str(folders[0] / "checkpoint-8")
    assert checkpoint_names(folders[-1]) == checkpoint_names(tmp_path / "stock")
    assert kept(*folders) == [8, 18]
    assert [each.metrics["eval_loss"] for each in history(*folders)][:4] == [4, 0, 4, 8]
    assert differing(opened(folders[0] / "checkpoint-8"), expected["weights"]) == []


@long
def test_a_peft_model_resumes_and_only_its_adapter_is_saved(tmp_path):
    expected = train([tmp_path / "stock"] * 2, stock=True, lora=True)
    folders = nodes(tmp_path, 2)
    train(folders, lora=True, kill_at=10, ending=KILLED)
    found = train(folders, lora=True, resume=True)
    assert differing(found["weights"], expected["weights"]) == []
    assert differing(opened(folders[0] / "checkpoint-18", lora=True), expected["weights"]) == []
    with cairn.Store(folders[0] / "_cairn") as store:
        names = [name for name, saved in store.inspect().items() if not saved.is_value]
    assert names
    assert all("lora_" in name for name in names)


@long
def test_another_rank_count_continues_as_the_stock_trainer_does(tmp_path):
    train([tmp_path / "stock"] * 2, stock=True, dropout=0, kill_at=10, ending=KILLED)
    expected = train([tmp_path / "stock"], stock=True, dropout=0, resume=True)
    folders = nodes(tmp_path, 2)
    train(folders, dropout=0, kill_at=10, ending=KILLED)
    found = train(
        folders[1:], dropout=0, resume=True, expected_warnings=[".*rank|.*director|.*cop"]
    )
    assert differing(found["weights"], expected["weights"]) == []


@long
def test_an_earlier_checkpoint_of_another_run_resumes_and_exports(tmp_path):
    expected = train([tmp_path / "first"])
    found = train([tmp_path / "second"], resume=str(tmp_path / "first/checkpoint-4"))
    assert found["first_step"] == 4
    assert differing(found["weights"], expected["weights"]) == []
    with cairn.Store(tmp_path / "second/_cairn") as store:
        store.export(tmp_path / "hub", "path/checkpoint-18", under="model")
    assert differing(opened(tmp_path / "hub"), expected["weights"]) == []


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
@pytest.mark.parametrize("stage", [2, 3])
def test_it_resumes_under_deepspeed(tmp_path, stage):
    expected = train([tmp_path / "stock"] * 2, stock=True, stage=stage)
    folders = nodes(tmp_path, 2)
    train(folders, stage=stage, kill_at=10, ending=KILLED)
    found = train(folders, stage=stage, resume=True)
    assert found["first_step"] == 8
    assert differing(opened(folders[0] / "final"), opened(tmp_path / "stock/final")) == []
    assert found["state"]["log_history"][:-1] == expected["state"]["log_history"][:-1]
