"""One model's vectors. They are stored by the digest of their text, so moved or repeated text is not embedded again."""

import contextlib
import json
import math
import os
import time
from collections.abc import Callable, Sequence
from itertools import accumulate
from sqlite3 import Connection, Cursor

import numpy as np

from soul_mcp.search.embedding.embedder import Embedder, Encoded, Interrupted, signs
from soul_mcp.search.index import rows as passage_rows
from soul_mcp.search.index.catalog import Array, View, grown
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.schema import EACH
from soul_mcp.search.index.snapshot import snapshot
from soul_mcp.search.judges import profile, unit_vector
from soul_mcp.search.text import cues

_ROWS_AT_ONCE = 4096
# With this many vectors, their mean counts half when it is taken out of a query.
_FEW_VECTORS = 20
# `nearest` compares this many passages exactly. It picks them by the signs of their vectors.
_COMPARED_EXACTLY = 200
# Beyond this many passages, the first third of their signs picks those that are compared by all signs.
_COMPARED_BY_ALL_SIGNS = 8192
_SAMPLE_STEP = 61
# What a scan works out for this many passages stays in the processor's cache.
_SCANNED_AT_ONCE = 32_768
# At most about this many vectors are held in memory. Others are read from the index when they are needed.
_MOST_HELD = 65_536

_PASSAGES_AT_ONCE = 32
_SAVE_SECONDS = 10.0
# Another process that stored a batch within this time is taken to be embedding still.
_OTHER_PROCESS_SECONDS = 4.0
_THIS_PROCESS = os.urandom(8).hex()


class Vectors:
    """The vectors of the passages, as arrays indexed by passage id."""

    def __init__(self, embedder: Embedder) -> None:
        # The model itself is not kept, so that it leaves memory as soon as the home changes to another.
        self.model, self.family, self._width = embedder.key, embedder.family, embedder.width
        # For each passage, its row in the tables of vectors and tokens. It is 0 while the passage has no vector.
        self.row: Array = np.zeros(1, np.int32)
        # The passages that have yet to be embedded.
        self.waiting: Array = np.zeros(0, np.intp)
        # Whether each passage waits. One that the model cannot read no longer does, and has no vector.
        self._waits: Array = np.zeros(1, bool)
        self._digests: Array = np.zeros(1, np.int64)
        # For each passage, its place in `_values` and `_scales`. Place 0 holds zeros, for those that are not held.
        self._places: Array = np.zeros(1, np.int32)
        self._held, self._holds_all = 1, True
        self._values: Array = np.zeros((1, embedder.width), np.int8)
        self._scales: Array = np.zeros(1, np.float32)
        # One array for each 64 dimensions, which is the quickest layout to scan.
        self._signs: list[Array] = list(signs(self._values).T.copy())
        self._sum: Array = np.zeros(embedder.width, np.float32)
        self._summed = 0
        self._last_row = 0
        self._view: View | None = None
        self._db: Connection

    def follow(self, db: Connection, view: View) -> None:
        """Load the vectors that are new, and those of the passages that are."""
        self._db = db
        last_row = db.execute("SELECT coalesce(max(id), 0) FROM vectors").fetchone()[0]
        if view is self._view and last_row <= self._last_row:
            return
        select, model = "SELECT p.id, v.id, vector FROM", self.model
        changed = self._forget_changed(view) if view is not self._view else []
        if self._view is None:
            self._load(db.execute(f"{select} passages p CROSS JOIN vectors v USING (digest) WHERE model = ?", (model,)))
        else:
            new_vectors = f"{select} vectors v CROSS JOIN passages p USING (digest) WHERE model = ? AND v.id > ?"
            self._load(db.execute(new_vectors, (model, self._last_row)))
            new_passages = f"{select} passages p CROSS JOIN vectors v USING (digest) WHERE model = ? AND p.id IN {EACH}"
            self._load(db.execute(new_passages, (model, json.dumps(changed))))
        self._view, self._last_row = view, max(last_row, self._last_row)
        self.waiting = self._waits[: view.count].nonzero()[0]

    def _forget_changed(self, view: View) -> list[int]:
        """Clear the passages whose text is not what it was, and give their ids."""
        arrays = (self.row, self._waits, self._digests, self._places, *self._signs)
        self.row, self._waits, self._digests, self._places, *self._signs = (
            grown(array, view.count) for array in arrays
        )
        digests, changed = view.columns["digest"], view.changed.nonzero()[0] if self._view else np.arange(view.count)
        view.changed[changed] = False
        changed = changed[self._digests[changed] != digests[changed]]
        self._clear(changed)
        self._waits[changed] = view.traits[changed] & cues.EMBEDDED > 0
        self._digests[changed] = digests[changed]
        return list(changed.tolist()) if self._view else []

    def _clear(self, ids: Array) -> None:
        if (places := self._places[ids]).any():
            places = places[places > 0]
            self._sum -= self._scales[places] @ self._values[places]
            self._summed -= len(places)
        self._waits[ids] = self.row[ids] = self._places[ids] = 0

    def _load(self, cursor: Cursor) -> None:
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            seen = np.array([passage for passage, _row, _vector in rows])
            self._clear(seen)
            if not (readable := [(passage, row, vector) for passage, row, vector in rows if vector]):
                continue
            passages, numbers, vectors = zip(*readable, strict=True)
            ids = np.array(passages)
            self._make_room(len(ids))
            values, scales = self._hold(ids, vectors)
            self.row[ids] = numbers
            for column, bits in zip(self._signs, signs(values).T, strict=True):
                column[ids] = bits
            self._sum += scales @ values
            self._summed += len(ids)

    def _make_room(self, count: int) -> None:
        if self._held + count > _MOST_HELD:
            self._places[:], self._held, self._holds_all = 0, 1, False

    def _hold(self, ids: Array, vectors: Sequence[bytes]) -> tuple[Array, Array]:
        values = np.frombuffer(b"".join(vectors), np.int8).reshape(len(ids), self._width)
        floats = values.astype(np.float32)
        scales = 1 / np.sqrt(np.einsum("ij,ij->i", floats, floats))
        start, self._held = self._held, self._held + len(ids)
        self._values, self._scales = grown(self._values, self._held), grown(self._scales, self._held)
        self._values[start : self._held], self._scales[start : self._held] = values, scales
        self._places[ids] = np.arange(start, self._held)
        return floats, scales

    def values(self, ids: Array) -> tuple[Array, Array]:
        """The passages' vectors, and the factors that give them length 1. Both are 0 for a passage that has none."""
        if not self._holds_all:
            self._make_room(len(ids))
            if len(missing := ids[(self._places[ids] == 0) & (self.row[ids] > 0)]):
                rows = self.row[missing].tolist()
                found = dict(
                    self._db.execute(f"SELECT id, vector FROM vectors WHERE id IN {EACH}", (json.dumps(rows),))
                )
                self._hold(missing, [found[row] for row in rows])
        places = self._places[ids]
        return self._values.take(places, axis=0).astype(np.float32), self._scales[places]

    def distinctive(self, query: Array) -> Array:
        """`query` at length 1, without most of what all stored texts have in common."""
        share = self._summed / (self._summed + _FEW_VECTORS) / (float(self._sum @ self._sum) or 1)
        rest = query - share * float(query @ self._sum) * self._sum
        unit: Array = rest / (math.sqrt(rest @ rest) or 1)
        return unit

    def roughly_nearest(self, direction: Array, allowed: Array, count: int, bonus: Array | None = None) -> Array:
        """The allowed passages whose signs agree most with those of `direction`, best first and then newest first.

        `bonus` counts as so many more signs for each passage.
        """
        total, wanted = len(allowed), ~signs(direction[None])[0]
        usable = allowed
        if total > (kept := max(_COMPARED_BY_ALL_SIGNS, 4 * count)):
            leading = max(min(len(wanted) // 3, 3), 1)
            rough = np.zeros(total, np.uint8) if bonus is None else bonus // 3
            for start in range(0, total, _SCANNED_AT_ONCE):
                some = slice(start, min(start + _SCANNED_AT_ONCE, total))
                for column, bits in zip(self._signs[:leading], wanted, strict=False):
                    rough[some] += np.bitwise_count(column[some] ^ bits)
            rough *= allowed
            sample = np.sort(rough[::_SAMPLE_STEP], kind="stable")
            usable = rough >= max(sample[-kept // _SAMPLE_STEP], 1)
        ids = usable.nonzero()[0]
        ids = ids[self.row[ids] > 0]
        agreeing = np.bitwise_count(np.array([column.take(ids) for column in self._signs]) ^ wanted[:, None])
        # One number holds both what decides the order and the id.
        keys = (agreeing.sum(0, np.int64) + (0 if bonus is None else bonus[ids])) << 32 | ids
        if len(keys) > 2 * count:
            keys = np.partition(keys, -count)[-count:]
        keys.sort()
        nearest: Array = keys[: -count - 1 : -1] & 0xFFFFFFFF
        return nearest

    def nearest(self, unit: Array, allowed: Array, count: int) -> Array:
        """The allowed passages whose vectors are nearest to `unit`, nearest first."""
        ids = self.roughly_nearest(self.distinctive(unit), allowed, max(count, _COMPARED_EXACTLY))
        return ids[np.argsort(-self.cosines(ids, unit[None])[:, 0], kind="stable")[:count]]

    def cosines(self, ids: Array, units: Array) -> Array:
        """One row for each of `ids`, and one column for each of `units`."""
        values, scales = self.values(ids)
        cosines: Array = values @ units.T * scales[:, None]
        return cosines

    def units(self, ids: Array) -> Array:
        """Each passage's vector at length 1, or zeros if it has none."""
        values, scales = self.values(ids)
        units: Array = values * scales[:, None]
        return units

    def best_matches(self, ids: Array, tokens: Array) -> Array:
        """For each of `tokens` and each passage, the cosine of the passage's nearest token. It is 0 if it has none."""
        rows = self.row[ids].tolist()
        stored = dict(self._db.execute(f"SELECT id, bits FROM tokens WHERE id IN {EACH}", (json.dumps(rows),)))
        # The last column is for the passages that have no tokens.
        best = np.zeros((len(tokens), len(stored) + 1), np.float32)
        if stored:
            bits = np.frombuffer(b"".join(stored.values()), np.uint64).reshape(-1, len(self._signs))
            starts = np.array([0, *accumulate(map(len, stored.values()))][:-1]) // (8 * len(self._signs))
            differing = np.bitwise_count(signs(tokens).T[:, :, None] ^ bits.T.copy()[:, None]).sum(0, np.uint16)
            # The share of signs in which two vectors differ estimates the angle between them.
            best[:, :-1] = np.cos(np.minimum.reduceat(differing, starts, axis=1) * np.float32(np.pi / self._width))
        column_of = dict(zip(stored, range(len(stored)), strict=True))
        return best.take([column_of.get(row, -1) for row in rows], axis=1)


def texts_of(db: Connection, ids: list[int]) -> dict[int, str]:
    """The passages' texts by their digests."""
    return dict(db.execute(f"SELECT digest, text FROM passages WHERE id IN {EACH}", (json.dumps(ids),)).fetchall())


def save(db: Connection, embedder: Embedder, encoded: dict[int, Encoded]) -> None:
    """Store vectors by digest, except those of text that was forgotten while it was being embedded."""
    for digest, (vector, token_bits) in encoded.items():
        cursor = db.execute(
            "INSERT OR IGNORE INTO vectors (digest, model, vector)"
            " SELECT ?1, ?2, ?3 WHERE EXISTS (SELECT * FROM passages WHERE digest = ?1)",
            (digest, embedder.key, vector),
        )
        if cursor.rowcount and vector:
            db.execute("INSERT INTO tokens VALUES (?, ?)", (cursor.lastrowid, token_bits))
            _weigh(db, embedder, digest, vector)
            _judge_turn(db, embedder, digest, vector)


def _weigh(db: Connection, embedder: Embedder, digest: int, vector: bytes) -> None:
    """Judge anew, now by its meaning too, how much a text belongs in the profile."""
    judged = "digest = ? AND is_judged"
    if row := db.execute(f"SELECT text FROM passages WHERE {judged} LIMIT 1", (digest,)).fetchone():
        weight = profile.with_meaning(row[0], unit_vector(vector), embedder.family)
        db.execute(f"UPDATE passages SET weight = ? WHERE {judged} AND weight != ?", (weight, digest, weight))
        db.execute("UPDATE vectors SET weight = ? WHERE digest = ? AND model = ?", (weight, digest, embedder.key))


def _judge_turn(db: Connection, embedder: Embedder, digest: int, vector: bytes) -> None:
    """Judge anew, now by its meaning too, whether a turn of the person's tells something."""
    judged = "digest = ? AND tells > 0"
    if row := db.execute(f"SELECT text FROM passages WHERE {judged} LIMIT 1", (digest,)).fetchone():
        tells = passage_rows.tells(row[0], unit_vector(vector), embedder.family)
        db.execute(f"UPDATE passages SET tells = ? WHERE {judged}", (tells, digest))
        db.execute("UPDATE vectors SET tells = ? WHERE digest = ? AND model = ?", (tells, digest, embedder.key))


def count_waiting(db: Database, embedder: Embedder) -> int:
    with snapshot(db, embedder) as now:
        return len(now.vectors.waiting) if now.vectors else 0


def is_taken_by_another_process(db: Database) -> bool:
    with db.read() as connection:
        process, last_batch = connection.execute("SELECT embedder, embedded_at FROM state").fetchone()
    return bool(process != _THIS_PROCESS and abs(time.time() - last_batch) < _OTHER_PROCESS_SECONDS)


def embed_batch(db: Database, embedder: Embedder, may_go_on: Callable[[], bool], in_background: bool) -> bool:
    """Embed some of the passages that came last, asking `may_go_on` before each. False if none was waiting."""
    with snapshot(db, embedder) as now:
        texts = texts_of(now.db, now.vectors.waiting[-_PASSAGES_AT_ONCE:].tolist() if now.vectors else [])
    encoded = {}
    for digest, text in texts.items():
        if not may_go_on():
            break
        with contextlib.suppress(Interrupted):
            encoded[digest] = embedder.encode(text, in_background)
    if encoded:
        with db.write(_SAVE_SECONDS) as connection:
            save(connection, embedder, encoded)
            if in_background:
                connection.execute("UPDATE state SET embedder = ?, embedded_at = ?", (_THIS_PROCESS, time.time()))
    return bool(texts)
