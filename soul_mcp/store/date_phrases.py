"""Dates in English words: the days that a phrase such as "last week" names, and a date or time that a caller gives.

"Friday" is the last one for `parse_when` and the next for `parse_ahead`. `parse_event` asks which is meant.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.dates import (
    MONTH,
    ORDINAL,
    TIME,
    WEEKDAY,
    YEAR,
    date_at_start,
    day_of,
    find_dates,
    localize,
    parse_day_or_time,
    with_time,
)

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_VAGUE_COUNTS = {"couple of": 2, "few": 3}
_COUNTS = {"a": 1, **_VAGUE_COUNTS, **{word: number for number, word in enumerate(_NUMBERS, 1)}}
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
    rf"|(?:last|on|this) (?P<weekday>{'|'.join(_WEEKDAYS)}|weekend)"
    r"|(?P<which>last|this|past) (?P<period>week|month|year)(?! of)"
    rf"|(?P<within>(?:last|past) )?(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) "
    r"(?P<unit>day|week|month|year)s?(?(within)| ago))\b"
)
_LONGEST = 100
_SPAN = (
    rf"(?P<count>\d{{1,5}}|an|{'|'.join(_COUNTS)}) ?"
    r"(?P<unit>min(?:ute)?|h(?:r|our)?|d(?:ay)?|w(?:k|eek)?|mo(?:nth)?|y(?:r|ear)?)s?"
)
_UNITS = ("minutes", "hours", "days", "weeks", "months", "years")
_DAYS_ON = {"today": 0, "tonight": 0, "tomorrow": 1, "day after tomorrow": 2}
# The start of a day or time that cannot be meant as a past one.
_ONLY_AHEAD = r"in \w+ |tomorrow|day after|next (?!week|month|year)"
# Enough to reach a 29 February in either direction.
_YEARS = 9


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
        days_back = (today.weekday() - _WEEKDAYS.index("saturday" if is_weekend else match["weekday"])) % 7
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
        first = today - timedelta(unit * (_COUNTS.get(match["count"]) or int(match["count"])))
        last = today if match["within"] else first
        if not match["within"]:
            slack = unit if match["count"] in _VAGUE_COUNTS else unit // 2
    return Days(match[0], first, last, is_relative=True, slack=slack)


def _start_of(period: str, day: date) -> date:
    if period == "week":
        return day - timedelta(day.weekday())
    return day.replace(day=1, month=day.month if period == "month" else 1)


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
    count = int(span["count"]) if span["count"].isdigit() else _COUNTS.get(span["count"], 1)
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
        is_past = re.search(r"\b(?:ago|last|yesterday)\b", phrase)
        with contextlib.suppress(ValueError, OverflowError):
            if not is_past and (found := _coming(phrase, now or datetime.now())):
                return localize(found) if isinstance(found, datetime) else found
        # What is left names its year, or lies behind us in so many words.
        if date_at_start(text) or is_past:
            when = parse_when(text, field, end=True)
            return when.date() if when.time() == time.max else when
    raise InvalidArgument(
        f"{field} is {text[:60]!r}, which is not a date or time. "
        "Write it like 2026-03-14, 2026-03-14T09:30, friday, tomorrow 9am or in 2 weeks."
    )


def parse_event(text: str, field: str) -> datetime:
    """When something happened or will happen. A weekday, or a date without its year, could mean either."""
    when, ahead = parse_when(text, field), None
    if re.search(rf"\b(?:{WEEKDAY}|{MONTH})\b", text.lower()):
        with contextlib.suppress(InvalidArgument):
            ahead = day_of(parse_ahead(text, field))
    if ahead and ahead > day_of(parse_when(text, field, end=True)):
        raise InvalidArgument(f"{field} is {text!r}, which could be past or coming. Write {when:%Y-%m-%d} or {ahead}.")
    return when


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
        return first + relativedelta(weekday=[name[:3] for name in _WEEKDAYS].index(named[2][:3]))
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
