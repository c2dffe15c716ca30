"""Removing text for good: one walk over all that a home keeps, which lists what would go or takes out what was chosen.

Erase, purge and sync differ only in which text they ask about. The same code makes the list and carries it out, and it
takes a piece of text only if the key of its row was chosen. So nothing goes that was not on the list.
"""

import contextlib
import fnmatch
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument, SoulError, SoulMemoryError
from soul_mcp.memory.place import Place
from soul_mcp.store import blocks, disk, failing, layout
from soul_mcp.store.entries import Entry, stable_id
from soul_mcp.store.entry_files import EntryFiles
from soul_mcp.store.erased import FOLDER, Erased
from soul_mcp.store.secrets import masked
from soul_mcp.store.state import Document, Log
from soul_mcp.store.text import is_text, read_bytes, well_formed
from soul_mcp.store.trash import Forgotten, Trash
from soul_mcp.wording import named

# Rows are numbered in this order. What we write by ourselves comes last, so that it shifts no other row's number.
Kind = Literal[
    "entry", "older", "forgotten", "note", "sentence", "words", "name", "code", "removed", "returned",
    "history", "turn", "answer", "state", "logs",
]  # fmt: skip
# What happens to a row of each kind, as the person is told.
FATES: dict[Kind, str] = {
    "entry": "Memories that go whole",
    "older": "Their older versions, which are only forgotten, so that they do not count again",
    "forgotten": "Forgotten memories",
    "note": "Notes about it, which go whole with their earlier versions",
    "sentence": "Sentences that go",
    "words": "Lines in which the words are replaced",
    "name": "Files and folders that are renamed",
    "code": "Lines of code in which the words would be replaced",
    "removed": "Memories that another program took out of their file",
    "returned": "Forgotten memories that another program put back, and that count again",
    "history": "Text that goes from earlier versions",
    "turn": "Turns of conversations that go whole",
    "answer": "Answers to those turns, which do not hold the words",
    "state": "Settings in which the words are replaced",
    "logs": "Logs that are cleared whole, as they may say it in other words",
}
# The fields of an entry that only a program wrote. Every other text in an entry is something that was said.
_BOOKKEEPING = {"id", "origin", "via", "batch", "source", "profile"}
_LOGS = ("activity.jsonl", "voice.jsonl")
_NOTIFICATION = "notification.json"
# A temporary file that is younger than this may belong to a write that is under way.
_WRITE_SECONDS = 1.0


@dataclass(frozen=True)
class Row:
    """`text` is all that goes, with any credential masked. `key` stays the same for as long as that text does.

    A row that is only `offered` stays unless the person adds it.
    """

    key: str
    kind: Kind
    path: str
    text: str
    id: str = ""
    offered: bool = False


@dataclass(frozen=True)
class Listed:
    """Rows are numbered from 1. `left` has a sentence on each thing that is not reached."""

    rows: list[Row]
    left: list[str] = field(default_factory=list)

    def keys(self, keep: Collection[str] = (), also: Collection[str] = ()) -> list[str]:
        """The keys of the rows that go. The person names a row to `keep` or to take `also` by its number or its key."""
        known = {name: row.key for number, row in enumerate(self.rows, 1) for name in (str(number), row.key)}
        for name in (*keep, *also):
            if name not in known:
                raise InvalidArgument(f"The list has no row {name[:40]!r}, so nothing was erased. Look at it again.")
        kept, added = ({known[name] for name in names} for names in (keep, also))
        return [row.key for row in self.rows if row.key not in kept and (not row.offered or row.key in added)]


class Sweep:
    """A subclass says what it wants of each entry and each text, by asking `goes` about it."""

    def __init__(self, place: Place) -> None:
        self.place, self.writer, self.root = place, place.writer, place.writer.root
        self.chosen: set[str] = set()
        self._start()

    def _start(self) -> None:
        self.rows: dict[str, Row] = {}
        # The hashes of what goes.
        self.erased = Erased()
        # Under each sentence that tells the person of something which stays, the names of those things.
        self.left: dict[str, set[str]] = defaultdict(set)
        # By path, the steps that remove the chosen text.
        self._steps: list[tuple[str, Callable[[], object]]] = []

    def edit_entry(self, path: str, entry: Entry, lines: bytes, is_earlier: bool) -> bytes | None:
        """What becomes of an entry's lines, in a file or in an earlier version of it. None takes the entry out."""
        raise NotImplementedError

    def takes_forgotten(self, gone: Forgotten) -> bool:
        raise NotImplementedError

    def edit_text(self, path: str, text: str, is_earlier: bool) -> str:
        """What becomes of markdown that is no entry."""
        return text

    def may_concern(self, data: bytes) -> bool:
        """A quick test that spares parsing a file, or one of its entries."""
        return True

    def before_file(self, path: str, data: bytes) -> None:
        """This is called once for each file of any kind, before its text is asked about."""

    def look_at_file(self, path: str, data: bytes) -> None:
        """This is called once for each file of any kind, after its text was asked about."""

    def look_further(self) -> None:
        """This is called after all files were looked at."""

    def prepare(self) -> None:
        """This is called before any text is removed."""

    def rename(self) -> None:
        """This is called after all text was removed."""

    def find(self) -> Listed:
        """The list. Nothing is changed."""
        self._start()
        self.place.recover()
        for path in self._files():
            self._look_at(path)
        for path in self.writer.history.paths():
            # Every version is looked at, as each may add rows.
            changed = [self._edited(path, True, data) != data for _, data in self.writer.history.contents(path)]
            if any(changed):
                self.add_step(path, partial(self._rewrite_history, path))
        for trash in self._trashes():
            for gone in trash.stored():
                self.takes_forgotten(gone)
        self.look_further()
        if self.rows:
            self.ask_about_logs(offered=all(row.offered for row in self.rows.values()))
        left = [f"{sentence}: {masked(named(sorted(names)))}." for sentence, names in self.left.items() if names]
        if self.rows and layout.is_under_git(self.root):
            left.append(
                "Another machine loses the listed text when it syncs. What only that machine holds is not on this list,"
                " so run the same command there. Git's history keeps what was committed. To be rid of it, sync every"
                " machine, delete the remote and each home's .git folder, and sync to a new remote."
            )
        return Listed(sorted(self.rows.values(), key=lambda row: get_args(Kind).index(row.kind)), left)

    def carry_out(self, keys: Collection[str] | None = None) -> Listed:
        """Remove the rows with these keys, or else all that are not only offered. Gives the rows that went.

        After a failure this can be run again, and does the rest.
        """
        self.writer.require_writable()
        if not os.path.isdir(self.root):
            return Listed([])
        self.chosen = set(self.find().keys() if keys is None else keys)
        found = self.find()
        if faults := _attempt("the home", self.prepare):
            raise SoulMemoryError(f"Nothing was erased. {faults[0]} Put that right and run the same command again.")
        failed: dict[str, list[str]] = {}
        for path, step in self._steps:
            failed[path] = failed.get(path) or _attempt(path, step)
        # A second run finds its list by the trash and the old names, so those change only once all else is gone.
        faults = [fault for own in failed.values() for fault in own]
        faults = faults or _attempt("the forgotten memories", self._empty_trash)
        faults = faults or _attempt("the names of files", self.rename)
        faults += _attempt("the index", self.scrub)
        if faults:
            raise SoulMemoryError(
                f"Only part of it was erased. {' '.join(faults[:5])} "
                "Put that right and run the same command again, which does the rest."
            )
        return Listed([row for row in found.rows if row.key in self.chosen], found.left)

    def goes(self, kind: Kind, path: str, text: str, entry_id: str = "", offered: bool = False, key: str = "") -> bool:
        """Put a piece of text on the list, and say whether it was chosen. The same text in one file is one row."""
        key = key or stable_id(path, entry_id, *text.split())
        if key not in self.rows:
            self.rows[key] = Row(key, kind, path, masked(well_formed(text.strip())), entry_id, offered)
        return key in self.chosen

    def entry_goes(self, kind: Kind, path: str, entry: Entry, lines: bytes, offered: bool = False) -> bool:
        """As `goes`, for a whole entry. Its copies in any file are one row, as long as they say the same."""
        if not self.goes(kind, path, all_text_of(entry), entry.id, offered, key_of(entry)):
            return False
        self.erased.add_entry(entry, blocks.has_written_id(lines))
        return True

    def ask_about_logs(self, offered: bool = False) -> None:
        files = (file for folder in self._state_folders() for name in _LOGS for file in Log(folder / name).files)
        notifications = (folder / _NOTIFICATION for folder in self._state_folders())
        text = "The reasons given for changes, what the voice was told and said, and its notification."
        if any(map(os.path.exists, (*files, *notifications))) and self.goes("logs", ".state", text, "", offered):
            # This comes first, since a second run that finds nothing else would not list the logs.
            self.add_step("the logs", self._clear_logs, first=True)

    def add_step(self, path: str, step: Callable[[], object], first: bool = False) -> None:
        self._steps.insert(0 if first else len(self._steps), (path, step))

    def holds_entries(self, path: str, data: bytes) -> bool:
        """A backup of a file of entries holds them too, whatever it is called."""
        return self.writer.entry_files.holds_entries(path) or bool(blocks.written_ids(data))

    def scrub(self) -> None:
        """Remove what our own working files and the index still hold of text that is no longer in the home."""
        writer, memory_paths = self.writer, self.writer.entry_files.memory_paths()
        for file in (self.root / path for path in memory_paths):
            if (recent := writer.recent_edits(file)) and recent.exists():
                with writer.lock(file):
                    recent.keep_only_current_text()
        # Taking a file's lock removes the note of an append that was cut short, which holds its text.
        writer.recover_appends(writer.entry_files.paths())
        for folder, folders, names in _walk(self.root):
            for name in fnmatch.filter([*folders, *names], disk.TEMPORARY_NAMES):
                _delete_if_abandoned(folder / name)
        # The cause of a failure may quote the name of a file.
        disk.delete(self.root / failing.HOME_FOLDER)
        self.place.search.scrub(memory_paths)

    def _files(self) -> Iterator[str]:
        for folder, folders, names in _walk(self.root):
            folders[:] = sorted(set(folders) - {".history", FOLDER, "locks" if folder.name == ".state" else ""})
            for name in sorted(set(names) - set(fnmatch.filter(names, disk.TEMPORARY_NAMES))):
                if layout.is_memory(name) or not os.path.islink(folder / name):
                    yield (folder / name).relative_to(self.root).as_posix()

    def _look_at(self, path: str) -> None:
        try:
            data = read_bytes(self.root / path, limits.ENTRY_FILE_BYTES if is_prose(path) else limits.NOTE_BYTES) or b""
        except SoulError:
            self.left["These files are too large or could not be read, and were not searched"].add(path)
            return
        self.before_file(path, data)
        if is_prose(path) and self._edited(path, False, data) != data:
            self.add_step(path, partial(self.change, path, partial(self._edited, path, False)))
        self.look_at_file(path, data)

    def _edited(self, path: str, is_earlier: bool, data: bytes) -> bytes:
        if b"\0" in data or not is_prose(path) or not self.may_concern(data):
            return data
        if not self.holds_entries(path, data):
            return on_text(lambda text: self.edit_text(path, text, is_earlier), data)
        edit = partial(self._edited_block, path, is_earlier)
        # Two blocks with one id can say different things, and then only one of them may be chosen.
        leaving, staying, changing = dict[str, None](), set[str](), set[str]()
        for key, start, end in blocks.listing(data):
            lines = data[start:end].lstrip(b"\r\n")
            if (edited := edit(lines)) is None:
                leaving[key] = None
            else:
                staying.add(key)
                changing.update([key] if edited != lines else [])
        for key in changing | (staying & leaving.keys()):
            data = blocks.change(data, key, lambda lines: (edit(lines) or b"").rstrip(b"\r\n"))
        # A tombstone tells a sync that the entry was not deleted by mistake.
        tombstone = not is_earlier and layout.is_memory(path) and layout.is_under_git(self.root)
        for key in (key for key in leaving if key not in staying):
            data = blocks.take(data, key, tombstone and f"<!-- id={key}".encode() in data).data
        return data

    def _edited_block(self, path: str, is_earlier: bool, lines: bytes) -> bytes | None:
        if not self.may_concern(lines):
            return lines
        if entry := blocks.parsed(lines if is_text(lines) else lines.decode(errors="replace").encode()):
            return self.edit_entry(path, entry, lines, is_earlier)
        return on_text(lambda text: self.edit_text(path, text, is_earlier), lines)

    def change(self, path: str, edit: Callable[[bytes], bytes | None]) -> None:
        self.writer.change(self.root / path, lambda data: None if data is None else edit(data), history=False)

    def _rewrite_history(self, path: str) -> None:
        with self.writer.lock(self.root / path):
            # An earlier step may have taken the whole note.
            if any(self.writer.history.contents(path)):
                self.writer.history.rewrite(path, partial(self._edited, path, True))

    def _empty_trash(self) -> None:
        for trash in self._trashes():
            trash.discard(self.takes_forgotten)

    def _clear_logs(self) -> None:
        for folder in self._state_folders():
            for name in _LOGS:
                Log(folder / name).clear()
            if os.path.exists(folder / _NOTIFICATION):
                Document(self.writer, folder / _NOTIFICATION).write(None)

    def _state_folders(self) -> list[Path]:
        return [(self.root / path).parent / ".state" for path in self.writer.entry_files.memory_paths()]

    def _trashes(self) -> list[Trash]:
        """The home's own, and those that a SoulAgent keeps beside a project's MEMORY.md."""
        folders = [folder.parent for folder in self._state_folders()[1:]]
        return [self.writer.trash, *(Trash(folder, EntryFiles(folder, layout.MEMORY)) for folder in folders)]


def said_in(entry: Entry) -> dict[str, str]:
    """The entry's text, and each other field that holds words, by name."""
    values = {name: getattr(entry, name) for name in Entry.__dataclass_fields__ if name not in _BOOKKEEPING}
    return {name: value for name, value in values.items() if value and isinstance(value, str)}


def all_text_of(entry: Entry) -> str:
    fields = said_in(entry) | {"tags": ", ".join(entry.tags), "conversation": ""}
    return "\n".join(value if name == "text" else f"({name}: {value})" for name, value in fields.items() if value)


def key_of(entry: Entry) -> str:
    return stable_id(entry.id, *all_text_of(entry).split())


def is_prose(path: str) -> bool:
    """Whether this is markdown, or an editor's backup of some, such as MEMORY.md.bak or MEMORY.md~."""
    return bool(re.search(r"(?i)\.(?:md|markdown)(?:~|\.(?:bak|backup|orig|old|save|~?\d+~?))?$", path))


def is_log(path: str) -> bool:
    return ".state" in path.split("/") and path.rpartition("/")[2].replace(".1.", ".") in (*_LOGS, _NOTIFICATION)


def on_text(edit: Callable[[str], str], data: bytes) -> bytes:
    """Edit bytes as text. Those that are not UTF-8 stay as they are."""
    return edit(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _attempt(what: str, step: Callable[[], object]) -> list[str]:
    """A sentence on why the step failed, if it did."""
    try:
        step()
    except (OSError, SoulError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
        # The writer's own advice speaks of one write, and would say that nothing was changed.
        reason = getattr(cause, "strerror", None) or str(cause).partition(" Nothing was")[0]
        return [f"Could not change {what}: {reason.rstrip('.')}."]
    return []


def _walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As os.walk, with hidden folders, but without git's own and those of dependencies."""
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != ".git" and (name[0] == "." or not layout.is_skipped(name))]
        yield Path(folder), folders, names


def _delete_if_abandoned(temporary: Path) -> None:
    """A crash leaves temporary files. A write that is under way renames its own within moments."""
    with contextlib.suppress(FileNotFoundError):
        deadline = min(time.time(), temporary.stat().st_mtime) + _WRITE_SECONDS
        while os.path.exists(temporary) and time.time() < deadline:
            time.sleep(0.01)
        disk.delete(temporary)
