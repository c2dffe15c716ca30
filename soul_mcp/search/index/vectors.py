"""One model's vectors. They are stored by the digest of their text, so moved or repeated text is not embedded again."""

import json
from sqlite3 import Connection, Cursor

import numpy as np

from soul_mcp.search.embedding.embedder import Embedder, Encoded, signs
from soul_mcp.search.index.catalog import Array, View, grown
from soul_mcp.search.index.schema import EACH
from soul_mcp.search.profile import weights
from soul_mcp.search.text import cues

_ROWS_AT_ONCE = 4096
# With this many vectors, their mean counts half when it is taken out of a query.
_FEW_VECTORS = 20
# `nearest` compares this many passages exactly. It picks them by the signs of their vectors.
_COMPARED_EXACTLY = 400


class Vectors:
    """The vectors of the passages, as arrays indexed by passage id."""

    def __init__(self, embedder: Embedder) -> None:
        # The model itself is not kept, so that it leaves memory as soon as the home changes to another.
        self.model, self.family, self._width = embedder.key, embedder.family, embedder.width
        # For each passage, its row in the tables of vectors and tokens. It is 0 while the passage has no vector.
        self.row: Array = np.zeros(1, np.int32)
        # The passages that have yet to be embedded.
        self.waiting: Array = np.zeros(0, np.intp)
        # Whether the model has seen the passage. One that it cannot read has been seen and has no vector.
        self._seen: Array = np.zeros(1, bool)
        self._digests: Array = np.zeros(1, np.int64)
        self._values: Array = np.zeros((1, embedder.width), np.int8)
        self._scales: Array = np.zeros(1, np.float32)
        # One array for each 64 dimensions, which is the quickest layout to scan.
        self._signs: list[Array] = list(signs(self._values).T.copy())
        self._sum: Array = np.zeros(embedder.width, np.float32)
        self._summed = 0
        self._last_row = 0
        self._view: View | None = None

    def follow(self, db: Connection, view: View) -> None:
        """Load the vectors that are new, and those of the passages that are."""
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
        unseen = np.flatnonzero(~self._seen[: view.count])
        self.waiting = unseen[view.traits[unseen] & cues.EMBEDDED > 0]

    def _forget_changed(self, view: View) -> list[int]:
        """Clear the passages whose text is not what it was, and give their ids."""
        arrays = (self.row, self._seen, self._digests, self._values, self._scales, *self._signs)
        self.row, self._seen, self._digests, self._values, self._scales, *self._signs = (
            grown(array, view.count) for array in arrays
        )
        digests = view.columns["digest"]
        changed = np.flatnonzero(self._digests[: view.count] != digests)
        self._clear(changed)
        self._digests[changed] = digests[changed]
        return list(changed.tolist())

    def _clear(self, ids: Array) -> None:
        had_one = ids[self.row[ids] > 0]
        self._seen[ids] = False
        for start in range(0, len(had_one), _ROWS_AT_ONCE):
            self._sum -= self.units(had_one[start : start + _ROWS_AT_ONCE]).sum(0)
        self._summed -= len(had_one)
        self.row[had_one] = self._scales[had_one] = 0

    def _load(self, cursor: Cursor) -> None:
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            seen = np.array([passage for passage, _row, _vector in rows])
            self._clear(seen)
            self._seen[seen] = True
            if not (readable := [(passage, row, vector) for passage, row, vector in rows if vector]):
                continue
            passages, numbers, vectors = zip(*readable, strict=True)
            ids = np.array(passages)
            values = np.frombuffer(b"".join(vectors), np.int8).reshape(len(ids), self._width)
            floats = values.astype(np.float32)
            scales = 1 / np.sqrt(np.einsum("ij,ij->i", floats, floats))
            self.row[ids], self._values[ids], self._scales[ids] = numbers, values, scales
            for column, bits in zip(self._signs, signs(values).T, strict=True):
                column[ids] = bits
            self._sum += scales @ floats
            self._summed += len(ids)

    def distinctive(self, query: Array) -> Array:
        """`query` without most of what all stored texts have in common."""
        if not self._summed:
            return query
        common = self._sum / np.linalg.norm(self._sum)
        rest: Array = query - self._summed / (self._summed + _FEW_VECTORS) * (query @ common) * common
        rest /= np.linalg.norm(rest) or 1
        return rest

    def agreement(self, query: Array, count: int) -> Array:
        """For every passage, in how many signs its vector agrees with `query`. It is 0 if the passage has none."""
        agree = np.zeros(count, np.uint16)
        for column, bits in zip(self._signs, ~signs(query[None])[0], strict=True):
            agree += np.bitwise_count(column[:count] ^ bits)
        agree *= self.row[:count] > 0
        return agree

    def nearest(self, unit: Array, allowed: Array, count: int) -> Array:
        """The allowed passages whose vectors are nearest to `unit`, nearest first."""
        ids = np.flatnonzero(allowed & (self.row[: len(allowed)] > 0))
        if len(ids) > _COMPARED_EXACTLY:
            agreement = self.agreement(self.distinctive(unit), len(allowed))[ids]
            least = np.partition(agreement, -_COMPARED_EXACTLY)[-_COMPARED_EXACTLY]
            better, equal = ids[agreement > least], ids[agreement == least]
            ids = np.concatenate([better, equal[len(better) - _COMPARED_EXACTLY :]])
        return ids[np.argsort(self.cosines(ids, unit[None])[:, 0], kind="stable")[::-1][:count]]

    def cosines(self, ids: Array, units: Array) -> Array:
        """One row for each of `ids`, and one column for each of `units`."""
        cosines: Array = self._values[ids].astype(np.float32) @ units.T * self._scales[ids, None]
        return cosines

    def units(self, ids: Array) -> Array:
        """Each passage's vector at length 1, or zeros if it has none."""
        units: Array = self._values[ids] * self._scales[ids, None]
        return units

    def best_matches(self, db: Connection, ids: Array, tokens: Array) -> Array:
        """For each of `tokens` and each passage, the cosine of the passage's nearest token. NaN if it has none."""
        rows = self.row[ids].tolist()
        stored = db.execute(f"SELECT id, bits FROM tokens WHERE id IN {EACH}", (json.dumps(rows),)).fetchall()
        # The last column is for the passages that have no tokens.
        best = np.full((len(tokens), len(stored) + 1), np.nan, np.float32)
        if stored:
            token_bytes = 8 * len(self._signs)
            bits = np.frombuffer(b"".join([bits for _row, bits in stored]), np.uint64).reshape(-1, len(self._signs))
            starts = np.cumsum([0] + [len(bits) // token_bytes for _row, bits in stored[:-1]])
            differing = np.zeros((len(tokens), len(bits)), np.uint16)
            for column, asked in zip(bits.T.copy(), signs(tokens).T, strict=True):
                differing += np.bitwise_count(asked[:, None] ^ column)
            # The share of signs in which two vectors differ estimates the angle between them.
            best[:, :-1] = np.cos(np.minimum.reduceat(differing, starts, axis=1) * (np.pi / self._width))
        column_of = {row: column for column, (row, _bits) in enumerate(stored)}
        return best[:, [column_of.get(row, -1) for row in rows]]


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


def _weigh(db: Connection, embedder: Embedder, digest: int, vector: bytes) -> None:
    """Judge anew, now by its meaning too, how much a text belongs in the profile."""
    judged = "digest = ? AND is_judged"
    if row := db.execute(f"SELECT text FROM passages WHERE {judged} LIMIT 1", (digest,)).fetchone():
        weight = weights.with_meaning(row[0], np.frombuffer(vector, np.int8).astype(np.float32), embedder.family)
        db.execute(f"UPDATE passages SET weight = ? WHERE {judged} AND weight != ?", (weight, digest, weight))
        db.execute("UPDATE vectors SET weight = ? WHERE digest = ? AND model = ?", (weight, digest, embedder.key))
