"""The changes that one command makes to a host's files. All are worked out before any is written."""

import glob
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from soul_mcp.config import cache_folder
from soul_mcp.exceptions import SoulError
from soul_mcp.install.hostfile import HostFile, Json, in_repository, syntax_of
from soul_mcp.install.keys import without_keys
from soul_mcp.store import disk
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import storage_errors

_ANY_TIME = "[0-9]" * 8 + "-" + "[0-9]" * 6 + "-" + "[0-9]" * 6


@dataclass
class FileReport:
    path: Path
    changed: bool
    # Our part of the file, fit to be shown.
    lines: str = ""
    backup: Path | None = None
    removed: bool = False


@dataclass
class Edit:
    """One file, and what it is to hold. `shown` is our part of `value`, fit to be shown."""

    file: HostFile
    value: Json
    shown: Json = field(default_factory=dict)
    remove_file: bool = False

    def data(self) -> bytes | None:
        return None if self.remove_file else self.file.edited(self.value)


class Edits(dict[Path, Edit]):
    """A file is read when it is first asked for. A host may keep its servers and its hooks in the same one."""

    def __missing__(self, path: Path) -> Edit:
        file = HostFile(path)
        return self.setdefault(path, Edit(file, file.value))

    def plan(self) -> list[FileReport]:
        """This raises if any file cannot be changed."""
        return [
            FileReport(path, edit.data() != edit.file.data, as_text(path, edit.shown), removed=edit.remove_file)
            for path, edit in self.items()
        ]

    def write(self, reports: list[FileReport], keys: Collection[str]) -> None:
        """Each file is backed up first. No backup holds any of these API keys afterwards."""
        done: list[str] = []
        for report in reports:
            edit = self[report.path]
            try:
                _remove_keys_from_backups(report.path, keys)
                if report.changed:
                    report.backup = _back_up(edit.file, keys) if edit.file.data else None
                    edit.file.save(edit.data())
                    done.append(str(report.path))
            except SoulError as error:
                if not done:
                    raise
                raise type(error)(f"{' and '.join(done)} is done, but not the hooks. {error}") from None


def as_text(path: Path, value: Json) -> str:
    return masked(syntax_of(path).dumps(value)) if value else ""


def _back_up(file: HostFile, keys: Collection[str]) -> Path:
    # The file may hold other programs' keys, and be ignored by git under its own name only.
    folder = cache_folder() / "backups" if in_repository(file.path) else file.path.parent
    backup = folder / f"{file.path.name}.{datetime.now():%Y%m%d-%H%M%S-%f}.bak"
    with storage_errors("write", backup):
        disk.replace(backup, without_keys(file.data, keys))
    return backup


def _remove_keys_from_backups(path: Path, keys: Collection[str]) -> None:
    """Version 0.1.0 stored the key in the host's file, and so in the backups that it made."""
    for folder in (path.parent, cache_folder() / "backups"):
        for backup in folder.glob(f"{glob.escape(path.name)}.{_ANY_TIME}.bak"):
            with storage_errors("write", backup):
                data = backup.read_bytes()
                if (cleaned := without_keys(data, keys)) != data:
                    disk.replace(backup, cleaned)
