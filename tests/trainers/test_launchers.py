"""Whole scripts under the real launchers, to their exits."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from launch import DEADLINE, free_port, history, kept

pytestmark = pytest.mark.long

SCRIPTS = Path(__file__).with_name("scripts")
PATIENCE = 3 * DEADLINE  # Every process imports the frameworks anew.


def torchrun(*arguments):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    script = SCRIPTS / "accelerate_loop.py"
    return subprocess.Popen(
        [sys.executable, *launcher, f"--master-port={free_port()}", script, *arguments]
    )


def test_the_exit_finishes_a_save(tmp_path):
    assert torchrun(tmp_path, "once").wait(PATIENCE) == 0
    assert kept(tmp_path) == [1]


def test_sigterm_to_torchrun_saves_although_it_reaches_the_loaders_workers(tmp_path):
    launcher = torchrun(tmp_path)
    deadline = time.monotonic() + PATIENCE
    while len(list(tmp_path.glob("training*"))) < 2 and time.monotonic() < deadline:
        assert launcher.poll() is None
        time.sleep(0.1)
    launcher.terminate()
    launcher.wait(PATIENCE)
    (version,) = history(tmp_path)
    assert version.tags == ["path/checkpoints/checkpoint_0"]


@pytest.mark.parametrize("strategy", ["ddp", "ddp_fork"])
def test_lightning_starts_its_own_ranks_and_two_callbacks_share_each_save(tmp_path, strategy):
    command = [sys.executable, SCRIPTS / "lightning_defaults.py", tmp_path, strategy]
    subprocess.run(command, check=True, timeout=PATIENCE)
    folder = tmp_path / "lightning_logs/version_0/checkpoints"
    assert [version.metrics["val_loss"] for version in history(folder)] == [1, 0, 1]
    assert kept(folder) == [4, 6]
