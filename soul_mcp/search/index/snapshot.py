"""One consistent look at the index: its rows, and the arrays that this process keeps of them.

Making the arrays of years of turns takes seconds. So they are saved in the index now and then, and a new process
goes on from there, as if it had been running since.
"""

import contextlib
import io
import pickle
import time
import weakref
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any

from soul_mcp.exceptions import Busy
from soul_mcp.search.index.catalog import Catalog, View
from soul_mcp.search.index.database import FORGET_ARRAYS, Database, Stalled

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder
    from soul_mcp.search.index.vectors import Vectors


@dataclass(frozen=True)
class Snapshot:
    db: Connection
    view: View
    vectors: "Vectors | None"


@dataclass
class _Arrays:
    """`saved` has the number of passages and the model with which they were last saved."""

    catalog: Catalog
    vectors: "Vectors | None" = None
    saved: tuple[int, int | None] = (0, None)
    loaded_at: float = 0


# The arrays are saved when they have grown by this many passages, or by this share if that is more.
SAVED_EVERY, _SAVED_SHARE = 20_000, 0.03
# Older arrays are not saved. They may have outlived an erase, and still hold what was made from the erased text.
_FRESH_SECONDS = 60
_CLASSES = ("_Arrays", "Catalog", "Numbering", "TagSets", "Vectors")
_LIBRARY_PARTS = {
    *(("numpy", name) for name in ("dtype", "ndarray", "scalar", "_frombuffer", "_reconstruct")),
    ("collections", "Counter"),
}
# The arrays of each open database. They are used only inside its `read()`, which admits one thread at a time.
_arrays: "weakref.WeakKeyDictionary[Database, _Arrays]" = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def snapshot(db: Database, embedder: "Embedder | None" = None) -> Iterator[Snapshot]:
    """It has vectors only if `embedder` is given."""
    with db.read() as connection:
        if db not in _arrays:
            _arrays[db] = _restored(connection) or _Arrays(Catalog())
            _arrays[db].loaded_at = time.monotonic()
        arrays = _arrays[db]
        view = arrays.catalog.view(connection)
        if embedder:
            from soul_mcp.search.index.vectors import Vectors

            if not arrays.vectors or arrays.vectors.model != embedder.key:
                arrays.vectors = Vectors(embedder)
            arrays.vectors.follow(connection, view)
        vectors = arrays.vectors if embedder else None
        yield Snapshot(connection, view, vectors)
    count = arrays.saved[0] if not vectors or arrays.saved[1] == vectors.model else 0
    is_whole = not len(vectors.waiting) if vectors else not arrays.vectors
    is_fresh = time.monotonic() - arrays.loaded_at < _FRESH_SECONDS
    if is_whole and is_fresh and view.count - count >= max(SAVED_EVERY, count * _SAVED_SHARE):
        with contextlib.suppress(Busy, Stalled), db.write(0) as writing, db.read() as connection:
            _save(writing, connection, arrays)


def _save(writing: Connection, reading: Connection, arrays: _Arrays) -> None:
    view = arrays.catalog.view(reading)
    if arrays.vectors:
        arrays.vectors.follow(reading, view)
    arrays.saved = (view.count, arrays.vectors.model if arrays.vectors else None)
    rest, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Saving(rest, 5, buffer_callback=buffers.append).dump(arrays)
    writing.execute(FORGET_ARRAYS)
    writing.execute("CREATE TABLE arrays (form INT, data BLOB)")
    parts = (rest.getbuffer(), *(buffer.raw() for buffer in buffers))
    writing.executemany("INSERT INTO arrays VALUES (?, ?)", ((_form(), part) for part in parts))


def _restored(db: Connection) -> _Arrays | None:
    if not db.execute("SELECT * FROM sqlite_master WHERE name = 'arrays'").fetchone():
        return None
    parts = (bytearray(part) for (part,) in db.execute("SELECT data FROM arrays WHERE form = ?", (_form(),)))
    if not (rest := next(parts, None)):
        return None
    restoring = _Restoring(io.BytesIO(rest), buffers=parts)
    restoring.left_out = {"view": (view := View.__new__(View)), "connection": db}
    arrays: _Arrays = restoring.load()
    View.__init__(view, arrays.catalog, db.execute("SELECT head, project, time FROM overridden").fetchall())
    return arrays


def _form() -> int:
    """Saved arrays serve only the code that made them, and only in the time zone in which it counted the days."""
    import numpy

    code = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in ("catalog", "vectors", "snapshot"))
    return zlib.crc32(code + f"{numpy.__version__} {time.timezone} {time.tzname}".encode())


class _Saving(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        return "view" if isinstance(value, View) else "connection" if isinstance(value, Connection) else None


class _Restoring(pickle.Unpickler):
    """It builds arrays and the classes that hold them, and calls nothing else."""

    left_out: dict[str, object]

    def persistent_load(self, name: str) -> object:
        return self.left_out[name]

    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.startswith(f"{__package__}.") and name in _CLASSES
        if not is_ours and (module.partition(".")[0], name) not in _LIBRARY_PARTS:
            raise pickle.UnpicklingError(f"{module}.{name} is no part of the saved arrays")
        return super().find_class(module, name)
