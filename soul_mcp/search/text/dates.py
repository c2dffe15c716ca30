"""The periods of time that a question names."""

from dataclasses import dataclass
from datetime import date
from itertools import islice

from soul_mcp.store.dates import days_named

# People tell of a day's events for some days after it.
_DAYS_UNTIL_TOLD = 3
_MOST_PERIODS = 100


@dataclass(frozen=True)
class Period:
    """Day ordinals, ends included. What is dated after `last`, up to `told`, may still be about it."""

    first: int
    last: int
    told: int


def periods(question: str, today: date, years: range) -> list[Period]:
    """A date without a year stands for each of `years`."""
    found = []
    for days in islice(days_named(question, today, years), _MOST_PERIODS):
        first, last = days.first.toordinal() - days.slack, days.last.toordinal() + days.slack
        found.append(Period(first, last, last if days.is_relative else last + _DAYS_UNTIL_TOLD))
    return found
