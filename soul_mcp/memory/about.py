"""What is known about the person: reading the profile, and putting rows into it or taking them out."""

import contextlib
import re
import sys
from collections.abc import Collection, Sequence
from datetime import date
from functools import partial

from soul_mcp.exceptions import NotFound
from soul_mcp.memory.moving import Moving
from soul_mcp.memory.place import Place, other_projects
from soul_mcp.memory.profile import PROFILE_CHARS, Profile, Row, make_profile, rows_of
from soul_mcp.search import FACTS, Hit, Scope, with_line_mark
from soul_mcp.store import blocks, layout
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


class About:
    def __init__(self, place: Place) -> None:
        self._place, self._search = place, place.search
        # The profile seldom changes between two wakes, and making it is most of a wake's work.
        self._last: tuple[object, Profile] = None, Profile()

    def profile(self, budget: int = PROFILE_CHARS) -> Profile:
        """What loads here, in at most `budget` characters, with the rows that came near to it."""
        inputs = self._candidates(), budget, *self._identity_texts()
        if (last := self._last)[0] != (inputs, date.today()):
            last = self._last = (inputs, date.today()), make_profile(*inputs)
        return last[1]

    def profile_of(self, projects: tuple[str, ...] | None, most: int = _CANDIDATES) -> Profile:
        """The profile of these projects, or of all, as it would be with room for `most` entries."""
        hits = self._search.profile_candidates(projects, most)
        return make_profile(hits, sys.maxsize, *self._identity_texts())

    def rows(self) -> list[Row]:
        """The rows of `profile`, and after them those of every other fact that is seen here."""
        self._place.recover()
        rows = self.profile().rows
        known = {row.hit.id for row in rows}
        ids = [one for one in self._search.ids(Scope(self._place.projects, sources=FACTS)) if one not in known]
        # With no room for them, these are judged like any others and displace none.
        return rows + make_profile(self._search.get_many(ids, self._place.project), 0, *self._identity_texts()).rows

    def set_always(self, keys: Collection[str], always: bool | None) -> list[Row]:
        """Put rows in, take them out, or with None leave them to the judge. Gives the rows that this pushes out.

        The rows that say the same change too, or one of them would take the place of a row that was taken out.
        """
        before = self.rows()
        if unknown := set(keys) - {row.key for row in before}:
            raise NotFound(f"The row {min(unknown)} has changed or gone. Reload the page.")
        changed = [row for row in before if row.key in keys or (row.repeats in keys and not always)]
        for entry_id in dict.fromkeys(row.hit.id for row in changed):
            own = [row for row in changed if row.hit.id == entry_id]
            if own[0].line:
                self._mark_lines(own, always)
            else:
                Moving(self._place).set_always(entry_id, always)
        loaded = {row.key for row in before if not row.why_not} - set(keys)
        return [row for row in self.profile().rows if row.key in loaded and row.why_not]

    def _mark_lines(self, rows: Sequence[Row], always: bool | None) -> None:
        """The rows are lines of one entry."""

        def edit(lines: bytes) -> bytes:
            return with_line_mark(lines.decode(), [row.line for row in rows], always).encode()

        self._place.writer.change_all({rows[0].hit.path: partial(blocks.change, entry_id=rows[0].hit.id, edit=edit)})
        self._place.log("memory always")

    def _candidates(self) -> list[Hit]:
        """Outside any project, that includes what a project holds about the person's health and identity."""
        hits = self._search.profile_candidates(self._place.projects, _CANDIDATES)
        if not self._place.project and (others := other_projects(self._place)):
            elsewhere = self._search.profile_candidates(tuple(others), _CANDIDATES)
            hits += [hit for hit in elsewhere if any(row.is_personal for row in rows_of(hit))]
        return hits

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
