"""One configuration file of a host: read once, backed up, and replaced in one step."""

import errno
import glob
import os
import re
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Any

from soul_mcp import limits
from soul_mcp.config import absolute, cache_folder
from soul_mcp.exceptions import Conflict, InvalidArgument
from soul_mcp.install import jsonc
from soul_mcp.store import disk
from soul_mcp.store.layout import is_under_git
from soul_mcp.store.text import decode, read_bytes, storage_errors

Json = dict[str, Any]

_BOM = "\ufeff"
_MAX_BYTES = 256 * limits.MIB
_ANY_TIME = "[0-9]" * 8 + "-" + "[0-9]" * 6 + "-" + "[0-9]" * 6
# Our variable with a value that is no placeholder, in JSON or TOML.
_ASSIGNED_KEY = re.compile(rb"""(\bSOUL_API_KEY["']?\s*[:=]\s*)(?:"(?!\$)(?:\\.|[^"\\\n])*"|'(?!\$)[^'\n]*')""")
# A shorter value is a dummy for a local model, and could be part of any other setting.
_SHORTEST_KEY = 8


def syntax_of(path: Path) -> Any:
    """The module with `loads`, `dumps` and `edited` for this file."""
    if path.suffix != ".toml":
        return jsonc
    from soul_mcp.install import toml

    return toml


def in_repository(path: Path) -> bool:
    """Also true of a dotfile that is a link into one."""
    return is_under_git(path.parent) or is_under_git(absolute(path).parent)


class HostFile:
    """A file that does not exist reads as an empty one. A link is followed, and stays a link."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._target = absolute(path)
        with storage_errors("read", path):
            self._signature = disk.signature_of(self._target)
        self.data = read_bytes(self._target, _MAX_BYTES) or b""
        text = decode(self.data, path)
        try:
            self.value: Json = syntax_of(path).loads(text)
        except (ValueError, RecursionError) as error:
            raise InvalidArgument(f"{path} cannot be parsed: {error}. Correct it and try again.") from None

    def section(self, *keys: str, kind: type = dict) -> Any:
        """What lies under `keys`, empty if nothing does. Raises if it is not of this kind."""
        value = self.section(*keys[:-1]).get(keys[-1]) if keys else self.value
        if value is not None and not isinstance(value, kind):
            expected = "a list" if kind is list else "a set of named values"
            raise InvalidArgument(f"In {self.path}, {'.'.join(keys)} is not {expected}. Correct it and try again.")
        return value or kind()

    def edited(self, value: Json) -> bytes:
        """The file's bytes once it holds `value`, with its comments and layout kept."""
        if value == self.value:
            return self.data
        with storage_errors("write", self.path):
            if self._signature and not os.access(self._target, os.W_OK):
                raise PermissionError(errno.EACCES, "it is read-only")
        text = self.data.decode()
        bom = _BOM if text.startswith(_BOM) else ""
        try:
            changed: str = syntax_of(self.path).edited(text.removeprefix(_BOM), value)
            return (bom + changed).encode()
        except ValueError as error:
            raise InvalidArgument(f"{self.path} cannot be changed: {error}.") from None

    def save(self, data: bytes | None) -> None:
        """None removes the file."""
        with storage_errors("write", self.path):
            if not disk.replace(self._target, data, lambda: disk.signature_of(self._target) == self._signature):
                raise Conflict(f"Another program changed {self.path} meanwhile, so it was left alone. Try again.")

    def back_up(self, keys: Collection[str]) -> Path:
        """Save a copy without these API keys, and give its path."""
        # The file may hold other programs' keys, and be ignored by git under its own name only.
        folder = cache_folder() / "backups" if in_repository(self.path) else self.path.parent
        backup = folder / f"{self.path.name}.{datetime.now():%Y%m%d-%H%M%S-%f}.bak"
        with storage_errors("write", backup):
            disk.replace(backup, _without_keys(self.data, keys))
        return backup

    def remove_keys_from_backups(self, keys: Collection[str]) -> None:
        """Version 0.1.0 stored the key in the host's file, and so in the backups that it made."""
        for folder in (self.path.parent, cache_folder() / "backups"):
            for backup in folder.glob(f"{glob.escape(self.path.name)}.{_ANY_TIME}.bak"):
                with storage_errors("write", backup):
                    data = backup.read_bytes()
                    if (cleaned := _without_keys(data, keys)) != data:
                        disk.replace(backup, cleaned)


def _without_keys(data: bytes, known_keys: Collection[str]) -> bytes:
    """A host's file with the value of SOUL_API_KEY and each of `known_keys` left empty."""
    for key in known_keys:
        if len(key) >= _SHORTEST_KEY:
            data = data.replace(key.encode(errors="replace"), b"")
    return _ASSIGNED_KEY.sub(rb'\1""', data)
