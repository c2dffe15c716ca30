"""Times as programs write them."""

from datetime import UTC, datetime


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
