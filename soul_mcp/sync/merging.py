"""Bringing another machine's version of one file into the home.

Git's own merge would change files without the writers' locks, and stop at a conflict. So each file is merged here,
under its lock and in one step, and every conflict has an answer that loses nothing.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import NotAllowed, SoulError
from soul_mcp.store import blocks, disk, entries, layout, pins
from soul_mcp.store.history import version_of
from soul_mcp.store.writer import Writer
from soul_mcp.sync.git import Repository

# Longer than any run of these signs that a note is likely to have of its own.
_MARKER_LENGTH = 97
_MARKER = re.compile(rb"(?m)^([<=>])\1{%d}[^\r\n]*" % (_MARKER_LENGTH - 1))
_MARKER_TEXTS = {
    b"<": b"<!-- Sync conflict: two machines changed these lines. Both texts are kept. The first: -->",
    b"=": b"<!-- The second: -->",
    b">": b"<!-- End of the sync conflict. -->",
}
# Files in which each line stands alone, so that the lines of both sides can simply be kept.
_LISTS = (".gitignore", ".gitattributes", ".soulignore")


@dataclass(frozen=True)
class SyncConflict:
    path: str
    message: str


@dataclass
class Merger:
    """`scratch` has the folders `base` and `theirs`: the files as both machines last had them, and as the other has."""

    repository: Repository
    writer: Writer
    scratch: Path
    conflicts: dict[str, SyncConflict] = field(default_factory=dict)

    def merge(self, path: str) -> None:
        ours, base, theirs = self.writer.root / path, self.scratch / "base" / path, self.scratch / "theirs" / path
        if not Path(os.path.realpath(ours.parent)).is_relative_to(self.writer.root):
            raise NotAllowed(f"{path} lies behind a link that leads out of the home. Put the folder itself there.")
        is_text = layout.is_markdown(path) or ours.name in _LISTS or layout.split_project(path)[1] == layout.PINS
        if is_text and not any(file.is_symlink() or file.is_dir() for file in (ours, base, theirs)):
            earlier, incoming = _content(base), _content(theirs)
            self.writer.change(ours, lambda own: self._merged(path, own, earlier, incoming), history=False)
        elif _content(ours) == _content(base) and not _is_folder(ours):
            _move(theirs, ours)
        elif os.path.lexists(theirs) and _content(ours) != _content(theirs):
            _move(theirs, self._copy_of(path, _content(theirs) or b"") if os.path.lexists(ours) else ours)

    def _merged(self, path: str, ours: bytes | None, base: bytes | None, theirs: bytes | None) -> bytes | None:
        """None stands for no file."""
        if ours in (base, theirs) or (base is None and _is_starter(path, ours) and theirs is not None):
            return theirs
        if base is None and _is_starter(path, theirs):
            return ours
        if ours is None or theirs is None:
            self._note(path, "One machine deleted it and the other changed it. The changed file is kept.")
            return theirs if ours is None else ours
        merged = self._merged_text(path, ours, base or b"", theirs)
        if merged is None:
            disk.replace(self._copy_of(path, theirs), theirs)
            return ours
        return merged

    def _merged_text(self, path: str, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
        """None if the versions cannot be merged as text."""
        if layout.split_project(path)[1] == layout.PINS:
            return _merged_pins(ours, base, theirs)
        if layout.holds_entries(path):
            return self._merged_entries(ours, base, theirs)
        if not layout.is_markdown(path):
            return self._by_lines(ours, base, theirs, "--union")
        merged = self._by_lines(ours, base, theirs, f"--marker-size={_MARKER_LENGTH}", "--no-diff3")
        if merged and _MARKER.search(merged):
            self._note(path, "Two machines changed the same lines. Both texts are kept in the file, and marked.")
            return _MARKER.sub(lambda marker: _MARKER_TEXTS[marker[1]], merged)
        return merged

    def _merged_entries(self, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
        """Entries that the other machine appended are added whole. A merge by lines could weave them into ours."""
        known = blocks.written_ids(base)
        appended: list[bytes] = []
        end = len(theirs)
        for start, stop in reversed(list(entries.spans(theirs))):
            lines = theirs[start:stop].strip()
            if not blocks.written_ids(lines) - known:
                break
            appended.append(lines)
            end = start
        newline = b"\r\n" if b"\r\n" in ours else b"\n"
        rest = theirs[:end].rstrip(b"\r\n") + newline if appended else theirs
        if (merged := self._by_lines(ours, base, rest, "--union")) is None:
            return None
        here = blocks.written_ids(merged)
        # Both machines can have an entry already, as after each imported the same export.
        new = [lines for lines in reversed(appended) if not (blocks.written_ids(lines) <= here and lines in merged)]
        return (newline * 2).join([merged.rstrip(b"\r\n"), *new]) + newline if new else merged

    def _by_lines(self, ours: bytes, base: bytes, theirs: bytes, *options: str) -> bytes | None:
        """With our line ends. An editor that changed them on one machine has not changed every line."""
        files = [self.scratch / f"{name}.txt" for name in ("ours", "base", "theirs")]
        for file, data in zip(files, (ours, base, theirs), strict=True):
            file.write_bytes(data.removeprefix(entries.BOM).replace(b"\r\n", b"\n"))
        if (merged := self.repository.merge_files(files, *options)) is None:
            return None
        mark = entries.BOM if ours.startswith(entries.BOM) else b""
        return mark + (merged.replace(b"\n", b"\r\n") if b"\r\n" in ours else merged)

    def _copy_of(self, path: str, theirs: bytes) -> Path:
        """Where the other machine's version of a file goes when the two cannot be merged."""
        file = self.writer.root / path
        copy = file.with_stem(f"{file.stem} (conflicted copy {version_of(theirs)[:6]})")
        self._note(path, f"Two machines changed it. The other machine's version is beside it, as {copy.name}.")
        return copy

    def _note(self, path: str, message: str) -> None:
        self.conflicts[path] = SyncConflict(path, message)


def _merged_pins(ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    try:
        own, earlier, incoming = (pins.parse_pins(data.decode("utf-8-sig")) for data in (ours, base, theirs))
    except (SoulError, ValueError):
        return None
    unpinned = {pin for pin in earlier if pin not in own or pin not in incoming}
    return pins.render_pins([pin for pin in dict.fromkeys([*own, *incoming]) if pin not in unpinned]).encode()


def _is_starter(path: str, data: bytes | None) -> bool:
    return data is not None and data.strip() in (b"", layout.STARTERS.get(path, "").strip().encode())


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _content(file: Path) -> bytes | None:
    """As git sees it: a link's content is where it leads, and a folder has none."""
    if file.is_symlink():
        return os.fsencode(os.readlink(file))
    if not file.is_file():
        return None
    limits.check(str(file), file.stat().st_size, limits.ENTRY_FILE_BYTES, "bytes")
    return file.read_bytes()


def _move(source: Path, target: Path) -> None:
    """If there is no source, the target goes too."""
    if os.path.lexists(source) and not _is_folder(source):
        disk.make_folder(target.parent)
        os.replace(source, target)
    else:
        target.unlink(missing_ok=True)
