"""Memories over time: a row of bars that ends today, and a table of months."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta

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
    of_bar: dict[int, list[date]] = defaultdict(list)
    for day in days:
        of_bar[(day.toordinal() - start) // length].append(day)
    bars = []
    for number in range(BARS):
        first, own = date.fromordinal(start + number * length), of_bar[number]
        bars.append(Bar(first, first + timedelta(length - 1), sum(map(days.__getitem__, own)), max(own, default=None)))
    peak = max(bar.count for bar in bars)
    return Chart(_UNITS[length], bars, peak) if peak else None


def months_by_year(days: Mapping[date, int]) -> dict[int, list[int]]:
    """The counts of the twelve months of each year that has a memory, the latest year first."""
    years: dict[int, list[int]] = defaultdict(lambda: [0] * 12)
    for day, count in days.items():
        years[day.year][day.month - 1] += count
    return dict(sorted(years.items(), reverse=True))
