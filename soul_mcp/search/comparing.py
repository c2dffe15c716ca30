"""Finding the facts that a new one may repeat or contradict. Without a model this loads no numpy and no arrays."""

import contextlib
import math
from array import array
from collections import defaultdict
from collections.abc import Collection
from sqlite3 import Connection
from typing import TYPE_CHECKING

from soul_mcp.exceptions import Busy
from soul_mcp.search.index import lookup, postings
from soul_mcp.search.index.database import Database
from soul_mcp.search.profile import similar
from soul_mcp.search.results import FACTS, SOURCES, Hit, Scope
from soul_mcp.search.text import passages

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

# How many facts are compared with a new one: this many by meaning, and as many by words.
_CANDIDATES = 12
# The rarest terms are looked up, until their lists are this long together. Commoner ones say little.
_MOST_POSTINGS = 2000
_CHECKED_AT_ONCE = 32
_SAVE_SECONDS = 0.05


def similar_facts(
    db: Database, embedder: "Embedder | None", text: str, projects: tuple[str, ...] | None, without: Collection[str]
) -> list[Hit]:
    with db.read() as connection:
        left_out = {head for entry_id in without for head in lookup.heads_of(connection, entry_id)}
        by_words = _sharing_words(connection, similar.search_terms(text), projects, left_out)
        if not embedder:
            return similar.choose(text, [similar.Candidate(hit, None) for hit in lookup.hits(connection, by_words)], "")
    return similar.choose(text, _with_nearest(db, embedder, text, projects, left_out, by_words), embedder.family)


def first_passage(text: str) -> str:
    # Where a passage ends depends on only a few characters after it, so the rest of a long text need not be cut.
    return passages.cut(text[: 2 * passages.PASSAGE_CHARS])[0]


def _sharing_words(db: Connection, terms: list[str], projects: tuple[str, ...] | None, left_out: set[int]) -> list[int]:
    """The live facts that have the most and the rarest of these terms. Of equal ones, those that were indexed last."""
    (passage_count,) = db.execute("SELECT next_id FROM state").fetchone()
    scores: dict[int, float] = defaultdict(float)
    room = _MOST_POSTINGS
    for data in sorted(filter(None, postings.read_many(db, terms).values()), key=len):
        found = array("I", data)
        if (room := room - len(found)) < 0:
            break
        rarity = math.log1p(passage_count / len(found))
        for posting in found:
            scores[posting >> postings.COUNT_BITS] += rarity
    best_first = sorted(sorted(scores.keys() - left_out, reverse=True), key=scores.__getitem__, reverse=True)
    facts: list[int] = []
    for start in range(0, len(best_first), _CHECKED_AT_ONCE):
        some = best_first[start : start + _CHECKED_AT_ONCE]
        facts += lookup.live_among(db, some, projects, [SOURCES.index(source) for source in FACTS])
        if len(facts) >= _CANDIDATES:
            break
    return facts[:_CANDIDATES]


def _with_nearest(
    db: Database,
    embedder: "Embedder",
    text: str,
    projects: tuple[str, ...] | None,
    left_out: set[int],
    by_words: list[int],
) -> list[similar.Candidate]:
    """The facts nearest in meaning, and those in `by_words`. If the text is stored, so is its vector from now on."""
    import numpy as np

    from soul_mcp.search.index import listing, vectors
    from soul_mcp.search.index.snapshot import snapshot

    passage = first_passage(text)
    encoded = embedder.finish(passage)
    with contextlib.suppress(Busy), db.write(_SAVE_SECONDS) as connection:
        vectors.save(connection, embedder, {passages.digest(passage.encode()): encoded})
    with snapshot(db, embedder) as now:
        allowed = listing.live_entries(now.view, Scope(projects, sources=FACTS))
        allowed[[head for head in left_out if head < len(allowed)]] = False
        # The index may have changed since these were found.
        ids = [head for head in by_words if head < len(allowed) and allowed[head]]
        cosines: dict[int, float] = {}
        if now.vectors and encoded.vector:
            vector = np.frombuffer(encoded.vector, np.int8).astype(np.float32)
            unit = vector / np.linalg.norm(vector)
            ids = list(dict.fromkeys([*now.vectors.nearest(unit, allowed, _CANDIDATES).tolist(), *ids]))
            embedded = [head for head in ids if now.vectors.row[head]]
            values = now.vectors.cosines(np.array(embedded, np.intp), unit[None])[:, 0]
            cosines = dict(zip(embedded, values.tolist(), strict=True))
        hits = lookup.hits(now.db, ids)
    return [similar.Candidate(hit, cosines.get(head)) for head, hit in zip(ids, hits, strict=True)]
