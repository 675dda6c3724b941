"""Results as Markdown tables, each figure beside its target."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median

from .measure import Samples

Unit = Callable[[float], str]


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 0.9995 else f"{value * 1000:.3g} ms"


def mebibytes(value: float) -> str:
    return f"{value / 2**20:,.1f} MiB"


def spread(values: Sequence[float], unit: Unit = seconds) -> str:
    return f"{unit(median(values))} ({unit(min(values))} to {unit(max(values))})"


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """The median of the rounds' ratios, which a slow spell of the machine affects least."""
    return median(a / b for a, b in zip(numerators, denominators, strict=False))


def verdict(target: str, *, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(caption: str, *cells: str) -> None:
    print(f"{caption}\n")
    row(*cells)
    row(*["---"] * len(cells))


def speed_heading(caption: str, rounds: int) -> None:
    heading(f"{caption} Rounds: {rounds}.", "", "", "Median (range)", "Cairn's speed", "Target")


def speed_rows(task: str, samples: Samples, targets: Mapping[str, float] | None = None) -> None:
    """Cairn's time, then each other contender's and how many times as fast Cairn is."""
    row(task, "Cairn", spread(samples["Cairn"]), "", "")
    for name, times in samples.items():
        if name != "Cairn":
            speed = ratio(times, samples["Cairn"])
            target = (targets or {}).get(name)
            judged = verdict(f"{target:g}x", met=speed >= target) if target else ""
            row("", name, spread(times), f"{speed:.2f}x", judged)


def growth_heading(caption: str, rounds: int, small: str, large: str) -> None:
    heading(f"{caption} Medians (range). Rounds: {rounds}.", "", small, large, "Growth", "Target")


def growth_row(
    task: str, small: Sequence[float], large: Sequence[float], most: float, unit: Unit = seconds
) -> None:
    growth = ratio(large, small)
    judged = verdict(f"at most {most:g}x", met=growth <= most)
    row(task, spread(small, unit), spread(large, unit), f"{growth:.1f}x", judged)
