"""Real launches: two pods with no shared disk, and the example trainer."""

import argparse
import runpy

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
