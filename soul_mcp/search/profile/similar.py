"""Which entries repeat or contradict one another.

An entry must be nearer in meaning than a text's other neighbours are, since in some homes every entry sounds alike.
Less is asked of two statements on one topic, and of one that tells of a change. With no vectors, words decide.
"""

from bisect import bisect_right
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
    """A model's usual cosine for a neighbour that is only near by chance, and the least for one on the same matter."""

    chance: float
    alike: float

    def scaled(self, cosine: float) -> float:
        return (cosine - self.chance) / (self.alike - self.chance)


_COSINES = {"english": Cosines(0.2, 0.45), "multilingual": Cosines(0.745, 0.81)}
_UNKNOWN_MODEL = Cosines(0.6, 0.85)

# A pair is shown if its evidence adds up to 1.
_FOR_TOPIC = 0.9
_FOR_CHANGE = 0.45
# Two texts that both speak of "the user" are this much nearer for that alone.
_OF_THE_USER = 0.4
# The neighbour at this rank shows how near entries come by chance. That counts against a pair, within bounds.
_CHANCE_RANK = 8
_AGAINST_CHANCE = 1.0
_LEAST_CHANCE, _MOST_CHANCE = -0.2, 0.85
# The share of their terms that two texts must have in common: with nothing else to go by, and against their vectors.
_SHARED_TERMS = 0.43
_NEARLY_ALL_TERMS = 0.75

# Tidying looks at every entry, so chance likenesses abound and it asks for more.
_EVIDENCE_FOR_GROUP = 1.2
_GROUP_SIZE = 6
_RAREST_KEYS = 3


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
    says_user: bool


def search_terms(text: str) -> list[str]:
    """The terms under which to look for entries that `text` may repeat or contradict."""
    features = _features(text)
    of_topics = [term for topic in sorted(features.topics) for term in _terms_by_topic()[topic]]
    return list(dict.fromkeys([*sorted(features.terms)[:_MOST_SEARCH_TERMS], *of_topics]))


def choose(text: str, candidates: Sequence[Candidate], model_family: str) -> list[Hit]:
    """The few candidates that `text` may repeat or contradict, likeliest first."""
    return [hit for score, hit in _scored(text, candidates, model_family)[:MOST_SHOWN] if score >= 1]


def _scored(text: str, candidates: Sequence[Candidate], model_family: str) -> list[tuple[float, Hit]]:
    """Each candidate with the evidence that `text` repeats or contradicts it, the strongest first."""
    candidates = list({candidate.hit.id: candidate for candidate in candidates}.values())
    scale = _COSINES.get(model_family, _UNKNOWN_MODEL)
    new, scored = _features(text), []
    nearness = {
        one.hit.id: scale.scaled(one.cosine) - _OF_THE_USER * (new.says_user and _features(one.hit.text).says_user)
        for one in candidates
        if one.cosine is not None
    }
    chance = sorted(nearness.values())[-_CHANCE_RANK] if len(nearness) >= _CHANCE_RANK else 0
    chance = min(max(chance, _LEAST_CHANCE), _MOST_CHANCE)

    for candidate in candidates:
        old = _features(candidate.hit.text)
        shared = 2 * len(new.terms & old.terms) / max(len(new.terms) + len(old.terms), 1)
        same_topic = bool(new.topics & old.topics) and new.about_whom == old.about_whom
        change = _FOR_CHANGE * new.tells_of_change
        if candidate.cosine is None:
            evidence = shared / _SHARED_TERMS + same_topic + change
        else:
            by_meaning = nearness[candidate.hit.id] - _AGAINST_CHANCE * chance + _FOR_TOPIC * same_topic + change
            evidence = max(by_meaning, shared / _NEARLY_ALL_TERMS, _FOR_TOPIC * same_topic + change)
        scored.append((evidence, candidate.hit))
    return sorted(scored, key=lambda pair: -pair[0])


def groups(hits: Sequence[Hit], units: "NDArray[Any] | None", model_family: str, limit: int) -> list[list[Hit]]:
    """Sets of entries that seem to repeat or contradict each other. `hits` come newest first, as does each group.

    `units` has a vector for each hit, or zeros for one that has none. Entries of two projects are never grouped.
    """
    found: list[list[Hit]] = []
    grouped: set[str] = set()
    place_of = {hit.id: place for place, hit in enumerate(hits)}
    for hit, neighbours in zip(hits, _neighbours(hits, units), strict=True):
        if len(found) >= limit:
            break
        if hit.id in grouped:
            continue
        group = [hit]
        for evidence, other in _scored(hit.text, neighbours, model_family):
            projects = {member.project for member in (*group, other)} - {""}
            may_join = place_of[other.id] > place_of[hit.id] and other.id not in grouped and len(projects) <= 1
            if may_join and evidence >= _EVIDENCE_FOR_GROUP and len(group) < _GROUP_SIZE:
                group.append(other)
        if len(group) > 1:
            found.append(sorted(group, key=lambda member: place_of[member.id]))
            grouped.update(member.id for member in group)
    return found


def _neighbours(hits: Sequence[Hit], units: "NDArray[Any] | None") -> Iterator[list[Candidate]]:
    """For each hit, those nearest in meaning, and the next few with each of its rarest terms or topics."""
    keys = [sorted(one.terms | one.topics) for one in (_features(hit.text) for hit in hits)]
    places_by_key: dict[str, list[int]] = defaultdict(list)
    for place, own_keys in enumerate(keys):
        for key in own_keys:
            places_by_key[key].append(place)
    for place, own_keys in enumerate(keys):
        near: set[int] = set()
        shared = [places_by_key[key] for key in own_keys if len(places_by_key[key]) > 1]
        for places in sorted(shared, key=len)[:_RAREST_KEYS]:
            after = bisect_right(places, place)
            near.update(places[after : after + _GROUP_SIZE])
        cosines = units @ units[place] if units is not None and units[place].any() else None
        if cosines is not None:
            near.update(cosines.argsort()[-_CHANCE_RANK - 1 :].tolist())
        # A hit with no vector has a cosine of exactly 0.
        yield [
            Candidate(hits[other], None if cosines is None else float(cosines[other]) or None)
            for other in sorted(near - {place})
        ]


def _features(text: str) -> _Features:
    return _features_of_start(text[:_COMPARED_CHARS])


@lru_cache(maxsize=1 << 11)
def _features_of_start(text: str) -> _Features:
    plain = text.lower().replace("’", "'").replace("vs code", "vscode")
    terms = frozenset(words.key_terms(plain)) - _empty_terms()
    tells_of_change = bool(english.CHANGE.search(plain) or pattern(english_topics.ENDS_A_STATE).search(plain))
    topics = {name for name, (_, cue) in english_topics.CIRCUMSTANCES.items() if pattern(cue).search(plain)}
    topics |= {_choice_by_term()[term] for term in terms if term in _choice_by_term()}
    # Who the manager or the partner is, is a fact about the person and not about them.
    whom = "" if topics & {"manager", "partner"} else cues.about_whom(text)
    return _Features(terms, frozenset(topics), tells_of_change, whom, "user" in plain)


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
