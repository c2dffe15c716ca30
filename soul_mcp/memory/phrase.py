"""Finding the words that are to be erased, however they are spelled, and cutting them out of a text."""

import functools
import json
import re
import unicodedata
from collections import defaultdict
from urllib.parse import quote

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.memory.checks import require_text
from soul_mcp.store import erased

_LONGEST_CHARS = 2_000
MARK = "[erased]"
# What can stand between two words: white space, a file name's or link's joiners, emphasis, an entry's anchor,
# or nothing, as in an address or a tag.
_BETWEEN = r"(?:[\s_*.,>+-]|%20|&#\d+;|<!-- [\w-]+ -->){0,40}"
# Between the parts of a telephone or card number.
_BETWEEN_DIGITS = r"[\s()./,_-]{0,3}"
_BETWEEN_GIVEN_WORDS = r"\s+|(?<=\w)-(?=\w)"
# With other accents, a shorter word is too likely to be another word.
_LETTERS_FOR_ANY_ACCENTS = 4
_ACCENT = r"[\u0300-\u036f]"
# Scripts that are written without spaces, or join small words to a name.
_UNSPACED = r"[\u0590-\u06ff\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]"
# The letters of Indian scripts, whose vowel signs Python does not count as part of a word.
_INDIC = r"[\u0900-\u0963\u0971-\u0dff]"
_WORD_CHAR = rf"(?:[^\W_]|{_INDIC})"
# In Russian, Greek and their like, the end of a name changes with its place in the sentence.
_CHANGING_END = r"(?i)(?<=[\u0370-\u04ff]{3})(?:[аяйьо]|[αηοάήό]ς?)$"
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"(?P<is_key>\s*+:)?'
_FRONT_MATTER = r"(?s)\ufeff?\s*+---[ \t]*\r?\n.*?\n(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)"
# Other lines belong to these, and would seem to belong to the one before if it went.
_HEADING_OR_PARENT = r"""(?xm) ^ \ufeff? \#{1,6} [ \t] .*
    | ^ (?P<indent>[ \t]*+) \S .* (?= \n (?P=indent) [ \t]++ (?:[-*+]|\d+[.)]) [ \t] )
    | ^ .* (?= \n [ \t|:]*+ (?:---|===) [-= \t|:]*+ \r?$ )"""
_TABLE_ROW = r"(?m)^[ \t]*+\|[^\r\n]*"
_EXCERPT_CHARS = 60


class Phrase:
    """Whole words, in any case. "Ann" is found in "Ann's", "ann_lee.md" and "AnnLee", but not in "planning".

    As in search, accents do not count: "Jose" finds "José".
    """

    def __init__(self, text: str) -> None:
        require_text("The text to erase", text, _LONGEST_CHARS)
        words = re.split(_BETWEEN_GIVEN_WORDS, text.strip())
        if text.isascii() and (len(text.strip()) < 2 or not any(map(str.isalnum, text))):
            raise InvalidArgument("The text to erase is too short to name anything. Give a word or a name.")
        any_accents = sum(map(str.isalpha, text)) >= _LETTERS_FOR_ANY_ACCENTS
        is_number = not any(map(str.isalpha, text))
        between = _BETWEEN_DIGITS if is_number else _BETWEEN
        anywhere = between.join(_spellings(word, any_accents) for word in words)
        # Digits beside a word part it from the rest, unless it could then be found inside a number or an id.
        joined = r"[^\W_]" if re.fullmatch(r"[\W\da-fA-F]+", text) else rf"[^\W\d_]|{_INDIC}"
        other_script = rf"|(?<={_UNSPACED})|(?={_UNSPACED})"
        edge = rf"(?-i:(?<=[a-z])(?=[A-Z])){other_script}"
        start = rf"(?:(?<!{joined})|(?<=%[0-9a-f]{{2}})|{edge})" if words[0][0].isalnum() else ""
        plural = "s?" if words[-1][-1].isalpha() else ""
        end = rf"{plural}(?:(?!{joined}|[\u0300-\u036f])|{edge})" if re.match(_WORD_CHAR, words[-1][-1]) else ""
        self._anywhere = re.compile(anywhere, re.I)
        stems = [*words[:-1], re.sub(_CHANGING_END, "", words[-1])]
        self._stem = re.compile(between.join(_spellings(stem, any_accents) for stem in stems), re.I)
        self._whole = re.compile(f"{start}{anywhere}{end}", re.I)

    def is_in(self, text: str) -> bool:
        return bool(self._anywhere.search(text) and self._whole.search(text))

    def may_be_in(self, text: str) -> bool:
        """A quick test that also finds the phrase inside longer words."""
        return bool(self._anywhere.search(text))

    def longer_words(self, text: str) -> set[str]:
        """The words that only contain the phrase, or give it another ending, and so stay."""
        if not self._stem.search(text):
            return set()
        rest = self.replaced(text, " ")
        found = set()
        for match in self._stem.finditer(rest):
            before = re.search(rf"{_WORD_CHAR}*\Z", rest[max(match.start() - _EXCERPT_CHARS, 0) : match.start()])
            after = re.compile(_WORD_CHAR + "{0,60}").match(rest, match.end())
            found.add(f"{before[0] if before else ''}{match[0]}{after[0] if after else ''}")
        return {word for word in found if not re.fullmatch(r"[0-9a-f]{6,}", word)}

    def excerpts(self, text: str) -> list[str]:
        """Some words around each place where the phrase stands, once for each line."""
        found: dict[int, str] = {}
        for match in self._whole.finditer(text) if self.may_be_in(text) else ():
            before = text[max(match.start() - _EXCERPT_CHARS, 0) : match.start()].rpartition("\n")[2]
            after = text[match.end() : match.end() + _EXCERPT_CHARS].partition("\n")[0]
            excerpt = (
                "…" * (len(before) == _EXCERPT_CHARS) + before + match[0] + after + "…" * (len(after) == _EXCERPT_CHARS)
            )
            line = text.rfind("\n", 0, match.start())
            found.setdefault(line, " ".join(excerpt.split()).encode(errors="replace").decode())
        return list(found.values())

    def sentences(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each sentence that holds any part of the phrase."""
        places: list[tuple[int, int]] = []
        for match in self._whole.finditer(text) if self.may_be_in(text) else ():
            start = max(text.rfind("\n", 0, match.start()) + 1, places[-1][1] if places else 0)
            line_end = text.find("\n", match.end())
            found = erased.sentences(text, start, len(text) if line_end < 0 else line_end)
            for sentence in found:
                if sentence[0] >= match.end():
                    break
                if sentence[1] > match.start():
                    places.append(sentence)
        return places

    def replaced(self, text: str, mark: str) -> str:
        return self._whole.sub(mark, text) if self.may_be_in(text) else text

    def replaced_in_json(self, text: str, mark: str, keys_too: bool) -> str:
        """As `replaced`, inside each JSON string, so that escapes hide nothing and the layout stays."""

        def edit(match: re.Match[str]) -> str:
            colon = match["is_key"] or ""
            try:
                value = json.loads(match[0].removesuffix(colon))
            except ValueError:
                return self.replaced(match[0], mark)
            is_kept = not self.is_in(value) or (colon and not keys_too)
            return match[0] if is_kept else json.dumps(self.replaced(value, mark)) + colon

        return re.sub(_JSON_STRING, edit, text)

    def cut_from(self, text: str) -> str:
        """Markdown without the sentences and table rows that hold the phrase.

        In front matter, and in lines that others belong to, such as headings, only the words themselves are replaced.
        """
        if not self.is_in(text):
            return text
        front_matter = re.match(_FRONT_MATTER, text)
        head, body = (text[: front_matter.end()], text[front_matter.end() :]) if front_matter else ("", text)
        body = re.sub(_HEADING_OR_PARENT, lambda line: self.replaced(line[0], MARK), body)
        body = erased.without(body, [row.span() for row in re.finditer(_TABLE_ROW, body) if self.is_in(row[0])])
        body = erased.without(body, self.sentences(body))
        # Cutting a sentence can bring two words together that spell the phrase again.
        return self.replaced(head, MARK.strip("[]")) + self.replaced(body, MARK)


def _spellings(word: str, any_accents: bool) -> str:
    """A pattern for the word with its accents in either Unicode form, as part of a link, and with any apostrophe."""
    composed, decomposed = (unicodedata.normalize(form, word) for form in ("NFC", "NFD"))
    forms = dict.fromkeys([composed, decomposed, composed.casefold(), composed.upper(), quote(composed, safe="")])
    patterns = [re.escape(form) for form in sorted(forms, key=len, reverse=True)]
    if any_accents:
        patterns.insert(0, "".join(map(_with_any_accent, re.sub(_ACCENT, "", decomposed))))
    # Several of these can match at one place. Trying each for every word of a long phrase would never end.
    return "(?>" + "|".join(re.sub("['’]", "['’]", pattern) for pattern in patterns) + ")"


def _with_any_accent(letter: str) -> str:
    accented = _accented_letters().get(letter.lower())
    return f"[{letter}{accented}]{_ACCENT}*+" if accented else re.escape(letter)


@functools.cache
def _accented_letters() -> dict[str, str]:
    """For each Latin, Greek or Cyrillic letter, the letters that are made of it and accents."""
    found: dict[str, str] = defaultdict(str)
    for accented in map(chr, (*range(0xC0, 0x500), *range(0x1E00, 0x2000))):
        plain = unicodedata.normalize("NFD", accented)[0]
        if plain != accented and plain.isalpha():
            found[plain.lower()] += accented
    return found
