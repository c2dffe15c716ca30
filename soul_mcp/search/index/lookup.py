"""Reading records back from the index by SQL alone. Nothing here needs numpy, so a wake and a hook stay quick."""

import functools
import json
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from sqlite3 import Connection
from typing import NamedTuple

from soul_mcp.search.index import rows, schema
from soul_mcp.search.index.database import Damaged
from soul_mcp.search.index.schema import EACH
from soul_mcp.search.results import Hit, Kind, Problem
from soul_mcp.search.text import passages
from soul_mcp.search.text.passages import name_key
from soul_mcp.store.entries import Entry, read_fields

# A text up to this long is shown whole.
WHOLE_CHARS = 1200
_MOST_PARTS_SHOWN_WHOLE = 2
_KINDS: dict[int, Kind] = {passages.ENTRY: "entry", passages.NOTE: "note", passages.JOURNAL: "journal"}

_PASSAGES = (
    "SELECT p.id, head, parts, kind, entry, text, digest, stamp, tags, weight, tells, fields, path"
    " FROM passages p JOIN files ON files.id = file"
)
_IS_ATTENDED = "NOT instr(' ' || fields, ' unattended=yes')"


class _Passage(NamedTuple):
    id: int
    head: int
    parts: int
    kind: int
    entry: str
    text: str
    digest: int
    stamp: str
    tags: str
    weight: int
    tells: int
    fields: str
    path: str


def present() -> float:
    """The end of this minute. Entries are dated to the minute, so what is dated before this counts by now."""
    return (time.time() // 60 + 1) * 60 - 0.001


def hits(db: Connection, ids: Sequence[int], whole: bool = False) -> list[Hit]:
    """The record of each passage. Of a long record only that passage is given, unless `whole` is set."""
    found = db.execute(f"{_PASSAGES} WHERE p.id IN {EACH}", (json.dumps(ids),)).fetchall() if ids else []
    by_id = {passage.id: _hit(db, passage, whole) for passage in map(_Passage._make, found)}
    return [by_id[passage] for passage in ids]


def _hit(db: Connection, passage: _Passage, whole: bool) -> Hit:
    hit = _passage_as_hit(passage)
    if hit.excerpt and (whole or passage.parts <= _MOST_PARTS_SHOWN_WHOLE):
        span = (passage.head, passage.head + passage.parts)
        parts = db.execute(
            "SELECT text, digest, tells FROM passages WHERE id >= ? AND id < ? ORDER BY id", span
        ).fetchall()
        text = "".join(_checked(text, digest) for text, digest, _tells in parts)
        if whole or len(text) <= WHOLE_CHARS:
            return replace(hit, text=text, excerpt=False, tells=max(tells for *_, tells in parts) / 255)
    return hit


# Every wake reads the same few hundred entries for the profile, and the page those of every project.
@functools.lru_cache(4096)
def _passage_as_hit(passage: _Passage) -> Hit:
    text, excerpt = _checked(passage.text, passage.digest), passage.parts > 1
    return Hit(
        id=passage.entry,
        text=text.strip() if excerpt else text,
        when=datetime.fromisoformat(passage.stamp) if passage.stamp else None,
        path=passage.path,
        tags=tuple(passage.tags.split("\n")) if passage.tags else (),
        excerpt=excerpt,
        kind=_KINDS[passage.kind],
        weight=passage.weight,
        tells=passage.tells / 255,
        **read_fields(passage.fields),
    )


def _checked(text: str, digest: int) -> str:
    if passages.digest(str(text).encode()) != digest:
        raise Damaged("a text is damaged")
    return text


def texts(db: Connection, ids: Sequence[int]) -> list[str]:
    found = dict(db.execute(f"SELECT id, text FROM passages WHERE id IN {EACH}", (json.dumps(ids),)).fetchall())
    return [found[passage] for passage in ids]


def entry_ids(db: Connection, heads: Sequence[int]) -> list[str]:
    found = dict(db.execute(f"SELECT id, entry FROM passages WHERE id IN {EACH}", (json.dumps(heads),)).fetchall())
    return [found[head] for head in heads]


def heads_of(db: Connection, entry_id: str, project: str = "") -> list[int]:
    """Every record with this id. An entry comes before a copy in a note, and `project`'s before another project's."""
    found = db.execute(
        "SELECT id FROM passages WHERE entry = ? AND id = head"
        " ORDER BY kind, yields_to = project, project != ?, yields_to != ?",
        (entry_id.encode(errors="replace").decode(), name_key(project), schema.NO_PROJECT),
    )
    return [row[0] for row in found]


def preferred_heads(db: Connection, ids: Iterable[str], project: str = "") -> list[int]:
    """For each id, the one record that `heads_of` puts first if several files hold it. Unknown ids are left out."""
    return [head for entry_id in ids for head in heads_of(db, entry_id, project)[:1]]


def source_turns(db: Connection, heads: Sequence[int]) -> list[tuple[int, int]]:
    """Pairs of one of these records and the turn that it was learned from."""
    found = db.execute(f"SELECT id, fields FROM passages WHERE id IN {EACH}", (json.dumps(heads),)).fetchall()
    sources = [(head, _source_in(fields)) for head, fields in found]
    wanted = json.dumps([source for _head, source in sources])
    turns = dict(db.execute(f"SELECT entry, id FROM passages WHERE id = head AND entry IN {EACH}", (wanted,)))
    return [(head, turns[source]) for head, source in sources if source in turns]


@functools.lru_cache(1024)
def _source_in(fields: str) -> str:
    return str(read_fields(fields).get("source", ""))


def replacements(db: Connection, entry_id: str) -> list[int]:
    """The records that replace this id, oldest first."""
    found = db.execute(
        "SELECT id FROM replaced JOIN passages ON id = replaced.head WHERE old = ? ORDER BY time, place", (entry_id,)
    )
    return [row[0] for row in found]


def successors(db: Connection, head: int) -> list[int]:
    """The records that replace this one, those that replace them, and so on."""
    found = db.execute(
        "WITH RECURSIVE chain (id) AS (VALUES (?) UNION SELECT replaced.head FROM chain"
        " JOIN passages ON passages.id = chain.id JOIN replaced ON old = entry) SELECT id FROM chain",
        (head,),
    )
    return [row[0] for row in found][1:]


def _project_keys(db: Connection, projects: tuple[str, ...] | None) -> list[int]:
    if projects is None:
        return [row[0] for row in db.execute("SELECT DISTINCT project FROM files")]
    return [name_key(project) for project in dict.fromkeys(projects)]


def is_live(projects: tuple[str, ...] | None) -> str:
    """The condition that a record is in these projects, and as seen from them neither replaced nor a second copy.

    `View.visible` applies the same rule to the arrays.
    """
    now = present()
    if projects is None:
        return f"ended > {now} AND yields_to = {schema.NO_PROJECT}"
    keys = ", ".join(str(name_key(project)) for project in projects)
    overridden = (
        f"SELECT * FROM overridden o WHERE o.head = passages.head AND o.project IN ({keys}) AND o.time <= {now}"
    )
    return f"+project IN ({keys}) AND ended > {now} AND yields_to NOT IN ({keys}) AND NOT EXISTS ({overridden})"


def timeline(
    db: Connection,
    projects: tuple[str, ...] | None,
    sources: Sequence[int],
    limit: int,
    start: int | None = None,
    forwards: bool = False,
    with_turns: bool = True,
    with_unattended: bool = True,
) -> list[int]:
    """Live records before the record `start` or before now, newest first. With `forwards`, the next ones."""
    keys = _project_keys(db, projects)
    position = db.execute("SELECT time, list_place FROM passages WHERE id = ?", (start,)).fetchone()
    side, order = (">", "ASC") if forwards else ("<", "DESC")
    # One query for each run of the index by_time, in which the records lie in order already.
    of_one_run = (
        "SELECT time, list_place, project, id FROM passages INDEXED BY by_time"
        f" WHERE id = head AND project = ? AND source = ? AND (thread != 0) = ? AND (time, list_place) {side} (?, ?)"
        f" AND ({with_unattended} OR {_IS_ATTENDED})"
        f" AND {is_live(projects)} ORDER BY time {order}, list_place {order} LIMIT ?"
    )
    runs = [(key, source, is_turn) for key in keys for source in sources for is_turn in {False, with_turns}]
    found = [row for run in runs for row in db.execute(of_one_run, (*run, *(position or (present(), math.inf)), limit))]
    return [head for _time, _place, _project, head in sorted(found, reverse=not forwards)[:limit]]


def replaced_since(db: Connection, moment: float) -> list[tuple[Hit, Hit]]:
    """Each entry that was replaced after that moment, with its replacement. A correction does not tell its time."""
    pairs = db.execute(
        "SELECT old.id, new.id FROM replaced CROSS JOIN passages new ON new.id = replaced.head"
        " CROSS JOIN passages old ON old.entry = replaced.old AND old.id = old.head"
        f" WHERE new.source != {schema.IMPORT} AND (new.time > ? OR new.time <= old.time)",
        (moment,),
    ).fetchall()
    return list(zip(hits(db, [old for old, _ in pairs]), hits(db, [new for _, new in pairs]), strict=True))


def telling_turns(db: Connection, since: float, limit: int | None) -> list[str]:
    """The ids of the live turns that a hook kept and that seem to tell something, newest first."""
    of_one_source = (
        f"SELECT time, list_place, entry FROM passages INDEXED BY telling WHERE tells >= {schema.TELLING}"
        f" AND source = ? AND time >= ? AND {is_live(None)} AND {_IS_ATTENDED}"
        " ORDER BY time DESC, list_place DESC LIMIT ?"
    )
    sources = schema.RECORD, schema.CAPTURE
    found = [row for source in sources for row in db.execute(of_one_source, (source, since, limit or -1))]
    return list(dict.fromkeys(row[-1] for row in sorted(found, reverse=True)))[:limit]


def by_weight(db: Connection, projects: tuple[str, ...] | None, limit: int) -> list[int]:
    """The live entries that belong in the profile most, and of equal ones the newest."""
    keys = _project_keys(db, projects)
    of_one_project = (
        "SELECT weight, time, list_place, id FROM passages INDEXED BY by_weight"
        f" WHERE weight > 0 AND project = ? AND time <= ? AND {is_live(projects)}"
        " ORDER BY weight DESC, time DESC, list_place DESC LIMIT ?"
    )
    found = [row for key in keys for row in db.execute(of_one_project, (key, present(), limit))]
    return [row[-1] for row in sorted(found, reverse=True)[:limit]]


def on_agenda(db: Connection) -> list[int]:
    """The open entries of all projects, and the events from two days ago on. Nothing replaces them, now or later."""
    found = db.execute(
        "SELECT id FROM passages INDEXED BY agenda WHERE on_agenda > 0 AND on_agenda > ? AND id = head"
        f" AND ended = 9e999 AND yields_to = {schema.NO_PROJECT} AND id NOT IN (SELECT head FROM overridden)"
        " ORDER BY time, place",
        (time.time() - 2 * 24 * 3600,),
    )
    return [row[0] for row in found]


def starting_alike(db: Connection, path: str, entry: Entry) -> list[int]:
    """The entries of a file, not replaced, that have the day of `entry` and start with the same words, in order."""
    found = db.execute(
        "SELECT id FROM passages INDEXED BY by_opening WHERE opening != 0 AND opening = ? AND day = ?"
        " AND file = (SELECT id FROM files WHERE path = ?) AND ended = 9e999 ORDER BY place",
        (rows.opening_key(entry.text), entry.when.toordinal() if entry.when else 0, path),
    )
    return [row[0] for row in found]


def problems(db: Connection, projects: tuple[str, ...] | None) -> list[Problem]:
    """What is wrong with the files of these projects."""
    faults = db.execute("SELECT project, code, path, problem FROM files INDEXED BY faulty WHERE code IS NOT NULL")
    return _problems_of(projects, faults)


def second_copies(db: Connection, projects: tuple[str, ...] | None) -> list[Problem]:
    """The files that hold another text under the id of an entry that counts."""
    found = db.execute(
        "SELECT files.project, path, min(copy.entry) FROM passages copy INDEXED BY second_copies"
        " JOIN files ON files.id = copy.file"
        " JOIN passages best ON best.entry = copy.entry AND best.id = best.head AND best.yields_to != best.project"
        " WHERE copy.yields_to = copy.project AND copy.id = copy.head AND copy.digest != best.digest AND code IS NULL"
        " GROUP BY path"
    )
    message = "{} holds a second version of the memory {}, which is not used. Delete the version that is wrong."
    return _problems_of(
        projects, [(key, "second_copy", path, message.format(path, entry)) for key, path, entry in found]
    )


def sync_conflicts(db: Connection, projects: tuple[str, ...] | None) -> list[Problem]:
    """Where two machines changed one thing in two ways, and both still count. Every machine finds these alike."""
    marked = db.execute(
        "SELECT DISTINCT files.project, path FROM passages INDEXED BY marked_by_sync JOIN files ON files.id = file"
        f" WHERE {schema.MARKED_BY_SYNC} AND ended = 9e999"
    )
    advice = "holds two machines' texts, between comments that start 'Sync conflict'. Keep the right one."
    found = [(key, "sync_conflict", path, f"{path} {advice}") for key, path in marked]
    # On one machine an entry is replaced only once. The newest version of each of its replacements is looked for.
    versions = db.execute(
        "WITH RECURSIVE later (first, head) AS ("
        " SELECT old, head FROM replaced WHERE old IN (SELECT old FROM replaced GROUP BY old HAVING count(*) > 1)"
        " UNION SELECT first, replaced.head FROM later JOIN passages ON id = later.head JOIN replaced ON old = entry"
        ") SELECT p.project, min(path), group_concat(DISTINCT entry) FROM later"
        " JOIN passages p ON p.id = later.head JOIN files ON files.id = file WHERE ended = 9e999 AND thread = 0"
        " GROUP BY first, p.project HAVING count(DISTINCT digest) > 1"
    )
    advice = "Ask which is right, and remember that with `replaces` naming all of them."
    for key, path, ids in versions:
        message = f"Two machines corrected one memory in different ways: {ids.replace(',', ', ')}. {advice}"
        found.append((key, "sync_conflict", path, message))
    return _problems_of(projects, dict.fromkeys(found))


def _problems_of(projects: tuple[str, ...] | None, faults: Iterable[tuple[int, str, str, str]]) -> list[Problem]:
    keys = None if projects is None else {name_key(project) for project in projects}
    found = [Problem(code, path, message) for key, code, path, message in faults if keys is None or key in keys]
    return sorted(found, key=lambda problem: problem.path)
