"""Whether an entry is already in its file."""

import contextlib
import os
import re
from pathlib import Path

from soul_mcp.exceptions import SoulError
from soul_mcp.search import Hit, Search, key_terms, same_words
from soul_mcp.store import blocks, entries
from soul_mcp.store.entries import Entry
from soul_mcp.store.text import read_entry_file, storage_errors

# How many of a text's first words are looked for in the file.
_FIRST_WORDS = 12
# How much of a file's end is read for entries that came after a duplicate.
_TAIL_BYTES = 64 * 1024


def repeats(other: Hit | Entry, entry: Entry) -> bool:
    """Whether the two have the same day, tags and words. Case and punctuation do not count."""
    same_day = (other.when and other.when.date()) == (entry.when and entry.when.date())
    # The same chore can come up twice in a day, or be noted for two dates.
    is_another_task = entry.is_open and bool(other.done or (entry.due and other.due not in (None, entry.due)))
    return (
        same_day and not is_another_task and set(other.tags) == set(entry.tags) and same_words(other.text, entry.text)
    )


def in_file(file: Path, entry: Entry) -> list[Entry]:
    """The file's entries that `entry` may repeat and that nothing in it replaces. For when the index is behind."""
    data = read_entry_file(file)
    words = re.findall(rb"[a-z0-9]+", entry.text.encode().lower())[:_FIRST_WORDS]
    clue = rb"[^a-z0-9]{1,200}".join(words) if words else re.escape(entry.text.strip().split()[0].encode())
    found = (other for match in re.finditer(clue, data.lower()) for other in blocks.near(data, match.start()))
    same = {other.id: other for other in found if repeats(other, entry)}
    return [other for other in same.values() if not _is_replaced(data, other.id)]


def _is_replaced(data: bytes, entry_id: str) -> bool:
    return any(entry_id in other.replaces for other in blocks.holding(data, entry_id.encode()))


def was_changed_since(file: Path, earlier: Hit | Entry, entry: Entry, search: Search | None) -> bool:
    """Whether an entry on the same topic came between the two, as "off" does between "on" and "on" again."""
    between, topic = _entries_between(file, earlier, entry), set(key_terms(entry.text))
    for other in (set(key_terms(later.text)) for later in between):
        if 2 * len(topic & other) >= max(min(len(topic), len(other)), 1):
            return True
    # "I moved to Bergen" changes "I live in Oslo" with no word in common.
    with contextlib.suppress(SoulError):
        similar = search.similar(earlier.id, None) if between and search else []
        return not {hit.id for hit in similar}.isdisjoint(later.id for later in between)
    return False


def _entries_between(file: Path, earlier: Hit | Entry, entry: Entry) -> list[Entry]:
    with storage_errors("read", file), file.open("rb") as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        tail = stream.read()
    tail = tail[max(tail.rfind(f"<!-- end {earlier.id} -->".encode()), 0) :]
    if not (earlier.when and entry.when):
        return []
    parsed = (blocks.parsed(tail[start:end]) for start, end in entries.spans(tail))
    between = (later for later in parsed if later and later.when and earlier.when <= later.when <= entry.when)
    return [later for later in between if not same_words(later.text, entry.text)]
