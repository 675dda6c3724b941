"""cairn.lightning against the stock Trainer. An epoch has 6 steps, and every 4th is saved.

Lightning saves neither the random number generators nor the position in the data, so its own
resumed run differs from an unbroken one. That resumed run is the reference here.
"""

import shutil

import pytest

import cairn
from launch import KILLED, PREEMPTED, differing, history, kept, launch, nodes

long = pytest.mark.long

TOP_TWO = {"checkpoint": {"monitor": "score", "save_top_k": 2}}


def train(folders, **options):
    return launch("lightning", folders, **options)


def opened(path):
    return launch("lightning.open_checkpoint", [path])


def resumed(before, after, *, kill_at=10, expected_warnings=(), **options):
    train(before, kill_at=kill_at, ending=KILLED, **options)
    return train(after, resume="last", expected_warnings=expected_warnings, **options)


def stock_resumed(root, before, after, **options):
    return resumed([root / "stock"] * before, [root / "stock"] * after, stock=True, **options)


def files(folder):
    return sorted(path.name for path in folder.glob("*.ckpt"))


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=long), 2])
def test_a_killed_run_ends_as_a_resumed_stock_run(tmp_path, ranks):
    expected = stock_resumed(tmp_path, ranks, ranks)
    folders = nodes(tmp_path, ranks)
    found = resumed(folders, folders)
    assert found["first_step"] == 8
    assert differing(found["weights"], expected["weights"]) == []
    assert files(folders[-1]) == files(tmp_path / "stock")
    # One version serves both paths. Lightning saves step 8 again as it resumes.
    assert [version.iteration for version in history(*folders)] == [4, 8, 8, 12, 16]
    assert all("loss" in version.metrics for version in history(*folders))
    assert differing(opened(folders[0] / "last.ckpt"), opened(tmp_path / "stock/last.ckpt")) == []


@long
def test_the_stock_trainer_does_not_resume_exactly(tmp_path):
    unbroken = train([tmp_path / "unbroken"], stock=True)
    assert differing(stock_resumed(tmp_path, 1, 1)["weights"], unbroken["weights"])


@long
@pytest.mark.parametrize("save_last", [True, "link"])
def test_the_best_are_kept_and_tested(tmp_path, save_last):
    options = {"checkpoint": {**TOP_TWO["checkpoint"], "save_last": save_last}, "then": "test best"}
    expected = stock_resumed(tmp_path, 2, 2, **options)
    folders = nodes(tmp_path, 2)
    found = resumed(folders, folders, **options)
    assert found["best"] == expected["best"] == "epoch=1-step=8.ckpt"
    assert differing(found["weights"], expected["weights"]) == []
    assert differing(opened(folders[0] / found["best"]), expected["weights"]) == []
    assert files(folders[1]) == files(tmp_path / "stock")
    assert len(kept(*folders)) == (2 if save_last == "link" else 3)


@long
def test_last_is_found_with_the_first_node_wiped(tmp_path):
    expected = stock_resumed(tmp_path, 2, 2)
    folders = nodes(tmp_path, 2)
    train(folders, kill_at=10, ending=KILLED)
    shutil.rmtree(folders[0])
    found = train(folders, resume="last", expected_warnings=[".*director"])
    assert differing(found["weights"], expected["weights"]) == []


@long
def test_last_obeys_a_rollback_although_it_has_become_a_file(tmp_path):
    options = {"checkpoint": {"save_top_k": -1}}
    train([tmp_path], **options)
    with cairn.Store(tmp_path / "_cairn") as store:
        store.rollback(8)
    found = train([tmp_path], resume="last", expected_warnings=[".*rolled back past"], **options)
    assert found["first_step"] == 8


@long
def test_a_signal_during_the_last_step_of_an_epoch_stops_after_that_epoch(tmp_path):
    options = {"checkpoint": {"every_n_train_steps": None, "monitor": "score", "save_top_k": -1}}
    train([tmp_path / "stock"], stock=True, **options)
    options["options"] = {"preemption": True}
    train([tmp_path / "run"], signal_at=5, ending=PREEMPTED, **options)
    assert train([tmp_path / "run"], resume="last", **options)["first_step"] == 6
    assert files(tmp_path / "run") == files(tmp_path / "stock")


@long
def test_a_kill_during_the_first_save_leaves_nothing_in_the_way(tmp_path):
    (tmp_path / "last.ckpt").write_text('{"folder": "..", "name": "last.ckpt"}')
    found = train([tmp_path], resume="last", expected_warnings=["removing the placeholder"])
    assert found["first_step"] == 0
    assert files(tmp_path) == ["epoch=2-step=16.ckpt", "last.ckpt"]


@long
def test_a_stock_checkpoint_resumes_and_an_explicit_save_is_a_file(tmp_path):
    expected = stock_resumed(tmp_path, 1, 1)
    train([tmp_path], stock=True, kill_at=10, ending=KILLED)
    found = train([tmp_path], resume="last", then="save")
    assert differing(found["weights"], expected["weights"]) == []
    assert differing(opened(tmp_path / "final.ckpt"), expected["weights"]) == []
    assert differing(opened(tmp_path / "last.ckpt"), opened(tmp_path / "stock/last.ckpt")) == []


@long
@pytest.mark.parametrize("fsdp", [None, {}])
def test_another_rank_count_continues_as_the_stock_trainer_does(tmp_path, fsdp):
    expected = stock_resumed(tmp_path, 2, 4, fsdp=fsdp)
    found = resumed(nodes(tmp_path, 2), nodes(tmp_path, 4), fsdp=fsdp)
    assert found["first_step"] == 8
    assert differing(found["weights"], expected["weights"]) == []


@long
@pytest.mark.parametrize("distributed", [True, False])
def test_fsdp2_saves_shards_and_resumes(tmp_path, distributed):
    fsdp = {"save_distributed_checkpoint": distributed}
    expected = stock_resumed(tmp_path, 2, 2, fsdp={})
    folders = nodes(tmp_path, 2)
    found = resumed(folders, folders, fsdp=fsdp, then="export" if distributed else None)
    assert differing(found["weights"], expected["weights"]) == []
    with cairn.Store(folders[0] / "_cairn") as store:
        name = "model.net.transformer.h.0.mlp.c_fc.weight"
        assert store.inspect()[name].shards == 2
        last = store.read("model")
    assert (
        differing(opened(folders[0] / ("exported.ckpt" if distributed else "last.ckpt")), last)
        == []
    )


@long
def test_sigterm_to_one_rank_saves_and_archives_one_step(tmp_path):
    store = {"archive": tmp_path / "archive", "archive_every": 100}
    options = {"options": {"preemption": True, "store_options": store}}
    train(nodes(tmp_path / "old", 2), signal_at=1, ending=PREEMPTED, **options)
    stopped = history(*nodes(tmp_path / "old", 2))[-1].iteration
    found = train(nodes(tmp_path / "new", 2), resume="last", **options)
    every = {"checkpoint": {"every_n_train_steps": stopped}}
    expected = stock_resumed(tmp_path, 2, 2, kill_at=stopped, **every)
    assert found["first_step"] == stopped < 8
    assert differing(found["weights"], expected["weights"]) == []
