"""The one writer: locked, synced appends and atomic changes."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from soul_mcp import limits
from soul_mcp.exceptions import Conflict, NotAllowed, NotText, SoulError, SoulMemoryError
from soul_mcp.store import disk, layout
from soul_mcp.store.entries import stable_id
from soul_mcp.store.history import History
from soul_mcp.store.text import read_bytes, read_entry_file, storage_errors

_ATTEMPTS = 8
_PAGE = 4096


class Appended(NamedTuple):
    """The bytes that were added, and the file's signature before and after."""

    before: disk.Signature
    data: bytes
    after: disk.Signature


class Writer:
    """Changes files under `root`. Each of `listeners` is told the path of every change."""

    def __init__(self, root: Path, read_only: bool = False) -> None:
        self.root = root
        self.read_only = read_only
        self.history = History(root)
        self.listeners: list[Callable[[Path], None]] = []
        self._thread = threading.local()

    def require_writable(self) -> None:
        if self.read_only:
            raise NotAllowed("This home is open read-only. Restart without --read-only to change it.")

    @contextlib.contextmanager
    def lock(self, path: Path) -> Iterator[tuple[Path, Path]]:
        """Hold the lock on a file, giving its real path and its lock file. A thread may nest this."""
        self.require_writable()
        held: dict[Path, tuple[Path, Path]] = vars(self._thread).setdefault("held", {})
        if path in held:
            yield held[path]
            return
        real, lock = _locate(self.root, os.path.realpath(path))
        if layout.is_markdown(path.name) and not layout.is_markdown(real.name):
            raise NotAllowed(f"{path} is a link to {real}, which is not markdown. Remove the link.")
        with storage_errors("write", path), disk.locked(lock):
            held[path] = real, lock
            try:
                _undo_torn_append(real, f"{lock}.pending")
                yield real, lock
            finally:
                del held[path]

    def settle(self, path: Path) -> None:
        """Undo an append that a crash cut short, if there is one and the file can be written."""
        if os.path.exists(f"{_locate(self.root, os.path.realpath(path))[1]}.pending"):
            with contextlib.suppress(SoulError), self.lock(path):
                pass

    def append(self, path: Path, block: bytes) -> Appended:
        """Add `block` after a blank line and sync it."""
        with self.lock(path) as (real, lock):
            for _ in range(_ATTEMPTS):
                with disk.opened(real, os.O_RDWR | os.O_APPEND) as descriptor:
                    before = disk.signature(os.fstat(descriptor))
                    limits.check(str(path), before[0] + len(block), limits.ENTRY_FILE_BYTES, "bytes")
                    data = _continuation(descriptor, before[0], block, path)
                    _append(descriptor, before[0], data, f"{lock}.pending", path)
                if not before[0]:
                    disk.sync_folder(real.parent)
                after = disk.signature_of(real)
                if after and after[3] == before[3]:
                    # Another program's append in between must not pass for part of ours.
                    before = before if after[0] == before[0] + len(data) else (0, 0, 0, 0)
                    break
                # An editor renamed its own copy into place meanwhile.
                if after and data.strip() in read_entry_file(real):
                    before = (0, 0, 0, 0)
                    break
            else:
                raise _restless(path)
        self._changed(path)
        return Appended(before, data, after)

    def change(self, path: Path, edit: Callable[[bytes | None], bytes | None], history: bool = True) -> bytes | None:
        """Replace a file's content by `edit` of it, None meaning no file. Gives the new content.

        `edit` runs again if another program changes the file meanwhile.
        """
        large = layout.holds_entries(path.relative_to(self.root).as_posix())
        limit = limits.ENTRY_FILE_BYTES if large else limits.NOTE_BYTES
        with self.lock(path) as (real, _):
            for _attempt in range(_ATTEMPTS):
                seen = disk.signature_of(real)
                old = read_bytes(real, limit)
                new = edit(old)
                if new == old:
                    return new
                if old is not None and not os.access(real, os.W_OK):
                    raise PermissionError("the file is read-only")
                if history and old:
                    self.history.save(path.relative_to(self.root).as_posix(), old)
                if disk.replace(real, new, lambda: disk.signature_of(real) == seen):  # noqa: B023
                    break
            else:
                raise _restless(path)
        self._changed(path)
        return new

    def _changed(self, path: Path) -> None:
        for listener in self.listeners:
            listener(path)


@functools.lru_cache(64)
def _locate(root: Path, real_path: str) -> tuple[Path, Path]:
    """The file and its lock file."""
    real = Path(real_path)
    # A MEMORY.md is also opened without its home, so its lock must be found from its own path alone.
    base = real.parent if layout.is_memory(real.name) or not real.is_relative_to(root) else root
    name = "/".join(real.parts[len(base.parts) :]).casefold()
    return real, base.joinpath(".state", "locks", f"{stable_id(name)}.lock")


def _restless(path: Path) -> Conflict:
    return Conflict(f"Another program keeps changing {path}. Nothing was changed; try again when it is done.")


def _continuation(descriptor: int, size: int, block: bytes, path: Path) -> bytes:
    """`block` as it must follow the file's present end: on a line of its own, with the file's line ends."""
    os.lseek(descriptor, 0, os.SEEK_SET)
    head = os.read(descriptor, 512)
    if b"\0" in head[:4] or head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise NotText(f"{path} is not UTF-8 text, so nothing was added. Save it as UTF-8 and try again.")
    if size:
        os.lseek(descriptor, size - 1, os.SEEK_SET)
        block = (b"\n" if os.read(descriptor, 1) == b"\n" else b"\n\n") + block
    return block.replace(b"\n", b"\r\n") if b"\r\n" in head else block


def _append(descriptor: int, size: int, data: bytes, pending: str, path: Path) -> None:
    # A killed process can leave part of a write that spans pages. Noting it first lets the next writer undo that.
    noted = size % _PAGE + len(data) > _PAGE
    try:
        if noted:
            with disk.opened(Path(pending), os.O_WRONLY | os.O_TRUNC) as note:
                disk.write_all(note, b"%20d" % size + data)
        disk.write_all(descriptor, data)
        os.fsync(descriptor)
    except BaseException:
        try:
            _cut(descriptor, size, data)
        except OSError as error:
            noted = False
            raise SoulMemoryError(
                f"Could not write {path}, nor undo the write: {error.strerror or error}. The entry may be there, "
                "whole or in part. Check the disk, and look at the file's end before you try again."
            ) from error
        raise
    finally:
        if noted:
            with contextlib.suppress(OSError):
                os.unlink(pending)


def _cut(descriptor: int, size: int, ours: bytes) -> None:
    """Shorten the file to `size`, but only if all that follows is a start of `ours`."""
    os.lseek(descriptor, size, os.SEEK_SET)
    tail = os.read(descriptor, len(ours) + 1)
    if tail and ours.startswith(tail):
        os.ftruncate(descriptor, size)


def _undo_torn_append(real: Path, pending: str) -> None:
    if not os.path.exists(pending):
        return
    note = Path(pending).read_bytes()
    if note[:20].strip().isdigit() and real.exists():
        with disk.opened(real, os.O_RDWR) as descriptor:
            _cut(descriptor, int(note[:20]), note[20:-1])
    os.unlink(pending)
