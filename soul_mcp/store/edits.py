"""A change to a file of entries, described entry by entry, so that it can be made again on another copy of the file."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from soul_mcp.store import blocks, delta
from soul_mcp.store.entries import BOM

# A checksum of each line. It tells two texts apart without holding their words.
Checksums = tuple[int, ...]


def checksums(lines: bytes) -> Checksums:
    """Blank lines, line ends and spaces around a line do not count, as editors change those by themselves."""
    return tuple(map(zlib.crc32, filter(None, map(bytes.strip, lines.removeprefix(BOM).splitlines()))))


@dataclass(frozen=True)
class Edit:
    """One block that was added, changed or removed.

    `before` is empty for a new block, and `lines` for a removed one. `after` is the id of the block that it follows,
    or None if it was added at the end. `page_breaks` are the places in appended lines where a page of the file ends.
    """

    id: str
    before: Checksums
    lines: bytes
    after: str | None = None
    page_breaks: tuple[int, ...] = ()

    @property
    def is_entry(self) -> bool:
        return not self.id.startswith("#")

    def to_json(self) -> dict[str, object]:
        return {**vars(self), "lines": self.lines.decode(errors="surrogateescape")}

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> "Edit | None":
        match row:
            case {"id": str(block_id), "before": list(before), "lines": str(lines), "after": str() | None as after}:
                page_breaks = tuple(row.get("page_breaks", ()))
                return cls(block_id, tuple(before), lines.encode(errors="surrogateescape"), after, page_breaks)
        return None


def between(old: bytes, new: bytes) -> list[Edit]:
    """The edits that turn `old` into `new`. Only the part that differs is parsed."""
    same_start, same_end = delta.common_ends(old, new)
    start, end = blocks.widened(old, same_start, len(old) - same_end)
    had = blocks.by_id(old[start:end])
    has = blocks.by_id(new[start : len(new) - (len(old) - end)])
    edits = [Edit(block_id, checksums(lines), b"") for block_id, lines in had.items() if block_id not in has]
    # New blocks at the very end follow whatever the other copy ends with.
    last_kept = next((block_id for block_id in reversed(has) if block_id in had), "") if end == len(old) else None
    previous, at_end = "", last_kept == ""
    for block_id, lines in has.items():
        before = checksums(had.get(block_id, b""))
        if lines != had.get(block_id) and checksums(lines) != before:
            edits.append(Edit(block_id, before, lines, None if at_end else previous))
        previous, at_end = block_id, at_end or block_id == last_kept
    return edits


def redo(data: bytes, edits: Iterable[Edit], tombstones: bool) -> bytes:
    """Make those of the edits that `data` lacks. Where someone else changed the same entry, their text stays.

    `tombstones` is as in `blocks.take`.
    """
    present = blocks.by_id(data)
    for edit in edits:
        if not edit.is_entry:
            continue
        if not edit.lines:
            if present.pop(edit.id, None):
                data = blocks.take(data, edit.id, tombstones).data
        elif edit.before == checksums(present.get(edit.id, b"")):
            if edit.before:
                lines = blocks.with_line_ends(edit.lines.strip(b"\r\n"), blocks.newline_of(data))
                data = blocks.change(data, edit.id, lambda _: lines)  # noqa: B023
            elif edit.after is None and not tombstones:
                data += blocks.ending(data, edit.lines)
            else:
                data = blocks.put(data, edit.id, edit.lines, [] if edit.after is None else [edit.after])
            present[edit.id] = edit.lines
    return data
