"""The memory of a home, or of one file."""

import contextlib
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from soul_mcp import config as settings
from soul_mcp import limits
from soul_mcp.exceptions import Conflict, InvalidArgument, NotAllowed, NotFound, SoulError
from soul_mcp.memory import duplicates, forgetting
from soul_mcp.search.engine import Engine
from soul_mcp.search.index import lookup
from soul_mcp.search.index.files import Index
from soul_mcp.search.results import Found, Hit, Mode, Problem, Scope
from soul_mcp.search.text import passages
from soul_mcp.store import entries, layout
from soul_mcp.store.entries import Entry
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import mask, masked
from soul_mcp.store.text import is_unicode, storage_errors
from soul_mcp.store.writer import Writer

T = TypeVar("T")


@dataclass(frozen=True)
class Stored:
    id: str
    path: str
    duplicate: bool = False
    secrets_masked: int = 0


@dataclass(frozen=True)
class Detail:
    hit: Hit
    before: Hit | None
    after: Hit | None
    replaces: list[Hit]
    replaced_by: str | None


@dataclass(frozen=True)
class Status:
    entries: int
    notes: int
    mode: Mode
    index_ready: bool
    model_problem: str | None
    problems: list[Problem]
    index_path: Path


def require_text(field: str, text: str, limit: int) -> None:
    if not isinstance(text, str) or not text.strip():
        raise InvalidArgument(f"{field} is blank or not text. Give some text.")
    limits.check(field, len(text), limit)
    if not is_unicode(text):
        raise InvalidArgument(f"{field} holds half of a surrogate pair. Send valid Unicode.")


class Memory:
    """Blocking and thread-safe. `file` is where this project's entries go."""

    def __init__(self, writer: Writer, engine: Engine, home: Home | None) -> None:
        self._writer, self._engine, self._index, self._home = writer, engine, engine.index, home
        self._project = home.project_name if home else ""
        self._projects = tuple(dict.fromkeys(("", self._project)))
        self._shared = engine.index.only or layout.MEMORY
        self._own = self._file_of(self._project)
        self._files = list(dict.fromkeys((self._shared, self._own)))
        self.file = writer.root / self._own
        self._settled = False
        writer.listeners.append(self._written)

    @classmethod
    def of_home(cls, home: Home, config: settings.Config, background: bool = False) -> "Memory":
        """With `background`, threads watch the folder and embed, from first use."""
        return cls(home.writer, Engine.of_home(config, background), home)

    @classmethod
    def of_file(cls, path: Path) -> "Memory":
        path = settings.absolute(path)
        index = Index(path.parent, settings.cache_folder(), only=path.name)
        return cls(Writer(path.parent), Engine(index, settings.embedding_model(), background=True, watch=False), None)

    def require_writable(self) -> None:
        self._writer.require_writable()

    def remember(
        self,
        text: str,
        when: datetime | None = None,
        tags: Sequence[str] = (),
        replaces: str | None = None,
        shared: bool | None = None,
        origin: str = "",
    ) -> Stored:
        """Unless `shared` says where, a replacement goes where the entry that it replaces is seen."""
        require_text("text", text, limits.TEXT_CHARS)
        self.require_writable()
        text, secrets = mask(text)
        when = entries.localize(when or datetime.now()).replace(second=0, microsecond=0)
        entry = Entry(entries.new_id(), text, when, _tags(tags), (replaces,) if replaces else (), origin)
        path = self._shared if shared else self._own
        if replaces and shared is None:
            path = self._file_of(layout.split_project(self._entry(replaces, "replaces").hit.path)[0])
        file = self.file if path == self._own else self._writer.root / path
        with self._writer.lock(file):
            twins = [] if replaces else duplicates.candidates(self._index, path, entry)
            if twin := self._heir(replaces, entry) if replaces else duplicates.twin(file, entry, twins):
                return Stored(twin, path, True, secrets)
            block = entries.render(entry, text.count("\n") >= 3 and layout.is_under_git(self._writer.root))
            if twins is None:
                self._writer.append(file, block)
            else:
                self._index.append(path, lambda: self._writer.append(file, block))
            if self._home:
                self._writer.history.note(path, entry.id, block)
        return Stored(entry.id, path, False, secrets)

    def _file_of(self, project: str) -> str:
        return f"projects/{project}/{layout.MEMORY}" if project else self._shared

    def _heir(self, replaces: str, entry: Entry) -> str | None:
        """The id of an entry that has made this very replacement already."""
        if not (heir := self._entry(replaces, "replaces").replaced_by):
            return None
        made = self.get(heir)
        if made.hit.text != entry.text:
            raise Conflict(
                f"replaces: {replaces} was already replaced by {heir}. Get that one, and replace it instead."
            )
        if later := made.replaced_by:
            raise Conflict(f"replaces: {replaces} is out of date; {later} came after it. Replace that one instead.")
        return heir

    def recall(
        self,
        query: str,
        limit: int = 10,
        since: datetime | None = None,
        until: datetime | None = None,
        tags: Sequence[str] = (),
        project: str | None = None,
        strict: bool = False,
    ) -> Found:
        """With `strict`, only what clearly bears on the query."""
        require_text("query", query, limits.QUERY_CHARS)
        if not 1 <= limit <= limits.HITS:
            raise InvalidArgument(f"limit is {limit}. Give a number from 1 to {limits.HITS}.")
        since, until = (when and entries.localize(when) for when in (since, until))
        if since and until and since > until:
            raise InvalidArgument("since is after until, so nothing can match. Swap them.")
        scope = Scope(self._named(project), since, until, _tags(tags))
        self._settle()
        return self._engine.search(masked(query), scope, limit, strict, self._files)

    def _named(self, project: str | None) -> tuple[str, ...] | None:
        if project == "*":
            return None
        if project is None or project == self._project:
            return self._projects
        names = self._home.projects() if self._home else []
        matching = [name for name in names if project.casefold() in (name, name.rpartition("-")[0])]
        if len(matching) != 1:
            known = ", ".join((matching or names)[:50]) or "none yet"
            raise NotFound(f"project {project[:100]!r} names no single project. Give * or one of: {known}.")
        return "", matching[0]

    def recent(self, limit: int, before: str | None = None) -> list[Hit]:
        """Live entries, newest first, from the one after `before`."""

        def read(db: Connection) -> list[Hit]:
            start = self._head(db, before) if before else None
            return lookup.hits(db, lookup.timeline(db, self._projects, limit, start))

        self._settle()
        return self._engine.read(read, self._files, 5)

    def get(self, entry_id: str) -> Detail:
        def read(db: Connection) -> Detail:
            head = self._head(db, entry_id)
            hit = lookup.hits(db, [head], whole=True)[0]
            projects = tuple({layout.split_project(hit.path)[0] or self._project, ""})
            before, after = (
                next(iter(lookup.hits(db, lookup.timeline(db, projects, 1, head, later) if hit.when else [])), None)
                for later in (False, True)
            )
            olds = [lookup.head_of(db, old, self._project) for old in lookup.replaced_ids(db, head)]
            heirs = lookup.hits(db, lookup.successors(db, entry_id)[:1])
            replaced = lookup.hits(db, [old for old in olds if old])
            return Detail(hit, before, after, replaced, heirs[0].id if heirs else None)

        return self._read(read)

    def require_one_fact(self, entry_id: str, field: str) -> None:
        """A free-form list is one entry, so dropping it for the sake of one item would lose the others."""
        self.require_writable()
        hit = self._entry(entry_id, field).hit
        if hit.when is None and (count := entries.list_items(hit.text)) > 1:
            raise NotAllowed(
                f"{field} {entry_id} is a hand-written list of {count} items in {hit.path}, and all of them would go. "
                "Change or remove just the lines you mean, with the files tool's replace or in an editor."
            )

    def forget(self, entry_id: str) -> Hit:
        self.require_writable()
        hit = self._entry(entry_id, "id").hit
        heirs = self._read(lambda db: lookup.hits(db, lookup.successors(db, entry_id)))
        with storage_errors("write", self._writer.root / hit.path):
            forgetting.forget(self._writer, hit.path, entry_id, [(heir.path, heir.id) for heir in heirs])
        with contextlib.suppress(SoulError):
            self._read(lambda _: None)
        return hit

    def restore(self, entry_id: str) -> Hit:
        back = forgetting.restore(self._writer, entry_id)
        # From its lines: the index may be busy, and the entry is back regardless.
        entry = next(iter(entries.parse(back.block.encode())), Entry(entry_id, "", None))
        return Hit(entry_id, masked(entry.text), entry.when, back.path, tuple(map(masked, entry.tags)))

    def purge(self) -> int:
        """Erase every forgotten entry from history, logs and index."""
        self.require_writable()
        gone = self._writer.history.all_forgotten()
        if gone and self._home:
            forgetting.erase_copies(self._home, gone)
        self._index.scrub()
        for file in {settings.absolute(self._writer.root / entry.path) for entry in gone}:
            # SoulAgent keeps an index of the one file that it opens.
            with contextlib.closing(Index(file.parent, self._index.cache, file.name)) as alone:
                if alone.stored():
                    alone.scrub()
        self._writer.history.appended.clear()
        with storage_errors("purge", self._writer.history.folder):
            for entry in gone:
                self._writer.history.forgotten_file(entry.id).unlink(missing_ok=True)
        return len(gone)

    def past_selves(self, query: str, limit: int) -> list[str]:
        """Paths of this working directory's journal entries: the most relevant, then the newest."""
        scope, own = Scope((self._project,), journal_only=True), (self._project,)
        query = masked(query.strip()[: limits.QUERY_CHARS])
        hits = self._engine.search(query, scope, limit, False, self._files).hits if query and limit else []
        hits += self._read(lambda db: lookup.hits(db, lookup.timeline(db, own, limit, None, kind=passages.JOURNAL)))
        return list(dict.fromkeys(hit.path for hit in hits))[:limit]

    def days(self) -> dict[date, int]:
        counts = self._engine.survey(lambda searcher: searcher.days(self._projects), self._files)
        return {date.fromordinal(day): count for day, count in counts.items()}

    def status(self) -> Status:
        engine = self._engine
        count, notes = engine.survey(lambda searcher: searcher.counts(self._projects), self._files)
        problems = engine.read(lambda db: lookup.problems(db, self._projects), [], 0)
        ready = engine.ready()
        fault = engine.model.problem if engine.model else None
        return Status(count, notes, engine.mode, ready, fault, problems, self._index.path)

    def catch_up(self, seconds: float | None = None) -> None:
        self._engine.catch_up(math.inf if seconds is None else seconds)

    def close(self) -> None:
        self._engine.close()

    def _read(self, work: Callable[[Connection], T]) -> T:
        self._settle()
        return self._engine.read(work, self._files)

    def _settle(self) -> None:
        """Before the first read, so that half an entry left by a crash is not shown."""
        if not self._settled:
            self._settled = True
            for path in self._files:
                self._writer.settle(self._writer.root / path)

    def _head(self, db: Connection, entry_id: str) -> int:
        if head := lookup.head_of(db, entry_id, self._project):
            return head
        if self._writer.history.forgotten(entry_id):
            raise NotFound(f"The memory with the id {entry_id} is forgotten. Use restore to bring it back.")
        raise forgetting.unknown(entry_id)

    def _entry(self, entry_id: str, field: str) -> Detail:
        try:
            detail = self.get(entry_id)
        except NotFound as error:
            raise NotFound(f"{field}: {error}") from None
        if not self._index.holds_entries(detail.hit.path):
            raise NotAllowed(f"{field} {entry_id} is in the note {detail.hit.path}. Edit that with the files tool.")
        return detail

    def _written(self, file: Path) -> None:
        path = os.fspath(file)[len(os.fspath(self._writer.root).rstrip(os.sep)) + 1 :].replace(os.sep, "/")
        if (self._index.only or layout.is_markdown(path)) and not any(map(layout.is_skipped, path.split("/"))):
            self._engine.changed({path})


def _tags(tags: Sequence[str]) -> tuple[str, ...]:
    limits.check("tags", len(tags), limits.TAGS, "items")
    for tag in tags:
        require_text("A tag in tags", tag, limits.TAG_CHARS)
    return tuple(dict.fromkeys(masked(" ".join(tag.split())) for tag in tags))
