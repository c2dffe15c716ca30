"""The columns that depend on other records: neighbours in a conversation, replacements, and copies of an id."""

import json
import math
from sqlite3 import Connection
from typing import NamedTuple

from soul_mcp.search.index import schema
from soul_mcp.store.entries import read_fields, takes_over_at

# Turns that do not name their conversation belong to the same one until there is a pause this long.
_PAUSE_SECONDS = 3 * 3600
_LONGEST_CHAIN_OF_CORRECTIONS = 50

_TURNS = "SELECT head, parts, time, conversation, previous, opener FROM passages WHERE id = head AND thread != 0"
_OF_RECORD = "id >= :head AND id < :head + :parts"
# Most ids have one record, which replaces nothing and which nothing replaces. This selects the others,
# and the ids that replace them.
_RELATED_IDS = f"""
SELECT entry FROM passages WHERE id = head AND entry IN {schema.EACH} GROUP BY entry
HAVING count(*) > 1 OR entry IN (SELECT old FROM replaced) OR max(
    yields_to != {schema.NO_PROJECT} OR ended < 9e999 OR list_place != place
    OR id IN (SELECT head FROM replaced) OR id IN (SELECT head FROM overridden)
)
UNION SELECT entry FROM replaced JOIN passages ON id = replaced.head WHERE old IN {schema.EACH}"""


class Turn(NamedTuple):
    head: int
    parts: int
    time: float
    conversation: int
    previous: int
    opener: int

    def following(self, before: "Turn | None") -> "Turn":
        """This turn, linked as it must be when `before` is the one before it in its thread."""
        if before and (self.conversation or 0 <= self.time - before.time < _PAUSE_SECONDS):
            return self._replace(previous=before.head, opener=before.opener)
        return self._replace(previous=0, opener=self.head)


def turn_before(db: Connection, thread: int, place: int) -> Turn | None:
    row = db.execute(f"{_TURNS} AND thread = ? AND place < ? ORDER BY place DESC LIMIT 1", (thread, place)).fetchone()
    return Turn(*row) if row else None


def link_turns(db: Connection, thread: int, place: int) -> None:
    """Set right the links of a thread's turns, from this place on."""
    before = turn_before(db, thread, place)
    for row in db.execute(f"{_TURNS} AND thread = ? AND place >= ? ORDER BY place", (thread, place)).fetchall():
        before = Turn(*row).following(before)
        if before != row:
            db.execute(
                f"UPDATE passages SET previous = :previous, opener = :opener WHERE {_OF_RECORD}", before._asdict()
            )


class _Copy(NamedTuple):
    head: int
    parts: int
    project: int
    kind: int
    place: int
    list_place: int
    path: str
    time: float

    def preference(self) -> tuple[int, bool, str, int]:
        """An entry comes before a copy of it in a note, and a shared file before a project's."""
        return self.kind, self.project != schema.SHARED, self.path, self.place


def relate_ids(db: Connection, entry_ids: set[str]) -> None:
    """Work out anew, for each record of these ids, whether it is replaced, a second copy, or a corrected turn."""
    listed = json.dumps(list(entry_ids))
    waiting = {row[0] for row in db.execute(_RELATED_IDS, (listed, listed))}
    # The rounds are limited because entries that were edited by hand can replace each other in a circle.
    for _ in range(_LONGEST_CHAIN_OF_CORRECTIONS):
        if not waiting:
            break
        waiting = {follower for entry_id in waiting for follower in _relate(db, entry_id)}


def _relate(db: Connection, entry_id: str) -> list[str]:
    """Gives the ids of the replacements that may have to follow this one to another place."""
    rows = db.execute(
        "SELECT head, parts, p.project, kind, place, list_place, path, time FROM passages p"
        " JOIN files ON files.id = file WHERE p.id = head AND entry = ?",
        (entry_id,),
    )
    copies = [_Copy(*row) for row in rows]
    if len(copies) > 1:
        copies.sort(key=_Copy.preference)
    replacements = db.execute(
        "SELECT project, time, fields, entry FROM replaced JOIN passages ON id = replaced.head WHERE old = ?",
        (entry_id,),
    ).fetchall()
    best_of_project: dict[int, _Copy] = {}
    moved = False
    for copy in copies:
        if best_of_project.setdefault(copy.project, copy) is not copy:
            yields_to = copy.project
        else:
            yields_to = schema.NO_PROJECT if copy is copies[0] else copies[0].project
        starts = [(project, _start(time, fields, copy)) for project, time, fields, _entry in replacements]
        ended = _apply_replacements(db, copy, starts)
        list_place = _place_of_corrected_turn(db, copy.head) or copy.place
        moved |= list_place != copy.list_place
        db.execute(
            f"UPDATE passages SET yields_to = :yields_to, ended = :ended, list_place = :list_place WHERE {_OF_RECORD}",
            copy._asdict() | {"yields_to": yields_to, "ended": ended, "list_place": list_place},
        )
    return [entry for *_, entry in replacements] if moved else []


def _start(time: float, fields: str, old: _Copy) -> float:
    stored = read_fields(fields).get("stored")
    return takes_over_at(time, stored, old.time)


def _apply_replacements(db: Connection, copy: _Copy, replacements: list[tuple[int, float]]) -> float:
    """Note the projects that have replaced a shared record for themselves. Gives the time when it ends for all."""
    db.execute("DELETE FROM overridden WHERE head = ?", (copy.head,))
    ended = math.inf
    for project, time in sorted(replacements):
        if copy.project == schema.SHARED and project != schema.SHARED:
            db.execute("INSERT OR IGNORE INTO overridden VALUES (?, ?, ?)", (copy.head, project, time))
        else:
            ended = min(ended, time)
    return ended


def _place_of_corrected_turn(db: Connection, head: int) -> int | None:
    """A replacement that keeps the time of a turn is its correction, and stands where the turn stood."""
    row = db.execute(
        "SELECT turn.list_place FROM replaced"
        " JOIN passages correction ON correction.id = replaced.head"
        " JOIN passages turn ON turn.entry = replaced.old AND turn.id = turn.head AND turn.time = correction.time"
        " WHERE replaced.head = ?"
        f" AND (turn.thread != 0 OR turn.source = {schema.IMPORT} OR turn.list_place != turn.place)"
        " ORDER BY turn.project = correction.project DESC, turn.place",
        (head,),
    ).fetchone()
    return int(row[0]) if row else None
