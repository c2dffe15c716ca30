"""Earlier versions of changed files, and forgotten entries, under .history/."""

import contextlib
import hashlib
import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from soul_mcp import limits
from soul_mcp.exceptions import NotText
from soul_mcp.store import blocks, disk, layout
from soul_mcp.store.entries import stable_id
from soul_mcp.store.log import Log
from soul_mcp.store.text import read_entry_file, read_text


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
        return read_entry_file(self.file)


@dataclass(frozen=True)
class Forgotten:
    """An entry's exact lines, the file they left, and the id of the block that they followed."""

    id: str
    path: str
    block: str
    after: str
    when: str


class History:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.folder = root / ".history"
        self.appended = Log(self.folder / "appended.jsonl", limits.MIB, when_full=self._keep_dropped)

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

    def note(self, path: str, entry_id: str, block: bytes) -> None:
        """Keep a copy of a new entry for a while, as an editor that has not seen it can save over it."""
        if len(block) <= limits.MIB:
            self.appended.add(id=entry_id, path=path, block=block.decode(), after=entry_id)

    def _keep_dropped(self) -> None:
        for entry in self._absent(self.appended.rows()):
            if not self.forgotten_file(entry.id).exists():
                self.keep(entry)

    def forgotten(self, entry_id: str) -> Forgotten | None:
        rows = self.appended.rows(clue=entry_id.encode(errors="replace"))
        gone = self._absent([*rows, _load(self.forgotten_file(entry_id))])
        return next((entry for entry in gone if entry.id == entry_id), None)

    def all_forgotten(self) -> list[Forgotten]:
        """The entries kept here that are not in their file, whatever took them out. Newest first."""
        gone = self._absent([*self.appended.rows(), *map(_load, self.folder.glob("forgotten/*.json"))])
        return sorted(gone, key=lambda entry: (entry.when, entry.id), reverse=True)

    def _absent(self, rows: list[Any]) -> list[Forgotten]:
        kept: dict[str, Forgotten] = {}
        for row in rows:
            with contextlib.suppress(TypeError):
                entry = Forgotten(**row)
                if all(isinstance(value, str) for value in row.values()):
                    kept[entry.id] = entry
        present: dict[str, set[str]] = {}
        for path in {entry.path for entry in kept.values()}:
            if self._is_entry_file(path):
                data = read_entry_file(self._root / path)
                by_hand = any(entry.path == path and f"id={entry.id}" not in entry.block for entry in kept.values())
                present[path] = {block.id for block in blocks.listing(data)} if by_hand else blocks.written_ids(data)
        return [entry for entry in kept.values() if entry.path in present and entry.id not in present[entry.path]]

    def _is_entry_file(self, path: str) -> bool:
        # The path is from a file in the home, which anyone may have edited.
        file = self._root / path
        return layout.holds_entries(path) and layout.is_markdown(path) and layout.is_inside(self._root, file.parent)

    def forgotten_file(self, entry_id: str) -> Path:
        return self.folder / "forgotten" / f"{stable_id(entry_id)}.json"

    def _folder_of(self, path: str) -> Path:
        # Named by a hash, so that a deep path stays within Windows' length limit.
        return self.folder / "files" / stable_id(path)


def _load(file: Path) -> Any:
    try:
        return json.loads(read_text(file, limits.ENTRY_FILE_BYTES))
    except (ValueError, RecursionError, NotText):
        return None
