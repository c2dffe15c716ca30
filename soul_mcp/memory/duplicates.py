"""Whether an entry is already in its file."""

from pathlib import Path

from soul_mcp.search import Hit
from soul_mcp.store import blocks, entries
from soul_mcp.store.entries import Entry
from soul_mcp.store.text import read_entry_file


def twin(file: Path, entry: Entry, indexed: list[Hit] | None) -> str | None:
    """The id of a live entry of that file with the same text, tags and day."""
    if indexed is not None:
        return next((hit.id for hit in indexed if _same(hit, entry)), None)
    data = read_entry_file(file)
    for other in blocks.holding(data, max(entries.render(entry).split(b"\n")[1:-2], key=len)):
        heirs = blocks.holding(data, other.id.encode()) if _same(other, entry) else None
        if heirs is not None and not any(other.id in heir.replaces for heir in heirs):
            return other.id
    return None


def _same(other: Hit | Entry, entry: Entry) -> bool:
    days = [item.when and item.when.date() for item in (other, entry)]
    return other.text == entry.text and set(other.tags) == set(entry.tags) and days[0] == days[1]
