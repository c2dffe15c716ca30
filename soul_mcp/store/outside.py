"""Noticing what other programs did to a memory file. The file is the truth, so nothing here changes it.

A log beside the file has a JSON line for each of our edits, and after each change a line with the file's signature. A
file whose signature is another was changed by someone else. An entry of ours that has left it then goes from the log
into the trash, from where it can be restored. That, and the return of a forgotten entry, is noted in
.state/outside.jsonl until the person has looked.
"""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from soul_mcp import limits
from soul_mcp.store import blocks, disk
from soul_mcp.store.entries import new_id
from soul_mcp.store.erased import Erased
from soul_mcp.store.state import Log, json_rows, now
from soul_mcp.store.steps import Edit
from soul_mcp.store.text import is_text, read_entry_file, storage_errors
from soul_mcp.store.trash import Forgotten, Trash

_LAST_LINE_BYTES = 200
# A quote inside a JSON string is escaped, so this finds only a row's own id.
_ROW_ID = re.compile(rb'"id": "([\w-]+)"')
REMOVED, RETURNED = "entries_removed", "entries_returned"
# An editor that saves in place empties the file first. This is how long it gets to write the rest.
_SAVING_SECONDS = 0.03


class Seen(NamedTuple):
    """The file as we last left it or read it."""

    signature: disk.Signature | None
    is_text: bool


class EditLog:
    """Whoever changes this holds the memory file's lock."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._log = file.parent / ".history" / "recent" / f"{file.name.casefold()}.jsonl"
        # Release 0.2.0 kept the earlier half of the log in a file of its own.
        self._earlier_half = self._log.with_suffix(".1.jsonl")

    def exists(self) -> bool:
        return os.path.exists(self._log) or os.path.exists(self._earlier_half)

    def seen_as(self, signature: disk.Signature | None) -> Seen | None:
        """None unless the file had this signature when any of our processes last changed or read it."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError), self._log.open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - _LAST_LINE_BYTES, 0))
            row = json.loads(log.read().rpartition(b"\n")[2])
            if (row["signature"] and tuple(row["signature"])) == signature:
                return Seen(signature, row["is_text"])
        return None

    def add(self, edits: Iterable[Edit], seen: Seen | None) -> None:
        """Note a change that is made. `seen` is None if someone else may have changed the file too."""
        # The change itself is made, so a failure here must not be reported. The next writer reads the file whole.
        with contextlib.suppress(OSError), disk.opened(self._log, os.O_WRONLY | os.O_APPEND) as descriptor:
            disk.write_all(descriptor, _encoded(edits, seen))

    def ids(self) -> list[str]:
        """Every entry that was edited, in the order of their first edits."""
        return list(dict.fromkeys(found[1].decode() for row in self._rows() if (found := _ROW_ID.search(row))))

    def edits_of(self, ids: Set[str]) -> list[Edit]:
        """The edits of these entries, oldest first. The other rows are not parsed."""
        rows = (row for row in self._rows() if (found := _ROW_ID.search(row)) and found[1].decode() in ids)
        return [edit for row in rows for edit in map(Edit.from_json, json_rows(row)) if edit] if ids else []

    def first_written(self, entry_id: str) -> bytes:
        """An entry's lines as we first wrote them; empty if the log does not go back that far."""
        return next((edit.lines for edit in self.edits_of({entry_id}) if edit.lines), b"")

    def keep_only_current_text(self) -> None:
        """Remove from the log whatever the file no longer says. Its present entries can still be restored."""
        seen, present = self.seen_as(disk.signature_of(self._file)), blocks.by_id(read_entry_file(self._file))
        disk.replace(self._log, _encoded((Edit(key, present[key]) for key in self.ids() if key in present), seen))
        # Release 0.2.0 also kept a checksum of each line of the file.
        for file in (self._earlier_half, self._log.with_suffix(".lines")):
            disk.delete(file)

    def _rows(self) -> Iterable[bytes]:
        for file in filter(os.path.exists, (self._earlier_half, self._log)):
            with storage_errors("read", file), file.open("rb") as rows:
                yield from rows


def _encoded(edits: Iterable[Edit], seen: Seen | None) -> bytes:
    rows = [*(edit.to_json() for edit in edits), *([seen._asdict()] if seen else [])]
    return "".join(f"\n{json.dumps(row)}" for row in rows).encode()


@dataclass
class Change:
    """One entry that left `path` or returned to it, and how many wakes have told of that."""

    code: str
    path: str
    id: str
    times_told: int = 0


class _Difference(NamedTuple):
    """Between a file and our log of it. `back` has the lines of the entries from the trash that are in it again."""

    removed: list[Forgotten]
    back: list[Edit]
    changes: list[Change]


class OutsideEdits:
    def __init__(self, root: Path, trash: Trash, read_only: bool) -> None:
        self._root, self._trash = root, trash
        self._log = Log(root / ".state" / "outside.jsonl", 16 * limits.MIB, read_only)

    def catch_up(self, path: str, file: Path, log: EditLog) -> Seen | None:
        """Call with the file's lock held. Gives the file's state, or None if it changed again meanwhile."""
        signature, data = disk.signature_of(file), read_entry_file(file)
        removed, back, changes = self._difference(path, data, log)
        if removed:
            time.sleep(_SAVING_SECONDS)
        if disk.signature_of(file) != signature:
            return None
        if removed:
            self._trash.keep(removed[0].step, removed)
        if back_ids := {edit.id for edit in back}:
            self._trash.discard(lambda gone: gone.by_hand and gone.path == path and gone.id in back_ids)
        for code in (REMOVED, RETURNED):
            self.note(code, (change.id for change in changes if change.code == code), path)
        seen = Seen(signature, is_text(data))
        log.add([*(Edit(gone.id, b"") for gone in removed), *back], seen)
        return seen

    def unnoted(self, path: str) -> list[Change]:
        """What `catch_up` would note, for a process that may not write."""
        file = Path(os.path.realpath(self._root / path))
        log = EditLog(file)
        if not log.exists() or log.seen_as(disk.signature_of(file)):
            return []
        return self._difference(path, read_entry_file(file), log).changes

    def _difference(self, path: str, data: bytes, log: EditLog) -> _Difference:
        # Nothing can be told from a file in UTF-16. What we know stays, for when it is saved as UTF-8 again.
        if b"\0" in data or not log.exists():
            return _Difference([], [], [])
        trashed = [gone for gone in self._trash.stored() if gone.path == path]
        has_hand_written = not all(blocks.has_written_id(gone.lines) for gone in trashed)
        present = set(blocks.by_id(data)) if has_hand_written else blocks.written_ids(data)
        taken_out = Erased.read(self._root).ids | {gone.id for gone in trashed if not gone.by_hand}
        logged, in_question = log.ids(), present & (taken_out | {gone.id for gone in trashed})
        latest = {edit.id: edit for edit in log.edits_of((set(logged) - present) | in_question)}
        left_there = {key for key, edit in latest.items() if edit.lines}

        # Another process of ours may have forgotten or erased an entry, and died before it could log that.
        missing = left_there - present - taken_out
        # A tombstone says that the entry was forgotten on another machine.
        tombstones, step, when = blocks.tombstone_ids(data), new_id(), now()
        removed = []
        for previous, key in zip([*logged[:1], *logged], logged, strict=False):
            if key in missing and blocks.has_written_id(latest[key].lines):
                block = latest[key].lines.rstrip(b"\r\n").decode(errors="replace")
                after = latest[key].after or previous
                removed.append(Forgotten(key, path, block, after, when, step, by_hand=key not in tombstones))
        lines = blocks.by_id(data) if in_question - left_there else {}
        back = [Edit(key, own) for key, own in lines.items() if key in in_question and key not in left_there]
        changes = [Change(REMOVED, path, gone.id) for gone in removed if gone.by_hand]
        returned = {edit.id for edit in back if edit.id in taken_out} | (tombstones & present)
        changes += [Change(RETURNED, path, key) for key in sorted(returned)]
        # A step is restored from its last entry to its first, so the reverse order gives the file's own.
        return _Difference(removed[::-1], back, changes)

    def noted(self) -> list[Change]:
        """The changes that the person has not looked at, oldest first. Some may have been reversed since."""
        changes: dict[str, Change] = {}
        for row in self._log.rows():
            event, ids = row.get("event"), row.get("ids")
            for key in map(str, ids) if isinstance(ids, list) else ():
                if event in (REMOVED, RETURNED):
                    changes[key] = Change(event, str(row.get("path")), key)
                elif event == "told" and key in changes:
                    changes[key].times_told += 1
                elif event == "settled":
                    changes.pop(key, None)
        return list(changes.values())

    def note(self, event: str, ids: Iterable[str], path: str = "") -> None:
        """`event` is a change's code, "told" for a wake that told of it, or "settled" if it needs no more telling."""
        if listed := list(ids):
            self._log.add(event=event, path=path, ids=listed)
