"""The index of one folder or one file, kept in line with the markdown and healed when it breaks."""

import contextlib
import logging
import math
import os
import sqlite3
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import TypeVar

from soul_mcp.exceptions import Busy, SoulError, SoulMemoryError
from soul_mcp.search.index import cache, database, indexing, lookup, postings
from soul_mcp.search.index.cache import IndexFiles
from soul_mcp.search.index.database import Database, Stalled
from soul_mcp.search.results import RECORD_DAYS, Problem
from soul_mcp.store import disk, layout, privacy
from soul_mcp.store.text import is_unicode
from soul_mcp.store.writer import Appended, Writer

T = TypeVar("T")

# The path that stands for every file.
EVERYTHING = ""

# One transaction takes in at most this many files, so that other writers get their turn.
_FILES_AT_ONCE = 200
_ATTEMPTS = 5
_APPEND_SECONDS = 0.05
# The terms of a new entry up to this long are listed at once, which spares a second transaction.
_SHORT_ENTRY_BYTES = 4096
_SCRUB_SECONDS = 60.0
_LONGEST_WAIT_SECONDS = 3600
_UNUSED_VECTORS = "DELETE FROM vectors WHERE NOT EXISTS (SELECT * FROM passages WHERE digest = vectors.digest)"

_log = logging.getLogger(__name__)


class Index:
    """Nothing is opened until it is needed. Paths are relative to `root`."""

    def __init__(self, files: IndexFiles, writer: Writer | None = None) -> None:
        self._writer = writer
        self.files, self.root, self.only = files, files.root, files.only
        self._database: Database | None = None
        # The shared index, while a stopped process holds it and we work on a copy.
        self._stalled: Database | None = None
        self._opening = threading.Lock()
        self._syncing = threading.Lock()
        self._marked: set[str] = set()
        self._exclusions = privacy.Exclusions(self.root)
        # The database that `sync` last compared with every file. Any other must be compared anew.
        self._compared: Database | None = None
        # What `mark_if_changed` last saw of the home as a whole, and of single files.
        self._seen_home: object = None
        self._seen_files: dict[str, disk.Signature | None] = {}
        self._removed_texts: set[int] = set()

    def using(self, work: Callable[[Database], T]) -> T:
        """Do `work`. If it fails, do it again on a new index, and if the disk cannot hold that, in memory.

        An error that a new index does not cure is a fault in the program. It is noted, and costs no second rebuild.
        """
        rebuilt = False
        for _ in range(_ATTEMPTS):
            db = self._open()
            try:
                return work(db)
            except Stalled:
                self._work_on_a_copy(db)
            except SoulError:
                raise
            except Exception as error:
                # Otherwise another thread has closed this database meanwhile, and opened the next.
                if db is self._database:
                    if not database.is_fault_of_the_file(error):
                        fault = f"{type(error).__name__} in {traceback.extract_tb(error.__traceback__)[-1].name}"
                        known = self.files.read_label().get("faults", [])
                        if rebuilt or fault in known:
                            self.files.write_label(faults=sorted({*known, fault}))
                            raise
                    _log.warning("The index %s is rebuilt: %s", self.files.database, error)
                    self._discard(db, go_on_in_memory=rebuilt)
                    rebuilt = True
        raise SoulMemoryError(f"The index {self.files.database} cannot be used. Check its disk.")

    def mark(self, paths: Iterable[str]) -> None:
        """Note that these files or folders may have changed."""
        self._marked.update(path for path in paths if is_unicode(path))

    def mark_if_changed(self, paths: Iterable[str]) -> None:
        """Mark those of these files that have changed since the last call. This costs one stat for each.

        Everything is marked if the home was replaced, or on a new day, when recorded turns expire.
        """
        root = _signature(self.root)
        inode = root[3] if root else None
        home = (date.today(), inode)
        if home != self._seen_home:
            self._marked.add(EVERYTHING)
            self._seen_home = home
        for path in paths:
            signature = _signature(os.path.join(self.root, path))
            if path not in self._seen_files or self._seen_files[path] != signature:
                # Marked first, so that another thread cannot find the file seen but not yet marked.
                self._marked.add(path)
                self._seen_files[path] = signature

    def mark_if_behind(self, connection: sqlite3.Connection, paths: Iterable[str]) -> bool:
        """Mark those of these files that the index does not know as they are. False if there are none."""
        behind = [path for path in paths if not self.is_current(connection, path)]
        self.mark(behind)
        return bool(behind)

    def is_current(self, connection: sqlite3.Connection, path: str) -> bool:
        signature = _signature(os.path.join(self.root, path))
        return indexing.signatures(connection, path).get(path, str(None)) == str(signature)

    def problems(self, connection: sqlite3.Connection, projects: tuple[str, ...] | None) -> list[Problem]:
        """What is wrong with the files of these projects, and with the files of privacy rules."""
        of_rules = [Problem("unreadable", path, message) for path, message in list(self._exclusions.faults.items())]
        return of_rules + lookup.problems(connection, projects)

    def linked_folders(self, projects: tuple[str, ...] | None) -> list[Problem]:
        """The folders of ours that are links, so that no walk reaches what is stored in them."""
        names = () if self.only else self._named(projects)
        inside = (layout.in_project(name, f"{folder}/") for name in names for folder in ("imports", "journal"))
        folders = sorted({folder for path in inside if (folder := layout.linked_folder(self.root, path))})
        advice = "is a link, so nothing in it is searched. Put the folder itself there, or link the whole home instead."
        return [Problem("linked_folder", folder, f"{folder} {advice}") for folder in folders]

    def memory_files(self, projects: tuple[str, ...] | None) -> list[str]:
        return [self.only] if self.only else [layout.memory_path(project) for project in self._named(projects)]

    def busy_files(self, projects: tuple[str, ...] | None) -> list[str]:
        """The files that other servers and hooks write to."""
        named, today = self._named(projects), date.today()
        turns = (layout.turns_path(project, today, kept, self.root) for project in named for kept in (True, False))
        return [*map(layout.memory_path, named), *turns]

    def remove_abandoned(self) -> None:
        cache.remove_abandoned(self.files)

    def take_in(self, db: Database, path: str, appended: Appended) -> None:
        """Add an entry that we appended, without reading its file. If that cannot be, it is left to `sync`."""
        with contextlib.suppress(Busy), db.write(_APPEND_SECONDS) as connection:
            is_only_news = len(appended.data) <= _SHORT_ENTRY_BYTES and not postings.is_behind(connection)
            with indexing.indexer(connection, self.root, self._removed_texts) as indexer:
                indexer.append(path, appended)
            if is_only_news:
                postings.advance(connection)

    def extend(self, db: Database, path: str) -> None:
        """Take in a file's new entries, if that is all that changed and the index is free."""
        with (
            contextlib.suppress(Busy),
            db.write(0) as connection,
            indexing.indexer(connection, self.root, self._removed_texts) as indexer,
        ):
            indexer.extend(path)

    def sync(self, db: Database, seconds: float) -> bool:
        """Bring the index in line with the files that were marked. False if time ran out first."""
        return self._sync(db, seconds, lambda: self._take_marked(db))

    def sync_files(self, db: Database, paths: Iterable[str], seconds: float) -> bool:
        """Bring the index in line with these files alone. False if time ran out first."""
        with db.read() as connection:
            behind = [path for path in paths if not self.is_current(connection, path)]
        return not behind or self._sync(db, seconds, lambda: behind)

    def post(self, db: Database, seconds: float) -> bool:
        """List the terms of new passages. False if time ran out first."""
        deadline = time.monotonic() + seconds
        with contextlib.suppress(Busy):
            while True:
                with db.read() as connection:
                    if not postings.is_behind(connection):
                        return True
                if time.monotonic() > deadline:
                    break
                with db.write(deadline - time.monotonic()) as connection:
                    postings.advance(connection)
        return False

    def scrub(self) -> None:
        """Follow the files, and leave no trace of what they no longer hold in any version's index of this home."""

        def work(db: Database) -> Path | None:
            self.mark([EVERYTHING])
            if not self.sync(db, math.inf):
                raise database.busy()
            with db.write(_SCRUB_SECONDS) as connection:
                connection.execute(_UNUSED_VECTORS)
                connection.execute(database.FORGET_ARRAYS)
            with contextlib.suppress(Stalled):
                db.scrub()
                return db.path
            return None

        # The index is cleaned in place, so that a running server goes on using it. Only one that a stopped process
        # holds is removed, which Windows refuses until that process has ended.
        if not (kept := self.using(work)):
            self.close()
        try:
            self.files.remove_other_than(kept)
        except OSError as error:
            raise Busy(
                f"Another program keeps {error.filename} open, such as a soul-mcp that is paused or of another "
                "version. End that program."
            ) from None

    def close(self) -> None:
        with self._opening:
            for db in filter(None, (self._database, self._stalled)):
                db.close()
            self._database = self._stalled = None

    def _named(self, projects: tuple[str, ...] | None) -> Sequence[str]:
        """These projects. For None, the shared files and each project that has a folder."""
        if projects is not None:
            return projects
        try:
            folders = os.listdir(self.root / "projects")
        except OSError:
            return [""]
        return ["", *filter(None, (layout.split_project(layout.memory_path(name))[0] for name in folders))]

    def _open(self) -> Database:
        with self._opening:
            if self._stalled and self._database and self._stalled.is_free():
                self._database.close()
                self._database, self._stalled = self._stalled, None
            if not self._database:
                self.files.write_label()
                self.remove_abandoned()
                self._database = database.connect(self.files.database)
            return self._database

    def _discard(self, db: Database, go_on_in_memory: bool) -> None:
        with self._opening:
            if db is self._database:
                self._database = Database(None) if go_on_in_memory else None
                db.close(discard=True)

    def _work_on_a_copy(self, db: Database) -> None:
        with self._opening, contextlib.suppress(sqlite3.Error):
            if db is self._database:
                self._database, self._stalled = db.copy_in_memory(), db

    def _sync(self, db: Database, seconds: float, take_paths: Callable[[], list[str]]) -> bool:
        deadline = time.monotonic() + seconds
        if not self._syncing.acquire(timeout=min(max(seconds, 0), _LONGEST_WAIT_SECONDS)):
            return False
        # Taken only now, so that no other thread finds nothing marked while these are still being indexed.
        paths: list[str] = []
        done = False
        try:
            paths = take_paths()
            with contextlib.suppress(Busy):
                done = not paths or self._apply(db, self._differences(db, paths), deadline)
            return done
        finally:
            if not done:
                self.mark(paths)
            self._syncing.release()

    def _take_marked(self, db: Database) -> list[str]:
        """The paths that were marked, and those that this process has written, since the last call."""
        for file in self._writer.take_changed() if self._writer else ():
            path = file.relative_to(self.root).as_posix() if file.is_relative_to(self.root) else EVERYTHING
            if layout.is_markdown(file.name) and bears_on_index(path):
                self._marked.add(path)
        marked = [self._marked.pop() for _ in range(len(self._marked))]
        is_new = db is not self._compared
        self._compared = db
        if is_new or self._exclusions.changed() or EVERYTHING in marked or any(map(self._is_beyond_one_path, marked)):
            return [EVERYTHING]
        return marked

    def _is_beyond_one_path(self, path: str) -> bool:
        """Whether it takes a walk of the whole home to tell what a change to this path means."""
        return privacy.is_rule_file(path) or not layout.is_walked(self.root, path)

    def _differences(self, db: Database, marked: list[str]) -> list[tuple[str, bool]]:
        """Each path at which the index differs from the home, and whether it has a file to index."""
        # A folder that was moved here may have brought rules of its own.
        if not all(map(layout.is_markdown, marked)):
            self._exclusions = privacy.Exclusions(self.root)
        found: dict[str, bool] = {}
        for under in marked:
            present = dict(self._walk(under))
            with db.read() as connection:
                indexed = indexing.signatures(connection, under)
            found |= {path: True for path, signature in present.items() if indexed.get(path) != str(signature)}
            found |= dict.fromkeys(indexed.keys() - present.keys(), False)
        # What must leave the index comes first, and then the memory files.
        return sorted(found.items(), key=lambda item: (item[1], not layout.is_memory(item[0]), item[0]))

    def _walk(self, under: str) -> list[tuple[str, disk.Signature]]:
        if self.only:
            signature = _signature(self.root / self.only)
            return [(self.only, signature)] if signature else []
        # A walk from the top would stop at a folder of ours that is a link, so a walk from below it must too.
        found = [] if layout.linked_folder(self.root, under) else list(self._exclusions.walk(under))
        if under == EVERYTHING:
            found += self._exclusions.walk(layout.EXPIRING)
        oldest_day = (date.today() - timedelta(days=RECORD_DAYS)).isoformat()
        # A file of recorded turns is named after its day.
        return [file for file in found if not layout.is_expiring(file[0]) or file[0].rpartition("/")[2] >= oldest_day]

    def _apply(self, db: Database, differences: list[tuple[str, bool]], deadline: float) -> bool:
        waiting = differences[::-1]
        dropped_a_file = False
        while waiting:
            with (
                db.write(deadline - time.monotonic()) as connection,
                indexing.indexer(connection, self.root, self._removed_texts) as indexer,
            ):
                for _ in range(min(len(waiting), _FILES_AT_ONCE)):
                    path, exists = waiting.pop()
                    if not exists:
                        indexer.delete(path)
                    elif not indexer.update(path, bool(self.only) or layout.holds_entries(path), deadline):
                        return False
                    if waiting and time.monotonic() > deadline:
                        return False
            dropped_a_file |= indexer.dropped_a_file
        if self._removed_texts:
            # Only now, so that text which moved to another file keeps its vector.
            with db.write(deadline - time.monotonic()) as connection:
                connection.executemany(f"{_UNUSED_VECTORS} AND digest = ?", zip(self._removed_texts))
                if dropped_a_file:
                    connection.execute(database.FORGET_ARRAYS)
            self._removed_texts.clear()
            if dropped_a_file:
                db.empty_log()
        return True


def bears_on_index(path: str) -> bool:
    """Whether a change to this file or folder can change what is indexed."""
    if privacy.is_rule_file(path) or path == layout.EXPIRING:
        return True
    return not any(map(layout.is_skipped, path.removeprefix(f"{layout.EXPIRING}/").split("/")))


def _signature(path: str | os.PathLike[str]) -> disk.Signature | None:
    """None also for a file that we may not look at."""
    try:
        return disk.signature(os.stat(path))
    except OSError:
        return None
