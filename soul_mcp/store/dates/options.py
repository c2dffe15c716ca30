"""A date or time that a caller gives as an option."""

import contextlib
import re
from datetime import date, datetime, time, timedelta

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.dates.phrases import days_named
from soul_mcp.store.dates.written import TIME, date_at_start, localize, parse_time, with_time

LONGEST = 100
_AGE = r"-?(?P<count>\d{1,5}) ?(?P<unit>min(?:ute)?|h(?:r|our)?|d(?:ay)?|w(?:k|eek)?|mo(?:nth)?|y(?:r|ear)?)s?(?: ago)?"
_UNITS = ("minutes", "hours", "days", "weeks", "months", "years")
# Enough to reach the last 29 February.
_YEARS_BACK = 8


def parse_when(text: str, field: str, end: bool = False) -> datetime:
    """The first moment that `text` names, or with `end` its last. `field` names the option in an error.

    It may be a date with or without a time, a month or a year, a phrase such as "yesterday", or an age such as "7d".
    """
    text = " ".join(text.split())
    with contextlib.suppress(ValueError):
        return _edge(date.fromisoformat(text), end)
    if when := parse_time(text):
        return when
    if len(text) <= LONGEST:
        now = datetime.now()
        with contextlib.suppress(ValueError, OverflowError):
            if when := _written(text, field, end) or _age(text.lower(), now, end) or _phrase(text.lower(), now, end):
                return localize(when)
    raise InvalidArgument(
        f"{field} is {text[:60]!r}, which is not a date or time. "
        "Write it like 2026-03-14, 2026-03-14T09:30, 2026-03, yesterday or 7d."
    )


def _edge(day: date, end: bool) -> datetime:
    return localize(datetime.combine(day, time.max if end else time.min))


def _written(text: str, field: str, end: bool) -> datetime | None:
    found = date_at_start(text)
    if not found or text[found.end :].strip(" .])"):
        return None
    if found.is_ambiguous:
        raise InvalidArgument(
            f"{field} is {text!r}, where day and month could stand either way round. "
            f"Write {found.when:%Y-%m-%d} or {found.other:%Y-%m-%d}."
        )
    return found.when if found.has_time else _edge(found.when.date(), end)


def _age(text: str, now: datetime, end: bool) -> datetime | None:
    """An age in days or longer units names a whole day, so that "7d" takes in all of the day a week ago."""
    if text == "now":
        return now
    if not (age := re.fullmatch(_AGE, text)):
        return None
    from dateutil.relativedelta import relativedelta

    unit = next(unit for unit in _UNITS if unit.startswith(age["unit"].rstrip("rk")))
    when = now - relativedelta(**{unit: int(age["count"])})  # type: ignore[arg-type]
    return when if unit in ("minutes", "hours") else _edge(when.date(), end)


def _phrase(text: str, now: datetime, end: bool) -> datetime | None:
    if clock := re.search(rf"(?ix) ,?\ (?:at\ )? {TIME} $", text):
        day = _phrase(text[: clock.start()], now, end=False)
        return day and with_time(day.replace(tzinfo=None), clock)
    if text == "tomorrow":
        return _edge(now.date() + timedelta(1), end)
    # In a sentence, a bare month, year or weekday needs a word before it to count as a date.
    for phrase in (text, f"in {text}", f"on {text}"):
        named = days_named(phrase, now.date(), range(now.year, now.year - _YEARS_BACK, -1))
        whole = [days for days in named if days.phrase == phrase]
        if whole:
            # Without a year, the latest that has begun is meant.
            days = next((days for days in whole if days.first <= now.date()), whole[0])
            return _edge(days.last if end else days.first, end)
    return None
