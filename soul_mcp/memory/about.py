"""What is known about the person: reading the profile, and putting rows into it or taking them out."""

import contextlib
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial

from soul_mcp.exceptions import NotFound
from soul_mcp.memory.place import Place, other_projects
from soul_mcp.memory.profile import PROFILE_CHARS, Profile, Row, make_profile, rows_of
from soul_mcp.memory.record import Record
from soul_mcp.memory.tidying import Tidying
from soul_mcp.memory.turns import may_hold_paste
from soul_mcp.search import FACTS, Hit, Kind, Scope, kind_in, with_line_mark
from soul_mcp.store import blocks, layout
from soul_mcp.store.entries import YES_OR_NO
from soul_mcp.store.home import companions

# Several times what a profile can hold, so that it is full even if many of them do not load.
_CANDIDATES = 400
# A general question about the person is short.
_QUESTION_CHARS = 80
# A question that has only these words, and "I", "me" or "user" among them, asks for all that is known of the person.
_GENERAL_WORDS = """
    what s whats who do does did have has is are am you i me my myself the user person about know known remember recall
    tell learned learnt stored saved got so far everything anything all things facts information info details personal
    profile preferences background identity memories memory on of and can could please summarize summarise describe
    show list give a summary already really actually now hey else
"""
_FOREIGN_QUESTION = (
    r"was wei(?:ß|ss)t du (?:alles )?über mich|wer bin ich|wat weet je (?:over|van) mij|qui[eé]n soy|sabes? sobre mim"
    r"|(?:sais-tu|tu sais|savez-vous) (?:de|sur) moi|qu[eé] (?:sabes|recuerdas) (?:de|sobre) m[ií]\b|cosa sai di me"
    r"|co o mnie wiesz|обо мне (?:знаешь|помнишь)|(?:знаешь|помнишь) обо мне|我是谁"
    r"|(?:了解|知道)(?:关于)?我(?:的)?(?:什么|多少|哪些)|私について(?:何|知)|나에 대해 (?:뭘|무엇)"
)


@dataclass(frozen=True)
class Standing:
    """The profile of each project, as its wake gives it. The project "" stands for conversations outside any."""

    profiles: dict[str, Profile]

    @cached_property
    def loads_in(self) -> dict[str, list[str]]:
        """For the key of each row that loads anywhere, the projects in which it does."""
        places: dict[str, list[str]] = {}
        for project, profile in self.profiles.items():
            for row in profile.rows:
                if not row.why_not:
                    places.setdefault(row.key, []).append(project)
        return places

    def rows(self, project: str | None = None) -> list[Row]:
        """The rows of one profile, or else of all. Then a row has a reason against it only if it loads nowhere."""
        found: dict[str, Row] = {}
        for profile in self.profiles.values() if project is None else [self.profiles[project]]:
            for row in profile.rows:
                if row.key not in found or not row.why_not:
                    found[row.key] = row
        return list(found.values())

    def lost_since(self, before: "Standing") -> list[Row]:
        """The rows that no longer load in some project, where no newer version or repeat of them loads instead."""
        lost: dict[str, Row] = {}
        for project, earlier in before.profiles.items():
            now = self.profiles.get(project, earlier)
            said = {key for row in now.rows if not row.why_not for key in (row.key, *row.hit.replaces)} | now.repeats
            lost |= {row.key: row for row in earlier.rows if not row.why_not and row.key not in said}
        return list(lost.values())


class About:
    def __init__(self, place: Place, tidying: Tidying, record: Record) -> None:
        self._place, self._search, self._tidying, self._record = place, place.search, tidying, record
        # The profile seldom changes between two wakes, and making it is most of a wake's work.
        self._last: dict[str, tuple[object, Profile]] = {}

    def profile(self, budget: int = PROFILE_CHARS, project: str | None = None) -> Profile:
        """What loads here or in `project`, in at most `budget` characters, with the rows that came near to it."""
        project = self._place.project if project is None else project
        inputs = self._candidates(project), budget, *self._identity_texts()
        if not (last := self._last.get(project)) or last[0] != (inputs, date.today()):
            last = self._last[project] = (inputs, date.today()), make_profile(*inputs)
        return last[1]

    def standing(self) -> Standing:
        self._place.recover()
        projects = dict.fromkeys([*self._place.projects, *other_projects(self._place)])
        return Standing({project: self.profile(project=project) for project in projects})

    def profile_of(self, projects: tuple[str, ...] | None, most: int = _CANDIDATES) -> Profile:
        """The profile of these projects, or of all, as it would be with room for `most` entries."""
        hits = self._with_fit_updates(self._search.profile_candidates(projects, most))
        return make_profile(hits, sys.maxsize, *self._identity_texts())

    def rows_for(self, ids: Sequence[str], known: Sequence[Row]) -> list[Row]:
        """The rows of these entries, in their order. An entry that has none among `known` came near to no profile."""
        near = {row.hit.id for row in known}
        hits = self._search.get_many([one for one in ids if one not in near], self._place.project)
        # With no room for them, these are judged like any others and displace none.
        rows = [*known, *make_profile(hits, 0, *self._identity_texts()).rows]
        order = {one: at for at, one in enumerate(ids)}
        return sorted((row for row in rows if row.hit.id in order), key=lambda row: order[row.hit.id])

    def left_out(
        self, known: Sequence[Row], projects: tuple[str, ...] | None, limit: int, offset: int
    ) -> tuple[list[Row], int]:
        """A page of the facts that do not load, and their number. Those that came nearest to it are first."""
        near, ids = [row for row in known if row.why_not], {row.hit.id for row in known}
        rows = near[offset : offset + limit]
        # Unless there are too many of them, the facts that have a weight are all among `known`.
        scope = Scope(projects, sources=FACTS, always=False if len(ids) < _CANDIDATES else None)
        rest = self._search.list(scope, limit - len(rows), max(offset - len(near), 0))
        return rows + self.rows_for([hit.id for hit in rest.entries if hit.id not in ids], []), len(near) + rest.total

    def set_always(self, keys: Collection[str], always: bool | None) -> list[Row]:
        """Put rows in, take them out, or with None leave them to the judge. Gives the rows that changed, as they were.

        The rows that say the same change too, or one of them would take the place of a row that was taken out.
        """
        near = [row for profile in self.standing().profiles.values() for row in profile.rows]
        rows = near + self.rows_for(list(keys), near)
        if set(keys) - {row.key for row in rows}:
            # The key of a line does not tell which entry it is in.
            rows += self.rows_for(self._search.ids(Scope(sources=FACTS)), near)
        if set(keys) - {row.key for row in rows}:
            raise NotFound("That row has changed or gone. Reload the page.")
        changed = list(
            {row.key: row for row in rows if row.key in keys or (row.repeats in keys and not always)}.values()
        )
        for entry_id in dict.fromkeys(row.hit.id for row in changed):
            own = [row for row in changed if row.hit.id == entry_id]
            if own[0].line:
                self._mark_lines(own, always)
            else:
                self._place.set_fields({own[0].hit: {"always": YES_OR_NO.get(always)}}, "memory always")
        return changed

    def _mark_lines(self, rows: Sequence[Row], always: bool | None) -> None:
        """The rows are lines of one entry."""

        def edit(lines: bytes) -> bytes:
            return with_line_mark(lines.decode(), [row.line for row in rows], always).encode()

        self._place.writer.change_all({rows[0].hit.path: partial(blocks.change, entry_id=rows[0].hit.id, edit=edit)})
        self._place.log("memory always")

    def _candidates(self, project: str) -> list[Hit]:
        """Outside any project, that includes what a project holds about the person's health and identity."""
        hits = self._search.profile_candidates(tuple(dict.fromkeys(("", project))), _CANDIDATES)
        if not project and (others := {self._place.project, *other_projects(self._place)} - {""}):
            elsewhere = self._search.profile_candidates(tuple(sorted(others)), _CANDIDATES)
            vital = (hit for hit in elsewhere if kind_in(hit) >= Kind.IDENTITY)
            hits += [hit for hit in vital if any(row.is_personal for row in rows_of(hit))]
        return self._with_fit_updates(hits)

    def _with_fit_updates(self, hits: list[Hit]) -> list[Hit]:
        """An update is left off if it may not be quoted unasked, or if both entries were found to hold."""
        quotable = self._record.quotable([hit.later for hit in hits if hit.later and not may_hold_paste(hit.later)])
        settled = self._tidying.settled() if quotable else set()
        return [
            replace(hit, later=None)
            if hit.later and (hit.later not in quotable or {hit.id, hit.later.id} in settled)
            else hit
            for hit in hits
        ]

    def _identity_texts(self) -> tuple[str, str]:
        """What the home's files say of the person, and of the agent. Only names are taken from them."""

        def read(path: str | None) -> str:
            with contextlib.suppress(OSError):
                return (self._place.writer.root / path).read_text("utf-8", "replace") if path else ""
            return ""

        if not self._place.home:
            return "", ""
        paths = companions(self._place.home.root)
        return read(paths.get("user")), read(paths.get("persona")) + "\n" + read(layout.IDENTITY)


def asks_about_person(query: str) -> bool:
    """Whether a query asks for all that is known of the person, and for nothing in particular."""
    if len(query) > _QUESTION_CHARS:
        return False
    asked = set(re.findall(r"\w+", query.lower()))
    if asked <= set(_GENERAL_WORDS.split()):
        return bool(asked & {"i", "me", "my", "myself", "user"})
    return len(query.split()) <= 8 and bool(re.search(_FOREIGN_QUESTION, query.lower()))
