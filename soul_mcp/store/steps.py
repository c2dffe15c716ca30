"""Changes to several files of entries, noted entry by entry, so that one which a crash cuts short is finished later.

A step is a folder under .state/steps/ with a note for each file. It appears in one rename, after which the change
counts as made. Whoever next locks one of the files makes that file's edits, and removes its note.
"""

import contextlib
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from soul_mcp.store import blocks, disk
from soul_mcp.store.entries import new_id, stable_id
from soul_mcp.store.log import json_rows
from soul_mcp.store.text import read_entry_file


@dataclass(frozen=True)
class Edit:
    """One block that was added, changed or removed.

    `lines` are empty for a removed block. `after` is the id of the block that it follows, or None if it was added at
    the end. `before` is the digest of the lines that it had, or 0 if it is new.
    """

    id: str
    lines: bytes
    after: str | None = None
    before: int = 0

    @property
    def is_entry(self) -> bool:
        return not self.id.startswith("#")

    def to_json(self) -> dict[str, object]:
        return {**vars(self), "lines": self.lines.decode(errors="surrogateescape")}

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> "Edit | None":
        match row:
            case {"id": str(block_id), "before": before, "lines": str(lines), "after": str() | None as after}:
                return cls(block_id, lines.encode(errors="surrogateescape"), after, before or 0)
        return None


def _digest(lines: bytes) -> int:
    """White space does not count, as editors change that by themselves."""
    return zlib.crc32(b" ".join(lines.split()))


def between(old: bytes, new: bytes) -> list[Edit]:
    """The edits that turn `old` into `new`. Only the part that differs is parsed."""
    same_start, same_end = blocks.common_ends(old, new)
    start, end = blocks.widened(old, same_start, len(old) - same_end)
    had = blocks.by_id(old[start:end])
    has = blocks.by_id(new[start : len(new) - (len(old) - end)])
    edits = [Edit(block_id, b"") for block_id in had if block_id not in has]
    # New blocks at the very end follow whatever the other copy ends with.
    last_kept = next((block_id for block_id in reversed(has) if block_id in had), "") if end == len(old) else None
    previous, at_end = "", last_kept == ""
    for block_id, lines in has.items():
        before = had.get(block_id, b"")
        if lines != before and _digest(lines) != _digest(before):
            edits.append(Edit(block_id, lines, None if at_end else previous, _digest(before)))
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
        elif edit.before == _digest(present.get(edit.id, b"")):
            if edit.before:
                lines = blocks.with_line_ends(edit.lines.strip(b"\r\n"), blocks.newline_of(data))
                data = blocks.change(data, edit.id, lambda _: lines)  # noqa: B023
            elif edit.after is None and not tombstones:
                data += blocks.ending(data, edit.lines)
            else:
                data = blocks.put(data, edit.id, edit.lines, [] if edit.after is None else [edit.after])
            present[edit.id] = edit.lines
    return data


class Note(NamedTuple):
    file: Path
    path: str
    edits: list[Edit]

    def remove(self) -> None:
        disk.delete(self.file)
        with contextlib.suppress(OSError):
            self.file.parent.rmdir()


class Steps:
    def __init__(self, root: Path) -> None:
        self._folder = root / ".state" / "steps"

    def begin(self, edits: dict[str, list[Edit]]) -> Path:
        step = self._folder / new_id()
        building = disk.temporary_beside(step)
        try:
            for path, own in edits.items():
                rows = [{"path": path}, *(edit.to_json() for edit in own)]
                disk.replace(building / f"{stable_id(path)}.jsonl", "\n".join(map(json.dumps, rows)).encode())
            disk.rename(building, step)
        finally:
            with contextlib.suppress(OSError):
                disk.delete(building)
        disk.sync_folder(self._folder)
        return step

    def end(self, step: Path) -> None:
        with contextlib.suppress(OSError):
            disk.delete(step)

    def notes(self) -> Iterator[Note]:
        for step in disk.names_in(self._folder):
            for name in disk.names_in(self._folder / step) if not step.startswith(".") else ():
                file = self._folder / step / name
                if rows := json_rows(read_entry_file(file)):
                    yield Note(file, str(rows[0].get("path")), [edit for edit in map(Edit.from_json, rows) if edit])
