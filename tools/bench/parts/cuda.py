"""State on a GPU. The limit is a bare copy between the device and reused, pinned memory."""

from functools import partial

import torch

from .. import tables, trials, workload
from ..contenders import Cairn, Contender, Dcp
from ..measure import Action, Rounds, Settings, Trial, UnavailableError
from ..workload import State


def _checked_stall(cairn: Cairn, state: State, target: State, start: Action) -> Trial:
    """Change the state as soon as that is allowed, and see that the snapshot missed it."""
    trial = trials.stall(cairn, state, start)

    def finish() -> None:
        cairn.store.fence()
        workload.change(state)
        trial.after()
        workload.change(state)
        workload.blank(target)
        cairn.load(target)
        workload.check(target, state)

    return Trial(trial.run, after=finish)


def _print_stalls(rounds: Rounds, cairn: Cairn, dcp: Dcp, state: State, pinned: State) -> None:
    target = workload.blank_like(state)
    lazy = Cairn(cairn.folder.with_name("lazy"))
    fenced = Cairn(cairn.folder.with_name("fenced"))

    def start_and_fence() -> None:
        fenced.save_async(state, lazy=True)
        fenced.store.fence()

    stalls = {
        "Cairn": _checked_stall(cairn, state, target, partial(cairn.save_async, state)),
        "lazy": _checked_stall(lazy, state, target, partial(lazy.save_async, state, lazy=True)),
        "fenced": _checked_stall(fenced, state, target, start_and_fence),
        "limit": Trial(partial(workload.copy, pinned, state)),
        "DCP": trials.stall(dcp, state),
    }
    samples = rounds.interleave(stalls, partial(workload.change, state))
    peers = {name: samples[name] for name in ("limit", "DCP")}
    tables.speed_rows("Stall of an asynchronous save", {"Cairn": samples["Cairn"], **peers})
    tables.speed_rows("Stall of a lazy save, before its fence", {"Cairn": samples["lazy"], **peers})
    tables.speed_rows("The same with the fence at once", {"Cairn": samples["fenced"], **peers})
    lazy.store.close()
    fenced.store.close()


def measure(settings: Settings, state: State, pinned: State, settle: Action) -> None:
    rounds = Rounds(settings.rounds, settle=settle)
    cairn, dcp = Cairn(settings.folder / "cairn"), Dcp(settings.folder / "dcp")
    both: dict[str, Contender] = {"Cairn": cairn, "DCP": dcp}
    tables.speed_rows("Durable save", trials.time_saves(rounds, both, state))

    target = workload.blank_like(state)
    workload.copy(pinned, state)
    loads = {name: trials.load(each, target, state, cold=False) for name, each in both.items()}
    loads["limit"] = Trial(partial(workload.copy, target, pinned))
    tables.speed_rows("Warm load into existing tensors", rounds.interleave(loads))
    _print_stalls(rounds, cairn, dcp, state, pinned)
    cairn.store.close()


def run(settings: Settings) -> None:
    if not torch.cuda.is_available():
        raise UnavailableError("torch finds no GPU")
    state = workload.gpt2_with_adam(settings.scale, "cuda")
    pinned = {name: torch.empty(tensor.shape, pin_memory=True) for name, tensor in state.items()}
    tables.speed_heading(
        f"{workload.describe(state)} {torch.cuda.get_device_name()}. The limit is a bare copy "
        "between the device and reused, pinned memory.",
        settings.rounds,
    )
    # Waiting for the whole device, and not the trainer's stream, would end a lazy save's overlap.
    measure(settings, state, pinned, torch.cuda.current_stream().synchronize)
