"""BM25 over the postings of a query's words."""

from sqlite3 import Connection

import numpy as np

from soul_mcp.search.index import postings
from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.rank.tuning import Tuning
from soul_mcp.search.text.words import SearchWord

_COUNT_MASK = (1 << postings.COUNT_BITS) - 1


class Matches:
    """Where the query's words occur among the passages that are `inside`."""

    def __init__(self, db: Connection, view: View, words: list[SearchWord], inside: Array, tuning: Tuning) -> None:
        stored = postings.read_many(db, [term for word in words for term in word.terms])
        lists = [_united([stored[term] for term in word.terms if stored[term]]) for word in words]
        packed = np.concatenate([np.zeros(0, np.uint32), *lists])
        ids = (packed >> postings.COUNT_BITS).astype(np.intp)
        kept = inside[ids]
        self._passage_count = view.count
        # `_ids`, `_word` and `_score` have one element for each passage that has a word.
        self._ids = ids[kept]
        self._word = np.repeat(np.arange(len(words)), [len(found) for found in lists])[kept]
        counts = (packed[kept] & _COUNT_MASK).astype(np.float32)

        # Rarity counts records, not passages: one long text must not make its own subject common.
        self.record_count = int(np.count_nonzero(inside & view.first))
        word_and_record = self._word * view.count + view.head[self._ids]
        is_new_record = np.ones(len(word_and_record), bool)
        is_new_record[1:] = word_and_record[1:] != word_and_record[:-1]
        holders = np.bincount(self._word[is_new_record], minlength=len(words))
        rarity = np.log1p(np.maximum(self.record_count - holders + 0.5, 0.5) / (holders + 0.5))
        self.rarity = (rarity * [tuning.common_word if word.is_common else 1 for word in words]).astype(np.float32)

        damping = tuning.saturation * (1 - tuning.length_penalty + tuning.length_penalty * view.length[self._ids])
        self._score = self.rarity[self._word] * counts / (counts + damping)

    def totals(self) -> Array:
        """The score of every passage."""
        return np.bincount(self._ids, self._score, self._passage_count).astype(np.float32)

    def by_word(self, ids: Array) -> Array:
        """Each word's score in each of `ids`, which may have any shape. The first axis is for the words."""
        # Column 0 takes the scores of all other passages.
        column = np.zeros(self._passage_count, np.int32)
        column[ids.ravel()] = np.arange(1, ids.size + 1)
        table = np.zeros((len(self.rarity), ids.size + 1), np.float32)
        table[self._word, column[self._ids]] = self._score
        return table[:, column[ids]]

    def share(self, has_word: Array) -> Array:
        """The share of the query that each column of `has_word` covers. Rare words count most."""
        share: Array = self.rarity @ has_word / (self.rarity.sum() or 1)
        return share


def _united(lists: list[bytes]) -> Array:
    """The postings of a word's several terms as one list, with each passage's highest count."""
    packed = np.frombuffer(b"".join(lists), np.uint32)
    if len(lists) < 2:
        return packed
    packed = np.sort(packed)
    ids = packed >> postings.COUNT_BITS
    last_of_each: Array = packed[np.append(ids[:-1] != ids[1:], True)]
    return last_of_each
