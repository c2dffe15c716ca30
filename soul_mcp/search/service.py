"""Everything that the rest of the program may ask of the index."""

import builtins
import contextlib
import logging
import math
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any, TypeVar

from soul_mcp import limits
from soul_mcp.config import Config, absolute, cache_folder, embedding_model, multilingual_model
from soul_mcp.exceptions import InvalidArgument, NotFound
from soul_mcp.search.index import cache, database, details, lookup, postings, schema, updates
from soul_mcp.search.index.cache import IndexFiles
from soul_mcp.search.index.database import Database
from soul_mcp.search.index.files import Index
from soul_mcp.search.judges import telling
from soul_mcp.search.model_choice import ModelChoice
from soul_mcp.search.results import SOURCES, Detail, Facets, Found, Hit, Listing, Page, Problem, Scope, Similar, Status
from soul_mcp.search.text import passages, words
from soul_mcp.search.upkeep import Upkeep
from soul_mcp.store import disk
from soul_mcp.store.entries import Entry
from soul_mcp.store.writer import Appended, Writer

if TYPE_CHECKING:
    from soul_mcp.search.index.snapshot import Snapshot

T = TypeVar("T")

# How long a call waits for a first indexing before it answers from what there is.
_WAIT_SECONDS = 20.0
_WAKE_SECONDS = 5.0
_UNASKED_SECONDS = 2.0
_REMEMBER_SECONDS = 0.3
_MOST_SIMILAR = 3
# Up to this size, indexing a file that changed is quicker than searching its bytes at every remember.
_SMALL_FILE_BYTES = limits.MIB
_NOT_RECORDED = tuple(source for source in SOURCES if source not in ("record", "capture"))

_log = logging.getLogger(__name__)


class Search:
    """Blocking and thread-safe. Every answer is from the files as they are now.

    `projects` are names, among which "" stands for the shared files. None means all.
    """

    def __init__(self, files: IndexFiles, writer: Writer, models: ModelChoice, background: bool, watch: bool) -> None:
        self._index, self._models = Index(files, writer), models
        self._upkeep = Upkeep(self._index, models, background, watch)
        self._last_gave_up = -math.inf
        # What `_read_compared` has read, and the state of the index that it holds for.
        self._kept: tuple[object, dict[Hashable, Any]] = None, {}

    @classmethod
    def of_home(cls, config: Config, writer: Writer, background: bool) -> "Search":
        files = IndexFiles(config.cache, config.home)
        models = ModelChoice(files, config.embedding_model, config.multilingual_model)
        return cls(files, writer, models, background, watch=background)

    @classmethod
    def of_file(cls, path: Path, writer: Writer) -> "Search":
        files = IndexFiles(cache_folder(), path.parent, only=path.name)
        models = ModelChoice(files, embedding_model(), multilingual_model())
        return cls(files, writer, models, background=True, watch=False)

    def find(
        self, query: str, scope: Scope, page: Page | int, unasked: bool = False, also: Sequence[str] = ()
    ) -> Found:
        """A page of a query's hits, or so many of the first. With `unasked`, only those that surely bear on it."""
        from soul_mcp.search import finding
        from soul_mcp.search.index.snapshot import snapshot
        from soul_mcp.search.rank import Query

        seconds = _UNASKED_SECONDS if unasked else _WAIT_SECONDS
        asked = page if isinstance(page, Page) else Page(page, is_counted=False)
        _check(scope)

        def search(db: Database) -> tuple[Found, bool]:
            complete, embedder = self._upkeep.before_search(db, scope.projects, seconds, unasked)
            embedder = embedder if embedder and embedder.can_read(query) else None
            # The query is embedded before the index is held, so that other threads can read meanwhile.
            read = Query(query, also, embedder)
            with snapshot(db, embedder) as now:
                found = finding.find(now, read, scope, asked, unasked)
                problems = self._index.problems(now.db, scope.projects)
                found = replace(found, complete=complete and found.complete, problems=problems)
                # The watcher may not yet have told that a hit's file was edited, deleted or made private.
                paths = {shown.path for hit in found.hits for shown in (hit, *hit.then)}
                return found, complete and self._index.mark_if_behind(now.db, paths)

        def work(db: Database) -> Found:
            found, is_behind = search(db)
            return search(db)[0] if is_behind else found

        with self._upkeep.call():
            self._models.note_question(query)
            return self._index.using(work)

    def ids(self, scope: Scope) -> list[str]:
        """The ids of all that `list` would give, in its order."""
        from soul_mcp.search.index import listing

        def read(now: "Snapshot") -> list[str]:
            return lookup.entry_ids(now.db, listing.newest(now.view, listing.live_entries(now.view, scope)))

        return self._read_arrays(read, scope)

    def facets(self, scope: Scope) -> Facets:
        """Counts of all that `list` would give."""
        from soul_mcp.search.index import listing

        return self._read_arrays(lambda now: listing.facets(now.view, scope), scope)

    def recent(
        self,
        projects: tuple[str, ...] | None,
        limit: int,
        sources: Sequence[str] = _NOT_RECORDED,
        with_unattended: bool = False,
    ) -> list[Hit]:
        """The newest live entries up to now. Unlike `list`, this loads no arrays."""

        def read(db: Connection) -> list[Hit]:
            numbers = [*map(SOURCES.index, sources)]
            return lookup.hits(db, lookup.timeline(db, projects, numbers, limit, with_unattended=with_unattended))

        return self._read(read, projects, self._seconds_for_wake())

    def agenda(self, seconds: float | None = None) -> list[Hit]:
        """The open entries and the events of all projects. This loads no arrays."""
        wait = self._seconds_for_wake() if seconds is None else seconds
        return self._read(lambda db: lookup.hits(db, lookup.on_agenda(db)), None, wait)

    def sharing_words(self, text: str, limit: int) -> list[Hit]:
        """What has the most and the rarest of a text's words, in any project. This loads no arrays and no model."""

        def read(db: Connection) -> list[Hit]:
            return lookup.hits(db, updates.sharing_words(db, text)[:limit])

        return self._read_compared(read, None, ("sharing", text, limit))

    def replaced_since(self, moment: float) -> list[tuple[Hit, Hit]]:
        """Entries with their replacements. Call it after another read, as it does not look at the files again."""

        def work(db: Database) -> list[tuple[Hit, Hit]]:
            with db.read() as connection:
                return lookup.replaced_since(connection, moment)

        return self._index.using(work)

    def telling_turns(self, since: datetime, limit: int | None = None) -> list[str]:
        """The ids of the kept and recorded turns of all projects that seem to tell something, newest first."""
        return self._read(lambda db: lookup.telling_turns(db, since.timestamp(), limit), None, self._seconds_for_wake())

    def clearly_tells(self, prompt: str) -> bool:
        """For a prompt that is not stored yet. It waits for no model, and reuses the vector of a search for it."""
        embedder = self._models.loaded()

        def chance(text: str) -> float:
            if embedder and embedder.can_read(text):
                return telling.chance(text, embedder.embed_query(text).whole, embedder.family)
            return telling.chance(text)

        # The whole and its likeliest clause count alike, so the clause is embedded only if it could make up the rest.
        missing = 2 * telling.CLEARLY_TELLS - chance(prompt)
        return missing <= 1 and chance(telling.likeliest_clause(prompt)) >= missing

    def recent_molts(self, project: str, limit: int) -> list[Hit]:
        return self._read(lambda db: lookup.hits(db, lookup.timeline(db, (project,), [schema.JOURNAL], limit)))

    def profile_candidates(self, projects: tuple[str, ...] | None, limit: int) -> list[Hit]:
        """Whole live entries that have a weight, heaviest first and then newest. This loads no arrays.

        Each comes with the newest fact or turn that surely updates it.
        """

        def read(db: Connection) -> list[Hit]:
            heads = lookup.by_weight(db, projects, limit)
            newer = updates.surely_later(db, projects, heads)
            later = dict(zip(newer, lookup.hits(db, [*newer.values()]), strict=True))
            hits = zip(heads, lookup.hits(db, heads, whole=True), strict=True)
            return [replace(hit, later=later[head]) if head in later else hit for head, hit in hits]

        return self._read_compared(read, projects, ("profile", limit))

    def get(self, entry_id: str, project: str) -> Detail:
        """Of several copies, that of `project` is preferred. Raises NotFound."""
        return self._read(lambda db: details.detail_of(db, entry_id, project), ("", project))

    def get_many(self, ids: Iterable[str], project: str = "") -> list[Hit]:
        """Whole, in the order asked, and also if they were replaced. Unknown ids are left out."""
        asked = tuple(ids)
        return self._read(
            lambda db: lookup.hits(db, lookup.preferred_heads(db, asked, project), whole=True), ("", project)
        )

    def around(self, entry_id: str, count: int, project: str = "") -> list[Hit]:
        """The entry between up to `count` turns of its conversation on each side, whole. Raises NotFound."""

        def read(db: Connection) -> list[Hit]:
            head = details.head_of(db, entry_id, project)
            before, after = details.neighbours(db, head, count) or ([], [])
            return lookup.hits(db, [*before, head, *after], whole=True)

        return self._read(read, ("", project))

    def prepare_similar(self, text: str) -> None:
        """Call this before storing a text that `similar` will be asked about, so it is embedded meanwhile."""
        if embedder := self._models.loaded():
            embedder.interrupt()
            # Where a passage ends depends on only a few characters after it, so the rest need not be cut.
            embedder.begin(passages.cut(text[: 2 * passages.PASSAGE_CHARS])[0])

    def similar(self, entry_id: str, projects: tuple[str, ...] | None) -> list[Hit]:
        """The few facts that an entry may repeat or contradict. This waits for neither a model nor a first indexing."""

        def work(db: Database) -> list[Hit]:
            # Only the memory files are refreshed. Without a watcher, a full refresh would walk the whole home.
            files = self._index.memory_files(projects)
            if not self._index.sync_files(db, files, _REMEMBER_SECONDS) or not self._index.post(db, _REMEMBER_SECONDS):
                self._upkeep.wake()
                return []
            with db.read() as connection:
                heads = lookup.preferred_heads(connection, [entry_id], projects[-1] if projects else "")
            for head in heads:
                updates.compare_new(db, self._models.loaded(), head)
            with db.read() as connection:
                pairs = sorted(updates.among_facts(connection, projects, heads), key=lambda pair: -pair.chance)
                others = [pair.new if pair.old in heads else pair.old for pair in pairs]
                return lookup.hits(connection, others[:_MOST_SIMILAR])

        with self._upkeep.call():
            return self._index.using(work)

    def similar_pairs(
        self, projects: tuple[str, ...] | None, limit: int, outdating: float | None = None
    ) -> list[Similar]:
        """The live facts that seem to repeat or update another, the newest first. This loads no arrays.

        With `outdating`, only those that update another with at least that chance.
        """

        def read(db: Connection) -> list[Similar]:
            pairs = updates.among_facts(db, projects, outdating=outdating, limit=limit)
            olds, news = lookup.hits(db, [pair.old for pair in pairs]), lookup.hits(db, [pair.new for pair in pairs])
            return [Similar(old, new, *pair[2:]) for old, new, pair in zip(olds, news, pairs, strict=True)]

        return self._read_compared(read, projects, ("pairs", limit, outdating))

    def completions(self, typed: str) -> list[str]:
        """Terms that a half-typed word may be on its way to."""
        start = "".join(words.split(typed)).casefold()
        return self._read(lambda db: postings.completions(db, start), seconds=0) if start else []

    def sync_conflicts(self, projects: tuple[str, ...] | None) -> list[Problem]:
        return self._read(lambda db: lookup.sync_conflicts(db, projects), projects, self._seconds_for_wake())

    def status(self, projects: tuple[str, ...] | None) -> Status:
        from soul_mcp.search.index import listing

        def read(now: "Snapshot") -> tuple[int, int, list[Problem]]:
            problems = self._index.problems(now.db, projects) + lookup.second_copies(now.db, projects)
            problems += lookup.sync_conflicts(now.db, projects)
            return *listing.counts(now.view, projects), problems

        entries, notes, problems = self._read_arrays(read, Scope(projects))
        return Status(
            entries=entries,
            notes=notes,
            mode="hybrid" if self._models.loaded() else "lexical",
            index_ready=self.is_ready(),
            model_problem=self._models.problem(),
            problems=problems + self._index.linked_folders(projects),
            index_path=self._index.files.database,
            model=self._models.name(),
            model_reason=self._models.explanation(),
        )

    def is_ready(self) -> bool:
        """Whether every file is indexed, and embedded if there is a model."""
        return self._index.using(self._upkeep.is_ready)

    def indexed(self) -> bool:
        """False while a large home is first being read, when counting its entries would wait for that."""
        return self._index.using(lambda db: self._upkeep.freshen(db, (), _UNASKED_SECONDS / 2))

    def possible_duplicates(self, path: str, entry: Entry) -> list[Hit] | None:
        """The live entries of that file with the day and the words of `entry`. None if the index is behind the file."""
        index = self._index

        def look(db: Database) -> list[Hit] | None:
            with db.read() as connection:
                if not index.is_current(connection, path):
                    return None
                alike = lookup.hits(connection, lookup.starting_alike(connection, path, entry), whole=True)
            return [hit for hit in alike if words.same_words(hit.text, entry.text)]

        def work(db: Database) -> list[Hit] | None:
            if (found := look(db)) is not None:
                return found
            if disk.size_in(disk.signature_of(index.root / path)) <= _SMALL_FILE_BYTES:
                index.sync_files(db, [path], _REMEMBER_SECONDS)
            else:
                index.extend(db, path)
            return look(db)

        with self._upkeep.call():
            return index.using(work)

    def appended(self, path: str, appended: Appended) -> None:
        """Take in an entry that was just appended, which spares reading its file. Call it under the file's lock."""
        with self._upkeep.call():
            try:
                self._index.using(lambda db: self._index.take_in(db, path, appended))
            # The entry is on disk. Whatever the index makes of it, the write must not be reported as failed.
            except Exception:
                _log.exception("Could not index a new entry of %s. It is indexed before the next search.", path)
            self._upkeep.wake()

    def catch_up(self, seconds: float) -> None:
        """Index, download and embed all that is left, for at most this long."""
        self._index.using(lambda db: self._upkeep.catch_up(db, seconds))

    def scrub(self, paths: Iterable[str] = ()) -> None:
        """Leave no trace of removed text in any index that covers a file of this home.

        `paths` are the files that it was removed from. One that is a link may be indexed where it leads.
        """
        self._index.scrub()
        own = self._index.files
        places = {own.root / own.only, *(absolute(own.root / path) for path in paths)}
        for other in cache.labelled(own.cache):
            covered = other.root / other.only
            overlaps = any(place.is_relative_to(covered) or covered.is_relative_to(place) for place in places)
            if overlaps and other.key != own.key:
                with contextlib.closing(Index(other)) as index:
                    index.scrub()

    def close(self) -> None:
        self._upkeep.close()

    # This comes after the other public methods, since it hides the built-in `list` from the annotations below it.
    def list(self, scope: Scope, limit: int, offset: int = 0, open: bool | None = None) -> Listing:
        """Live entries, newest first. Entries dated in the future are left out unless the scope's dates reach them."""
        from soul_mcp.search.index import listing

        def read(now: "Snapshot") -> Listing:
            if open is None:
                heads, total = listing.page(now.view, scope, limit, offset)
            else:
                heads, total = listing.page_by_state(now, scope, open, limit, offset)
            replaced, count = listing.replaced(now.view, scope)
            return Listing(lookup.hits(now.db, heads), total, count, lookup.hits(now.db, replaced))

        return self._read_arrays(read, scope)

    def _read(
        self,
        read: Callable[[Connection], T],
        projects: tuple[str, ...] | None = None,
        seconds: float = _WAIT_SECONDS,
        compared: bool = False,
    ) -> T:
        """Do `read` on fresh rows. With `compared`, it also needs to know which entries update which."""

        def work(db: Database) -> T:
            complete = self._upkeep.freshen(db, projects, seconds)
            if not complete and seconds:
                self._last_gave_up = time.monotonic()
            if complete and compared:
                self._upkeep.compare_for_call(db, self._models.loaded())
            with db.read() as connection:
                try:
                    return read(connection)
                except NotFound:
                    if complete:
                        raise
                    raise database.busy() from None

        with self._upkeep.call():
            return self._index.using(work)

    def _read_compared(
        self, read: "Callable[[Connection], builtins.list[T]]", projects: tuple[str, ...] | None, key: Hashable
    ) -> "builtins.list[T]":
        """A read for a wake that needs the pairs of updates. It is repeated only after the index has changed."""

        def read_once(db: Connection) -> "builtins.list[T]":
            state = db, db.execute("SELECT changes FROM state").fetchone(), lookup.present()
            if self._kept[0] != state:
                self._kept = state, {}
            if (key, projects) not in (kept := self._kept[1]):
                kept[key, projects] = read(db)
            return [*kept[key, projects]]

        return self._read(read_once, projects, self._seconds_for_wake(), compared=True)

    def _seconds_for_wake(self) -> float:
        """A wake reads several times. Once one read has waited in vain for a first indexing, the next ones do not."""
        return 0 if time.monotonic() - self._last_gave_up < _WAKE_SECONDS else _WAKE_SECONDS

    def _read_arrays(self, read: "Callable[[Snapshot], T]", scope: Scope) -> T:
        from soul_mcp.search.index.snapshot import snapshot

        def work(db: Database) -> T:
            self._upkeep.freshen(db, scope.projects, _WAIT_SECONDS)
            with snapshot(db) as now:
                return read(now)

        _check(scope)
        with self._upkeep.call():
            return self._index.using(work)


def _check(scope: Scope) -> None:
    if unknown := [source for source in scope.sources if source not in SOURCES]:
        raise InvalidArgument(f"There is no source {unknown[0][:40]!r}. Give one of: {', '.join(SOURCES)}.")
