"""The files of an import, whether it is one file, a folder or an archive."""

import contextlib
import os
import posixpath
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument, NotFound, NotText, TooLarge
from soul_mcp.importers.base import Report, moment
from soul_mcp.store import layout
from soul_mcp.store.privacy import Exclusions
from soul_mcp.store.text import decode

# zipfile reports an encrypted member, and an unknown compression, as a RuntimeError.
READ_ERRORS = (OSError, EOFError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error)
PRIVATE = "private notes"
_LINKS = "links and special files"
_OTHER_KINDS = "files of other kinds"
# Claude.ai's export is a folder of archives with such names. Any other archive in a folder is left alone.
_PART_OF_EXPORT = r"(?i)(?:^|/)[a-z_]+-\d{3}(?: ?\(\d+\))?\.zip$"
_NEAR_BYTES = 256 * 1024

# A file or folder on disk, or in an archive.
Location = Path | zipfile.Path


@dataclass(frozen=True)
class File:
    """`name` is relative to the source. `place` is the whole path, on disk or in its archive. Both use slashes."""

    name: str
    place: str
    size: int
    modified: datetime | None
    open: Callable[[], IO[bytes]]
    # The top of the disk or archive that `place` is in.
    top: Location

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.name)

    @property
    def is_note(self) -> bool:
        return _is_note(self.name)

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def read_start(self, size: int) -> bytes:
        """Empty if it cannot be read. That is reported when its own turn comes."""
        with contextlib.suppress(*READ_ERRORS):
            return self.read(size)
        return b""

    def read_near(self, relative: str) -> str:
        """The start of a file that a host keeps near this one. Empty if there is none."""
        with contextlib.suppress(*READ_ERRORS, ValueError):
            if (near := self._near(relative)).is_file():
                with near.open("rb") as stream:
                    return stream.read(_NEAR_BYTES).decode("utf-8-sig", "replace")
        return ""

    def list_near(self, relative: str) -> list[str]:
        with contextlib.suppress(*READ_ERRORS, ValueError):
            return sorted(child.name for child in self._near(relative).iterdir())
        return []

    def _near(self, relative: str) -> Location:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(self.place), relative))
        return self.top if path == "." else self.top / path


class Source:
    """Lists what is worth reading before any of it is read, so that a limit refuses the import whole."""

    def __init__(self, home: Path, report: Report, cleanup: contextlib.ExitStack) -> None:
        self.files: list[File] = []
        # The names of the notes that a rule excludes.
        self.excluded: list[str] = []
        self._home, self._report, self._cleanup = home, report, cleanup
        self._unpacked_bytes = 0

    def add(self, path: Path) -> None:
        """`path` is absolute. The exclusions of the folders above it count too, as it may be a part of a vault."""
        if not path.exists():
            raise NotFound(f"{path} does not exist. Name an export, a transcript or a folder of notes.")
        exclusions = Exclusions(Path(path.anchor))
        if path.is_dir():
            self._add_folder(path, exclusions)
        elif not path.is_file():
            raise InvalidArgument(f"{path} is not a regular file. Save the export as a file, and name that.")
        elif _is_zip(path.name) or zipfile.is_zipfile(path):
            self._add_archive(path, path.name, "", 1)
        else:
            self._add_file(path, path.name, exclusions)
        self._report.errors += map(NotText, exclusions.faults.values())

    def _add_file(self, path: Path, name: str, exclusions: Exclusions) -> None:
        top = Path(path.anchor)
        if layout.is_markdown(name) and path.is_relative_to(self._home):
            self._report.skip("notes that are in the home already", name)
        elif not self._is_left_out(name, exclusions, path.relative_to(top).as_posix()):
            info = path.stat()
            self.files.append(
                File(name, path.as_posix(), info.st_size, moment(info.st_mtime), lambda: path.open("rb"), top)
            )

    def _is_left_out(self, name: str, exclusions: Exclusions, path_under_rules: str) -> bool:
        if exclusions.excludes(path_under_rules):
            # Even its name may be private.
            self._report.skip(PRIVATE)
            # A rule that cannot be read excludes every note, which is not what the person decided.
            self.excluded += [] if exclusions.faults else [name]
        elif layout.is_conflict_copy(name):
            self._report.skip("conflict copies of sync tools", name)
        else:
            return False
        return True

    def _add_folder(self, root: Path, exclusions: Exclusions) -> None:
        for path in self._walk(root):
            name = path.relative_to(root).as_posix()
            is_archive = bool(re.search(_PART_OF_EXPORT, name))
            if not (_is_readable(name) or is_archive):
                self._report.skip(_OTHER_KINDS, name)
            elif path.is_symlink() or not path.is_file():
                self._report.skip(_LINKS, name)
            elif is_archive:
                self._add_archive(path, name, f"{name}/", 1)
            else:
                self._add_file(path, name, exclusions)

    def _walk(self, root: Path) -> Iterator[Path]:
        def unreadable(error: OSError) -> None:
            self._report.skip("folders that could not be read", str(error.filename))

        for folder, folders, names in os.walk(root, onerror=unreadable):
            depth = len(Path(folder).relative_to(root).parts)
            limits.check(f"The path of {folder}", depth, limits.PATH_DEPTH, "levels")
            folders[:] = sorted(name for name in folders if not _is_hidden(name))
            for name in folders:
                if os.path.islink(os.path.join(folder, name)):
                    self._report.skip(_LINKS, name)
            yield from (Path(folder, name) for name in sorted(names) if not _is_hidden(name))

    def _add_archive(self, file: Path | IO[bytes], label: str, prefix: str, depth: int) -> None:
        limits.check(f"The archive around {label}", depth, limits.ARCHIVE_DEPTH, "levels of archives")
        try:
            archive = self._cleanup.enter_context(zipfile.ZipFile(file))
            limits.check(label, len(archive.infolist()) + len(self.files), limits.ARCHIVE_FILES, "files")
            members = sorted(archive.infolist(), key=lambda member: member.filename)
            places = {_place_of(member): member for member in members if not member.is_dir()}
            exclusions = Exclusions(Path(label), partial(_rule_in_archive, archive, places))
            top = zipfile.Path(archive)
            for place, member in places.items():
                is_shown = place and not any(map(_is_hidden, place.split("/")))
                if is_shown and not self._is_left_out(prefix + place, exclusions, place):
                    self._add_member(archive, member, top, prefix + place, depth)
            self._report.errors += map(NotText, exclusions.faults.values())
        except (*READ_ERRORS, ValueError) as error:
            raise InvalidArgument(f"{label} cannot be read as a zip ({error}). Download it again.") from None

    def _add_member(
        self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, top: Location, name: str, depth: int
    ) -> None:
        if stat.S_ISLNK(member.external_attr >> 16):
            self._report.skip(_LINKS, name)
            return
        if not (_is_readable(name) or _is_zip(name)):
            self._report.skip(_OTHER_KINDS, name)
            return
        # For these two methods zipfile unpacks in steps and stops at the declared size, which makes it binding.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidArgument(f"{name} is packed in an unusual way. Unpack the archive and import the folder.")
        self._unpacked_bytes += member.file_size
        limits.check("The unpacked archive", self._unpacked_bytes, limits.ARCHIVE_BYTES, "bytes or more")
        if member.file_size > max(limits.NOTE_BYTES, member.compress_size * limits.ARCHIVE_RATIO):
            raise TooLarge(
                f"{name} unpacks to {member.file_size:,} bytes, over {limits.ARCHIVE_RATIO} times its packed size. "
                "If you trust the archive, unpack it and import the folder."
            )
        if _is_zip(name):
            inner = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            with archive.open(member) as packed:
                shutil.copyfileobj(packed, inner)
            self._add_archive(inner, name, f"{name}/", depth + 1)
        else:
            modified = moment("{:04}-{:02}-{:02}T{:02}:{:02}".format(*member.date_time))
            self.files.append(
                File(name, _place_of(member), member.file_size, modified, partial(archive.open, member), top)
            )


def _place_of(member: zipfile.ZipInfo) -> str:
    """A member's name is only ever a label. Nothing is unpacked to a path."""
    return "/".join(part for part in member.filename.replace("\\", "/").split("/") if part.strip("."))


def _rule_in_archive(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], path: str) -> str | None:
    if path not in members:
        return None
    limits.check(path, members[path].file_size, limits.MIB, "bytes")
    with archive.open(members[path]) as stream:
        return decode(stream.read(limits.MIB), path)


def _is_hidden(name: str) -> bool:
    return layout.is_skipped(name) or name == "__MACOSX"


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _is_note(name: str) -> bool:
    """Cursor's and Windsurf's rules are markdown under other names."""
    return layout.is_markdown(name) or name.lower().endswith((".mdc", ".mdx", ".cursorrules", ".windsurfrules"))


def _is_readable(name: str) -> bool:
    return _is_note(name) or PurePosixPath(name).suffix.lower() in (".json", ".jsonl", ".ndjson")
