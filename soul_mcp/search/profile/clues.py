"""The signs that a new entry repeats or contradicts an older one. `similar` weighs them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from soul_mcp.search.profile.wording import pattern
from soul_mcp.search.results import Hit
from soul_mcp.search.text import cues, english, english_profile, english_topics, foreign_profile, words

# A text is compared by its start. A longer one is no single fact.
_COMPARED_CHARS = 800
# So many of the other neighbours show how near entries come by chance.
_RIVALS = 5
# A project's name counts as if this many of the neighbours had it, even in a project that has just begun.
_HOLDERS_OF_A_NAME = 8
# A term that more of the neighbours have than this names no single piece of work.
_MOST_ON_ONE_TASK = 3
# A word with a capital letter that does not open a sentence.
_NAME = r"(?<=[\w,] )[A-Z]\w+"


@dataclass(frozen=True)
class Cosines:
    """A model's usual cosine for a neighbour that is only near by chance, and the least for one on the same matter."""

    chance: float
    alike: float

    def scaled(self, cosine: float) -> float:
        return (cosine - self.chance) / (self.alike - self.chance)


_COSINES = {"english": Cosines(0.2, 0.45), "multilingual": Cosines(0.745, 0.81)}
_UNKNOWN_MODEL = Cosines(0.6, 0.85)


@dataclass(frozen=True)
class Candidate:
    """`cosine` is that of this entry and the new text, if both have a vector."""

    hit: Hit
    cosine: float | None


@dataclass(frozen=True)
class Wording:
    terms: frozenset[str]
    topics: frozenset[str]
    names: frozenset[str]
    about_whom: str
    has_number: bool
    tells_of_change: bool
    is_under_way: bool
    is_finished: bool


class Clues(NamedTuple):
    """Each is about 0 to 1. A term is common if several of the neighbours have it, as they do a project's name."""

    # How near the two are in meaning, how near the other neighbours are, and how far the best of those is ahead.
    nearness: float
    nearness_of_rivals: float
    lead_of_best_rival: float
    few_rivals: float
    # The share of their terms that both have.
    terms_shared: float
    rare_terms_shared: float
    common_terms_shared: float
    # The share of the older entry's terms that are common and not in the new one. They make it seem farther than it is.
    common_terms_left_out: float
    same_topic: float
    other_topic: float
    # An update tends to give a name for a name, and a number for a number.
    other_name: float
    number_in_only_one: float
    tells_of_change: float
    finishes_work: float


def clues_of(text: str, candidates: Sequence[Candidate], model_family: str) -> list[Clues]:
    """For each candidate. Those of meaning are 0 for one that has no cosine."""
    new, olds = wording_of(text), [wording_of(one.hit.text) for one in candidates]
    holders = Counter(term for old in olds for term in old.terms)
    for project in {one.hit.project for one in candidates}:
        holders.update(dict.fromkeys(_terms_of_project(project), _HOLDERS_OF_A_NAME))
    scale = _COSINES.get(model_family, _UNKNOWN_MODEL)
    nearness = {at: scale.scaled(one.cosine) for at, one in enumerate(candidates) if one.cosine is not None}
    nearest = sorted(nearness, key=lambda at: -nearness[at])[: _RIVALS + 1]

    def rarity(terms: frozenset[str]) -> float:
        return sum(1 / (holders[term] or 1) for term in terms)

    found = []
    for at, old in enumerate(olds):
        near = nearness.get(at, 0)
        rivals = [nearness[other] for other in nearest if other != at][:_RIVALS] if at in nearness else []
        shared, left_out = new.terms & old.terms, old.terms - new.terms
        names_same_work = any(holders[term] <= _MOST_ON_ONE_TASK for term in shared)
        found.append(
            Clues(
                nearness=near,
                nearness_of_rivals=sum(rivals) / _RIVALS,
                lead_of_best_rival=max(rivals[0] - near, 0) if rivals else 0,
                few_rivals=1 - len(rivals) / _RIVALS if at in nearness else 0,
                terms_shared=2 * len(shared) / (len(new.terms) + len(old.terms) or 1),
                rare_terms_shared=2 * rarity(shared) / (rarity(new.terms | old.terms) + rarity(shared) or 1),
                common_terms_shared=2 * (len(shared) - rarity(shared)) / (len(new.terms) + len(old.terms) or 1),
                common_terms_left_out=(len(left_out) - rarity(left_out)) / (len(old.terms) or 1),
                same_topic=bool(new.topics & old.topics) and new.about_whom == old.about_whom,
                other_topic=bool(new.topics and old.topics) and not new.topics & old.topics,
                other_name=bool(new.names - old.names and old.names - new.names),
                number_in_only_one=new.has_number != old.has_number,
                tells_of_change=new.tells_of_change,
                finishes_work=new.is_finished and old.is_under_way and names_same_work,
            )
        )
    return found


def wording_of(text: str) -> Wording:
    return _wording_of_start(text[:_COMPARED_CHARS])


@lru_cache(maxsize=1 << 11)
def _wording_of_start(text: str) -> Wording:
    plain = text.lower().replace("’", "'").replace("vs code", "vscode")
    terms = frozenset(words.key_terms(plain)) - _empty_terms()
    topics = {name for name, (_, cue) in english_topics.CIRCUMSTANCES.items() if pattern(cue).search(plain)}
    topics |= {_choice_by_term()[term] for term in terms if term in _choice_by_term()}
    without_beginnings = pattern(english_topics.BEGINS_SOMETHING).sub("", plain)
    changes = (english.CHANGE, pattern(english_topics.ENDS_A_STATE), pattern(foreign_profile.CHANGE))
    return Wording(
        terms=terms,
        topics=frozenset(topics),
        names=frozenset(pattern(_NAME).findall(text)),
        # Who the manager or the partner is, is a fact about the person and not about them.
        about_whom="" if topics & {"manager", "partner"} else cues.about_whom(text),
        has_number=bool(pattern(english_topics.NUMBER).search(plain)),
        tells_of_change=any(change.search(without_beginnings) for change in changes),
        is_under_way=bool(pattern(english_topics.UNDER_WAY).search(plain)),
        is_finished=bool(pattern(english_topics.FINISHED).search(plain)),
    )


@lru_cache(maxsize=1 << 6)
def _terms_of_project(project: str) -> frozenset[str]:
    """The project "shop-front-6b0ffa" may be written as two words or as one."""
    name = project.rsplit("-", 1)[0]
    return frozenset(words.key_terms(f"{name} {name.replace('-', '')}"))


@cache
def _empty_terms() -> frozenset[str]:
    """Terms that say nothing about what a statement is on."""
    return frozenset(words.key_terms(" ".join(english_profile.FILLER_WORDS | english_topics.EMPTY_WORDS)))


@cache
def terms_by_topic() -> dict[str, list[str]]:
    marks = english_topics.CHOICES | {name: marks for name, (marks, _) in english_topics.CIRCUMSTANCES.items()}
    return {topic: [words.terms_of(word)[0] for word in listed.split()] for topic, listed in marks.items()}


@cache
def _choice_by_term() -> dict[str, str]:
    return {term: topic for topic in english_topics.CHOICES for term in terms_by_topic()[topic]}
