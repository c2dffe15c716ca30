"""The passages that wait for a vector. Importing this module loads the model's libraries."""

import contextlib
import os
import time
from collections.abc import Callable

from soul_mcp.search.embedding.embedder import Embedder, Interrupted
from soul_mcp.search.index import vectors
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.snapshot import snapshot

_PASSAGES_AT_ONCE = 32
_SAVE_SECONDS = 10.0
# Another process that stored a batch within this time is taken to be embedding still.
_OTHER_PROCESS_SECONDS = 4.0
_THIS_PROCESS = os.urandom(8).hex()


def size(db: Database, embedder: Embedder) -> int:
    with snapshot(db, embedder) as now:
        return len(now.vectors.waiting) if now.vectors else 0


def is_taken_by_another_process(db: Database) -> bool:
    with db.read() as connection:
        process, last_batch = connection.execute("SELECT embedder, embedded_at FROM state").fetchone()
    return bool(process != _THIS_PROCESS and abs(time.time() - last_batch) < _OTHER_PROCESS_SECONDS)


def embed_batch(db: Database, embedder: Embedder, may_go_on: Callable[[], bool], in_background: bool) -> bool:
    """Embed some of the passages that came last, asking `may_go_on` before each. False if none was waiting."""
    with snapshot(db, embedder) as now:
        texts = vectors.texts_of(now.db, now.vectors.waiting[-_PASSAGES_AT_ONCE:].tolist() if now.vectors else [])
    encoded = {}
    for digest, text in texts.items():
        if not may_go_on():
            break
        with contextlib.suppress(Interrupted):
            encoded[digest] = embedder.encode(text, in_background)
    if encoded:
        with db.write(_SAVE_SECONDS) as connection:
            vectors.save(connection, embedder, encoded)
            if in_background:
                connection.execute("UPDATE state SET embedder = ?, embedded_at = ?", (_THIS_PROCESS, time.time()))
    return bool(texts)
