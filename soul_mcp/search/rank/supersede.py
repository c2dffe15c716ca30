"""The last stage: put facts before the turns that echo them, and an update before the memory that it updates."""

import math
from dataclasses import dataclass

import numpy as np

from soul_mcp.search.index import lookup
from soul_mcp.search.rank.context import Context
from soul_mcp.search.rank.updates import Updates
from soul_mcp.search.text import cues

# Updates are looked for only for this many of the first hits.
_HITS_CHECKED = 5
# This many facts go before a recorded turn, however well the turn fits.
_FACTS_BEFORE_ECHOES = 5
# Apart from the facts that tell of a change, an update is looked for among this many of the first hits.
_HITS_COMPARED = 12


@dataclass
class Ranked:
    """One hit. `relevance` is from 0 to 1, and `later` is a newer passage that seems to update this one."""

    passage: int
    relevance: float
    score: float = -math.inf
    later: int | None = None

    @property
    def weak(self) -> bool:
        return self.relevance < 0.5


def supersede(context: Context, hits: list[Ranked]) -> list[Ranked]:
    """`hits` in their final order, with `later` set."""
    hits = _facts_before_echoes(context, hits)
    checked = [hit.passage for place, hit in enumerate(hits[:_HITS_CHECKED]) if place == 0 or not hit.weak]
    by_passage = {hit.passage: hit for hit in hits}
    is_about_now = context.dated is None and not context.phrasing.asks_about_past
    for update in Updates(context, {hit.passage: hit.score for hit in hits[:_HITS_COMPARED]}).of(checked):
        older, newer = by_passage[update.old], by_passage.get(update.new)
        if context.view.time[update.old] <= lookup.present():
            older.later = update.new
        if not (is_about_now and newer):
            continue
        if older.score - newer.score <= update.lead or hits.index(newer) == hits.index(older) + 1:
            newer.relevance = max(newer.relevance, older.relevance)
            if hits.index(newer) > hits.index(older):
                hits.remove(newer)
                hits.insert(hits.index(older), newer)
    return hits


def _facts_before_echoes(context: Context, hits: list[Ranked]) -> list[Ranked]:
    ids = np.array([hit.passage for hit in hits], np.intp)
    echoes = np.flatnonzero(context.view.traits[ids] & cues.ECHO)
    if not len(echoes):
        return hits
    facts = [place for place in np.flatnonzero(context.is_fact[ids]) if not hits[place].weak]
    moved = [place for place in facts[:_FACTS_BEFORE_ECHOES] if place > echoes[0]]
    rest = [place for place in range(echoes[0], len(hits)) if place not in moved]
    return [hits[place] for place in (*range(echoes[0]), *moved, *rest)]
