"""Two ranks under gloo. They share a directory, as DCP needs, so each byte is stored once."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Shard, distribute_tensor

from .. import tables, trials, workload
from ..contenders import Cairn, Contender, Dcp
from ..measure import Rounds, Settings
from ..workload import State

RANKS = 2


def _shard(state: State, mesh: DeviceMesh, axis: int) -> State:
    return {
        name: distribute_tensor(
            tensor, mesh, [Shard(min(axis, tensor.ndim - 1))], src_data_rank=None
        )
        for name, tensor in state.items()
    }


def _measure(settings: Settings) -> None:
    whole = workload.gpt2_with_adam(settings.scale)
    mesh = DeviceMesh("cpu", list(range(RANKS)))
    rounds = Rounds(settings.rounds, settle=dist.barrier)
    cairn = Cairn(settings.folder / "cairn")
    both: dict[str, Contender] = {"Cairn": cairn, "DCP": Dcp(settings.folder / "dcp")}
    tables.speed_heading(
        f"{workload.describe(whole)} Both ranks share one directory.", settings.rounds
    )
    tables.speed_rows("Replicated save", trials.time_saves(rounds, both, whole))

    rows = {name: tensor.clone() for name, tensor in _shard(whole, mesh, 0).items()}
    tables.speed_rows("Sharded save", trials.time_saves(rounds, both, rows))

    # The rows were changed once in each round.
    if (rounds.count + rounds.warm_up) % 2:
        workload.change(whole)
    columns = _shard(whole, mesh, 1)
    for cache, cold in (("cold", True), ("warm", False)):
        samples = trials.time_loads(rounds, both, columns, cold=cold)
        tables.speed_rows(f"Rows loaded as columns, {cache}", samples)
    cairn.store.close()


def _rank(rank: int, settings: Settings) -> None:
    if rank != 0:
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // RANKS))
    rendezvous = f"file://{settings.folder}/rendezvous"
    dist.init_process_group("gloo", rendezvous, rank=rank, world_size=RANKS)
    _measure(settings)
    dist.destroy_process_group()


def run(settings: Settings) -> None:
    torch.multiprocessing.spawn(_rank, (settings,), RANKS)
