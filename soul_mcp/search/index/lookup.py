"""Reading records back from the index: by id, by time and by text."""

from dataclasses import replace
from datetime import datetime
from sqlite3 import Connection, DatabaseError

from soul_mcp.search.results import Hit, Problem
from soul_mcp.search.text import passages
from soul_mcp.store.entries import Entry

# A text up to this long is shown whole.
WHOLE_CHARS = 1200
_TIMELINE = "SELECT time, id FROM passages WHERE id = head AND project = ? AND kind = ?"


def hits(db: Connection, ids: list[int], whole: bool = False) -> list[Hit]:
    """The record of each passage: that passage alone if the record is long."""
    rows = db.execute(
        "SELECT p.id, head, parts, entry, text, stamp, path, tags, digest FROM passages p JOIN files ON files.id = file"
        f" WHERE p.id IN ({','.join('?' * len(ids))})",
        ids,
    )
    found = {}
    for passage, head, parts, entry, text, stamp, path, tags, digest in rows.fetchall():
        if passages.digest(str(text).encode()) != digest:
            raise DatabaseError("a text is damaged")
        when = datetime.fromisoformat(stamp) if stamp else None
        hit = Hit(
            entry, text.strip() if parts > 1 else text, when, path, tuple(tags.split("\n")) if tags else (), parts > 1
        )
        if parts > 1 and (whole or parts <= 2):
            texts = db.execute("SELECT text FROM passages WHERE id >= ? AND id < ? ORDER BY id", (head, head + parts))
            text = "".join(row[0] for row in texts)
            if whole or len(text) <= WHOLE_CHARS:
                hit = replace(hit, text=text, excerpt=False)
        found[passage] = hit
    return [found[passage] for passage in ids]


def head_of(db: Connection, entry_id: str, project: str) -> int | None:
    """The record with this id. Of several copies: an entry before a note, and this project's before another's."""
    row = db.execute(
        "SELECT id FROM passages WHERE entry = ? AND id = head ORDER BY kind, project = ? DESC, project = 0 DESC",
        (entry_id, passages.name_key(project)),
    ).fetchone()
    return int(row[0]) if row else None


def timeline(
    db: Connection, projects: tuple[str, ...], limit: int, start: int | None, later: bool = False, kind: int = 0
) -> list[int]:
    """Live records before `start`, newest first; or after it, oldest first."""
    place = db.execute("SELECT time, id FROM passages WHERE id = ?", (start,)).fetchone() or (float("inf"), 0)
    side, order = (">", "ASC") if later else ("<", "DESC")
    rows = [
        row
        for project in projects
        # Two ranges, as many entries can share one time.
        for condition in (f"time = ?3 AND id {side} ?4", f"time {side} ?3")
        for row in db.execute(
            f"{_TIMELINE} AND {condition} AND ended IS NULL ORDER BY time {order}, id {order} LIMIT ?5",
            (passages.name_key(project), kind, *place, limit),
        )
    ]
    return [row[1] for row in sorted(rows, reverse=not later)[:limit]]


def replaced_ids(db: Connection, head: int) -> list[str]:
    return [row[0] for row in db.execute("SELECT old FROM replaced WHERE head = ?", (head,))]


def successors(db: Connection, entry_id: str) -> list[int]:
    return [row[0] for row in db.execute("SELECT head FROM replaced WHERE old = ? ORDER BY time, head", (entry_id,))]


def twins(db: Connection, path: str, entry: Entry) -> list[Hit]:
    """Live entries of a file that have the day of `entry` and start like it."""
    rows = db.execute(
        "SELECT p.id FROM passages p INDEXED BY by_digest JOIN files ON files.id = file"
        " WHERE digest = ? AND p.id = head AND path = ? AND day = ? AND ended IS NULL",
        (passages.digest(passages.cut(entry.text[:2000])[0].encode()), path, entry.when and entry.when.toordinal()),
    ).fetchall()
    return hits(db, [row[0] for row in rows], whole=True) if rows else []


def problems(db: Connection, projects: tuple[str, ...] | None) -> list[Problem]:
    keys = projects and {passages.name_key(project) for project in projects}
    rows = db.execute("SELECT project, code, path, problem FROM files INDEXED BY faulty WHERE code IS NOT NULL")
    return sorted((Problem(*row[1:]) for row in rows if not keys or row[0] in keys), key=lambda problem: problem.path)


def texts(db: Connection, ids: list[int]) -> list[str]:
    found = dict(db.execute(f"SELECT id, text FROM passages WHERE id IN ({','.join('?' * len(ids))})", ids).fetchall())
    return [found[passage] for passage in ids]
