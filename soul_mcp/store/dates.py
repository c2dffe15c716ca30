"""The one reader of whole dates: in headings, front matter, file names, options, questions and imports.

ISO dates are read by the standard library. dateutil is imported only when another form turns up.
"""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from itertools import pairwise

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
ORDINAL = r"(?:st|nd|rd|th)?"
YEAR = r"(?:19|20)\d\d"

# Hours from UTC. Names that stand for several zones, such as CST and IST, are left out.
_ZONES = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "EST": -5, "EDT": -4, "CET": 1, "CEST": 2, "JST": 9}
WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
_GAP = r"[ ,._/-]{1,3}"
_DAY = rf"""
      (?P<year_first> \d{{4}}-\d\d?-\d\d? | {YEAR} [._/-] \d\d? [._/-] \d\d?
                    | {YEAR} \ ?[年년]\ ? \d\d? \ ?[月월]\ ? \d\d? [日일]? )
    | (?P<compact> {YEAR} [01]\d [0-3]\d ) (?: \d{{4}} | \d{{6}} )?
    | (?P<year_last> \d\d? (?: [_/-] | \.\ ? ) \d\d? (?: [_/-] | \.\ ? ) {YEAR} | \d\d? / \d\d? / \d\d (?!/) )
    | (?<![a-z]) (?P<worded> \d\d? {ORDINAL} (?:{_GAP})? (?:of\ )? {MONTH} (?:{_GAP})? {YEAR}
                           | {MONTH} {_GAP} \d\d? {ORDINAL} {_GAP} {YEAR}
                           | {YEAR} {_GAP} {MONTH} {_GAP} \d\d? {ORDINAL} )
"""
_HALF_OF_DAY = r"[ \u00a0\u202f]? [ap] \.? m \b \.?"
# "10:00-11:00" is a range. It is an offset only after seconds, a space, a T before the time, or the word UTC.
_OFFSET = r"(?: (?: (?<=:\d\d:\d\d) | (?<=\.\d{3}) | (?<=\.\d{6}) | (?<=T\d\d:\d\d) | \ ) - | \ ?\+ ) [01]\d :? [0-5]\d"
TIME = rf"""
    (?P<time> \d\d? : \d\d (?: :\d\d (?:\.\d+)? )? (?:{_HALF_OF_DAY})? | \d\d? (?:\.\d\d)? {_HALF_OF_DAY} )
    (?P<zone> \ ? (?:UTC|GMT) (?: [+-] \d\d? (?: :?\d\d )? )? | Z | {_OFFSET} (?! :\d | {_HALF_OF_DAY} )
            | \ (?-i: {"|".join(_ZONES)} ) )? (?!\w)
"""
_DATE = rf"""(?ix) (?<!\d) (?: (?<![a-z]) {WEEKDAY} [.,]{{0,2}} \ (?:the\ )? )? (?: {_DAY} ) (?!\d)
    (?: (?: ,?\ {WEEKDAY} \b )? (?: T | [ \t,|@(–—-]{{1,4}} (?:at\ )? ) {TIME} )?"""
# Brackets, emphasis or an emoji may stand before the date of a heading.
_DECORATION = r"[\W_]{0,8}"
_REMEMBERED_DAYS = 8192
# No date with its weekday, time and zone is longer.
_LONGEST = 100


@dataclass(frozen=True, slots=True)
class WrittenDate:
    """A date found in a text, between `start` and `end`. `when` has no zone unless the text names one."""

    when: datetime
    start: int
    end: int
    has_time: bool
    # For 03/04/2025 and the like: whether `when` takes the day as first, and the other reading if there is one.
    day_first: bool | None = None
    other: datetime | None = None

    @property
    def is_ambiguous(self) -> bool:
        return self.other is not None and self.other != self.when

    def read(self, day_first: bool | None) -> datetime:
        """The date if the day comes first, or the month. For None, the reading that is usual for its spelling."""
        return self.other if self.other and day_first not in (None, self.day_first) else self.when


def localize(when: datetime) -> datetime:
    """A time without an offset is the machine's local time; UTC where the platform cannot tell."""
    if when.tzinfo:
        return when
    try:
        return when.astimezone()
    except (OSError, OverflowError, ValueError):
        return when.replace(tzinfo=UTC)


def parse_time(text: object) -> datetime | None:
    """None for anything but an ISO date or time."""
    try:
        return localize(datetime.fromisoformat(str(text)))
    except ValueError:
        return None


def parse_day_or_time(text: str) -> date | None:
    """A `date` for an ISO date, a `datetime` for an ISO time, and None for anything else."""
    try:
        return date.fromisoformat(text)
    except ValueError:
        return parse_time(text)


def day_of(when: date) -> date:
    return when.date() if isinstance(when, datetime) else when


def stamp(when: date) -> str:
    """A day, or a time to the minute, in ISO form."""
    return when.isoformat(timespec="minutes") if isinstance(when, datetime) else when.isoformat()


def find_dates(text: str) -> Iterator[WrittenDate]:
    for match in re.finditer(_DATE, text):
        if found := _read(match):
            yield found


def find_date(text: str) -> WrittenDate | None:
    """The first date anywhere in `text`."""
    return next(find_dates(text), None) if _may_hold_date(text) else None


def date_at_start(text: str) -> WrittenDate | None:
    """The date that `text` opens with."""
    found = find_date(text[:_LONGEST])
    return found if found and re.fullmatch(_DECORATION, text[: found.start]) else None


def day_comes_first(neighbours: Iterable[WrittenDate], in_order: bool = False) -> bool | None:
    """How these dates, written by one person, order day and month. None if they do not tell.

    One such as 26/02/2025 tells. If they are `in_order`, so does the only reading that keeps them in order.
    """
    dates = list(neighbours)
    orders = {one.day_first for one in dates if one.day_first is not None and one.other is None}
    if not orders and in_order:
        for is_ordered in (datetime.__le__, datetime.__ge__):
            for day_first in (True, False):
                days = [one.read(day_first).replace(tzinfo=None) for one in dates]
                if all(is_ordered(earlier, later) for earlier, later in pairwise(days)):
                    orders.add(day_first)
    return orders.pop() if len(orders) == 1 else None


def with_time(day: datetime, match: re.Match[str]) -> datetime:
    """`day` at the time of a match of `TIME`. Raises ValueError."""
    from dateutil import parser

    clock = re.sub(r"^(\d\d?)\.", r"\1:", " ".join(match["time"].split()))
    # dateutil reads UTC+2 as POSIX does, with the sign turned round.
    zone = re.sub(r"(?:UTC|GMT)(?=[+-])", "", (match["zone"] or "").strip().upper())
    return parser.parse(f"{clock} {zone}", default=day, tzinfos=_zone)


def _zone(name: str | None, seconds: int | None) -> timezone | None:
    if name in _ZONES:
        return timezone(timedelta(hours=_ZONES[name]))
    return None if seconds is None else timezone(timedelta(seconds=seconds))


def _may_hold_date(text: str) -> bool:
    """Most texts have no date, and need not pay for compiling the pattern."""
    return bool(re.search(r"\d{4}|\d/\d", text))


def _read(match: re.Match[str]) -> WrittenDate | None:
    if match["year_first"]:
        with contextlib.suppress(ValueError):
            return WrittenDate(datetime.fromisoformat(match[0]), match.start(), match.end(), bool(match["time"]))
    day = match["year_first"] or match["compact"] or match["year_last"] or match["worded"]
    readings = _days(day, is_year_last=bool(match["year_last"]))
    if not readings:
        return None
    end, has_time = match.end(), bool(match["time"])
    if has_time:
        try:
            readings = {order: with_time(when, match) for order, when in readings.items()}
        except (ValueError, OverflowError):
            # What looked like a time, such as 25:61, is the start of a title.
            end, has_time = match.start("time"), False
    (day_first, when), *others = readings.items()
    return WrittenDate(when, match.start(), end, has_time, day_first, others[0][1] if others else None)


@functools.lru_cache(_REMEMBERED_DAYS)
def _days(written: str, is_year_last: bool) -> dict[bool | None, datetime]:
    """Each reading of the day, by whether it takes the day as first. The more usual reading comes first."""
    from dateutil import parser

    parts = re.findall(r"\d+|[A-Za-z]{3,}", written)
    orders: tuple[bool | None, ...] = (None,)
    if is_year_last:
        # Slashes are mostly American. With dots or dashes, the day mostly comes first.
        orders = (False, True) if "/" in written else (True, False)
    readings = {}
    for day_first in orders:
        try:
            day = parser.parse(" ".join(parts), dayfirst=bool(day_first))
        except (ValueError, OverflowError):
            continue
        # dateutil swaps day and month by itself where the order that was asked for is impossible.
        is_numbered = len(parts) == 3 and "".join(parts).isdecimal()
        if not is_numbered or day.month == int(parts[0 if day_first is False else 1]):
            readings[day_first] = day
    return readings
