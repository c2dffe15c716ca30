"""The second stage: score the passages, and judge which of them match.

A score is a weighted sum of signals, each of about 0 to 1, and only orders the passages of one search. The two
judgements mean the same in every search. To add a signal, work it out here and give it a weight in `tuning.py`.
"""

import math
from dataclasses import dataclass

import numpy as np

from soul_mcp.search.index.catalog import TELLING, Array
from soul_mcp.search.index.records import PLACE_STEP
from soul_mcp.search.judges import telling
from soul_mcp.search.rank import tuning
from soul_mcp.search.rank.retrieve import Context, first_of_each_record
from soul_mcp.search.text import cues

Signals = dict[str, Array]

# So many of the best records are compared with the query token by token. Only they can be shown unasked.
_SHORTLIST = 32
# For the others, these shares of `meaning` and `words` stand in for the `tokens` signal.
_TOKENS_FROM_MEANING, _TOKENS_FROM_WORDS = 0.6, 0.4
# A token that all passages match equally well keeps this much of its worth.
_LEAST_CONTRAST = 0.02
# The rarity of a token that belongs to none of the query's words.
_LEAST_RARITY = 0.01
# So many of the best records draw in the telling turns of their conversations.
_LEADERS = 8
# More matching words than this, or a longer query than this, add no evidence.
_MOST_WORDS_MATCHED, _MOST_QUERY_WORDS = 3, 12
# Text without spaces, such as Chinese, is searched in short pieces. Each piece counts as this fraction of a word.
_PIECE = 0.3
# This is added to the number of memories that a hit competes with, so that a nearly empty home does not accept any.
_SMALLEST_CROWD = 20
# Outside these bounds, more or less evidence for the best hit says nothing more about the others.
_LEAST_EVIDENCE, _MOST_EVIDENCE = -6.0, 2.0
# If no passage has this much evidence, the query is about something that the home does not hold.
_BEARING_EVIDENCE = -1.25
_WHOLE_SHARE = 0.999
# A greeting and an acknowledgement are no longer than this, and a greeting has less than this share of the query.
_GREETING_CHARS, _ACKNOWLEDGEMENT_CHARS, _PASSING_SHARE = 120, 200, 0.25
# Log-odds are divided by this, which keeps the relevance of good hits apart.
_RELEVANCE_SCALE = 4


@dataclass(frozen=True)
class Scored:
    """Passages, one for each record and best first, with an element for each in every array."""

    ids: Array
    score: Array
    # From 0 to 1. From one half up a passage is a clear match, and below that it is weak.
    relevance: Array
    # Whether it bears on the query so surely that it may be shown unasked.
    is_sure: Array


def score(context: Context, ids: Array, unasked: bool) -> Scored:
    """Greetings and acknowledgements are left out."""
    view, vectors = context.view, context.vectors
    signals, has_word = _signals(context, ids)
    meaning = context.phrasing.meaning
    if vectors and meaning:
        values, scales = vectors.values(ids)
        # Words stand in if the passage has no vector, or if the query has only stop words.
        scales *= len(meaning.tokens) > 0
        stand_in = context.matches.share(has_word[:, 0]) * (scales == 0) / 2
        signals["meaning"] = values @ context.direction * scales + stand_in
        if unasked:
            # The meaning of the reply and of a question just before pays only where very few hits are shown.
            before = view.previous[ids]
            turns = np.concatenate([view.next[ids], before * (view.traits[before] & cues.QUESTION > 0)])
            signals["neighbours"] = vectors.cosines(turns, context.direction[None]).reshape(2, -1).sum(0)
        signals["tokens"] = _TOKENS_FROM_MEANING * signals["meaning"] + _TOKENS_FROM_WORDS * signals["words"]
    table = np.array(list(signals.values()), np.float32)
    order = (_weights(context, signals) @ table).argsort(kind="stable")[::-1]
    order = order[first_of_each_record(view, ids[order])]
    ids, has_word, table = ids[order], has_word[:, :, order], table[:, order]
    signals, has_own = dict(zip(signals, table, strict=True)), has_word[:, 0]
    share = context.matches.share(has_own)

    top = slice(_SHORTLIST)
    evidence = by_words = _evidence(tuning.WORDS_FLOOR, context, signals, has_own[:, top], share[top])
    if vectors and meaning:
        units = values[order[top]] * scales[order[top], None]
        tokens, mean_match = _tokens(context, ids[top], has_own[:, top])
        signals["tokens"][_SHORTLIST:] += (tokens.sum() - signals["tokens"][top].sum()) / len(tokens)
        signals["tokens"][top] = tokens
        if floor := context.tuning.floor:
            by_model = floor.cosine * (units @ meaning.whole) + floor.tokens * mean_match
            by_model += _evidence(floor, context, signals, has_own[:, top], share[top])
            is_understood = scales[order[top]] > 0
            if context.tuning.is_english_only:
                is_understood &= view.traits[ids[top]] & cues.FOREIGN == 0
            evidence = np.where(is_understood, by_model, by_words)

    # The remaining signals depend on which passages have done best so far.
    so_far = _weights(context, signals) @ table
    so_far -= so_far.max()
    signals["conversation"] = _drawn_in(context, ids, so_far) * signals["tells"]
    if unasked:
        # How likely the rest of its conversation is. Like `neighbours`, this pays only for the very first hits.
        conversation, likelihood = view.conversation[ids], np.exp(so_far) / np.exp(so_far).sum()
        signals["company"] = (conversation[:, None] == conversation[top]) @ likelihood[top] - likelihood
    if vectors:
        feedback = values @ vectors.distinctive(np.exp(so_far[top]) @ units) * scales + stand_in
        signals["feedback"] = feedback[order]
    total = _weights(context, signals) @ np.array(list(signals.values()), np.float32)

    best_evidence = min(max(evidence.max(), by_words.max(), _LEAST_EVIDENCE), _MOST_EVIDENCE)
    odds = judge(context, _match_cues(signals, total, share, best_evidence), ids)
    if context.tuning.floor and evidence.max() < _BEARING_EVIDENCE:
        # To be like the best hit means nothing if that has no bearing itself.
        np.minimum(odds, evidence.max() - _BEARING_EVIDENCE, out=odds)
    is_sure = np.zeros(len(ids), bool)
    is_sure[top] = evidence >= 0
    is_certain = _is_certain(context, signals, has_own, share) | (is_sure & (signals["fact"] > 0))
    np.maximum(odds, 0, out=odds, where=is_certain)
    # The assistant's answer to a question or a request matches if that does.
    if signals["assistant"].any():
        asked = ids[(odds >= 0) & (signals["tells"] > 0) & (signals["tells"] < telling.MAY_TELL)]
        is_answer = np.isin(view.head[ids], view.next[view.head[asked]], kind="sort") & (signals["assistant"] != 0)
        np.maximum(odds, 0, out=odds, where=is_answer)

    best = np.lexsort((view.place[ids], view.time[ids], total))[::-1]
    best = best[~_is_idle(context, ids, signals, has_word, (odds < 0) & (share < _PASSING_SHARE))[best]]
    return Scored(ids[best], total[best], 1 / (1 + np.exp(odds[best] / -_RELEVANCE_SCALE)), is_sure[best])


def judge(context: Context, match_cues: Signals, ids: Array) -> Array:
    """The log-odds that each of `ids` is a clear match. Fitting listens in here."""
    weights = context.tuning.match
    odds: Array = np.array(list(weights.values()), np.float32) @ np.array([match_cues[name] for name in weights])
    return odds


def _weights(context: Context, signals: Signals) -> Array:
    weights, directness = map(context.tuning.weights.__getitem__, signals), context.directness
    return np.array([indirect + directness * (direct - indirect) for direct, indirect in weights], np.float32)


def _signals(context: Context, ids: Array) -> tuple[Signals, Array]:
    """The signals that need no model. Also, for each word, whether each passage has it and whether the turn before."""
    view, phrasing = context.view, context.phrasing
    traits, speaker, is_fact = view.traits[ids], view.speaker[ids], view.is_fact[ids]

    # A turn may borrow each word from the turns around it. A long turn is about too many things to lend any.
    before, after = view.previous[ids], view.next[ids]
    turns = np.array([ids, before, view.previous[before], after, view.next[after]])
    shares = tuning.LENT_SHARES * (view.parts[turns] == 1)
    shares[0] = 1
    shares[1] += (view.traits[before] & cues.QUESTION) * (shares[1] > 0) * (1 - tuning.LENT_SHARES[1])
    scores = context.matches.by_word(turns)
    words = (scores * shares).max(1).sum(0)

    signals = {
        "words": words / (words.max() or 1),
        "tells": view.tells[ids] / np.float32(255),
        "assistant": (traits & cues.ASSISTANT > 0)
        * (tuning.ASSISTANT_IF_ASKED_FOR if phrasing.asks_for_assistant else 1),
        "news": view.news[ids],
        "rule": traits & cues.RULE > 0,
        "fact": is_fact,
    }
    if named := phrasing.names & view.speakers:
        is_named = np.logical_or.reduce([speaker == name for name in named])
        # An entry with no speaker counts as said by whoever the query names.
        signals["speaker"] = is_named | is_fact
    if context.dated is not None:
        # In a short query about the past, such as "what did we fix last week", the period counts as much as a word.
        emphasis = tuning.SHORT_QUERY / (len(phrasing.words) + 1) if context.looks_back else 1
        signals["date"] = context.dated[ids] * max(emphasis, 1)
    elif not phrasing.words:
        signals["date"] = np.zeros(len(ids))
    return signals, scores[:, :2] > 0


def _tokens(context: Context, ids: Array, has_word: Array) -> tuple[Array, Array]:
    """How well each of the query's tokens is matched in a passage or the turn before: the signal, and the mean."""
    view, meaning = context.view, context.phrasing.meaning
    if not (context.vectors and meaning and len(meaning.tokens)):
        return context.matches.share(has_word), context.matches.share(has_word)
    before = view.previous[ids]
    before *= view.parts[before] == 1
    matches = context.vectors.best_matches(np.concatenate([ids, before]), meaning.tokens)
    borrowed = matches[:, len(ids) :] - (view.traits[before] & cues.QUESTION == 0) * np.float32(tuning.BORROWED_LOSS)
    exact = meaning.token_words @ has_word * tuning.EXACT_TOKEN
    best = np.maximum(np.maximum(matches[:, : len(ids)], borrowed), exact)
    worth = np.sqrt(((meaning.token_words > 0) * context.matches.rarity).max(1, initial=_LEAST_RARITY))
    # A token that every passage matches equally well tells none of them apart.
    telling_worth = worth * (best.max(1) - best.sum(1) / len(ids) + _LEAST_CONTRAST)
    return telling_worth @ best / telling_worth.sum(), worth @ best / worth.sum()


def _drawn_in(context: Context, ids: Array, behind_best: Array) -> Array:
    """From 0 to 1: by how much each passage trails a leader that was said near it, in the same conversation."""
    conversation, place = context.view.conversation[ids], context.view.place[ids]
    strength = np.exp(behind_best / tuning.LEAD_SCALE)
    is_near = conversation[:_LEADERS, None] == conversation
    is_near &= np.abs(place[:_LEADERS, None] - place) <= tuning.NEAR_RECORDS * PLACE_STEP
    lead: Array = np.maximum((is_near * strength[:_LEADERS, None]).max(0) - strength, 0)
    return lead


def _evidence(floor: tuning.Floor, context: Context, signals: Signals, has_word: Array, share: Array) -> Array:
    """The part of the evidence for the shortlist that needs no model."""
    sizes = _word_sizes(context)
    of_query = floor.base + floor.query_length * math.log1p(min(sizes.sum(), _MOST_QUERY_WORDS))
    # A fact competes only with the other facts, so importing many chats does not silence it.
    of_fact = of_query - floor.crowd * math.log(_SMALLEST_CROWD + context.fact_count)
    of_talk = of_query - floor.crowd * math.log(_SMALLEST_CROWD + context.record_count) - floor.talk
    evidence: Array = (
        floor.word_share * share
        + floor.word_count * np.minimum(sizes @ has_word, _MOST_WORDS_MATCHED)
        + floor.rule * signals["rule"][:_SHORTLIST]
        + (of_fact - of_talk) * signals["fact"][:_SHORTLIST]
        + of_talk
    )
    return evidence


def _word_sizes(context: Context) -> Array:
    return np.array([0 if word.is_common else _PIECE if word.is_piece else 1 for word in context.phrasing.words], "f")


def _match_cues(signals: Signals, total: Array, share: Array, best_evidence: float) -> Signals:
    """What says that a passage matches: the best hit bears on the query, and this one is of its kind."""
    one = np.ones(len(total), np.float32)
    if "feedback" in signals:
        # The multilingual model finds most texts alike, so only the difference from the best says much.
        signals = signals | {"feedback gap": signals["feedback"] - signals["feedback"].max()}
    return signals | {"base": one, "best": one * best_evidence, "gap": total - total.max(), "share": share}


def _is_certain(context: Context, signals: Signals, has_word: Array, share: Array) -> Array:
    """What has every word of the query, or is of the period that is all it names, matches whatever else is known."""
    is_certain: Array = share > _WHOLE_SHARE if context.phrasing.words else signals["date"] > 0
    if not context.vectors and (matched := _word_sizes(context) @ has_word).any():
        # Words are all there is to go by, so facts and telling turns that have the most of them are not doubted.
        is_certain |= (matched == matched.max()) & (signals["fact"] + signals["tells"] >= telling.TELLS)
    return is_certain


def _is_idle(context: Context, ids: Array, signals: Signals, has_word: Array, is_unrelated: Array) -> Array:
    """Whether each is a short turn that tells nothing, and is only near what matches."""
    view = context.view
    before, size = view.previous[ids], view.size[ids]
    follows_question = view.traits[before] & cues.QUESTION > 0
    is_greeting = is_unrelated & (size <= _GREETING_CHARS) & (signals["tells"] < telling.MAY_TELL)
    is_greeting &= ~(follows_question & has_word[:, 1].any(0))
    # The assistant's reply to something that it was told, with no word of the query beyond those that it was told.
    is_acknowledgement = (signals["assistant"] > 0) & (view.tells[before] >= TELLING) & ~follows_question
    is_acknowledgement &= (has_word[:, 0] <= has_word[:, 1]).all(0) & (size <= _ACKNOWLEDGEMENT_CHARS)
    is_idle: Array = (view.speaker[ids] != 0) & (view.parts[ids] == 1) & (is_greeting | is_acknowledgement)
    return is_idle
