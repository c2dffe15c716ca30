"""The third stage: judge whether each passage bears on the query at all.

A score only orders the passages of one search. The evidence that is added up here means the same in every search.
"""

from typing import NamedTuple

import numpy as np

from soul_mcp.search.index.catalog import Array
from soul_mcp.search.rank.context import Context
from soul_mcp.search.rank.score import Scored
from soul_mcp.search.rank.tuning import WORDS_FLOOR, Floor
from soul_mcp.search.text import cues

# More matching words than this, or a longer query than this, add no evidence.
_MOST_WORDS_MATCHED, _MOST_QUERY_WORDS = 3, 12
# Text without spaces, such as Chinese, is searched in short pieces. Each piece counts as this fraction of a word.
_PIECE = 0.3
# A hit needs more evidence the more memories it competes with. This is added to their number, so that a nearly
# empty home does not accept every hit.
_SMALLEST_CROWD = 20
# With this much evidence more than a weak hit has, relevance is about three quarters.
_RELEVANCE_SCALE = 4


class Judgement(NamedTuple):
    """Arrays with an element for each passage."""

    # From 0 to 1. A hit below one half is weak.
    relevance: Array
    # Whether the passage bears on the query clearly enough to be shown unasked.
    is_clear: Array


def judge(context: Context, scored: Scored) -> Judgement:
    tuning = context.tuning
    evidence = either = _evidence(WORDS_FLOOR, context, scored)
    if not context.by_meaning:
        # Words are all there is to go by, so the hit that has the most of them is not doubted.
        either = np.where(scored.signals["words"] == 1, np.maximum(evidence, tuning.weak_below), evidence)
    elif tuning.floor:
        is_understood = context.by_meaning.vectors.row[scored.ids] > 0
        if tuning.is_english_only:
            is_understood &= context.view.traits[scored.ids] & cues.FOREIGN == 0
        evidence = np.where(is_understood, _evidence(tuning.floor, context, scored), evidence)
        either = np.maximum(either, evidence)
    if not context.phrasing.words:
        # The query asks for nothing but a period.
        either = np.where(scored.signals["date"], 0, either)
    return Judgement(1 / (1 + np.exp((tuning.weak_below - either) / _RELEVANCE_SCALE)), evidence >= 0)


def _evidence(floor: Floor, context: Context, scored: Scored) -> Array:
    sizes = np.array([0 if word.is_common else _PIECE if word.is_piece else 1 for word in context.phrasing.words])
    is_fact = scored.signals["fact"]
    # A fact competes only with the other facts, so importing many chats does not silence it.
    crowd = _SMALLEST_CROWD + np.where(is_fact, context.fact_count, context.matches.record_count)
    evidence: Array = (
        floor.base
        + floor.cosine * scored.cosine
        + floor.tokens * scored.token_match
        + floor.word_share * context.matches.share(scored.has_word)
        + floor.word_count * np.minimum(sizes @ scored.has_word, _MOST_WORDS_MATCHED)
        + floor.query_length * np.log1p(min(sizes.sum(), _MOST_QUERY_WORDS))
        + floor.rule * scored.signals["rule"]
        - floor.crowd * np.log(crowd)
        - floor.talk * ~is_fact
    )
    return evidence
