"""How the costs of a job and of queries grow with the history. See history.c."""

from .. import system, tables
from ..measure import Settings, run_program

MOST_FILES = 1000
SLACK = 1.2
"""Time may grow this much faster than the answer, and still count as in proportion."""

JOB = {"save": "Save", "open": "Open", "load": "Load"}
FEW_ANSWERS = {
    "newest": "The newest 10 of the log",
    "oldest": "The oldest 10, by iteration",
    "show": "List an old version",
    "bad": "First bad version",
}
ALL_ANSWERS = {"log": "The whole log", "trace": "One tensor through time"}


def run(settings: Settings) -> None:
    short, middle = 100, 1000
    long = max(settings.scaled(100_000), middle)
    with system.memory_folder() as folder:
        program = settings.programs / "bench_history"
        found = run_program(program, folder, short, middle, long, settings.rounds)

    caption = "In memory, with keep-last 2."
    tables.growth_heading(caption, settings.rounds, f"{short:,} saves", f"{long:,} saves")
    for task, name in JOB.items():
        tables.growth_row(name, found[f"short {task}"], found[f"long {task}"], 2)
    files = found["long files"][0]
    judged = tables.verdict(f"under {MOST_FILES:,}", met=files < MOST_FILES)
    tables.row("Files", "", f"{files:,.0f}", "", judged)
    print()
    caption = "Each with an open and a close."
    tables.growth_heading(caption, settings.rounds, f"{middle:,} saves", f"{long:,} saves")
    for tasks, most in ((FEW_ANSWERS, 2), (ALL_ANSWERS, SLACK * long / middle)):
        for task, name in tasks.items():
            tables.growth_row(name, found[f"middle {task}"], found[f"long {task}"], most)
