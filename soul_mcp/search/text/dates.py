"""Dates as callers give them, as notes carry them, and as questions name them."""

import calendar
import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.dates import parse_when as parse_when

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_UNITS = {"day": 1, "week": 7, "month": 30, "year": 365}
_MONTH = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_ORDINAL = r"(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_NAMED = re.compile(
    rf"\b(?:(?P<y>{_YEAR})[-/](?P<m>\d\d?)(?:[-/](?P<d>\d\d?))?"
    rf"|(?P<left>\d\d?)[./](?P<right>\d\d?)[./](?P<last>{_YEAR})"
    rf"|(?P<lead>(?:in|of|during|last|this|early|late|mid|since)[ -])?(?:(?P<before>\d\d?){_ORDINAL} (?:of )?)?"
    rf"(?P<month>{_MONTH})\b\.?(?: (?P<after>\d\d?){_ORDINAL}\b)?(?:,? ?(?:of )?(?P<year>{_YEAR}))?"
    rf"|(?:(?P<season>{'|'.join(_SEASONS)}) (?:of )?|in |during )(?P<whole>{_YEAR})(?![-/]\d))(?!\w)"
)
_RELATIVE = re.compile(
    r"\b(?:(?P<day>today|tonight|this (?:morning|afternoon|evening)|(?:day before )?yesterday|last night)"
    rf"|(?:last|on|this) (?P<weekday>{'|'.join(_WEEKDAYS)}|weekend)"
    r"|(?P<which>last|this|past) (?P<period>week|month|year)(?! of)"
    rf"|(?P<within>(?:last|past) )?(?P<count>\d{{1,3}}|a|few|couple of|{'|'.join(_COUNTS)}) "
    r"(?P<unit>day|week|month|year)s?(?(within)| ago))\b"
)
# Also as Logseq, dated folders and Zettelkasten ids spell a day.
DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_./]?(\d\d)[-_./]?(\d\d)(?:\d{4}|\d{6})?(?!\d)")
# People tell of a day's events for some days after it.
_TOLD_WITHIN = 3


@dataclass(frozen=True)
class Period:
    """Day ordinals, ends included. What is dated after `last`, up to `told`, may still be about it."""

    first: int
    last: int
    told: int


def note_date(path: str, fields: Mapping[str, object]) -> datetime | None:
    """The first date, with its time if it has one, in a note's `date`, its name, its `created` or its folders."""
    for place in fields.get("date"), path.rpartition("/")[2], fields.get("created"), path:
        text = DAY.sub(r"\1-\2-\3", str(place))
        if match := re.search(r"(?<!\d)\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:\d\d)?)?(?!\d)", text):
            with contextlib.suppress(InvalidArgument):
                return parse_when(match[0], "date")
    return None


def periods(question: str, today: date, years: range) -> list[Period]:
    """The periods that a question names. A date without a year stands for each of `years`."""
    question, found = question.lower(), []
    for match in _NAMED.finditer(question):
        for first, last in _named(match, years):
            found.append(Period(first.toordinal(), last.toordinal(), last.toordinal() + _TOLD_WITHIN))
    for match in _RELATIVE.finditer(question):
        with contextlib.suppress(OverflowError, ValueError):
            first, last = _relative(match, today)
            found.append(Period(first.toordinal(), last.toordinal(), last.toordinal()))
    return found[:100]


def _named(match: re.Match[str], years: range) -> Iterator[tuple[date, date]]:
    readings: list[tuple[int, int, int]] = []
    if match["whole"]:
        year, month = int(match["whole"]), _SEASONS.get(match["season"], 1)
        end = month + (3 if match["season"] else 12) - 1
        yield date(year, month, 1), date(year + end // 12, end % 12 + 1, 1) - timedelta(1)
    elif match["y"]:
        readings = [(int(match["y"]), int(match["m"]), int(match["d"] or 0))]
    elif match["last"]:
        year, left, right = int(match["last"]), int(match["left"]), int(match["right"])
        readings = [(year, left, right), (year, right, left)]
    # Alone, "may" and "march" are verbs, and "Jan" and "April" are names.
    elif any(match.group("lead", "before", "after", "year")):
        month, day = _MONTHS.index(match["month"][:3]) + 1, int(match["before"] or match["after"] or 0)
        readings = [(year, month, day) for year in ([int(match["year"])] if match["year"] else years)]
    for year, month, day in readings:
        with contextlib.suppress(ValueError):
            yield date(year, month, day or 1), date(year, month, day or calendar.monthrange(year, month)[1])


def _relative(match: re.Match[str], today: date) -> tuple[date, date]:
    if word := match["day"]:
        day = today - timedelta(2 if "before" in word else word in ("yesterday", "last night"))
        return day, day
    if word := match["weekday"]:
        weekday = 5 if word == "weekend" else _WEEKDAYS.index(word)
        day = today - timedelta((today.weekday() - weekday) % 7 or 7 * match[0].startswith("last"))
        return day, day + timedelta(word == "weekend")
    if period := match["period"]:
        if match["which"] == "past":
            return today - timedelta(_UNITS[period]), today
        last = _start(period, today) - timedelta(1) if match["which"] == "last" else today
        return _start(period, last), last
    word, unit = match["count"], _UNITS[match["unit"]]
    vague = {"a": 1, "couple of": 2, "few": 3}
    count = int(word) if word.isdecimal() else vague.get(word) or _COUNTS.index(word) + 1
    day, slack = today - timedelta(count * unit), timedelta(unit if word in ("few", "couple of") else unit // 2)
    return (day, today) if match["within"] else (day - slack, day + slack)


def _start(period: str, day: date) -> date:
    if period == "week":
        return day - timedelta(day.weekday())
    return day.replace(day=1, month=day.month if period == "month" else 1)
