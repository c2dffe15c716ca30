"""Earlier versions of the files that we changed, under .history/files/.

Each file has a folder of snapshots, one from before and one from after each of our changes. The newest is stored
whole, as `.old`. The others are `.delta` files, each holding its differences from the next newer snapshot.
"""

import contextlib
import hashlib
import json
import os
import re
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from soul_mcp.exceptions import SoulError, SoulMemoryError
from soul_mcp.store import blocks, disk
from soul_mcp.store.author import current_author
from soul_mcp.store.entries import stable_id
from soul_mcp.store.text import read_entry_file, read_text

# A version is dropped when it has been out of date for this long, unless it is among its file's newest.
KEEP_DAYS = 90
KEEP_NEWEST = 20

# In nanoseconds.
_MICROSECOND, _SECOND = 1_000, 1_000_000_000
# The version of a file that does not exist.
_MISSING = "missing"
_SNAPSHOT_NAME = re.compile(r"(?P<time>\d{1,19})-(?P<version>\w+)(?:-by-(?P<via>[\w-]*))?\.(?P<form>old|delta)")


def version_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _version_or_missing(data: bytes | None) -> str:
    return _MISSING if data is None else version_of(data)


def make_delta(base: bytes, wanted: bytes) -> bytes:
    """A line with the lengths of the start and end that the two share, and the middle, compressed against `base`."""
    start, end = blocks.common_ends(base, wanted)
    packer = zlib.compressobj(zdict=base[start : len(base) - end])
    return b"%d %d\n" % (start, end) + packer.compress(wanted[start : len(wanted) - end]) + packer.flush()


def apply_delta(base: bytes, delta: bytes) -> bytes:
    if delta.startswith(b"["):
        # Release 0.2.0 wrote a JSON list of texts, and of ranges to copy from `base`.
        items = json.loads(delta)
        return b"".join(
            item.encode(errors="surrogateescape") if isinstance(item, str) else base[slice(*item)] for item in items
        )
    lengths, _, middle = delta.partition(b"\n")
    start, end = map(int, lengths.split())
    unpacker = zlib.decompressobj(zdict=base[start : len(base) - end])
    return base[:start] + unpacker.decompress(middle) + base[len(base) - end :]


@dataclass(frozen=True, order=True)
class Snapshot:
    """`via` names the author if we wrote this content, and is None if we found the file that way."""

    time_ns: int
    version: str
    is_delta: bool
    via: str | None = field(compare=False)

    @property
    def name(self) -> str:
        author = "" if self.via is None else f"-by-{self.via}"
        return f"{self.time_ns}-{self.version}{author}.{'delta' if self.is_delta else 'old'}"


@dataclass(frozen=True)
class Version:
    """What `path` held until `when`. Then `via` changed it, or the person did in an editor if `by_hand`."""

    path: str
    version: str
    when: datetime
    via: str
    by_hand: bool
    _history: "History" = field(repr=False, compare=False)
    _next_version: str | None

    @property
    def missing(self) -> bool:
        """Whether the file did not exist, so that the change created it."""
        return self.version == _MISSING

    def read(self) -> bytes:
        return self._history.read(self.path, self.version)

    def read_next(self) -> bytes | None:
        """What the file held after the change; None if it was deleted."""
        if self._next_version is None:
            return self._history.current(self.path)
        return None if self._next_version == _MISSING else self._history.read(self.path, self._next_version)


class History:
    """Whoever changes a file's history holds that file's lock."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = root / ".history" / "files"

    def save_before(self, path: str, data: bytes | None) -> None:
        """Keep what a file holds, as we are about to change it."""
        snapshots = self._snapshots(path)
        if not snapshots or snapshots[0].version != _version_or_missing(data):
            self._add(path, data, None)

    def save_after(self, path: str, data: bytes | None) -> None:
        """Keep what we wrote, in case an editor saves over it. The change is made, so this never fails."""
        with contextlib.suppress(OSError, SoulError):
            self._add(path, data, re.sub(r"[^\w-]", "-", current_author().via[:40], flags=re.A))
            self._compact(path)

    def paths(self) -> list[str]:
        """The files that have a history."""
        found = []
        for name in disk.names_in(self._folder):
            with contextlib.suppress(SoulError):
                path = read_text(self._folder / name / "path")
                if self._folder_of(path).name == name:
                    found.append(path)
        return found

    def versions(self, path: str | None = None) -> list[Version]:
        """The earlier versions of one file or of all, newest first."""
        return [version for version in self.changes(path) if not version.missing]

    def changes(self, path: str | None = None) -> list[Version]:
        """As `versions`, with a row for each time that a file was created too."""
        found = [version for name in ([path] if path else self.paths()) for version in self._changes_of(name)]
        return sorted(found, key=lambda version: version.when, reverse=True)

    def _changes_of(self, path: str) -> Iterator[Version]:
        snapshots = self._snapshots(path)
        now = disk.signature_of(self._root / path)
        for newer, snapshot in zip([None, *snapshots], snapshots, strict=False):
            if newer is None and self._is_current(path, snapshot, now):
                continue
            if newer and newer.via is not None:
                time_ns, via, by_hand = newer.time_ns, newer.via, False
            elif snapshot.via is None:
                # Release 0.1.0 kept only what a change replaced, under the time of that change.
                time_ns, via, by_hand = snapshot.time_ns, "", False
            else:
                modified_ns = max(disk.modified_ns_in(now), snapshot.time_ns + _MICROSECOND)
                time_ns, via, by_hand = newer.time_ns if newer else modified_ns, "", True
            when = datetime.fromtimestamp(time_ns / _SECOND, UTC)
            yield Version(path, snapshot.version, when, via, by_hand, self, newer.version if newer else None)

    def _is_current(self, path: str, snapshot: Snapshot, now: disk.Signature | None) -> bool:
        with contextlib.suppress(SoulError):
            # The sizes are compared first, so that a large MEMORY.md that has grown since is not read.
            if disk.size_in(now) == disk.size_in(disk.signature_of(self._folder_of(path) / snapshot.name)):
                return _version_or_missing(self.current(path)) == snapshot.version
        return False

    def current(self, path: str) -> bytes | None:
        file = self._root / path
        return read_entry_file(file) if os.path.exists(file) else None

    def read(self, path: str, version: str) -> bytes:
        for snapshot, data in self.contents(path):
            if snapshot.version == version and (not snapshot.is_delta or version_of(data) == version):
                return data
        raise SoulMemoryError(f"Version {version} of {path} is damaged or no longer kept. Choose another.")

    def contents(self, path: str) -> Iterator[tuple[Snapshot, bytes]]:
        """Each snapshot with its content, newest first. One that is damaged is given as empty."""
        data = b""
        for snapshot in self._snapshots(path):
            stored = read_entry_file(self._folder_of(path) / snapshot.name)
            try:
                data = apply_delta(data, stored) if snapshot.is_delta else stored
            except (ValueError, TypeError, RecursionError, zlib.error):
                data = b""
            yield snapshot, data

    def rewrite(self, path: str, edit: Callable[[bytes], bytes], new_path: str | None = None) -> None:
        """Pass every snapshot through `edit`, newest first, and file the result under `new_path` if one is given."""
        folder = self._folder_of(path)
        built, discarded = disk.temporary_beside(folder), disk.temporary_beside(folder)
        disk.replace(built / "path", (new_path or path).encode())
        newer = None
        for snapshot, old in self.contents(path):
            data = edit(old)
            version = snapshot.version if data == old else version_of(data)
            name = replace(snapshot, version=version, is_delta=newer is not None).name
            disk.replace(built / name, data if newer is None else make_delta(newer, data))
            newer = data
        disk.rename(folder, discarded)
        disk.rename(built, self._folder_of(new_path or path))
        disk.delete(discarded)

    def drop(self, path: str) -> None:
        disk.delete(self._folder_of(path))

    def _add(self, path: str, data: bytes | None, via: str | None) -> None:
        folder, snapshots = self._folder_of(path), self._snapshots(path)
        if not snapshots:
            disk.replace(folder / "path", path.encode())
        time_ns = time.time_ns()
        if via is None and snapshots:
            # An edit by hand is dated when it was made, and not now that we find it.
            time_ns = min(time_ns, disk.modified_ns_in(disk.signature_of(self._root / path)))
        # Each delta depends on the order of the names, which a clock that is set back must not change.
        time_ns = max(time_ns, snapshots[0].time_ns + _MICROSECOND if snapshots else 0)
        disk.replace(folder / Snapshot(time_ns, _version_or_missing(data), False, via).name, data or b"")

    def _compact(self, path: str) -> None:
        """Drop the versions that are too old, and store all but the newest as deltas."""
        folder, snapshots = self._folder_of(path), self._snapshots(path)
        oldest_kept = time.time_ns() - KEEP_DAYS * 24 * 3600 * _SECOND
        while len(snapshots) > KEEP_NEWEST + 1 and snapshots[-2].time_ns < oldest_kept:
            disk.delete(folder / snapshots.pop().name)
        whole = {snapshot for snapshot in snapshots[1:] if not snapshot.is_delta}
        for (_, newer), (snapshot, data) in pairwise(self.contents(path)) if whole else ():
            if snapshot in whole:
                disk.replace(folder / replace(snapshot, is_delta=True).name, make_delta(newer, data))
                disk.delete(folder / snapshot.name)
                whole.remove(snapshot)
            if not whole:
                break

    def _snapshots(self, path: str) -> list[Snapshot]:
        """Newest first."""
        matches = filter(None, map(_SNAPSHOT_NAME.fullmatch, disk.names_in(self._folder_of(path))))
        found = [Snapshot(int(name["time"]), name["version"], name["form"] == "delta", name["via"]) for name in matches]
        # A crash can leave a snapshot in both forms. The whole one counts, and the next compaction removes it.
        return list({snapshot.time_ns: snapshot for snapshot in sorted(found, reverse=True)}.values())

    def _folder_of(self, path: str) -> Path:
        # The name is a hash, so that a deep path stays within Windows' length limit.
        return self._folder / stable_id(path)
