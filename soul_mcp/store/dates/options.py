"""A date or time that a caller gives as an option."""

import contextlib
from datetime import date, datetime, time

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.dates.stamps import localize, parse_time


def parse_when(text: str, field: str, end: bool = False) -> datetime:
    """An ISO date or time. With `end`, a bare date is its last moment."""
    text = text.strip()
    with contextlib.suppress(ValueError):
        return localize(datetime.combine(date.fromisoformat(text), time.max if end else time.min))
    if when := parse_time(text):
        return when
    raise InvalidArgument(
        f"{field} is {text[:60]!r}, which is no ISO date or time. Write it like 2026-03-14 or 2026-03-14T09:30."
    )
