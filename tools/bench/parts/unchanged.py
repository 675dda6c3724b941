"""Saves in which under 1% of the state has changed. By default Cairn reads the parent version back
from the disk, to compare it."""

from functools import partial

from .. import tables, trials, workload
from ..contenders import Cairn, Contender, Dcp
from ..measure import Rounds, Settings, Trial


def run(settings: Settings) -> None:
    state = workload.gpt2_with_adam(settings.scale)
    cairn = Cairn(settings.folder / "cairn")
    by_hashes = Cairn(settings.folder / "hashes", reuse="hashes")
    contenders: dict[str, Contender] = {
        "Cairn": cairn,
        "DCP": Dcp(settings.folder / "dcp"),
        'Cairn with `reuse="hashes"`': by_hashes,
    }
    saves = {
        name: Trial(partial(contender.save, state), after=partial(trials.tidy, contender))
        for name, contender in contenders.items()
    }
    change = partial(workload.change, workload.small_part(state))
    samples = Rounds(settings.rounds).interleave(saves, change)
    tables.speed_heading(workload.describe(state), settings.rounds)
    tables.speed_rows("Save with under 1% changed", samples, {"DCP": 2.5})

    cairn.load(loaded := workload.blank_like(state))
    workload.check(loaded, state)
    cairn.store.close()
    by_hashes.store.close()
