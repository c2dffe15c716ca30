"""An entry as the statements in it that belong in the profile. A list or a long text may belong only in part."""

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
_HEADING = r"#+ +(.*)|\*\*([^*]{1,40})\*\*:?$|([^-*+:]{1,40}):$"


class Statement(NamedTuple):
    text: str
    kind: Kind


def is_one_statement(text: str) -> bool:
    has_parts = "\n" in text and (text.startswith("#") or "```" in text or pattern(_LIST_ITEM).search(text))
    return len(text) <= _STATEMENT_CHARS and not has_parts


@lru_cache(maxsize=64)
def _of_long_text(text: str) -> list[Statement]:
    if read(text[:_STATEMENT_CHARS]).by_someone_else:
        return []
    found, under_profile_heading = [], False
    for line in filter(None, map(str.strip, pattern(_CODE_BLOCK).sub("", text).splitlines())):
        if heading := pattern(_HEADING).match(line):
            title = heading[heading.lastindex or 0].lower()
            under_profile_heading = bool(pattern(english_profile.PROFILE_HEADING).search(title))
        elif len(line) <= _STATEMENT_CHARS and (under_profile_heading or pattern(_LIST_ITEM).match(line)):
            reading = read(line)
            by_heading = Kind.PREFERENCE if under_profile_heading and not reading.ruled_out else Kind.NONE
            found.append(Statement(line, max(reading.kind, by_heading)))
        else:
            # Long prose is full of advice and opinions, so it takes more than a taste to stand out in it.
            least = Kind.LIKING if len(text) <= _STATEMENT_CHARS or text.startswith("#") else Kind.IDENTITY
            short = (sentence for sentence in sentences(line) if len(sentence) <= _STATEMENT_CHARS)
            found += [Statement(sentence, kind) for sentence in short if (kind := read(sentence).kind) >= least]
    return [statement for statement in found if statement.kind]


def that_matter(text: str) -> list[Statement]:
    """The lines or sentences of a list or a long text that belong in the profile, in order."""
    return _of_long_text(text[:_READ_CHARS])
