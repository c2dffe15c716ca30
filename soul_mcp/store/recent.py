"""Our latest edits of one memory file, kept beside it, so that a save by an editor that never saw them can be repaired.

The log has a JSON line for each edit, and after each change a line with the file's signature. A file whose signature
is another was changed by someone else. A second file holds a checksum of each line that the file had when we last
read it whole.
"""

import contextlib
import json
import os
import time
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from soul_mcp import limits
from soul_mcp.store import blocks, disk
from soul_mcp.store.edits import Edit, checksums
from soul_mcp.store.log import json_rows
from soul_mcp.store.text import read_entry_file

# The log is two files. When the newer passes this size, it takes the place of the older.
LOG_BYTES = 2 * limits.MIB
# An editor's copy is taken to be no older than this.
REPAIR_DAYS = 7
# No editor can have a copy of a missing file, so that counts as this one line, which no save keeps.
NO_FILE = 0
_LAST_LINE_BYTES = 200


class Seen(NamedTuple):
    """The file as we last left it or read it."""

    signature: disk.Signature | None
    is_text: bool


@dataclass(frozen=True)
class Past:
    """`lines` are the checksums of what the file held. `repairable` are the newest of `edits`."""

    lines: set[int]
    edits: list[Edit]
    repairable: list[Edit]


class RecentEdits:
    """Whoever changes this holds the memory file's lock."""

    def __init__(self, file: Path) -> None:
        self._file = file
        folder, name = file.parent / ".history" / "recent", file.name.casefold()
        self._log, self._older_log = folder / f"{name}.jsonl", folder / f"{name}.1.jsonl"
        self._checksums = folder / f"{name}.lines"
        self._seen: Seen | None = None

    def exists(self) -> bool:
        return os.path.exists(self._checksums)

    def seen_as(self, signature: disk.Signature | None) -> Seen | None:
        """None unless the file had this signature when any of our processes last changed or read it."""
        seen = self._seen
        if not seen or seen.signature != signature:
            seen = self._seen = self._last_seen()
        return seen if seen and seen.signature == signature else None

    def _last_seen(self) -> Seen | None:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError), self._log.open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - _LAST_LINE_BYTES, 0))
            row = json.loads(log.read().rpartition(b"\n")[2])
            return Seen(row["signature"] and tuple(row["signature"]), row["is_text"])
        return None

    def add(self, edits: Iterable[Edit], seen: Seen | None) -> None:
        """Note a change that is made. `seen` is None if someone else may have changed the file too."""
        now = int(time.time())
        self._write([{"time": now, **edit.to_json()} for edit in edits], seen)

    def accept(self, data: bytes, seen: Seen | None, overruled: Iterable[str] = ()) -> None:
        """Take `data` for what the file should hold. Earlier edits of the `overruled` ids are never made again."""
        lines = (NO_FILE,) if seen and not seen.signature else checksums(data)
        with contextlib.suppress(OSError):
            disk.replace(self._checksums, array("I", lines).tobytes())
            self._write([{"overruled": list(overruled)}], seen)

    def _write(self, rows: list[dict[str, object]], seen: Seen | None) -> None:
        # The change itself is made, so a failure here must not be reported. The next writer reads the file whole.
        self._seen = None
        with contextlib.suppress(OSError):
            with disk.opened(self._log, os.O_WRONLY | os.O_APPEND) as descriptor:
                disk.write_all(descriptor, _encoded([*rows, seen._asdict()] if seen else rows))
                is_full = os.fstat(descriptor).st_size > LOG_BYTES
            if is_full:
                # No signature is left, so the next writer renews the checksums before any edit is dropped.
                os.replace(self._log, self._older_log)
            else:
                self._seen = seen

    def past(self) -> Past:
        stored = read_entry_file(self._checksums)
        lines = set(array("I", stored[: len(stored) // 4 * 4]))
        timed: list[tuple[Any, Edit]] = []
        since_checksums: list[Edit] = []
        for row in self._rows():
            if edit := Edit.from_json(row):
                timed.append((row.get("time"), edit))
                since_checksums.append(edit)
            elif isinstance(overruled := row.get("overruled"), list):
                since_checksums.clear()
                if ids := set(map(str, overruled)):
                    timed = [(when, edit) for when, edit in timed if edit.id not in ids]
        for edit in since_checksums:
            lines.difference_update(edit.before)
            lines.update(checksums(edit.lines))
        oldest = time.time() - REPAIR_DAYS * 24 * 3600
        repairable = [edit for when, edit in timed if isinstance(when, int) and when >= oldest]
        return Past(lines, [edit for _, edit in timed], repairable)

    def copies(self) -> list[Edit]:
        """The edits that hold an entry's lines, oldest first."""
        return [edit for edit in map(Edit.from_json, self._rows()) if edit and edit.lines]

    def first_written(self, entry_id: str) -> bytes:
        """An entry's lines as we first wrote them; empty if the log does not go back that far."""
        return next((edit.lines for edit in self.copies() if edit.id == entry_id), b"")

    def keep_only_current_text(self) -> None:
        """Remove from the log whatever the file no longer says. Its present entries can still be repaired."""
        signature, data = disk.signature_of(self._file), read_entry_file(self._file)
        rows, present = self._rows(), blocks.by_id(data)
        if not rows:
            return
        seen = self.seen_as(signature)
        for row in rows:
            if (edit := Edit.from_json(row)) and edit.lines:
                row.update(replace(edit, lines=present.get(edit.id, b"")).to_json())
        disk.replace(self._log, _encoded(rows))
        self._older_log.unlink(missing_ok=True)
        if seen:
            self.accept(data, seen)

    def _rows(self) -> list[dict[str, Any]]:
        return json_rows(read_entry_file(self._older_log) + read_entry_file(self._log))


def _encoded(rows: Iterable[object]) -> bytes:
    return "".join(f"\n{json.dumps(row)}" for row in rows).encode()
