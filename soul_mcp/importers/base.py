"""What a format's reader yields, and helpers for data in which any field may be missing or of another type."""

import contextlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from soul_mcp.store.entries import localize

Record = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Item:
    """A memory to be. `key` tells it from the same words said elsewhere, and is the same in every export."""

    text: str
    key: str
    when: datetime | None = None
    tags: tuple[str, ...] = ()
    # A whole note's first tag is its path, by which a later version replaces it.
    whole_note: bool = False
    # For an entry that is already in our format: its id there, and the ids that it replaces.
    old_id: str = ""
    replaces: tuple[str, ...] = ()
    origin: str = ""


@dataclass(frozen=True, slots=True)
class Skip:
    reason: str
    count: int = 1


def mapping(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def sequence(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def string(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def moment(value: object) -> datetime | None:
    """An ISO time, or seconds or milliseconds since 1970. Exports give UTC; people remember local days."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str) and "-" in value:
            when = localize(datetime.fromisoformat(value.strip()))
            return when if when.utcoffset() else when.astimezone()
        if (seconds := float(value)) > 0:
            return datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC).astimezone()
    return None
