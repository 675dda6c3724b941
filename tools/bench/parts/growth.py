"""The heap and time of a synchronous save and load, for one model and for many."""

import zlib
from functools import partial

from .. import system, tables, trials, workload
from ..contenders import Cairn
from ..measure import Rounds, Settings, Trial, require
from ..workload import State

MOST_HEAP = 256 << 20
SLACK = 1.2
"""Time may grow this much faster than the state, and still count as in proportion."""


def _checksums(state: State) -> list[int]:
    """There is no room for a second state to compare with."""
    return [zlib.crc32(tensor.numpy().data) for tensor in state.values()]


class _Size:
    """One size of state, and its store."""

    def __init__(self, cairn: Cairn, state: State) -> None:
        self.cairn, self.state = cairn, state
        self._saved: list[int] = []

    def save(self) -> Trial:
        return Trial(partial(self.cairn.save, self.state), self._change, self._after_save)

    def load(self) -> Trial:
        return Trial(partial(self.cairn.load, self.state), self._before_load, self._check)

    def _change(self) -> None:
        workload.change(self.state)
        self.cairn.reopen()

    def _after_save(self) -> None:
        require(self.cairn.stored_bytes() >= workload.size(self.state), "a save reused chunks")
        trials.tidy(self.cairn)
        self._saved = []

    def _before_load(self) -> None:
        self._saved = self._saved or _checksums(self.state)
        workload.blank(self.state)
        self.cairn.reopen()
        system.drop_cache(self.cairn.folder)

    def _check(self) -> None:
        require(_checksums(self.state) == self._saved, "the state was loaded wrong")


def _heap(trial: Trial) -> int:
    trial.before()
    peak = system.peak_heap(trial.run)
    trial.after()
    return peak


def run(settings: Settings) -> None:
    model = workload.gpt2_with_adam(settings.scale)
    models = {
        f"{i}.{name}": tensor.clone()
        for i in range(settings.growth)
        for name, tensor in model.items()
    }
    few, many = (tables.mebibytes(workload.size(state)) for state in (model, models))
    sizes = {
        "few": _Size(Cairn(settings.folder / "one"), model),
        "many": _Size(Cairn(settings.folder / "many"), models),
    }
    tables.growth_heading("Each with a new handle.", settings.rounds, few, many)
    for task, make in (("Durable save", _Size.save), ("Cold load", _Size.load)):
        tasks = {name: make(size) for name, size in sizes.items()}
        # Sampling the heap costs time, so it has the round that warms up.
        heaps = [_heap(trial) for trial in tasks.values()]
        samples = Rounds(settings.rounds, warm_up=False).interleave(tasks)
        tables.growth_row(task, samples["few"], samples["many"], SLACK * settings.growth)
        judged = tables.verdict("at most 256 MiB", met=max(heaps) <= MOST_HEAP)
        tables.row("Its heap beyond the state", *map(tables.mebibytes, heaps), "", judged)
    for size in sizes.values():
        size.cairn.store.close()
