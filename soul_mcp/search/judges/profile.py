"""The judge of what matters in every conversation. Its verdict is an entry's weight, which the index stores.

An entry is judged by its words when it is indexed, and again with its vector once the model has read it.
`memory/profile.py` decides what follows from the verdict.
"""

import re
from collections.abc import Collection, Iterator
from enum import IntEnum
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from soul_mcp.search.judges import NO_MODEL, judge, word_cues
from soul_mcp.search.results import Hit, is_fact
from soul_mcp.search.text import languages, profile_cues
from soul_mcp.store import sentences
from soul_mcp.store.entries import Entry
from soul_mcp.store.secrets import masked

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Kind(IntEnum):
    """What a statement tells. When room is short, the higher values stay."""

    NONE = 0
    DOUBTFUL = 10
    PREFERENCE = 20
    RULE = 30
    IDENTITY = 40
    HEALTH = 200


# An entry's weight is its kind, and this much more if it is marked `always`. That puts it above all but health.
_MARKED = 50
# How likely a statement must be to belong: to be taken at all, and to be taken for its kind.
LIKELY, _SURE = 0.65, 0.75
# A text up to this long, if it is no list, is one statement.
_STATEMENT_CHARS = 500
# Only this much of a text is read.
_READ_CHARS = 50_000
_LIST_ITEM = r"(?m)^[ \t]*(?:[-*+•]|\d{1,3}[.)])[ \t]"
# A block of code, an item of a list with the lines indented below it, or any other line.
_PART = rf"(?m)^[ \t]*```(?s:.*?)(?:```|\Z)|{_LIST_ITEM[4:]}.*(?:\n[ \t]+\S.*){{0,5}}|^.+"
_HEADING = r"#+ +(.*)|\*\*([^*]{1,40})\*\*[:：]?|([^-*+:\n]{1,40})[:：]"
# This ends a line that the person put into the profile, or took out of it.
_LINE_MARK = r" ?<!-- always=(yes|no) -->"


class Line(NamedTuple):
    """A line of a list or a long text. `text` is what matters of `written`, and `title` a heading that it needs."""

    written: str
    text: str
    kind: Kind
    title: str
    always: bool | None


def is_judged(entry: Entry, path: str) -> bool:
    """Whether the entry's weight is its text's alone, so that its vector may change it."""
    return entry.always is None and not entry.profile and _may_belong(entry, path)


def weight_of(entry: Entry, path: str) -> int:
    """The weight by words. A replacement has the kind that it inherited, and talk has none unless it is marked."""
    if entry.always:
        return max(kind_of(entry.text), _inherited(entry) or 0) + _MARKED
    if entry.always is False or not _may_belong(entry, path):
        return 0
    return int(kind_of(entry.text) if (kind := _inherited(entry)) is None else kind)


def kind_in(hit: Hit) -> Kind:
    """The kind that a hit's weight stands for."""
    return Kind(hit.weight and hit.weight - _MARKED * bool(hit.always))


def with_meaning(text: str, vector: "NDArray[Any]", family: str) -> int:
    if not is_one_statement(text) or (family == "english" and languages.is_foreign(text)):
        return int(kind_of(text))
    return int(_verdict(judge("profile", family).chances(cues_of(text), vector)))


def kind_of(text: str) -> Kind:
    """By words alone. A list or a long text has the highest kind of its lines."""
    if is_one_statement(text):
        return _verdict(judge("profile", NO_MODEL).chances(cues_of(text)))
    return max(
        (max(line.kind, Kind.DOUBTFUL if line.always else Kind.NONE) for line in lines_of(text)), default=Kind.NONE
    )


def is_one_statement(text: str) -> bool:
    has_parts = "\n" in text and (text.startswith("#") or "```" in text or re.search(_LIST_ITEM, text))
    return len(text) <= _STATEMENT_CHARS and not has_parts


@lru_cache(maxsize=64)
def lines_of(text: str) -> list[Line]:
    """The items and lines of a list or a long text, apart from headings and code."""
    found, title, is_telling_title = [], "", False
    for part in re.findall(_PART, text[:_READ_CHARS]):
        mark, bare = re.search(_LINE_MARK, part), re.sub(_LINE_MARK, "", part).strip()
        always = mark[1] == "yes" if mark else None
        if heading := re.fullmatch(_HEADING, bare):
            title = heading[heading.lastindex or 0].strip(" :")[:_STATEMENT_CHARS]
            is_telling_title = bool(kind_of(title))
        elif len(bare) <= _STATEMENT_CHARS and (is_telling_title or re.match(_LIST_ITEM, bare)):
            item = " ".join(re.sub(_LIST_ITEM, "", bare).split())
            kind = kind_of(f"{title}: {item}"[:_STATEMENT_CHARS] if is_telling_title else item)
            found.append(Line(part, bare, kind, title if is_telling_title else "", always))
        elif bare and not bare.startswith("```"):
            kinds = dict(_vital_sentences(bare, is_long=len(text) > _STATEMENT_CHARS and not text.startswith("#")))
            vital = bare if always or not kinds else " ".join(kinds)
            found.append(Line(part, vital, max(kinds.values(), default=Kind.NONE), "", always))
    return found


def with_line_mark(text: str, lines: Collection[str], always: bool | None) -> str:
    """`text` with those of its lines marked that are `written` so. None takes their marks away."""
    mark = {True: " <!-- always=yes -->", False: " <!-- always=no -->", None: ""}[always]
    firsts = {line.partition("\n")[0].strip() for line in lines}
    return re.sub(
        r"[^\r\n\ufeff]+",
        lambda line: re.sub(_LINE_MARK, "", line[0]).rstrip() + mark if masked(line[0]).strip() in firsts else line[0],
        text,
    )


def named_subject(statement: str) -> str:
    """The first name that a statement opens with, as "Dana prefers tea" does."""
    named = re.match(profile_cues.NAMED_SUBJECT, statement)
    return named[1] if named else ""


def _vital_sentences(paragraph: str, is_long: bool) -> Iterator[tuple[str, Kind]]:
    """Long prose is full of advice and opinions, so it takes more than a rule or a taste to stand out in it."""
    for sentence in sentences.split(paragraph):
        if is_one_statement(sentence) and (kind := kind_of(sentence)) >= (
            Kind.IDENTITY if is_long else Kind.PREFERENCE
        ):
            yield sentence, kind


# A new entry is judged by its words, and a moment later with its vector.
@lru_cache(8)
def cues_of(statement: str) -> dict[str, float]:
    plain = _in_first_person(statement)
    return {name: 1.0 for name, pattern in _patterns() if pattern.search(plain)} | word_cues(plain)


def _in_first_person(statement: str) -> str:
    """In lower case, with the person called "i" whether the text said "I", "the user" or "she"."""
    plain = re.sub(profile_cues.NAMED_SUBJECT, "somebody", statement.strip()).lower().replace("’", "'")
    for written, meant in profile_cues.SPELLINGS:
        plain = re.sub(written, meant, plain)
    return plain


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    return [(name, re.compile(source)) for name, source in profile_cues.CUES.items()]


def _verdict(chances: dict[str, float]) -> Kind:
    belongs = 1 - chances.pop("none")
    kind = Kind[max(chances, key=chances.__getitem__).upper()]
    if belongs < LIKELY:
        return Kind.NONE
    return kind if belongs >= _SURE or kind is Kind.HEALTH else Kind.DOUBTFUL


def _inherited(entry: Entry) -> Kind | None:
    return Kind.__members__.get(entry.profile.upper())


def _may_belong(entry: Entry, path: str) -> bool:
    return is_fact(entry, path) and not (entry.finding or entry.pasted)
