"""The profile: what loads in every conversation, and for all else why it does not.

The judge in `search` says what kind of statement an entry is. All that follows from its verdict is decided here.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from soul_mcp import limits
from soul_mcp.memory.quoting import LATER_CHARS
from soul_mcp.search import Hit, Kind, Problem, is_one_statement, kind_in, lines_of, named_subject
from soul_mcp.store.entries import stable_id

PROFILE_CHARS = 4_000
# What a row takes besides its id and text: the keys, the punctuation and a date.
_ROW_CHARS = 38
# Names and repeats are looked for in this much of a text.
_READ_CHARS = 4_000
_STATED_NAME = (
    r"(?i:\b(?:name is|is (?:called|named)|call me|go(?:es)? by|I am|I'm|user is|you are)|\bname\**:\**) ([A-Z]\w+)"
)
_SELF = r"(?i)\b(?:i|my|user)\b"
# A sentence's first clause says what it is about, and the rest adds to that.
_FIRST_CLAUSE_END = r"[,;(\n]|\. | [-–—] | (?:instead of|rather than|because) "
# Two statements that differ only in these words say the same.
_FILLER = r"(?i)\b(?:i|me|my|we|our|user|the|an?|am|is|are|ha(?:s|ve)|to|please|always|really)(?:['’]\w+)?\b"


class Why(StrEnum):
    """Why a row does not load, as a sentence for the person."""

    NO_ROOM = "There is no room for it."
    REPEAT = "Another row says the same."
    TAKEN_OUT = "It was taken out."
    EXPIRED = "Its last day has passed."
    FINDING = "It is something that the agent found out, not something that you said."
    PASTED = "It rests on words that you may have pasted."
    TO_DO = "It is a to-do."
    INHERITED = "The memory that it replaced was not in."
    SOMEONE_ELSE = "It seems to be about someone else."
    JUDGED = "It does not seem to matter in every conversation."


@dataclass(frozen=True)
class Row:
    """An entry, or one line of a list or a long text. `hit` has only the row's text, and `key` names the row."""

    key: str
    hit: Hit
    kind: Kind
    always: bool | None
    why_not: Why | None = None
    # Of a line: how it is written, and the heading that it is shown under.
    line: str = ""
    title: str = ""
    # The key of the row that says the same.
    repeats: str = ""

    @property
    def is_personal(self) -> bool:
        """No project changes the person's health or identity, so these also load outside any project."""
        return self.kind >= Kind.IDENTITY and not self.line


@dataclass(frozen=True)
class Profile:
    """`rows` come most vital first. Those that load take `characters` of `budget`."""

    rows: list[Row] = field(default_factory=list)
    characters: int = 0
    budget: int = 0

    @property
    def entries(self) -> list[Hit]:
        """What the agent gets."""
        return _joined([row for row in self.rows if not row.why_not])

    @property
    def rules(self) -> list[Hit]:
        """The standing rules among `entries`, with whatever else was put in by hand."""
        return _joined([row for row in self.rows if not row.why_not and (row.kind is Kind.RULE or row.always)])

    @property
    def cut(self) -> list[Hit]:
        return _joined([row for row in self.rows if row.why_not is Why.NO_ROOM])

    @property
    def belonging(self) -> set[str]:
        """The ids of the entries that load, or would if they fitted and were no repeat."""
        return {row.hit.id for row in self.rows if row.why_not in (None, Why.NO_ROOM, Why.REPEAT)}

    @property
    def repeats(self) -> frozenset[str]:
        """The ids of entries that say the same as one of `entries`."""
        loaded = {row.key for row in self.rows if not row.why_not}
        return frozenset(row.key for row in self.rows if row.repeats in loaded and not row.line)

    @property
    def problems(self) -> list[Problem]:
        message = (
            "The profile is full, so its least vital entries are left out. memory `list` with `always` shows them "
            "all. Merge some with `replaces`, or replace them with `always` false."
        )
        return [Problem("profile_cut", hit.path, message) for hit in self.cut[:1]]


def make_profile(hits: Sequence[Hit], budget: int, about_user: str, about_agent: str) -> Profile:
    """Of equally vital `hits`, the earlier stay. The two texts are the home's files on the person and on the agent."""
    rows = [row for hit in hits for row in rows_of(hit)]
    rows.sort(key=lambda row: (row.kind is Kind.HEALTH, bool(row.always), row.kind), reverse=True)
    others = _about_someone_else([row for row in rows if not row.why_not], about_user, about_agent)
    rows = [replace(row, why_not=Why.SOMEONE_ELSE) if row.key in others else row for row in rows]
    said_by = _repeated([row for row in rows if not row.why_not])
    rows = [replace(row, why_not=Why.REPEAT, repeats=said_by[row.key]) if row.key in said_by else row for row in rows]
    fitting, characters = _fitted([row for row in rows if not row.why_not], budget)
    if any(row.kind is Kind.HEALTH and not row.why_not and row.key not in fitting for row in rows):
        # An update is only a guess, so it must not take the room of a fact about health.
        rows = [replace(row, hit=replace(row.hit, later=None)) for row in rows]
        fitting, characters = _fitted([row for row in rows if not row.why_not], budget)
    rows = [row if row.why_not or row.key in fitting else replace(row, why_not=Why.NO_ROOM) for row in rows]
    return Profile(rows, characters, budget)


def rows_of(hit: Hit) -> Iterator[Row]:
    """The entry's rows, each with the reason that it gives by itself for not loading."""
    kind = kind_in(hit)
    if hit.later and (hit.later.always is False or _barred(hit.later, hit.later.always)):
        hit = replace(hit, later=None)
    lines = [] if hit.always or is_one_statement(hit.text) else lines_of(hit.text)
    # A replacement stays in, even if no line of it would be taken by itself.
    if not lines or (hit.profile and kind and not any(line.kind or line.always is not None for line in lines)):
        yield Row(hit.id, hit, kind, hit.always, _why_not(hit, kind, hit.always))
        return
    for key, line in {stable_id(hit.path, line.title, line.text): line for line in lines}.items():
        always = hit.always if line.always is None else line.always
        part = replace(hit, text=line.text, excerpt=line.text != hit.text, later=None)
        why_not = _why_not(hit, line.kind if kind else kind, always)
        yield Row(key, part, line.kind, always, why_not, line.written, line.title)


def without_taken_out(hit: Hit) -> Hit | None:
    """The entry less what was taken out of the profile, which is not to load unasked by another way either."""
    text = "" if hit.always is False else hit.text
    for line in () if is_one_statement(text) else lines_of(text):
        text = text.replace(line.written, "") if line.always is False else text
    return replace(hit, text=text, excerpt=hit.excerpt or text != hit.text) if text.strip() else None


def _why_not(hit: Hit, kind: Kind, always: bool | None) -> Why | None:
    if always is False:
        return Why.TAKEN_OUT
    if barred := _barred(hit, always):
        return barred
    return None if always or kind else Why.INHERITED if hit.profile else Why.JUDGED


def _barred(hit: Hit, always: bool | None) -> Why | None:
    if hit.is_expired:
        return Why.EXPIRED
    reasons = {Why.FINDING: hit.finding, Why.PASTED: hit.pasted, Why.TO_DO: hit.is_open or hit.done}
    return None if always else next((why for why, applies in reasons.items() if applies), None)


def _about_someone_else(rows: Sequence[Row], about_user: str, about_agent: str) -> set[str]:
    """The keys of the rows that give the agent's name, or that open with another name than the person's."""
    agents = _stated_names(about_agent) - _stated_names(about_user)
    introductions = {row.key: row.hit.text for row in rows if row.kind is Kind.IDENTITY}
    others = {key for key, text in introductions.items() if _stated_names(text) & agents}
    subjects = {row.key: name for row in rows if (name := named_subject(row.hit.text))}
    # The person's own name, and those of a household that they have introduced.
    stated = _stated_names(about_user).union(*map(_stated_names, introductions.values())) - agents
    household = " ".join(text for key, text in introductions.items() if key not in subjects)
    # If no name is stated, the person is whom most rows speak of.
    counts = Counter(subjects.get(row.key, "") for row in rows if row.key in subjects or re.search(_SELF, row.hit.text))
    own = stated or {name for name, count in counts.items() if count == max(counts.values())}
    for row in rows:
        name = subjects.get(row.key, "")
        is_own = any(one and (one.startswith(name) or name.startswith(one)) for one in own)
        if name and not is_own and not (row.kind is Kind.HEALTH and (not stated or name in household)):
            others.add(row.key)
    return others - {row.key for row in rows if row.always}


def _stated_names(text: str) -> set[str]:
    return set(re.findall(_STATED_NAME, text[:_READ_CHARS]))


def _repeated(rows: Sequence[Row]) -> dict[str, str]:
    """For each repeat, the key of the row that says it: an earlier one with its gist, or one that opens with that."""
    gists = {row.key: _gist(row.title, row.hit.text) for row in rows}
    said_by = {gists[row.key]: row for row in reversed(rows)}
    for row in reversed(said_by.copy().values()):
        opening = _gist(row.title, re.split(_FIRST_CLAUSE_END, row.hit.text[:_READ_CHARS], maxsplit=1)[0])
        shorter = said_by.get(opening)
        if opening != gists[row.key] and shorter and shorter.kind <= row.kind and not shorter.always:
            said_by[opening] = row
    return {key: said_by[gist].key for key, gist in gists.items() if said_by[gist].key != key}


def _gist(title: str, text: str) -> tuple[str, ...]:
    """The words without fillers or a final "s". Their order is kept: "tabs over spaces" is not "spaces over tabs"."""
    plain = re.sub(_FILLER, "", f"{title} {text}".casefold()) if len(text) <= _READ_CHARS else ""
    return tuple(word.removesuffix("s") for word in re.findall(r"[\w+#]+", plain)) or (text,)


def _fitted(rows: Sequence[Row], budget: int) -> tuple[Collection[str], int]:
    """The keys of the rows that fit, and what they take. Health goes in shortest first, so no row pushes out many."""
    health = sorted((row for row in rows if row.kind is Kind.HEALTH), key=lambda row: len(row.hit.text))
    keys, begun, used = set(), set(), 0
    for row in (*health, *rows[len(health) :]):
        hit, cost = row.hit, limits.size(row.hit.text)
        if _group(row) not in begun:
            cost += len(hit.id) + _ROW_CHARS + (limits.size(f"{row.title}:\n") + len('"excerpt":true')) * bool(row.line)
        if hit.later:
            cost += len(hit.later.id) + _ROW_CHARS + len('"later":') + min(limits.size(hit.later.text), LATER_CHARS + 2)
        if used + cost <= budget:
            keys.add(row.key)
            begun.add(_group(row))
            used += cost
    return keys, used


def _group(row: Row) -> tuple[str, Kind, str]:
    return row.hit.id, row.kind, row.title


def _joined(rows: Sequence[Row]) -> list[Hit]:
    """The lines of one entry are shown together under their heading, which saves room."""
    hits: dict[tuple[str, Kind, str], Hit] = {}
    for row in rows:
        above = hits[_group(row)].text if _group(row) in hits else row.title and f"{row.title}:"
        hits[_group(row)] = replace(row.hit, text=f"{above}\n{row.hit.text}") if above else row.hit
    return list(hits.values())
