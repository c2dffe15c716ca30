"""Memories over time, as a fixed number of bars that end today."""

from dataclasses import dataclass
from datetime import date

BARS = 60
# Days to a bar. The first that reaches back to the oldest memory is used, else the last.
_UNITS = {1: "day", 7: "week", 28: "four weeks", 91: "quarter"}


@dataclass(frozen=True)
class Chart:
    """Each bar is its first day and its count."""

    unit: str
    bars: list[tuple[date, int]]
    peak: int


def chart(days: dict[date, int], today: date) -> Chart | None:
    reach = (today - min(days, default=today)).days
    length = next((length for length in _UNITS if reach < length * BARS), max(_UNITS))
    first = today.toordinal() - length * BARS + 1
    counts = [0] * BARS
    for day, count in days.items():
        if 0 <= (at := (day.toordinal() - first) // length) < BARS:
            counts[at] += count
    bars = [(date.fromordinal(first + at * length), count) for at, count in enumerate(counts)]
    return Chart(_UNITS[length], bars, max(counts)) if any(counts) else None
