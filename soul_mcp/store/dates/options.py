"""A date or time that a caller gives. "Friday" is the last one for `parse_when`, and the next for `parse_ahead`."""

import contextlib
import re
from datetime import date, datetime, time, timedelta

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.dates.phrases import COUNTS, WEEKDAYS, days_named
from soul_mcp.store.dates.written import TIME, WEEKDAY, date_at_start, localize, parse_day_or_time, with_time

_LONGEST = 100
_SPAN = (
    rf"(?P<count>\d{{1,5}}|an|{'|'.join(COUNTS)}) ?"
    r"(?P<unit>min(?:ute)?|h(?:r|our)?|d(?:ay)?|w(?:k|eek)?|mo(?:nth)?|y(?:r|ear)?)s?"
)
_UNITS = ("minutes", "hours", "days", "weeks", "months", "years")
_DAYS_ON = {"today": 0, "tonight": 0, "tomorrow": 1, "day after tomorrow": 2}
# The start of a day or time that cannot be meant as a past one.
_ONLY_AHEAD = r"in \w+ |tomorrow|day after|next (?!week|month|year)"
# Enough to reach a 29 February in either direction.
_YEARS = 9


def parse_when(text: str, field: str, end: bool = False) -> datetime:
    """The first moment that `text` names, or with `end` its last. `field` names the option in an error.

    It may be a date with or without a time, a month or a year, a phrase such as "yesterday", or an age such as "7d".
    """
    text = " ".join(text.split())
    now, found = datetime.now(), parse_day_or_time(text)
    if not found and len(text) <= _LONGEST:
        with contextlib.suppress(ValueError, OverflowError):
            plain = text.lower()
            found = _written(text, field) or _age(plain, now) or _phrase(plain, now, end)
            found = found or (_coming(plain, now) if re.match(_ONLY_AHEAD, plain) else None)
    if found:
        return localize(
            found if isinstance(found, datetime) else datetime.combine(found, time.max if end else time.min)
        )
    raise InvalidArgument(
        f"{field} is {text[:60]!r}, which is not a date or time. "
        "Write it like 2026-03-14, 2026-03-14T09:30, 2026-03, yesterday or 7d."
    )


def _written(text: str, field: str) -> date | None:
    found = date_at_start(text)
    if not found or text[found.end :].strip(" .])"):
        return None
    if found.is_ambiguous:
        raise InvalidArgument(
            f"{field} is {text!r}, where day and month could stand either way round. "
            f"Write {found.when:%Y-%m-%d} or {found.other:%Y-%m-%d}."
        )
    return found.when if found.has_time else found.when.date()


def _age(text: str, now: datetime) -> date | None:
    if text == "now":
        return now
    age = re.fullmatch(rf"-?{_SPAN}(?: ago)?", text)
    return _shifted(now, age, -1) if age else None


def _shifted(now: datetime, span: re.Match[str], direction: int) -> date:
    """A span of days or longer units leads to a whole day, so that "7d" takes in all of the day a week ago."""
    from dateutil.relativedelta import relativedelta

    unit = next(unit for unit in _UNITS if unit.startswith(span["unit"].rstrip("rk")))
    count = int(span["count"]) if span["count"].isdigit() else COUNTS.get(span["count"], 1)
    when = now + relativedelta(**{unit: direction * count})  # type: ignore[arg-type]
    return when if unit in ("minutes", "hours") else when.date()


def _phrase(text: str, now: datetime, end: bool) -> date | None:
    if clock := re.search(rf"(?ix) ,?\ (?:at\ )? {TIME} $", text):
        day = _phrase(text[: clock.start()], now, end=False)
        return with_time(datetime.combine(day, time.min), clock) if day else None
    # In a sentence, a bare month, year or weekday needs a word before it to count as a date.
    for phrase in (text, f"in {text}", f"on {text}"):
        named = days_named(phrase, now.date(), range(now.year, now.year - _YEARS, -1))
        whole = [days for days in named if days.phrase == phrase]
        if whole:
            # Without a year, the latest that has begun is meant.
            days = next((days for days in whole if days.first <= now.date()), whole[0])
            return days.last if end else days.first
    return None


def parse_ahead(text: str, field: str, now: datetime | None = None) -> date:
    """A `datetime` if `text` names a time, and else a `date`. A week, month or year stands for its last day."""
    text = " ".join(text.split())
    if found := parse_day_or_time(text):
        return found
    if len(text) <= _LONGEST:
        phrase = re.sub(r"^(?:(?:by|on|until|the) )+", "", text.lower())
        phrase = re.sub(r"\bnoon\b", "12:00", phrase)
        with contextlib.suppress(ValueError, OverflowError):
            if found := _coming(phrase, now or datetime.now()):
                return localize(found) if isinstance(found, datetime) else found
        # What is left names its year, or lies behind us in so many words.
        if date_at_start(text) or re.search(r"\b(?:ago|last|yesterday)\b", phrase):
            when = parse_when(text, field, end=True)
            return when.date() if when.time() == time.max else when
    raise InvalidArgument(
        f"{field} is {text[:60]!r}, which is not a date or time. "
        "Write it like 2026-03-14, 2026-03-14T09:30, friday, tomorrow 9am or in 2 weeks."
    )


def _coming(text: str, now: datetime) -> date | None:
    clock = re.search(rf"(?ix) (?:^|,?\ ) (?:at\ )? {TIME}", text)
    if not clock:
        return _day(text, now)
    rest = f"{text[: clock.start()]} {text[clock.end() :]}".strip(" ,").removeprefix("on ")
    # If that time has passed today, a bare time means tomorrow's and a weekday next week's.
    for start in (now, now + timedelta(1)):
        day = _day(rest or "today", start)
        when = with_time(datetime.combine(day, time.min), clock) if day else None
        if not when or localize(when) >= localize(now) or (rest and not re.fullmatch(WEEKDAY, rest)):
            break
    return when


def _day(text: str, now: datetime) -> date | None:
    from dateutil.relativedelta import relativedelta

    today = now.date()
    if text in _DAYS_ON:
        return today + timedelta(_DAYS_ON[text])
    if named := re.fullmatch(rf"(?:this |(next ))?({WEEKDAY})", text):
        first = today + timedelta(1 if named[1] else 0)
        return first + relativedelta(weekday=[name[:3] for name in WEEKDAYS].index(named[2][:3]))
    if span := re.fullmatch(rf"(?:in |\+)?{_SPAN}(?: from now)?", text):
        return _shifted(now, span, 1)
    if period := re.fullmatch(r"(?:end of (?:the )?)?(?:this |(next ))?(week|month|year)", text):
        day = today + relativedelta(**{f"{period[2]}s": 1 if period[1] else 0})  # type: ignore[arg-type]
        ends = {
            "week": relativedelta(weekday=6),
            "month": relativedelta(day=31),
            "year": relativedelta(month=12, day=31),
        }
        return day + ends[period[2]]
    if date_at_start(text):
        return None
    # What is left is a month, with or without its day or year. A weekday before it says nothing more.
    if "next " in text:
        today += relativedelta(day=31, days=1)
    text = re.sub(rf"^(?:end of |next |{WEEKDAY},? )+", "", text)
    days = days_named(f"in {text}", today, range(today.year, today.year + _YEARS))
    whole = [named for named in days if named.phrase.removeprefix("in ") == text and not named.is_relative]
    return next((named.last for named in whole if named.last >= today), whole[0].last if whole else None)
