"""Bringing the index's rows in line with a file, touching only the blocks that changed."""

import contextlib
import time
import zlib
from collections import defaultdict
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from soul_mcp import limits
from soul_mcp.exceptions import NotText, SoulError
from soul_mcp.search import cues, passages, postings
from soul_mcp.search.database import UNDATED
from soul_mcp.search.passages import Record
from soul_mcp.store import disk, entries, layout
from soul_mcp.store.text import read_bytes
from soul_mcp.store.writer import Appended

# Entries less than this far apart belong to one sitting.
_SITTING_SECONDS = 3 * 3600
_FILE = "SELECT signature, length, crc, id, project, last FROM files WHERE path = ?"
_PLACE = "SELECT head, parts, time, previous, sitting, block FROM passages"


class _Place(NamedTuple):
    """Where a record stands among those of its file."""

    head: int = 0
    parts: int = 0
    time: float = UNDATED
    previous: int = 0
    sitting: int = 0
    block: int = 0

    def links(self, head: int, when: float) -> tuple[int, int]:
        """`previous` and `sitting` for the record that follows this one."""
        together = when != UNDATED and abs(when - self.time) < _SITTING_SECONDS
        return (self.head, self.sitting) if together else (0, head)


def signatures(db: Connection, under: str) -> dict[str, str]:
    """The indexed files at or below a path, each with the signature that it had."""
    rows = db.execute(
        "SELECT path, signature FROM files WHERE path = ?1 OR (path >= ?1 || '/' AND path < ?1 || '0')"
        if under
        else "SELECT path, signature FROM files WHERE ?1 = ''",
        (under,),
    )
    return dict(rows.fetchall())


class Indexing:
    """Changes within one transaction. `dropped` collects the digests of passages that left."""

    def __init__(self, db: Connection, dropped: set[int]) -> None:
        self._db = db
        self._dropped = dropped
        row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'passages'").fetchone()
        self._next: int = row[0] + 1 if row else 1

    def append(self, path: str, appended: Appended) -> None:
        """Add an entry that was appended, if the index knew the file as it was just before."""
        row = self._db.execute(_FILE, (path,)).fetchone()
        if row and row[0] == str(appended.before):
            self._grow(path, row, appended.data, appended.after)

    def extend(self, path: str, file: Path) -> bool:
        """Add the entries at a file's end, if all before them is as it was. This costs one read, and no parsing."""
        row, signature = self._db.execute(_FILE, (path,)).fetchone(), disk.signature_of(file)
        if not (row and signature and row[1] and 0 < signature[0] - row[1] <= limits.MIB):
            return False
        with contextlib.suppress(SoulError):
            data = read_bytes(file, limits.ENTRY_FILE_BYTES) or b""
            tail = data[row[1] :]
            same = zlib.crc32(memoryview(data)[: row[1]]) == row[2]
            if same and b"\n" in data[row[1] - 1 : row[1] + 2] and entries.is_dated(tail.lstrip(b"\r\n")):
                self._grow(path, row, tail, signature if disk.signature_of(file) == signature else None)
                return True
        return False

    def _grow(self, path: str, row: tuple[Any, ...], tail: bytes, signature: disk.Signature | None) -> None:
        _, length, crc, number, project, head = row
        records = [(key, parse()) for key, parse in passages.blocks(path, tail, True)]
        last = _Place(*self._db.execute(f"{_PLACE} WHERE id = ?", (head,)).fetchone() or ())
        for key, record in records:
            last = self._add(number, project, record, key, last) if record else last
        self._db.execute(
            "UPDATE files SET signature = ?, last = ?, length = ?, crc = ? WHERE id = ?",
            (str(signature or ""), last.head, length + len(tail), zlib.crc32(tail, crc), number),
        )

    def update(self, path: str, file: Path, holds_entries: bool, deadline: float) -> bool:
        """Index a file as it is now. False if the deadline came first; a later call goes on from there."""
        project = passages.name_key(layout.split_project(path)[0])
        self._db.execute("INSERT OR IGNORE INTO files (path, project) VALUES (?, ?)", (path, project))
        number, had = self._db.execute("SELECT id, signature FROM files WHERE path = ?", (path,)).fetchone()
        started, signature = time.time_ns(), disk.signature_of(file)
        if had == str(signature) or (holds_entries and self.extend(path, file)):
            return True
        known = self._places(number)
        last, whole, data = _Place(), True, b""
        fault: SoulError | None = None
        try:
            data = read_bytes(file, limits.ENTRY_FILE_BYTES if holds_entries else limits.NOTE_BYTES) or b""
            steady = disk.signature_of(file) == signature and (holds_entries or _settled(signature, started))
            for key, parse in passages.blocks(path, data, holds_entries):
                if known.get(key):
                    last = self._relink(known[key].pop(), last)
                elif whole := whole and (not last.head or time.monotonic() < deadline):
                    try:
                        if record := parse():
                            last = self._add(number, project, record, key, last)
                    except NotText as error:
                        fault = error
        except SoulError as error:
            # A file that could not be opened may open next time.
            fault, steady, data = error, _code(error) != "unreadable", b""
        self._remove([place for places in known.values() for place in places])
        stamp, length = str(signature) if whole and steady else "", len(data) if whole else 0
        self._db.execute(
            "UPDATE files SET signature = ?, last = ?, code = ?, problem = ?, length = ?, crc = ? WHERE id = ?",
            (stamp, last.head, fault and _code(fault), str(fault), length, zlib.crc32(data), number),
        )
        return whole

    def delete(self, path: str) -> None:
        for (number,) in self._db.execute("DELETE FROM files WHERE path = ? RETURNING id", (path,)).fetchall():
            self._remove([place for places in self._places(number).values() for place in places])

    def _places(self, file: int) -> dict[int, list[_Place]]:
        known = defaultdict(list)
        for row in self._db.execute(f"{_PLACE} WHERE file = ? AND id = head ORDER BY id DESC", (file,)):
            known[row[5]].append(_Place._make(row))
        return known

    def _relink(self, place: _Place, last: _Place) -> _Place:
        previous, sitting = links = last.links(place.head, place.time)
        if links == (place.previous, place.sitting):
            return place
        self._db.execute(
            "UPDATE passages SET previous = ?, sitting = ? WHERE id >= ? AND id < ?",
            (previous, sitting, place.head, place.head + place.parts),
        )
        return place._replace(previous=previous, sitting=sitting)

    def _add(self, file: int, project: int, record: Record, block: int, last: _Place) -> _Place:
        entry, head = record.entry, self._next
        texts, speaker = passages.cut(entry.text), cues.speaker_of(entry.text)
        speaker = speaker if record.kind == passages.ENTRY else ""
        when, day, stamp = UNDATED, 0, ""
        if entry.when:
            when, day, stamp = entry.when.timestamp(), entry.when.toordinal(), entry.when.isoformat()
        links = last.links(head, when)
        tags = "\n".join(" ".join(tag.split()) for tag in entry.tags)
        common = (head, len(texts), file, project, record.kind, when, day, passages.name_key(speaker), *links)
        self._db.executemany(
            "INSERT INTO passages (head, parts, file, project, kind, time, day, speaker, previous, sitting, block,"
            " entry, stamp, tags, id, traits, size, digest, label, text, ended)"
            f" VALUES ({'?, ' * 20} (SELECT min(time) FROM replaced WHERE old = ?12))",
            [
                (
                    *(*common, block, entry.id, stamp, tags, head + part),
                    *(
                        cues.traits(text, not part, speaker, entry.origin),
                        len(text),
                        passages.digest(text.encode()),
                    ),
                    *("" if part else record.label, text),
                )
                for part, text in enumerate(texts)
            ],
        )
        for old in entry.replaces:
            if old != entry.id:
                self._db.execute("INSERT INTO replaced VALUES (?, ?, ?)", (old, head, when))
        self._next += len(texts)
        return _Place(head, len(texts), when, *links, block)

    def _remove(self, places: list[_Place]) -> None:
        postings.withdraw(self._db, [place.head + part for place in places for part in range(place.parts)])
        for place in places:
            span = (place.head, place.head + place.parts)
            rows = self._db.execute("DELETE FROM passages WHERE id >= ? AND id < ? RETURNING digest", span)
            self._dropped.update(row[0] for row in rows.fetchall())


def _settled(signature: disk.Signature | None, now: int) -> bool:
    """A second change within one tick of the file system's clock could leave the signature as it is."""
    changed = signature and (signature[2] or signature[1])
    return not changed or abs(now - changed) > (2e7 if changed % 10**7 else 2e9)


def _code(fault: SoulError) -> str:
    return "not_text" if isinstance(fault, NotText) else "too_large" if fault.code == "TOO_LARGE" else "unreadable"


def drop_vectors(db: Connection, digests: set[int] | None) -> None:
    """Delete the vectors, of these digests or of any, that no passage uses."""
    unused = "DELETE FROM vectors WHERE NOT EXISTS (SELECT * FROM passages WHERE digest = vectors.digest)"
    if digests is None:
        db.execute(unused)
    else:
        db.executemany(f"{unused} AND digest = ?", [(digest,) for digest in digests])
