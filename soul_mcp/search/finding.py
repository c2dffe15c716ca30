"""The answers that take the arrays or the model. Importing this module loads numpy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index import listing, lookup
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.snapshot import Snapshot, snapshot
from soul_mcp.search.profile import similar
from soul_mcp.search.rank import Query, rank
from soul_mcp.search.results import FACTS, Hit, Scope

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

# Groups are looked for among this many of the newest facts.
_GROUPED_FACTS = 2000


def find(
    db: Database, embedder: "Embedder | None", text: str, also: Sequence[str], scope: Scope, limit: int, unasked: bool
) -> list[Hit]:
    # The query is embedded before the index is held, so that other threads can read meanwhile.
    query = Query(text, also, embedder if embedder and embedder.can_read(text) else None)
    with snapshot(db, embedder) as now:
        # With `until`, what counts is what was live at that time.
        allowed = now.view.visible(scope, scope.until.timestamp() if scope.until else None)
        ranked = rank(now.db, now.view, now.vectors, query, now.view.within(scope.projects), allowed, limit, unasked)
        shown = [found.passage for found in ranked] + [found.later for found in ranked if found.later]
        hit_of = dict(zip(shown, lookup.hits(now.db, shown), strict=True))
    hits: dict[str, Hit] = {}
    for found in ranked:
        later = hit_of[found.later] if found.later else None
        hit = replace(hit_of[found.passage], relevance=found.relevance, weak=found.weak, later=later)
        hits.setdefault(hit.id, hit)
    return list(hits.values())


def similar_groups(db: Database, embedder: "Embedder | None", scope: Scope, limit: int) -> list[list[Hit]]:
    def group(now: Snapshot) -> list[list[Hit]]:
        facts = listing.live_entries(now.view, replace(scope, sources=scope.sources or FACTS))
        heads = listing.newest(now.view, facts, _GROUPED_FACTS)
        units = now.vectors.units(np.array(heads, np.intp)) if now.vectors else None
        return similar.groups(lookup.hits(now.db, heads), units, embedder.family if embedder else "", limit)

    with snapshot(db, embedder) as now:
        vectors_state = (now.vectors.model, len(now.vectors.waiting)) if now.vectors else None
        return list(now.view.kept(("groups", scope, limit, lookup.present(), vectors_state), lambda: group(now)))
