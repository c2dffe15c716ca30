"""Splitting a text into sentences, and cutting some of them out."""

import re
from collections.abc import Iterable, Iterator

Span = tuple[int, int]

# The dot of one of these ends no sentence.
_ABBREVIATIONS = ("Dr", "Mr", "Mrs", "Ms", "Prof", "St", "vs", r"e\.g", r"i\.e")
_AFTER_ABBREVIATION = "|".join(rf"(?<=\b{short})" for short in _ABBREVIATIONS)
_SENTENCE = rf"(?:[^\r\n.!?。！？]++|[.!?](?=[^\s.!?])|(?:{_AFTER_ABBREVIATION})\.)*+[.!?。！？]*+[ \t]*"
# What starts a line without being part of its sentence: indentation, a quote, list or heading mark, a check box.
_LINE_MARK = r"(?:[ \t>]*+(?:(?:[-*+]|\d{1,3}[.)]|#{1,6})[ \t]++(?:\[[ xX]\][ \t]++)?)?)"
_LINE = rf"{_LINE_MARK}([^\r\n\ufeff]+)"
# A heading, a table's row, a code fence, a comment or a rule. No sentence runs into such a line or out of it.
_NOT_PROSE = r"[ \t>]*+(?:#{1,6}[ \t]|\||```|~~~|<!--|---|===)"
# Editors wrap lines at a greater width than this.
_FULL_LINE_CHARS = 60


def split(text: str) -> list[str]:
    """The sentences, each with its closing punctuation and without any list or heading mark. A line end ends one."""
    return [text[start:end].strip() for start, end in spans(text)]


def spans(text: str) -> Iterator[Span]:
    """Where each sentence of `split` starts and ends, with the spaces that follow it."""
    sentence = re.compile(_SENTENCE)
    for line in re.finditer(_LINE, text):
        yield from (match.span() for match in sentence.finditer(text, *line.span(1)) if match[0].strip())


def unwrapped_spans(text: str) -> list[Span]:
    """As `spans`, but a sentence that was wrapped over several lines is one."""
    found: list[Span] = []
    previous = (0, 0)
    for span in spans(text):
        if found and _is_wrapped(text, previous, span):
            found[-1] = (found[-1][0], span[1])
        else:
            found.append(span)
        previous = span
    return found


def _is_wrapped(text: str, first: Span, second: Span) -> bool:
    """Whether the line end between two pieces lies within a sentence. People also write one short fact on each line."""
    before, after = text[slice(*first)].rstrip(), text[slice(*second)].rstrip()
    if not re.fullmatch(r"\r?\n[ \t>]*", text[first[1] : second[0]]) or re.search(r"[.!?。！？][\"'”’)*_]*\Z", before):
        return False
    line = text[text.rfind("\n", 0, first[0]) + 1 : first[1]]
    if re.match(_NOT_PROSE, line) or re.match(_NOT_PROSE, after):
        return False
    goes_on = after[0].islower() or after.endswith((".", "!", "?")) or len(line) >= _FULL_LINE_CHARS
    return before.endswith((",", "，")) or (goes_on and " " in line.strip())


def without(text: str, places: Iterable[Span]) -> str:
    """The text without these sentences, which are in order. A line that has no words left goes too."""
    pieces, at = [], 0
    for start, end in places:
        pieces += [text[at:start], "\0"]
        at = end
    if not pieces:
        return text
    cut = "".join([*pieces, text[at:]])
    cut = re.sub(rf"(?<![^\r\n\ufeff]){_LINE_MARK}\0[^\w\r\n]*+(?:\r?\n|\r|\Z)", "", cut)
    return re.sub(r"[ \t]*\0+(?![^\r\n])|\0", "", cut)
