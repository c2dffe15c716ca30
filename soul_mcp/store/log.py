"""A bounded log of JSON lines."""

import contextlib
import json
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from soul_mcp import limits
from soul_mcp.exceptions import SoulError
from soul_mcp.store import disk
from soul_mcp.store.entries import localize
from soul_mcp.store.text import read_bytes, storage_errors


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def parse_time(text: object) -> datetime | None:
    """None for anything but an ISO date or time."""
    try:
        return localize(datetime.fromisoformat(str(text)))
    except ValueError:
        return None


class Log:
    """Two files of about `size` bytes: when the newer is full, it replaces the older."""

    def __init__(
        self, path: Path, size: int = 0, read_only: bool = False, when_full: Callable[[], None] = lambda: None
    ) -> None:
        self._size, self._read_only, self._when_full = size, read_only, when_full
        self._lock = path.with_suffix(".lock")
        self.files = (path.with_suffix(".1.jsonl"), path)

    def add(self, **fields: object) -> None:
        """Best effort: what is logged has already happened, and must not be reported as failed."""
        if self._read_only:
            return
        older, newer = self.files
        with contextlib.suppress(OSError, SoulError), disk.locked(self._lock):
            with disk.opened(newer, os.O_WRONLY | os.O_APPEND) as descriptor:
                line = "\n" + limits.to_json({"when": now(), **fields})
                disk.write_all(descriptor, line.encode(errors="replace"))
                size = os.fstat(descriptor).st_size
            if size > self._size:
                try:
                    self._when_full()
                finally:
                    os.replace(newer, older)

    def rows(self, last: int = 0, clue: bytes = b"") -> list[dict[str, Any]]:
        """The last so many lines, or all, that hold `clue`, oldest first. One torn by a crash is passed over."""
        rows = []
        for line in b"".join(read_bytes(file) or b"" for file in self.files).split(b"\n")[-last:]:
            with contextlib.suppress(ValueError, RecursionError):
                if clue in line and isinstance(row := json.loads(line), dict):
                    rows.append(row)
        return rows

    def clear(self) -> None:
        if any(map(os.path.exists, self.files)):
            with storage_errors("clear", self.files[1]), disk.locked(self._lock):
                for file in self.files:
                    file.unlink(missing_ok=True)
