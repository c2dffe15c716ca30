"""Everything that the rest of the program may ask of the index."""

import contextlib
import os
from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path
from sqlite3 import Connection

from soul_mcp import limits
from soul_mcp.config import Config, absolute, cache_folder, embedding_model
from soul_mcp.exceptions import NotFound
from soul_mcp.search.engine import Engine
from soul_mcp.search.index import lookup
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.files import Index
from soul_mcp.search.results import Detail, Found, Hit, Scope, Status
from soul_mcp.search.text import passages
from soul_mcp.store import disk, layout
from soul_mcp.store.entries import Entry
from soul_mcp.store.writer import Appended, Writer

# Up to this size, indexing a file that changed is quicker than searching its bytes at every remember.
_SMALL_FILE = limits.MIB


class Search:
    """Blocking and thread-safe. Every answer is from the files as they are now."""

    def __init__(self, engine: Engine, writer: Writer) -> None:
        self._engine, self._index = engine, engine.index
        writer.listeners.append(self._written)

    @classmethod
    def of_home(cls, config: Config, writer: Writer, background: bool) -> "Search":
        return cls(Engine.of_home(config, background), writer)

    @classmethod
    def of_file(cls, path: Path, writer: Writer) -> "Search":
        index = Index(path.parent, cache_folder(), only=path.name)
        return cls(Engine(index, embedding_model(), background=True, watch=False), writer)

    def find(self, query: str, scope: Scope, limit: int, unasked: bool = False) -> Found:
        """The hits for a query, best first. With `unasked`, only those that clearly bear on it."""
        return self._engine.search(query, scope, limit, unasked, self._memory_files(scope.projects))

    def get(self, entry_id: str, project: str) -> Detail:
        """Of several copies, that of `project` is preferred. Raises NotFound."""

        def read(db: Connection) -> Detail:
            head = _head(db, entry_id, project)
            hit = lookup.hits(db, [head], whole=True)[0]
            projects = tuple({hit.project or project, ""})
            before, after = (
                next(iter(lookup.hits(db, lookup.timeline(db, projects, 1, head, later) if hit.when else [])), None)
                for later in (False, True)
            )
            older = [lookup.head_of(db, old, project) for old in lookup.replaced_ids(db, head)]
            replacements = lookup.hits(db, lookup.successors(db, entry_id))
            return Detail(hit, before, after, lookup.hits(db, [old for old in older if old]), replacements)

        return self._engine.read(read, self._memory_files(("", project)))

    def recent(self, projects: tuple[str, ...], limit: int, before: str | None = None) -> list[Hit]:
        """Live entries, newest first, from the one after `before`."""

        def read(db: Connection) -> list[Hit]:
            start = _head(db, before, projects[-1]) if before else None
            return lookup.hits(db, lookup.timeline(db, projects, limit, start))

        return self._engine.read(read, self._memory_files(projects), 5)

    def recent_molts(self, project: str, limit: int) -> list[Hit]:
        def read(db: Connection) -> list[Hit]:
            return lookup.hits(db, lookup.timeline(db, (project,), limit, None, kind=passages.JOURNAL))

        return self._engine.read(read, [])

    def days(self, projects: tuple[str, ...] | None) -> dict[date, int]:
        counts = self._engine.survey(lambda searcher: searcher.days(projects), self._memory_files(projects))
        return {date.fromordinal(day): count for day, count in counts.items()}

    def status(self, projects: tuple[str, ...] | None) -> Status:
        engine = self._engine
        count, notes = engine.survey(lambda searcher: searcher.counts(projects), self._memory_files(projects))
        problems = engine.read(lambda db: lookup.problems(db, projects), [], 0)
        ready = engine.ready()
        fault = engine.model.problem if engine.model else None
        return Status(count, notes, engine.mode, ready, fault, problems, self._index.path)

    def indexed(self) -> bool:
        return self._engine.indexed()

    def completions(self, start: str) -> list[str]:
        return self._engine.completions(start)

    def possible_duplicates(self, path: str, entry: Entry) -> list[Hit] | None:
        """None if the index is behind that file."""
        index = self._index

        def look(db: Database) -> list[Hit] | None:
            with db.read() as connection:
                return lookup.twins(connection, path, entry) if index.is_current(connection, path) else None

        def work(db: Database) -> list[Hit] | None:
            if (found := look(db)) is not None:
                return found
            if (disk.signature_of(index.root / path) or (0,))[0] <= _SMALL_FILE:
                index.sync(db, 0.5, only=path)
            else:
                index.extend(db, path)
            return look(db)

        return index.using(work)

    def append(self, path: str, write: Callable[[], Appended]) -> None:
        self._index.append(path, write)

    def refresh(self) -> None:
        self._engine.read(lambda _: None, [])

    def catch_up(self, seconds: float) -> None:
        self._engine.catch_up(seconds)

    def scrub(self, paths: Iterable[str]) -> None:
        """Leave no trace of removed text, also in the index that SoulAgent keeps of any of `paths`."""
        self._index.scrub()
        for file in {absolute(self._index.root / path) for path in paths}:
            with contextlib.closing(Index(file.parent, self._index.cache, file.name)) as alone:
                if alone.stored():
                    alone.scrub()

    def close(self) -> None:
        self._engine.close()

    def _memory_files(self, projects: tuple[str, ...] | None) -> list[str]:
        if self._index.only:
            return [self._index.only]
        return list(dict.fromkeys(map(layout.memory_path, projects or ("",))))

    def _written(self, file: Path) -> None:
        path = os.fspath(file)[len(os.fspath(self._index.root).rstrip(os.sep)) + 1 :].replace(os.sep, "/")
        if (self._index.only or layout.is_markdown(path)) and not any(map(layout.is_skipped, path.split("/"))):
            self._engine.changed({path})


def _head(db: Connection, entry_id: str, project: str) -> int:
    if head := lookup.head_of(db, entry_id, project):
        return head
    raise NotFound(f"No memory has the id {entry_id[:64]!r}. Use recall to find its id.")
