"""The second stage: the signals of each candidate."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index import lookup
from soul_mcp.search.index.catalog import Array
from soul_mcp.search.rank.context import Context
from soul_mcp.search.rank.query import Meaning
from soul_mcp.search.rank.tuning import Tuning
from soul_mcp.search.text import cues, words

if TYPE_CHECKING:
    from soul_mcp.search.index.vectors import Vectors

_SHORTLIST, _READ = 40, 12


@dataclass
class Candidates:
    """Passages with what is known of each. `terms` has a row for each term of the question."""

    ids: Array
    terms: Array
    relevance: Array
    signals: dict[str, Array]

    def score(self, tuning: Tuning) -> Array:
        factors = np.array([tuning.weights[name] for name in self.signals], np.float32)
        score: Array = factors @ np.array(list(self.signals.values()), np.float32)
        return score

    def only(self, kept: Array) -> "Candidates":
        signals = {name: values[kept] for name, values in self.signals.items()}
        return Candidates(self.ids[kept], self.terms[:, kept], self.relevance[kept], signals)


def score(search: Context, ids: Array, limit: int) -> Candidates:
    view, vectors, sense = search.view, search.vectors, search.query.meaning
    if not vectors or not sense:
        found = _describe(search, ids)
        plain = _plainly_relevant(search, found)
        found.relevance = plain if search.unasked else np.maximum(plain, found.signals["words"])
        found.signals["conversation"] = _of_best(search.matches.in_sittings(found.ids))
        return _finish(search, found.only(_shortlist(search, found, _SHORTLIST + limit)))

    worth, asked = search.token_worth(sense), search.direction(vectors, sense)
    found = _describe(search, ids)
    if not len(found.ids):
        return found
    share, before, after = _share(search, found.terms), view.previous[found.ids], view.next[found.ids]
    cosines = vectors.cosines(np.concatenate([found.ids, before, after]), np.array([asked, sense.whole]))
    own, asking, reply = cosines[:, 0].reshape(3, -1)
    lent = search.tuning.meaning_from_question * asking * (view.traits[before] & cues.QUESTION)
    # Until a passage is embedded, its words stand in for its meaning.
    own = np.where(vectors.row[found.ids] == 0, share / 2, own)
    found.signals["meaning"] = own + lent + search.tuning.meaning_from_reply * reply if len(worth) else share
    found.relevance = np.maximum(cosines[: len(share), 1] * bool(len(worth)), 0)
    found = found.only(_shortlist(search, found, _SHORTLIST + limit))
    found.signals["tokens"] = _tokens(search, found, vectors, sense, worth)
    found.relevance = np.maximum(found.relevance + found.signals["tokens"], _plainly_relevant(search, found))
    return _finish(search, found)


def _finish(search: Context, found: Candidates) -> Candidates:
    """Add the signals that depend on how the others came out."""
    if len(found.ids):
        score = found.score(search.tuning)
        found.signals["phrase"] = _phrases(search, found, score)
        belief = np.exp(score - score.max())
        sitting, head = search.view.conversation[found.ids], search.view.head[found.ids]
        found.signals["company"] = ((sitting[:, None] == sitting) & (head[:, None] != head)) @ belief / belief.sum()
    return found


def _phrases(search: Context, found: Candidates, score: Array) -> Array:
    """The share of the question's adjacent terms that are adjacent in the passage. Only the best few are read."""
    shares, pairs = np.zeros(len(score), np.float32), search.query.pairs
    row = {term: at for at, term in enumerate(search.query.terms)}
    both = found.terms[[row[one] for one, _ in pairs]] & found.terms[[row[other] for _, other in pairs]]
    places = np.flatnonzero(both.any(0))
    places = places[np.argsort(-score[places])[:_READ]]
    for place, text in zip(places, lookup.texts(search.db, found.ids[places].tolist()), strict=True):
        shares[place] = len(pairs.intersection(pairwise(words.key_terms(text)))) / len(pairs)
    return shares


def _describe(search: Context, ids: Array) -> Candidates:
    view, query, matches = search.view, search.query, search.matches
    chosen = np.zeros(view.count, bool)
    chosen[ids] = True
    # Newest first, which settles ties.
    ids = np.flatnonzero(chosen & search.allowed)[::-1]
    before, after = view.previous[ids], view.next[ids]
    around = np.array([ids, before, view.previous[before], after, view.next[after]])
    # A long turn is about too much to tell what its neighbours mean.
    lent = np.array(search.tuning.words_from_neighbours, np.float32)[:, None] * (view.parts[around] == 1)
    lent[0] = 1
    lent[1] *= np.where(view.traits[before] & cues.QUESTION, 1 / search.tuning.words_from_neighbours[1], 1)
    scores = matches.of(around)
    traits, speaker = view.traits[ids], view.speaker[ids]
    talk = speaker != 0
    named = np.zeros(len(ids), bool)
    for name in query.names.intersection(speaker.tolist()):
        named |= speaker == name
    signals = {
        "words": _of_best((scores * lent).max(1, initial=0).sum(0)),
        "date": search.dated[ids] if search.dated is not None else np.zeros(len(ids), bool),
        # What nobody is quoted for may as well be theirs.
        "speaker": named | (~talk & named.any()),
        "news": (talk & (view.conversation[ids] == ids)) / 2 + (talk & (traits & cues.ABOUT_SELF > 0)) / 2,
        "noted": ~talk,
        "rule": traits & cues.RULE > 0,
        "assistant": (traits & cues.ASSISTANT > 0)
        * (search.tuning.assistant_if_asked_for if query.wants_assistant else 1),
        "echo": traits & cues.ECHO > 0,
    }
    return Candidates(ids, scores[:, 0] > 0, np.zeros(len(ids)), signals)


def _share(search: Context, terms: Array) -> Array:
    share: Array = search.matches.rarity @ terms / max(search.matches.rarity.sum(), 1e-6)
    return share


def _plainly_relevant(search: Context, found: Candidates) -> Array:
    plain: Array = np.maximum(_share(search, found.terms), found.signals["date"])
    # One word in common is too little to speak up unasked.
    return plain * np.minimum(found.terms.sum(0) / 2, 1) if search.unasked else plain


def _shortlist(search: Context, found: Candidates, count: int) -> Array:
    """Those worth a closer look. Words and meaning count extra, to stand in for it."""
    guess = found.score(search.tuning) + found.signals["words"] + 2 * found.signals.get("meaning", 0)
    order = np.argsort(-guess, kind="stable")
    originals = order[~found.signals["echo"][order]]
    return np.union1d(order[:count], originals[:10])


def _tokens(search: Context, found: Candidates, vectors: "Vectors", sense: Meaning, worth: Array) -> Array:
    if not len(worth):
        return _share(search, found.terms)
    view, count = search.view, len(found.ids)
    before = view.previous[found.ids]
    before = before * (view.parts[before] == 1)
    both = vectors.best_matches(search.db, np.concatenate([found.ids, before]), sense.tokens)
    loss = np.where(view.traits[before] & cues.QUESTION, 0, search.tuning.neighbour_token_loss)
    exact = sense.terms @ found.terms / np.maximum(sense.terms.sum(1, keepdims=True), 1) * search.tuning.exact_match
    best = np.fmax(np.fmax(both[:, :count], both[:, count:] - loss), exact)
    # A token that every candidate matches equally well tells none apart.
    worth = worth * (best.max(1) - best.mean(1) + 0.02)
    tokens: Array = worth @ best / worth.sum()
    return tokens


def _of_best(values: Array) -> Array:
    share: Array = values / (values.max(initial=0) or 1)
    return share
