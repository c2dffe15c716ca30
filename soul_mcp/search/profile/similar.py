"""Which entries repeat or contradict one another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from soul_mcp.search.results import Hit
from soul_mcp.search.text import words

MOST_SHOWN = 3
_ALIKE = 0.6


@dataclass(frozen=True)
class Candidate:
    """`cosine` is that of this entry and the new text, if both have a vector."""

    hit: Hit
    cosine: float | None


def search_terms(text: str) -> list[str]:
    """The terms under which to look for entries that `text` may repeat or contradict."""
    return list(dict.fromkeys(words.key_terms(text)))


def choose(text: str, candidates: Sequence[Candidate], model_family: str) -> list[Hit]:
    """The few candidates that `text` may repeat or contradict, likeliest first."""
    alike = [one.hit for one in candidates if (one.cosine or _overlap(text, one.hit.text)) >= _ALIKE]
    return alike[:MOST_SHOWN]


def groups(hits: Sequence[Hit], units: Any, model_family: str, limit: int) -> list[list[Hit]]:
    """Sets of entries that seem to repeat or contradict each other. `hits` come newest first."""
    found: list[list[Hit]] = []
    left = list(hits)
    while left and len(found) < limit:
        first = left.pop(0)
        if alike := choose(first.text, [Candidate(hit, None) for hit in left], model_family):
            found.append([first, *alike])
            left = [hit for hit in left if hit not in alike]
    return found


def _overlap(one: str, other: str) -> float:
    first, second = set(search_terms(one)), set(search_terms(other))
    return len(first & second) / max(len(first), len(second), 1)
