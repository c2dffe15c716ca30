"""Which entries repeat or contradict one another.

Likeness of meaning and of words counts most. Less of it is asked of two statements on one topic, and of one that tells
of a change. More is asked of statements about different people.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from soul_mcp.search.profile.wording import pattern
from soul_mcp.search.results import Hit
from soul_mcp.search.text import cues, english, english_profile, english_topics, words

if TYPE_CHECKING:
    from numpy.typing import NDArray

MOST_SHOWN = 3
# A text is compared by its start. A longer one is no single fact.
_COMPARED_CHARS = 800
_MOST_SEARCH_TERMS = 60


@dataclass(frozen=True)
class Cosines:
    """What one model's cosine is for texts that have nothing to do with each other, and for those that need no more."""

    unrelated: float
    alike: float


_COSINES = {"english": Cosines(0.1, 0.62), "multilingual": Cosines(0.72, 0.9)}
_UNKNOWN_MODEL = Cosines(0.5, 0.92)

# A pair is shown if its evidence adds up to 1.
_FOR_SHARED_WORDS = 0.5
_FOR_SHARED_WORDS_ALONE = 2.0
_FOR_TOPIC = 0.65
_FOR_TOPIC_ALONE = 1.0
_FOR_CHANGE = 0.25
_FOR_OTHER_PERSON = -0.35
# Tidying compares every entry with every other, so chance likenesses abound and it asks for more.
_LEAST_FOR_GROUP = 1.15
_GROUP_SIZE = 6
_NEIGHBOURS = 8
# A term in more entries than this is too common to find neighbours by.
_COMMON_TERM_ENTRIES = 30


@dataclass(frozen=True)
class Candidate:
    """`cosine` is that of this entry and the new text, if both have a vector."""

    hit: Hit
    cosine: float | None


@dataclass(frozen=True)
class _Features:
    terms: frozenset[str]
    topics: frozenset[str]
    tells_of_change: bool
    about_whom: str


def search_terms(text: str) -> list[str]:
    """The terms under which to look for entries that `text` may repeat or contradict."""
    features = _features(text[:_COMPARED_CHARS])
    of_topics = [term for topic in sorted(features.topics) for term in _terms_by_topic()[topic]]
    return list(dict.fromkeys([*sorted(features.terms)[:_MOST_SEARCH_TERMS], *of_topics]))


def choose(text: str, candidates: Sequence[Candidate], model_family: str) -> list[Hit]:
    """The few candidates that `text` may repeat or contradict, likeliest first."""
    scored = {one.hit.id: (evidence(text, one, model_family), one.hit) for one in candidates}
    best = sorted(scored.values(), key=lambda pair: -pair[0])[:MOST_SHOWN]
    return [hit for score, hit in best if score >= 1]


def evidence(text: str, earlier: Candidate, model_family: str) -> float:
    """How strongly `text` seems to repeat or contradict the earlier entry. 1 is enough to show it."""
    new, old = _features(text[:_COMPARED_CHARS]), _features(earlier.hit.text[:_COMPARED_CHARS])
    shared_words = 2 * len(new.terms & old.terms) / max(len(new.terms) + len(old.terms), 1)
    same_topic = bool(new.topics & old.topics)
    if earlier.cosine is None:
        likeness = _FOR_SHARED_WORDS_ALONE * shared_words + _FOR_TOPIC_ALONE * same_topic
    else:
        scale = _COSINES.get(model_family, _UNKNOWN_MODEL)
        meaning = (earlier.cosine - scale.unrelated) / (scale.alike - scale.unrelated)
        likeness = meaning + _FOR_SHARED_WORDS * shared_words + _FOR_TOPIC * same_topic
    return likeness + _FOR_CHANGE * new.tells_of_change + _FOR_OTHER_PERSON * (new.about_whom != old.about_whom)


def groups(hits: Sequence[Hit], units: "NDArray[Any] | None", model_family: str, limit: int) -> list[list[Hit]]:
    """Sets of entries that seem to repeat or contradict each other. `hits` come newest first, as does each group.

    `units` has a vector for each hit, or zeros for one that has none. Entries of two projects are never grouped.
    """
    found: list[list[Hit]] = []
    grouped: set[str] = set()
    for newest, neighbours in zip(hits, _earlier_neighbours(hits, units), strict=True):
        if len(found) == limit:
            break
        group = [newest]
        for candidate in neighbours if newest.id not in grouped else ():
            projects = {hit.project for hit in (*group, candidate.hit)} - {""}
            is_free = candidate.hit.id not in grouped and len(projects) <= 1 and len(group) < _GROUP_SIZE
            if is_free and evidence(newest.text, candidate, model_family) >= _enough_for_group(candidate):
                group.append(candidate.hit)
        if len(group) > 1:
            found.append(group)
            grouped.update(hit.id for hit in group)
    return found


def _enough_for_group(candidate: Candidate) -> float:
    return 1 if candidate.cosine is None else _LEAST_FOR_GROUP


def _earlier_neighbours(hits: Sequence[Hit], units: "NDArray[Any] | None") -> Iterator[list[Candidate]]:
    """For each hit, those after it in the list that are near it in meaning, or share a rare term or a topic."""
    places_by_key: dict[str, list[int]] = defaultdict(list)
    features = [_features(hit.text[:_COMPARED_CHARS]) for hit in hits]
    for place, one in enumerate(features):
        for key in one.terms | one.topics:
            places_by_key[key].append(place)
    for place, one in enumerate(features):
        sharing = (places_by_key[key] for key in one.terms | one.topics)
        near = {other for places in sharing if len(places) <= _COMMON_TERM_ENTRIES for other in places if other > place}
        # Many copies of one text have no rare term, but each has the others among the next few with any term.
        rarest = min((places_by_key[term] for term in sorted(one.terms)), key=len, default=[])
        near.update([other for other in rarest if other > place][:_NEIGHBOURS])
        cosines = units @ units[place] if units is not None and units[place].any() else None
        if cosines is not None:
            near.update((place + 1 + cosines[place + 1 :].argsort()[-_NEIGHBOURS:]).tolist())
        yield [Candidate(hits[other], None if cosines is None else float(cosines[other]) or None) for other in sorted(near)]


@lru_cache(maxsize=1 << 12)
def _features(text: str) -> _Features:
    plain = text.lower().replace("’", "'")
    terms = frozenset(words.key_terms(plain)) - _empty_terms()
    tells_of_change = bool(english.CHANGE.search(plain))
    topics = {name for name, (_, cue) in english_topics.CIRCUMSTANCES.items() if pattern(cue).search(plain)}
    if tells_of_change or pattern(english_topics.SAYS_CHOICE).search(plain):
        topics |= {_choice_by_term()[term] for term in terms if term in _choice_by_term()}
    return _Features(terms, frozenset(topics), tells_of_change, cues.about_whom(text))


@cache
def _empty_terms() -> frozenset[str]:
    """Terms that say nothing about what a statement is on."""
    return frozenset(words.key_terms(" ".join(english_profile.FILLER_WORDS | english_topics.EMPTY_WORDS)))


@cache
def _terms_by_topic() -> dict[str, list[str]]:
    marks = english_topics.CHOICES | {name: marks for name, (marks, _) in english_topics.CIRCUMSTANCES.items()}
    return {topic: [words.terms_of(word)[0] for word in listed.split()] for topic, listed in marks.items()}


@cache
def _choice_by_term() -> dict[str, str]:
    return {term: topic for topic in english_topics.CHOICES for term in _terms_by_topic()[topic]}
