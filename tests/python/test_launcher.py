"""A task that saves alone is warned when its launcher started several."""

import warnings

import pytest

import cairn

STATE = {"w": b"1"}


@pytest.mark.parametrize(
    "name", ["SLURM_STEP_NUM_TASKS", "WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"]
)
def test_one_of_several_tasks_is_warned_and_still_saves(tmp_path, monkeypatch, name):
    monkeypatch.setenv(name, "4")
    with cairn.Store(tmp_path) as store:
        with pytest.warns(cairn.StoreWarning, match=f"{name} is 4.*init_process_group"):
            store.save(1, STATE)
        assert store.read("w") == b"1"


@pytest.mark.parametrize(
    ("environment", "local"),
    [
        ({"WORLD_SIZE": "4"}, True),
        ({"SLURM_NTASKS": "4"}, False),
        ({"SLURM_STEP_NUM_TASKS": "4", "WORLD_SIZE": "1"}, False),
        ({"WORLD_SIZE": "many"}, False),
    ],
)
def test_a_process_that_is_meant_to_be_alone_is_not_warned(
    tmp_path, monkeypatch, environment, local
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with cairn.Store(tmp_path, local=local) as store:
            store.save(1, STATE)
