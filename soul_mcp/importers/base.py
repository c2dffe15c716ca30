"""What a format's reader is given and yields, and helpers for data in which any field may be missing or odd."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ClassVar

from soul_mcp.memory.importing import Document, Item
from soul_mcp.store.dates import date_at_start, localize, parse_time

if TYPE_CHECKING:
    from soul_mcp.importers.sources import File

Record = dict[str, Any]

# As seconds this would be after the year 5000, so a larger number counts milliseconds.
_MILLISECONDS_FROM = 1e11


@dataclass(frozen=True, slots=True)
class Skip:
    """Something that is left out. `reason` is a plural noun phrase for the report."""

    reason: str
    count: int = 1


@dataclass(frozen=True, slots=True)
class Workplace:
    """The folder in which a host was working, as that machine spelled it, and its repository's address if known."""

    folder: str
    origin: str = ""


Content = Item | Document | Skip


class Reader:
    """Reads the records of one format in one JSON file. Each format has a subclass in formats/."""

    format: ClassVar[str]
    # True if an export can hold the records of several people, which `account` tells apart.
    has_accounts: ClassVar[bool] = False

    def __init__(self, file: "File", names: dict[str, str]) -> None:
        """`names` gives the people and projects of the whole export by their ids."""
        self.file, self.names = file, names
        # Set by the reader of a transcript before it yields anything. It decides the project.
        self.workplace: Workplace | None = None

    @staticmethod
    def recognises(record: Record) -> bool:
        raise NotImplementedError

    @staticmethod
    def account(record: Record, file: "File") -> str:
        return ""

    def read(self, record: Record) -> Iterator[Content]:
        raise NotImplementedError

    def finish(self) -> Iterator[Content]:
        """What was held back until the file's end, because a later record could have changed it."""
        return iter(())


def mapping(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def sequence(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def string(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def moment(value: object) -> datetime | None:
    """Parse a written time, or a number of seconds or milliseconds since 1970.

    A time in UTC is converted to local time, so that it falls on the day that the person remembers.
    """
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str) and not value.strip().replace(".", "", 1).isdecimal():
            when = parse_time(value.strip()) or _written_time(value)
            return when.astimezone() if when and not when.utcoffset() else when
        if (number := float(value)) > 0:
            return datetime.fromtimestamp(number / 1000 if number > _MILLISECONDS_FROM else number, UTC).astimezone()
    return None


def _written_time(text: str) -> datetime | None:
    written = date_at_start(text.strip())
    return localize(written.when) if written and not written.is_ambiguous else None
