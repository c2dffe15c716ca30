"""Small JSON documents and bounded logs under .state/."""

import contextlib
import json
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from soul_mcp import limits
from soul_mcp.exceptions import SoulError, SoulMemoryError
from soul_mcp.store import disk
from soul_mcp.store.text import decode, read_bytes, storage_errors
from soul_mcp.store.writer import Writer

Json = dict[str, Any]


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


class Document:
    """One JSON object, read fresh each time and replaced whole."""

    def __init__(self, writer: Writer, path: Path) -> None:
        self._writer = writer
        self.path = path

    def read(self) -> Json:
        return self._parse(read_bytes(self.path))

    def update(self, edit: Callable[[Json], Json]) -> Json:
        def change(old: bytes | None) -> bytes:
            return limits.to_json(edit(self._parse(old))).encode()

        return self._parse(self._writer.change(self.path, change, history=False))

    def write(self, value: Json | None) -> None:
        data = None if value is None else limits.to_json(value).encode()
        self._writer.change(self.path, lambda _: data, history=False)

    def _parse(self, data: bytes | None) -> Json:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(decode(data or b"{}", self.path)), dict):
                return value
        raise SoulMemoryError(f"{self.path} is not a JSON object. Delete it to return to the defaults.")


class Log:
    """JSON lines in two files of at most `size` bytes: when the newer is full, it replaces the older."""

    def __init__(self, writer: Writer, path: Path, size: int) -> None:
        self._writer = writer
        self._size = size
        self._lock = path.with_suffix(".lock")
        self.files = (path.with_suffix(".1.jsonl"), path)

    def add(self, **fields: object) -> None:
        """Best effort: what is logged has already happened, and must not be reported as failed."""
        if self._writer.read_only:
            return
        older, newer = self.files
        with contextlib.suppress(OSError, SoulError), disk.locked(self._lock):
            with disk.opened(newer, os.O_WRONLY | os.O_APPEND) as descriptor:
                disk.write_all(descriptor, ("\n" + limits.to_json({"when": now(), **fields})).encode())
                size = os.fstat(descriptor).st_size
            if size > self._size:
                os.replace(newer, older)

    def rows(self, last: int) -> list[Json]:
        """Oldest first. A line torn by a crash is passed over."""
        rows = []
        for line in b"".join(read_bytes(file) or b"" for file in self.files).split(b"\n")[-last:]:
            with contextlib.suppress(ValueError):
                if isinstance(row := json.loads(line), dict):
                    rows.append(row)
        return rows

    def clear(self) -> None:
        self._writer.require_writable()
        with storage_errors("clear", self.files[1]), disk.locked(self._lock):
            for file in self.files:
                file.unlink(missing_ok=True)
