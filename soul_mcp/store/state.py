"""Small JSON documents under .state/."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from soul_mcp import limits
from soul_mcp.exceptions import SoulError, SoulMemoryError
from soul_mcp.store.text import decode, read_bytes
from soul_mcp.store.writer import Writer

Json = dict[str, Any]


class Document:
    """One JSON object, read fresh each time and replaced whole."""

    def __init__(self, writer: Writer, path: Path) -> None:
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
