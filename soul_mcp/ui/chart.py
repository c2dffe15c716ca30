"""Memories over time: a row of bars that ends today, and a table of months."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

BARS = 60
# How many days one bar may cover, and the name of that period. The chart uses the shortest period with which its bars
# reach back to the oldest memory, or the longest period if none does.
_UNITS = {1: "day", 7: "week", 28: "four weeks", 91: "quarter"}


@dataclass(frozen=True)
class Bar:
    first_day: date
    last_day: date
    count: int
    # The latest of its days that has a memory.
    newest: date | None


@dataclass(frozen=True)
class Chart:
    unit: str
    bars: list[Bar]
    peak: int


def chart(days: Mapping[date, int], today: date) -> Chart | None:
    """None if no bar would have a memory."""
    age = (today - min(days, default=today)).days
    length = next((length for length in _UNITS if age < length * BARS), max(_UNITS))
    start = today.toordinal() - length * BARS + 1
    counts: Counter[int] = Counter()
    for day, count in days.items():
        counts[(day.toordinal() - start) // length] += count
    newest = {(day.toordinal() - start) // length: day for day in sorted(days)}
    bars = []
    for number in range(BARS):
        first = start + number * length
        bars.append(
            Bar(date.fromordinal(first), date.fromordinal(first + length - 1), counts[number], newest.get(number))
        )
    peak = max(bar.count for bar in bars)
    return Chart(_UNITS[length], bars, peak) if peak else None


def months_by_year(days: Mapping[date, int]) -> dict[int, list[int]]:
    """The counts of the twelve months of each year that has a memory, the latest year first."""
    years = {year: [0] * 12 for year in sorted({day.year for day in days}, reverse=True)}
    for day, count in days.items():
        years[day.year][day.month - 1] += count
    return years
