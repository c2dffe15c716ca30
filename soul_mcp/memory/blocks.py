"""Finding, removing and putting back one entry's lines, leaving every other byte of its file as it is."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from soul_mcp.exceptions import NotText
from soul_mcp.store import entries
from soul_mcp.store.entries import Entry


@dataclass(frozen=True)
class Block:
    entry: Entry
    start: int
    end: int


def _parsed(data: bytes, spans: list[tuple[int, int]]) -> Iterator[Block]:
    for start, end in spans:
        with contextlib.suppress(NotText):
            if entry := entries.parse_block(data[start:end]):
                yield Block(entry, start, end)


def holding(data: bytes, clue: bytes) -> list[Block]:
    """The entries whose lines hold `clue`, which spares parsing the rest."""
    if clue not in data:
        return []
    return list(_parsed(data, [span for span in entries.spans(data) if data.find(clue, *span) >= 0]))


def find(data: bytes, entry_id: str) -> list[Block]:
    """Every copy of an entry. One written by hand has no id in its lines."""
    written = [block for block in holding(data, f"id={entry_id}".encode()) if block.entry.id == entry_id]
    if written:
        return written
    spans = [span for span in entries.spans(data) if data.find(b"<!-- id=", *span) < 0]
    return [block for block in _parsed(data, spans) if block.entry.id == entry_id]


def id_before(data: bytes, block: Block) -> str:
    """The entry that `block` follows; empty for the first."""
    earlier = next(_parsed(data, list(entries.spans(data[: block.start]))[::-1]), None)
    return earlier.entry.id if earlier else ""


def without(data: bytes, blocks: list[Block]) -> bytes:
    """Each block leaves with the blank lines that set it apart from the one before."""
    for block in reversed(blocks):
        head = data[: block.start].rstrip(b"\r\n")
        tail = data[block.start + len(data[block.start : block.end].rstrip(b"\r\n")) :]
        data = head + tail if head.removeprefix(b"\xef\xbb\xbf") else head + tail.lstrip(b"\r\n")
    return data


def with_block(data: bytes, lines: bytes, after: str) -> bytes:
    """Put lines back after an entry, first if `after` is empty, last if that entry is gone."""
    if not after:
        first = next(_parsed(data, list(entries.spans(data))), None)
        at = first.start if first else len(data)
    else:
        at = found[-1].end if (found := find(data, after)) else len(data)
    newline = b"\r\n" if b"\r\n" in data else b"\n"
    lines = lines.replace(b"\r\n", b"\n").strip(b"\n").replace(b"\n", newline)
    head = data[:at].rstrip(b"\r\n")
    if not head.removeprefix(b"\xef\xbb\xbf"):
        return head + lines + newline + (newline + data[at:] if data[at:] else b"")
    return head + newline * 2 + lines + (data[len(head) :] or newline)


def inheriting(data: bytes, heir: str, replaces: tuple[str, ...]) -> bytes:
    """Make an entry replace these too."""
    for block in reversed(find(data, heir)):
        if block.entry.when:
            lines = entries.render(replace(block.entry, replaces=tuple(dict.fromkeys(block.entry.replaces + replaces))))
            old = data[block.start : block.end].rstrip(b"\r\n")
            lines = lines.rstrip(b"\n").replace(b"\n", b"\r\n" if b"\r\n" in old else b"\n")
            data = data[: block.start] + lines + data[block.start + len(old) :]
    return data
