"""Which entries repeat or contradict one another.

The evidence for a pair is a weighted sum of its clues. `python -m benchmarks.profile fit` writes the weights: one set
for each family of embedding model, and one for entries that have no vector.
"""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from operator import mul
from pathlib import Path
from typing import TYPE_CHECKING, Any

from soul_mcp.search.profile.clues import Candidate, Clues, clues_of, terms_by_topic, wording_of
from soul_mcp.search.results import Hit

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["BY_WORDS", "WEIGHTS_FILE", "Candidate", "choose", "groups", "is_plain_case", "search_terms"]

WEIGHTS_FILE = Path(__file__).with_name("similar.json")
# The name of the weights that need no model.
BY_WORDS = "words"

MOST_SHOWN = 3
_MOST_SEARCH_TERMS = 60
# A pair is shown if its evidence reaches 0. Once one is shown, another costs the reader little, and may have this much.
_EVIDENCE_FOR_RUNNER_UP = -1.5
# Two texts that share this much of their terms are a plain case, whatever their vectors say.
_NEARLY_ALL_TERMS = 0.75

# Tidying looks at every entry, so chance likenesses abound and it asks for more.
_EVIDENCE_FOR_GROUP = 2.0
_GROUP_SIZE = 6
_GROUP_NEIGHBOURS = 8
_RAREST_KEYS = 3


def search_terms(text: str) -> list[str]:
    """The terms under which to look for entries that `text` may repeat or contradict."""
    wording = wording_of(text)
    of_topics = [term for topic in sorted(wording.topics) for term in terms_by_topic()[topic]]
    return list(dict.fromkeys([*sorted(wording.terms)[:_MOST_SEARCH_TERMS], *of_topics]))


def choose(text: str, candidates: Sequence[Candidate], model_family: str) -> list[Hit]:
    """The few candidates that `text` may repeat or contradict, likeliest first."""
    best = _scored(text, candidates, model_family)[:MOST_SHOWN]
    if not any(evidence >= 0 for evidence, _ in best):
        return []
    return [hit for evidence, hit in best if evidence >= _EVIDENCE_FOR_RUNNER_UP]


def is_plain_case(clues: Clues) -> bool:
    """Nearly the same words, a change on a matter that has one answer, or the end of planned work."""
    changes_the_answer = clues.same_topic and clues.tells_of_change
    return bool(clues.terms_shared >= _NEARLY_ALL_TERMS or changes_the_answer or clues.finishes_work)


def _scored(text: str, candidates: Sequence[Candidate], model_family: str) -> list[tuple[float, Hit]]:
    """Each candidate with the evidence that `text` repeats or contradicts it, the strongest first."""
    candidates = list({candidate.hit.id: candidate for candidate in candidates}.values())
    scored = []
    for candidate, clues in zip(candidates, clues_of(text, candidates, model_family), strict=True):
        bias, weights = _weights(BY_WORDS if candidate.cosine is None else model_family)
        evidence = bias + sum(map(mul, weights, clues))
        scored.append((max(evidence, _EVIDENCE_FOR_GROUP) if is_plain_case(clues) else evidence, candidate.hit))
    return sorted(scored, key=lambda pair: -pair[0])


@cache
def _weights(model_family: str) -> tuple[float, Clues]:
    """The bias, and the weight of each clue. An unknown model gets those of the English one."""
    by_family = json.loads(WEIGHTS_FILE.read_bytes())
    numbers = by_family.get(model_family, by_family["english"])
    return numbers["bias"], Clues(**numbers["weights"])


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
            if evidence < _EVIDENCE_FOR_GROUP:
                break
            projects = {member.project for member in (*group, other)} - {""}
            may_join = place_of[other.id] > place_of[hit.id] and other.id not in grouped and len(projects) <= 1
            if may_join and len(group) < _GROUP_SIZE:
                group.append(other)
        if len(group) > 1:
            found.append(sorted(group, key=lambda member: place_of[member.id]))
            grouped.update(member.id for member in group)
    return found


def _neighbours(hits: Sequence[Hit], units: "NDArray[Any] | None") -> Iterator[list[Candidate]]:
    """For each hit, those nearest in meaning, and the next few with each of its rarest terms or topics."""
    keys = [sorted(one.terms | one.topics) for one in (wording_of(hit.text) for hit in hits)]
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
            near.update(cosines.argsort()[-_GROUP_NEIGHBOURS - 1 :].tolist())
        # A hit with no vector has a cosine of exactly 0.
        yield [
            Candidate(hits[other], None if cosines is None else float(cosines[other]) or None)
            for other in sorted(near - {place})
        ]
