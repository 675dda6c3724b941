"""State on a GPU. The limit is a bare copy between the device and reused, pinned memory."""

import importlib.util
from functools import partial

import torch

from .. import tables, trials, workload
from ..contenders import Cairn, Contender, FastSafetensors, PinnedDcp, Safetensors
from ..measure import Rounds, Settings, Trial, UnavailableError
from ..workload import State

SCALE = 6
"""GPT-2 with Adam, widened to 8.3 GiB."""


def _checked_stall(cairn: Cairn, state: State, target: State, *, lazy: bool = False) -> Trial:
    """Change the state as soon as that is allowed, and see that the snapshot missed it."""
    trial = trials.stall(cairn, state, partial(cairn.save_async, state, lazy=lazy))
    cairn.store.prepare_save(state)

    def finish() -> None:
        cairn.store.fence()
        workload.change(state)
        trial.after()
        workload.change(state)
        workload.blank(target)
        cairn.load(target)
        workload.check(target, state)

    return Trial(trial.run, after=finish)


def _print_loads(settings: Settings, rounds: Rounds, state: State, pinned: State) -> None:
    folder = settings.folder
    cairn = Cairn(folder / "load")
    contenders: dict[str, Contender] = {"Cairn": cairn, "safetensors": Safetensors(folder / "st")}
    if importlib.util.find_spec("fastsafetensors"):
        contenders["fastsafetensors"] = FastSafetensors(folder / "fast")
    for contender in contenders.values():
        contender.save(state)
    target = workload.blank_like(state)
    loads = {
        name: trials.load(each, target, state, cold=False) for name, each in contenders.items()
    }
    loads["limit"] = Trial(partial(workload.copy, target, pinned))
    targets = {"limit": 0.6, "safetensors": 1, "fastsafetensors": 1}
    tables.speed_rows("Warm load", rounds.interleave(loads), targets)
    cairn.store.close()


def _print_stalls(settings: Settings, rounds: Rounds, state: State, pinned: State) -> None:
    folder, target = settings.folder, workload.blank_like(state)
    on_host, lazy = Cairn(folder / "host"), Cairn(folder / "lazy")
    on_device = Cairn(folder / "device", device_staging_bytes=2 * workload.size(state))
    stalls = {
        "host": _checked_stall(on_host, state, target),
        "device": _checked_stall(on_device, state, target),
        "lazy": _checked_stall(lazy, state, target, lazy=True),
        "limit": Trial(partial(workload.copy, pinned, state)),
        "DCP, pinned stager": trials.stall(PinnedDcp(folder / "dcp"), state),
    }
    samples = rounds.interleave(stalls, partial(workload.change, state))
    peers = {name: samples[name] for name in ("limit", "DCP, pinned stager")}
    for task, name, targets in (
        ("Stall", "host", {"limit": round(1 / 1.1, 2)}),
        ("Stall, with the snapshot on the device", "device", {"limit": 5.0}),
        ("Stall of a lazy save, before its fence", "lazy", {}),
    ):
        tables.speed_rows(task, {"Cairn": samples[name], **peers}, targets)
    for cairn in (on_host, on_device, lazy):
        cairn.store.close()


def run(settings: Settings) -> None:
    if not torch.cuda.is_available():
        raise UnavailableError("torch finds no GPU")
    state = workload.gpt2_with_adam(SCALE * settings.scale, "cuda")
    pinned = {name: torch.empty(tensor.shape, pin_memory=True) for name, tensor in state.items()}
    # Waiting for the whole device, and not the trainer's stream, would end a lazy save's overlap.
    rounds = Rounds(settings.rounds, settle=torch.cuda.current_stream().synchronize)
    tables.speed_heading(
        f"{workload.describe(state)} {torch.cuda.get_device_name()}.", settings.rounds
    )
    _print_loads(settings, rounds, state, pinned)
    _print_stalls(settings, rounds, state, pinned)
