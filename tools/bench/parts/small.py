"""The cost of a tensor, apart from its bytes."""

import torch

from .. import tables, trials, workload
from ..contenders import Cairn, Contender, Dcp
from ..measure import Rounds, Settings


def run(settings: Settings) -> None:
    state = {f"expert.{i}.weight": torch.randn(256) for i in range(settings.scaled(100_000))}
    rounds = Rounds(settings.rounds, warm_up=False)
    cairn = Cairn(settings.folder / "cairn")
    both: dict[str, Contender] = {"Cairn": cairn, "DCP": Dcp(settings.folder / "dcp")}
    tables.speed_heading(workload.describe(state), settings.rounds)
    tables.speed_rows("Durable save", trials.time_saves(rounds, both, state), {"DCP": 5})
    tables.speed_rows("Warm load", trials.time_loads(rounds, both, state, cold=False), {"DCP": 5})
    cairn.store.close()
