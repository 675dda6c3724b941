"""How the cost of a small save, and of each query, grows with the number of versions."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import cairn

from .. import tables
from ..measure import Rounds, Settings, Trial

_iterations = itertools.count(1)


def _save(store: cairn.Store) -> None:
    iteration = next(_iterations)
    state = {"weight": torch.full((256,), float(iteration)), "step": iteration}
    store.save(iteration, state, metrics={"loss": 1 + iteration * 7919 % 1000 / 1000})


def _reopen(path: Path) -> None:
    cairn.Store(path).close()


TASKS: dict[str, Callable[[cairn.Store], object]] = {
    "Small save": _save,
    "The whole log": lambda store: store.history(),
    "List `min:loss`": lambda store: store.inspect("min:loss"),
    "First bad version": lambda store: store.first_bad(),
    "One tensor through time": lambda store: store.trace("weight"),
}


def _grow(paths: dict[int, Path]) -> None:
    """Make a store of each length. It grows in memory, where its many syncs are free."""
    with (
        tempfile.TemporaryDirectory(
            dir="/dev/shm" if Path("/dev/shm").is_dir() else None
        ) as folder,
        cairn.Store(folder) as store,
    ):
        for count in range(1, max(paths) + 1):
            _save(store)
            if count in paths:
                shutil.copytree(folder, paths[count])
    os.sync()


def run(settings: Settings) -> None:
    short = settings.scaled(1000)
    paths = {count: settings.folder / str(count) for count in (short, 10 * short)}
    _grow(paths)
    labels = {f"{count:,} versions": path for count, path in paths.items()}
    stores = {label: cairn.Store(path) for label, path in labels.items()}
    rounds = Rounds(settings.rounds)
    few, many = labels
    tables.growth_heading("No version is pruned.", settings.rounds, few, many)
    samples = rounds.interleave(
        {label: Trial(partial(_reopen, path)) for label, path in labels.items()}
    )
    tables.growth_row("Open", samples[few], samples[many], 12)
    for task, action in TASKS.items():
        samples = rounds.interleave(
            {label: Trial(partial(action, store)) for label, store in stores.items()}
        )
        tables.growth_row(task, samples[few], samples[many], 12)
    for store in stores.values():
        store.close()
