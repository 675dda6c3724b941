"""How a rank's bookkeeping grows with the number of directories. See directories.c."""

from collections import defaultdict

from .. import system, tables
from ..measure import Samples, Settings, run_program

GROWTH = 8
SAVES_A_ROUND = 3


def run(settings: Settings) -> None:
    few = settings.scaled(64)
    many = GROWTH * few
    own: dict[int, Samples] = {few: defaultdict(list), many: defaultdict(list)}
    for _ in range(settings.rounds):
        for ranks, samples in own.items():
            with system.memory_folder() as folder:
                program = settings.programs / "bench_directories"
                for task, values in run_program(program, folder, ranks, SAVES_A_ROUND).items():
                    samples[task] += values

    caption = "A rank's CPU time, in memory."
    tables.growth_heading(caption, settings.rounds, f"{few} directories", f"{many} directories")
    for task in own[few]:
        tables.growth_row(task.capitalize(), own[few][task], own[many][task], GROWTH)
