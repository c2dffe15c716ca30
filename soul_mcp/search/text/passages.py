"""A file as records, and a record as passages."""

import contextlib
import hashlib
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path

from soul_mcp.exceptions import NotText
from soul_mcp.search.text import cues
from soul_mcp.store import entries, layout, markdown
from soul_mcp.store.dates import localize
from soul_mcp.store.entries import Entry
from soul_mcp.store.entry_files import EntryFiles
from soul_mcp.store.markdown import Note
from soul_mcp.store.migration import migrated
from soul_mcp.store.outside import EditLog
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import decode

# The kinds of record. JOURNAL is a molt's summary.
ENTRY, NOTE, JOURNAL = range(3)

PASSAGE_CHARS = 800
_SHORTEST_PASSAGE = 500
# Where a passage may end, best first: before a heading, after a paragraph, after a line or sentence, after a word.
_BREAKS = [re.compile(pattern) for pattern in (r"\n(?=#)", r"\n\n", r"\n|[.!?]\s|[。！？]", r"\s")]
# The end of a date such as 03/04/2025. A note without one need not be parsed again to see if its date is in doubt.
_YEAR_LAST = re.compile(rb"[._/-] ?\d\d?[._/-] ?(?:19|20)\d\d|/\d\d?/\d\d")
_CHARS_AFTER_BREAK = 32
_EXACT_FLOAT_BITS = 52
_STARTERS = {text.strip() for text in layout.STARTERS.values()}
# The chat formats that were imported before turns had a conversation key.
_EARLY_CHAT_FORMATS = ("chatgpt", "claude", "claude-code")


@dataclass(frozen=True, slots=True)
class Record:
    """What one hit stands for. `label` holds words that describe it without being in its text."""

    entry: Entry
    kind: int
    label: str = ""


# A key that changes when the block's record would, and a function that parses the block. That may raise NotText.
Block = tuple[int, Callable[[], Record | None]]


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


@lru_cache(1024)
def name_key(name: str) -> int:
    """A speaker's or project's name as a number that a float holds exactly; 0 for none."""
    return digest(name.encode()) % 2**_EXACT_FLOAT_BITS if name else 0


def block_key(block: bytes) -> int:
    return digest(block.strip().replace(b"\r\n", b"\n"))


def blocks(path: str, data: bytes, holds_entries: bool, root: Path | None = None) -> Iterator[Block]:
    """The blocks of a file, not yet parsed, so that one the index knows need not be. Raises NotText.

    With the home's `root`, the notes beside this one can settle a date such as 03.04.2025.
    """
    if holds_entries:
        # A file in UTF-16 has no heading that we could find, so its fault is raised here.
        if b"\0" in data[:4]:
            decode(data, path)
        if root and not layout.is_import(path) and not EditLog((root / path).resolve()).exists():
            data = migrated(EntryFiles(root), path, data)
        yield from _sections(data, partial(_entry_record, path))
        return
    note = _read_note(path, data)
    when = localize(note.date.read(_day_first(path, note, root))) if note.date else None
    if not layout.is_molt(path) and (sections := markdown.as_sections(note.text)):
        yield from _sections(sections, partial(_section_record, path, when, note.tags), f"{when} {note.tags}")
    else:
        yield digest(data + str(when).encode()), partial(_note_record, path, note, when)


def date_problem(path: str, data: bytes, holds_entries: bool, root: Path | None = None) -> str | None:
    """A message if the file has a date whose day and month could stand either way round, and nothing settles it."""
    parts = []
    if holds_entries:
        parts = [data[start:end] for start, end in entries.segments(data)]
    elif _YEAR_LAST.search(path.encode() + data):
        with contextlib.suppress(NotText):
            note = _read_note(path, data)
            if note.date and note.date.is_ambiguous and _day_first(path, note, root) is None:
                return markdown.describe_doubt(note.date)
            parts = [markdown.as_sections(note.text) or b""]
    for part in parts:
        if in_doubt := entries.day_order(part)[1]:
            return markdown.describe_doubt(in_doubt)
    return None


def _read_note(path: str, data: bytes) -> Note:
    # The identity and Pad of an earlier time are not searched, also in a copy of a molt's file.
    text = decode(data, path).partition(f"\n{layout.JOURNAL_SELF}")[0]
    return markdown.read_note(path, text)


def _day_first(path: str, note: Note, root: Path | None) -> bool | None:
    if root and note.date and note.date.is_ambiguous:
        with contextlib.suppress(OSError):
            return markdown.folder_day_order((root / path).parent)
    return None


def _sections(data: bytes, parse: Callable[[bytes, bool | None], Record | None], context: str = "") -> Iterator[Block]:
    """`context` is whatever else the records depend on."""
    day_first, _ = entries.day_order(data)
    for start, end in entries.spans(data):
        block = data[start:end]
        date = entries.heading_date(block) if day_first is not None else None
        suffix = context + (str(day_first) if date and date.is_ambiguous else "")
        yield block_key(block.rstrip() + suffix.encode() if suffix else block), partial(parse, block, day_first)


def _entry_record(path: str, block: bytes, day_first: bool | None) -> Record | None:
    entry = entries.parse_block(block, path, day_first)
    if entry is None:
        return None
    if not entry.conversation and entry.tags and entry.tags[-1] in _EARLY_CHAT_FORMATS and layout.is_import(path):
        entry = _with_guessed_conversation(entry)
    return Record(_masked(entry), ENTRY, cues.implied(entry.text))


def _with_guessed_conversation(turn: Entry) -> Entry:
    """An early import kept only a chat's title, as the first tag. Where that tells too little, the day helps."""
    *titles, source = turn.tags
    title = titles[0] if titles else ""
    is_distinct = source != "claude-code" and title.lower() not in ("", "new chat", "untitled")
    day = "" if is_distinct or not turn.when else str(turn.when.date())
    return replace(turn, conversation=entries.stable_id(source, title, day), title=title, via=turn.via or source)


def _section_record(
    path: str, note_date: datetime | None, note_tags: tuple[str, ...], block: bytes, day_first: bool | None
) -> Record | None:
    entry = entries.parse_block(block, path, day_first)
    if entry is None:
        return None
    tags = markdown.with_inline_tags((*entry.tags, *note_tags), entry.text)
    return Record(_masked(replace(entry, when=entry.when or note_date, tags=tags)), NOTE, _title(path))


def _note_record(path: str, note: Note, when: datetime | None) -> Record | None:
    tags = markdown.with_inline_tags(note.tags, note.body)
    text = note.text or " ".join(f"#{tag}" for tag in tags)
    if text in _STARTERS:
        return None
    entry = _masked(Entry(entries.stable_id("note", path), text, when, tags))
    return Record(entry, JOURNAL) if layout.is_molt(path) else Record(entry, NOTE, _title(path))


def _masked(entry: Entry) -> Entry:
    text, tags, quote = masked(entry.text), tuple(map(masked, entry.tags)), masked(entry.quote)
    note = entry.done_note and masked(entry.done_note)
    if (text, tags, quote, note) == (entry.text, entry.tags, entry.quote, entry.done_note):
        return entry
    return replace(entry, text=text, tags=tags, quote=quote, done_note=note)


def _title(path: str) -> str:
    """A note's file name. A skill is named by its folder."""
    return masked(path.removesuffix("/SKILL.md").rpartition("/")[2].removesuffix(".md"))


def cut(text: str) -> list[str]:
    """Passages that join to `text`. A break is chosen by the words after it, so an edit moves few other breaks."""
    passages, start = [], 0
    while len(text) - start > PASSAGE_CHARS:
        end = start + PASSAGE_CHARS
        for pattern in _BREAKS:
            if breaks := [match.end() for match in pattern.finditer(text, start + _SHORTEST_PASSAGE, end)]:
                end = min(breaks, key=lambda at: zlib.crc32(text[at : at + _CHARS_AFTER_BREAK].encode()))
                break
        passages.append(text[start:end])
        start = end
    return [*passages, text[start:]]
