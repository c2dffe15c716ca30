"""The second stage: a passage's score is a weighted sum of signals, each of about 0 to 1.

Cheap signals are worked out for all the passages that were retrieved, and costly ones only for a shortlist of the best.
To add a signal, work it out here and give it a weight in `tuning.py`.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from soul_mcp.search.index import lookup
from soul_mcp.search.index.catalog import Array
from soul_mcp.search.rank.context import ByMeaning, Context, unit
from soul_mcp.search.rank.retrieve import distinct_ids, first_of_each_record
from soul_mcp.search.text import cues, words

# The shortlist holds this many of the best records, and also this many of the best facts.
_SHORTLIST, _SHORTLISTED_FACTS = 40, 6
# The texts of this many passages are read, to look for phrases.
_READ = 6
# Until the `tokens` signal is known, these shares of `meaning` and `words` stand in for it.
_TOKENS_FROM_MEANING, _TOKENS_FROM_WORDS = 0.6, 0.4
# A token that all passages match equally well keeps this much of its worth.
_LEAST_CONTRAST = 0.02


@dataclass(frozen=True)
class Scored:
    """Passages, one for each record, with an element for each in every array."""

    ids: Array
    score: Array
    signals: dict[str, Array]
    # A row for each word of the query: whether the passage has it.
    has_word: Array
    # The cosine with the whole query, and the mean match of the query's tokens. Both are 0 without a vector.
    cosine: Array
    token_match: Array


def score(context: Context, ids: Array) -> tuple[Scored, Array]:
    """The shortlist, best first, and then the ids of the other records, also best first."""
    signals, has_word = _cheap_signals(context, ids)
    meaning = context.by_meaning
    guessed = {}
    if meaning:
        guessed["tokens"] = _TOKENS_FROM_MEANING * signals["meaning"] + _TOKENS_FROM_WORDS * signals["words"]
    order = np.argsort(-_total(context, signals | guessed), kind="stable")
    order = order[first_of_each_record(context.view, ids[order])]
    is_listed = np.arange(len(order)) < _SHORTLIST
    is_listed[np.flatnonzero(context.is_fact[ids[order]])[:_SHORTLISTED_FACTS]] = True
    listed, others = order[is_listed], ids[order[~is_listed]]

    ids, has_word = ids[listed], has_word[:, listed]
    signals = {name: values[listed] for name, values in signals.items()}
    cosine = token_match = np.zeros(len(ids))
    if meaning:
        units = meaning.vectors.units(ids)
        cosine = units @ meaning.meaning.whole
        signals["tokens"], token_match = _tokens(context, meaning, ids, has_word)

    # The remaining signals depend on which passages have done best so far.
    so_far = _total(context, signals)
    likelihood = np.exp(so_far - so_far.max())
    likelihood /= likelihood.sum()
    conversation = context.view.conversation[ids]
    signals["conversation"] = (conversation[:, None] == conversation) @ likelihood - likelihood
    signals["phrase"] = _phrases(context, ids, has_word, so_far)
    if meaning:
        feedback = units @ meaning.vectors.distinctive(unit(likelihood @ units).astype(np.float32))
        signals["feedback"] = np.where(meaning.vectors.row[ids] > 0, feedback, signals["meaning"])

    total = _total(context, signals)
    best = np.argsort(-total, kind="stable")
    signals = {name: values[best] for name, values in signals.items()}
    return Scored(ids[best], total[best], signals, has_word[:, best], cosine[best], token_match[best]), others


def _total(context: Context, signals: dict[str, Array]) -> Array:
    weights = (context.tuning.weights[name] for name in signals)
    blended = [indirect + context.directness * (direct - indirect) for direct, indirect in weights]
    total: Array = np.array(blended, np.float32) @ np.array(list(signals.values()), np.float32)
    return total


def _cheap_signals(context: Context, ids: Array) -> tuple[dict[str, Array], Array]:
    """The signals by name, and which of the query's words each passage has."""
    view, phrasing = context.view, context.phrasing
    traits, speaker, is_fact = view.traits[ids], view.speaker[ids], context.is_fact[ids]
    word_score, has_word = _words(context, ids)
    is_named = np.zeros(len(ids), bool)
    for name in phrasing.names.intersection(speaker.tolist()):
        is_named |= speaker == name
    opens_conversation = view.conversation[ids] == ids
    is_about_self, is_question = traits & cues.ABOUT_SELF > 0, traits & cues.QUESTION > 0
    assistant = context.tuning.assistant_if_asked_for if phrasing.asks_for_assistant else 1
    signals = {
        "words": word_score / (word_score.max() or 1),
        "date": _date(context, ids),
        # An entry with no speaker counts as said by whoever the query names.
        "speaker": is_named | (is_fact & is_named.any()),
        "assistant": (traits & cues.ASSISTANT > 0) * assistant,
        # People tell their news when a conversation opens, in the first person, and not in a question.
        "news": (speaker != 0) * (opens_conversation / 2 + is_about_self / 2 - is_question / 4),
        "rule": traits & cues.RULE > 0,
        "fact": is_fact,
    }
    if meaning := context.by_meaning:
        signals |= _meaning_signals(context, meaning, ids, has_word)
    return signals, has_word


def _date(context: Context, ids: Array) -> Array:
    """In a short query about the past, such as "what did we fix last week", the period counts as much as a word."""
    if context.dated is None:
        return np.zeros(len(ids))
    emphasis = context.tuning.short_query / (len(context.phrasing.words) + 1) if context.looks_back else 1
    signal: Array = context.dated[ids] * max(emphasis, 1)
    return signal


def _words(context: Context, ids: Array) -> tuple[Array, Array]:
    """BM25, in which a turn may borrow each word from the turns around it. Also which words it has itself."""
    view, tuning = context.view, context.tuning
    before, after = view.previous[ids], view.next[ids]
    turns = np.array([ids, before, view.previous[before], after, view.next[after]])
    shares = np.array([1, *tuning.lent_by_earlier, *tuning.lent_by_later], np.float32)[:, None].repeat(len(ids), 1)
    shares[1, view.traits[before] & cues.QUESTION > 0] = 1
    # A long turn is about too many things to tell what its neighbours mean.
    shares[1:] *= view.parts[turns[1:]] == 1
    scores = context.matches.by_word(turns)
    return (scores * shares).max(1, initial=0).sum(0), scores[:, 0] > 0


def _tokens(context: Context, meaning: ByMeaning, ids: Array, has_word: Array) -> tuple[Array, Array]:
    """How well each of the query's tokens is matched in a passage or the turn before: the signal, and the mean."""
    view, tuning, token_words = context.view, context.tuning, meaning.meaning.token_words
    if not len(token_words):
        return context.matches.share(has_word), context.matches.share(has_word)
    before = view.previous[ids]
    before = before * (view.parts[before] == 1)
    matches = meaning.vectors.best_matches(context.db, np.concatenate([ids, before]), meaning.meaning.tokens)
    own, borrowed = matches[:, : len(ids)], matches[:, len(ids) :]
    loss = np.where(view.traits[before] & cues.QUESTION, 0, tuning.borrowed_token_loss)
    exact = token_words @ has_word / np.maximum(token_words.sum(1, keepdims=True), 1) * tuning.exact_token
    # `fmax` passes over the NaN of a turn that is missing or has no vector.
    best = np.fmax(np.fmax(own, borrowed - loss), exact)
    # A token that every passage matches equally well tells none of them apart.
    worth = meaning.token_worth
    telling_worth = worth * (best.max(1) - best.mean(1) + _LEAST_CONTRAST)
    return telling_worth @ best / telling_worth.sum(), worth @ best / worth.sum()


def _meaning_signals(context: Context, meaning: ByMeaning, ids: Array, has_word: Array) -> dict[str, Array]:
    view = context.view
    before = view.previous[ids]
    turns = np.array([ids, before, view.next[ids]])
    # Many of these turns are each other's neighbours, and each is compared only once.
    distinct = distinct_ids(view, turns)
    cosines = np.zeros(view.count, np.float32)
    cosines[distinct] = meaning.vectors.cosines(distinct, meaning.direction[None])[:, 0]
    own, previous, reply = cosines[turns]
    # Words stand in if the passage has no vector, or if the query has only stop words.
    has_meaning = (meaning.vectors.row[ids] > 0) & bool(len(meaning.token_worth))
    own = np.where(has_meaning, own, context.matches.share(has_word) / 2)
    return {
        "meaning": own,
        # The meaning of a question just before, and of the reply.
        "neighbours": previous * (view.traits[before] & cues.QUESTION > 0) + reply,
    }


def _phrases(context: Context, ids: Array, has_word: Array, so_far: Array) -> Array:
    """The share of the query's adjacent terms that are adjacent in the passage too. Only the best few are read."""
    shares, pairs = np.zeros(len(ids), np.float32), context.phrasing.adjacent_terms
    row = {word.terms[0]: row for row, word in enumerate(context.phrasing.words)}
    has_both = has_word[[row[first] for first, _ in pairs]] & has_word[[row[second] for _, second in pairs]]
    places = np.flatnonzero(has_both.any(0))
    if len(places):
        places = places[np.argsort(-so_far[places], kind="stable")[:_READ]]
        for place, text in zip(places, lookup.texts(context.db, ids[places].tolist()), strict=True):
            shares[place] = len(pairs.intersection(pairwise(words.key_terms(text)))) / len(pairs)
    return shares
