"""Keeping the index and its vectors fresh: a little before each call, and the slow part in between."""

import atexit
import contextlib
import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from soul_mcp.exceptions import Busy
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.files import EVERYTHING, Index
from soul_mcp.search.index.watcher import Watcher, bears_on_index
from soul_mcp.search.model_choice import ModelChoice
from soul_mcp.search.worker import Worker
from soul_mcp.store import layout
from soul_mcp.store.writer import Writer

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder


class _Patience(NamedTuple):
    """Before a search, the passages that wait are embedded if they are at most this many, for at most this long."""

    passages: int
    seconds: float


_PATIENCE_OF_SERVER = _Patience(passages=8, seconds=2.0)
_PATIENCE_OF_HOOK = _Patience(passages=64, seconds=1.0)
_PATIENCE_OF_COMMAND = _Patience(passages=2000, seconds=10.0)
_SAVE_SECONDS = 10.0
# How long a command or a script waits for the model to be downloaded.
_DOWNLOAD_SECONDS = 15.0
_LONGEST_DOWNLOAD_SECONDS = 3600
# Network drives send no events, so even a watched folder is read again this often while it is in use.
_RESCAN_SECONDS = 60.0
# The worker lets go of the index after this long, so that other writers get their turn.
_STEP_SECONDS = 2.0
_SHORT_STEP_SECONDS = 0.2
_PASSAGES_AT_ONCE = 32
# Another process that stored vectors within this time is taken to be embedding still.
_OTHER_EMBEDDER_SECONDS = 2 * _STEP_SECONDS

_open_upkeeps: "weakref.WeakSet[Upkeep]" = weakref.WeakSet()


class Upkeep:
    """`background` allows a worker thread. `watch` adds a watcher, for a process that must answer at once."""

    def __init__(self, index: Index, writer: Writer, models: ModelChoice, background: bool, watch: bool) -> None:
        self._index, self._writer, self._models = index, writer, models
        self._background = background
        self._watcher = Watcher(index.root, self._files_changed) if watch else None
        self._worker = Worker(lambda: index.using(self._work))
        self._last_scan = time.monotonic()
        self._scan_wanted = False
        self._passages_embedded = 0
        self._name = os.urandom(8).hex()
        _open_upkeeps.add(self)

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        """Marks work that someone is waiting for, which the worker keeps out of the way of."""
        with self._worker.call():
            if embedder := self._models.loaded():
                embedder.interrupt()
            yield

    def wake(self) -> None:
        if self._background:
            self._worker.wake()

    def freshen(self, db: Database, likely_changed: Iterable[str], seconds: float) -> bool:
        """Bring the index in line with the files. False if time ran out first.

        A watcher reports with a short delay, so the files in `likely_changed` are looked at directly.
        """
        if self._mark_own_writes():
            self.wake()
        if self._watcher and self._watcher.watching:
            self._index.mark_if_changed(likely_changed)
            if time.monotonic() - self._last_scan > _RESCAN_SECONDS:
                self._last_scan, self._scan_wanted = time.monotonic(), True
                self.wake()
        else:
            self._index.mark([EVERYTHING])
            if self._watcher:
                self._watcher.start()
        if not (done := self._index.sync(db, seconds)):
            self.wake()
        return done

    def model_for_search(self, db: Database, unasked: bool) -> "Embedder | None":
        """The model, after embedding as many of the passages that wait for it as the caller has time for."""
        may_wait = not unasked and not self._watcher
        embedder = self._load(db, download=self._background or may_wait, wait=_DOWNLOAD_SECONDS if may_wait else 0)
        if embedder and (waiting := self._count_waiting(db, embedder)):
            patience = _PATIENCE_OF_COMMAND if may_wait else _PATIENCE_OF_HOOK if unasked else _PATIENCE_OF_SERVER
            if waiting <= patience.passages:
                self._embed(db, embedder, patience.seconds)
            elif not self._background:
                # No worker will embed the rest, so each search does a little.
                self._embed(db, embedder, patience.seconds / 10)
            self.wake()
        elif self._models.downloading:
            self.wake()
        return embedder

    def is_ready(self, db: Database) -> bool:
        """Whether nothing is left to index, download or embed."""
        indexed = self._index.sync(db, _SHORT_STEP_SECONDS) and self._index.post(db, _SHORT_STEP_SECONDS)
        # Asked before and after, as a download can end or begin while the model is being chosen.
        downloading = self._models.downloading
        embedder = self._load(db, download=self._background)
        embedded = not embedder or not self._count_waiting(db, embedder)
        if not (ready := indexed and embedded and not downloading and not self._models.downloading):
            self.wake()
        return ready

    def catch_up(self, db: Database, seconds: float) -> None:
        """Do all that is left to do, in the caller's thread."""
        deadline = time.monotonic() + seconds

        def left() -> float:
            return max(deadline - time.monotonic(), 0)

        self._index.mark([EVERYTHING])
        indexed = self._index.sync(db, left()) and self._index.post(db, left())
        if indexed and (embedder := self._load(db, download=True, wait=min(left(), _LONGEST_DOWNLOAD_SECONDS))):
            self._embed(db, embedder, left())

    def close(self) -> None:
        if self._watcher:
            self._watcher.stop()
        if self._worker.stop():
            self._index.close()

    def _files_changed(self, paths: set[str]) -> None:
        self._index.mark(paths)
        self.wake()

    def _mark_own_writes(self) -> bool:
        """Mark the files that this process has written since the last call. False if there are none."""
        root = self._index.root
        paths = [file.relative_to(root).as_posix() for file in self._writer.take_changed() if file.is_relative_to(root)]
        paths = [path for path in paths if self._index.only or (layout.is_markdown(path) and bears_on_index(path))]
        self._index.mark(paths)
        return bool(paths)

    def _load(self, db: Database, download: bool, wait: float = 0) -> "Embedder | None":
        if self._models.is_off:
            return None
        from soul_mcp.search.index.snapshot import snapshot

        if self._models.may_change():
            with snapshot(db) as now:
                foreign, total = now.view.foreign_records, now.view.records
            self._models.note_records(foreign, total)
        return self._models.load(download, wait)

    def _count_waiting(self, db: Database, embedder: "Embedder") -> int:
        from soul_mcp.search.index.snapshot import snapshot

        with snapshot(db, embedder) as now:
            return len(now.vectors.waiting) if now.vectors else 0

    def _embed(self, db: Database, embedder: "Embedder", seconds: float, in_background: bool = False) -> None:
        """Embed the passages that wait, newest first, until none is left or time is up."""
        deadline = time.monotonic() + seconds

        def may_go_on() -> bool:
            if in_background:
                self._worker.give_way()
            return time.monotonic() < deadline and not self._worker.stopped and self._models.loaded() is embedder

        with contextlib.suppress(Busy):
            while may_go_on() and self._embed_batch(db, embedder, may_go_on, in_background):
                pass

    def _embed_batch(
        self, db: Database, embedder: "Embedder", may_go_on: Callable[[], bool], in_background: bool
    ) -> bool:
        """False if no passage was waiting."""
        from soul_mcp.search.embedding.embedder import Interrupted
        from soul_mcp.search.index import vectors
        from soul_mcp.search.index.snapshot import snapshot

        with snapshot(db, embedder) as now:
            texts = vectors.texts_of(now.db, now.vectors.waiting[-_PASSAGES_AT_ONCE:].tolist() if now.vectors else [])
        encoded = {}
        for digest, text in texts.items():
            if not may_go_on():
                break
            with contextlib.suppress(Interrupted):
                encoded[digest] = embedder.encode(text, in_background)
        self._passages_embedded += len(encoded)
        if encoded:
            with db.write(_SAVE_SECONDS) as connection:
                vectors.save(connection, embedder, encoded)
                if in_background:
                    vectors.note_embedder(connection, self._name)
        return bool(texts)

    def _work(self, db: Database) -> None:
        """One step of the worker, which asks for another while work is left."""
        if self._watcher:
            self._watcher.start()
        self._mark_own_writes()
        if self._scan_wanted:
            self._scan_wanted = False
            self._index.mark([EVERYTHING])
            self._index.remove_abandoned()
        if not self._index.sync(db, _STEP_SECONDS) or not self._index.post(db, _SHORT_STEP_SECONDS):
            self.wake()
            return
        embedder = self._load(db, download=True, wait=_SHORT_STEP_SECONDS)
        if embedder and self._count_waiting(db, embedder):
            from soul_mcp.search.index import vectors

            # One process embeds for all. The others keep looking, in case it exits or is stopped.
            with db.read() as connection:
                left_to_another = vectors.has_other_embedder(connection, self._name, _OTHER_EMBEDDER_SECONDS)
            if left_to_another:
                time.sleep(_SHORT_STEP_SECONDS)
            else:
                self._embed(db, embedder, _STEP_SECONDS, in_background=True)
            self.wake()
        elif self._models.downloading:
            self.wake()
        if embedder and self._passages_embedded >= _PASSAGES_AT_ONCE:
            from soul_mcp.search.embedding.embedder import return_free_memory

            self._passages_embedded = 0
            return_free_memory()


@atexit.register
def _close_all() -> None:
    # A thread that is still inside the model when the interpreter ends would abort the process.
    for upkeep in list(_open_upkeeps):
        upkeep.close()
