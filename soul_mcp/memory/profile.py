"""The profile: the entries that matter in every conversation, fitted to their share of the context."""

from dataclasses import dataclass

from soul_mcp import limits
from soul_mcp.search import Hit, Problem, Selection

PROFILE_CHARS = 4_000
# The keys and punctuation around an entry's id and text.
_ROW_CHARS = 18


@dataclass(frozen=True)
class Profile:
    """`entries` are what the agent gets, and take `characters` of `budget`. `cut` belong too but did not fit.

    `repeats` are the ids of entries that say the same as one of `entries`.
    """

    entries: list[Hit]
    cut: list[Hit]
    characters: int
    budget: int
    repeats: frozenset[str] = frozenset()

    @property
    def problems(self) -> list[Problem]:
        if not self.cut:
            return []
        message = (
            "The profile is full, so its least vital entries are left out. memory `list` with `always` shows them "
            "all. Merge some with `replaces`, or replace them with `always` false."
        )
        return [Problem("profile_cut", self.cut[0].path, message)]


def fit_profile(wanted: Selection, budget: int) -> Profile:
    """As many of the entries as fit, the most vital first."""
    entries, cut, used = [], [], 0
    for hit in wanted.entries:
        cost = len(hit.id) + limits.size(hit.text) + _ROW_CHARS + hit.excerpt * len(',"excerpt":true')
        if used + cost <= budget:
            entries.append(hit)
            used += cost
        else:
            cut.append(hit)
    shown = {hit.id for hit in entries}
    repeats = frozenset(repeat for repeat, kept in wanted.repeats.items() if kept in shown)
    return Profile(entries, cut, used, budget, repeats)
