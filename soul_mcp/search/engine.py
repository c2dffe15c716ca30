"""Search as its users see it: fresh when asked, with the slow work done in between."""

import atexit
import contextlib
import math
import threading
import time
import weakref
from collections.abc import Callable
from sqlite3 import Connection
from typing import TYPE_CHECKING, TypeVar

from soul_mcp.config import Config
from soul_mcp.exceptions import Busy, NotFound, SoulError
from soul_mcp.search.embedding.model import model_source
from soul_mcp.search.index import database, postings
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.files import Index
from soul_mcp.search.index.watcher import Watcher
from soul_mcp.search.results import Found, Mode, Scope
from soul_mcp.search.worker import Worker
from soul_mcp.store import disk

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder
    from soul_mcp.search.rank.searcher import Searcher

T = TypeVar("T")

# How long a call waits for a first indexing before it answers from what there is.
_WAIT_SECONDS, _STRICT_WAIT_SECONDS = 20.0, 2.0
# A server embeds this many waiting passages before it searches; a command or a script, the second figure.
_FEW, _SOME = 8, 2000
_DOWNLOAD_SECONDS = 15.0
# Network drives send no events, so even a watched folder is read again now and then.
_RESCAN_SECONDS = 60.0

_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()


class Engine:
    """`background` allows a worker thread; `watch` also a watcher, for a process that must answer at once."""

    def __init__(self, index: Index, model: str | None, background: bool, watch: bool) -> None:
        self.index, self.model = index, model_source(model, index.cache) if model else None
        self._background = background
        self._watcher = Watcher(index.root, self.changed) if watch else None
        self._searcher: Searcher | None = None
        self._worker = Worker(self._work)
        self._lock = threading.Lock()
        self._scanned = time.monotonic()
        _engines.add(self)

    @classmethod
    def of_home(cls, config: Config, background: bool) -> "Engine":
        return cls(Index(config.home, config.cache), config.embedding_model, background, watch=background)

    @property
    def mode(self) -> Mode:
        return "hybrid" if self.model and self.model.embedder else "lexical"

    def changed(self, paths: set[str]) -> None:
        self.index.mark(paths)
        # Counted as a call, so that the worker waits for a run of writes to end.
        with self._worker.call():
            self.wake()

    def read(self, work: Callable[[Connection], T], check: list[str], seconds: float = _WAIT_SECONDS) -> T:
        """Do `work` on fresh rows. The files in `check` are looked at even before the watcher reports them."""

        def fresh(db: Database) -> T:
            complete = self._freshen(db, check, seconds)
            with db.read() as connection:
                try:
                    return work(connection)
                except NotFound:
                    if complete:
                        raise
                    raise database.busy() from None

        return self.index.using(fresh)

    def search(self, text: str, scope: Scope, limit: int, strict: bool, check: list[str]) -> Found:
        seconds = _STRICT_WAIT_SECONDS if strict else _WAIT_SECONDS

        def work(db: Database) -> Found:
            deadline = time.monotonic() + seconds
            complete = self._freshen(db, check, seconds * 0.6)
            complete &= self.index.post(db, deadline - time.monotonic())
            patient = not strict and not self._watcher
            embedder = self._load(self._background or patient, _DOWNLOAD_SECONDS * patient)
            searcher = self._searcher_of(db)
            if embedder and (waiting := len(searcher.waiting(embedder))):
                if waiting <= (_SOME if patient else _FEW):
                    self._embed(db, embedder, time.monotonic() + 10)
                elif not self._background:
                    self._embed(db, embedder, time.monotonic() + patient)
                self.wake()
            hits, problems = searcher.search(text, scope, limit, strict, embedder)
            return Found(hits, "hybrid" if embedder else "lexical", complete, problems)

        with self._worker.call():
            return self.index.using(work)

    def survey(self, count: "Callable[[Searcher], T]", check: list[str]) -> T:
        """As `read`, for what the catalog can count."""

        def work(db: Database) -> T:
            self._freshen(db, check, _WAIT_SECONDS)
            return count(self._searcher_of(db))

        return self.index.using(work)

    def ready(self) -> bool:
        """Whether nothing is left to index, download or embed."""

        def work(db: Database) -> bool:
            embedder = self._load(self._background)
            if embedder and len(self._searcher_of(db).waiting(embedder)):
                return False
            return not (self.model and self.model.downloading) and self.index.sync(db, 0.5) and self.index.post(db, 0.5)

        if not (ready := self.index.using(work)):
            self.wake()
        return ready

    def indexed(self) -> bool:
        """False while a large home is first being read, when counting its entries would wait for that."""
        return self.index.using(lambda db: self.index.sync(db, 1))

    def completions(self, start: str) -> list[str]:
        return self.read(lambda db: postings.completions(db, start), [], 0)

    def catch_up(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.index.mark([""])

        def work(db: Database) -> None:
            if self.index.sync(db, deadline - time.monotonic()) and self.index.post(db, deadline - time.monotonic()):
                left = min(max(deadline - time.monotonic(), 0), 3600)
                if embedder := self._load(True, left):
                    self._embed(db, embedder, deadline)

        self.index.using(work)

    def _freshen(self, db: Database, check: list[str], seconds: float) -> bool:
        if self._watcher and self._watcher.watching:
            self.index.mark([path for path in check if not self.index.knows(db, path)])
            if time.monotonic() - self._scanned > _RESCAN_SECONDS:
                self._scanned = time.monotonic()
                threading.Timer(0.1, self.changed, [{""}]).start()
        else:
            self.index.mark([""])
            if self._watcher:
                self._watcher.start()
        if not (done := self.index.sync(db, seconds)):
            self.wake()
        return done

    def _load(self, download: bool, wait: float = 0) -> "Embedder | None":
        return self.model.load(download, wait) if self.model else None

    def _searcher_of(self, db: Database) -> "Searcher":
        from soul_mcp.search.rank.searcher import Searcher

        with self._lock:
            if not self._searcher or self._searcher.db is not db:
                self._searcher = Searcher(db)
            return self._searcher

    def _embed(self, db: Database, embedder: "Embedder", deadline: float, polite: bool = False) -> None:
        def go_on() -> bool:
            if polite:
                self._worker.give_way()
            return time.monotonic() < deadline and not self._worker.stopped

        with contextlib.suppress(Busy):
            while self._searcher_of(db).embed(embedder, go_on):
                pass

    def wake(self) -> None:
        if self._background:
            self._worker.wake()

    def _work(self) -> None:
        # A failure here is met again, and reported, by the next call.
        with contextlib.suppress(SoulError, OSError):
            self.index.using(self._round)

    def _round(self, db: Database) -> None:
        if self._watcher:
            self._watcher.start()
        self.index.sync(db, math.inf)
        while not self._worker.stopped and not self.index.post(db, 0.2):
            pass
        embedder = self._load(True, 0.2)
        if self.model and self.model.downloading:
            self.wake()
        elif embedder and len(self._searcher_of(db).waiting(embedder)):
            try:
                # One process embeds for all. The others wait their turn, in case it exits.
                with disk.locked(self.index.path.with_suffix(".embedding"), 0) if db.path else contextlib.nullcontext():
                    self._embed(db, embedder, time.monotonic() + 2, polite=True)
            except Busy:
                time.sleep(0.5)
            self.wake()

    def close(self) -> None:
        if self._watcher:
            self._watcher.stop()
        if self._worker.stop():
            self.index.close()


@atexit.register
def _close_all() -> None:
    # A thread that is still inside the model when the interpreter ends would abort the process.
    for engine in list(_engines):
        engine.close()
