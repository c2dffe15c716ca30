"""The days that an English phrase names: "March 2026", "yesterday", "last week", "three days ago"."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from soul_mcp.store.dates.written import MONTH, ORDINAL, YEAR, find_dates

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_VAGUE_COUNTS = {"couple of": 2, "few": 3}
COUNTS = {"a": 1, **_VAGUE_COUNTS, **{word: number for number, word in enumerate(_NUMBERS, 1)}}
_FIRST_MONTHS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_DAYS_BACK = {"yesterday": 1, "last night": 1, "day before yesterday": 2}

_PART_OF_A_DATE = (
    rf"\b(?:(?P<iso_year>{YEAR})[-/](?P<iso_month>\d\d?)"
    rf"|(?P<lead>(?:in|of|during|last|this|early|late|mid|since)[ -])?(?:(?P<day_before>\d\d?){ORDINAL} (?:of )?)?"
    rf"(?P<month>{MONTH})\b\.?(?: (?P<day_after>\d\d?){ORDINAL}\b)?(?:,? ?(?:of )?(?P<year>{YEAR}))?"
    rf"|(?:(?P<season>{'|'.join(_FIRST_MONTHS)}) (?:of )?|in |during )(?P<whole_year>{YEAR}))(?!\w|[-/]\d)"
)
_FROM_TODAY = (
    r"\b(?:(?P<day>today|tonight|this (?:morning|afternoon|evening)|(?:day before )?yesterday|last night)"
    rf"|(?:last|on|this) (?P<weekday>{'|'.join(WEEKDAYS)}|weekend)"
    r"|(?P<which>last|this|past) (?P<period>week|month|year)(?! of)"
    rf"|(?P<within>(?:last|past) )?(?P<count>\d{{1,3}}|{'|'.join(COUNTS)}) "
    r"(?P<unit>day|week|month|year)s?(?(within)| ago))\b"
)


@dataclass(frozen=True)
class Days:
    """From `first` to `last`, both included. `phrase` is what names them, in lower case."""

    phrase: str
    first: date
    last: date
    is_relative: bool = False
    # "Three weeks ago" may well mean this many days more or fewer.
    slack: int = 0


def days_named(text: str, today: date, years: Sequence[int]) -> Iterator[Days]:
    """Every stretch of days that `text` may name. A date without a year stands for each of `years`."""
    text, rest, position = text.lower(), [], 0
    for written in find_dates(text):
        for when in filter(None, (written.when, written.other)):
            yield Days(text[written.start : written.end], when.date(), when.date())
        rest.append(text[position : written.start])
        position = written.end
    text = "\n".join([*rest, text[position:]])
    for match in re.finditer(_PART_OF_A_DATE, text):
        yield from _calendar_days(match, years)
    for match in re.finditer(_FROM_TODAY, text):
        with contextlib.suppress(OverflowError, ValueError):
            yield _relative_days(match, today)


def _calendar_days(match: re.Match[str], years: Sequence[int]) -> Iterator[Days]:
    day, months = 0, 1
    if match["whole_year"]:
        years, month = [int(match["whole_year"])], _FIRST_MONTHS.get(match["season"], 1)
        months = 3 if match["season"] else 12
    elif match["iso_year"]:
        years, month = [int(match["iso_year"])], int(match["iso_month"])
    elif any(match.group("lead", "day_before", "day_after", "year")):
        years, month = [int(match["year"])] if match["year"] else years, _MONTHS.index(match["month"][:3]) + 1
        day = int(match["day_before"] or match["day_after"] or 0)
    else:
        # Alone, "may" and "march" are verbs, and "Jan" and "April" are names.
        return
    for year in years:
        with contextlib.suppress(ValueError):
            first = date(year, month, day or 1)
            yield Days(match[0], first, first if day else _end_of_months(first, months))


def _end_of_months(first: date, months: int) -> date:
    years_on, month_index = divmod(first.month - 1 + months, 12)
    return date(first.year + years_on, month_index + 1, 1) - timedelta(1)


def _relative_days(match: re.Match[str], today: date) -> Days:
    slack = 0
    if match["day"]:
        first = last = today - timedelta(_DAYS_BACK.get(match["day"], 0))
    elif match["weekday"]:
        is_weekend = match["weekday"] == "weekend"
        days_back = (today.weekday() - WEEKDAYS.index("saturday" if is_weekend else match["weekday"])) % 7
        if days_back == 0 and match[0].startswith("last"):
            days_back = 7
        first = today - timedelta(days_back)
        last = first + timedelta(1) if is_weekend else first
    elif match["which"] == "past":
        first, last = today - timedelta(_DAYS_IN[match["period"]]), today
    elif match["which"]:
        last = _start_of(match["period"], today) - timedelta(1) if match["which"] == "last" else today
        first = _start_of(match["period"], last)
    else:
        unit = _DAYS_IN[match["unit"]]
        first = today - timedelta(unit * (COUNTS.get(match["count"]) or int(match["count"])))
        last = today if match["within"] else first
        if not match["within"]:
            slack = unit if match["count"] in _VAGUE_COUNTS else unit // 2
    return Days(match[0], first, last, is_relative=True, slack=slack)


def _start_of(period: str, day: date) -> date:
    if period == "week":
        return day - timedelta(day.weekday())
    return day.replace(day=1, month=day.month if period == "month" else 1)
