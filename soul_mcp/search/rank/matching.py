"""BM25 over the postings of a question's terms."""

from sqlite3 import Connection

import numpy as np

from soul_mcp.search.index import postings
from soul_mcp.search.index.catalog import Array, View

_SATURATION, _LENGTH = 0.9, 0.4


class Matches:
    """Every occurrence of a term among the passages in scope, as three arrays of one length."""

    def __init__(self, db: Connection, view: View, terms: list[str], inside: Array) -> None:
        lists = [postings.read(db, term) for term in terms]
        packed = np.frombuffer(b"".join(lists), np.uint32)
        ids = (packed >> postings.COUNT_BITS).astype(np.intp)
        kept = inside[ids]
        self._view, self._terms = view, len(terms)
        self.ids = ids[kept]
        self.term = np.repeat(np.arange(len(terms)), [len(data) // 4 for data in lists])[kept]
        counts = (packed[kept] & (1 << postings.COUNT_BITS) - 1).astype(np.float32)

        # Rarity counts records, not passages: one long text must not make its own subject common.
        heads = view.head[self.ids] + self.term * view.count
        opening = np.ones(len(heads), bool)
        opening[1:] = heads[1:] != heads[:-1]
        holders = np.bincount(self.term[opening], minlength=len(terms))
        records = np.count_nonzero(inside & view.first)
        self.rarity = np.log1p((records - holders + 0.5) / (holders + 0.5)).astype(np.float32)
        damping = _SATURATION * (1 - _LENGTH + _LENGTH * view.length[self.ids])
        self.score = self.rarity[self.term] * counts / (counts + damping)

    def totals(self) -> Array:
        return np.bincount(self.ids, self.score, self._view.count)

    def of(self, ids: Array) -> Array:
        """Each term's score in each of `ids`, which may have any shape."""
        slot = self._slots(ids.ravel())
        table = np.zeros((self._terms, ids.size + 1), np.float32)
        table[self.term, slot[self.ids]] = self.score
        return table[:, slot[ids]]

    def in_sittings(self, ids: Array) -> Array:
        """How much of the question the sitting around each of `ids` speaks of."""
        sittings = self._view.conversation[ids]
        slot, width = self._slots(sittings), len(ids) + 1
        cells = self.term * width + slot[self._view.conversation[self.ids]]
        counts = np.bincount(cells, minlength=self._terms * width).reshape(self._terms, width)[:, slot[sittings]]
        spoken: Array = self.rarity @ (counts / (counts + 0.5))
        return spoken

    def _slots(self, ids: Array) -> Array:
        slot = np.zeros(self._view.count, np.int32)
        slot[ids] = np.arange(1, len(ids) + 1)
        return slot
