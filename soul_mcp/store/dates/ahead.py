"""A date that a caller gives for something still to come, so that "friday" is the next one and not the last."""

import contextlib
import re
from datetime import date, datetime, time, timedelta

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.dates.options import LONGEST, parse_when
from soul_mcp.store.dates.phrases import COUNTS, WEEKDAYS, days_named
from soul_mcp.store.dates.written import TIME, WEEKDAY, date_at_start, localize, parse_day_or_time, with_time

_DAYS_ON = {"today": 0, "tonight": 0, "tomorrow": 1, "day after tomorrow": 2}
_SPAN = (
    rf"(?:in |\+)?(?P<count>\d{{1,5}}|an|{'|'.join(COUNTS)}) ?"
    r"(?P<unit>min(?:ute)?|h(?:r|our)?|d(?:ay)?|w(?:k|eek)?|mo(?:nth)?|y(?:r|ear)?)s?(?: from now)?"
)
_UNITS = ("minutes", "hours", "days", "weeks", "months", "years")
# Enough to reach the next 29 February.
_YEARS_ON = 9


def parse_ahead(text: str, field: str, now: datetime | None = None) -> date:
    """A `datetime` if `text` names a time, and else a `date`. A week, month or year stands for its last day."""
    text = " ".join(text.split())
    if found := parse_day_or_time(text):
        return found
    if len(text) <= LONGEST:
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
    if span := re.fullmatch(_SPAN, text):
        unit = next(unit for unit in _UNITS if unit.startswith(span["unit"].rstrip("rk")))
        count = int(span["count"]) if span["count"].isdigit() else COUNTS.get(span["count"], 1)
        when = now + relativedelta(**{unit: count})  # type: ignore[arg-type]
        return when.replace(second=0, microsecond=0) if unit in ("minutes", "hours") else when.date()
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
    days = days_named(f"in {text}", today, range(today.year, today.year + _YEARS_ON))
    whole = [named for named in days if named.phrase.removeprefix("in ") == text and not named.is_relative]
    return next((named.last for named in whole if named.last >= today), whole[0].last if whole else None)
