"""Loads into existing tensors in one process, from the disk and from the page cache."""

from .. import limits, tables, trials, workload
from ..contenders import Contender, Dcp, NewCairn, Safetensors
from ..measure import Rounds, Settings


def run(settings: Settings) -> None:
    state = workload.gpt2_with_adam(settings.scale)
    rounds, folder = Rounds(settings.rounds), settings.folder
    contenders: dict[str, Contender] = {
        "Cairn": NewCairn(folder / "cairn"),
        "DCP": Dcp(folder / "dcp"),
        "safetensors": Safetensors(folder / "safetensors"),
    }
    for contender in contenders.values():
        contender.save(state)
    disk = limits.Disk(folder, workload.size(state))
    disk.write()

    target = workload.blank_like(state)
    loads = {name: trials.load(each, target, state, cold=True) for name, each in contenders.items()}
    cold = rounds.interleave({"limit": disk.load(), **loads})
    tables.speed_heading(workload.describe(state), settings.rounds)
    tables.speed_rows("Cold load", cold, trials.reachable({"limit": 0.65, "DCP": 2.2}, cold))
    warm = trials.time_loads(rounds, contenders, state, cold=False)
    tables.speed_rows("Warm load", warm, {"DCP": 4, "safetensors": 1})
