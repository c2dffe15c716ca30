"""The log of our edits of one memory file, kept beside it. It holds the copy that restores an entry lost from outside.

It has a JSON line for each edit, and after each change a line with the file's signature. A file whose signature is
another was changed by someone else.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Set
from pathlib import Path
from typing import NamedTuple

from soul_mcp.store import blocks, disk
from soul_mcp.store.log import json_rows
from soul_mcp.store.steps import Edit
from soul_mcp.store.text import read_entry_file, storage_errors

_LAST_LINE_BYTES = 200
# A quote inside a JSON string is escaped, so this finds only a row's own id.
_ROW_ID = re.compile(rb'"id": "([\w-]+)"')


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
        self._seen: Seen | None = None

    def exists(self) -> bool:
        return os.path.exists(self._log) or os.path.exists(self._earlier_half)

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
        # The change itself is made, so a failure here must not be reported. The next writer reads the file whole.
        self._seen = None
        with contextlib.suppress(OSError), disk.opened(self._log, os.O_WRONLY | os.O_APPEND) as descriptor:
            disk.write_all(descriptor, _encoded(edits, seen))
            self._seen = seen

    def ids(self) -> list[str]:
        """Every entry that was edited, in the order of their first edits."""
        return list(dict.fromkeys(found[1].decode() for row in self._rows() if (found := _ROW_ID.search(row))))

    def edits_of(self, ids: Set[str]) -> list[Edit]:
        """The edits of these entries, oldest first. The other rows are not parsed."""
        rows = (row for row in self._rows() if (found := _ROW_ID.search(row)) and found[1].decode() in ids)
        return [edit for row in rows for edit in map(Edit.from_json, json_rows(row)) if edit] if ids else []

    def copies(self) -> list[Edit]:
        """The edits that hold an entry's lines, oldest first."""
        return [edit for edit in self.edits_of(set(self.ids())) if edit.lines]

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
