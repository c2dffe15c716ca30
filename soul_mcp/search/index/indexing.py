"""Bringing the index in line with a file, touching only the blocks that changed."""

import contextlib
import logging
import sqlite3
import time
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from soul_mcp import limits
from soul_mcp.exceptions import NotText, SoulError, TooLarge
from soul_mcp.search.index.records import File, Records, Stored, start_of
from soul_mcp.search.text import passages
from soul_mcp.store import disk, entries, layout, privacy
from soul_mcp.store.text import read_bytes, read_entry_file
from soul_mcp.store.writer import Appended

# This much of an entry's heading reaches to the end of its id.
_HEADING_BYTES = 40

_log = logging.getLogger(__name__)


class _Indexed(NamedTuple):
    """What the index knows of a file."""

    id: int
    project: int
    signature: str
    length: int
    crc: int
    last: int


@dataclass
class _Progress:
    """How far the reading of one file has come."""

    last: Stored
    # False once a block was passed over because time had run out.
    complete: bool = True
    fault: Exception | None = None
    # Says which date could be read in two ways.
    doubt: str | None = None


def signatures(db: sqlite3.Connection, under: str) -> dict[str, str]:
    """The indexed files at or below a path, each with the signature that it had."""
    every = "SELECT path, signature FROM files"
    # The digit 0 is the character after the slash.
    below = f"{every} WHERE path = ?1 OR (path >= ?1 || '/' AND path < ?1 || '0')"
    return dict((db.execute(below, (under,)) if under else db.execute(every)).fetchall())


@contextlib.contextmanager
def indexer(db: sqlite3.Connection, root: Path, removed_texts: set[int]) -> Iterator["Indexer"]:
    """For use within one transaction. `removed_texts` collects the digests of the passages that left."""
    records = Records(db, removed_texts)
    yield Indexer(db, root, records)
    records.finish()


class Indexer:
    def __init__(self, db: sqlite3.Connection, root: Path, records: Records) -> None:
        self._db, self._root, self._records = db, root, records
        # Whether a whole file has left the index, because it is gone or private.
        self.dropped_a_file = False

    def append(self, path: str, appended: Appended) -> bool:
        """Add an entry that we appended. False unless the index knew the file as it was just before."""
        known = self._indexed(path)
        if not known or known.signature != str(appended.before) or known.length != disk.size_in(appended.before):
            return False
        return self._add_tail(path, known, appended.data, appended.after)

    def extend(self, path: str) -> bool:
        """Add the entries at a file's end. False unless all before them is as it was."""
        known, signature = self._indexed(path), disk.signature_of(self._root / path)
        if not (known and known.length and 0 < disk.size_in(signature) - known.length <= limits.MIB):
            return False
        try:
            data = read_entry_file(self._root / path)
        except SoulError:
            return False
        tail = data[known.length :]
        starts_a_line = b"\n" in data[known.length - 1 : known.length + 2]
        if not starts_a_line or not entries.is_dated(tail.lstrip(b"\r\n")):
            return False
        if zlib.crc32(memoryview(data)[: known.length]) != known.crc:
            return False
        unchanged_since = disk.signature_of(self._root / path) == signature
        return self._add_tail(path, known, tail, signature if unchanged_since else None)

    def update(self, path: str, holds_entries: bool, deadline: float) -> bool:
        """Index a file as it is now. False if the deadline came first; a later call goes on from there."""
        project = passages.name_key(layout.split_project(path)[0])
        self._db.execute("INSERT OR IGNORE INTO files (path, project) VALUES (?, ?)", (path, project))
        number, old_signature = self._db.execute("SELECT id, signature FROM files WHERE path = ?", (path,)).fetchone()
        file, location = File(number, path, project), self._root / path
        started, signature = time.time_ns(), None
        try:
            signature = disk.signature_of(location)
            if old_signature == str(signature) or (holds_entries and self.extend(path)):
                return True
            data = read_bytes(location, limits.ENTRY_FILE_BYTES if holds_entries else limits.NOTE_BYTES) or b""
            trusted = disk.signature_of(location) == signature
            trusted &= holds_entries or disk.is_past_clock_tick(signature, started)
            if privacy.is_marked_private(data) or layout.is_conflict_copy(path):
                data, self.dropped_a_file = b"", True
            progress = self._follow(file, data, holds_entries, deadline)
            if progress.complete:
                progress.doubt = passages.date_problem(path, data, holds_entries, self._root)
        except sqlite3.Error:
            raise
        # Whatever is in one file, it must cost no more than that file.
        except Exception as error:
            self._empty(file)
            data, progress = b"", _Progress(start_of(file), fault=error)
            # A file that could not be opened may open next time.
            trusted = not isinstance(error, OSError) and not isinstance(error.__cause__, OSError)
        self._db.execute(
            "UPDATE files SET signature = ?, length = ?, crc = ?, last = ?, code = ?, problem = ? WHERE id = ?",
            (
                str(signature) if progress.complete and trusted else "",
                len(data) if progress.complete else 0,
                zlib.crc32(data),
                progress.last.head,
                *_problem(path, progress),
                number,
            ),
        )
        return progress.complete

    def delete(self, path: str) -> None:
        if known := self._indexed(path):
            self._empty(File(known.id, path, known.project))
            self._db.execute("DELETE FROM files WHERE id = ?", (known.id,))
            self.dropped_a_file = True

    def _indexed(self, path: str) -> _Indexed | None:
        row = self._db.execute(f"SELECT {', '.join(_Indexed._fields)} FROM files WHERE path = ?", (path,)).fetchone()
        return _Indexed(*row) if row else None

    def _add_tail(self, path: str, known: _Indexed, tail: bytes, signature: disk.Signature | None) -> bool:
        file = File(known.id, path, known.project)
        progress = _Progress(self._records.at(file, known.last))
        segment = progress.last.segment
        # The last segment loses its digest, so it is read again at the next change to the file.
        self._db.execute("REPLACE INTO segments (file, key) VALUES (?, ?)", (file.id, segment))
        try:
            for block, parse in passages.blocks(path, tail, True):
                if record := parse():
                    progress.last = self._records.add(file, record, block, segment, progress.last)
        except sqlite3.Error:
            raise
        # Reading the whole file meets the fault again, and reports it.
        except Exception:
            return False
        self._db.execute(
            "UPDATE files SET signature = ?, last = ?, length = ?, crc = ? WHERE id = ?",
            (str(signature or ""), progress.last.head, known.length + len(tail), zlib.crc32(tail, known.crc), file.id),
        )
        return True

    def _follow(self, file: File, data: bytes, holds_entries: bool, deadline: float) -> _Progress:
        """Make the file's records those of `data`."""
        segments = _segments(data) if holds_entries else {0: data}
        digests = {key: passages.digest(segment) for key, segment in segments.items()}
        # The first and last head of each segment whose bytes are as they were.
        unchanged: dict[int, tuple[int, int]] = {}
        # The records of the other segments, by the key of their block. Those whose block turns up again are kept.
        loose: dict[int, deque[Stored]] = defaultdict(deque)
        stored = self._db.execute("SELECT key, digest, first, last FROM segments WHERE file = ?", (file.id,))
        for key, digest, first, last in stored.fetchall():
            if digest is not None and digest == digests.get(key):
                unchanged[key] = first, last
            else:
                self._loosen(file, key, loose)
        progress = _Progress(start_of(file))
        for key, segment in segments.items():
            if key in unchanged:
                first, last = unchanged[key]
                if self._records.at(file, first).place > progress.last.place:
                    progress.last = self._records.at(file, last)
                    continue
                self._loosen(file, key, loose)
            first = self._follow_segment(file, key, segment, holds_entries, loose, progress, deadline)
            self._db.execute(
                "INSERT INTO segments VALUES (?, ?, ?, ?, ?)",
                (file.id, key, digests[key] if first else None, first, progress.last.head),
            )
        self._records.remove(record for records in loose.values() for record in records)
        return progress

    def _follow_segment(
        self,
        file: File,
        key: int,
        segment: bytes,
        holds_entries: bool,
        loose: dict[int, deque[Stored]],
        progress: _Progress,
        deadline: float,
    ) -> int:
        """Gives the head of the segment's first record, or 0 if the segment must be read again next time."""
        first, sound = 0, True
        for block, parse in passages.blocks(file.path, segment, holds_entries, self._root):
            before = progress.last
            if loose.get(block):
                progress.last = self._records.move(loose[block].popleft(), key, before)
            elif not progress.complete or (before.head and time.monotonic() > deadline):
                progress.complete = False
            else:
                try:
                    if record := parse():
                        progress.last = self._records.add(file, record, block, key, before)
                except sqlite3.Error:
                    raise
                # One block that cannot be read must not hide the others.
                except Exception as error:
                    progress.fault, sound = error, False
            if not first and progress.last is not before:
                first = progress.last.head
        return first if progress.complete and sound else 0

    def _loosen(self, file: File, segment: int, loose: dict[int, deque[Stored]]) -> None:
        self._db.execute("DELETE FROM segments WHERE file = ? AND key = ?", (file.id, segment))
        for record in self._records.of_segment(file, segment):
            loose[record.block].append(record)

    def _empty(self, file: File) -> None:
        self._db.execute("DELETE FROM segments WHERE file = ?", (file.id,))
        self._records.remove(self._records.of_file(file))


def _segments(data: bytes) -> dict[int, bytes]:
    """A file's segments in order, each under a key that is made from its opening heading."""
    segments: dict[int, bytes] = {}
    for start, end in entries.segments(data):
        key = passages.digest(data[start : start + _HEADING_BYTES]) if start else 0
        while key in segments:
            key = passages.digest(b"%d %d" % (key, start))
        segments[key] = data[start:end]
    return segments


def _problem(path: str, progress: _Progress) -> tuple[str | None, str | None]:
    """The code and the message of what is wrong with a file, if anything is."""
    fault = progress.fault
    if isinstance(fault, SoulError):
        codes = {NotText: "not_text", TooLarge: "too_large"}
        return codes.get(type(fault), "unreadable"), str(fault).encode(errors="replace").decode()
    if fault:
        _log.error("Could not index %s.", path, exc_info=fault)
        return "unreadable", f"{path} could not be read in full ({type(fault).__name__}), so search misses some of it."
    if layout.is_conflict_copy(path):
        advice = "It is not searched. Move what you want to keep into the real file, then delete the copy."
        return "conflict_copy", f"{path} looks like a copy that a sync tool left after a conflict. {advice}"
    return ("ambiguous_date", f"{path}: {progress.doubt}") if progress.doubt else (None, None)
