"""Runs the scripts in jobs/ on several ranks, as torchrun would, and kills or signals them."""

import importlib.util
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import pytest
import torch

import cairn

DEADLINE = 90
KILLED = -signal.SIGKILL
PREEMPTED = 143

FRAMEWORKS = "accelerate", "deepspeed", "lightning", "transformers"
if absent := [name for name in (*FRAMEWORKS, "peft") if not importlib.util.find_spec(name)]:
    pytest.skip(f"{', '.join(absent)} not installed", allow_module_level=True)

os.environ.update(
    ACCELERATE_USE_CPU="true",
    DS_ACCELERATOR="cpu",
    GLOO_SOCKET_IFNAME="lo",
    OMP_NUM_THREADS="1",
    PYTHONPATH=os.pathsep.join(filter(None, [os.path.dirname(__file__), os.getenv("PYTHONPATH")])),
)

# Importing the frameworks takes many seconds, so ranks are forked from a server that has done it.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([f"jobs.{name}" for name in FRAMEWORKS])


def _rank_main(job, environment, folder, options, result):
    os.environ.update(environment)
    multiprocessing.set_start_method("fork", force=True)  # For data loaders' workers.
    warnings.simplefilter("error", cairn.StoreWarning)
    for pattern in options.pop("expected_warnings", ()):
        warnings.filterwarnings("default", pattern, cairn.StoreWarning)
    module, _, function = job.partition(".")
    try:
        run = getattr(importlib.import_module(f"jobs.{module}"), function or "train")
        result.write_bytes(pickle.dumps(run(folder, **options)))
        status = 0
    except SystemExit as ending:
        status = ending.code
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def nodes(root, ranks):
    """A private folder for each rank."""
    return [root / f"node{rank}" for rank in range(ranks)]


def launch(job, folders, *, ending=0, **options):
    """Run jobs/JOB.py with a rank for each output folder. All must end with the status `ending`.
    Returns what rank 0 does."""
    ranks = len(folders)
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    shared |= {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks, "GROUP_RANK": 0}
    shared |= {"TORCHELASTIC_RUN_ID": "test"}
    with tempfile.TemporaryDirectory() as scratch:
        processes = []
        for rank, folder in enumerate(folders):
            environment = {**shared, "RANK": rank, "LOCAL_RANK": rank}
            environment = {name: str(value) for name, value in environment.items()}
            arguments = job, environment, folder, options, Path(scratch, str(rank))
            processes.append(_processes.Process(target=_rank_main, args=arguments))
            processes[-1].start()
        deadline = time.monotonic() + DEADLINE
        while time.monotonic() < deadline:
            codes = [process.exitcode for process in processes]
            if None not in codes or not set(codes) <= {None, ending}:
                break
            time.sleep(0.02)
        for process in processes:
            process.kill()
            process.join()
        assert codes == [ending] * ranks, f"exit codes {codes}; see the captured stderr"
        return pickle.loads(Path(scratch, "0").read_bytes()) if ending == 0 else None


def differing(found, expected):
    """The names of the tensors whose dtypes or bits differ."""
    assert found.keys() == expected.keys()
    assert expected

    def bits(tensor):
        return tensor.dtype, tensor.shape, tensor.contiguous().view(-1).view(torch.uint8).tolist()

    return [name for name in expected if bits(found[name]) != bits(expected[name])]


def history(*folders):
    """The versions of the store in these output folders, oldest first."""
    first, *others = (folder / "_cairn" for folder in folders)
    with cairn.Store(first, directories=others) as store:
        return store.history(all=True)[::-1]


def kept(*folders):
    """The iterations that have data."""
    return [version.iteration for version in history(*folders) if version.has_data]
