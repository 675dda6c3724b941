"""The method: what happens before and after each timed save and load."""

import os
from collections.abc import Mapping
from functools import partial

import torch.distributed as dist

from . import system, tables, workload
from .contenders import Cairn, Contender, Dcp
from .measure import Action, Rounds, Samples, Trial, require
from .workload import State


def tidy(contender: Contender) -> None:
    """Delete old checkpoints, and let the disk finish that before the next trial."""
    contender.discard_old()
    os.sync()


def _check_all_was_written(contender: Contender, state: State) -> None:
    if isinstance(contender, Cairn):
        require(contender.stored_bytes() >= workload.size(state), "a save reused chunks")


def save(contender: Contender, state: State) -> Trial:
    def finish() -> None:
        _check_all_was_written(contender, state)
        tidy(contender)

    return Trial(partial(contender.save, state), after=finish)


def time_saves(rounds: Rounds, contenders: Mapping[str, Contender], state: State) -> Samples:
    """Every byte differs from the contender's last save."""
    trials = {name: save(contender, state) for name, contender in contenders.items()}
    return rounds.interleave(trials, partial(workload.change, state))


def stall(contender: Cairn | Dcp, state: State, start: Action | None = None) -> Trial:
    """The time to start an asynchronous save, which then ends before the next trial."""

    def finish() -> None:
        contender.wait()
        _check_all_was_written(contender, state)
        tidy(contender)

    return Trial(start or partial(contender.save_async, state), after=finish)


def load(contender: Contender, target: State, saved: State, *, cold: bool) -> Trial:
    """Into blanked tensors, and checked."""
    reads_before = 0

    def prepare() -> None:
        nonlocal reads_before
        if cold:
            system.drop_cache(contender.folder)
            reads_before = system.disk_reads()
        else:
            system.fill_cache(contender.folder)
        workload.blank(target)

    def check() -> None:
        workload.check(target, saved)
        if cold and not dist.is_initialized():
            read = system.disk_reads() - reads_before
            require(read >= workload.size(saved) * 0.95, "a cold load did not read from a disk")

    return Trial(partial(contender.load, target), prepare, check)


def reachable(targets: Mapping[str, float], samples: Samples) -> dict[str, float]:
    """Leave out a target against a peer if it asks for more than the target against the limit."""
    return {
        name: target
        for name, target in targets.items()
        if name == "limit"
        or tables.ratio(samples[name], samples["limit"]) * targets["limit"] >= target
    }


def time_loads(
    rounds: Rounds, contenders: Mapping[str, Contender], saved: State, *, cold: bool
) -> Samples:
    target = workload.blank_like(saved)
    return rounds.interleave(
        {name: load(contender, target, saved, cold=cold) for name, contender in contenders.items()}
    )
