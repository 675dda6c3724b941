"""Ranks to run a function on, small models, and exact comparison."""

import argparse
import collections
import dataclasses
import datetime
import io
import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

import cairn

ROOT = Path(__file__).resolve().parents[2]
DEADLINE = 120
FSDP2_RUNS_ON_CPU = hasattr(torch.cpu.Stream, "record_event")
POD_LOADED = "native: iteration 7\n" * 2 + "plugin: iteration 7\n" * 2

# Importing torch takes seconds, so ranks are forked from one server that has done it.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        "pytest",
        "torch._dynamo",
        "torch.distributed.checkpoint.state_dict",
        "torch.distributed.fsdp",
        "torch.distributed.tensor.parallel",
    ]
)


def _rank_main(folder, rank, ranks, backend, function, arguments):
    torch.set_num_threads(1)
    warnings.simplefilter("error", cairn.StoreWarning)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    try:
        dist.init_process_group(
            backend,
            init_method=f"file://{folder}/meeting",
            rank=rank,
            world_size=ranks,
            timeout=datetime.timedelta(seconds=DEADLINE),
        )
        Path(folder, str(rank)).write_bytes(pickle.dumps(function(rank, *arguments)))
        if dist.is_initialized():
            dist.barrier()
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)
    os._exit(0)


def on_ranks(ranks, function, *arguments, backend="gloo"):
    """What function(rank, *arguments) returns in each of `ranks` new processes."""
    with tempfile.TemporaryDirectory() as folder:
        job = [
            _processes.Process(
                target=_rank_main, args=(folder, rank, ranks, backend, function, arguments)
            )
            for rank in range(ranks)
        ]
        for process in job:
            process.start()
        deadline = time.monotonic() + DEADLINE
        while time.monotonic() < deadline:
            codes = [process.exitcode for process in job]
            if any(codes) or None not in codes:
                break
            time.sleep(0.01)
        for process in job:
            process.kill()
            process.join()
        assert codes == [0] * ranks, f"exit codes {codes}; see the captured stderr"
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(ranks)]


def start(*command, **options):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **{"env": environment, **options},
    )


def finish(process, *, check=True, deadline=DEADLINE):
    try:
        output, errors = process.communicate(timeout=deadline)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGTERM)
        raise
    assert not check or process.returncode == 0, output + errors
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def run(*command, check=True, **options):
    return finish(start(*command, **options), check=check)


def torchrun(port, *arguments, python=sys.executable):
    """Start one node's launcher."""
    launcher = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return start(python, *launcher, *arguments)


def two_pods(*arguments, python=sys.executable):
    """What pod.py prints on each of two nodes, given each one's arguments."""
    port, pod = free_port(), Path(__file__).with_name("pod.py")
    nodes = [
        torchrun(port, "--nnodes=2", f"--node-rank={node}", pod, *own, python=python)
        for node, own in enumerate(arguments)
    ]
    return [finish(node).stdout for node in nodes]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(10, 12)
        self.dropout = nn.Dropout(0.2)
        self.down = nn.Linear(12, 10)

    def forward(self, x):
        return x + self.down(self.dropout(self.up(x).relu()))


class Net(nn.Module):
    """Its sizes divide unevenly among 3 and 4 ranks, and its head leaves some ranks no rows."""

    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Linear(10, 2)

    def forward(self, x):
        return self.head(self.blocks(x))


def train(model, optimizer, steps=1, scheduler=None):
    first = next(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(4, 10, dtype=first.dtype, device=first.device)).square().mean().backward()
        optimizer.step()
        if scheduler:
            scheduler.step()


class Holder:
    def __init__(self, state):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


def _contents(tensor):
    """What a tensor that is not dense is made of, and None for one that is."""
    if nn.parameter.is_lazy(tensor):
        return []
    if hasattr(tensor, "__tensor_flatten__") and not hasattr(tensor, "full_tensor"):
        names, context = tensor.__tensor_flatten__()
        return [tensor.shape, context, *(getattr(tensor, name) for name in names)]
    if tensor.is_sparse:
        return [tensor.shape, tensor.is_coalesced(), tensor._indices(), tensor._values()]
    if tensor.layout != torch.strided:
        return [tensor.layout, tensor.values(), tensor.to_dense()]
    if tensor.is_quantized:
        return [tensor.dtype, tensor.qscheme(), tensor.int_repr(), tensor.dequantize()]
    return None


def exactly(thing):
    """Like `frozen`, and also tells apart the types of containers, key orders and strides."""
    if isinstance(thing, torch.Tensor):
        strides = _contents(thing) is None and not thing.is_contiguous() and thing.stride()
        return type(thing).__name__, frozen(thing), strides
    if isinstance(thing, np.ndarray):
        return frozen(thing), thing.flags.c_contiguous
    if isinstance(thing, dict):
        pairs = [(exactly(key), exactly(part)) for key, part in thing.items()]
        return type(thing), getattr(thing, "default_factory", None), pairs
    if isinstance(thing, list | tuple | collections.deque):
        return type(thing), getattr(thing, "maxlen", None), [exactly(part) for part in thing]
    if isinstance(thing, set | frozenset):
        return type(thing), sorted(map(repr, thing))
    if isinstance(thing, io.BytesIO):
        return thing.getvalue(), thing.tell()
    if dataclasses.is_dataclass(thing) or isinstance(thing, argparse.Namespace):
        return type(thing), exactly(vars(thing))
    return exactly(thing.state_dict()) if hasattr(thing, "state_dict") else frozen(thing)


def frozen(thing):
    """A copy that compares equal only to one with the same types and the same bits."""
    if isinstance(thing, torch.Tensor) and (contents := _contents(thing)) is not None:
        return type(thing).__name__, frozen(contents)
    if isinstance(thing, torch.Tensor):
        whole = thing.full_tensor() if hasattr(thing, "full_tensor") else thing
        flat = (
            whole.detach()
            .cpu()
            .resolve_conj()
            .reshape(-1)
            .clone(memory_format=torch.contiguous_format)
        )
        return (
            "tensor",
            str(thing.dtype),
            tuple(thing.shape),
            flat.view(torch.uint8).numpy().tobytes(),
        )
    if isinstance(thing, np.ndarray):
        return "array", str(thing.dtype), thing.shape, thing.tobytes()
    if hasattr(thing, "state_dict"):
        return frozen(thing.state_dict())
    if isinstance(thing, dict):
        return {frozen(key): frozen(part) for key, part in thing.items()}
    if isinstance(thing, list | tuple):
        return type(thing).__name__, *map(frozen, thing)
    return type(thing).__name__, repr(thing)


def files(folder):
    return {path for path in Path(folder).rglob("*") if path.is_file()}


def flip_bit(paths, content):
    """Damage the one place among the files where the bytes of the tensor `content` start."""
    wanted = content.numpy().tobytes()[:64]
    (path,) = (path for path in paths if wanted in path.read_bytes())
    data = bytearray(path.read_bytes())
    data[data.index(wanted) + 9] ^= 1
    path.write_bytes(data)
