"""From a question to the passages that answer it: candidates, their signals, and a floor on relevance."""

from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from sqlite3 import Connection
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index import lookup
from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.rank import precedence, weights
from soul_mcp.search.rank.matching import Matches
from soul_mcp.search.rank.query import Meaning, Query
from soul_mcp.search.results import Scope
from soul_mcp.search.text import cues, dates, passages, words

if TYPE_CHECKING:
    from soul_mcp.search.index.vectors import Vectors

# How many passages, beyond the number asked for, are taken by words and by meaning, then compared, then read.
_BY_WORDS, _BY_MEANING, _SHORTLIST, _READ = 40, 80, 40, 12


@dataclass
class Candidates:
    """Passages with what is known of each. `terms` has a row for each term of the question."""

    ids: Array
    terms: Array
    relevance: Array
    signals: dict[str, Array]

    def score(self, hybrid: bool) -> Array:
        factors = np.array([weights.WEIGHTS[name][not hybrid] for name in self.signals], np.float32)
        score: Array = factors @ np.array(list(self.signals.values()), np.float32)
        return score

    def only(self, kept: Array) -> "Candidates":
        signals = {name: values[kept] for name, values in self.signals.items()}
        return Candidates(self.ids[kept], self.terms[:, kept], self.relevance[kept], signals)


class Ranking:
    def __init__(self, db: Connection, view: View, query: Query, scope: Scope, strict: bool) -> None:
        self._db, self._view, self._query, self._strict = db, view, query, strict
        inside = view.within(scope.projects)
        self._matches = Matches(db, view, query.terms, inside)
        self._allowed = self._narrow(inside, scope)
        self._dated = None if strict else self._named_dates()

    def best(self, limit: int, vectors: "Vectors | None", sense: Meaning | None) -> list[int]:
        """Passage ids, best first, one for each record."""
        found = self.candidates(limit, vectors, sense)
        if not len(found.ids):
            return []
        each, sure, strict, strict_talk = weights.FLOORS["hybrid" if vectors else "lexical"]
        if found.relevance.max() < sure:
            limit = min(limit, weights.FEW)
        if self._strict and not (found.relevance >= np.where(found.signals["noted"], strict, strict_talk)).any():
            return []
        score = found.score(bool(vectors))
        order = self._one_each(found.ids, np.argsort(-score, kind="stable"))
        order = order[found.relevance[order] >= (strict if self._strict else each)]
        present = self._dated is None and not self._query.wants_past
        ids, clear = found.ids[order], found.relevance[order] >= strict
        return precedence.settle(self._db, self._view, vectors, ids, score[order], clear, present, limit)[:limit]

    def candidates(self, limit: int, vectors: "Vectors | None", sense: Meaning | None) -> Candidates:
        view, totals = self._view, self._matches.totals()
        if self._dated is not None:
            totals += self._dated * (totals.max() / 2 or 1)
        ids = self._top(totals * self._allowed, _BY_WORDS + 2 * limit)
        ids = np.concatenate([ids, view.previous[ids], view.next[ids], view.next[view.next[ids]]])
        if not vectors or not sense:
            found = self._describe(ids)
            plain = self._plainly_relevant(found)
            found.relevance = plain if self._strict else np.maximum(plain, found.signals["words"])
            found.signals["sitting"] = _of_best(self._matches.in_sittings(found.ids))
            return self._finish(found.only(self._shortlist(found, _SHORTLIST + limit, hybrid=False)), hybrid=False)

        worth = np.sqrt((sense.terms * self._matches.rarity).max(1, initial=0.01))
        asked = worth @ sense.tokens if len(worth) else sense.whole
        asked = vectors.distinctive(asked / np.linalg.norm(asked))
        near = self._top(vectors.agreement(asked, view.count) * self._allowed, _BY_MEANING + limit + view.count // 400)
        found = self._describe(np.concatenate([ids, near]))
        if not len(found.ids):
            return found
        share, before, after = self._share(found.terms), view.previous[found.ids], view.next[found.ids]
        cosines = vectors.cosines(np.concatenate([found.ids, before, after]), np.array([asked, sense.whole]))
        own, asking, reply = cosines[:, 0].reshape(3, -1)
        lent = weights.LENT_MEANING[0] * asking * (view.traits[before] & cues.QUESTION)
        # Until a passage is embedded, its words stand in for its meaning.
        own = np.where(vectors.row[found.ids] == 0, share / 2, own)
        found.signals["meaning"] = own + lent + weights.LENT_MEANING[1] * reply if len(worth) else share
        found.relevance = np.maximum(cosines[: len(share), 1] * bool(len(worth)), 0)
        found = found.only(self._shortlist(found, _SHORTLIST + limit, hybrid=True))
        found.signals["tokens"] = self._tokens(found, vectors, sense, worth)
        found.relevance = np.maximum(found.relevance + found.signals["tokens"], self._plainly_relevant(found))
        return self._finish(found, hybrid=True)

    def _finish(self, found: Candidates, hybrid: bool) -> Candidates:
        """Add the signals that depend on how the others came out."""
        if len(found.ids):
            score = found.score(hybrid)
            found.signals["phrase"] = self._phrases(found, score)
            belief = np.exp(score - score.max())
            sitting, head = self._view.sitting[found.ids], self._view.head[found.ids]
            found.signals["company"] = ((sitting[:, None] == sitting) & (head[:, None] != head)) @ belief / belief.sum()
        return found

    def _phrases(self, found: Candidates, score: Array) -> Array:
        """The share of the question's adjacent terms that are adjacent in the passage. Only the best few are read."""
        shares, pairs = np.zeros(len(score), np.float32), self._query.pairs
        row = {term: at for at, term in enumerate(self._query.terms)}
        both = found.terms[[row[one] for one, _ in pairs]] & found.terms[[row[other] for _, other in pairs]]
        places = np.flatnonzero(both.any(0))
        places = places[np.argsort(-score[places])[:_READ]]
        for place, text in zip(places, lookup.texts(self._db, found.ids[places].tolist()), strict=True):
            shares[place] = len(pairs.intersection(pairwise(words.key_terms(text)))) / len(pairs)
        return shares

    def _narrow(self, inside: Array, scope: Scope) -> Array:
        view = self._view
        until = scope.until.timestamp() if scope.until else None
        allowed: Array = inside & (view.ended == np.inf if until is None else view.ended > until)
        if until is not None:
            allowed &= (view.time <= until) & (view.day > 0)
        if scope.since:
            allowed &= view.time >= scope.since.replace(second=0, microsecond=0).timestamp()
        if scope.journal_only:
            allowed &= view.kind == passages.JOURNAL
        for tag in scope.tags:
            allowed &= Matches(self._db, view, [words.tag_term(" ".join(tag.split()))], inside).totals() > 0
        return allowed

    def _named_dates(self) -> Array | None:
        first, last = (date.fromordinal(day).year for day in self._view.days)
        periods = dates.periods(self._query.text, date.today(), range(max(first, last - 30), last + 1))
        if not periods:
            return None
        day = self._view.day
        inside: Array = np.logical_or.reduce([(day >= period.first) & (day <= period.told) for period in periods])
        return inside

    def _top(self, scores: Array, count: int) -> Array:
        """The best passages with a score, looking deeper while a few long records hold all the places."""
        ids = np.flatnonzero(scores)[::-1]
        scores, depth = scores[ids].astype(np.float32), count
        while len(ids) > depth:
            top = np.argpartition(-scores, depth)[:depth]
            if self._view.parts[ids[top]].max() > 1:
                top = self._one_each(ids, top[np.argsort(-scores[top])])
            if len(top) >= count // 2:
                return ids[top[:count]]
            depth *= 8
        return ids if depth == count else ids[self._one_each(ids, np.argsort(-scores))[:count]]

    def _one_each(self, ids: Array, order: Array) -> Array:
        """`order` with only the first passage of each record."""
        return order[np.sort(np.unique(self._view.head[ids[order]], return_index=True)[1])]

    def _describe(self, ids: Array) -> Candidates:
        view, query, matches = self._view, self._query, self._matches
        chosen = np.zeros(view.count, bool)
        chosen[ids] = True
        # Newest first, which settles ties.
        ids = np.flatnonzero(chosen & self._allowed)[::-1]
        before, after = view.previous[ids], view.next[ids]
        around = np.array([ids, before, view.previous[before], after, view.next[after]])
        # A long turn is about too much to tell what its neighbours mean.
        lent = np.array(weights.LENT, np.float32)[:, None] * (view.parts[around] == 1)
        lent[0] = 1
        lent[1] *= np.where(view.traits[before] & cues.QUESTION, 1 / weights.LENT[1], 1)
        scores = matches.of(around)
        traits, speaker = view.traits[ids], view.speaker[ids]
        talk = speaker != 0
        named = np.zeros(len(ids), bool)
        for name in query.names.intersection(speaker.tolist()):
            named |= speaker == name
        signals = {
            "words": _of_best((scores * lent).max(1, initial=0).sum(0)),
            "date": self._dated[ids] if self._dated is not None else np.zeros(len(ids), bool),
            # What nobody is quoted for may as well be theirs.
            "speaker": named | (~talk & named.any()),
            "news": (talk & (view.sitting[ids] == ids)) / 2 + (talk & (traits & cues.ABOUT_SELF > 0)) / 2,
            "noted": ~talk,
            "rule": traits & cues.RULE > 0,
            "assistant": (traits & cues.ASSISTANT > 0) * (weights.ASSISTANT_WANTED if query.wants_assistant else 1),
            "echo": traits & cues.ECHO > 0,
        }
        return Candidates(ids, scores[:, 0] > 0, np.zeros(len(ids)), signals)

    def _share(self, terms: Array) -> Array:
        share: Array = self._matches.rarity @ terms / max(self._matches.rarity.sum(), 1e-6)
        return share

    def _plainly_relevant(self, found: Candidates) -> Array:
        plain: Array = np.maximum(self._share(found.terms), found.signals["date"])
        # One word in common is too little to speak up unasked.
        return plain * np.minimum(found.terms.sum(0) / 2, 1) if self._strict else plain

    def _shortlist(self, found: Candidates, count: int, hybrid: bool) -> Array:
        """Those worth a closer look. Words and meaning count extra, to stand in for it."""
        guess = found.score(hybrid) + found.signals["words"] + 2 * found.signals.get("meaning", 0)
        order = np.argsort(-guess, kind="stable")
        originals = order[~found.signals["echo"][order]]
        return np.union1d(order[:count], originals[:10])

    def _tokens(self, found: Candidates, vectors: "Vectors", sense: Meaning, worth: Array) -> Array:
        if not len(worth):
            return self._share(found.terms)
        view, count = self._view, len(found.ids)
        before = view.previous[found.ids]
        before = before * (view.parts[before] == 1)
        both = vectors.best_matches(self._db, np.concatenate([found.ids, before]), sense.tokens)
        loss = np.where(view.traits[before] & cues.QUESTION, 0, weights.LENT_TOKEN_LOSS)
        exact = sense.terms @ found.terms / np.maximum(sense.terms.sum(1, keepdims=True), 1) * weights.EXACT_MATCH
        best = np.fmax(np.fmax(both[:, :count], both[:, count:] - loss), exact)
        # A token that every candidate matches equally well tells none apart.
        worth = worth * (best.max(1) - best.mean(1) + 0.02)
        tokens: Array = worth @ best / worth.sum()
        return tokens


def _of_best(values: Array) -> Array:
    share: Array = values / (values.max(initial=0) or 1)
    return share
