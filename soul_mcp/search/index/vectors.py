"""One model's vectors: stored by the digest of their text, so that moved or repeated text is not embedded again."""

from sqlite3 import Connection, Cursor

import numpy as np

from soul_mcp.search.embedding.embedder import Embedder, signs
from soul_mcp.search.index.catalog import Array, View, grown
from soul_mcp.search.text import cues

_JOINED = "SELECT p.id, v.id, mean FROM {} ON p.digest = v.digest WHERE model = ?"
_BATCH = 4096


class Vectors:
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        # For each passage, its row in the tables of vectors and tokens; 0 until it has one.
        self.row: Array = np.zeros(1, np.int32)
        self._means: Array = np.zeros((1, embedder.width), np.int8)
        self._scales: Array = np.zeros(1, np.float32)
        self._signs: list[Array] = list(signs(self._means).T.copy())
        self._sum, self._summed = np.zeros(embedder.width, np.float32), 0
        self._passages, self._last = 1, 0
        self._view: View | None = None
        self._waiting: Array = np.zeros(0, np.intp)

    def follow(self, db: Connection, view: View) -> Array:
        """Load what is new, and give the passages that still wait for a vector."""
        last = db.execute("SELECT max(id) FROM vectors").fetchone()[0] or 0
        if view is not self._view or last > self._last:
            self.row, self._means, self._scales, *self._signs = (
                grown(array, view.count) for array in (self.row, self._means, self._scales, *self._signs)
            )
            key = self.embedder.key
            if self._passages > 1:
                joined = _JOINED.format("vectors v CROSS JOIN passages p")
                self._load(db.execute(f"{joined} AND v.id > ? AND +p.id < ?", (key, self._last, self._passages)))
            joined = _JOINED.format("passages p CROSS JOIN vectors v")
            self._load(db.execute(f"{joined} AND p.id >= ?", (key, self._passages)))
            self._view, self._passages, self._last = view, view.count, max(last, self._last)
            self._waiting = np.flatnonzero((view.traits & cues.EMBEDDED > 0) & (self.row[: view.count] == 0))
        return self._waiting

    def _load(self, cursor: Cursor) -> None:
        while rows := cursor.fetchmany(_BATCH):
            ids, numbers, blobs = map(list, zip(*rows, strict=True))
            means = np.frombuffer(b"".join(blobs), np.int8).reshape(len(ids), self.embedder.width)
            floats = means.astype(np.float32)
            scales = 1 / np.sqrt(np.einsum("ij,ij->i", floats, floats))
            self.row[ids], self._means[ids], self._scales[ids] = numbers, means, scales
            for column, bits in zip(self._signs, signs(means).T, strict=True):
                column[ids] = bits
            self._sum += scales @ floats
            self._summed += len(ids)

    def distinctive(self, query: Array) -> Array:
        """`query` without most of what all stored texts share; a few texts say little about that."""
        if not self._summed:
            return query
        common = self._sum / np.linalg.norm(self._sum)
        rest: Array = query - self._summed / (self._summed + 20) * (query @ common) * common
        rest /= np.linalg.norm(rest) or 1
        return rest

    def agreement(self, query: Array, count: int) -> Array:
        """For every passage, in how many signs its vector agrees with `query`; 0 if it has none."""
        agree = np.zeros(count, np.uint16)
        for column, bits in zip(self._signs, ~signs(query[None])[0], strict=True):
            agree += np.bitwise_count(column[:count] ^ bits)
        agree *= self.row[:count] > 0
        return agree

    def cosines(self, ids: Array, units: Array) -> Array:
        """One row for each of `ids`, one column for each of `units`."""
        cosines: Array = self._means[ids].astype(np.float32) @ units.T * self._scales[ids, None]
        return cosines

    def units(self, ids: Array) -> Array:
        units: Array = self._means[ids] * self._scales[ids, None]
        return units

    def best_matches(self, db: Connection, ids: Array, tokens: Array) -> Array:
        """For each of `tokens` and each passage, the cosine of the passage's nearest token; NaN if it has none."""
        rows = self.row[ids].tolist()
        wanted = ",".join(map(str, set(rows)))
        stored = db.execute(f"SELECT id, bits FROM tokens WHERE id IN ({wanted})").fetchall()
        best = np.full((len(tokens), len(stored) + 1), np.nan, np.float32)
        if stored:
            bits = np.frombuffer(b"".join([row[1] for row in stored]), np.uint64).reshape(-1, len(self._signs))
            starts = np.cumsum([0] + [len(row[1]) // (8 * len(self._signs)) for row in stored[:-1]])
            apart = np.zeros((len(tokens), len(bits)), np.uint16)
            for column, asked in zip(bits.T.copy(), signs(tokens).T, strict=True):
                apart += np.bitwise_count(asked[:, None] ^ column)
            # The share of signs in which two vectors differ estimates the angle between them.
            best[:, :-1] = np.cos(np.minimum.reduceat(apart, starts, axis=1) * (np.pi / self.embedder.width))
        place = {row[0]: at for at, row in enumerate(stored)}
        return best[:, [place.get(row, -1) for row in rows]]


def texts_of(db: Connection, ids: list[int]) -> dict[int, str]:
    """The passages' texts by digest."""
    return dict(db.execute(f"SELECT digest, text FROM passages WHERE id IN ({','.join(map(str, ids))})").fetchall())


def save(db: Connection, model: int, encoded: dict[int, tuple[bytes, bytes]]) -> None:
    """Store vectors, except those of text that was forgotten while it was being embedded."""
    for digest, (mean, bits) in encoded.items():
        cursor = db.execute(
            "INSERT OR IGNORE INTO vectors (digest, model, mean)"
            " SELECT ?1, ?2, ?3 WHERE EXISTS (SELECT * FROM passages WHERE digest = ?1)",
            (digest, model, mean),
        )
        if cursor.rowcount:
            db.execute("INSERT INTO tokens VALUES (?, ?)", (cursor.lastrowid, bits))
