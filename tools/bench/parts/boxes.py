"""One matrix in one process, moved as row shards and as column shards, and as ever more shards."""

import shutil
import subprocess
from functools import partial
from pathlib import Path

import torch

import cairn

from .. import system, tables
from ..measure import Rounds, Samples, Settings, Trial, require

SHARDS = 16
AXES = {"rows": 0, "columns": 1}


def _pieces(matrix: torch.Tensor, axis: int, count: int) -> list[torch.Tensor]:
    return [
        piece.clone(memory_format=torch.contiguous_format) for piece in matrix.chunk(count, axis)
    ]


def _state(pieces: list[torch.Tensor], axis: int, shape: torch.Size) -> dict[str, cairn.Shards]:
    step = pieces[0].shape[axis]
    offsets = [(0, i * step) if axis else (i * step, 0) for i in range(len(pieces))]
    return {"w": cairn.Shards(*map(cairn.Shard, pieces, [shape] * len(pieces), offsets))}


def _save(path: Path, matrix: torch.Tensor, axis: int, count: int) -> Path:
    with cairn.Store(path) as store:
        store.save(1, _state(_pieces(matrix, axis, count), axis, matrix.shape))
    system.fill_cache(path)
    return path


def _load(path: Path, matrix: torch.Tensor, axis: int, count: int) -> Trial:
    pieces = _pieces(matrix, axis, count)
    state = _state(pieces, axis, matrix.shape)

    def load() -> None:
        with cairn.Store(path) as store:
            store.load(state)

    def check() -> None:
        require(torch.equal(torch.cat(pieces, axis), matrix), "the matrix was loaded wrong")

    return Trial(load, lambda: [piece.zero_() for piece in pieces], check)


def _export(settings: Settings, path: Path) -> Trial:
    output = settings.folder / "export"
    command = [settings.programs / "cairn", "export", path, "-o", output / "w.safetensors"]
    run_command = partial(subprocess.run, command, check=True, capture_output=True)
    return Trial(run_command, output.mkdir, partial(shutil.rmtree, output))


def _print_row(task: str, samples: Samples) -> None:
    speed = tables.ratio(samples["rows"], samples["columns"])
    tables.row(task, *(tables.spread(samples[name]) for name in AXES), f"{speed:.2f}x")


def _compare_axes(settings: Settings, rounds: Rounds) -> None:
    matrix = torch.randn(settings.scaled(32768), 4096)
    whole = _save(settings.folder / "whole", matrix, 0, 1)
    saved = {
        name: _save(settings.folder / name, matrix, axis, SHARDS) for name, axis in AXES.items()
    }
    caption = f"{tables.mebibytes(matrix.nbytes)} in {SHARDS} shards, from the page cache."
    tables.heading(caption, "", "Rows", "Columns", "Speed of columns")
    loads = {name: _load(whole, matrix, axis, SHARDS) for name, axis in AXES.items()}
    _print_row("Saved whole, loaded as shards", rounds.interleave(loads))
    loads = {name: _load(path, matrix, 0, 1) for name, path in saved.items()}
    _print_row("Saved as shards, loaded whole", rounds.interleave(loads))
    exports = {name: _export(settings, path) for name, path in saved.items()}
    _print_row("Saved as shards, exported", rounds.interleave(exports))


def _compare_counts(settings: Settings, rounds: Rounds) -> None:
    few = settings.scaled(2000)
    loads = {}
    for count in (few, 10 * few):
        matrix = torch.randn(count, 256)
        path = _save(settings.folder / str(count), matrix, 0, count)
        loads[f"{count:,} shards"] = _load(path, matrix, 0, count)
    samples = rounds.interleave(loads)
    tables.growth_heading("\nOne rank loads as many shards as it saved.", rounds.count, *samples)
    small, large = samples.values()
    tables.growth_row("Warm load", small, large, 12)


def run(settings: Settings) -> None:
    rounds = Rounds(settings.rounds)
    _compare_axes(settings, rounds)
    _compare_counts(settings, rounds)
