"""Keeping every step of a real run as deltas, beside plain saves and XOR with zstd."""

import ctypes
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median

import cairn

from .. import system, tables, trials, workload
from ..contenders import Cairn
from ..measure import Rounds, Samples, Settings, Trial, require
from ..trained_steps import STEPS, Run, bits, trained
from ..workload import State

RATES = (1e-6, 2e-5)
"""The targets are for the first."""
XOR_EVERY = 8

Figures = dict[str, tuple[str, str]]
"""For each line of the table, a figure and its verdict."""


def _xor_with_zstd(before: State, after: State) -> int:
    """The bytes that zstd, at its default level, makes of each byte plane of each tensor's XOR."""
    compress = ctypes.CDLL("libzstd.so.1").ZSTD_compress
    compress.argtypes = (*(ctypes.c_void_p, ctypes.c_size_t) * 2, ctypes.c_int)
    compress.restype = ctypes.c_size_t
    total = 0
    for name, tensor in after.items():
        words = (bits(tensor) ^ bits(before[name])).numpy()
        for plane in words.view("u1").reshape(-1, 2).T.copy():
            room = ctypes.create_string_buffer(2 * len(plane) + 64)
            total += compress(room, len(room), plane.ctypes.data, len(plane), 0)
    return total


def _mean_xor_bytes(run: Run) -> float:
    before = workload.blank_like(run.first)
    sizes = []
    for step, state in enumerate(run.steps()):
        if step % XOR_EVERY == 0:
            workload.copy(before, state)
        elif step % XOR_EVERY == 1:
            sizes.append(_xor_with_zstd(before, state))
    return mean(sizes)


def _folder_bytes(folder: Path) -> int:
    """Without the space that every store sets aside."""
    files = (path for path in folder.rglob("*") if path.name != "cairn.reserve")
    return sum(path.stat().st_size for path in files if path.is_file())


def _time_saves(run: Run, plain: Cairn, delta: Cairn, *, stall: bool) -> Samples:
    """Save every step to both. The first, which has no parent, is not timed."""
    steps = run.steps()
    state: State = {}

    def trial(store: Cairn) -> Trial:
        def finish() -> None:
            store.wait()
            if store is plain:
                store.discard_old()
            os.sync()

        return Trial(partial(store.save_async if stall else store.save, state), after=finish)

    saves = {"plain": trial(plain), "delta": trial(delta)}
    return Rounds(STEPS - 1).interleave(saves, lambda: state.update(next(steps)))


def _follow(run: Run, folder: Path) -> Iterator[tuple[int, int, int]]:
    """For each step, the bytes of its segments, of the whole store, and of a follower's reads."""
    held = workload.blank_like(run.first)
    with cairn.Store(folder, delta=True) as writer, cairn.Store(folder) as reader:
        follower = reader.follow(held, timeout=0)
        for step, state in enumerate(run.steps()):
            stored = writer.save(step, state).stored_bytes
            before = system.bytes_read()
            require(next(follower).iteration == step, "the follower skipped a step")
            read = system.bytes_read() - before
            workload.check(held, state)
            yield stored, _folder_bytes(folder), read


def _at_most(value: float, most: float, detail: str) -> tuple[str, str]:
    return f"{value:.2f}x ({detail})", tables.verdict(f"at most {most:g}x", met=value <= most)


def _against_plain(samples: Samples, most: float) -> tuple[str, str]:
    times = " against ".join(tables.seconds(median(samples[name])) for name in ("delta", "plain"))
    return _at_most(tables.ratio(samples["delta"], samples["plain"]), most, times)


def _sizes(run: Run, folder: Path) -> Figures:
    size = workload.size(run.first)
    stored, total, read = zip(*_follow(run, folder), strict=True)
    # With the table and the catalog's growth.
    step = (total[-1] - total[0]) / (STEPS - 1)
    changed = mean(sum(len(at) for at, _ in each.values()) for each in run.changes) / (size / 2)
    followed = tables.ratio(read[1:], stored[1:])
    return {
        "Weights that change in a step": (f"{changed:.2%}", ""),
        "One step": (f"1/{size / step:.0f}", tables.verdict("1/100", met=step <= size / 100)),
        "One step, as XOR with zstd": (f"1/{size / _mean_xor_bytes(run):.0f}", ""),
        "32 steps, against one copy": _at_most(total[31] / size, 1.5, tables.mebibytes(total[31])),
        "A follower's reads, against the step": _at_most(
            followed, 2, tables.mebibytes(median(read[1:]))
        ),
    }


def _times(run: Run, folder: Path, rounds: int) -> Figures:
    plain, delta = Cairn(folder / "plain"), Cairn(folder / "delta", delta=True)
    saves = _time_saves(run, plain, delta, stall=False)
    *_, last = run.steps()
    loads = trials.time_loads(Rounds(rounds), {"plain": plain, "delta": delta}, last, cold=True)
    stalled = Cairn(folder / "stalled", delta=True)
    stalls = _time_saves(run, plain, stalled, stall=True)
    for each in (plain, delta, stalled):
        each.store.close()
    return {
        "Durable save": _against_plain(saves, 1.5),
        "Stall": _against_plain(stalls, 1.1),
        "Cold load": _against_plain(loads, 2),
    }


def run(settings: Settings) -> None:
    columns = []
    for rate in RATES:
        steps = trained(rate).part(settings.scale)
        folder = settings.folder / str(rate)
        folder.mkdir()
        columns.append(_sizes(steps, folder / "followed") | _times(steps, folder, settings.rounds))
    caption = (
        f"{workload.describe(steps.first)} Times are against a plain store's: medians of "
        f"{STEPS - 1} saves, and of {settings.rounds} loads of the last step."
    )
    tables.heading(caption, "", *(f"Rate {rate:g}" for rate in RATES), f"Target at {RATES[0]:g}")
    for line, (_, verdict) in columns[0].items():
        tables.row(line, *(column[line][0] for column in columns), verdict)
