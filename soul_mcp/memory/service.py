"""The memory of a home's project, or of one file."""

import contextlib
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import SoulError
from soul_mcp.memory import requests
from soul_mcp.memory.about import About, asks_about_person
from soul_mcp.memory.agenda import Agenda
from soul_mcp.memory.forgetting import Forgetting, Outcome
from soul_mcp.memory.lineage import with_earlier_versions
from soul_mcp.memory.outside import Outside
from soul_mcp.memory.place import Place, covered_projects, other_projects
from soul_mcp.memory.profile import PROFILE_CHARS, Profile, without_taken_out
from soul_mcp.memory.record import Record
from soul_mcp.memory.requests import clean_tags, id_list, require_text
from soul_mcp.memory.tidying import Tidying
from soul_mcp.memory.writing import Addition, Stored, Writing
from soul_mcp.search import Detail, Found, Hit, Kind, Listing, Page, Problem, Scope, Status, is_one_statement, kind_of
from soul_mcp.store import layout, privacy
from soul_mcp.store.dates import localize
from soul_mcp.store.home import companions
from soul_mcp.store.outside import REMOVED, RETURNED
from soul_mcp.store.secrets import masked

# Another project's hit is clearly better if its relevance is this much above that of the best one here.
_CLEARLY_BETTER = 0.1
_HITS_COMPARED = 5
# With a hit as relevant as this here, the other projects are not searched.
_HARD_TO_BETTER = 0.75
# A new entry is compared by its start. This is far more than that, so that the mask sees whole credentials.
_COMPARED_CHARS = 20_000


@dataclass(frozen=True)
class Remembered(Stored):
    """`similar` holds live entries that this one may repeat or contradict.

    `replaced` holds the entries that it took the place of, which include an earlier copy of the same text.
    `better_shared` says that it went to a project by default, though it is about the person.
    `in_profile` says of a replacement whether it is in the profile.
    """

    similar: list[Hit] = field(default_factory=list)
    replaced: list[Hit] = field(default_factory=list)
    better_shared: bool = False
    in_profile: bool | None = None


@dataclass(frozen=True)
class Recalled(Found):
    """`better_in` names a project that was not searched and holds a clearly better hit."""

    better_in: str = ""


class Memory:
    """Blocking and thread-safe. `file` is where this project's entries go.

    Where a method takes `project`, that is a project's name, "*" for all, or "" for the shared files alone.
    """

    def __init__(self, place: Place) -> None:
        self._place, self._search = place, place.search
        self.writing = Writing(place)
        self.forgetting = Forgetting(place)
        self.outside = Outside(place, self.forgetting)
        self.record = Record(place)
        self.agenda = Agenda(place, self.record)
        self.tidying = Tidying(place, self.writing)
        self.file = place.writer.root / place.own_path
        self.about = About(place, self.tidying, self.record)

    @classmethod
    def of_file(cls, path: Path) -> "Memory":
        return cls(Place.of_file(path))

    @property
    def read_only(self) -> bool:
        return self._place.writer.read_only

    def sync_conflicts(self) -> list[Problem]:
        return self._search.sync_conflicts(self._place.projects)

    def identity_files(self, soul: Path) -> list[Path]:
        """`soul` and the files that load beside it, unless they are private. A memory of one file has only `soul`."""
        home = self._place.home
        if not home:
            return [soul]
        own = [] if privacy.is_private(home.root, home.relative(soul)) else [soul]
        return own + [home.root / path for path in companions(home.root).values()]

    def remember(
        self,
        text: str,
        when: datetime | None = None,
        tags: Sequence[str] = (),
        replaces: str | Sequence[str] | None = None,
        shared: bool | None = None,
        always: bool | None = None,
        origin: str = "",
        open: bool | None = None,
        due: date | None = None,
        until: date | None = None,
    ) -> Remembered:
        replaced = id_list("replaces", replaces) if replaces else []
        require_text("text", text, limits.TEXT_CHARS)
        # A turn of talk is no fact, and is compared with nothing.
        compared = "" if origin else masked(text[:_COMPARED_CHARS])
        if compared:
            # The model reads it while the entry is being written.
            self._search.prepare_similar(compared)
        stored = self.writing.add(
            Addition(text, when, tags, replaced, shared, always, origin, open=open, due=due, until=until)
        )
        similar = self._similar(stored) if compared and not stored.duplicate else []
        by_default = shared is None and bool(layout.split_project(stored.path)[0])
        return Remembered(
            **vars(stored),
            similar=similar,
            replaced=self._replaced_by(stored) if replaced else [],
            better_shared=by_default and is_one_statement(compared) and kind_of(compared) >= Kind.IDENTITY,
            in_profile=self._is_in_profile(stored) if replaced else None,
        )

    def _replaced_by(self, stored: Stored) -> list[Hit]:
        # The entry is stored by now, so a fault of the index must not make the call fail.
        with contextlib.suppress(SoulError):
            return self._search.get(stored.id, layout.split_project(stored.path)[0]).replaces
        return []

    def _is_in_profile(self, stored: Stored) -> bool | None:
        with contextlib.suppress(SoulError):
            return stored.id in self.about.profile_of(("", layout.split_project(stored.path)[0])).belonging
        return None

    def _similar(self, stored: Stored) -> list[Hit]:
        """Only entries that are seen beside the new one count: two projects may each have their own database."""
        project = layout.split_project(stored.path)[0] or self._place.project
        with contextlib.suppress(SoulError):
            return self._search.similar(stored.id, ("", project) if project else None)
        return []

    def recall(
        self,
        query: str,
        limit: int | None = requests.DEFAULT_HITS,
        since: datetime | None = None,
        until: datetime | None = None,
        tags: Sequence[str] = (),
        project: str | None = None,
        also: Sequence[str] = (),
        unasked: bool = False,
        via: str = "",
        sources: Sequence[str] = (),
        without_conversation: str = "",
        offset: int = 0,
        all: bool = False,
    ) -> Recalled:
        """`also` holds other phrasings. `unasked` gives only what clearly bears on the query, from here alone.

        `Page` explains `limit`, `offset` and `all`.
        """
        require_text("query", query, limits.QUERY_CHARS)
        requests.check_phrasings("also", also)
        if limit is not None:
            requests.check_count("limit", limit, most=limits.HITS)
        requests.check_count("offset", offset, least=0)
        query, also = masked(query), [masked(phrasing) for phrasing in also]
        scope = self.scope(project, since, until, tags, via=via, sources=sources, query=" ".join([query, *also]))
        scope = replace(scope, without_conversation=without_conversation)
        if unasked and project is None:
            scope = replace(scope, projects=self._place.projects)
        self._before_reading()
        page = Page(limit, offset, all)
        if not unasked and asks_about_person(query):
            found = self._search.find(query, scope, limits.HITS, also=also)
            return Recalled(**vars(_page_of(found, self._about_person(scope, found.hits), page)))
        found = self._search.find(query, scope, page, unasked, also)
        if unasked:
            return Recalled(**vars(replace(found, hits=self.record.quotable(_unexpired(found.hits)))))
        found = replace(found, hits=[with_earlier_versions(self._search, hit) for hit in found.hits])
        if offset or any(hit.relevance >= _HARD_TO_BETTER for hit in found.hits):
            return Recalled(**vars(found))
        better_in = self._project_with_better_hit(query, also, scope) if project is None else ""
        return Recalled(**vars(found), better_in=better_in)

    def _about_person(self, scope: Scope, hits: list[Hit]) -> list[Hit]:
        """The answer to "What do you know about me?", which names nothing to search for: the profile, then the rest."""
        unfiltered = scope == Scope(scope.projects)
        profile = self.about.profile_of(scope.projects) if unfiltered else Profile()
        newest = self._search.list(replace(scope, sources=scope.sources or ("memory", "learned")), limits.HITS).entries
        answer: dict[str, Hit] = {}
        for hit in (*profile.entries, *(hit for hit in hits if not hit.weak), *newest, *hits):
            answer.setdefault(hit.id, hit)
        return [hit for hit in answer.values() if hit.id not in profile.repeats]

    def _project_with_better_hit(self, query: str, also: Sequence[str], scope: Scope) -> str:
        searched = scope.projects
        if searched is None or set(other_projects(self._place)) <= set(searched):
            return ""
        hits = self._search.find(query, replace(scope, projects=None), _HITS_COMPARED, False, also).hits
        best_here = max((hit.relevance for hit in hits if hit.project in searched), default=0)
        better = (hit for hit in hits if not hit.weak and hit.relevance > best_here + _CLEARLY_BETTER)
        return next((hit.project for hit in better if hit.project not in searched), "")

    def scope(
        self,
        project: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        tags: Sequence[str] = (),
        always: bool | None = None,
        via: str = "",
        sources: Sequence[str] = (),
        query: str = "",
    ) -> Scope:
        """Where to look, with the filters checked. A `query` adds the projects that it names."""
        since, until = (when and localize(when) for when in (since, until))
        requests.check_period(since, until)
        tags = clean_tags(tags)
        projects = covered_projects(self._place, project, query)
        return Scope(projects, since, until, tags, always=always, via=via, sources=tuple(sources))

    def profile(self, budget: int = PROFILE_CHARS) -> Profile:
        self._before_reading()
        return self.about.profile(budget)

    def recent(self, limit: int) -> list[Hit]:
        """Live entries of this project and the shared files, newest first, less those taken out of the profile."""
        self._before_reading()
        hits = self.record.quotable(_unexpired(self._search.recent(self._place.projects, limit)))
        return list(filter(None, map(without_taken_out, hits)))

    def was_written_since(self, when: datetime) -> bool:
        """Whether this project's file changed after `when`. Its entries' dates may be earlier than their storing."""
        with contextlib.suppress(OSError):
            return self.file.stat().st_mtime > when.timestamp()
        return False

    def forget(self, ids: Sequence[str], revert: bool = False) -> Outcome:
        """The code of the problem `entries_returned` stands for all of its entries."""
        return self.outside.reverse(RETURNED) if list(ids) == [RETURNED] else self.forgetting.forget(ids, revert)

    def restore(self, ids: Sequence[str]) -> Outcome:
        """The code of the problem `entries_removed` stands for all of its entries."""
        return self.outside.reverse(REMOVED) if list(ids) == [REMOVED] else self.forgetting.restore(ids)

    def get(self, entry_id: str) -> Detail:
        return self._place.get(entry_id)

    def around(self, entry_id: str, count: int) -> list[Hit]:
        """The entry with up to `count` turns on each side, in order, from its own conversation only."""
        requests.check_count("around", count, least=0, most=requests.MOST_AROUND)
        self._place.get(entry_id)
        return self._search.around(entry_id, count, self._place.project)

    def past_selves(self, query: str, limit: int) -> list[str]:
        """Paths of this project's molts: the most relevant, then the newest."""
        scope = Scope((self._place.project,), journal_only=True)
        query = masked(query.strip()[: limits.QUERY_CHARS])
        hits = self._search.find(query, scope, limit).hits if query and limit else []
        hits += self._search.recent_molts(self._place.project, limit)
        return list(dict.fromkeys(hit.path for hit in hits))[:limit]

    def _before_reading(self) -> None:
        self._place.recover()
        self.record.expire()

    def status(self) -> Status:
        return self._search.status(self._place.projects)

    def catch_up(self, seconds: float | None = None) -> None:
        """Index and embed what waits, for at most `seconds`."""
        self._search.catch_up(math.inf if seconds is None else seconds)

    def close(self) -> None:
        self._search.close()

    # This comes last, since below it the name `list` would mean this method in annotations.
    def list(
        self,
        since: datetime | None = None,
        until: datetime | None = None,
        tags: Sequence[str] = (),
        project: str | None = None,
        always: bool | None = None,
        via: str = "",
        sources: Sequence[str] = (),
        limit: int = requests.DEFAULT_LISTED,
        offset: int = 0,
        open: bool | None = None,
    ) -> Listing:
        """Live entries, newest first, with no query. `always` says whether they are in the profile."""
        requests.check_count("limit", limit, most=requests.MOST_LISTED)
        requests.check_count("offset", offset, least=0)
        scope = self.scope(project, since, until, tags, always or None, via, sources)
        self._before_reading()
        if always is None:
            return self._search.list(scope, limit, offset, open)
        belonging = self.about.profile_of(scope.projects, sys.maxsize).belonging
        ids = (
            self._search.ids(scope)
            if open is None
            else [hit.id for hit in self._search.list(scope, sys.maxsize, 0, open).entries]
        )
        ids = [one for one in ids if (one in belonging) is always]
        return Listing(self._search.get_many(ids[offset : offset + limit], self._place.project), len(ids))


def _page_of(found: Found, hits: list[Hit], page: Page) -> Found:
    """A page of `hits` in the place of those that were found."""
    if page.all:
        hits = sorted((hit for hit in hits if not hit.weak), key=lambda hit: hit.when.timestamp() if hit.when else 0)
    end = page.offset + (page.limit or (len(hits) if page.all else requests.DEFAULT_HITS))
    is_clear = [not hit.weak for hit in hits]
    return replace(found, hits=hits[page.offset : end], total=sum(is_clear), more=sum(is_clear[end:]), is_cut=False)


def _unexpired(hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if not hit.is_expired]
