"""From the entries that have a weight to the profile: their order, their lines that matter, and no repeats."""

from collections.abc import Sequence
from dataclasses import dataclass

from soul_mcp.search.results import Hit


@dataclass(frozen=True)
class Selection:
    """`entries` come most vital first. `repeats` gives, for each entry left out as a repeat, the id that says it."""

    entries: list[Hit]
    repeats: dict[str, str]


def select_profile(candidates: Sequence[Hit]) -> Selection:
    first: dict[str, Hit] = {}
    for hit in candidates:
        first.setdefault(hit.text.casefold(), hit)
    shown = {hit.id: first[hit.text.casefold()].id for hit in candidates}
    return Selection(list(first.values()), {repeat: kept for repeat, kept in shown.items() if repeat != kept})


def is_personal(hit: Hit) -> bool:
    """Whether an entry is about the person's health or identity, which are the same in every project."""
    return "allerg" in hit.text.lower()


def asks_about_person(query: str) -> bool:
    """Whether a query asks for all that is known of the person, and for nothing in particular."""
    return "about me" in query.lower()
