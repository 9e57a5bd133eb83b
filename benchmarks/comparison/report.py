"""Measurements, and the Markdown tables that show them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Result:
    """What was measured of one contender."""

    name: str
    seconds_to_start: float
    peak_bytes: int = 0
    rates: list[float] = field(default_factory=list)  # One for each round.


def rate(result: Result) -> str:
    return f"{statistics.median(result.rates):,.0f}"


def ratio(ours: Result, other: Result) -> str:
    return ratios(ours.rates, other.rates)


def ratios(ours: Sequence[float], others: Sequence[float]) -> str:
    """Returns the median and the range. Machines drift, so each ratio is of a single round."""
    each = [a / b for a, b in zip(ours, others, strict=True)]
    return f"{statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})"


def costs(result: Result) -> list[str]:
    """Returns the cells for peak memory and for the time to the first answer."""
    return [f"{result.peak_bytes / 1e9:.2f} GB", f"{result.seconds_to_start:.1f} s"]


def section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], note: str) -> str:
    rule = ["---"] + ["---:"] * (len(header) - 1)
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])
    return f"### {title}\n\n{table}\n\n{note}\n"
