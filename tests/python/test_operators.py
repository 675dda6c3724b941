"""A second handle on the store of a running job."""

import os
import shutil

import pytest
import torch

import cairn


def state_of(value):
    return {"w": torch.full((1000,), float(value))}


def with_data(store):
    return [version.iteration for version in store.history(all=True) if version.has_data]


@pytest.fixture
def job(tmp_path):
    with cairn.Store(tmp_path, keep_last=1) as store:
        store.save(1, state_of(1))
        yield store


@pytest.fixture
def operator(tmp_path, job):
    with cairn.Store(tmp_path) as store:
        yield store


def test_a_held_version_loads_and_exports_after_it_was_pruned(job, operator, tmp_path_factory):
    state = state_of(0)
    folder = tmp_path_factory.mktemp("export")
    with operator.hold() as version:
        job.save(2, state_of(2))
        operator.load(state, version)
        operator.export(folder, version)
    assert torch.equal(state["w"], state_of(1)["w"])
    assert (folder / "model.safetensors").read_bytes().endswith(state["w"].numpy().tobytes())
    with pytest.raises(cairn.NotFoundError, match="pruned"):
        operator.load(state, version)


def test_later_metrics_keep_the_best_version(job, operator):
    operator.set_metrics(1, {"score": torch.tensor(0.5)})
    operator.prune(keep_last=1, keep_best=1, best_metric="max:score", remember=True)
    job.save(2, state_of(2))
    operator.set_metrics("latest", {"score": 0.25})
    job.save(3, state_of(3))
    assert with_data(job) == [3, 1]
    assert job.history()[2].metrics == {"score": 0.5}
    with pytest.raises(cairn.InvalidError):
        operator.set_metrics(1, {"score": "high"})


def test_a_detached_version_stays_until_it_is_dropped(job, operator):
    operator.load(state_of(0))
    job.save(2, state_of(2))
    average = operator.save(1, state_of(9), detached=True)
    tuned = operator.save_async(5, state_of(8), detached=True).result()
    assert (average.detached, average.is_head, tuned.parent) == (True, False, average.version)
    job.save(3, state_of(3))
    assert operator.read("w", average)[0] == 9

    verdicts = operator.drop(average, branch=True, dry_run=True)
    assert [(each.version.id, each.kept) for each in verdicts] == [
        (tuned.id, False),
        (average.id, False),
    ]
    assert with_data(job) == [3, 5, 1]
    operator.drop(average)
    assert with_data(job) == [3, 5]


def test_status_follows_the_job(job, operator, tmp_path):
    status = operator.status()
    assert [(writer.process, writer.is_job) for writer in status.writers] == [(os.getpid(), True)]
    assert (status.last_saved.iteration, status.last_archived) == (1, None)
    assert [(kept.version.iteration, kept.losses) for kept in status.kept] == [(1, 0)]
    assert [disk.path for disk in status.disks] == [str(tmp_path)]
    assert status.used_bytes > 4000
    assert (status.id, status.head, status.retention.keep_last) == (job.describe().id, 1, 1)
    job.close()
    assert operator.status().writers == []


def test_a_drained_directory_can_be_deleted(tmp_path):
    with cairn.Store(tmp_path / "a", directories=[tmp_path / "b"], copies=1) as store:
        store.save(1, state_of(1))
        store.drain(tmp_path / "a")
    shutil.rmtree(tmp_path / "a")
    with cairn.Store(tmp_path / "b") as store:
        assert torch.equal(store.read("w"), state_of(1)["w"])
