"""The index's SQLite file, which the processes of one home share."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from soul_mcp.exceptions import Busy
from soul_mcp.search.index import schema
from soul_mcp.store import disk

# A process that is writing touches the lock file this often, to show that it is alive.
_HEARTBEAT_SECONDS = 0.1
_STEPS_BETWEEN_HEARTBEATS = 10_000
# One that holds the index and has been silent for this long is taken to be stopped.
_SILENT_SECONDS = 0.7
_SHORTEST_WAIT_FOR_SILENCE_SECONDS = 0.2
_OPEN_SECONDS = 2.0
_SCRUB_SECONDS = 30.0
_LONGEST_READ_SECONDS = 2.0
_RETRY_SECONDS = 0.002
_LONGEST_WAIT_SECONDS = 3600
# Only a large index has this table of `snapshot`. It holds tags and the signs of vectors, so it goes when text does.
FORGET_ARRAYS = "DROP TABLE IF EXISTS arrays"
_LOG_BYTES = 8_000_000
_FAULTS_OF_THE_FILE = {
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


class Damaged(sqlite3.DatabaseError):
    """The index holds something that we did not write, or its files were removed."""


class Stalled(Exception):
    """Another process holds the index and shows no sign of life."""


class Database:
    """One connection that reads and one that writes, so that a long write holds up no search.

    With no path, the index is held in memory, on one connection.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        # The highest count of changes that this process has seen.
        self.changes = 0
        self._last_heartbeat = 0.0
        self._signatures: dict[str, disk.Signature | None] = {}
        self._reading = threading.RLock()
        self._writing = threading.RLock() if path else self._reading
        if path:
            self._lock_file = path.with_suffix(".lock")
            with disk.locked(self._lock_file, _OPEN_SECONDS):
                self._open_file(path)
        else:
            self._reader = self._writer = _connect(":memory:")
            self._writer.executescript(schema.TABLES)

    def _open_file(self, path: Path) -> None:
        if not path.exists() or not path.stat().st_size:
            # A log that is left from an earlier file would be played into the new one.
            remove(path)
            # SQLite would make the file readable by other users.
            with disk.opened(path, os.O_WRONLY):
                pass
        with contextlib.ExitStack() as opened:
            self._writer = opened.enter_context(contextlib.closing(_connect(path.as_uri())))
            self._reader = opened.enter_context(contextlib.closing(_connect(path.as_uri())))
            self._writer.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
            self._writer.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}").fetchall()
            if not self._writer.execute("PRAGMA user_version").fetchone()[0]:
                self._writer.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {schema.TABLES} COMMIT")
            _count_changes(self._writer, 0)
            self._writer.execute("PRAGMA busy_timeout = 0")
            self._writer.set_progress_handler(self._heartbeat, _STEPS_BETWEEN_HEARTBEATS)
            self._signatures = {file: disk.signature_of(file) for file in files_of(path)}
            opened.pop_all()

    @contextlib.contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """One consistent view. One thread of a process reads at a time."""
        with self._reading:
            self._require_same_files()
            seen = self.changes
            self._reader.execute("BEGIN")
            try:
                self.changes = _count_changes(self._reader, seen)
                yield self._reader
            finally:
                self._reader.rollback()

    @contextlib.contextmanager
    def write(self, seconds: float) -> Iterator[sqlite3.Connection]:
        """One transaction. Raises Busy if it cannot begin within `seconds`, or Stalled."""
        with self._exclusively("BEGIN IMMEDIATE", seconds):
            with self._writer:
                changes = _count_changes(self._writer, self.changes)
                rows_before = self._writer.total_changes
                yield self._writer
                if self._writer.total_changes != rows_before:
                    changes += 1
                    self._writer.execute("UPDATE state SET changes = ?", (changes,))
            self.changes = changes

    def is_free(self) -> bool:
        """Whether a write could begin now. A damaged index counts as free, so that using it heals it."""
        try:
            with self.write(0):
                return True
        except (Busy, Stalled):
            return False
        except sqlite3.Error:
            return True

    def copy_in_memory(self) -> "Database":
        copy = Database(None)
        with self.read() as connection:
            connection.backup(copy._writer)
        return copy

    def empty_log(self) -> bool:
        """The log holds earlier versions of pages. It can be emptied only while no process reads or writes it."""
        with self._writing:
            is_blocked = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        return not is_blocked

    def scrub(self) -> None:
        """Leave no trace of deleted rows, in the file or its log. Raises Stalled if another process prevents that."""
        with self._exclusively("VACUUM", _SCRUB_SECONDS):
            started = time.monotonic()
            while not self.empty_log():
                waited = time.monotonic() - started
                if waited > _SCRUB_SECONDS or (waited > _LONGEST_READ_SECONDS and self._holder_is_silent()):
                    raise Stalled
                time.sleep(_RETRY_SECONDS)

    def close(self, discard: bool = False) -> None:
        """With `discard`, also remove the files, unless another process has put new ones in their place."""
        # They are removed first, as closing would write to them. Windows allows that only afterwards.
        still_there = (discard or not self._has_same_files()) and not self._remove_files()
        self._writer.interrupt()
        with self._writing, self._reading:
            self._reader.close()
            self._writer.close()
        if still_there:
            self._remove_files()

    @contextlib.contextmanager
    def _exclusively(self, statement: str, seconds: float) -> Iterator[None]:
        """Run a statement that needs SQLite's write lock, and keep other threads from writing meanwhile."""
        deadline = time.monotonic() + seconds
        if not self._writing.acquire(timeout=min(max(seconds, 0), _LONGEST_WAIT_SECONDS)):
            raise busy()
        try:
            started = time.monotonic()
            while not self._try(statement):
                if time.monotonic() - started > _SHORTEST_WAIT_FOR_SILENCE_SECONDS and self._holder_is_silent():
                    raise Stalled
                if time.monotonic() >= deadline:
                    raise busy()
                time.sleep(_RETRY_SECONDS)
            self._heartbeat()
            yield
        finally:
            self._writing.release()

    def _try(self, statement: str) -> bool:
        """False if another process holds the lock that the statement needs."""
        self._require_same_files()
        # Steps that are taken while we wait for the lock must not pass for a sign of its holder's life.
        last_heartbeat, self._last_heartbeat = self._last_heartbeat, time.monotonic()
        try:
            self._writer.execute(statement)
        except sqlite3.OperationalError as error:
            if _error_code(error) != sqlite3.SQLITE_BUSY:
                raise
            return False
        finally:
            self._last_heartbeat = last_heartbeat
        return True

    def _heartbeat(self) -> None:
        if self.path and time.monotonic() - self._last_heartbeat > _HEARTBEAT_SECONDS:
            self._last_heartbeat = time.monotonic()
            with contextlib.suppress(OSError):
                self._lock_file.touch(0o600)

    def _holder_is_silent(self) -> bool:
        try:
            return abs(time.time() - self._lock_file.stat().st_mtime) > _SILENT_SECONDS
        except OSError:
            return True

    def _require_same_files(self) -> None:
        if not self._has_same_files():
            raise Damaged("its files were removed or replaced")

    def _has_same_files(self) -> bool:
        """SQLite does not notice that its files were replaced, and goes on with the old ones."""
        for file, seen in self._signatures.items():
            try:
                now = disk.signature_of(file)
            except OSError:
                return False
            if _inode(now) != _inode(seen):
                return False
            # The -shm file is mapped into memory, and touching it after it has shrunk would kill the process.
            if file.endswith("-shm") and disk.size_in(now) < disk.size_in(seen):
                return False
            self._signatures[file] = now
        return True

    def _remove_files(self) -> bool:
        """False if the system refused."""
        if not self.path:
            return True
        try:
            with disk.locked(self._lock_file, _OPEN_SECONDS):
                if _inode(disk.signature_of(self.path)) == _inode(self._signatures[str(self.path)]):
                    remove(self.path)
        except (OSError, Busy):
            return False
        return True


def connect(path: Path) -> Database:
    """The index at `path`. If that is damaged, a new one there; if the folder cannot hold one, one in memory."""
    with contextlib.suppress(OSError, Busy, sqlite3.Error):
        try:
            return Database(path)
        except (sqlite3.Error, UnicodeError):
            remove(path)
            return Database(path)
    return Database(None)


def busy() -> Busy:
    return Busy("The index is being built. Nothing was changed; try again shortly.")


def is_fault_of_the_file(error: Exception) -> bool:
    return isinstance(error, Damaged) or _error_code(error) in _FAULTS_OF_THE_FILE


def _error_code(error: Exception) -> int | None:
    """SQLite's primary result code, if the error comes from SQLite itself."""
    extended_code = getattr(error, "sqlite_errorcode", None)
    return None if extended_code is None else int(extended_code) & 0xFF


def files_of(path: Path) -> list[str]:
    return [f"{path}{suffix}" for suffix in ("", "-wal", "-shm")]


def remove(path: Path) -> None:
    for file in files_of(path):
        disk.delete(file)


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, timeout=_OPEN_SECONDS, uri=True, isolation_level=None, check_same_thread=False)
    # Otherwise a large sort or a VACUUM would put the person's text in the system's temporary folder.
    connection.execute("PRAGMA temp_store = MEMORY")
    return connection


def _count_changes(connection: sqlite3.Connection, seen: int) -> int:
    """The count only grows, unless a damaged log has taken the index back to an earlier state."""
    rows = connection.execute("SELECT changes FROM state").fetchall()
    if not rows or not isinstance(changes := rows[0][0], int) or changes < seen:
        raise Damaged("it has lost changes")
    return changes


def _inode(signature: disk.Signature | None) -> int | None:
    return signature[3] if signature else None
