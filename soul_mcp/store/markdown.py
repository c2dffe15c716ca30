"""A note as people write it: its properties, tags, date and dated sections. Search and import both read it so."""

import functools
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from soul_mcp import limits
from soul_mcp.store import disk, entries, layout
from soul_mcp.store.dates import WrittenDate, day_comes_first, find_date
from soul_mcp.store.text import PROSE, front_matter, plain_newlines

_TAG_FIELDS = ("tags", "tag")
_CREATED_FIELDS = ("created", "created_at", "date created", "date_created", "date-created", "creation date")
# These say how an editor shows a note, and nothing about its subject.
_DISPLAY_FIELDS = ("cssclass", "cssclasses", "layout", "private", "publish")
_INLINE_TAG = r"(?<!\S)#([^\W\d][\w/-]*)"
_CODE_BLOCK = r"(?s)```.*?(?:```|\Z)"
_HEADING_WITH_DIGITS = r"(?m)^(#{1,4})[ \t](?=[^\n\d]{0,40}\d)[^\n]*"
# How many notes of a folder are opened, and how far, to learn how its dates are written.
_NEIGHBOURS = 200
_NEIGHBOUR_BYTES = 2048


@dataclass(frozen=True)
class Note:
    """`tags` are those of the front matter. `properties` is the rest of it as lines of text, apart from `date`."""

    properties: str
    body: str
    tags: tuple[str, ...]
    date: WrittenDate | None

    @property
    def text(self) -> str:
        return f"{self.properties}\n\n{self.body}".strip()


def read_note(path: str, text: str) -> Note:
    fields, body = _fields(text)
    date, date_field = _date(path, fields)
    # A molt's fields are our own bookkeeping.
    hidden = (*_TAG_FIELDS, *_DISPLAY_FIELDS, date_field, *(fields if layout.is_molt(path) else ()))
    lines = [f"{name}: {value}" for name, value in fields.items() if value and name not in (*hidden, PROSE)]
    properties = "\n".join([*lines, fields.get(PROSE, "")]).strip()
    tags = re.findall(r"[^\s,#\[\]]+", " ".join(fields.get(name, "") for name in _TAG_FIELDS))
    return Note(properties, body.strip(), tuple(tags), date)


def with_inline_tags(tags: Iterable[str], text: str) -> tuple[str, ...]:
    """These tags and the #tags in `text`, each once and within the limits."""
    inline = re.findall(_INLINE_TAG, re.sub(_CODE_BLOCK, "", text))
    return tuple(dict.fromkeys(tag[: limits.TAG_CHARS] for tag in (*tags, *inline)))[: limits.TAGS]


def _fields(text: str) -> tuple[dict[str, str], str]:
    fields, body = front_matter(text)
    return {name: value if isinstance(value, str) else ", ".join(value) for name, value in fields.items()}, body


def _date(path: str, fields: dict[str, str]) -> tuple[WrittenDate | None, str]:
    """The first date in the note's `date`, its name, its `created` or its folders; and the field that held it."""
    places = [
        ("date", fields.get("date", "")),
        ("", path.rpartition("/")[2]),
        *((name, fields.get(name, "")) for name in _CREATED_FIELDS),
        ("", path),
    ]
    found = [(date, field) for field, text in places if (date := find_date(text))]
    # A note named 2025-04-03 settles its own `date: 03/04/2025`.
    for date, field in found:
        if not date.is_ambiguous and found[0][0].is_ambiguous and _is_reading_of(date, found[0][0]):
            return date, field
    return found[0] if found else (None, "")


def _is_reading_of(date: WrittenDate, ambiguous: WrittenDate) -> bool:
    return date.when.date() in (ambiguous.read(day_first).date() for day_first in (True, False))


def as_sections(text: str) -> bytes | None:
    """A note with dated headings, in the form that `entries` cuts into sections. None for any other note."""
    levels = [found[1] for found in re.finditer(_HEADING_WITH_DIGITS, text) if _is_dated(found[0])]
    if "##" in levels:
        return text.encode()
    # A single dated heading of another level is the note's title, or an aside.
    if len(levels) < 2:
        return None

    def second_level(found: re.Match[str]) -> str:
        return "##" + found[0].lstrip("#") if _is_dated(found[0]) else found[0]

    # Under headings of the first level, those of the second belong to the day.
    text = re.sub(r"(?m)^##(?=[ \t])", "###", text) if "#" in levels else text
    return re.sub(_HEADING_WITH_DIGITS, second_level, text).encode()


def _is_dated(heading: str) -> bool:
    return entries.heading_date(b"##" + heading.lstrip("#").encode()) is not None


def notes_day_order(notes: Iterable[tuple[str, Callable[[int], bytes]]]) -> bool | None:
    """Whether these notes put the day before the month. Each is its name, and a function that reads its first bytes."""
    dates = []
    for number, (name, read_start) in enumerate(notes):
        start = read_start(_NEIGHBOUR_BYTES) if number < _NEIGHBOURS else b""
        fields, _ = _fields(plain_newlines(start.decode("utf-8-sig", "replace")))
        dates += [date for text in (name, *fields.values()) if (date := find_date(text))]
    return day_comes_first(dates)


def folder_day_order(folder: Path) -> bool | None:
    """As `notes_day_order`, for the notes of a folder. It is looked at again only after its list of files changed."""
    return _folder_day_order(folder, disk.signature_of(folder))


@functools.lru_cache(64)
def _folder_day_order(folder: Path, _signature: disk.Signature | None) -> bool | None:
    names = sorted(name for name in os.listdir(folder) if name.lower().endswith(".md"))
    return notes_day_order((name, functools.partial(_start_of, folder / name)) for name in names)


def _start_of(file: Path, size: int) -> bytes:
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return b""
    with file.open("rb") as stream:
        return stream.read(size)


def describe_doubt(date: WrittenDate) -> str:
    return (
        f"A date in it could be {date.when:%Y-%m-%d} or {date.other:%Y-%m-%d}, and is read as the first. "
        "Write it with the year first, or with the month's name."
    )
