"""The Python examples of release 0.1.0 run on today's package. tests/release has the rest."""

import os
import runpy
import subprocess
import sys

import pytest
import torch

import cairn
from support import ROOT, finish, free_port, frozen, on_ranks, start
from test_docs import run_examples

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    command = [ROOT / "tests" / "release" / "build", folder, "-DCAIRN_MPI=OFF"]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    if built.returncode == 77:
        pytest.skip(built.stdout)
    assert built.returncode == 0, built.stdout + built.stderr
    return folder


@pytest.mark.parametrize("page", ["README.md", "docs/pytorch.md"])
def test_the_examples_of_its_manual_run(release, tmp_path, page):
    on_ranks(1, run_examples, tmp_path, release / "source" / page, None, "python")
    assert cairn.Store(tmp_path / "run").verify().versions > 0


def test_its_trainer_is_killed_and_resumes_on_todays_package_bit_for_bit(release, tmp_path):
    old = {
        "PYTHONPATH": str(release / "source" / "api" / "python"),
        "CAIRN_LIBRARY": str(release / "lib" / "libcairn.so"),
    }

    def train(package, store, *options):
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        launcher.append(f"--master-port={free_port()}")
        example = release / "source" / "api" / "examples" / "train_gpt.py"
        arguments = [tmp_path / store, "--steps=40", "--save-every=10", *options]
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", **package}
        process = start(sys.executable, *launcher, example, *arguments, env=environment)
        return finish(process, check=not options, deadline=600)

    train(old, "whole")
    assert "SIGKILL" in train(old, "{rank}", "--die-at=35").stderr
    assert train({}, "{rank}").stdout.startswith(("resumed at step 20", "resumed at step 30"))

    def final_state(store):
        example = runpy.run_path(str(release / "source" / "api" / "examples" / "train_gpt.py"))
        model = example["GPT"]()
        optimizer = torch.optim.AdamW(model.parameters())
        assert store.load({"model": model, "optim": optimizer}).iteration == 40
        return frozen([model.state_dict(), optimizer.state_dict()])

    upgraded = cairn.Store(tmp_path / "0", directories=[tmp_path / "1"])
    assert final_state(upgraded) == final_state(cairn.Store(tmp_path / "whole"))
