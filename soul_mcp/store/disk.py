"""Private folders, locks and atomic replacement: the steps that every write is made of."""

import contextlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from soul_mcp.exceptions import Busy

T = TypeVar("T")
Signature = tuple[int, int, int, int]

LOCK_SECONDS = 30.0
BUSY_FILE_SECONDS = 3 if sys.platform == "win32" else 0
_BINARY = getattr(os, "O_BINARY", 0)


def signature(info: os.stat_result) -> Signature:
    """What differs after any change to a file, even one that keeps its size and modification time."""
    # On Windows st_ctime is the time of creation, and an open file and its path can disagree on it.
    changed = 0 if sys.platform == "win32" else info.st_ctime_ns
    return info.st_size, info.st_mtime_ns, changed, info.st_ino


def signature_of(path: str | Path) -> Signature | None:
    try:
        return signature(os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def make_folder(folder: Path) -> None:
    """Create `folder` and its parents, each private to the user."""
    if folder.is_dir():
        return
    if folder.parent != folder:
        make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    sync_folder(folder.parent)
    if folder.name in {".state", ".history"}:
        # Keeps them out of git even where the user's own .gitignore is in charge.
        with opened(folder / ".gitignore", os.O_WRONLY) as descriptor:
            os.write(descriptor, b"*\n")


@contextlib.contextmanager
def opened(path: Path, flags: int) -> Iterator[int]:
    """A descriptor of `path`, which is created private if it is missing."""
    try:
        descriptor = os.open(path, flags | os.O_CREAT | _BINARY, 0o600)
    except FileNotFoundError:
        make_folder(path.parent)
        descriptor = os.open(path, flags | os.O_CREAT | _BINARY, 0o600)
    try:
        yield descriptor
    finally:
        with contextlib.suppress(OSError):
            os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


@contextlib.contextmanager
def locked(path: Path, seconds: float = LOCK_SECONDS) -> Iterator[None]:
    """Exclude other threads and processes. The system frees the lock of a process that dies."""
    import filelock

    deadline = time.monotonic() + seconds
    with opened(path, os.O_RDWR) as descriptor:
        while not filelock.lock_descriptor(descriptor, blocking=False):
            if time.monotonic() >= deadline:
                raise Busy(f"Another process holds {path}. Nothing was changed; try again shortly.")
            time.sleep(0.001)
        try:
            yield
        finally:
            # Closing frees it too, but Windows may take its time.
            with contextlib.suppress(OSError):
                filelock.unlock_descriptor(descriptor)


def replace(path: Path, data: bytes | None, unchanged: Callable[[], bool] = lambda: True) -> bool:
    """Put `data` at `path` in one step, or remove it for None; False if `unchanged` says no at the last moment."""
    if data is None:
        return _commit(path.unlink, path, unchanged)
    temporary = path.with_name(f".soul-{os.urandom(6).hex()}.tmp")
    try:
        with opened(temporary, os.O_WRONLY | os.O_EXCL) as descriptor:
            write_all(descriptor, data)
            os.fsync(descriptor)
        with contextlib.suppress(FileNotFoundError):
            temporary.chmod(stat.S_IMODE(path.stat().st_mode))
        return _commit(lambda: os.replace(temporary, path), path, unchanged)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _commit(step: Callable[[], None], path: Path, unchanged: Callable[[], bool]) -> bool:
    def attempt() -> bool:
        if done := unchanged():
            step()
            sync_folder(path.parent)
        return done

    return patiently(attempt)


def patiently(step: Callable[[], T]) -> T:
    """Windows refuses to rename over a file while it is open, and to open one while it is renamed over."""
    deadline = time.monotonic() + BUSY_FILE_SECONDS
    while True:
        try:
            return step()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.02)


def sync_folder(folder: Path) -> None:
    # Windows and some network file systems cannot sync a folder. The change itself is already made.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
