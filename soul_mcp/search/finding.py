"""The answers that take the arrays or the model. Importing this module loads numpy."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.exceptions import Busy
from soul_mcp.search.index import listing, lookup, postings
from soul_mcp.search.index.catalog import Array
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.snapshot import Snapshot, snapshot
from soul_mcp.search.profile import similar
from soul_mcp.search.rank import Query, rank
from soul_mcp.search.results import Hit, Scope
from soul_mcp.search.text import passages

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

# Facts are what can repeat or contradict each other. Turns of talk cannot.
_FACTS = ("memory", "learned")
# How many facts are compared with a new one: this many by meaning, and as many by words.
_CANDIDATES = 12
# A term that more passages have than this says too little to find a fact by.
_COMMON_TERM = 2000
# Groups are looked for among this many of the newest facts.
_GROUPED_FACTS = 2000
_SAVE_SECONDS = 0.05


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


def similar_facts(
    db: Database, embedder: "Embedder | None", text: str, scope: Scope, without: Collection[str]
) -> list[Hit]:
    unit = _vector_kept(db, embedder, text) if embedder else None
    with snapshot(db, embedder) as now:
        allowed = listing.live_entries(now.view, replace(scope, sources=scope.sources or _FACTS))
        allowed[[head for entry_id in without for head in lookup.heads_of(now.db, entry_id)]] = False
        ids = _sharing_words(now, similar.search_terms(text), allowed)
        cosines: dict[int, float] = {}
        if now.vectors and unit is not None:
            ids = list(dict.fromkeys([*now.vectors.nearest(unit, allowed, _CANDIDATES).tolist(), *ids]))
            embedded = [passage for passage in ids if now.vectors.row[passage]]
            values = now.vectors.cosines(np.array(embedded, np.intp), unit[None])[:, 0]
            cosines = dict(zip(embedded, values.tolist(), strict=True))
        hits = lookup.hits(now.db, ids)
    candidates = [similar.Candidate(hit, cosines.get(passage)) for passage, hit in zip(ids, hits, strict=True)]
    return similar.choose(text, candidates, embedder.family if embedder else "")


def similar_groups(db: Database, embedder: "Embedder | None", scope: Scope, limit: int) -> list[list[Hit]]:
    def group(now: Snapshot) -> list[list[Hit]]:
        facts = listing.live_entries(now.view, replace(scope, sources=scope.sources or _FACTS))
        heads = listing.newest(now.view, facts, _GROUPED_FACTS)
        units = now.vectors.units(np.array(heads, np.intp)) if now.vectors else None
        return similar.groups(lookup.hits(now.db, heads), units, embedder.family if embedder else "", limit)

    with snapshot(db, embedder) as now:
        vectors_state = (now.vectors.embedder.key, len(now.vectors.waiting)) if now.vectors else None
        return list(now.view.kept(("groups", scope, limit, lookup.present(), vectors_state), lambda: group(now)))


def first_passage(text: str) -> str:
    # Where a passage ends depends on only a few characters after it, so the rest of a long text need not be cut.
    return passages.cut(text[: 2 * passages.PASSAGE_CHARS])[0]


def _vector_kept(db: Database, embedder: "Embedder", text: str) -> Array | None:
    """The vector of the text's first passage, at length 1. If the text is stored, so is its vector from now on."""
    from soul_mcp.search.index import vectors

    passage = first_passage(text)
    encoded = embedder.finish(passage)
    with contextlib.suppress(Busy), db.write(_SAVE_SECONDS) as connection:
        vectors.save(connection, embedder, {passages.digest(passage.encode()): encoded})
    vector = np.frombuffer(encoded.vector, np.int8).astype(np.float32)
    return vector / np.linalg.norm(vector) if encoded.vector else None


def _sharing_words(now: Snapshot, terms: list[str], allowed: Array) -> list[int]:
    """The allowed passages that have the most and the rarest of these terms. Of equal ones, the newest."""
    lists = [np.frombuffer(data, np.uint32) for data in postings.read_many(now.db, terms).values()]
    lists = [found for found in lists if 0 < len(found) <= _COMMON_TERM]
    if not lists:
        return []
    sizes = np.array([len(found) for found in lists])
    ids = (np.concatenate(lists) >> postings.COUNT_BITS).astype(np.intp)
    rarity = np.repeat(np.log1p(now.view.count / sizes), sizes)
    candidates, which = np.unique(ids[allowed[ids]], return_inverse=True)
    scores = np.bincount(which, rarity[allowed[ids]])
    return list(candidates[np.lexsort((now.view.time[candidates], scores))[::-1][:_CANDIDATES]].tolist())
