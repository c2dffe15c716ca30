"""From a query to its hits, in four stages: retrieve, score, floor, supersede."""

from sqlite3 import Connection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.rank.context import Context
from soul_mcp.search.rank.query import Query
from soul_mcp.search.rank.retrieve import one_each, retrieve
from soul_mcp.search.rank.score import score
from soul_mcp.search.rank.supersede import supersede

if TYPE_CHECKING:
    from soul_mcp.search.index.vectors import Vectors


class Ranked(NamedTuple):
    """One hit. `later` is a newer passage that seems to update it."""

    passage: int
    weak: bool
    relevance: float
    later: int | None


def rank(
    db: Connection,
    view: View,
    vectors: "Vectors | None",
    query: Query,
    inside: Array,
    allowed: Array,
    limit: int,
    unasked: bool,
) -> list[Ranked]:
    """The best passages among `allowed`, one for each record. A word's rarity is counted among `inside`."""
    if not query.terms:
        return []
    search = Context(db, view, vectors, query, inside, allowed, unasked)
    found = score(search, retrieve(search, limit), limit)
    if not len(found.ids):
        return []
    floors = search.tuning.floors
    if found.relevance.max() < floors.confident:
        limit = min(limit, search.tuning.hits_if_unsure)
    if unasked and not (found.relevance >= np.where(found.signals["noted"], floors.unasked, floors.unasked_talk)).any():
        return []
    scores = found.score(search.tuning)
    order = one_each(search, found.ids, np.argsort(-scores, kind="stable"))
    order = order[found.relevance[order] >= (floors.unasked if unasked else floors.hit)]
    present = search.dated is None and not query.wants_past
    clear = found.relevance[order] >= floors.unasked
    ids = supersede(db, view, search.vectors, search.tuning, found.ids[order], scores[order], clear, present, limit)
    relevance = dict(zip(found.ids.tolist(), found.relevance.tolist(), strict=True))
    return [Ranked(hit, relevance[hit] < floors.confident, min(relevance[hit] / 2, 1), None) for hit in ids[:limit]]
