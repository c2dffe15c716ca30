"""Erase: finding every copy of some words in a home, and removing them for good.

An entry is one fact, so one that holds the words goes whole. From a note, and from an entry that is a list,
free-form text or an imported note, only the sentences that hold them go.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from soul_mcp import limits
from soul_mcp.exceptions import Conflict, SoulError
from soul_mcp.memory.forgetting import take_out
from soul_mcp.memory.merging import Merging
from soul_mcp.memory.phrase import MARK, Phrase
from soul_mcp.memory.place import Place
from soul_mcp.memory.renaming import Renaming
from soul_mcp.memory.traces import LOGS, edit_history, on_text, remove_traces, walk_everything
from soul_mcp.store import blocks, entries, layout
from soul_mcp.store.entries import Entry, stable_id
from soul_mcp.store.entry_files import EntryFiles
from soul_mcp.store.erased import FOLDER, Erased, fingerprint
from soul_mcp.store.notices import named
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import ascii_of, is_text, read_bytes, storage_errors
from soul_mcp.store.trash import Trash

Kind = Literal["entry", "line", "name", "history", "state"]

_JSON_FILES = (".json", ".jsonl", ".canvas")
_EXCERPT_CHARS = 120


@dataclass(frozen=True)
class Copy:
    """An "entry" goes whole, a "line" loses a sentence, and a file or folder "name" is changed.

    "history" is an earlier version of `path` or a forgotten entry, and "state" is a log or setting.
    """

    kind: Kind
    path: str
    excerpt: str
    id: str = ""


@dataclass
class Copies:
    """`left` has a sentence on each thing that erasing does not reach."""

    copies: list[Copy] = field(default_factory=list)
    left: list[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        """This changes when the words are written anywhere new. Our own history, logs and record do not count."""
        in_files = (copy for copy in self.copies if copy.kind not in ("history", "state"))
        return stable_id(*(repr(copy) for copy in in_files if not layout.is_record(copy.path)))


class Erasing:
    """One erase. `find` only reads, and notes what `erase` then does."""

    def __init__(self, place: Place, text: str) -> None:
        self._place, self._writer, self._root = place, place.writer, place.writer.root
        self._phrase = Phrase(text)
        self._renaming = Renaming(place.writer, self._phrase)
        self._found, self._erased = Copies(), Erased()
        self._whole_entries: list[str] = []
        self._edits: dict[str, Callable[[bytes], bytes]] = {}
        self._renamed: list[str] = []
        # What stays, and is reported.
        self._not_text, self._unread, self._longer_words = set[str](), set[str](), set[str]()

    def find(self) -> Copies:
        self._place.recover()
        with storage_errors("read", self._root):
            for file in self._files():
                self._look_at(file.relative_to(self._root).as_posix())
            self._look_at_history()
        for names, sentence in (
            (self._not_text, "These files seem to hold it, but are not UTF-8 text. Edit or delete them yourself"),
            (self._unread, "These files are too large or could not be read, and were not searched"),
            (self._longer_words, "Longer words that contain it stay, unless you erase them too"),
        ):
            if names:
                self._found.left.append(f"{sentence}: {masked(named(sorted(names)))}.")
        if self._found.copies and layout.is_under_git(self._root):
            self._found.left.append("Git's history keeps what was committed. Rewrite it, or start a new repository.")
        return self._found

    def erase(self, expected: Copies | str | None) -> Copies:
        writer = self._writer
        writer.require_writable()
        found = self.find()
        if expected is not None and found.digest != (expected if isinstance(expected, str) else expected.digest):
            raise Conflict("The copies have changed since they were shown. Nothing was erased; look at them again.")
        if not os.path.isdir(self._root):
            return found
        with storage_errors("erase in", self._root):
            excluded = self._renaming.excluded_files() if self._renamed else []
            if self._whole_entries:
                take_out(self._place, self._whole_entries, erasing=True)
            for path, edit in self._edits.items():
                writer.change(self._root / path, partial(_if_there, edit), history=False)
            Merging(writer, self._place.search).note_erased(self._erased)
            for trash in self._trashes():
                trash.discard([gone for gone in trash.stored() if self._is_in_lines(gone.lines)])
            edit_history(writer, self._phrase.cut_from)
            self._renaming.rename(self._renamed, excluded)
            if found.copies:
                remove_traces(writer, self._place.search)
            else:
                self._place.search.scrub(writer.entry_files.memory_paths())
        return found

    def _files(self) -> Iterator[Path]:
        """Every file outside the history. On the way, the names that hold the phrase are noted."""
        for folder, folders, names in walk_everything(self._root):
            folders[:] = sorted(set(folders) - {".history", FOLDER, "locks" if folder.name == ".state" else ""})
            for name in (*folders, *sorted(names)):
                path = (folder / name).relative_to(self._root).as_posix()
                if self._renaming.new_name(path) != name:
                    self._renamed.append(path)
                    self._add("name", path, name)
                if name in names and (not os.path.islink(folder / name) or layout.is_memory(name)):
                    yield folder / name

    def _look_at(self, path: str) -> None:
        is_entry_file = self._writer.entry_files.holds_entries(path)
        try:
            data = read_bytes(self._root / path, limits.ENTRY_FILE_BYTES if is_entry_file else limits.NOTE_BYTES) or b""
        except SoulError:
            self._unread.add(path)
            return
        text = data.decode(errors="surrogateescape")
        if "\0" not in text:
            self._longer_words |= self._phrase.longer_words(text) if layout.is_markdown(path) else set()
            if is_entry_file:
                self._look_at_entries(path, data, text)
            elif layout.is_markdown(path):
                self._look_at_note(path, text)
            else:
                self._look_at_other_text(path, text)
        # Read byte by byte, a file in UTF-16 or a Western code page still shows most words.
        if not is_text(data):
            rest = self._edits[path](data) if path in self._edits else data
            if self._phrase.is_in(ascii_of(rest).decode("latin-1")):
                self._not_text.add(path)

    def _look_at_entries(self, path: str, data: bytes, text: str) -> None:
        edited, dropped = list[str](), list[str]()
        for key, lines in blocks.by_id(data).items() if self._phrase.may_be_in(unquote(text)) else ():
            if not self._is_in_lines(lines):
                continue
            entry = blocks.parsed(lines)
            self._note_sentences(entry.text if entry else lines.decode(errors="replace"))
            if entry and self._goes_whole(path, entry, lines):
                # A sync tool's copy may be all that holds the entry, so it is not forgotten like the others.
                (dropped if layout.is_conflict_copy(path) else self._whole_entries).append(key)
                self._note_entry(entry, lines, path)
                excerpts = self._phrase.excerpts(entry.text) or [
                    limits.clip(" ".join(entry.text.split()), _EXCERPT_CHARS)
                ]
                self._add("entry", path, excerpts[0], key)
            else:
                edited.append(key)
                self._erased.edited.update([key] if blocks.has_written_id(lines) else [])
                for excerpt in self._phrase.excerpts(_words_of(lines)):
                    self._add("line", path, excerpt, entry.id if entry else "")
        if edited or dropped:
            self._edits[path] = partial(self._with_entries_edited, edited, dropped)

    def _is_in_lines(self, lines: bytes) -> bool:
        is_candidate = self._phrase.may_be_in(unquote(lines.decode(errors="replace")))
        return is_candidate and self._phrase.is_in(_words_of(lines))

    def _goes_whole(self, path: str, entry: Entry, lines: bytes) -> bool:
        # An import's tags name a whole chat, folder or format, and not what the one entry is about.
        if not layout.is_import(path) and any(map(self._phrase.is_in, entry.tags)):
            return True
        if not self._phrase.is_in(entry.text):
            return False
        # An edit changes a hand-written entry's id, and so would revive one that was replaced.
        files = self._writer.entry_files
        if not blocks.has_written_id(lines) and files.replacing({entry.id}, files.memory_paths()):
            return True
        is_imported_note = layout.is_import(path) and "\n\n" in entry.text and not entries.split_speaker(entry.text)[0]
        if entry.when is None or is_imported_note:
            return False
        # A list is many facts. It goes only if no item is left.
        return entries.list_items(entry.text) < 2 or not entries.list_items(self._phrase.cut_from(entry.text))

    def _with_entries_edited(self, edited: list[str], dropped: list[str], data: bytes) -> bytes:
        for key in dropped:
            data = blocks.take(data, key).data
        for key in edited:
            data = blocks.change(data, key, self._edited_lines)
        return data

    def _edited_lines(self, lines: bytes) -> bytes:
        entry = blocks.parsed(lines)
        if not entry or not blocks.has_written_id(lines) or entry.when is None:
            return on_text(self._phrase.cut_from, lines).rstrip(b"\r\n")
        title, quote = (self._phrase.replaced(text, MARK) for text in (entry.title, entry.quote))
        text = self._phrase.cut_from(entry.text).strip() or MARK
        tags = tuple(self._phrase.replaced(tag, MARK) for tag in entry.tags)
        # The turns of one conversation must still share a key, and no other conversation's.
        key = stable_id(entry.conversation) if self._phrase.is_in(entry.conversation) else entry.conversation
        rendered = entries.render(replace(entry, text=text, title=title, quote=quote, tags=tags, conversation=key))
        return rendered.rstrip(b"\n").replace(b"\n", blocks.newline_of(lines))

    def _look_at_note(self, path: str, text: str) -> None:
        for excerpt in self._phrase.excerpts(text):
            self._add("line", path, excerpt)
            self._edits[path] = partial(on_text, self._phrase.cut_from)
        self._note_sentences(text)

    def _look_at_other_text(self, path: str, text: str) -> None:
        """In settings, scripts and data only the words are replaced, so that the file still works."""
        is_state = ".state" in path.split("/")
        edit: Callable[[str], str] = partial(self._phrase.replaced, mark=self._renaming.stand_in)
        if path.endswith(_JSON_FILES):
            edit = partial(self._phrase.replaced_in_json, mark=self._renaming.stand_in, keys_too=not is_state)
        if edit(text) == text or (Path(path).name in (".gitignore", ".gitattributes") and self._is_ours(path, text)):
            return
        excerpts = self._phrase.excerpts(text.replace("\\n", "\n")) or [""]
        for excerpt in excerpts[:1] if is_state else excerpts:
            self._add("state" if is_state else "line", path, excerpt)
        # The logs are cleared whole.
        if not (is_state and Path(path).name.replace(".1.", ".") in LOGS):
            self._edits[path] = partial(on_text, edit)

    def _is_ours(self, path: str, text: str) -> bool:
        """Whether the phrase stands only in the lines that we wrote into one of git's files."""
        ours = set(layout.STARTERS.get(path, "").splitlines())
        return not any(self._phrase.is_in(line) for line in text.splitlines() if line not in ours)

    def _look_at_history(self) -> None:
        writer, seen = self._writer, {copy.id for copy in self._found.copies}
        kept = [(gone.path, gone.id, gone.lines) for trash in self._trashes() for gone in trash.stored()]
        for path in writer.entry_files.memory_paths():
            recent = writer.recent_edits(self._root / path)
            kept += [(path, edit.id, edit.lines) for edit in recent.copies()] if recent else []
        forgotten = {gone.id for gone in writer.trash.forgotten()}
        for path, key, lines in kept:
            if key not in seen and self._is_in_lines(lines):
                seen.add(key)
                self._add("history", path, self._phrase.excerpts(_words_of(lines))[0], key)
                if key in forgotten and (entry := blocks.parsed(lines)):
                    self._note_entry(entry, lines, path)
                    self._note_sentences(entry.text)
        for path in writer.history.paths():
            texts = (data.decode(errors="replace") for _, data in writer.history.contents(path))
            if text := next(filter(self._phrase.is_in, texts), ""):
                self._add("history", path, self._phrase.excerpts(text)[0])
            elif self._renaming.new_path(path) != path:
                self._add("history", path, path)

    def _note_entry(self, entry: Entry, lines: bytes, path: str) -> None:
        # The real file may hold another text under the same id.
        if not layout.is_conflict_copy(path):
            self._erased.add_entry(entry, blocks.has_written_id(lines))

    def _note_sentences(self, text: str) -> None:
        self._erased.sentences.update(fingerprint(text[start:end]) for start, end in self._phrase.sentences(text))

    def _add(self, kind: Kind, path: str, excerpt: str, entry_id: str = "") -> None:
        self._found.copies.append(Copy(kind, path, masked(excerpt), entry_id))

    def _trashes(self) -> list[Trash]:
        """The home's own, and those that a SoulAgent keeps beside a project's MEMORY.md."""
        folders = [(self._root / path).parent for path in self._writer.entry_files.memory_paths()[1:]]
        return [self._writer.trash, *(Trash(folder, EntryFiles(folder, layout.MEMORY)) for folder in folders)]


def _if_there(edit: Callable[[bytes], bytes], data: bytes | None) -> bytes | None:
    return data and edit(data)


def _words_of(lines: bytes) -> str:
    """All that a block says: for an entry its text, tags and other fields, without the marks of the format."""
    entry = blocks.parsed(lines)
    if not entry:
        return re.sub(r"<!-- end [\w-]+ -->", "", lines.decode(errors="replace"))
    return "\n".join([entry.text, *entry.tags, entry.title, entry.quote, entry.conversation])
