"""Times as programs write them."""

from datetime import UTC, date, datetime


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


def stamp(when: date) -> str:
    """A day, or a time to the minute, in ISO form."""
    return when.isoformat(timespec="minutes") if isinstance(when, datetime) else when.isoformat()
