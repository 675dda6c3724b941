"""Timing contenders in turn."""

import gc
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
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
    cpu_seconds: Samples = field(default_factory=dict)
    """The CPU time of all threads, in each round of the last `interleave`."""

    def interleave(self, trials: Mapping[str, Trial], each_round: Action = nothing) -> Samples:
        """Seconds by name. Every round runs every trial, and starts with another one."""
        names = list(trials)
        samples: Samples = {name: [] for name in names}
        self.cpu_seconds.clear()
        for number in range(-self.warm_up, self.count):
            each_round()
            first = number % len(names)
            for name in names[first:] + names[:first]:
                seconds, cpu_seconds = self._time(trials[name])
                if number >= 0:
                    samples[name].append(seconds)
                    self.cpu_seconds.setdefault(name, []).append(cpu_seconds)
        return samples

    def _time(self, trial: Trial) -> tuple[float, float]:
        trial.before()
        gc.collect()
        self.settle()
        start, cpu_start = time.perf_counter(), time.process_time()
        trial.run()
        self.settle()
        seconds = time.perf_counter() - start, time.process_time() - cpu_start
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
