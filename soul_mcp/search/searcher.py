"""The in-memory side of one open database: its catalog, its vectors, and the search over them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from sqlite3 import Connection
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search import lookup, passages
from soul_mcp.search.catalog import Array, Catalog, View
from soul_mcp.search.database import Database
from soul_mcp.search.query import Meaning, Query
from soul_mcp.search.ranking import Ranking
from soul_mcp.search.results import Hit, Scope

if TYPE_CHECKING:
    from soul_mcp.search.embedding import Embedder
    from soul_mcp.search.vectors import Vectors

_BATCH = 32
# The model lets go of the interpreter while it runs, so a second core can work meanwhile.
_HELPER = ThreadPoolExecutor(1, "embed")
_QUERIES = ThreadPoolExecutor(1, "query")


class Searcher:
    """Its arrays change only while `db.read()` is held, which admits one thread at a time."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._catalog = Catalog()
        self._vectors: Vectors | None = None
        self._embedding = threading.Lock()

    def search(self, text: str, scope: Scope, limit: int, strict: bool, embedder: "Embedder | None") -> list[Hit]:
        owners: list[str | None] = []
        if embedder:
            tokens = [(token, word) for word in text.split()[:256] for token in embedder.tokens(word[:400])]
            run = _QUERIES.submit(embedder.run, [token for token, _ in tokens])
            owners = [word if embedder.tells(token) else None for token, word in tokens]
        query = Query(text)
        if not query.terms:
            return []
        with self.db.read() as db:
            view = self._catalog.view(db)
            vectors = self._follow(db, view, embedder)[0] if embedder else None
            ranking = Ranking(db, view, query, scope, strict)
            ids = ranking.best(limit, vectors, lambda: Meaning.of(query, run.result(), owners))
            return list({hit.id: hit for hit in lookup.hits(db, ids)}.values())

    def _follow(self, db: Connection, view: View, embedder: "Embedder") -> "tuple[Vectors, Array]":
        from soul_mcp.search.vectors import Vectors

        self._vectors = self._vectors or Vectors(embedder)
        return self._vectors, self._vectors.follow(db, view)

    def waiting(self, embedder: "Embedder") -> Array:
        with self.db.read() as db:
            return self._follow(db, self._catalog.view(db), embedder)[1]

    def embed(self, embedder: "Embedder", hurry: bool) -> bool:
        """Embed the newest few passages that wait, on two cores if in a hurry. False if none waited."""
        from soul_mcp.search import vectors

        with self._embedding:
            ids = self.waiting(embedder)[-_BATCH:].tolist()
            if not ids:
                return False
            with self.db.read() as db:
                texts = vectors.texts_of(db, ids)
            encoded: dict[int, tuple[bytes, bytes]] = {}
            queue = iter(list(texts.items()))

            def drain() -> None:
                for digest, text in queue:
                    encoded[digest] = embedder.encode(text)

            helper = _HELPER.submit(drain) if hurry and len(texts) > 1 else None
            drain()
            if helper:
                helper.result()
            with self.db.write(30) as db:
                vectors.save(db, embedder.key, encoded)
            return True

    def counts(self, projects: tuple[str, ...] | None) -> tuple[int, int, dict[int, int]]:
        """Live entries, notes, and entries by day ordinal."""
        with self.db.read() as db:
            view = self._catalog.view(db)
            live = view.within(projects) & view.first & (view.ended == np.inf)
            entries = view.day[live & (view.kind == passages.ENTRY)]
            days, counts = np.unique(entries[entries > 0], return_counts=True)
            by_day = dict(zip(days.tolist(), counts.tolist(), strict=True))
            return len(entries), int(live.sum()) - len(entries), by_day
