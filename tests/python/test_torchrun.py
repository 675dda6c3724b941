"""Real launches: two pods with no shared disk, and the example trainer."""

import argparse
import runpy

import pytest
import torch

import cairn
from support import POD_LOADED, ROOT, finish, free_port, frozen, on_ranks, torchrun, two_pods

EXAMPLE = ROOT / "api" / "examples" / "train_gpt.py"


def test_two_pods_save_ddp_and_load_bare_in_place_and_swapped(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    two_pods(["save", a], ["save", b])
    outputs = two_pods(["load", a, "load", b], ["load", b, "load", a])
    assert outputs == [POD_LOADED * 2] * 2


def run_example(_rank, arguments):
    example = runpy.run_path(str(EXAMPLE))
    example["train"](arguments, torch.device("cpu"))


def test_the_example_is_killed_and_resumes_bit_for_bit(tmp_path):
    def launch(*arguments):
        options = ["--steps=40", "--save-every=10", *arguments]
        process = torchrun(
            free_port(), "--nproc-per-node=2", EXAMPLE, tmp_path / "{rank}", *options
        )
        return finish(process, check=False)

    killed = launch("--die-at=35")
    assert "SIGKILL" in killed.stderr
    resumed = launch()
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stdout.startswith(("resumed at step 20", "resumed at step 30"))

    whole = argparse.Namespace(store=str(tmp_path / "whole"), steps=40, save_every=10, die_at=None)
    on_ranks(2, run_example, whole)
    with cairn.Store(tmp_path / "0", directories=[tmp_path / "1"]) as store:
        losses = [version.metrics["loss"] for version in store.history()]
        assert losses[0] < losses[-1]
        assert frozen(store.read()) == frozen(cairn.Store(tmp_path / "whole").read())


# The job keeps torchrun's key-value store, and only its own process group gets a new prefix.
CRASH_BEFORE_OPENING = """
import os, sys, time
import torch.distributed as dist
import cairn

folder, crashing = sys.argv[1], int(sys.argv[2])
rank, attempt = int(os.environ["RANK"]), os.environ["TORCHELASTIC_RESTART_COUNT"]
meeting = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
dist.init_process_group("gloo", store=dist.PrefixStore(attempt, meeting), rank=rank, world_size=2)
dist.distributed_c10d._get_default_store = lambda: meeting
if attempt == "0" and rank == crashing:
    time.sleep(1)
    os._exit(1)
with cairn.Store(folder, timeout=20) as store:
    store.save(int(attempt), {"n": 1})
"""


@pytest.mark.parametrize("crashing", [pytest.param(0, marks=pytest.mark.long), 1])
def test_a_restarted_job_connects_although_a_rank_had_never_opened_the_store(tmp_path, crashing):
    (script := tmp_path / "job.py").write_text(CRASH_BEFORE_OPENING)
    launcher = ["--nproc-per-node=2", "--max-restarts=1"]
    finish(torchrun(free_port(), *launcher, script, tmp_path / "run", crashing))
    (version,) = cairn.Store(tmp_path / "run").history()
    assert (version.iteration, version.ranks) == (1, 2)
