"""The small files under .state/: JSON documents, logs of JSON lines, and the count of a day's model calls."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from soul_mcp import limits
from soul_mcp.exceptions import NotAllowed, SoulError, SoulMemoryError
from soul_mcp.store import disk
from soul_mcp.store.text import decode, read_bytes, storage_errors

if TYPE_CHECKING:
    from soul_mcp.store.writer import Writer

Json = dict[str, Any]
# A process that is stopped while it logs holds up others no longer than this. Their rows are then left out.
_LOCK_SECONDS = 2.0
_LARGEST_NUMBER = 1e12


class Document:
    """One JSON object, read fresh each time and replaced whole."""

    def __init__(self, writer: "Writer", path: Path) -> None:
        self._writer = writer
        self.path = path

    def read(self) -> Json:
        return self._parse(read_bytes(self.path))

    def read_or_empty(self) -> Json:
        """For documents whose loss costs little. The next write replaces a damaged one."""
        try:
            return self.read()
        except SoulError:
            return {}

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


class Counts:
    """How often something has happened to each key. Only the `most` that were counted last are kept."""

    def __init__(self, document: Document, most: int) -> None:
        self._document, self._most = document, most

    def read(self) -> Counter[str]:
        return Counter({key: count for key, count in self._document.read_or_empty().items() if isinstance(count, int)})

    def add(self, keys: Collection[str], times: int = 1) -> None:
        if keys:
            counts = self.read()
            raised = {key: counts.pop(key, 0) + times for key in keys}
            self._document.write(dict([*counts.items(), *raised.items()][-self._most :]))


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def json_rows(data: bytes, last: int = 0) -> list[Json]:
    """The JSON object on each line, or on each of the `last` lines. A line that a crash cut short is passed over."""
    rows = []
    for line in data.split(b"\n")[-last:]:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(line), dict):
                rows.append(row)
    return rows


class Log:
    """Two files of about `size` bytes each. When the newer is full, it takes the place of the older."""

    def __init__(self, path: Path, size: int = 0, read_only: bool = False) -> None:
        self._size, self._read_only = size, read_only
        self._lock_file = path.with_suffix(".lock")
        self.files = (path.with_suffix(".1.jsonl"), path)

    def add(self, **fields: object) -> None:
        """This never fails: what is logged has already happened, and must not be reported as failed."""
        if self._read_only:
            return
        older, newer = self.files
        line = "\n" + limits.to_json({"when": now(), **fields})
        with contextlib.suppress(OSError, SoulError), disk.locked(self._lock_file, _LOCK_SECONDS):
            with disk.opened(newer, os.O_WRONLY | os.O_APPEND) as descriptor:
                disk.write_all(descriptor, line.encode(errors="replace"))
                size = os.fstat(descriptor).st_size
            if size > self._size:
                disk.rename(newer, older)

    def rows(self, last: int = 0) -> list[Json]:
        """All rows, or the `last` so many, oldest first."""
        return json_rows(b"".join(read_bytes(file) or b"" for file in self.files), last)

    def clear(self) -> None:
        if any(map(os.path.exists, self.files)):
            with storage_errors("clear", self.files[1]), disk.locked(self._lock_file):
                for file in self.files:
                    disk.delete(file)


class DailyCap:
    """The model calls that background jobs may make in a day. All jobs and projects of a home share it."""

    def __init__(self, document: Document, calls: int) -> None:
        self._document = document
        self.calls = calls

    def used(self) -> int:
        return _used_today(self._document.read())

    def reserve(self, wanted: int) -> int:
        """Count up to `wanted` calls before they are made, and say how many. Raises NotAllowed if none is left."""
        granted = 0

        def count(stored: Json) -> Json:
            nonlocal granted
            used = _used_today(stored)
            granted = min(wanted, self.calls - used)
            if granted <= 0:
                raise self.spent_error()
            return {"day": _today(), "calls": used + granted}

        self._document.update(count)
        return granted

    def spent_error(self) -> NotAllowed:
        return NotAllowed(
            f"Today's {self.calls} background calls are spent (SOUL_FLOW_DAILY_CALLS). "
            "The count starts again at midnight UTC; `inquiry` still works."
        )


def stored_number(stored: Json, key: str) -> float:
    """A number from a file that anyone may have edited. Anything else counts as zero."""
    value = stored.get(key)
    return value if isinstance(value, int | float) and 0 <= value < _LARGEST_NUMBER else 0


def _used_today(stored: Json) -> int:
    return int(stored_number(stored, "calls")) if stored.get("day") == _today() else 0


def _today() -> str:
    # The day is in UTC, so that processes in different time zones share it.
    return datetime.now(UTC).date().isoformat()
