"""Writes that take more than one system call, each with a note by which the next writer sets a crash right.

A change to several files is a step: a folder under .state/steps/ with each file's edits. It appears in one rename,
after which the change counts as made. Whoever next locks one of the files makes its edits. An append that was cut
short is undone instead.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from soul_mcp.exceptions import SoulMemoryError
from soul_mcp.store import blocks, disk
from soul_mcp.store.entries import new_id, stable_id
from soul_mcp.store.state import json_rows
from soul_mcp.store.text import read_entry_file

_PAGE_BYTES = 4096
# A note of an append holds the size that the file had, in this many characters, and then the bytes to add.
_SIZE_CHARS = 20
_FIRST_LINE_BYTES = 512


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


def continuation(descriptor: int, size: int, block: bytes) -> bytes:
    """`block` as it must follow the file's present end: after a blank line, and with the file's line ends."""
    if not size:
        return block
    os.lseek(descriptor, size - 1, os.SEEK_SET)
    block = (b"\n" if os.read(descriptor, 1) == b"\n" else b"\n\n") + block
    os.lseek(descriptor, 0, os.SEEK_SET)
    return block.replace(b"\n", b"\r\n") if b"\r\n" in os.read(descriptor, _FIRST_LINE_BYTES) else block


def append(descriptor: int, size: int, data: bytes, note: Path, path: Path) -> None:
    """Write and sync `data`, or leave the file as it was."""
    # A killed process can leave part of a write that spans pages. A note of it lets the next writer undo that.
    is_noted = size % _PAGE_BYTES + len(data) > _PAGE_BYTES
    try:
        if is_noted:
            with disk.opened(note, os.O_WRONLY | os.O_TRUNC) as noting:
                disk.write_all(noting, b"%*d" % (_SIZE_CHARS, size) + data)
        disk.write_all(descriptor, data)
        os.fsync(descriptor)
    except BaseException:
        try:
            _cut_off(descriptor, size, data)
        except OSError as error:
            # The note stays, so that the next writer tries again.
            is_noted = False
            raise SoulMemoryError(
                f"Could not write {path}, nor undo the write: {error.strerror or error}. The entry may be there, "
                "whole or in part. Check the disk, and look at the file's end before you try again."
            ) from error
        raise
    finally:
        if is_noted:
            with contextlib.suppress(OSError):
                disk.delete(note)


def undo_if_cut_short(file: Path, note: Path) -> None:
    if not os.path.exists(note):
        return
    noted = note.read_bytes()
    size, data = noted[:_SIZE_CHARS].strip(), noted[_SIZE_CHARS:]
    if size.isdigit() and file.exists():
        with disk.opened(file, os.O_RDWR) as descriptor:
            # Without its last byte, so that an append that was completed stays.
            _cut_off(descriptor, int(size), data[:-1])
    disk.delete(note)


def _cut_off(descriptor: int, size: int, ours: bytes) -> None:
    """Shorten the file to `size`, but only if all that follows is a start of `ours`."""
    os.lseek(descriptor, size, os.SEEK_SET)
    tail = os.read(descriptor, len(ours) + 1)
    if tail and ours.startswith(tail):
        os.ftruncate(descriptor, size)
