"""Keeping the index and its vectors fresh: a little before each call, and the slow part in between."""

import atexit
import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from soul_mcp.exceptions import Busy
from soul_mcp.search.index import updates
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.files import EVERYTHING, Index
from soul_mcp.search.index.watcher import Watcher
from soul_mcp.search.model_choice import ModelChoice
from soul_mcp.store.failing import Failing

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

# Calls often come in a row, so the worker waits for a gap this long between them.
_GAP_SECONDS = 0.02
# If no gap comes for this long, it takes a step anyway.
_LONGEST_WAIT_SECONDS = 0.5
_STOP_SECONDS = 1.0


class Worker:
    """A thread that lives only while there is work, and keeps out of the way of calls."""

    def __init__(self, work: Callable[[], None], failing: Failing) -> None:
        self.stopped = False
        self._work, self._failing = work, failing
        # Guards the fields below. No other lock is taken while it is held.
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._work_wanted = False
        self._calls_in_progress = 0
        self._last_call_ended = 0.0

    def wake(self) -> None:
        """Have the work done once more, soon."""
        with self._lock:
            self._work_wanted = True
            if not self._thread and not self.stopped:
                self._thread = threading.Thread(target=self._run, name="index worker", daemon=True)
                self._thread.start()

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        """Marks work that someone is waiting for."""
        with self._lock:
            self._calls_in_progress += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls_in_progress -= 1
                self._last_call_ended = time.monotonic()

    def give_way(self) -> None:
        """Wait for a gap between calls."""
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while (now := time.monotonic()) < deadline and not self.stopped:
            if not self._calls_in_progress and now - self._last_call_ended >= _GAP_SECONDS:
                return
            time.sleep(_GAP_SECONDS)

    def stop(self) -> bool:
        """False if the thread is still in the middle of something."""
        self.stopped = True
        if thread := self._thread:
            thread.join(_STOP_SECONDS)
        return not self._thread

    def _run(self) -> None:
        while self._wait_for_work():
            try:
                self._work()
                self._failing.clear()
            except Busy:
                pass  # Another process is at work on the same index.
            except Exception as error:
                self._failing.add(f"{error!r}. It is tried again after the next change or search.")

    def _wait_for_work(self) -> bool:
        """False if there is none, which ends the thread."""
        self.give_way()
        with self._lock:
            wanted = self._work_wanted and not self.stopped
            self._work_wanted = False
            if not wanted:
                self._thread = None
            return wanted


class _Patience(NamedTuple):
    """Before a search, the passages that wait are embedded if they are at most this many, for at most this long."""

    passages: int
    seconds: float


_PATIENCE_OF_SERVER = _Patience(passages=8, seconds=2.0)
_PATIENCE_OF_HOOK = _Patience(passages=64, seconds=1.0)
_PATIENCE_OF_COMMAND = _Patience(passages=2000, seconds=10.0)
# If more are waiting and no worker will embed them, each search spends this share of that time on them.
_SHARE_WHEN_MANY = 0.1
# A search gives this share of its time to reading files, and the rest to listing their terms.
_READING_SHARE = 0.6
# How long a command or a script waits for the model to be downloaded.
_DOWNLOAD_SECONDS = 15.0
_LONGEST_DOWNLOAD_SECONDS = 3600
# Network drives send no events, so even a watched folder is read again this often while it is in use.
_RESCAN_SECONDS = 60.0
# The worker lets go of the index after this long, so that other writers get their turn.
_STEP_SECONDS = 2.0
_SHORT_STEP_SECONDS = 0.2

_open_upkeeps: "weakref.WeakSet[Upkeep]" = weakref.WeakSet()


class Upkeep:
    """`background` allows a worker thread. `watch` adds a watcher, for a process that must answer at once."""

    def __init__(self, index: Index, models: ModelChoice, background: bool, watch: bool) -> None:
        self._index, self._models = index, models
        self._background = background
        self._watcher = Watcher(index.root, self._files_changed) if watch else None
        failing = Failing.in_cache(index.files.cache, "indexing", index.root)
        self._worker = Worker(lambda: index.using(self._work), failing)
        self._last_scan = time.monotonic()
        self._scan_wanted = False
        # The index, its count of changes and the model's key, when a search last found nothing left to do.
        self._settled: tuple[Database | None, int, int] = (None, 0, 0)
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

    def freshen(self, db: Database, projects: tuple[str, ...] | None, seconds: float) -> bool:
        """Bring the index in line with the files. False if time ran out first.

        A watcher reports with a short delay, so the files that these projects are often written in are checked too.
        """
        if self._watcher and self._watcher.watching:
            self._index.mark_if_changed(self._index.busy_files(projects))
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

    def before_search(
        self, db: Database, projects: tuple[str, ...] | None, seconds: float, unasked: bool
    ) -> tuple[bool, "Embedder | None"]:
        """Do what a search has time for. Gives whether all is indexed, and the model."""
        deadline = time.monotonic() + seconds
        complete = self.freshen(db, projects, seconds * _READING_SHARE)
        with db.read():
            changes = db.changes
        # Most searches find the index and the model as the last one left them, with nothing to do.
        if self._settled[:2] == (db, changes):
            embedder = self._models.load(download=self._background)
            if embedder and embedder.key == self._settled[2] and not self._models.downloading:
                return complete, embedder
        is_posted = self._index.post(db, deadline - time.monotonic())
        embedder = self.model_for_search(db, unasked)
        is_compared = self.compare_for_call(db, embedder)
        if is_posted and is_compared and embedder and self._watcher and not self._count_waiting(db, embedder):
            self._settled = (db, changes, embedder.key)
        return complete and is_posted, embedder

    def model_for_search(self, db: Database, unasked: bool) -> "Embedder | None":
        """The model, after embedding as many of the passages that wait for it as the caller has time for."""
        may_wait = not unasked and not self._watcher
        embedder = self._load(db, download=self._background or may_wait, wait=_DOWNLOAD_SECONDS if may_wait else 0)
        if embedder and (waiting := self._count_waiting(db, embedder)):
            patience = _PATIENCE_OF_HOOK if unasked else _PATIENCE_OF_SERVER
            if may_wait:
                patience = _PATIENCE_OF_COMMAND
            if waiting <= patience.passages:
                self._embed(db, embedder, patience.seconds)
            elif not self._background:
                self._embed(db, embedder, patience.seconds * _SHARE_WHEN_MANY)
            self.wake()
        elif self._models.downloading:
            self.wake()
        return embedder

    def compare_for_call(self, db: Database, embedder: "Embedder | None") -> bool:
        """Compare the statements that wait, for a moment, and say if none did. Many are left to a server's worker."""
        if waiting := updates.count_waiting(db, bool(embedder)):
            if waiting <= _PATIENCE_OF_HOOK.passages or not self._watcher:
                self._compare(db, embedder, _SHORT_STEP_SECONDS)
            self.wake()
        return not waiting

    def is_ready(self, db: Database) -> bool:
        """Whether nothing is left to index, download, embed or compare."""
        indexed = self._index.sync(db, _SHORT_STEP_SECONDS) and self._index.post(db, _SHORT_STEP_SECONDS)
        # Asked before and after, as a download can end or begin while the model is being chosen.
        downloading = self._models.downloading
        embedder = self._load(db, download=self._background)
        embedded = not embedder or not self._count_waiting(db, embedder)
        compared = indexed and embedded and self._compare(db, embedder, _SHORT_STEP_SECONDS)
        if not (ready := compared and not downloading and not self._models.downloading):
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
        self._compare(db, self._models.loaded(), left())

    def close(self) -> None:
        if self._watcher:
            self._watcher.stop()
        if self._worker.stop():
            self._index.close()

    def _files_changed(self, paths: set[str]) -> None:
        self._index.mark(paths)
        self.wake()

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
        from soul_mcp.search.index import vectors

        return vectors.count_waiting(db, embedder)

    def _embed(self, db: Database, embedder: "Embedder", seconds: float, in_background: bool = False) -> None:
        """Embed the passages that wait, until none is left or time is up."""
        from soul_mcp.search.index import vectors

        deadline = time.monotonic() + seconds

        def may_go_on() -> bool:
            if in_background:
                self._worker.give_way()
            return time.monotonic() < deadline and not self._worker.stopped and self._models.loaded() is embedder

        with contextlib.suppress(Busy):
            while may_go_on() and vectors.embed_batch(db, embedder, may_go_on, in_background):
                pass

    def _compare(self, db: Database, embedder: "Embedder | None", seconds: float) -> bool:
        """Compare the statements that wait. False if some are left. Until all have their vectors, words must do."""
        deadline = time.monotonic() + seconds
        if embedder and self._count_waiting(db, embedder):
            embedder = None
        with contextlib.suppress(Busy):
            while time.monotonic() < deadline and self._index.post(db, deadline - time.monotonic()):
                if not updates.compare_batch(db, embedder):
                    return True
        return False

    def _work(self, db: Database) -> None:
        """One step of the worker, which asks for another while work is left."""
        if self._watcher:
            self._watcher.start()
        if self._scan_wanted:
            self._scan_wanted = False
            self._index.mark([EVERYTHING])
            self._index.remove_abandoned()
        if not self._index.sync(db, _STEP_SECONDS) or not self._index.post(db, _SHORT_STEP_SECONDS):
            self.wake()
            return
        was_downloading = self._models.downloading
        embedder = self._load(db, download=True, wait=_SHORT_STEP_SECONDS)
        if embedder and self._count_waiting(db, embedder):
            self._embed_in_background(db, embedder)
            self.wake()
        elif not self._compare(db, embedder, _GAP_SECONDS) or was_downloading or self._models.downloading:
            self.wake()

    def _embed_in_background(self, db: Database, embedder: "Embedder") -> None:
        from soul_mcp.search.embedding.embedder import return_free_memory
        from soul_mcp.search.index import vectors

        # One process embeds for all. The others keep looking, in case it exits or is stopped.
        if vectors.is_taken_by_another_process(db):
            time.sleep(_SHORT_STEP_SECONDS)
        else:
            self._embed(db, embedder, _STEP_SECONDS, in_background=True)
            return_free_memory()


@atexit.register
def _close_all() -> None:
    # A thread that is still inside the model when the interpreter ends would abort the process.
    for upkeep in list(_open_upkeeps):
        upkeep.close()
