"""Which entries update which. Each statement is compared with its earlier neighbours once, and the pairs are stored.

So a search and a wake only look pairs up. Without a model, nothing here loads numpy.
"""

import contextlib
import json
import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from sqlite3 import Connection
from typing import TYPE_CHECKING, NamedTuple

from soul_mcp.exceptions import Busy
from soul_mcp.search.index import lookup, postings
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.schema import EACH
from soul_mcp.search.judges import NO_MODEL, telling, updates
from soul_mcp.search.results import Scope
from soul_mcp.search.text import cues
from soul_mcp.store import layout

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder, Encoded
    from soul_mcp.search.index.snapshot import Snapshot

# If more statements wait, as when a large home is first read, only this many are compared. Facts come before turns,
# and of each kind those come first that tell of a change or belong in the profile, and then the newest.
_MOST_WAITING = 2000
_COMPARED_AT_ONCE = 32
# The rarest terms are looked up, until their lists are this long together. Commoner ones say little.
_MOST_POSTINGS, _MOST_TERMS = 2000, 60
_CHECKED_AT_ONCE, _MOST_CHECKED = 32, 256
_SAVE_SECONDS = 0.05
# Most turns tell nothing lasting. Such a turn is not updated, but a mere request ("take X out") may outdate a fact.
_TELLS = f"(traits & {cues.FACT} OR tells >= {round(255 * telling.MAY_TELL)})"


class Pair(NamedTuple):
    old: int
    new: int
    chance: float
    is_repeat: bool


class _Waiting(NamedTuple):
    id: int
    text: str
    path: str
    traits: int
    speaker: int
    time: float
    place: int
    tells: bool


def later(db: Connection, heads: Sequence[int]) -> list[Pair]:
    """The pairs in which one of these records may be updated. The newest of the likely updates comes first."""
    found = db.execute(
        f"SELECT updates.* FROM updates JOIN passages ON id = new WHERE old IN {EACH} AND NOT is_repeat"
        f" ORDER BY chance >= {updates.LIKELY} DESC, time DESC, list_place DESC",
        (json.dumps(heads),),
    )
    return list(map(Pair._make, found))


def surely_later(db: Connection, projects: tuple[str, ...] | None, heads: Sequence[int]) -> dict[int, int]:
    """For each of these records that has one, the newest live fact or turn that surely updates it, and is no plan."""
    found = db.execute(
        f"SELECT old, new FROM updates JOIN passages ON id = new WHERE old IN {EACH} AND NOT is_repeat"
        f" AND +chance >= {updates.SURE} AND time <= ? AND {lookup.is_live(projects)} ORDER BY time, list_place",
        (json.dumps(heads), lookup.present()),
    )
    return dict(found)


def among_facts(
    db: Connection,
    projects: tuple[str, ...] | None,
    heads: Sequence[int] | None = None,
    outdating: float | None = None,
    limit: int = -1,
) -> list[Pair]:
    """The likely pairs of live facts, the newest first. With `heads`, only the pairs that one of those is in.

    With `outdating`, only those that have at least that chance and are no repeat. Most pairs are repeats.
    """
    is_live_fact = f"traits >= {cues.FACT} AND {lookup.is_live(projects)}"
    # SQLite starts from the first table: from the few pairs that are asked for, or else from the newest facts.
    tables = "updates CROSS JOIN passages" if heads is not None or outdating else "passages CROSS JOIN updates"
    # The plus keeps it from going through all pairs by their chance when it has heads to start from.
    wanted = "chance >= ?" if heads is None else f"+chance >= ? AND (old IN {EACH} OR new IN {EACH})"
    found = db.execute(
        f"SELECT updates.* FROM {tables} ON id = new WHERE {wanted} {'AND is_repeat = 0' if outdating else ''}"
        f" AND {is_live_fact} AND EXISTS (SELECT * FROM passages WHERE id = old AND {is_live_fact})"
        f" ORDER BY time DESC, id DESC, chance DESC LIMIT {limit}",
        [outdating or updates.LIKELY, *([] if heads is None else [json.dumps(heads)] * 2)],
    )
    return list(map(Pair._make, found))


def count_waiting(db: Database, with_model: bool) -> int:
    """A statement that was compared by its words alone goes on waiting for a model."""
    with db.read() as connection:
        counted = "SELECT count(*) FROM (SELECT * FROM uncompared WHERE by_words <= ? LIMIT ?)"
        return int(connection.execute(counted, (with_model, _MOST_WAITING + 1)).fetchone()[0])


def compare_batch(db: Database, embedder: "Embedder | None") -> bool:
    """Compare some of the statements that wait. False if none did. With a model, they must be embedded."""
    waiting = "FROM uncompared CROSS JOIN passages USING (id) WHERE by_words <= ?"
    if are_many := count_waiting(db, bool(embedder)) > _MOST_WAITING:
        order = f"traits & {cues.FACT} DESC, (weight OR traits & {cues.CHANGE} AND {_TELLS}) DESC, time DESC, id DESC"
        with db.write(_SAVE_SECONDS) as connection:
            drop = f"DELETE FROM uncompared WHERE id IN (SELECT id {waiting} ORDER BY {order} LIMIT -1 OFFSET ?)"
            connection.execute(drop, (bool(embedder), _MOST_WAITING))
    with db.read() as connection:
        oldest = connection.execute(f"SELECT id {waiting} ORDER BY time LIMIT ?", (bool(embedder), _COMPARED_AT_ONCE))
        batch = [head for (head,) in oldest]
    if batch:
        _compare(db, embedder, batch, look_ahead=not are_many)
    return bool(batch)


def compare_new(db: Database, embedder: "Embedder | None", head: int) -> None:
    """Embed and compare an entry that was just stored, ahead of all that waits."""
    with contextlib.suppress(Busy):
        if embedder:
            from soul_mcp.search.index import vectors

            with db.read() as connection:
                texts = vectors.texts_of(connection, [head])
            encoded: dict[int, Encoded] = {digest: embedder.finish(text) for digest, text in texts.items()}
            with db.write(_SAVE_SECONDS) as connection:
                vectors.save(connection, embedder, encoded)
        if dated_later := _compare(db, embedder, [head]):
            _compare(db, embedder, dated_later)


def _compare(db: Database, embedder: "Embedder | None", heads: list[int], look_ahead: bool = True) -> list[int]:
    """Gives the statements that now wait again, as one of these has come in before them in time.

    Looking ahead for those doubles the work, and finds nothing new while a whole home waits.
    """
    pairs: list[Pair] = []
    again: list[int] = []
    with contextlib.ExitStack() as stack:
        now = None
        if embedder and embedder.family in updates.CHANCE_COSINES:
            from soul_mcp.search.index.snapshot import snapshot

            now = stack.enter_context(snapshot(db, embedder))
        connection = now.db if now else stack.enter_context(db.read())
        found = connection.execute(
            "SELECT id, text, (SELECT path FROM files WHERE files.id = file), traits, speaker, time, list_place,"
            f" {_TELLS} FROM passages WHERE id IN {EACH} AND traits & {cues.STATEMENT}",
            (json.dumps(heads),),
        )
        compared_until = _compared_until(connection, bool(embedder)) if look_ahead else -math.inf
        for new in map(_Waiting._make, found.fetchall()):
            pairs += _pairs_of(connection, now, new)
            if new.tells and not new.traits & cues.FACT:
                # Earlier talk on the same matter would outshine the fact, so the facts are also weighed by themselves.
                pairs += _pairs_of(connection, now, new._replace(tells=False))
            if new.tells and new.time < compared_until:
                again += _neighbours(connection, now, new, earlier=False)[: updates.BY_WORDS]
        as_read = _digests(connection, [*heads, *(pair.old for pair in pairs)])
    with db.write(_SAVE_SECONDS) as connection:
        # Another process may have given an id to another passage meanwhile.
        same = dict(_digests(connection, list(as_read)).items() & as_read.items())
        done = json.dumps([head for head in heads if head in same or head not in as_read])
        connection.execute(f"DELETE FROM updates WHERE new IN {EACH}", (done,))
        connection.executemany(
            "REPLACE INTO updates VALUES (?, ?, ?, ?)", [p for p in pairs if {p.old, p.new} <= same.keys()]
        )
        settle = "DELETE FROM uncompared" if embedder else "UPDATE uncompared SET by_words = 1"
        connection.execute(f"{settle} WHERE id IN {EACH}", (done,))
        connection.executemany("REPLACE INTO uncompared VALUES (?, 0)", zip(again := sorted(set(again) - set(heads))))
    return again


def _compared_until(db: Connection, with_model: bool) -> float:
    """The time of the newest statement that may update another and no longer waits, apart from those in the future."""
    row = db.execute(
        f"SELECT time FROM passages INDEXED BY statements WHERE traits >= {cues.STATEMENT} AND time <= ?"
        f" AND traits & {cues.FACT | cues.CHANGE}"
        " AND NOT EXISTS (SELECT * FROM uncompared WHERE id = passages.id AND by_words <= ?)"
        " ORDER BY time DESC LIMIT 1",
        (lookup.present(), with_model),
    ).fetchone()
    return float(row[0]) if row else -math.inf


def _digests(db: Connection, ids: list[int]) -> dict[int, int]:
    return dict(db.execute(f"SELECT id, digest FROM passages WHERE id IN {EACH}", (json.dumps(ids),)))


def _pairs_of(db: Connection, now: "Snapshot | None", new: _Waiting) -> list[Pair]:
    vectors = now.vectors if now and _is_understood(now, new) else None
    ids = [new.id, *_neighbours(db, now, new, earlier=True)]
    found = db.execute(
        "SELECT p.id, text, coalesce(vector, x''), coalesce(bits, x'') FROM passages p"
        " LEFT JOIN vectors v ON v.digest = p.digest AND model = ? LEFT JOIN tokens ON tokens.id = v.id"
        f" WHERE p.id IN {EACH}",
        (vectors and vectors.model, json.dumps(ids)),
    )
    statements = {head: updates.Statement(*parts) for head, *parts in found}
    own = statements.pop(new.id)
    # A neighbour that has yet to be embedded leaves only words to go by.
    family = vectors.family if vectors and all(one.vector for one in statements.values()) else NO_MODEL
    verdicts = zip(statements, updates.verdicts(own, list(statements.values()), family), strict=True)
    return [Pair(old, new.id, *verdict) for old, verdict in verdicts if verdict.chance >= updates.POSSIBLE]


def _is_understood(now: "Snapshot", new: _Waiting) -> bool:
    """To the English model, any two texts in one other language look alike."""
    if not now.vectors or not now.vectors.row[new.id]:
        return False
    return now.vectors.family != "english" or not new.traits & cues.FOREIGN


def _neighbours(db: Connection, now: "Snapshot | None", new: _Waiting, earlier: bool) -> list[int]:
    """The live statements most like this one that are earlier, or else that are later but were indexed before it.

    Each is compared with facts, and a turn that tells something also with its speaker's turns.
    """
    project = layout.split_project(new.path)[0]
    projects = ("", project) if project else None
    needed = cues.FACT if new.traits & cues.FACT or not new.tells else cues.STATEMENT
    # What is dated in the future is a plan, which anything that is stored later may update.
    is_before = "CASE WHEN max(time, :time) > :now THEN id < :id ELSE (time, list_place) < (:time, :place) END"
    order = (
        is_before if earlier else f"id < :id AND time > :time AND time <= :now AND traits & {cues.FACT | cues.CHANGE}"
    )
    values = {**new._asdict(), "now": lookup.present()}

    def usable(ids: list[int]) -> list[int]:
        found = db.execute(
            f"SELECT id FROM passages NOT INDEXED WHERE id IN (SELECT value FROM json_each(:ids)) AND traits & {needed}"
            f" AND (speaker IN (0, :speaker) OR :speaker = 0) AND {_TELLS} AND {order} AND {lookup.is_live(projects)}",
            {**values, "ids": json.dumps(ids)},
        )
        return sorted((row[0] for row in found if row[0] != new.id), key=ids.index)

    nearest: list[int] = []
    if now and now.vectors and _is_understood(now, new):
        import numpy as np

        view = now.view
        allowed = view.visible(Scope(projects)) & (view.traits & needed > 0)
        allowed &= (view.time <= new.time) | (view.time > values["now"]) if earlier else view.time > new.time
        unit = now.vectors.units(np.array([new.id]))[0]
        nearest = usable(now.vectors.nearest(unit, allowed, 3 * updates.NEAREST).tolist())[: updates.NEAREST]
    by_words, wanted = sharing_words(db, new.text), updates.BY_WORDS if nearest else updates.NEAREST
    found: list[int] = []
    for start in range(0, min(len(by_words), _MOST_CHECKED), _CHECKED_AT_ONCE):
        if len(found := found + usable(by_words[start : start + _CHECKED_AT_ONCE])) >= wanted:
            break
    return list(dict.fromkeys([*nearest, *found[:wanted]]))


def sharing_words(db: Connection, text: str) -> list[int]:
    """The passages that have the most and the rarest of the terms to look for. Of equal ones, the newest."""
    (passage_count,) = db.execute("SELECT next_id FROM state").fetchone()
    weights = dict.fromkeys(updates.search_terms(text)[:_MOST_TERMS], 1.0)
    weights |= updates.expected_terms(text, updates.fitted_leads())
    scores: dict[int, float] = defaultdict(float)
    room = _MOST_POSTINGS
    for term, data in sorted(postings.read_many(db, [*weights]).items(), key=lambda item: len(item[1])):
        found = array("I", data)
        if (room := room - len(found)) < 0:
            break
        rarity = weights[term] * math.log1p(passage_count / (len(found) or 1))
        for posting in found:
            scores[posting >> postings.COUNT_BITS] += rarity
    return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)
