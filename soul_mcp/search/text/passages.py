"""A file as records, and a record as passages."""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from soul_mcp import limits
from soul_mcp.search.text import cues
from soul_mcp.search.text.dates import note_date
from soul_mcp.store import entries, layout
from soul_mcp.store.entries import Entry
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import decode, front_matter

ENTRY, NOTE, JOURNAL = range(3)

PASSAGE_CHARS = 800
_SHORTEST = 500
_BREAKS = [re.compile(pattern) for pattern in (r"\n(?=#)", r"\n\n", r"\n|[.!?]\s|[。！？]", r"\s")]
_INLINE_TAG = re.compile(r"(?<!\S)#([^\W\d][\w/-]*)")
_DATED_HEADING = re.compile(rb"^##[ \t]+\d{4}-\d\d-\d\d", re.M)
_STARTERS = {text.strip() for text in layout.STARTERS.values()}


@dataclass(frozen=True, slots=True)
class Record:
    """What one hit stands for. `label` holds words that describe it without being in its text."""

    entry: Entry
    kind: int
    label: str = ""


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


def name_key(name: str) -> int:
    """A speaker's or project's name as a number that a float holds exactly; 0 for none."""
    return digest(name.encode()) & (1 << 52) - 1 if name else 0


def block_key(block: bytes) -> int:
    return digest(block.strip().replace(b"\r\n", b"\n"))


def blocks(path: str, data: bytes, holds_entries: bool) -> Iterator[tuple[int, Callable[[], Record | None]]]:
    """Each block's key and the means to parse it, so that a known block need not be. Parsing may raise NotText."""
    journal = layout.split_project(path)[1].startswith("journal/")
    if holds_entries or (not journal and _DATED_HEADING.search(data)):
        if b"\0" in data[:4] or not holds_entries:
            decode(data, path)
        for start, end in entries.spans(data):
            block = data[start:end]
            yield block_key(block), partial(entry_record, path, block, holds_entries)
    else:
        yield digest(data), partial(_note_record, path, data, journal)


def entry_record(path: str, block: bytes, holds_entries: bool = True) -> Record | None:
    entry = entries.parse_block(block, path)
    if entry is None:
        return None
    if not holds_entries:
        return Record(_masked(entry), NOTE, _title(path))
    return Record(_masked(entry), ENTRY, cues.implied(entry.text))


def _note_record(path: str, data: bytes, journal: bool) -> Record | None:
    text = decode(data, path)
    fields, body = front_matter(text.partition(layout.JOURNAL_SELF)[0] if journal else text)
    said = {key: value if isinstance(value, str) else ", ".join(value) for key, value in fields.items()}
    about = " ".join(said.get(key, "") for key in ("title", "name", "description", "aliases", "summary")).strip()
    body = body.strip() or about
    if body in _STARTERS:
        return None
    when = note_date(path, fields)
    inline = _INLINE_TAG.findall(re.sub(r"(?s)```.*?(?:```|\Z)", "", body))
    named = re.findall(r"[^\s,#\[\]]+", said.get("tags", "")) + inline
    tags = tuple(dict.fromkeys(tag[: limits.TAG_CHARS] for tag in named))[: limits.TAGS]
    ours = journal and layout.JOURNAL_SELF in text
    entry = _masked(Entry(entries.stable_id("note", path), body, when, tags))
    return Record(entry, JOURNAL if journal else NOTE, "" if ours else masked(f"{_title(path)} {about}"))


def _masked(entry: Entry) -> Entry:
    text, tags = masked(entry.text), tuple(map(masked, entry.tags))
    return entry if (text, tags) == (entry.text, entry.tags) else replace(entry, text=text, tags=tags)


def _title(path: str) -> str:
    return masked(path.removesuffix("/SKILL.md").rpartition("/")[2].removesuffix(".md"))


def cut(text: str) -> list[str]:
    """Passages that join to `text`. A break is chosen by the words after it, so an edit moves few others."""
    passages, start = [], 0
    while len(text) - start > PASSAGE_CHARS:
        end = start + PASSAGE_CHARS
        for pattern in _BREAKS:
            if breaks := [match.end() for match in pattern.finditer(text, start + _SHORTEST, end)]:
                end = min(breaks, key=lambda at: zlib.crc32(text[at : at + 32].encode()))
                break
        passages.append(text[start:end])
        start = end
    return [*passages, text[start:]]
