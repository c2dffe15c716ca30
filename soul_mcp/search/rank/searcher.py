"""The in-memory side of one open database: its catalog, its vectors, and the search over them."""

from collections.abc import Callable
from itertools import takewhile
from sqlite3 import Connection
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index import lookup
from soul_mcp.search.index.catalog import Array, Catalog, View
from soul_mcp.search.index.database import Database
from soul_mcp.search.rank import Query, rank
from soul_mcp.search.rank.matching import Matches
from soul_mcp.search.results import Hit, Problem, Scope
from soul_mcp.search.text import passages, words

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder
    from soul_mcp.search.index.vectors import Vectors

_BATCH = 32


class Searcher:
    """Its arrays change only while `db.read()` is held, which admits one thread at a time."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._catalog = Catalog()
        self._vectors: Vectors | None = None

    def search(
        self, text: str, scope: Scope, limit: int, strict: bool, embedder: "Embedder | None"
    ) -> tuple[list[Hit], list[Problem]]:
        query = Query(text, (), embedder)
        with self.db.read() as db:
            view = self._catalog.view(db)
            vectors = self._follow(db, view, embedder)[0] if embedder else None
            inside = view.within(scope.projects)
            ranked = rank(db, view, vectors, query, inside, _narrow(db, view, inside, scope), limit, strict)
            ids = [hit.passage for hit in ranked]
            # A copied file holds the same entries again.
            hits = {hit.id: hit for hit in lookup.hits(db, ids)}
            return list(hits.values()), lookup.problems(db, scope.projects)

    def _follow(self, db: Connection, view: View, embedder: "Embedder") -> "tuple[Vectors, Array]":
        from soul_mcp.search.index.vectors import Vectors

        self._vectors = self._vectors or Vectors(embedder)
        return self._vectors, self._vectors.follow(db, view)

    def waiting(self, embedder: "Embedder") -> Array:
        with self.db.read() as db:
            return self._follow(db, self._catalog.view(db), embedder)[1]

    def embed(self, embedder: "Embedder", go_on: Callable[[], bool]) -> bool:
        """Embed the newest few passages that wait, for as long as `go_on` allows. False if that was none."""
        from soul_mcp.search.index import vectors

        ids = self.waiting(embedder)[-_BATCH:].tolist()
        with self.db.read() as db:
            texts = vectors.texts_of(db, ids)
        encoded = {digest: embedder.encode(text) for digest, text in takewhile(lambda _: go_on(), texts.items())}
        if encoded:
            with self.db.write(30) as db:
                vectors.save(db, embedder.key, encoded)
        return bool(encoded)

    def counts(self, projects: tuple[str, ...] | None) -> tuple[int, int]:
        """Live entries, and notes."""
        kinds, _ = self._live(projects)
        entries = int(np.count_nonzero(kinds == passages.ENTRY))
        return entries, len(kinds) - entries

    def days(self, projects: tuple[str, ...] | None) -> dict[int, int]:
        """Live entries by day ordinal."""
        kinds, days = self._live(projects)
        days, counts = np.unique(days[(kinds == passages.ENTRY) & (days > 0)], return_counts=True)
        return dict(zip(days.tolist(), counts.tolist(), strict=True))

    def _live(self, projects: tuple[str, ...] | None) -> tuple[Array, Array]:
        """The kind and the day of each record that is not replaced."""
        with self.db.read() as db:
            view = self._catalog.view(db)
            live = view.within(projects) & view.first & (view.ended == np.inf)
            return view.kind[live], view.day[live]


def _narrow(db: Connection, view: View, inside: Array, scope: Scope) -> Array:
    until = scope.until.timestamp() if scope.until else None
    allowed: Array = inside & (view.ended == np.inf if until is None else view.ended > until)
    if until is not None:
        allowed &= (view.time <= until) & (view.day > 0)
    if scope.since:
        allowed &= view.time >= scope.since.replace(second=0, microsecond=0).timestamp()
    if scope.journal_only:
        allowed &= view.kind == passages.JOURNAL
    for tag in scope.tags:
        allowed &= Matches(db, view, [words.tag_term(" ".join(tag.split()))], inside).totals() > 0
    return allowed
