"""Finding the words that are to be erased, and the pieces of a markdown text that go with them."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import quote

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.memory.requests import require_text
from soul_mcp.store import sentences

MARK = "[erased]"

_LONGEST_CHARS = 2_000
# What can stand between two of the words: white space, a hyphen, emphasis, a link's joiners, or an entry's anchor.
_BETWEEN = r"(?:[\s_*>+-]|%20|&#\d+;|<!-- [\w-]+ -->){1,40}"
_BETWEEN_DIGITS = r"[\s()./_-]{0,3}"
# Scripts that are written without spaces, or join their particles to a name.
_UNSPACED = r"[\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]"
# Python counts neither accents nor the vowel signs of Indian scripts as part of a word.
_LETTER = r"(?:[^\W_]|[\u0300-\u036f\u0900-\u0963\u0971-\u0dff])"
_OTHER_SCRIPT = rf"(?<={_UNSPACED})|(?={_UNSPACED})"
# "Math.max" and "max_width" are each one word, and so is "don't". A possessive is not.
_WORD_START = rf"(?:(?<!{_LETTER})(?<![a-z0-9][._])|(?<=%20)|{_OTHER_SCRIPT})"
_WORD_END = rf"(?:(?!_?{_LETTER}|['’](?!s(?!{_LETTER}))[^\W\d_])|{_OTHER_SCRIPT})"
_OUR_COMMENT = r"<!-- (?:id=[^\r\n]*?|end [\w-]+ )-->"
_FRONT_MATTER = r"(?s)\A\ufeff?\s*+---[ \t]*\r?\n.*?\n(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)"
_CODE_BLOCK = r"(?ms)^[ \t>]*+(```|~~~)[^`\n]*\n.*?(?:^[ \t>]*+\1|\Z)"
# Other lines belong to these, and would seem to belong to the one before if it went.
_HEADING_OR_PARENT = r"""(?xm) ^ \ufeff? \#{1,6} [ \t] .*
    | ^ (?P<indent>[ \t]*+) \S .* (?= \n (?P=indent) [ \t]++ (?:[-*+]|\d+[.)]) [ \t] )
    | ^ .* (?= \n [ \t|:]*+ (?:---|===) [-= \t|:]*+ \r?$ )"""
_TABLE_ROW = r"(?m)^[ \t]*+\|[^\r\n]*"
_NEAR_CHARS = 40


class Piece(NamedTuple):
    """A "sentence" or a table's row goes whole. Any other piece is a line in which only the words are replaced."""

    start: int
    end: int
    kind: Literal["sentence", "words", "front matter", "code"]


class Phrase:
    """Whole words in any case, and their possessives. "Don" is in "Don's", but not in "Don't" or "Donna"."""

    def __init__(self, text: str) -> None:
        require_text("The text to erase", text, _LONGEST_CHARS)
        if text.isascii() and (len(text.strip()) < 2 or not any(map(str.isalnum, text))):
            raise InvalidArgument("The text to erase is too short to name anything. Give a word or a name.")
        words = re.split(r"\s+|(?<=\w)-(?=\w)", text.strip())
        between = _BETWEEN if any(map(str.isalpha, text)) else _BETWEEN_DIGITS
        spelled = between.join(map(_spellings, words))
        start = _WORD_START if re.match(_LETTER, words[0]) else ""
        end = _WORD_END if re.match(_LETTER, words[-1][-1]) else ""
        self._anywhere = re.compile(spelled, re.I)
        self._whole = re.compile(f"{_OUR_COMMENT}|(?P<words>{start}{spelled}{end})", re.I)
        self._alike = re.compile(r"[\W_]?".join(re.escape(_without_accents(word)) for word in words), re.I)

    def may_be_in(self, text: str) -> bool:
        """A quick test, which also finds the phrase inside longer words."""
        return bool(self._anywhere.search(text))

    def is_in(self, text: str) -> bool:
        return any(self._matches(text))

    def is_all_of(self, text: str) -> bool:
        return bool(self._anywhere.fullmatch(text.strip()))

    def replaced(self, text: str, mark: str = MARK) -> str:
        return self._whole.sub(lambda match: mark if match["words"] else match[0], text)

    def replaced_in_name(self, name: str, mark: str) -> str:
        """In the name of a file, an underscore parts two words."""
        for match in reversed(list(self._matches(name.replace("_", " ")))):
            name = name[: match.start()] + mark + name[match.end() :]
        return name if mark in name else self.replaced(name, mark)

    def words_alike(self, text: str) -> set[str]:
        """The words that only contain the phrase, or spell it with other accents."""
        if not self._alike.search(_without_accents(text)):
            return set()
        rest = unicodedata.normalize("NFC", re.sub(_OUR_COMMENT, "", self.replaced(text, " ")))
        found = set()
        for match in self._alike.finditer(_without_accents(rest)):
            before = re.search(r"[\w.]*\Z", rest[max(match.start() - _NEAR_CHARS, 0) : match.start()])
            after = re.compile(rf"(?:{_LETTER}|['’_]){{0,{_NEAR_CHARS}}}").match(rest, match.end())
            assert before and after
            found.add(before[0] + rest[match.start() : after.end()])
        return found

    def pieces(self, text: str, has_code: bool = True) -> list[Piece]:
        """The parts of a markdown text that hold the phrase, in order. Without `has_code`, all counts as prose."""
        matches = [match.span() for match in self._matches(text)]
        if not matches:
            return []
        front_matter, code, parents, table_rows = (
            [match.span() for match in re.finditer(pattern, text)]
            for pattern in (_FRONT_MATTER, _CODE_BLOCK, _HEADING_OR_PARENT, _TABLE_ROW)
        )
        in_prose = sentences.unwrapped_spans(text)
        found: list[Piece] = []
        for start, end in matches:
            line_end = text.find("\n", end)
            line = text.rfind("\n", 0, start) + 1, len(text) if line_end < 0 else line_end
            whole = _around(table_rows, start, end) or _around(in_prose, start, end)
            if _around(front_matter, start, end):
                piece = Piece(*line, "front matter")
            elif has_code and _around(code, start, end):
                piece = Piece(*line, "code")
            elif _around(parents, start, end) or not whole:
                piece = Piece(*line, "words")
            else:
                piece = Piece(*whole, "sentence")
            if found and piece.start < found[-1].end:
                found[-1] = found[-1]._replace(end=max(found[-1].end, piece.end))
            else:
                found.append(piece)
        return found

    def cut(self, text: str, pieces: list[Piece]) -> str:
        """The text without the phrase in these of its pieces."""
        parts, gaps, at, length = [], [], 0, 0
        for start, end, kind in pieces:
            part = text[start:end]
            length += start - at
            if kind == "sentence":
                gaps.append((length, length + len(part)))
            else:
                # In front matter, brackets would start a list.
                part = self.replaced(part, MARK.strip("[]") if kind == "front matter" else MARK)
            parts += [text[at:start], part]
            at, length = end, length + len(part)
        return sentences.without("".join([*parts, text[at:]]), gaps)

    def _matches(self, text: str) -> Iterator[re.Match[str]]:
        return (match for match in (self._whole.finditer(text) if self.may_be_in(text) else ()) if match["words"])


def _around(spans: list[sentences.Span], start: int, end: int) -> sentences.Span | None:
    """From the first to the last of the spans that reach into this range. They are in order, and do not overlap."""
    first = bisect_right(spans, start, key=lambda span: span[1])
    last = bisect_left(spans, end, key=lambda span: span[0]) - 1
    return (min(spans[first][0], start), max(spans[last][1], end)) if first <= last else None


def _spellings(word: str) -> str:
    """A pattern for the word with its accents in either Unicode form, as part of a link, and with any apostrophe."""
    composed, decomposed = (unicodedata.normalize(form, word) for form in ("NFC", "NFD"))
    forms = dict.fromkeys([composed, decomposed, composed.casefold(), composed.upper(), quote(composed, safe="")])
    patterns = (re.sub("['’]", "['’]", re.escape(form)) for form in sorted(forms, key=len, reverse=True))
    # Several of these can match at one place. Trying each for every word of a long phrase would never end.
    return f"(?>{'|'.join(patterns)})"


def _without_accents(text: str) -> str:
    """One character for each of the text's composed form."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)))
