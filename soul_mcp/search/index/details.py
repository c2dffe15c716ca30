"""One entry with its neighbours and replacements. In a conversation, a corrected turn stands where the original did."""

from sqlite3 import Connection

from soul_mcp.exceptions import NotFound
from soul_mcp.search.index import lookup
from soul_mcp.search.results import SOURCES, Detail, Hit

# Each of these follows the replacements of a turn one step, as far as they keep its place.
_CORRECTED = """
SELECT old.id FROM replaced JOIN passages new ON new.id = replaced.head
JOIN passages old ON old.entry = replaced.old AND old.id = old.head AND old.list_place = new.list_place
WHERE new.id = ?"""
_CORRECTION = """
SELECT new.id FROM passages old JOIN replaced ON replaced.old = old.entry
JOIN passages new ON new.id = replaced.head AND new.list_place = old.list_place
WHERE old.id = ?"""


def head_of(db: Connection, entry_id: str, project: str) -> int:
    if heads := lookup.heads_of(db, entry_id, project):
        return heads[0]
    raise NotFound(f"No memory has the id {entry_id[:64]!r}. Use recall to find its id.")


def detail_of(db: Connection, entry_id: str, project: str) -> Detail:
    head = head_of(db, entry_id, project)
    (hit,) = lookup.hits(db, [head], whole=True)
    before, after = neighbours(db, head, 1) or _neighbours_in_time(db, head, hit, project)
    replacements = lookup.hits(db, lookup.replacements(db, entry_id))
    # What a project puts in the place of a shared entry counts only in that project.
    counting = (newer.id for newer in replacements if hit.project or newer.project in ("", project))
    return Detail(
        hit=hit,
        before=next(iter(lookup.hits(db, before)), None),
        after=next(iter(lookup.hits(db, after)), None),
        replaces=lookup.hits(db, lookup.preferred_heads(db, [old for old in hit.replaces if old != hit.id], project)),
        replacements=replacements,
        replaced_by=next(counting, None),
    )


def _neighbours_in_time(db: Connection, head: int, hit: Hit, project: str) -> tuple[list[int], list[int]]:
    """The nearest entry before and after, among those that are no turn of a conversation."""
    if not hit.when:
        return [], []
    projects, sources = ("", hit.project or project), range(len(SOURCES))
    before = lookup.timeline(db, projects, sources, 1, head, with_turns=False)
    return before, lookup.timeline(db, projects, sources, 1, head, forwards=True, with_turns=False)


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
