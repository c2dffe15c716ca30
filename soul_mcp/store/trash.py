"""The entries that left their files, kept under .history/forgotten/ until a purge.

Each file there is one step, with a JSON line for each entry that went in it.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from soul_mcp import limits
from soul_mcp.store import blocks, disk, layout
from soul_mcp.store.dates import parse_time
from soul_mcp.store.entries import Entry, stable_id
from soul_mcp.store.entry_files import EntryFiles
from soul_mcp.store.secrets import masked
from soul_mcp.store.state import Log, json_rows
from soul_mcp.store.text import read_entry_file


@dataclass(frozen=True)
class Forgotten:
    """An entry's exact lines, the file that they left, and when.

    `after` has the ids of the blocks that they followed, nearest first, parted by commas. `by_hand` says that the
    person deleted the entry in an editor; otherwise `via` forgot it.
    """

    id: str
    path: str
    block: str
    after: str
    when: str
    step: str = ""
    via: str = ""
    by_hand: bool = False

    @property
    def lines(self) -> bytes:
        return self.block.encode(errors="replace")

    @cached_property
    def entry(self) -> Entry:
        """The first, if the file had several copies of it."""
        first = next(iter(blocks.listing(self.lines)), None)
        return blocks.parsed(self.lines[: first.end] if first else b"") or Entry(self.id, "", None)

    @property
    def text(self) -> str:
        return masked(self.entry.text)


_FIELD_TYPES = {field.name: bool if field.name == "by_hand" else str for field in fields(Forgotten)}


class Trash:
    def __init__(self, root: Path, files: EntryFiles) -> None:
        self._files = files
        self._folder = root / ".history" / "forgotten"
        # Release 0.1.0 logged each new entry here. Those that have left their file count as deleted by hand.
        self._old_log = Log(root / ".history" / "appended.jsonl")
        self._read: dict[Path, tuple[disk.Signature | None, list[Forgotten]]] = {}

    def keep(self, step: str, entries: Sequence[Forgotten]) -> None:
        """Set which entries a step holds."""
        file = self._folder / f"{step}.json"
        rows = (limits.to_json({name: getattr(entry, name) for name in _FIELD_TYPES}) for entry in entries)
        if entries:
            disk.replace(file, "\n".join(rows).encode(errors="replace"))
        else:
            disk.delete(file)

    def discard(self, goes: Callable[[Forgotten], bool]) -> None:
        self._rewrite(lambda entry: None if goes(entry) else entry)

    def rename(self, new_path: Callable[[str], str]) -> None:
        self._rewrite(lambda entry: replace(entry, path=new_path(entry.path)))

    def _rewrite(self, edit: Callable[[Forgotten], Forgotten | None]) -> None:
        old_log = [entry for file in self._old_log.files for entry in self._entries_in(file)]
        if any(edit(entry) != entry for entry in old_log):
            # What is still wanted of the old log moves into steps, and the log goes.
            for entry in filter(None, map(edit, self._absent(old_log))):
                self.keep(entry.step, [entry])
            self._old_log.clear()
        for file in self._step_files():
            entries = self._entries_in(file)
            kept = list(filter(None, map(edit, entries)))
            if kept != entries or not kept:
                self.keep(file.stem, kept)

    def forgotten(self) -> list[Forgotten]:
        """The entries that can be restored, newest first. Those of one step are in the order in which they went."""
        latest: dict[tuple[str, str], Forgotten] = {}
        for entry in sorted(self.stored(), key=_time_of, reverse=True):
            latest.setdefault((entry.id, entry.path), entry)
        return self._absent(list(latest.values()))

    def stored(self) -> list[Forgotten]:
        """All that is kept here, also the copies of entries that are in a file again."""
        return [entry for file in (*self._old_log.files, *self._step_files()) for entry in self._entries_in(file)]

    def _absent(self, entries: list[Forgotten]) -> list[Forgotten]:
        # The paths are from a file in the home, which anyone may have edited.
        ours = set(filter(self._files.is_own, {entry.path for entry in entries}))
        # A sync tool's copy that the person has deleted since is not made again.
        ours = {path for path in ours if not layout.is_conflict_copy(path) or self._files.exists(path)}
        entries = [entry for entry in entries if entry.path in ours]
        absent = [entry for entry in entries if not self._files.may_hold(entry.path, entry.id, entry.lines)]
        if not absent:
            return []
        # An entry may live on in another file, as when it was moved or its project's folder was renamed.
        others = self._files.paths() if any(entry.by_hand for entry in absent) else self._files.memory_paths()
        # Only turns come to stand among turns, and years of those take long to read.
        if not any(layout.holds_turns(entry.path) for entry in absent if entry.by_hand):
            others = [path for path in others if not layout.holds_turns(path)]
        elsewhere = self._files.written_among({entry.id for entry in absent}, others)
        return [entry for entry in absent if entry.id not in elsewhere]

    def _step_files(self) -> list[Path]:
        return [self._folder / name for name in disk.names_in(self._folder) if name.endswith(".json")]

    def _entries_in(self, file: Path) -> list[Forgotten]:
        signature, known = disk.signature_of(file), self._read.get(file)
        if not known or known[0] != signature:
            rows = json_rows(read_entry_file(file))
            if file in self._old_log.files:
                rows = [row | {"step": stable_id(str(row.get("id")), "by hand"), "by_hand": True} for row in rows]
            else:
                rows = [row | {"step": file.stem} for row in rows]
            known = self._read[file] = signature, [entry for entry in map(_from_row, rows) if entry]
        return known[1]


def _time_of(entry: Forgotten) -> float:
    when = parse_time(entry.when)
    return when.timestamp() if when else 0


def _from_row(row: dict[str, Any]) -> Forgotten | None:
    """None for a row that is damaged."""
    known = {name: row[name] for name, kind in _FIELD_TYPES.items() if isinstance(row.get(name), kind)}
    with contextlib.suppress(TypeError):
        return Forgotten(**known)
    return None
