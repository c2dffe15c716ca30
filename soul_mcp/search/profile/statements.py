"""An entry as the statements in it that belong in the profile. A list or a long text may belong only in part."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from soul_mcp.search.profile.wording import Kind, pattern, read, sentences
from soul_mcp.search.text import english_profile

# A text up to this long, if it is no list, is one statement.
_STATEMENT_CHARS = 500
# Only this much of a text is read.
_READ_CHARS = 50_000
_CODE_BLOCK = r"(?s)```.*?(?:```|\Z)"
_LIST_ITEM = r"(?m)^[ \t]*(?:[-*+•]|\d{1,3}[.)])[ \t]"
_UNINDENTED_LINE = r"\n(?=\S)"
_HEADING = r"#+ +(.*)|\*\*([^*]{1,40})\*\*:?$|([^-*+:\n]{1,40}):$"


class Statement(NamedTuple):
    """`title` is a heading such as "Allergies", without which an item would lose its meaning."""

    text: str
    kind: Kind
    title: str = ""


def is_one_statement(text: str) -> bool:
    has_parts = "\n" in text and (text.startswith("#") or "```" in text or pattern(_LIST_ITEM).search(text))
    return len(text) <= _STATEMENT_CHARS and not has_parts


def that_matter(text: str) -> list[Statement]:
    """The items or sentences of a list or a long text that belong in the profile, in order."""
    return _read_in_parts(text[:_READ_CHARS])


@lru_cache(maxsize=64)
def _read_in_parts(text: str) -> list[Statement]:
    if read(text[:_STATEMENT_CHARS]).by_someone_else:
        return []
    # Long prose is full of advice and opinions, so it takes more than a taste to stand out in it.
    least_in_prose = Kind.LIKING if len(text) <= _STATEMENT_CHARS or text.startswith("#") else Kind.IDENTITY
    found, profile_title = [], ""
    for part in _items_and_lines(text):
        if heading := pattern(_HEADING).fullmatch(part):
            title = heading[heading.lastindex or 0].strip(" :")
            profile_title = title if pattern(english_profile.PROFILE_HEADING).search(title.lower()) else ""
        elif len(part) <= _STATEMENT_CHARS and (profile_title or pattern(_LIST_ITEM).match(part)):
            found.append(_item(part, profile_title))
        else:
            short = (sentence for sentence in sentences(part) if len(sentence) <= _STATEMENT_CHARS)
            found += [
                Statement(sentence, kind) for sentence in short if (kind := read(sentence).kind) >= least_in_prose
            ]
    return [statement for statement in found if statement.kind]


def _items_and_lines(text: str) -> Iterator[str]:
    """Each line outside code blocks. An item of a list comes with the lines indented below it, if that is short."""
    for part in pattern(_UNINDENTED_LINE).split(pattern(_CODE_BLOCK).sub("", text)):
        is_short_item = len(part) <= _STATEMENT_CHARS and pattern(_LIST_ITEM).match(part)
        yield from filter(None, map(str.strip, [part] if is_short_item else part.splitlines()))


def _item(text: str, profile_title: str) -> Statement:
    readings = [read(line) for line in text.splitlines()]
    kind = max(reading.kind for reading in readings)
    if profile_title and not readings[0].ruled_out:
        kind = max(kind, read(f"{profile_title}: these").kind, Kind.PREFERENCE)
    return Statement(text, kind, profile_title)
