"""Whether an entry is already in its file."""

from pathlib import Path

from soul_mcp import limits
from soul_mcp.search.index import lookup
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.files import Index
from soul_mcp.search.results import Hit
from soul_mcp.store import blocks, disk, entries
from soul_mcp.store.entries import Entry
from soul_mcp.store.text import read_entry_file

# Up to this size, indexing a file that changed is quicker than searching its bytes at every remember.
_SMALL_FILE = limits.MIB


def candidates(index: Index, path: str, entry: Entry) -> list[Hit] | None:
    """None if the index is behind that file."""

    def look(db: Database) -> list[Hit] | None:
        with db.read() as connection:
            return lookup.twins(connection, path, entry) if index.is_current(connection, path) else None

    def work(db: Database) -> list[Hit] | None:
        if (found := look(db)) is not None:
            return found
        if (disk.signature_of(index.root / path) or (0,))[0] <= _SMALL_FILE:
            index.sync(db, 0.5, only=path)
        else:
            index.extend(db, path)
        return look(db)

    return index.using(work)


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
