"""What a home has already of the things that an import brings: from earlier imports, and from the hooks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from soul_mcp.store import blocks, entries, layout
from soul_mcp.store.entries import Entry, split_speaker
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import MASK
from soul_mcp.store.text import read_entry_file

# The id of an imported entry, and the other fields of its heading.
HEADING = re.compile(rb"<!-- id=([0-9a-f]{12}) ([^\r\n>]*)(?=-->)")
_REPLACES = re.compile(rb"<!-- id=([\w-]+) [^\r\n>]*?replaces=([\w,-]+)")
_CONVERSATION = re.compile(rb" conversation=(\S+)")
_FILE_NAME = re.compile(r"\d+-(?P<format>[\w-]+)\.md")
_OPENING_CHARS = 24


def ledger_of(file: Path) -> Path:
    """The list of the ids that `file` was written with. While it exists, what was taken out of the file stays out."""
    return file.with_name(f".{file.stem}.ids")


def format_of(path: str) -> str:
    name = _FILE_NAME.fullmatch(path.rpartition("/")[2])
    return name["format"] if name else ""


class Held:
    """It reads each imported file once, and parses only the entries that it is asked about."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._projects = ["", *home.projects()]
        # For each project, the ids that its imports were written with.
        self.ids: dict[str, set[str]] = defaultdict(set)
        # The files that hold turns without a conversation key, with the ids of those turns.
        self.unkeyed: dict[str, set[str]] = {}
        self._ids_by_file: dict[str, set[str]] = {}
        self._masked: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._documents: dict[str, dict[str, list[tuple[str, Entry]]]] = {}
        # For each id that was replaced, the ids of its replacements.
        self._replacements: dict[str, set[str]] = defaultdict(set)
        # Ids that were forgotten, purged or cut out by hand, in any project.
        self.taken_out: set[str] = set()
        for project in self._projects:
            for path, _ in sorted(layout.walk(home.root, layout.in_project(project, "imports"))):
                self._read(project, path)
        self._opening_lengths = {len(opening) for _, opening in self._masked}

    def _read(self, project: str, path: str) -> None:
        file = self._home.root / path
        data = read_entry_file(file)
        headings = {entry_id.decode(): fields for entry_id, fields in HEADING.findall(data)}
        listed = set(read_entry_file(ledger_of(file)).decode(errors="replace").split())
        self._ids_by_file[path] = listed | headings.keys()
        self.ids[project] |= self._ids_by_file[path]
        self.taken_out |= listed - headings.keys()
        self._note_replacements(data)
        if unkeyed := {entry_id for entry_id, fields in headings.items() if b" conversation=" not in fields}:
            self.unkeyed[path] = unkeyed
        for entry in blocks.holding(data, MASK.encode()):
            self._masked[format_of(path), entry.text.partition(MASK)[0][:_OPENING_CHARS]].append(entry)

    def _note_replacements(self, data: bytes) -> None:
        for newer, replaced in _REPLACES.findall(data) if b"replaces=" in data else ():
            for older in replaced.decode().split(","):
                self._replacements[older].add(newer.decode())

    def masked_otherwise(self, format: str, text: str) -> Iterator[Entry]:
        """The entries that may be `text` as an earlier version of the mask left it."""
        for length in self._opening_lengths:
            candidates = self._masked.get((format, text[:length]), ())
            yield from (entry for entry in candidates if _is_masked_form(entry.text, text))

    def versions(self, format: str, name: str) -> list[tuple[str, Entry]]:
        """Each entry that was imported from a document of this name, oldest first, with the file that it went to."""
        if format not in self._documents:
            by_name = defaultdict(list)
            for path, ids in self._ids_by_file.items():
                if format_of(path) == format:
                    present = entries.parse(read_entry_file(self._home.root / path), path)
                    absent = ids.difference(entry.id for entry in present)
                    for entry in [*present, *filter(None, map(self._elsewhere.get, sorted(absent)))]:
                        by_name[entry.tags[0] if entry.tags else ""].append((path, entry))
            self._documents[format] = dict(by_name)
        return self._documents[format].get(name, [])

    def is_corrected(self, entry_id: str, versions: set[str]) -> bool:
        """Whether the person forgot this entry, or replaced it by one that is not among these imported versions."""
        return entry_id in self._forgotten or bool(self._all_replacements.get(entry_id, set()) - versions)

    @cached_property
    def _forgotten(self) -> dict[str, Entry]:
        return {gone.id: gone.entry for gone in self._home.writer.trash.forgotten()}

    @cached_property
    def _elsewhere(self) -> dict[str, Entry]:
        """The entries that have left their import: forgotten ones, and those moved to a MEMORY.md."""
        found = dict(self._forgotten)
        for data in self._memory_files():
            for entry_id in blocks.written_ids(data) & self.taken_out:
                found |= {entry.id: entry for entry in blocks.holding(data, f"<!-- id={entry_id} ".encode())}
        return found

    @cached_property
    def _all_replacements(self) -> dict[str, set[str]]:
        for data in self._memory_files():
            self._note_replacements(data)
        return self._replacements

    def _memory_files(self) -> Iterator[bytes]:
        return (read_entry_file(self._home.root / layout.memory_path(project)) for project in self._projects)


class Captured:
    """The turns that the hooks have kept for good, or that the person has forgotten since.

    Turns that expire do not count, since an import is the way to keep them.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        # A transcript gives its turns one after the other, so only one conversation is held at a time.
        self._lines_said = lru_cache(1)(self._read_conversation)

    def has(self, conversation: str, text: str) -> bool:
        """Lines are compared, since a host may give the hook in one piece what its transcript has as several turns."""
        return bool(conversation) and _lines(text) <= self._lines_said(conversation)

    def _read_conversation(self, conversation: str) -> set[tuple[str, str]]:
        key = entries.encoded(conversation).encode()
        turns = list(self._forgotten.get(conversation, ()))
        for file in self._files.get(key, ()):
            turns += blocks.holding(read_entry_file(file), b" conversation=" + key + b" ")
        return {line for turn in turns for line in _lines(turn.text)}

    @cached_property
    def _files(self) -> dict[bytes, list[Path]]:
        """The files that hold each conversation. Earlier releases captured turns into MEMORY.md."""
        root, files = self._home.root, defaultdict(list)
        for project in ("", *self._home.projects()):
            kept = (path for path, _ in layout.walk(root, layout.in_project(project, layout.CONVERSATIONS)))
            for path in (layout.memory_path(project), *filter(layout.is_kept, kept)):
                for key in set(_CONVERSATION.findall(read_entry_file(root / path))):
                    files[key].append(root / path)
        return files

    @cached_property
    def _forgotten(self) -> dict[str, list[Entry]]:
        turns = defaultdict(list)
        for gone in self._home.writer.trash.forgotten():
            if not layout.is_import(gone.path):
                turns[gone.entry.conversation].append(gone.entry)
        return turns


def _lines(turn: str) -> set[tuple[str, str]]:
    """Each line of a turn, with its speaker."""
    speaker, words = split_speaker(turn)
    return {(speaker, line.strip()) for line in words.splitlines() if line.strip()}


def _is_masked_form(stored: str, text: str) -> bool:
    """Whether `stored` is `text` with some of its words, or a private key, masked."""
    first, *pieces = stored.split(MASK)
    if not text.startswith(first):
        return False
    position = len(first)
    for number, piece in enumerate(pieces, 1):
        start = len(text) - len(piece) if number == len(pieces) else text.find(piece, position + 1)
        hidden = text[position:start]
        if start <= position or not text.startswith(piece, start):
            return False
        if len(hidden.split()) > 1 and not hidden.startswith("-----BEGIN"):
            return False
        position = start + len(piece)
    return position == len(text)
