"""Durable saves in one process, each into a new store or folder."""

from .. import limits, system, tables, trials, workload
from ..contenders import Dcp, NewCairn, Safetensors
from ..measure import Rounds, Settings


def run(settings: Settings) -> None:
    state = workload.gpt2_with_adam(settings.scale)
    rounds, folder = Rounds(settings.rounds), settings.folder
    cairn = NewCairn(folder / "cairn")
    samples = rounds.interleave(
        {
            "Cairn": trials.save(cairn, state),
            "limit": limits.Disk(folder, workload.size(state)).save(),
            "DCP": trials.save(Dcp(folder / "dcp"), state),
            "safetensors": trials.save(Safetensors(folder / "safetensors"), state),
        }
    )
    targets = trials.reachable({"limit": 0.8, "DCP": 2.2, "safetensors": 2.2}, samples)
    tables.speed_heading(workload.describe(state), settings.rounds)
    tables.speed_rows("Durable save", samples, targets)
    cpu = {name: rounds.cpu_seconds[name] for name in ("Cairn", "DCP")}
    tables.speed_rows("Its CPU time", cpu, {"DCP": 3})
    cached = tables.mebibytes(system.cached_bytes(cairn.folder))
    print(f"\nCairn's last save left {cached} in the page cache.")
    cairn.load(loaded := workload.blank_like(state))
    workload.check(loaded, state)
