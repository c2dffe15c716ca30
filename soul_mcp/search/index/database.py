"""The index's SQLite file: shared by processes, and replaced when it is damaged or gone."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from soul_mcp.exceptions import Busy
from soul_mcp.store import disk

# Part of the file's name. Raise it with any change to the schema, the terms or the passages.
VERSION = 1
UNDATED = -1e15

_SCHEMA = """
-- `length` and `crc` are of the bytes that were indexed.
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY, path TEXT UNIQUE, project INT, signature TEXT, last INT DEFAULT 0, code TEXT, problem TEXT,
    length INT DEFAULT 0, crc INT DEFAULT 0
);
CREATE INDEX IF NOT EXISTS faulty ON files (project) WHERE code IS NOT NULL;
-- A record's passages have consecutive ids from `head`. `previous` and `sitting` are heads too.
-- `ended` is the time of the entry that replaced this one.
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, head INT, parts INT, file INT, project INT, kind INT, time REAL, day INT,
    speaker INT, traits INT, size INT, previous INT, sitting INT, ended REAL,
    segment INT, block INT, digest INT, entry TEXT, stamp TEXT, tags TEXT, label TEXT, text TEXT
);
CREATE INDEX IF NOT EXISTS by_file ON passages (file, segment);
-- A segment whose bytes still have this digest need not be read. `first` and `last` are heads.
CREATE TABLE IF NOT EXISTS segments (
    file INT, key INT, digest INT, first INT, last INT, PRIMARY KEY (file, key)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_digest ON passages (digest);
CREATE INDEX IF NOT EXISTS by_entry ON passages (entry);
CREATE INDEX IF NOT EXISTS by_time ON passages (project, kind, time) WHERE id = head;
CREATE TABLE IF NOT EXISTS replaced (old TEXT, head INT, time REAL);
CREATE INDEX IF NOT EXISTS by_old ON replaced (old);
CREATE INDEX IF NOT EXISTS by_head ON replaced (head);
CREATE TRIGGER IF NOT EXISTS ends AFTER INSERT ON replaced BEGIN
    UPDATE passages SET ended = (SELECT min(time) FROM replaced WHERE old = new.old) WHERE entry = new.old;
END;
CREATE TRIGGER IF NOT EXISTS revives AFTER DELETE ON replaced BEGIN
    UPDATE passages SET ended = (SELECT min(time) FROM replaced WHERE old = old.old) WHERE entry = old.old;
END;
-- Passages that changed or left, for each process to bring its catalog up to date.
CREATE TABLE IF NOT EXISTS touched (turn INTEGER PRIMARY KEY AUTOINCREMENT, passage INT UNIQUE);
CREATE TRIGGER IF NOT EXISTS changes AFTER UPDATE ON passages BEGIN
    REPLACE INTO touched (passage) VALUES (old.id);
END;
CREATE TRIGGER IF NOT EXISTS leaves AFTER DELETE ON passages BEGIN
    REPLACE INTO touched (passage) VALUES (old.id);
    DELETE FROM replaced WHERE head = old.id;
END;
CREATE TABLE IF NOT EXISTS postings (term TEXT, bucket INT, data BLOB, PRIMARY KEY (term, bucket)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS posted (upto INT);
INSERT INTO posted SELECT 0 WHERE NOT EXISTS (SELECT * FROM posted);
CREATE TABLE IF NOT EXISTS vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest INT, model INT, mean BLOB, UNIQUE (digest, model)
);
CREATE TABLE IF NOT EXISTS tokens (id INTEGER PRIMARY KEY, bits BLOB);
CREATE TRIGGER IF NOT EXISTS unembeds AFTER DELETE ON vectors BEGIN DELETE FROM tokens WHERE id = old.id; END;
PRAGMA user_version = 1;
"""
_PROGRESS = "SELECT total(seq) FROM sqlite_sequence"


class Database:
    """One connection that reads and one that writes, so that a long write holds up no search."""

    def __init__(self, path: Path | None) -> None:
        """With no path, the index is held in memory."""
        self.path = path
        self._files = _files(path) if path else []
        if path:
            with disk.locked(path.with_suffix(".lock")):
                if not (disk.signature_of(path) or (0,))[0]:
                    remove(path)
                    with disk.opened(path, os.O_WRONLY):
                        pass
                self._open(path.as_uri())
                self._seen = [disk.signature_of(file) for file in self._files]
        else:
            self._open(f"file:/{os.urandom(8).hex()}?vfs=memdb")
        self._reading = threading.RLock()
        # In memory there is no log to let a reader and a writer work at once.
        self._writing = threading.RLock() if path else self._reading
        self._progress = 0

    def _open(self, uri: str) -> None:
        with contextlib.ExitStack() as opened:
            self._writer, self._reader = (
                opened.enter_context(
                    contextlib.closing(
                        sqlite3.connect(uri, 30, uri=True, isolation_level=None, check_same_thread=False)
                    )
                )
                for _ in range(2)
            )
            self._writer.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
            if not self._writer.execute("PRAGMA user_version").fetchone()[0]:
                self._writer.executescript(
                    f"PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8000000; BEGIN; {_SCHEMA} COMMIT"
                )
            self._writer.execute(_PROGRESS).fetchall()
            self._writer.execute("PRAGMA busy_timeout = 0")
            opened.pop_all()

    def _intact(self) -> bool:
        """Whether the files are still those that were opened. SQLite does not notice, and goes on with the old ones."""
        for at, file in enumerate(self._files):
            try:
                now, seen = disk.signature_of(file), self._seen[at]
            except OSError:
                return False
            # The -shm file is mapped into memory: touching it after it has shrunk would kill the process.
            if (now and now[3]) != (seen and seen[3]) or (now and seen and file.endswith("-shm") and now[0] < seen[0]):
                return False
            self._seen[at] = now
        return True

    def _check(self) -> None:
        if not self._intact():
            raise sqlite3.DatabaseError("its files were removed or replaced")

    @contextlib.contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """One consistent view."""
        with self._reading:
            self._check()
            least = self._progress
            self._reader.execute("BEGIN")
            try:
                self._progress = _progress(self._reader, least)
                yield self._reader
            finally:
                self._reader.rollback()

    @contextlib.contextmanager
    def write(self, seconds: float) -> Iterator[sqlite3.Connection]:
        """One transaction, or Busy if it cannot begin within `seconds`."""
        with self._exclusively("BEGIN IMMEDIATE", seconds):
            with self._writer:
                _progress(self._writer, self._progress)
                yield self._writer
                progress = _progress(self._writer, 0)
            self._progress = progress

    def scrub(self) -> None:
        """Leave no trace of deleted rows, in the file or its log."""
        with self._exclusively("VACUUM", 30):
            self._writer.execute("PRAGMA busy_timeout = 30000")
            blocked = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            self._writer.execute("PRAGMA busy_timeout = 0")
        if blocked:
            raise busy()

    @contextlib.contextmanager
    def _exclusively(self, statement: str, seconds: float) -> Iterator[None]:
        deadline = time.monotonic() + seconds
        if not self._writing.acquire(timeout=min(max(seconds, 0), 3600)):
            raise busy()
        try:
            while not self._tried(statement):
                if time.monotonic() >= deadline:
                    raise busy()
                time.sleep(0.002)
            yield
        finally:
            self._writing.release()

    def _tried(self, statement: str) -> bool:
        self._check()
        try:
            self._writer.execute(statement)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    def close(self, damaged: bool = False) -> None:
        """A damaged index is removed, unless another process has put a new one in its place."""
        # Removed first, as closing would write to it. Windows allows that only afterwards.
        remains = (damaged or not self._intact()) and not self._discard()
        self._writer.interrupt()
        with self._reading, self._writing:
            self._reader.close()
            self._writer.close()
        if remains:
            self._discard()

    def _discard(self) -> bool:
        with contextlib.suppress(OSError, Busy):
            if self.path:
                with disk.locked(self.path.with_suffix(".lock")):
                    now, seen = disk.signature_of(self.path), self._seen[0]
                    if now and seen and now[3] == seen[3]:
                        remove(self.path)
            return True
        return False


def _progress(db: sqlite3.Connection, least: int) -> int:
    """A count that only grows, unless a damaged log has taken the index back to an earlier state."""
    progress: int = db.execute(_PROGRESS).fetchall()[0][0]
    if progress < least:
        raise sqlite3.DatabaseError("it has lost changes")
    return progress


def busy() -> Busy:
    return Busy("The index is being built. Nothing was changed; try again shortly.")


def _files(path: Path) -> list[str]:
    return [f"{path}{suffix}" for suffix in ("", "-wal", "-shm")]


def remove(path: Path) -> None:
    for file in _files(path):
        Path(file).unlink(missing_ok=True)


def connect(path: Path) -> Database:
    """The index at `path`; a new one there if that is damaged; one in memory if the folder cannot hold it."""
    with contextlib.suppress(OSError, Busy, sqlite3.Error):
        try:
            return Database(path)
        except (sqlite3.Error, UnicodeError):
            remove(path)
            return Database(path)
    return Database(None)
