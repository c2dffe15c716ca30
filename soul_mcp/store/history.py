"""Earlier versions of changed files, and forgotten entries, under .history/."""

import hashlib
import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from soul_mcp import limits
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.text import read_bytes, read_text


def version_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


@dataclass(frozen=True)
class Version:
    """What `path` held until `when`."""

    path: str
    version: str
    when: datetime
    file: Path

    def read(self) -> bytes:
        return read_bytes(self.file, limits.ENTRY_FILE_BYTES) or b""


@dataclass(frozen=True)
class Forgotten:
    """An entry's exact lines, the file they left, and the id of the entry that they followed."""

    id: str
    path: str
    block: str
    after: str
    when: str


class History:
    def __init__(self, root: Path) -> None:
        self.folder = root / ".history"

    def save(self, path: str, data: bytes) -> None:
        folder = self._folder_of(path)
        if not (folder / "path").exists():
            disk.replace(folder / "path", path.encode())
        disk.replace(folder / f"{time.time_ns()}-{version_of(data)}.old", data)

    def versions(self, path: str | None = None) -> list[Version]:
        """The saved versions of one file or of all, newest first."""
        found = []
        for folder in [self._folder_of(path)] if path else self.folder.glob("files/*"):
            name = read_text(folder / "path")
            for file in folder.glob("[0-9]*-*.old"):
                stamp, _, version = file.stem.partition("-")
                found.append(Version(name, version[:12], datetime.fromtimestamp(int(stamp) / 1e9, UTC), file))
        return sorted(found, key=lambda version: version.file.name, reverse=True)

    def keep(self, entry: Forgotten) -> None:
        disk.replace(self.forgotten_file(entry.id), limits.to_json(vars(entry)).encode())

    def forgotten(self, entry_id: str) -> Forgotten | None:
        return _load(self.forgotten_file(entry_id))

    def all_forgotten(self) -> list[Forgotten]:
        """Newest first."""
        found = filter(None, map(_load, self.folder.glob("forgotten/*.json")))
        return sorted(found, key=lambda entry: entry.when, reverse=True)

    def forgotten_file(self, entry_id: str) -> Path:
        return self.folder / "forgotten" / f"{stable_id(entry_id)}.json"

    def _folder_of(self, path: str) -> Path:
        # Named by a hash, so that a deep path stays within Windows' length limit.
        return self.folder / "files" / stable_id(path)


def _load(file: Path) -> Forgotten | None:
    try:
        return Forgotten(**json.loads(read_text(file, limits.ENTRY_FILE_BYTES)))
    except (ValueError, TypeError):
        return None
