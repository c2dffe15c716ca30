"""Adding, moving and removing records within one transaction."""

import functools
from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

from soul_mcp.search.index import postings, relations, rows
from soul_mcp.search.text.passages import Record

# Records are added this many places apart, which leaves room to put others between them without moving many.
PLACE_STEP = 1 << 8
# Each file has a range of places of its own.
_PLACES_PER_FILE = 1 << 36

_STORED = "SELECT head, parts, place, thread, block, segment, entry FROM passages"


class PassageIds:
    """Gives out ids within one transaction. Call `save` before it ends.

    The ids of removed passages are used again, so that edits do not make the arrays grow.
    """

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._next, self._any_free = db.execute("SELECT next_id, EXISTS (SELECT * FROM free_ids) FROM state").fetchone()

    def take(self, count: int) -> int:
        """The first of `count` consecutive ids."""
        smallest_fit = "SELECT start, size FROM free_ids WHERE size >= ? ORDER BY size, start LIMIT 1"
        if not (self._any_free and (run := self._db.execute(smallest_fit, (count,)).fetchone())):
            self._next += count
            return int(self._next - count)
        start, size = run
        self._db.execute("DELETE FROM free_ids WHERE start = ?", (start,))
        if size > count:
            self._db.execute("INSERT INTO free_ids VALUES (?, ?)", (start + count, size - count))
        self._db.executemany("REPLACE INTO touched (passage) VALUES (?)", zip(range(start, start + count)))
        return int(start)

    def give_back(self, start: int, size: int) -> None:
        """Free a run of ids, and join it to the free runs on either side."""
        after = self._db.execute("DELETE FROM free_ids WHERE start = ? RETURNING size", (start + size,)).fetchall()
        size += after[0][0] if after else 0
        nearest_before = "SELECT start, size FROM free_ids WHERE start < ? ORDER BY start DESC LIMIT 1"
        before_start, before_size = self._db.execute(nearest_before, (start,)).fetchone() or (0, 0)
        if before_start + before_size == start:
            start, size = before_start, before_size + size
        self._db.execute("REPLACE INTO free_ids VALUES (?, ?)", (start, size))
        self._any_free = True

    def save(self) -> None:
        self._db.execute("UPDATE state SET next_id = ?1 WHERE next_id != ?1", (self._next,))


class File(NamedTuple):
    id: int
    path: str
    project: int


class Stored(NamedTuple):
    """A record in the index. One with `head` 0 stands for the start of its file."""

    head: int
    parts: int
    place: int
    thread: int
    block: int
    segment: int
    entry: str


def start_of(file: File) -> Stored:
    return Stored(head=0, parts=0, place=file.id * _PLACES_PER_FILE, thread=0, block=0, segment=0, entry="")


class Records:
    """Call `finish` before the transaction ends. `removed_texts` collects the digests of the passages that left."""

    def __init__(self, db: Connection, removed_texts: set[int]) -> None:
        self._db = db
        self._removed_texts = removed_texts
        self._ids = PassageIds(db)
        self._changed_ids: set[str] = set()
        # For each thread that changed, the first place at which it did.
        self._changed_threads: dict[int, int] = {}

    def at(self, file: File, head: int) -> Stored:
        row = self._db.execute(f"{_STORED} WHERE id = ?", (head,)).fetchone()
        return Stored(*row) if row else start_of(file)

    def of_file(self, file: File) -> list[Stored]:
        return [Stored(*row) for row in self._db.execute(f"{_STORED} WHERE file = ? AND id = head", (file.id,))]

    def of_segment(self, file: File, segment: int) -> list[Stored]:
        found = self._db.execute(f"{_STORED} WHERE file = ? AND segment = ? AND id = head", (file.id, segment))
        return sorted((Stored(*row) for row in found), key=lambda record: record.place)

    def add(self, file: File, record: Record, block: int, segment: int, before: Stored) -> Stored:
        """Add a record that follows `before` in its file."""
        passages = rows.rows_of(record, file.path)
        first, entry = passages[0], record.entry
        head, place, thread = self._ids.take(len(passages)), before.place + PLACE_STEP, first["thread"]
        turn = relations.Turn(head, len(passages), first["time"], first["conversation"], previous=0, opener=head)
        if thread:
            turn = turn.following(relations.turn_before(self._db, thread, place))
        if first["is_judged"]:
            first["weight"] = self._weight_by_meaning(first["digest"], otherwise=first["weight"])
        for passage in passages if rows.is_persons_turn(first) else ():
            passage["tells"] = self._tells(passage["digest"], passage["text"])
        position = {"head": head, "file": file.id, "project": file.project, "segment": segment, "block": block}
        position |= {"place": place, "list_place": place, "previous": turn.previous, "opener": turn.opener}
        for number, passage in enumerate(passages):
            passage.update(position, id=head + number)
        self._db.executemany(_insert_statement(tuple(first)), [tuple(passage.values()) for passage in passages])
        self._db.executemany("INSERT INTO unposted VALUES (?)", zip(range(head, head + len(passages))))
        for old in set(entry.replaces) - {entry.id}:
            self._db.execute("INSERT INTO replaced VALUES (?, ?)", (old, head))
            self._changed_ids.add(old)
        stored = Stored(head, len(passages), place, thread, block, segment, entry.id)
        self._note_change(stored)
        return stored

    def move(self, record: Stored, segment: int, before: Stored) -> Stored:
        """Make a record whose text has not changed follow `before` in its file."""
        moved = record._replace(place=max(record.place, before.place + 1), segment=segment)
        if moved != record:
            self._db.execute(
                "UPDATE passages SET place = :place, list_place = :place, segment = :segment"
                " WHERE id >= :head AND id < :head + :parts",
                moved._asdict(),
            )
            self._note_change(record)
        return moved

    def remove(self, records: Iterable[Stored]) -> None:
        records = sorted(records)
        postings.withdraw(self._db, [record.head + part for record in records for part in range(record.parts)])
        for record in records:
            span = (record.head, record.head + record.parts)
            digests = self._db.execute("DELETE FROM passages WHERE id >= ? AND id < ? RETURNING digest", span)
            self._removed_texts.update(row[0] for row in digests.fetchall())
            replaced = self._db.execute("DELETE FROM replaced WHERE head = ? RETURNING old", (record.head,))
            self._changed_ids.update(row[0] for row in replaced.fetchall())
            self._ids.give_back(record.head, record.parts)
            self._note_change(record)

    def finish(self) -> None:
        self._ids.save()
        for thread, place in self._changed_threads.items():
            relations.link_turns(self._db, thread, place)
        if self._changed_ids:
            relations.relate_ids(self._db, self._changed_ids)

    def _weight_by_meaning(self, digest: int, otherwise: int) -> int:
        """A text that is moved or repeated is not embedded again, so it takes the weight that it was given then."""
        judged = "SELECT weight FROM vectors WHERE digest = ? AND weight IS NOT NULL ORDER BY id DESC"
        row = self._db.execute(judged, (digest,)).fetchone()
        return int(row[0]) if row else otherwise

    def _tells(self, digest: int, text: str) -> int:
        """The judgement that was made with the text's vector, or until then one by its words."""
        judged = "SELECT tells FROM vectors WHERE digest = ? AND tells IS NOT NULL ORDER BY id DESC"
        row = self._db.execute(judged, (digest,)).fetchone()
        return int(row[0]) if row else rows.tells(text)

    def _note_change(self, record: Stored) -> None:
        self._changed_ids.add(record.entry)
        if record.thread:
            earliest = self._changed_threads.get(record.thread, record.place)
            self._changed_threads[record.thread] = min(earliest, record.place)


@functools.cache
def _insert_statement(columns: tuple[str, ...]) -> str:
    return f"INSERT INTO passages ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
