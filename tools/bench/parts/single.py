"""Saves, loads and stalls in one process, through the Python package."""

import ctypes
import os
from functools import partial

from .. import system, tables, trials, workload
from ..contenders import Cairn, Contender, Dcp, Disk, Safetensors
from ..measure import Rounds, Samples, Settings, Trial
from ..workload import State


def _memcpy(target: State, source: State) -> None:
    for name, tensor in source.items():
        ctypes.memmove(target[name].data_ptr(), tensor.data_ptr(), tensor.nbytes)


def _time_stalls(rounds: Rounds, cairn: Cairn, dcp: Dcp, state: State) -> Samples:
    staging = workload.blank_like(state)
    stalls = {
        "Cairn": trials.stall(cairn, state),
        "limit": Trial(partial(_memcpy, staging, state)),
        "limit, all cores": Trial(partial(workload.copy, staging, state)),
        "DCP": trials.stall(dcp, state),
    }
    return rounds.interleave(stalls, partial(workload.change, state))


def _time_small_changes(rounds: Rounds, cairn: Cairn, dcp: Dcp, state: State) -> Samples:
    """Cairn reads back the parent's chunks to compare them, so it matters where they are."""
    cold = Cairn(cairn.folder.with_name("cold"))
    cold.save(state)

    def drop_parent() -> None:
        cold.reopen()
        system.drop_cache(cold.folder)

    saves = {
        name: Trial(partial(contender.save, state), prepare, partial(trials.tidy, contender))
        for name, contender, prepare in (
            ("Cairn", cairn, partial(system.fill_cache, cairn.folder)),
            ("Cairn, parent not cached", cold, drop_parent),
            ("DCP", dcp, os.sync),
        )
    }
    samples = rounds.interleave(saves, partial(workload.change, workload.small_part(state)))
    cold.store.close()

    loaded = workload.blank_like(state)
    cairn.load(loaded)
    workload.check(loaded, state)
    return samples


def run(settings: Settings) -> None:
    state = workload.gpt2_with_adam(settings.scale)
    rounds, folder = Rounds(settings.rounds), settings.folder
    cairn, dcp = Cairn(folder / "cairn"), Dcp(folder / "dcp")
    peers: dict[str, Contender] = {"DCP": dcp, "safetensors": Safetensors(folder / "safetensors")}
    everyone = {"Cairn": cairn, "limit": Disk(folder / "disk"), **peers}
    tables.speed_heading(
        f"{workload.describe(state)} The limits, on one thread unless stated, are `write` with "
        "overlapped writeback and `fsync`, `read`, and `memcpy` into reused memory.",
        settings.rounds,
    )
    tables.speed_rows(
        "Durable save",
        trials.time_saves(rounds, everyone, state),
        {"limit": 0.85, "DCP": 1.8, "safetensors": 1.3},
    )

    everyone["limit, all cores"] = Disk(folder / "threads", readers=len(os.sched_getaffinity(0)))
    everyone["limit, all cores"].save(state)
    tables.speed_rows(
        "Cold load, over three times the rounds",  # They are short, and vary most.
        trials.time_loads(Rounds(3 * settings.rounds), everyone, state, cold=True),
        {"limit": 0.85, "DCP": 2.5},
    )
    tables.speed_rows(
        "Warm load into existing tensors",
        trials.time_loads(rounds, {"Cairn": cairn, **peers}, state, cold=False),
        {"DCP": 4, "safetensors": 0.8},
    )
    tables.speed_rows(
        "Stall of an asynchronous save",
        _time_stalls(rounds, cairn, dcp, state),
        {"limit": 0.8, "DCP": 4},
    )
    tables.speed_rows(
        "Save with under 1% changed", _time_small_changes(rounds, cairn, dcp, state), {"DCP": 8}
    )
    cairn.store.close()
