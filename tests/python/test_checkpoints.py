"""cairn.Checkpoints: versions that have paths."""

import functools
import shutil
from pathlib import Path

import pytest
import torch

import cairn
from support import on_ranks


def save(folder, *steps, rotate=None):
    with cairn.Checkpoints(folder) as checkpoints:
        for step in steps:
            state = {"w": torch.full((4,), float(step))}
            checkpoints.save(folder / f"step {step}", step, state, rotate=rotate)


def newest(folder, **options):
    state = {"w": torch.zeros(4)}
    with cairn.Checkpoints(folder, **options) as checkpoints:
        return checkpoints.load(state) and state["w"][0].item()


def with_data(folder):
    with cairn.Store(folder / "_cairn") as store:
        return sorted(each.iteration for each in store.history(all=True) if each.has_data)


def test_deleting_a_path_deletes_the_checkpoint_but_no_tagged_version(tmp_path):
    assert newest(tmp_path) is None
    save(tmp_path, 1, 2, 3)
    with cairn.Store(tmp_path / "_cairn") as store:
        store.tag(2, "release")
    save(tmp_path, 4, rotate=lambda: [shutil.rmtree(tmp_path / f"step {n}") for n in (1, 2)])
    assert with_data(tmp_path) == [2, 3, 4]
    with cairn.Checkpoints(tmp_path) as checkpoints:
        assert checkpoints.paths() == [tmp_path / "step 3", tmp_path / "step 4"]


def test_a_checkpoint_deleted_between_jobs_is_not_resumed_from(tmp_path):
    save(tmp_path, 1, 2)
    shutil.rmtree(tmp_path / "step 2")
    assert newest(tmp_path) == 1
    with (
        cairn.Checkpoints(tmp_path) as checkpoints,
        pytest.raises(cairn.NotFoundError, match=r"nothing is there; the newest is .*step 1"),
        checkpoints.find(tmp_path / "step 2"),
    ):
        pass


def test_a_store_that_was_moved_alone_gets_its_paths_back(tmp_path):
    save(tmp_path / "old", 1, 2)
    (tmp_path / "new").mkdir()
    shutil.move(tmp_path / "old/_cairn", tmp_path / "new")
    assert newest(tmp_path / "new") == 2
    assert (tmp_path / "new/step 1").is_dir()


def test_a_kill_during_a_save_keeps_what_it_had_rotated_away(tmp_path):
    save(tmp_path, 1)
    with cairn.Checkpoints(tmp_path) as checkpoints:
        checkpoints.reserve(tmp_path / "step 2")
        shutil.rmtree(tmp_path / "step 1")
    assert newest(tmp_path) == 1
    with cairn.Checkpoints(tmp_path) as checkpoints:
        assert checkpoints.is_unfinished(tmp_path / "step 2")
        with (
            pytest.raises(cairn.NotFoundError, match="did not finish"),
            checkpoints.find(tmp_path / "step 2"),
        ):
            pass


def fail_second_save(rank, root):
    folder = root / f"node{rank}"
    save(folder, 1)
    with cairn.Checkpoints(folder) as checkpoints:

        def rotate():
            shutil.rmtree(folder / "step 1")

        with pytest.warns(cairn.StoreWarning, match="step 2 was not saved"):  # noqa: PT031
            checkpoints.save(folder / "step 2", 2, {"w": torch.full((4,), rank)}, rotate=rotate)
            with pytest.raises(cairn.MismatchError):
                checkpoints.wait()
        checkpoints.prune()
    return (folder / "step 1").is_dir(), newest(folder)


def test_a_failed_save_keeps_what_it_had_rotated_away(tmp_path):
    assert on_ranks(2, fail_second_save, tmp_path) == [(True, 1)] * 2


def test_a_run_may_start_again_or_branch_from_an_earlier_checkpoint(tmp_path):
    save(tmp_path, 10, 20)
    with cairn.Checkpoints(tmp_path) as checkpoints:
        with checkpoints.find(tmp_path / "step 10") as checkpoint:
            checkpoint.load({"w": torch.zeros(4)})
        checkpoints.save(tmp_path / "step 15", 15, {"w": torch.ones(4)})
        assert [each.iteration for each in checkpoints.store.history()] == [15, 10]
    save(tmp_path, 5)
    assert newest(tmp_path) == 5
    assert with_data(tmp_path) == [5, 10, 15, 20]


def roll_back(folder, selector):
    with cairn.Store(folder / "_cairn") as store:
        store.rollback(selector)


def test_a_rollback_is_obeyed_and_can_be_undone(tmp_path):
    save(tmp_path, 1, 2, 3)
    (tmp_path / "step 3/notes.txt").write_text("mine")
    roll_back(tmp_path, 1)
    with pytest.warns(cairn.StoreWarning, match="past step 3, step 2; the newest is step 1"):
        checkpoints = cairn.Checkpoints(tmp_path)
    with checkpoints:
        assert list(tmp_path.glob("step*")) == checkpoints.paths() == [tmp_path / "step 1"]
        with (
            pytest.raises(cairn.NotFoundError, match="rollback has left it behind"),
            checkpoints.find(tmp_path / "step 3"),
        ):
            pass
    assert [path.read_text() for path in tmp_path.rglob("notes.txt")] == ["mine"]
    roll_back(tmp_path, "@3")
    assert newest(tmp_path) == 3


@pytest.mark.filterwarnings("ignore:.*rolled back past")
def test_a_rollback_brings_back_a_deleted_checkpoint_and_its_other_names(tmp_path):
    folder, options = tmp_path / "node", {"archive": tmp_path / "archive", "archive_every": 1}
    with cairn.Checkpoints(folder, **options) as checkpoints:
        for step in 1, 2, 3:
            state, older = {"w": torch.full((4,), float(step))}, folder / f"step {step - 1}"
            rotate = functools.partial(shutil.rmtree, older, ignore_errors=True)
            checkpoints.save([folder / f"step {step}", folder / "last"], step, state, rotate=rotate)
    with cairn.Store(tmp_path / "archive") as archive:
        archive.rollback(1)
    with cairn.Checkpoints(folder, **options) as checkpoints:
        with checkpoints.find(folder / "last") as last:
            assert last.version.iteration == 1
        checkpoints.save(folder / "step 2", 2, {"w": torch.zeros(4)})
    with cairn.Checkpoints(folder, **options) as checkpoints:
        assert [path.name for path in checkpoints.paths()][-1] == "step 2"
        assert sorted(path.name for path in checkpoints.paths()) == ["last", "step 1", "step 2"]


def test_a_copied_placeholder_is_refused(tmp_path):
    save(tmp_path, 1)
    shutil.copytree(tmp_path / "step 1", tmp_path / "keep")
    with (
        cairn.Checkpoints(tmp_path) as checkpoints,
        pytest.raises(cairn.NotFoundError, match="placeholder of step 1, copied or renamed"),
        checkpoints.find(tmp_path / "keep"),
    ):
        pass


@pytest.mark.parametrize("folder", ["s3://bucket/run", Path("s3://bucket/run")])
def test_a_url_is_not_taken_for_a_local_folder(folder):
    with pytest.raises(cairn.InvalidError, match="as the store's archive"):
        cairn.Checkpoints(folder)


def test_empty_nodes_resume_from_an_archived_checkpoint_that_was_deleted_since(tmp_path):
    folder, options = tmp_path / "node", {"archive": tmp_path / "archive", "archive_every": 2}
    with cairn.Checkpoints(folder, **options) as checkpoints:
        for step in 1, 2, 3:
            state, older = {"w": torch.full((4,), float(step))}, folder / f"step {step - 1}"
            rotate = functools.partial(shutil.rmtree, older, ignore_errors=True)
            checkpoints.save(folder / f"step {step}", step, state, rotate=rotate)
    shutil.rmtree(folder)
    with pytest.warns(cairn.StoreWarning, match="data of step 3 .* is lost; the newest is step 2"):
        assert newest(folder, **options) == 2
    assert (folder / "step 2").is_dir()


def test_closing_for_preemption_needs_no_archive(tmp_path):
    checkpoints = cairn.Checkpoints(tmp_path)
    checkpoints.save(tmp_path / "step 1", 1, {"w": torch.ones(4)})
    checkpoints.close(archive=True)
    assert newest(tmp_path) == 1
