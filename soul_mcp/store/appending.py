"""Adding bytes at the end of a file so that neither a failed write nor a killed process leaves part of them."""

import contextlib
import os
from pathlib import Path

from soul_mcp.exceptions import SoulMemoryError
from soul_mcp.store import disk

_PAGE_BYTES = 4096
# A note of an append holds the size that the file had, in this many characters, and then the bytes to add.
_SIZE_CHARS = 20
_FIRST_LINE_BYTES = 512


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
