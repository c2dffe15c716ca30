"""Reading a conversation in order, with each corrected turn standing where the original stood."""

from sqlite3 import Connection

# Each of these follows the replacements of a turn one step, as far as they keep its place.
_CORRECTED = """
SELECT old.id FROM replaced JOIN passages new ON new.id = replaced.head
JOIN passages old ON old.entry = replaced.old AND old.id = old.head AND old.list_place = new.list_place
WHERE new.id = ?"""
_CORRECTION = """
SELECT new.id FROM passages old JOIN replaced ON replaced.old = old.entry
JOIN passages new ON new.id = replaced.head AND new.list_place = old.list_place
WHERE old.id = ?"""


def neighbours(db: Connection, head: int, count: int) -> tuple[list[int], list[int]] | None:
    """Up to `count` turns before this record and after it, each in order. None if it is no turn of a conversation."""
    original = _follow(db, _CORRECTED, head)
    thread, place, opener = db.execute(
        "SELECT thread, place, opener FROM passages WHERE id = ?", (original,)
    ).fetchone()
    if not thread:
        return None

    def side(comparison: str, order: str) -> list[int]:
        turns = db.execute(
            "SELECT id, opener FROM passages WHERE id = head AND thread != 0 AND thread = ?"
            f" AND place {comparison} ? AND list_place = place AND yields_to != project ORDER BY place {order} LIMIT ?",
            (thread, place, count),
        )
        return [_follow(db, _CORRECTION, turn) for turn, its_opener in turns.fetchall() if its_opener == opener]

    return side("<", "DESC")[::-1], side(">", "ASC")


def _follow(db: Connection, step: str, head: int) -> int:
    """The last record that repeating `step` leads to."""
    visited = {head}
    while (row := db.execute(step, (head,)).fetchone()) and row[0] not in visited:
        head = row[0]
        visited.add(head)
    return head
