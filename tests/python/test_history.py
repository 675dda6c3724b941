"""Each query and edit reaches the library, and its answer comes back whole."""

import math
import shutil
import sys
import time

import pytest
import torch

import cairn
from support import files, flip_bit, run


def iterations(versions):
    return [version.iteration for version in versions]


@pytest.fixture
def run_of_four(store):
    for iteration, loss in [(10, 5), (20, 1), (30, 3), (40, 4)]:
        w = torch.tensor([3.0, -4.0 if iteration < 30 else math.nan])
        state = {"w": w, "mask": torch.tensor([-math.inf]), "n": torch.tensor([iteration])}
        store.save(
            iteration, state, metrics={"loss": torch.tensor(float(loss), requires_grad=True)}
        )
    return store


def test_history_describes_and_filters(run_of_four):
    head = run_of_four.history()[0]
    assert (head.version, head.parent, head.iteration, head.metrics) == (4, 3, 40, {"loss": 4})
    assert (head.is_head, head.clean, head.ranks, head.logical_bytes) == (True, False, 1, 20)
    assert abs(head.time - time.time()) < 600
    assert iterations(run_of_four.history(first_iteration=20, last_iteration=30)) == [30, 20]
    assert iterations(run_of_four.history(metric="loss", above=1, below=5)) == [40, 30]


def test_selectors(run_of_four):
    run_of_four.tag(10, "first")
    version = run_of_four.history()[1]
    for selector, expected in [
        (20, 20),
        ("@1", 10),
        ("min:loss", 20),
        ("first", 10),
        (version, 30),
    ]:
        assert run_of_four.read("n", selector).item() == expected
    with pytest.raises(cairn.NotFoundError):
        run_of_four.load({"n": None}, 25, missing_ok=True)


def test_rollback_branches(run_of_four):
    assert run_of_four.rollback("clean").iteration == 20
    run_of_four.save(30, {"n": 1}, note="again", tag="retry")
    assert iterations(run_of_four.history()) == [30, 20, 10]
    assert iterations(run_of_four.history(all=True)) == [30, 40, 30, 20, 10]
    assert (run_of_four.history()[0].note, run_of_four.history()[0].tags) == ("again", ["retry"])
    with pytest.raises(cairn.InvalidError):
        run_of_four.save(5, {"n": 1})
    run_of_four.save(5, {"n": 1}, new_root=True)
    assert run_of_four.history()[0].parent is None


def test_tags_and_notes_are_edited(run_of_four):
    run_of_four.tag(10, "best")
    with pytest.raises(cairn.ConflictError):
        run_of_four.tag(40, "best")
    run_of_four.tag(40, "best", move=True)
    run_of_four.annotate("best", "diverged")
    assert (run_of_four.history()[0].tags, run_of_four.history()[0].note) == (["best"], "diverged")
    run_of_four.untag("best")
    assert run_of_four.history()[0].tags == []


def test_statistics_find_the_first_bad_tensor(run_of_four):
    assert [(bad.name, bad.iteration) for bad in run_of_four.first_bad()] == [("w", 30)]
    assert run_of_four.first_bad("mask") == []
    trace = run_of_four.trace("module.w")
    assert [info.statistics.nans for info in trace] == [1, 1, 0, 0]
    assert trace[-1].statistics == cairn.Statistics(0, 0, -4, 3, 5, bad=False)


def test_diff(store):
    store.save(1, {"same": torch.ones(1), "moved": torch.zeros(3), "gone": torch.ones(1)})
    store.save(2, {"same": torch.ones(1), "moved": torch.tensor([3.0, 0, 4]), "new": torch.ones(1)})
    changes = {change.name: change for change in store.diff(1, 2, measure=True)}
    kinds = {"same": "unchanged", "moved": "changed", "gone": "removed", "new": "added"}
    assert {name: change.kind for name, change in changes.items()} == kinds
    assert (changes["moved"].elements, changes["moved"].largest, changes["moved"].norm) == (2, 4, 5)


def test_prune_and_retention(run_of_four, tmp_path):
    policy = {"keep_last": 1, "keep_best": 1, "best_metric": "max:loss"}
    verdicts = run_of_four.prune(**policy, dry_run=True)
    assert [verdict.version.iteration for verdict in verdicts if not verdict.kept] == [30]
    assert all(version.has_data for version in run_of_four.history())
    run_of_four.prune(**policy, remember=True)
    assert [version.has_data for version in run_of_four.history()] == [True, False, True, True]
    with cairn.Store(tmp_path / "run") as reopened:
        assert reopened.describe().retention == cairn.Retention(1, 0, 1, "max:loss")


def test_a_moved_head_is_seen_and_conflicts(run_of_four, tmp_path):
    with cairn.Store(tmp_path / "run") as other:
        other.rollback(20)
    assert iterations(run_of_four.history()) == [20, 10]
    with pytest.raises(cairn.ConflictError):
        run_of_four.save(50, {"n": 1})
    run_of_four.load({"n": None})
    run_of_four.save(50, {"n": 1})


def test_of_two_jobs_that_start_afresh_only_one_goes_on(store, tmp_path):
    with cairn.Store(tmp_path / "run") as twin:
        assert store.load({"n": 0}, missing_ok=True) is twin.load({"n": 0}, missing_ok=True) is None
        twin.save(1, {"n": 1})
    with pytest.raises(cairn.ConflictError):
        store.save(1, {"n": 2})


def test_a_load_says_at_once_why_a_run_starts_afresh(tmp_path):
    options = {"archive": tmp_path / "archive", "archive_every": 100}
    with cairn.Store(tmp_path / "old", **options) as store:
        store.save(1, {"n": 1})
    with (
        cairn.Store(tmp_path / "new", **options) as store,
        pytest.warns(cairn.StoreWarning, match="starting afresh"),
    ):
        assert store.load({"n": 0}, missing_ok=True) is None


def test_verify_names_damage_and_repair_heals_it(tmp_path):
    w = torch.randn(5000)
    with cairn.Store(tmp_path / "a", directories=[tmp_path / "b"], copies=2) as store:
        store.save(1, {"w": w})
        assert store.verify().faults == []
        flip_bit(files(tmp_path / "a"), w)
        with pytest.raises(cairn.DamagedError) as caught:
            store.verify()
        (fault,) = (each for each in caught.value.health.faults if each.kind == "damaged")
        assert (fault.tensor, fault.version, fault.rank) == ("w", 1, 0)
        assert store.repair().restored == 1
        assert store.verify(1).faults == []


def test_missing_ok_hides_only_a_store_that_never_had_a_version(store, tmp_path):
    w = torch.randn(5000)
    assert store.load({"w": w}, missing_ok=True) is None
    with pytest.raises(cairn.EmptyError):
        store.load({"w": w})
    assert not (tmp_path / "run").exists()

    store.save(1, {"w": w})
    flip_bit(files(tmp_path), w)
    with pytest.raises(cairn.DamagedError):
        store.load({"w": w}, missing_ok=True)


def test_empty_nodes_resume_from_the_archive(tmp_path):
    options = {"archive": tmp_path / "archive", "archive_every": 1}
    with cairn.Store(tmp_path / "node", **options) as store:
        store.save(1, {"w": torch.ones(3), "step": 1})
        store.archive(tmp_path / "by hand", "latest")
    shutil.rmtree(tmp_path / "node")
    state = {"w": torch.zeros(3), "step": 0}
    with cairn.Store(tmp_path / "node", **options) as store:
        assert store.load(state).from_archive
    assert (state["w"].tolist(), state["step"]) == ([1, 1, 1], 1)
    assert cairn.Store(tmp_path / "by hand").read("step") == 1


def test_compression_shrinks_and_reuse_can_be_refused(tmp_path):
    state = {"w": torch.zeros(1 << 20)}
    with cairn.Store(tmp_path / "a", compress=True) as store:
        store.save(1, state)
        assert store.history()[0].stored_bytes < 1 << 20
    with cairn.Store(tmp_path / "b", reuse="never", threads=1) as store:
        store.save(1, state)
        store.save(2, state)
        assert store.history()[0].stored_bytes >= 4 << 20


def test_history_and_arrays_need_no_torch(run_of_four, tmp_path):
    script = """
import sys
sys.modules["torch"] = None
import cairn
store = cairn.Store(sys.argv[1])
print([version.iteration for version in store.history()], store.inspect()["w"].shape)
assert "numpy" not in sys.modules
print(repr(store.read("n")))
"""
    output = run(sys.executable, "-c", script, tmp_path / "run").stdout
    assert output == "[40, 30, 20, 10] (2,)\narray([40])\n"
