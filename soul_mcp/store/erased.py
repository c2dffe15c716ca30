"""Hashes of what was purged or erased, so that no import, merge or review brings it back.

They lie in .erased/ and travel with the home. Each purge or erase adds a file of its own, so two clones never conflict.
"""

import contextlib
import math
import os
import re
import time
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from soul_mcp.store import disk, sentences
from soul_mcp.store.entries import Entry, new_id, stable_id
from soul_mcp.store.sentences import Span
from soul_mcp.store.text import read_entry_file

FOLDER = ".erased"
_KINDS = ("ids", "sentences", "facts", "sources", "renamed")


def plain_words(text: str) -> str:
    """The words of a text, without case or punctuation."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def fingerprint(text: str) -> str:
    return stable_id(plain_words(text) or text.strip())


@dataclass
class Erased:
    """`ids` are entries that never return, `facts` their texts, and `sources` the turns that they were learned from.

    `sentences` were taken out of any text. Each of `renamed` is the hash of a path, a space, and its new name.
    """

    ids: set[str] = field(default_factory=set)
    sentences: set[str] = field(default_factory=set)
    facts: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)
    renamed: set[str] = field(default_factory=set)
    # When each sentence was last erased, in seconds since 1970.
    times: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, *roots: Path) -> "Erased":
        return cls.of_files(root / FOLDER / name for root in roots for name in disk.names_in(root / FOLDER))

    @classmethod
    def of_files(cls, files: Iterable[Path]) -> "Erased":
        erased = cls()
        for file in files:
            rows = [line.strip().partition(" ") for line in read_entry_file(file).decode(errors="replace").splitlines()]
            # Earlier releases wrote no time, and their sentences count whenever they were said.
            when = next((float(value) for kind, _, value in rows if kind == "time" and value.isdecimal()), math.inf)
            for kind, _, value in rows:
                if kind in _KINDS:
                    getattr(erased, kind).add(value)
                if kind == "sentences":
                    erased.times[value] = max(erased.times.get(value, 0), when)
        return erased

    def write(self, root: Path) -> str | None:
        """Add this to the home's list, and give the name of the new file. None if there is nothing to add."""
        lines = [f"{kind} {value}\n" for kind in _KINDS for value in sorted(getattr(self, kind))]
        if not lines:
            return None
        lines.append(f"time {math.ceil(time.time())}\n")
        name = f"{new_id()}.txt"
        disk.replace(root / FOLDER / name, "".join(lines).encode(errors="replace"))
        return name

    def add_entry(self, entry: Entry, has_written_id: bool = True) -> None:
        # The id of a hand-written entry follows from its words, which the person may write again on purpose.
        if has_written_id:
            self.ids.add(entry.id)
        self.facts.add(fingerprint(entry.text))
        self.sources.update(entry.source.split())
        if entry.conversation and entry.origin in ("capture", "record"):
            self.facts.add(fingerprint(f"{entry.conversation} {entry.text}"))

    def has_turn(self, conversation: str, text: str) -> bool:
        """Whether the hooks kept this turn, and it went. The host's transcript still has it, under another id."""
        return bool(conversation and self.facts) and fingerprint(f"{conversation} {text}") in self.facts

    def has_entry(self, entry: Entry) -> bool:
        """Whether this entry went, and said the same then."""
        return entry.id in self.ids and fingerprint(entry.text) in self.facts

    def add_sentences(self, text: str) -> None:
        self.sentences |= _fingerprints(text)

    def find(self, text: str) -> list[Span]:
        """The erased sentences in a text."""
        spans = sentences.spans(text) if self.sentences else ()
        return [(start, end) for start, end in spans if fingerprint(text[start:end]) in self.sentences]

    def remove_from(self, text: str, said: datetime | None = None) -> str:
        """The text without the erased sentences. If it was `said` after their erase, they stay."""
        found = self.find(text)
        if said:
            found = [span for span in found if said.timestamp() <= self.times[fingerprint(text[slice(*span)])]]
        return sentences.without(text, found)

    def before_merging(self, ours: bytes | None, base: bytes | None, theirs: bytes | None) -> list[bytes | None]:
        """Three versions of a file, without the sentences that were in the base and that one side has erased since.

        Otherwise a conflict would bring them back. A sentence that either side wrote anew is not among them.
        """
        versions = [ours, base, theirs]
        texts = [(data or b"").decode(errors="surrogateescape") for data in versions]
        if not self.sentences or any("\0" in text for text in texts):
            return versions
        own, earlier, incoming = map(_fingerprints, texts)
        gone = Erased(sentences=(self.sentences & earlier) - (own & incoming))
        edited = (gone.remove_from(text).encode(errors="surrogateescape") for text in texts)
        return [data and new for data, new in zip(versions, edited, strict=True)]

    def add_name(self, path: str, new_name: str) -> None:
        self.renamed.add(f"{stable_id(path)} {new_name}")

    def new_path(self, path: str) -> str:
        """The path after the renaming of the file and of the folders above it."""
        # The names are from a file that anyone may have edited.
        rows = (re.fullmatch(r"(\w+) ([^./\\\0][^/\\\0]*)", row) for row in self.renamed)
        names, parts = {row[1]: row[2] for row in rows if row}, path.split("/")
        return "/".join(names.get(stable_id("/".join(parts[: at + 1])), part) for at, part in enumerate(parts))

    def rename_before_merging(self, folders: Sequence[Path], paths: Collection[str]) -> list[str]:
        """Give each file that an erase renamed on one side its new name in all three folders: ours, the base, theirs.

        The other side's changes then reach the renamed file, and do not bring the old name back. Gives the new paths.
        """
        ours, base, theirs = folders
        renamed = {
            path: new
            for path in (paths if self.renamed else ())
            if (new := self.new_path(path)) != path
            and (base / path).exists()
            and not any(os.path.lexists(folder / path) and os.path.lexists(folder / new) for folder in folders)
            and not ((ours / path).exists() and (theirs / path).exists())
        }
        for path, new in renamed.items():
            for folder in (folder for folder in folders if (folder / path).is_file()):
                disk.make_folder((folder / new).parent)
                disk.rename(folder / path, folder / new)
                with contextlib.suppress(OSError):
                    # The name may be that of a folder, which goes once it is empty.
                    os.removedirs((folder / path).parent)
        return list(renamed.values())


def _fingerprints(text: str) -> set[str]:
    return set(map(fingerprint, sentences.split(text)))
