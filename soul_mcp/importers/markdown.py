"""Markdown: a note becomes one item, and a file of entries one item for each."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from soul_mcp.importers.base import Item, Skip
from soul_mcp.store import entries, layout
from soul_mcp.store.dates import localize
from soul_mcp.store.markdown import read_note
from soul_mcp.store.text import decode, front_matter


def notes(data: bytes, name: str) -> Iterator[Item | Skip]:
    """Raises NotText."""
    text = decode(data, name).partition(f"\n{layout.JOURNAL_SELF}\n")[0].strip()
    fields, body = front_matter(text)
    if not (body.strip() or fields) or f"{text}\n" in layout.STARTERS.values():
        yield Skip("empty notes")
        return
    stem = PurePosixPath(name).stem
    date = read_note(name, text).date
    when = date and localize(date.when)
    written = fields.get("tags", [])
    tags = [tag.lstrip("#") for tag in (re.split(r"[,\s]+", written) if isinstance(written, str) else written)]
    found = entries.parse(text.encode(), name)
    if layout.is_memory(name) or any(entry.when for entry in found):
        for entry in found:
            # As written, so that the key is the same in every time zone.
            key = f"{stem} {entry.when:%Y-%m-%d %H:%M}" if entry.when else stem
            labels = (name, *entry.tags, *tags)
            yield Item(entry.text, key, entry.when or when, labels, False, entry.id, entry.replaces, entry.origin)
    else:
        # In a vault the file's name is often the only title.
        titled = re.fullmatch(r"[\d._-]{8,}", stem) or stem.casefold() in body.lstrip().partition("\n")[0].casefold()
        yield Item(text if titled else f"{stem}\n\n{text}", stem, when, (name, *tags), whole_note=True)
