"""The index of one folder or one file, kept in line with the markdown and healed when it breaks."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from soul_mcp.exceptions import Busy, SoulMemoryError
from soul_mcp.search.index import database, indexing, postings
from soul_mcp.search.index.database import Database
from soul_mcp.store import disk, layout
from soul_mcp.store.entries import stable_id
from soul_mcp.store.text import storage_errors
from soul_mcp.store.writer import Appended

T = TypeVar("T")

# What reading a damaged file raises, from SQLite itself or from the values that it gave.
_DAMAGE = (sqlite3.Error, IndexError, KeyError, OverflowError, TypeError, ValueError)
# One transaction takes in this many files, so that other writers get their turn.
_FILES_AT_ONCE = 200


class Index:
    """`only` names the one file of `root` to index. Nothing is opened until it is needed."""

    def __init__(self, root: Path, cache: Path, only: str = "") -> None:
        self.root, self.cache, self.only = root, cache, only
        self.path = cache / "index" / f"{stable_id(str(root), only)}-{database.VERSION}.sqlite"
        self._database: Database | None = None
        self._opening, self._syncing = threading.Lock(), threading.Lock()
        self._dirty = {""}
        self._dropped: set[int] = set()

    def holds_entries(self, path: str) -> bool:
        return bool(self.only) or layout.holds_entries(path)

    def using(self, work: Callable[[Database], T]) -> T:
        """Do `work`; if the index proves damaged, do it again on a new one, and if that fails too, in memory."""
        db = self._open()
        for in_memory in (False, True):
            try:
                return work(db)
            except _DAMAGE as error:
                if in_memory and not isinstance(error, sqlite3.Error):
                    raise
                db = self._open(db, in_memory)
        try:
            return work(db)
        except sqlite3.Error as error:
            raise SoulMemoryError(f"The index {self.path} cannot be used: {error}. Check its disk.") from error

    def _open(self, failed: Database | None = None, in_memory: bool = False) -> Database:
        with self._opening:
            if failed and failed is self._database:
                failed.close(damaged=True)
                self._database = Database(None) if in_memory else None
                self._dirty.add("")
            if not self._database:
                self._database = database.connect(self.path)
                self._dirty.add("")
            return self._database

    def mark(self, paths: Iterable[str]) -> None:
        """Note that files or folders may have changed; "" stands for all."""
        self._dirty.update(paths)

    def knows(self, db: Database, path: str) -> bool:
        with db.read() as connection:
            return self.is_current(connection, path)

    def is_current(self, connection: sqlite3.Connection, path: str) -> bool:
        signature = disk.signature_of(os.path.join(self.root, path))
        return indexing.signatures(connection, path).get(path, "None") == str(signature)

    def append(self, path: str, write: Callable[[], Appended]) -> None:
        """Call `write` once, and take in the entry without reading its file, or leave that to the next sync.

        The write happens inside the transaction, so that no sync finds the file ahead of its rows.
        """
        db = self._open()
        with contextlib.ExitStack() as transaction:
            try:
                connection = transaction.enter_context(db.write(0.1))
            except (Busy, *_DAMAGE):
                write()
                return
            appended = write()
            # The entry is on disk. Whatever the index makes of it, that must not be reported as failed.
            with contextlib.suppress(*_DAMAGE), transaction.pop_all():
                indexing.Indexing(connection, self._dropped).append(path, appended)

    def extend(self, db: Database, path: str) -> None:
        """Take in a file's new entries, if that is all that changed and the index is free."""
        with contextlib.suppress(Busy), db.write(0) as connection:
            indexing.Indexing(connection, self._dropped).extend(path, self.root / path)

    def sync(self, db: Database, seconds: float, only: str | None = None) -> bool:
        """Bring the rows in line with what was marked, or with one file. False if time ran out first."""
        deadline = time.monotonic() + seconds
        if not self._syncing.acquire(timeout=min(seconds, 3600)):
            return False
        marked = [only] if only else [self._dirty.pop() for _ in range(len(self._dirty))]
        done = False
        try:
            with contextlib.suppress(Busy):
                whole = "" in marked or not all(layout.is_walked(self.root, path) for path in marked)
                done = self._apply(db, self._differences(db, [""] if whole else marked), deadline)
            return done
        finally:
            if not done:
                self.mark(marked)
            self._syncing.release()

    def _differences(self, db: Database, marked: list[str]) -> list[tuple[str, bool]]:
        """Each path that differs from the index, and whether it exists. Memory files come first."""
        found: dict[str, bool] = {}
        for under in marked:
            present = dict(self._files(under))
            with db.read() as connection:
                indexed = indexing.signatures(connection, under)
            found |= {path: True for path, signature in present.items() if indexed.get(path) != str(signature)}
            found |= dict.fromkeys(indexed.keys() - present.keys(), False)
        return sorted(found.items(), key=lambda item: (not layout.is_memory(item[0]), item[0]))

    def _files(self, under: str) -> Iterable[tuple[str, disk.Signature]]:
        if not self.only:
            return layout.walk(self.root, under)
        signature = disk.signature_of(self.root / self.only)
        return [(self.only, signature)] if signature else []

    def _apply(self, db: Database, differences: list[tuple[str, bool]], deadline: float) -> bool:
        for start in range(0, len(differences), _FILES_AT_ONCE):
            with db.write(deadline - time.monotonic()) as connection:
                changes = indexing.Indexing(connection, self._dropped)
                for path, exists in differences[start : start + _FILES_AT_ONCE]:
                    if not exists:
                        changes.delete(path)
                    elif not changes.update(path, self.root / path, self.holds_entries(path), deadline):
                        return False
                    if time.monotonic() > deadline and path != differences[-1][0]:
                        return False
        if self._dropped:
            # Only now, so that text which moved to another file keeps its vectors.
            with db.write(deadline - time.monotonic()) as connection:
                indexing.drop_vectors(connection, self._dropped)
            self._dropped.clear()
        return True

    def post(self, db: Database, seconds: float) -> bool:
        """List the terms of new passages. False if time ran out first."""
        deadline = time.monotonic() + seconds
        with contextlib.suppress(Busy):
            while True:
                with db.read() as connection:
                    if not postings.behind(connection):
                        return True
                if time.monotonic() > deadline:
                    break
                with db.write(deadline - time.monotonic()) as connection:
                    postings.advance(connection)
        return False

    def scrub(self) -> None:
        """Follow the files, and leave no trace of what they no longer hold."""

        def work(db: Database) -> None:
            self.mark([""])
            self.sync(db, float("inf"))
            with db.write(30) as connection:
                indexing.drop_vectors(connection, None)
            db.scrub()
            with storage_errors("purge", self.path.parent):
                # Those of other versions, and this one's if it could not be used.
                for path in self.stored():
                    if path != db.path:
                        database.remove(path)

        self.using(work)

    def stored(self) -> list[Path]:
        """The files of this index that any version has left."""
        names = self.path.parent.glob(f"{self.path.name.partition('-')[0]}-*.sqlite*")
        return list({path.with_suffix(".sqlite") for path in names})

    def close(self) -> None:
        with self._opening:
            if self._database:
                self._database.close()
                self._database = None
