"""Looking entries up in the files themselves, for changes that must not depend on the index being free or current."""

import contextlib
import os
import re
from collections.abc import Iterator, Set
from pathlib import Path
from typing import NamedTuple

from soul_mcp.exceptions import SoulError
from soul_mcp.store import blocks, disk, layout
from soul_mcp.store.entries import Entry
from soul_mcp.store.text import ascii_of, read_entry_file, storage_errors

_ID_FIELD = re.compile(rb"<!-- id=([\w-]+)")
_REPLACES_FIELD = re.compile(rb" replaces=([\w,-]+)")
_FEW_IDS = 4
_END_BYTES = 4096


class Located(NamedTuple):
    path: str
    entry: Entry

    @property
    def project(self) -> str:
        return layout.split_project(self.path)[0]


class _KnownIds(NamedTuple):
    """The ids that a file held when it had this signature, and its last bytes."""

    signature: disk.Signature | None
    ids: set[str]
    end: bytes


class EntryFiles:
    """The files of entries under `root`. `only` names the one file of a SoulAgent, which has no home."""

    def __init__(self, root: Path, only: str = "") -> None:
        self._root, self._only = root, only
        self._projects = root / "projects"
        self._known_ids: dict[tuple[str, bool], _KnownIds] = {}

    def holds_entries(self, path: str) -> bool:
        """A copy of a MEMORY.md counts too, so that an entry is forgotten in it as well."""
        if self._only:
            return path == self._only
        return layout.is_markdown(path) and (layout.holds_entries(path) or self._is_copy_of_memory(path))

    def _is_copy_of_memory(self, path: str) -> bool:
        """A name such as MEMORY-old.md may also be a person's note. Only a copy has the headings that we write."""
        name = path.rpartition("/")[2]
        if "memory" not in name.lower():
            return False
        if name.startswith("MEMORY") and layout.is_conflict_copy(path):
            return True
        with contextlib.suppress(SoulError, OSError):
            return bool(self._ids_in(path, hand_written=False))
        return False

    def is_own(self, path: str) -> bool:
        """Whether a path from an untrusted source names a file of entries inside the home."""
        if {"", ".", ".."} & set(path.replace("\\", "/").split("/")) or "\0" in path or not self.holds_entries(path):
            return False
        return layout.is_expiring(path) or layout.is_inside(self._root, (self._root / path).parent)

    def exists(self, path: str) -> bool:
        return os.path.exists(self._root / path)

    def read(self, path: str) -> bytes:
        return read_entry_file(self._root / path)

    def paths(self) -> list[str]:
        """Memory files come first, and the copies that sync tools left come last."""
        if self._only:
            return [self._only]
        found = [path for path, _ in (*layout.walk(self._root), *layout.walk_expiring(self._root))]
        found = list(filter(self.holds_entries, found))
        return sorted(found, key=lambda path: (layout.is_conflict_copy(path), not layout.is_memory(path), path))

    def memory_paths(self) -> list[str]:
        """The shared memory file and that of each project, whether they exist or not."""
        if self._only:
            return [self._only]
        own = (layout.memory_path(name) for name in disk.names_in(self._projects))
        return [layout.MEMORY, *(path for path in own if layout.split_project(path)[0])]

    def lines_of(self, path: str, entry_id: str) -> bytes:
        return blocks.lines_of(self.read(path), entry_id)

    def find(self, ids: Set[str], paths: list[str]) -> list[Located]:
        """Every copy of these entries in these files."""
        found = [copy for copy in self._naming(_ID_FIELD, ids, paths) if copy.entry.id in ids]
        if missing := ids - {copy.entry.id for copy in found}:
            # The id of a hand-written entry stands nowhere, so each block has to be looked at.
            for path, data in self._contents(paths):
                entries = (blocks.parsed(lines) for key, lines in blocks.by_id(data).items() if key in missing)
                found += [Located(path, entry) for entry in entries if entry]
        return _in_real_files(found)

    def replacing(self, ids: Set[str], paths: list[str]) -> list[Located]:
        """The entries that replace any of these."""
        found = _in_real_files(self._naming(_REPLACES_FIELD, ids, paths))
        return [copy for copy in found if any(old in ids and old != copy.entry.id for old in copy.entry.replaces)]

    def _naming(self, field: re.Pattern[bytes], ids: Set[str], paths: list[str]) -> list[Located]:
        """The entries near each place where this field of a heading names one of the ids."""
        wanted = {key.encode(errors="replace") for key in ids}
        found: dict[tuple[str, str], Located] = {}
        for path, data in self._contents(paths if ids else []):
            # Looking for a few ids by themselves is far quicker than reading every heading.
            places = (
                [(data.find(key), data.rfind(key)) for key in wanted] if len(wanted) <= _FEW_IDS else [(0, len(data))]
            )
            for first, last in (place for place in places if place[0] >= 0):
                for match in field.finditer(data, *blocks.widened(data, first, last)):
                    if not wanted.isdisjoint(match[1].split(b",")):
                        for entry in blocks.near(data, match.start()):
                            found.setdefault((path, entry.id), Located(path, entry))
        return list(found.values())

    def _contents(self, paths: list[str]) -> Iterator[tuple[str, bytes]]:
        for path in paths:
            with contextlib.suppress(SoulError):
                yield path, self.read(path)

    def written_among(self, ids: Set[str], paths: list[str]) -> set[str]:
        """Those of the ids that stand in a heading of these files. The copies that sync tools left do not count."""
        found: set[str] = set()
        for path in paths:
            with contextlib.suppress(SoulError):
                if not layout.is_conflict_copy(path):
                    found |= self._ids_in(path, hand_written=False).intersection(ids)
        return found

    def may_hold(self, path: str, entry_id: str, lines: bytes) -> bool:
        """Whether the file holds the entry that has these lines. A file that cannot be read may hold anything."""
        try:
            return entry_id in self._ids_in(path, hand_written=not blocks.has_written_id(lines))
        except SoulError:
            return True

    def _ids_in(self, path: str, hand_written: bool) -> set[str]:
        signature, known = disk.signature_of(self._root / path), self._known_ids.get((path, hand_written))
        if known and known.signature == signature:
            return known.ids
        if known and not hand_written and (grown := self._grown_end(path, known, signature)):
            ids, data = known.ids, grown
            ids |= blocks.written_ids(grown)
        else:
            data = self.read(path)
            plain = ascii_of(data)
            ids = set(blocks.by_id(plain)) if hand_written else blocks.written_ids(plain)
        self._known_ids[path, hand_written] = _KnownIds(signature, ids, data[-_END_BYTES:])
        return ids

    def _grown_end(self, path: str, known: _KnownIds, signature: disk.Signature | None) -> bytes | None:
        """The file from its known end on, if it was only added to. Any entry that came or went would shift that end."""
        old_size = disk.size_in(known.signature)
        if not (signature and known.signature and disk.same_inode(signature, known.signature)):
            return None
        if disk.size_in(signature) <= old_size or b"\0" in known.end:
            return None
        with storage_errors("read", self._root / path), (self._root / path).open("rb") as stream:
            stream.seek(max(old_size - len(known.end), 0))
            end = stream.read()
        return end if known.end and end.startswith(known.end) else None


def _in_real_files(found: list[Located]) -> list[Located]:
    """An entry that stands only in a sync tool's copy of a file does not count."""
    real = {copy.entry.id for copy in found if not layout.is_conflict_copy(copy.path)}
    return [copy for copy in found if copy.entry.id in real]
