"""Every tuned number of the ranking, in one object for each kind of model.

`make bench` shows what each signal is worth, and how often the floors are wrong.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np


class Weight(NamedTuple):
    """A signal's weight for a direct query, whose words stand in some memory, and for an indirect one."""

    direct: float
    indirect: float


@dataclass(frozen=True)
class Floor:
    """How to add up the evidence that a passage bears on a query. From 0 up, it may be shown unasked."""

    base: float
    # The cosine between the passage and the query.
    cosine: float = 0
    # The mean match of the query's tokens.
    tokens: float = 0
    # The share of the query's words that the passage has, by rarity.
    word_share: float = 0
    # How many of the query's words the passage has, up to three.
    word_count: float = 0
    # The logarithm of the query's number of words.
    query_length: float = 0
    rule: float = 0
    # This is taken off for the logarithm of the number of memories: among many, some resemble anything.
    crowd: float = 0
    # This is taken off for a turn of talk.
    talk: float = 0


@dataclass(frozen=True)
class Tuning:
    """`floor` is None if the model's cosines have no known scale. Words are used instead."""

    weights: dict[str, Weight]
    # The weights that add up to the log-odds of a clear match.
    match: dict[str, float]
    floor: Floor | None = None
    # The floor holds only for passages in English. Others are judged by their words.
    is_english_only: bool = False
    # Words lead for every query.
    is_always_direct: bool = False


# These are thresholds on the strength of a query's best match by words. The query counts as indirect up to the first,
# as direct from the second, and as a blend of the two in between.
INDIRECT_UP_TO, DIRECT_FROM = 0.23, 0.42
# Added to that strength if the query names who said the match. A name is too common to count as a word.
NAMED_SPEAKER = 0.2
# BM25's two parameters.
SATURATION, LENGTH_PENALTY = 0.9, 0.4
# The share of its rarity that a stop word of another language keeps.
COMMON_WORD = 0.3
# The share of a word that counts in a turn itself, in the two before it, nearest first, and in the two after it.
# A question just before lends all of its words.
LENT_SHARES = np.array([[1], [0.5], [0.7], [0.3], [0.2]], np.float32)
# What a token's match loses by being in the turn before, unless that is a question.
BORROWED_LOSS = 0.1
# A token whose word is in the passage matches at least this well, whatever the model says.
EXACT_TOKEN = 0.45
# In a query with fewer words than this, a past period counts for more.
SHORT_QUERY = 6
# The `assistant` signal when the query asks for the assistant's words.
ASSISTANT_IF_ASKED_FOR = -0.5
# A hit whose score trails the best by this much draws in its conversation about a third as strongly.
LEAD_SCALE = 3.0
# It draws in what stands within this many records of it.
NEAR_RECORDS = 24

WORDS_FLOOR = Floor(base=-0.3, word_share=2.9, word_count=2.0, query_length=-1.3, crowd=0.45, talk=1.2)

_WORDS_MATCH = {"base": -2.3, "gap": 0.65, "share": 4.3, "tells": 2.5, "fact": 1.5, "assistant": -2.8}

ENGLISH = Tuning(
    weights={
        "words": Weight(2.3, 0.2),
        "meaning": Weight(3.2, 12.0),
        "tokens": Weight(8.0, 3.0),
        "feedback": Weight(2.7, 1.5),
        "conversation": Weight(1.5, 1.5),
        # These two count only in unasked searches.
        "neighbours": Weight(1.7, 0),
        "company": Weight(1.6, 0),
        "date": Weight(2.6, 2.6),
        "speaker": Weight(1.1, 1.1),
        "assistant": Weight(-3.4, -3.4),
        "tells": Weight(0, 0.3),
        "news": Weight(1.6, 1.6),
        "rule": Weight(1.1, 0),
        "fact": Weight(2.6, 2.2),
    },
    match={
        "base": -5.9,
        "best": 0.8,
        "gap": 0.3,
        "feedback": 5.6,
        "meaning": 4.8,
        "conversation": 3.3,
        "tells": 2.3,
        "fact": 1.5,
        "assistant": -3.8,
    },
    floor=Floor(base=-9.1, cosine=17.1, tokens=11.2, word_count=0.15, query_length=1.1, rule=1.4, crowd=0.64, talk=1.2),
    is_english_only=True,
)

MULTILINGUAL = Tuning(
    weights=ENGLISH.weights
    | {"words": Weight(3.4, 0.4), "tokens": Weight(6.5, 3.6), "feedback": Weight(3.4, 2.0), "tells": Weight(0.8, 0.8)},
    match={
        "base": -1.1,
        "best": 0.6,
        "gap": 0.4,
        "feedback gap": 10,
        "meaning": 2.5,
        "share": 3.2,
        "tells": 3.0,
        "fact": 0.9,
        "assistant": -2.9,
    },
    floor=Floor(base=-29.7, cosine=37.2, tokens=13, word_count=1.1, query_length=0.6, rule=0.7, crowd=1.35, talk=1.9),
)

UNKNOWN_MODEL = replace(MULTILINGUAL, match=_WORDS_MATCH, floor=None)

# To the English model, any two texts in one other language look alike. Every query counts as direct, so words lead.
ENGLISH_MODEL_ON_FOREIGN_TEXT = replace(UNKNOWN_MODEL, is_always_direct=True)

NO_MODEL = Tuning(
    weights={
        "words": Weight(6.2, 6.2),
        "tells": Weight(0.5, 0.5),
        "conversation": Weight(0.7, 0.7),
        "company": Weight(1.2, 1.2),
        "date": Weight(3.0, 3.0),
        "speaker": Weight(1.0, 1.0),
        "assistant": Weight(-3.0, -3.0),
        "news": Weight(1.4, 1.4),
        "rule": Weight(1.5, 1.5),
        "fact": Weight(3.0, 3.0),
    },
    match=_WORDS_MATCH,
)


def for_model(family: str, query_is_foreign: bool) -> Tuning:
    if family == "english":
        return ENGLISH_MODEL_ON_FOREIGN_TEXT if query_is_foreign else ENGLISH
    return MULTILINGUAL if family == "multilingual" else UNKNOWN_MODEL
