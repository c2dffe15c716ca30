"""One configuration file of a host: read once, backed up, and replaced in one step."""

import errno
import os
from datetime import datetime
from pathlib import Path
from typing import Any

from soul_mcp.config import absolute, cache_folder
from soul_mcp.exceptions import Conflict, InvalidArgument
from soul_mcp.install import jsonc
from soul_mcp.store import disk
from soul_mcp.store.layout import is_under_git
from soul_mcp.store.text import decode, read_bytes, storage_errors

Json = dict[str, Any]

_BOM = "\ufeff"
_MAX_BYTES = 256 * 1024 * 1024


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
    def __init__(self, path: Path) -> None:
        self.path = path
        self._real = absolute(path)
        with storage_errors("read", path):
            self._seen = disk.signature_of(self._real)
        self._data = read_bytes(self._real, _MAX_BYTES) or b""
        plain = decode(self._data, path)
        try:
            self.value: Json = syntax_of(path).loads(plain)
        except (ValueError, RecursionError) as error:
            raise InvalidArgument(f"{path} cannot be parsed: {error}. Correct it and try again.") from None

    def section(self, *keys: str, kind: type = dict) -> Any:
        """What lies under `keys`, empty if nothing does."""
        value = self.section(*keys[:-1]).get(keys[-1]) if keys else self.value
        if value is not None and not isinstance(value, kind):
            expected = "a list" if kind is list else "a set of named values"
            raise InvalidArgument(f"In {self.path}, {'.'.join(keys)} is not {expected}. Correct it and try again.")
        return value or kind()

    def holding(self, value: Json) -> bytes | None:
        """The file's bytes once it holds `value`; None if it already does."""
        if value == self.value:
            return None
        with storage_errors("write", self.path):
            if self._seen and not os.access(self._real, os.W_OK):
                raise PermissionError(errno.EACCES, "it is read-only")
        text = self._data.decode()
        try:
            changed: str = syntax_of(self.path).edited(text.removeprefix(_BOM), value)
            return (_BOM * text.startswith(_BOM) + changed).encode()
        except ValueError as error:
            raise InvalidArgument(f"{self.path} cannot be changed: {error}.") from None

    def save(self, data: bytes, private: bool = False) -> Path | None:
        """Gives the backup's place. `private` takes away other users' access first."""
        with storage_errors("write", self.path):
            backup = self._back_up() if self._data else None
            if private and self._seen and disk.signature_of(self._real) == self._seen:
                self._real.chmod(0o600)
                self._seen = disk.signature_of(self._real)
            if not disk.replace(self._real, data, lambda: disk.signature_of(self._real) == self._seen):
                raise Conflict(f"Another program changed {self.path} meanwhile, so it was left alone. Try again.")
        return backup

    def _back_up(self) -> Path:
        # The file may hold keys and be ignored by git under its own name only.
        folder = cache_folder() / "backups" if in_repository(self.path) else self.path.parent
        backup = folder / f"{self.path.name}.{datetime.now():%Y%m%d-%H%M%S-%f}.bak"
        disk.replace(backup, self._data)
        return backup
