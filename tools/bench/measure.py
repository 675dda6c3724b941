"""Timing contenders in turn."""

import gc
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

Action = Callable[[], object]
Samples = dict[str, list[float]]


class UnavailableError(Exception):
    """This machine lacks something that a part needs."""


@dataclass(frozen=True)
class Settings:
    folder: Path
    rounds: int
    scale: float
    growth: int
    gpt2: Path | None
    programs: Path
    mpiexec: str

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


def nothing() -> None:
    pass


@dataclass(frozen=True)
class Trial:
    """Only `run` is timed."""

    run: Action
    before: Action = nothing
    after: Action = nothing


@dataclass(frozen=True)
class Rounds:
    count: int
    warm_up: bool = True
    """Whether a round that does not count comes first."""
    settle: Action = nothing
    """Waits for other ranks or a device, before the clock is read."""

    def interleave(self, trials: Mapping[str, Trial], each_round: Action = nothing) -> Samples:
        """Seconds by name. Every round runs every trial, and starts with another one."""
        names = list(trials)
        samples: Samples = {name: [] for name in names}
        for number in range(-self.warm_up, self.count):
            each_round()
            first = number % len(names)
            for name in names[first:] + names[:first]:
                seconds = self._time(trials[name])
                if number >= 0:
                    samples[name].append(seconds)
        return samples

    def _time(self, trial: Trial) -> float:
        trial.before()
        gc.collect()
        self.settle()
        start = time.perf_counter()
        trial.run()
        self.settle()
        seconds = time.perf_counter() - start
        trial.after()
        return seconds


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise RuntimeError(f"the benchmark is void: {failure}")


def run_program(*command: object) -> Samples:
    """The numbers of a program that prints lines of `name number`."""
    output = subprocess.check_output([str(word) for word in command], text=True)
    samples: Samples = defaultdict(list)
    for line in output.splitlines():
        name, _, number = line.rpartition(" ")
        samples[name].append(float(number))
    return samples
