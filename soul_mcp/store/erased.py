"""Hashes of what was purged or erased, so that no import, merge or review brings it back.

They lie in .erased/ and travel with the home. Each purge or erase adds a file of its own, so two clones never conflict.
"""

import re
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from soul_mcp.store import disk
from soul_mcp.store.entries import Entry, new_id, stable_id
from soul_mcp.store.text import read_entry_file

FOLDER = ".erased"

# The dot of one of these ends no sentence.
_ABBREVIATIONS = ("Dr", "Mr", "Mrs", "Ms", "Prof", "St", "vs", r"e\.g", r"i\.e")
_AFTER_ABBREVIATION = "|".join(rf"(?<=\b{short})" for short in _ABBREVIATIONS)
_SENTENCE = rf"(?:[^\r\n.!?。！？]++|[.!?](?=[^\s.!?])|(?:{_AFTER_ABBREVIATION})\.)*+[.!?。！？]*+[ \t]*"
# What starts a line without being part of its sentence: indentation, a quote, list or heading mark, a check box.
_LINE_MARK = r"(?:[ \t>]*+(?:(?:[-*+]|\d{1,3}[.)]|#{1,6})[ \t]++(?:\[[ xX]\][ \t]++)?)?)"


def plain_words(text: str) -> str:
    """The words of a text, without case or punctuation."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def fingerprint(text: str) -> str:
    return stable_id(plain_words(text) or text.strip())


def sentences(text: str, start: int = 0, end: int = sys.maxsize) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence in this part of a text. None is longer than its line."""
    for line in re.compile(rf"{_LINE_MARK}([^\r\n\ufeff]+)").finditer(text, start, end):
        yield from (match.span() for match in re.compile(_SENTENCE).finditer(text, *line.span(1)) if match[0].strip())


def without(text: str, places: list[tuple[int, int]]) -> str:
    """The text without these sentences. A line that has no words left goes too."""
    if not places:
        return text
    pieces, at = [], 0
    for start, end in places:
        pieces += [text[at:start], "\0"]
        at = end
    cut = "".join([*pieces, text[at:]])
    cut = re.sub(rf"(?<![^\r\n\ufeff]){_LINE_MARK}\0[^\w\r\n]*+(?:\r?\n|\r|\Z)", "", cut)
    return re.sub(r"[ \t]*\0+(?![^\r\n])|\0", "", cut)


@dataclass
class Erased:
    """`ids` are entries that never return. `sentences` were taken out of notes, and out of the `edited` entries.

    `facts` and `sources` are the texts of entries, and the turns that they were learned from.
    """

    ids: set[str] = field(default_factory=set)
    sentences: set[str] = field(default_factory=set)
    edited: set[str] = field(default_factory=set)
    facts: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, root: Path) -> "Erased":
        erased = cls()
        for name in disk.names_in(root / FOLDER):
            for line in read_entry_file(root / FOLDER / name).decode(errors="replace").splitlines():
                kind, _, value = line.strip().partition(" ")
                vars(erased).get(kind, set()).add(value)
        return erased

    def write(self, root: Path) -> str | None:
        """Add to the home what it does not list yet, and give the name of the new file."""
        listed = vars(Erased.read(root))
        lines = [f"{kind} {value}\n" for kind, values in vars(self).items() for value in sorted(values - listed[kind])]
        if not lines:
            return None
        name = f"{new_id()}.txt"
        disk.replace(root / FOLDER / name, "".join(lines).encode(errors="replace"))
        return name

    def add_entry(self, entry: Entry, has_written_id: bool = True) -> None:
        # The id of a hand-written entry follows from its words, which the person may write again on purpose.
        if has_written_id:
            self.ids.add(entry.id)
        self.facts.add(fingerprint(entry.text))
        self.sources.update(entry.source.split())

    def find(self, text: str) -> list[tuple[int, int]]:
        """The erased sentences in a text."""
        if not self.sentences:
            return []
        return [(start, end) for start, end in sentences(text) if fingerprint(text[start:end]) in self.sentences]

    def remove_from(self, text: str) -> str:
        return without(text, self.find(text))
