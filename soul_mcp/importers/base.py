"""What a format's reader is given and yields, and helpers for data in which any field may be missing or odd."""

import contextlib
import functools
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from soul_mcp.exceptions import SoulError
from soul_mcp.memory.importing import Document, Imported, Item
from soul_mcp.store import disk
from soul_mcp.store.dates import date_at_start, localize, parse_time
from soul_mcp.store.secrets import masked

if TYPE_CHECKING:
    from soul_mcp.importers.sources import File

Record = dict[str, Any]

_EXAMPLES = 5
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


@dataclass
class Report:
    """`errors` are files that could not be read to their end. `notices` are what the person should check."""

    added: Imported = field(default_factory=Imported)
    skipped: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    errors: list[SoulError] = field(default_factory=list)

    @property
    def imported(self) -> int:
        return self.added.formats.total()

    def skip(self, reason: str, example: str = "", count: int = 1) -> None:
        self.skipped[reason] += count
        if example and len(self.examples.setdefault(reason, [])) < _EXAMPLES:
            self.examples[reason].append(masked(example))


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


@functools.lru_cache(256)
def folder_of_slug(slug: str) -> str:
    """The folder on this machine that has this slug, or the slug itself if there is none.

    A host makes a slug of a path by putting a dash for every character that is no letter or digit.
    """
    drive = re.match(r"-?([A-Za-z])-+(.*)", slug) if os.name == "nt" else None
    top, rest = (Path(f"{drive[1]}:/"), drive[2]) if drive else (Path("/"), slug)
    return str(_find(top, _words(rest)) or slug)


def _find(folder: Path, words: list[str]) -> Path | None:
    if not words:
        return folder
    for name in sorted(disk.names_in(folder)):
        own = _words(name)
        is_next = own and words[: len(own)] == own and os.path.isdir(folder / name)
        if is_next and (found := _find(folder / name, words[len(own) :])):
            return found
    return None


def _words(text: str) -> list[str]:
    return re.findall("[A-Za-z0-9]+", text)
