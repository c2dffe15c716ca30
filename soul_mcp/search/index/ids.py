"""Giving out passage ids. Those of removed passages are used again, so that edits do not make the arrays grow."""

from sqlite3 import Connection


class PassageIds:
    """For use within one transaction. Call `save` before it ends."""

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
