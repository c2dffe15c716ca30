"""One consistent look at the index: its rows, and the arrays that this process keeps of them."""

import contextlib
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from sqlite3 import Connection
from typing import TYPE_CHECKING

from soul_mcp.search.index.catalog import Catalog, View
from soul_mcp.search.index.database import Database

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder
    from soul_mcp.search.index.vectors import Vectors


@dataclass(frozen=True)
class Snapshot:
    db: Connection
    view: View
    vectors: "Vectors | None"


# The arrays of each open database. They are used only inside its `read()`, which admits one thread at a time.
_catalogs: "weakref.WeakKeyDictionary[Database, Catalog]" = weakref.WeakKeyDictionary()
_vectors: "weakref.WeakKeyDictionary[Database, Vectors]" = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def snapshot(db: Database, embedder: "Embedder | None" = None) -> Iterator[Snapshot]:
    """It has vectors only if `embedder` is given."""
    with db.read() as connection:
        if db not in _catalogs:
            _catalogs[db] = Catalog()
        view = _catalogs[db].view(connection)
        if embedder:
            from soul_mcp.search.index.vectors import Vectors

            if db not in _vectors or _vectors[db].model != embedder.key:
                _vectors[db] = Vectors(embedder)
            _vectors[db].follow(connection, view)
        yield Snapshot(connection, view, _vectors[db] if embedder else None)
