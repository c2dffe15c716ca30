"""The first stage: find where a phrasing's words and meaning occur, and gather the passages that are worth scoring.

No step here works through all passages more than once, and those that do so handle a byte or two for each.
"""

import math
from datetime import date
from sqlite3 import Connection
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index import postings
from soul_mcp.search.index.catalog import Array, View, distinct
from soul_mcp.search.rank import tuning
from soul_mcp.search.rank.query import Phrasing, periods
from soul_mcp.search.text import languages
from soul_mcp.search.text.words import SearchWord

if TYPE_CHECKING:
    from soul_mcp.search.index.vectors import Vectors

# Of the passages that have a common word, only so many of the newest are gathered for that word.
_MOST_POSTINGS = 4000
# With a model, words gather this share of as many passages as meaning does, each with the turns around it.
_SHARE_BY_WORDS = 0.4
# A passage's standing is divided by this to give the share by which it raises the score of its words.
_STANDING_TO_DOUBLE = 50
# A date without a year is looked for in this many of the home's last years.
_MOST_YEARS = 30
_HIGHEST_COUNT = (1 << postings.COUNT_BITS) - 1


class Context:
    """What all stages know about the search for one phrasing. It can gather up to `most` passages by each means.

    `allowed` says which passages may be hits. A word's rarity is counted among those of `projects`.
    """

    def __init__(
        self,
        db: Connection,
        view: View,
        vectors: "Vectors | None",
        phrasing: Phrasing,
        projects: tuple[str, ...] | None,
        allowed: Array,
        most: int,
    ) -> None:
        self.db, self.view, self.phrasing, self.allowed = db, view, phrasing, allowed
        self.vectors = vectors if phrasing.meaning else None
        self.tuning = tuning.NO_MODEL
        self.record_count, self.fact_count = view.counts(projects)
        self.matches = Matches(self, view.within(projects), max(most, _MOST_POSTINGS))
        named = periods(phrasing.text, date.today(), self._years()) if phrasing.names_a_period else []
        # Whether each passage is dated in a period that the phrasing names. None if it names none.
        self.dated = (
            np.logical_or.reduce([(view.day >= p.first) & (view.day <= p.told) for p in named]) if named else None
        )
        # A period that is over says where to look. "Today" or "this week" may only say when something is wanted.
        self.looks_back = any(period.last < date.today().toordinal() for period in named)
        ids, scores = self.matches.totals(allowed)
        self.directness = self._directness(ids, scores)
        self._by_words = self._best_by_words(ids, scores, most)
        if vectors and phrasing.meaning:
            self.tuning = tuning.for_model(vectors.family, languages.is_foreign(phrasing.text))
            if self.tuning.is_always_direct:
                self.directness = 1.0
            # What passages are compared with. What all of them have in common is taken out of it.
            self.direction = vectors.distinctive(phrasing.meaning.whole)
            standing = None if phrasing.asks_for_assistant else view.standing
            self._by_meaning = vectors.roughly_nearest(self.direction, allowed, most, standing)

    def gather(self, depth: int) -> Array:
        """The best `depth` passages by meaning and the best by words, in no order."""
        view = self.view
        by_words = _best_of_each_record(view, self._by_words, int(depth * _SHARE_BY_WORDS) if self.vectors else depth)
        # The answer to a turn often has none of its words.
        replies = view.next[by_words]
        found = [by_words, view.previous[by_words], replies, view.next[replies]]
        if self.vectors:
            found.append(_best_of_each_record(view, self._by_meaning, depth))
        ids = distinct(np.concatenate(found))
        gathered: Array = ids[self.allowed[ids]]
        return gathered

    def _years(self) -> range:
        first, last = (date.fromordinal(day).year for day in self.view.days)
        return range(max(first, last - _MOST_YEARS), last + 1)

    def _directness(self, ids: Array, scores: Array) -> float:
        """From 0 to 1: how plainly some memory has the phrasing's words. If none does, words only mislead."""
        if not len(ids):
            return 0.0
        # A best match is measured against both the whole query and one word that only one record has.
        best = scores.argmax()
        strength = float(scores[best]) / (math.sqrt(self.matches.whole * math.log1p(self.record_count)) or 1)
        if int(self.view.speaker[ids[best]]) in self.phrasing.names:
            strength += tuning.NAMED_SPEAKER
        return min(max((strength - tuning.INDIRECT_UP_TO) / (tuning.DIRECT_FROM - tuning.INDIRECT_UP_TO), 0.0), 1.0)

    def _best_by_words(self, ids: Array, scores: Array, most: int) -> Array:
        """Best first, and of equal ones the newest. A named period counts as half of the best match."""
        if not self.phrasing.asks_for_assistant:
            scores = scores * (1 + self.view.standing[ids] / _STANDING_TO_DOUBLE)
        if self.dated is not None:
            worth = scores.max(initial=0) / 2 or 1
            of_period = np.flatnonzero(self.dated & self.allowed)[-most:]
            scores = np.concatenate([scores + worth * self.dated[ids], np.full(len(of_period), worth)])
            ids = np.concatenate([ids, of_period])
        if len(ids) > _MOST_POSTINGS > most:
            is_near_top = scores >= np.partition(scores, -2 * most)[-2 * most]
            ids, scores = ids[is_near_top], scores[is_near_top]
        best: Array = ids[scores.argsort(kind="stable")[::-1]]
        return best


class Matches:
    """BM25 over the postings of a phrasing's words, among the passages that are `inside`."""

    def __init__(self, context: Context, inside: Array, most: int) -> None:
        view, words = context.view, context.phrasing.words
        self._view = view
        self._lists = _postings_of(context.db, words)
        # A long list is cut down to what may be a hit, and its rarity is taken from its length.
        newest = [
            found[context.allowed[found >> postings.COUNT_BITS]][-most:] if len(found) > most else found
            for found in self._lists
        ]
        packed = np.concatenate([np.zeros(0, np.uint32), *newest])
        # These three have one element for each word and each passage that has it.
        self._ids, self._counts = (packed >> postings.COUNT_BITS).astype(np.intp), packed & _HIGHEST_COUNT
        self._word = np.arange(len(words)).repeat([len(found) for found in newest])

        # Rarity counts records, not passages: one long text must not make its own subject common.
        word_and_record = self._word * view.count + view.head[self._ids]
        is_counted = inside[self._ids]
        is_counted[1:] &= word_and_record[1:] != word_and_record[:-1]
        counted = np.bincount(self._word[is_counted], minlength=len(words)).tolist()
        records, rarity = context.record_count, []
        for word, found, holders in zip(words, self._lists, counted, strict=True):
            if len(found) > most:
                holders = len(found) * records / view.count
            worth = tuning.COMMON_WORD if word.is_common else 1
            rarity.append(worth * math.log1p(max(records - holders + 0.5, 0.5) / (holders + 0.5)))
        self.rarity, self.whole = np.array(rarity, np.float32), sum(rarity)

    def totals(self, allowed: Array) -> tuple[Array, Array]:
        """The allowed passages that have any of the words, in the order of their ids, and their scores."""
        order = self._ids.argsort(kind="stable")
        order = order[allowed[self._ids[order]]]
        ids = self._ids[order]
        if not len(ids):
            return ids, np.zeros(0, np.float32)
        scores = self.rarity[self._word[order]] * self._saturated(self._counts[order], ids)
        starts = np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1]]))
        return ids[starts], np.add.reduceat(scores, starts)

    def by_word(self, ids: Array) -> Array:
        """Each word's score in each of `ids`, which may have any shape. The first axis is for the words."""
        wanted = ids.astype(np.uint32) << postings.COUNT_BITS
        found = np.zeros((len(self._lists), *ids.shape), np.uint32)
        for row, packed in zip(found, self._lists, strict=True):
            if len(packed):
                packed.take(packed.searchsorted(wanted), out=row, mode="clip")
        # What is left is the count if the posting is that of the passage, and a larger number if it is another's.
        found ^= wanted
        found *= found <= _HIGHEST_COUNT
        scores: Array = (self._saturated(found, ids).T * self.rarity).T
        return scores

    def share(self, has_word: Array) -> Array:
        """The share of the query that each column of `has_word` covers. Rare words count most."""
        share: Array = (self.rarity / np.float32(self.whole or 1)) @ has_word
        return share

    def _saturated(self, counts: Array, ids: Array) -> Array:
        for_each_character = np.float32(tuning.SATURATION * tuning.LENGTH_PENALTY / self._view.mean_size)
        damping = self._view.size[ids] * for_each_character + tuning.SATURATION * (1 - tuning.LENGTH_PENALTY)
        counts = counts.astype(np.float32)
        saturated: Array = counts / (counts + damping)
        return saturated


def _postings_of(db: Connection, words: list[SearchWord]) -> list[Array]:
    """For each word, the postings of all its terms as one list in order, with each passage's highest count."""
    stored = postings.read_many(db, [term for word in words for term in word.terms])
    lists = []
    for word in words:
        packed = np.frombuffer(b"".join([stored[term] for term in word.terms]), np.uint32).copy()
        packed.sort()
        if len(word.terms) > 1 and len(packed):
            ids = packed >> postings.COUNT_BITS
            packed = packed[np.append(ids[:-1] != ids[1:], True)]
        lists.append(packed)
    return lists


def first_of_each_record(view: View, ids: Array) -> Array | slice:
    """The places in `ids` where a record appears for the first time, in order."""
    if not view.has_long_records:
        return slice(None)
    heads = view.head[ids]
    order = heads.argsort(kind="stable")
    heads = heads[order]
    is_first = np.ones(len(ids), bool)
    is_first[order[1:]] = heads[1:] != heads[:-1]
    return is_first


def _best_of_each_record(view: View, best_first: Array, count: int) -> Array:
    best: Array = best_first[first_of_each_record(view, best_first)][:count]
    return best
