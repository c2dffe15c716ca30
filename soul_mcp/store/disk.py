"""Private folders, locks, renames, deletes and atomic replacement: the steps that every write is made of."""

import atexit
import contextlib
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from soul_mcp.exceptions import Busy

T = TypeVar("T")
# A file's size, modification time, change time and inode.
Signature = tuple[int, int, int, int]

LOCK_SECONDS = 30.0
BUSY_FILE_SECONDS = 3 if sys.platform == "win32" else 0
TEMPORARY_NAMES = ".soul-*.tmp"
# The folders that belong to one machine.
LOCAL_FOLDERS = (".state", ".history")
_MILLISECOND = 1_000_000
_FINE_TICK = 50 * _MILLISECOND
# FAT and some network file systems keep times in steps of up to two seconds.
_COARSE_TICK = 2000 * _MILLISECOND
_BINARY = getattr(os, "O_BINARY", 0)
_JUNCTION = 0xA0000003


def signature(info: os.stat_result) -> Signature:
    """A value that differs after any change to a file, even one that keeps its size and modification time."""
    # On Windows st_ctime is the time of creation, and an open file and its path can disagree on it.
    changed = 0 if sys.platform == "win32" else info.st_ctime_ns
    return info.st_size, info.st_mtime_ns, changed, info.st_ino


def signature_of(path: str | Path) -> Signature | None:
    try:
        return signature(os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def size_in(signature: Signature | None) -> int:
    return signature[0] if signature else 0


def modified_ns_in(signature: Signature | None) -> int:
    return signature[1] if signature else 0


def is_past_clock_tick(signature: Signature | None, now_ns: int) -> bool:
    """False if the file changed so shortly before `now_ns` that a second change could leave the signature as it is.

    Take `now_ns` from `time.time_ns()` before reading the file or folder.
    """
    if signature is None:
        return True
    _size, modified_ns, changed_ns, _inode = signature
    last_change = changed_ns or modified_ns
    has_coarse_clock = last_change % (10 * _MILLISECOND) == 0
    return not last_change or abs(now_ns - last_change) > (_COARSE_TICK if has_coarse_clock else _FINE_TICK)


def same_inode(one: Signature, other: Signature) -> bool:
    """False if another file was renamed into the place between the two."""
    return one[-1] == other[-1]


def is_junction(info: os.stat_result) -> bool:
    """Whether this is a link to a folder on Windows, which `lstat` reports as a folder."""
    return getattr(info, "st_reparse_tag", 0) == _JUNCTION


def make_folder(folder: Path) -> None:
    """Create `folder` and its parents, each private to the user."""
    if folder.is_dir():
        return
    if folder.parent != folder:
        make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    sync_folder(folder.parent)
    if folder.name in LOCAL_FOLDERS:
        # This keeps the folder out of git, whatever the user's own .gitignore says.
        with opened(folder / ".gitignore", os.O_WRONLY) as descriptor:
            os.write(descriptor, b"*\n")


def names_in(folder: str | Path) -> list[str]:
    """The names in a folder, or an empty list if it is missing or cannot be read."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


@contextlib.contextmanager
def opened(path: Path, flags: int) -> Iterator[int]:
    """A descriptor of `path`. A missing file is created, private to the user."""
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
            # Closing the file frees the lock too, but on Windows only after a delay.
            with contextlib.suppress(OSError):
                filelock.unlock_descriptor(descriptor)


def temporary_beside(path: Path) -> Path:
    return path.with_name(TEMPORARY_NAMES.replace("*", os.urandom(6).hex()))


class Staged:
    """The next content of a file, synced to disk beside it. None stands for removing the file.

    Whatever needs space happens on entering, so that `commit` hardly ever fails.
    """

    def __init__(self, path: Path, data: bytes | None) -> None:
        self._path, self._data = path, data
        self._temporary = temporary_beside(path)
        self._signature: Signature | None = None

    def __enter__(self) -> "Staged":
        if self._data is None:
            return self
        try:
            with opened(self._temporary, os.O_WRONLY | os.O_EXCL) as descriptor:
                write_all(descriptor, self._data)
                os.fsync(descriptor)
            self._signature = signature_of(self._temporary)
            with contextlib.suppress(FileNotFoundError):
                self._temporary.chmod(stat.S_IMODE(self._path.stat().st_mode))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            delete(self._temporary)

    def commit(self, unchanged: Callable[[], bool]) -> bool:
        """Put the content in place. False if `unchanged`, which is asked at the last moment, says no."""

        def attempt() -> bool:
            if not unchanged():
                return False
            if self._data is None:
                self._path.unlink()
            else:
                os.replace(self._temporary, self._path)
            sync_folder(self._path.parent)
            flush_soon(self._path.parent)
            return True

        return retry_while_busy(attempt)

    def signature_in_place(self) -> Signature | None:
        """The file's signature after `commit`, or None if another program has changed it again already."""
        now, staged = signature_of(self._path), self._signature
        # A rename moves the change time, so only size, modification time and inode are compared.
        return now if now and staged and now[:2] == staged[:2] and same_inode(now, staged) else None


def replace(path: Path, data: bytes | None, unchanged: Callable[[], bool] = lambda: True) -> bool:
    """Put `data` at `path` in one step, or remove it for None. False if `unchanged` says no at the last moment."""
    with Staged(path, data) as staged:
        return staged.commit(unchanged)


def rename(source: Path, target: Path) -> None:
    """Give a file or folder a new name in one step. A file that has that name is replaced."""
    retry_while_busy(lambda: os.replace(source, target))


def delete(path: str | Path) -> None:
    """Delete a file, a link, or a folder with all that it holds. It is no error if there is none."""

    def attempt() -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            info = os.lstat(path)
            if stat.S_ISDIR(info.st_mode) and not is_junction(info):
                for name in os.listdir(path):
                    delete(os.path.join(path, name))
                os.rmdir(path)
                return
            if sys.platform == "win32" and stat.S_ISREG(info.st_mode) and not info.st_mode & stat.S_IWRITE:
                os.chmod(path, stat.S_IWRITE)
            os.unlink(path)

    retry_while_busy(attempt)


def retry_while_busy(step: Callable[[], T]) -> T:
    """Windows refuses to rename or delete a file while it is open, and to open one while it is renamed over."""
    deadline = time.monotonic() + BUSY_FILE_SECONDS
    while True:
        try:
            return step()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.02)


def sync_folder(folder: Path) -> None:
    _call_on(folder, os.fsync)


def _call_on(path: Path, call: Callable[[int], object]) -> None:
    # Windows and some network file systems cannot sync a folder. The change itself is already made.
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            call(descriptor)
        finally:
            os.close(descriptor)


class DriveFlusher:
    """Has drives empty their own caches shortly after a write, in a thread, and when the program ends.

    On macOS fsync only hands the data to the drive. A full flush is slow, but one covers all earlier writes.
    """

    def __init__(self, full_flush: Callable[[int], object], delay_seconds: float = 0.2) -> None:
        self._full_flush, self._delay_seconds = full_flush, delay_seconds
        self._waiting: set[Path] = set()
        self._waiting_lock, self._flushing = threading.Lock(), threading.Lock()
        atexit.register(self.flush)

    def add(self, folder: Path) -> None:
        with self._waiting_lock:
            is_first = not self._waiting
            self._waiting.add(folder)
        if is_first:
            timer = threading.Timer(self._delay_seconds, self.flush)
            timer.daemon = True
            timer.start()

    def flush(self) -> None:
        with self._flushing:
            with self._waiting_lock:
                folders, self._waiting = self._waiting, set()
            for folder in folders:
                _call_on(folder, self._full_flush)


drive_flusher: DriveFlusher | None = None
if sys.platform == "darwin":
    import fcntl

    drive_flusher = DriveFlusher(lambda descriptor: fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC))


def flush_soon(folder: Path) -> None:
    """Call after syncing a file in `folder`. On other systems than macOS the sync has done all that is needed."""
    if drive_flusher:
        drive_flusher.add(folder)


def flush_now() -> None:
    """Call before the process ends in a way that skips `atexit`, as `os._exit` and a signal do."""
    if drive_flusher:
        drive_flusher.flush()
