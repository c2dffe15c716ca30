"""From a query to its hits. Each phrasing goes through four stages: retrieve, score, floor and supersede."""

from collections import defaultdict
from sqlite3 import Connection
from typing import TYPE_CHECKING

from soul_mcp import limits
from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.rank.context import Context
from soul_mcp.search.rank.floor import judge
from soul_mcp.search.rank.query import Query
from soul_mcp.search.rank.retrieve import retrieve
from soul_mcp.search.rank.score import score
from soul_mcp.search.rank.supersede import Ranked, supersede

if TYPE_CHECKING:
    from soul_mcp.search.index.vectors import Vectors

# When phrasings are merged, a hit gets one over its place plus this number from each. The first place is 0.
_PLACE_OFFSET = 3
# A weak hit gets only this share of that.
_WEAK_VOTE = 0.5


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
    """The best passages that are `allowed`, one for each record. With `unasked`, only those that clearly fit."""
    phrasings = [phrasing for phrasing in query.phrasings if not phrasing.is_empty]
    rankings = [_rank(Context(db, view, vectors, phrasing, inside, allowed), unasked) for phrasing in phrasings]
    return (rankings[0] if len(rankings) == 1 else _merge(view, rankings))[:limit]


def _rank(context: Context, unasked: bool) -> list[Ranked]:
    ids = retrieve(context)
    if not len(ids):
        return []
    shortlist, others = score(context, ids)
    relevance, is_clear = judge(context, shortlist)
    hits = list(map(Ranked, shortlist.ids.tolist(), relevance.tolist(), shortlist.score.tolist()))
    if unasked:
        return _clear_hits(context, hits, set(shortlist.ids[is_clear].tolist()))
    # What missed the shortlist was not judged. It counts as no more relevant than the least that was.
    least = float(relevance.min())
    return supersede(context, hits) + [Ranked(passage, least) for passage in others[: limits.HITS - len(hits)].tolist()]


def _clear_hits(context: Context, hits: list[Ranked], clear: set[int]) -> list[Ranked]:
    """The hits that are clear. Each comes with its update, so that nothing outdated is shown alone."""
    if not clear:
        return []
    hits = supersede(context, hits)
    updates = {hit.later for hit in hits if hit.passage in clear}
    return [hit for hit in hits if hit.passage in clear or hit.passage in updates]


def _merge(view: View, rankings: list[list[Ranked]]) -> list[Ranked]:
    """Reciprocal rank fusion. A record is shown as the phrasing that it fits best has found it."""
    votes: dict[int, float] = defaultdict(float)
    best: dict[int, Ranked] = {}
    for ranking in rankings:
        for place, hit in enumerate(ranking):
            record = int(view.head[hit.passage])
            votes[record] += (_WEAK_VOTE if hit.weak else 1) / (place + _PLACE_OFFSET)
            if record not in best or hit.relevance > best[record].relevance:
                best[record] = hit
    return [best[record] for record in sorted(votes, key=votes.__getitem__, reverse=True)]
