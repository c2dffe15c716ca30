"""Every tuned number of the ranking, in one object for each kind of model.

`make bench` shows what each signal is worth, and how often the floors are wrong.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple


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
class Likeness:
    """How alike two memories must be for the later one to count as an update."""

    # The later one does not say that anything changed.
    restated: float
    # It tells of a change.
    changed: float
    # It tells of a change, and fits the query about as well.
    changed_and_found: float
    # Added to the likeness if the change leads to a state that the hit or the query names, as "moved" does to "live".
    same_state: float
    # Added to `changed` for the logarithm of the number of changes that compete.
    crowd: float
    # More likeness that is needed if the earlier memory tells of a change too.
    both_changed: float
    # A difference in likeness that is more than chance.
    step: float


@dataclass(frozen=True)
class Tuning:
    """`floor` and `likeness` are None if the model's cosines have no known scale. Words are used instead."""

    weights: dict[str, Weight]
    floor: Floor | None = None
    likeness: Likeness | None = None
    # How far the search by meaning leans toward a direct query's rare words. It needs a model that pools by the mean.
    focus: float = 0
    # The floor holds only for passages in English. Others are judged by their words.
    is_english_only: bool = False

    # These are thresholds on the strength of a query's best match by words. The query counts as indirect up to the
    # first, as direct from the second, and as a blend of the two in between.
    indirect_up_to: float = 0.23
    direct_from: float = 0.42
    # Added to that strength if the query names who said the match. A name is too common to count as a word.
    named_speaker: float = 0.2
    # A hit with less evidence than this is marked weak.
    weak_below: float = -1.0
    # BM25's two parameters.
    saturation: float = 0.9
    length_penalty: float = 0.4
    # The share of its rarity that a stop word of another language keeps.
    common_word: float = 0.3
    # The share of their words that turns lend: the two before a turn, nearest first, and the two after it.
    # A question just before lends all of its words.
    lent_by_earlier: tuple[float, float] = (0.5, 0.7)
    lent_by_later: tuple[float, float] = (0.3, 0.2)
    # What a token's match loses by being in the turn before, unless that is a question.
    borrowed_token_loss: float = 0.1
    # A token whose word is in the passage matches at least this well, whatever the model says.
    exact_token: float = 0.45
    # In a query with fewer words than this, a past period counts for more.
    short_query: float = 6
    # The `assistant` signal when the query asks for the assistant's words.
    assistant_if_asked_for: float = -0.5
    # An update goes before the memory that it updates if its score is lower by no more than this.
    restated_lead: float = 2.0
    # An update that tells of a change may trail by this much more for each step of likeness that it has to spare.
    lead_for_each_step: float = 4.0


WORDS_FLOOR = Floor(base=-0.3, word_share=2.9, word_count=2.0, query_length=-1.3, crowd=0.45, talk=1.2)
# Without vectors, likeness is the share of the shorter text's terms that the other has too.
WORDS_LIKENESS = Likeness(
    restated=0.5, changed=0.4, changed_and_found=0.3, same_state=0.15, crowd=0.03, both_changed=0.3, step=0.15
)

ENGLISH = Tuning(
    weights={
        "words": Weight(1.9, 0.2),
        "phrase": Weight(3.0, 0),
        "meaning": Weight(3.2, 12.0),
        "tokens": Weight(8.0, 3.0),
        "neighbours": Weight(1.6, 0),
        "feedback": Weight(2.0, 0),
        "conversation": Weight(1.3, 0),
        "date": Weight(2.8, 2.3),
        "speaker": Weight(1.1, 1.0),
        "assistant": Weight(-3.4, -3.4),
        "news": Weight(1.9, 1.5),
        "rule": Weight(1.1, 0.3),
        "fact": Weight(2.4, 1.8),
    },
    floor=Floor(base=-9.1, cosine=17.1, tokens=11.2, word_count=0.15, query_length=1.1, rule=1.4, crowd=0.64, talk=1.2),
    likeness=Likeness(
        restated=0.55, changed=0.34, changed_and_found=0.25, same_state=0.15, crowd=0.03, both_changed=0.3, step=0.15
    ),
    focus=2.0,
    is_english_only=True,
)

MULTILINGUAL = Tuning(
    weights=ENGLISH.weights
    | {"words": Weight(3.2, 0.2), "phrase": Weight(1.0, 0), "tokens": Weight(6.5, 3.5), "neighbours": Weight(2.2, 0)},
    floor=Floor(base=-29.7, cosine=37.2, tokens=13, word_count=1.1, query_length=0.6, rule=0.7, crowd=1.35, talk=1.9),
    likeness=Likeness(
        restated=0.88, changed=0.8, changed_and_found=0.76, same_state=0.04, crowd=0.01, both_changed=0.1, step=0.04
    ),
)

UNKNOWN_MODEL = replace(MULTILINGUAL, floor=None, likeness=None)

# To the English model, any two texts in one other language look alike. Every query counts as direct, so words lead.
ENGLISH_MODEL_ON_FOREIGN_TEXT = replace(UNKNOWN_MODEL, indirect_up_to=-1, direct_from=0)

NO_MODEL = Tuning(
    weights={
        "words": Weight(5.5, 5.5),
        "phrase": Weight(2.3, 2.3),
        "conversation": Weight(1.2, 1.2),
        "date": Weight(3.0, 3.0),
        "speaker": Weight(1.0, 1.0),
        "assistant": Weight(-3.2, -3.2),
        "news": Weight(1.8, 1.8),
        "rule": Weight(1.5, 1.5),
        "fact": Weight(3.0, 3.0),
    }
)


def for_model(family: str, query_is_foreign: bool) -> Tuning:
    if family == "english":
        return ENGLISH_MODEL_ON_FOREIGN_TEXT if query_is_foreign else ENGLISH
    return MULTILINGUAL if family == "multilingual" else UNKNOWN_MODEL
