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
from soul_mcp.search.index import postings
from soul_mcp.search.index.database import UNDATED
from soul_mcp.search.text import cues, passages
from soul_mcp.search.text.passages import Record
from soul_mcp.store import disk, entries, layout
from soul_mcp.store.text import read_bytes, read_entry_file
from soul_mcp.store.writer import Appended

# Entries less than this far apart belong to one sitting.
_SITTING_SECONDS = 3 * 3600
# Of a heading, as far as the end of its id.
_HEADING_BYTES = 40
_FILE = "SELECT signature, length, crc, id, project, last FROM files WHERE path = ?"
_PLACE = "SELECT head, parts, time, previous, sitting, block, segment FROM passages"


class _Place(NamedTuple):
    """Where a record stands among those of its file."""

    head: int = 0
    parts: int = 0
    time: float = UNDATED
    previous: int = 0
    sitting: int = 0
    block: int = 0
    segment: int = 0

    def links(self, head: int, when: float) -> tuple[int, int]:
        """`previous` and `sitting` for the record that follows this one."""
        together = when != UNDATED and abs(when - self.time) < _SITTING_SECONDS
        return (self.head, self.sitting) if together else (0, head)


_Known = dict[int, list[_Place]]


def _segments(data: bytes) -> dict[int, bytes]:
    """A file's segments in order, each under a key made from its opening heading."""
    parts: dict[int, bytes] = {}
    for start, end in entries.segments(data):
        key = passages.digest(data[start : start + _HEADING_BYTES]) if start else 0
        while key in parts:
            key = passages.digest(b"%d %d" % (key, start))
        parts[key] = data[start:end]
    return parts


def signatures(db: Connection, under: str) -> dict[str, str]:
    """The indexed files at or below a path, each with the signature that it had."""
    every = "SELECT path, signature FROM files"
    below = f"{every} WHERE path = ?1 OR (path >= ?1 || '/' AND path < ?1 || '0')"
    return dict((db.execute(below, (under,)) if under else db.execute(every)).fetchall())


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
            data = read_entry_file(file)
            tail = data[row[1] :]
            same = zlib.crc32(memoryview(data)[: row[1]]) == row[2]
            if same and b"\n" in data[row[1] - 1 : row[1] + 2] and entries.is_dated(tail.lstrip(b"\r\n")):
                self._grow(path, row, tail, signature if disk.signature_of(file) == signature else None)
                return True
        return False

    def _grow(self, path: str, row: tuple[Any, ...], tail: bytes, signature: disk.Signature | None) -> None:
        _, length, crc, number, project, head = row
        records = [(key, parse()) for key, parse in passages.blocks(path, tail, True)]
        last = self._place(head)
        self._db.execute("INSERT OR REPLACE INTO segments (file, key) VALUES (?, ?)", (number, last.segment))
        for key, record in records:
            last = self._add(number, project, record, key, last.segment, last) if record else last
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
        fault: SoulError | None
        try:
            data = read_bytes(file, limits.ENTRY_FILE_BYTES if holds_entries else limits.NOTE_BYTES) or b""
            steady = disk.signature_of(file) == signature and (holds_entries or _settled(signature, started))
            last, whole, fault = self._follow(number, project, path, data, holds_entries, deadline)
        except SoulError as error:
            # A file that could not be opened may open next time.
            fault, steady, data = error, _code(error) != "unreadable", b""
            last, whole = _Place(), True
            self._empty(number)
        stamp, length = str(signature) if whole and steady else "", len(data) if whole else 0
        self._db.execute(
            "UPDATE files SET signature = ?, last = ?, code = ?, problem = ?, length = ?, crc = ? WHERE id = ?",
            (stamp, last.head, fault and _code(fault), str(fault), length, zlib.crc32(data), number),
        )
        return whole

    def _follow(
        self, file: int, project: int, path: str, data: bytes, holds_entries: bool, deadline: float
    ) -> tuple[_Place, bool, NotText | None]:
        """Match the rows to `data`. Gives its last record, whether all were reached, and any block's fault."""
        parts = _segments(data) if holds_entries else {0: data}
        digests = {key: passages.digest(part) for key, part in parts.items()}
        stored = self._db.execute("SELECT key, digest, first, last FROM segments WHERE file = ?", (file,)).fetchall()
        same = {row[0]: row[2:] for row in stored if row[1] is not None and row[1] == digests.get(row[0])}
        known: _Known = defaultdict(list)
        for key in {row[0] for row in stored} - same.keys():
            self._release(file, key, known)
        last, whole, fault = _Place(), True, None
        for key, part in parts.items():
            if key in same:
                opening = self._place(same[key][0])
                if last.links(opening.head, opening.time) == (opening.previous, opening.sitting):
                    last = self._place(same[key][1])
                    continue
                self._release(file, key, known)
            first, sound = 0, True
            for block, parse in passages.blocks(path, part, holds_entries):
                before = last
                if known.get(block):
                    last = self._relink(known[block].pop(), key, last)
                elif whole := whole and (not last.head or time.monotonic() < deadline):
                    try:
                        last = self._add(file, project, record, block, key, last) if (record := parse()) else last
                    except NotText as error:
                        fault, sound = error, False
                first = first or (last.head if last is not before else 0)
            digest = digests[key] if whole and sound and first else None
            self._db.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?)", (file, key, digest, first, last.head))
        self._remove([place for places in known.values() for place in places])
        return last, whole, fault

    def delete(self, path: str) -> None:
        for (number,) in self._db.execute("DELETE FROM files WHERE path = ? RETURNING id", (path,)).fetchall():
            self._empty(number)

    def _empty(self, file: int) -> None:
        self._db.execute("DELETE FROM segments WHERE file = ?", (file,))
        self._remove([_Place._make(row) for row in self._db.execute(f"{_PLACE} WHERE file = ? AND id = head", (file,))])

    def _place(self, head: int) -> _Place:
        return _Place(*self._db.execute(f"{_PLACE} WHERE id = ?", (head,)).fetchone() or ())

    def _release(self, file: int, segment: int, known: _Known) -> None:
        """Give up a segment, and put its records among those that wait for their block to turn up."""
        self._db.execute("DELETE FROM segments WHERE file = ? AND key = ?", (file, segment))
        rows = f"{_PLACE} WHERE file = ? AND segment = ? AND id = head ORDER BY id DESC"
        for place in map(_Place._make, self._db.execute(rows, (file, segment))):
            known[place.block].append(place)

    def _relink(self, place: _Place, segment: int, last: _Place) -> _Place:
        previous, sitting = last.links(place.head, place.time)
        if (previous, sitting, segment) == (place.previous, place.sitting, place.segment):
            return place
        self._db.execute(
            "UPDATE passages SET previous = ?, sitting = ?, segment = ? WHERE id >= ? AND id < ?",
            (previous, sitting, segment, place.head, place.head + place.parts),
        )
        return place._replace(previous=previous, sitting=sitting, segment=segment)

    def _add(self, file: int, project: int, record: Record, block: int, segment: int, last: _Place) -> _Place:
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
            " entry, stamp, tags, segment, id, traits, size, digest, label, text, ended)"
            f" VALUES ({'?, ' * 21} (SELECT min(time) FROM replaced WHERE old = ?12))",
            [
                (
                    *(*common, block, entry.id, stamp, tags, segment, head + part),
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
        return _Place(head, len(texts), when, *links, block, segment)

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
