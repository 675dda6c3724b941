"""How long an asynchronous save keeps the trainer waiting, with the state in host memory."""

from dataclasses import replace
from functools import partial

from .. import limits, tables, trials, workload
from ..contenders import Cairn, Dcp
from ..measure import Rounds, Settings, Trial
from ..workload import State


def _first_stall(cairn: Cairn, state: State, *, prepared: bool) -> Trial:
    def open_anew() -> None:
        cairn.reopen()
        if prepared:
            cairn.store.prepare_save(state)

    return replace(trials.stall(cairn, state), before=open_anew)


def run(settings: Settings) -> None:
    state = workload.gpt2_with_adam(settings.scale)
    folder = settings.folder
    cairn, prepared, unprepared = (Cairn(folder / name) for name in ("cairn", "first", "cold"))
    stalls = {
        "Cairn": trials.stall(cairn, state),
        "limit": limits.memcpy(workload.size(state)),
        "DCP": trials.stall(Dcp(folder / "dcp"), state),
        "Cairn's first, prepared": _first_stall(prepared, state, prepared=True),
        "Cairn's first, not prepared": _first_stall(unprepared, state, prepared=False),
    }
    samples = Rounds(settings.rounds).interleave(stalls, partial(workload.change, state))
    tables.speed_heading(workload.describe(state), settings.rounds)
    tables.speed_rows("Stall", samples, {"limit": 1})
    for each in (cairn, prepared, unprepared):
        each.store.close()
