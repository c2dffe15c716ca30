"""The files of an import, whether it is one file, a folder or an archive."""

import contextlib
import os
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
from soul_mcp.exceptions import InvalidArgument, NotFound, TooLarge
from soul_mcp.importers.base import moment
from soul_mcp.store import layout

# zipfile reports an encrypted member, and an unknown compression, as a RuntimeError.
READ_ERRORS = (OSError, EOFError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class File:
    """`name` is relative to the source, with forward slashes."""

    name: str
    size: int
    modified: datetime | None
    open: Callable[[], IO[bytes]]


class Source:
    """Lists what is worth reading before any of it is read, so that a limit refuses the import whole."""

    def __init__(self, home: Path, cleanup: contextlib.ExitStack) -> None:
        self.files: list[File] = []
        self.skipped: list[tuple[str, str]] = []
        self._home = home
        self._cleanup = cleanup
        self._unpacked = 0

    def add(self, path: Path) -> None:
        if not path.exists():
            raise NotFound(f"{path} does not exist. Name an export, a transcript or a folder of notes.")
        if path.is_dir():
            self._add_folder(path)
        elif not path.is_file():
            raise InvalidArgument(f"{path} is not a regular file. Save the export as a file, and name that.")
        elif _is_zip(path.name) or zipfile.is_zipfile(path):
            self._add_archive(path, path.name, "", 1)
        else:
            self._add_file(path, path.name)

    def _add_file(self, path: Path, name: str) -> None:
        if layout.is_markdown(name) and path.is_relative_to(self._home):
            self.skipped.append(("notes that are in the home already", name))
        else:
            info = path.stat()
            self.files.append(File(name, info.st_size, moment(info.st_mtime), lambda: path.open("rb")))

    def _add_folder(self, root: Path) -> None:
        for path in self._walk(root):
            name = path.relative_to(root).as_posix()
            if not _is_readable(name):
                self.skipped.append(("files of other kinds", name))
            elif path.is_symlink() or not path.is_file():
                self.skipped.append(("links and special files", name))
            else:
                self._add_file(path, name)

    def _walk(self, root: Path) -> Iterator[Path]:
        def unreadable(error: OSError) -> None:
            self.skipped.append(("folders that could not be read", str(error.filename)))

        for folder, folders, names in os.walk(root, onerror=unreadable):
            limits.check(
                f"The path of {folder}", len(Path(folder).relative_to(root).parts), limits.PATH_DEPTH, "levels"
            )
            folders[:] = sorted(name for name in folders if not _is_hidden(name))
            links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
            self.skipped += [("links and special files", name) for name in links]
            yield from (Path(folder, name) for name in sorted(names) if not _is_hidden(name))

    def _add_archive(self, file: Path | IO[bytes], label: str, prefix: str, depth: int) -> None:
        limits.check(f"The archive around {label}", depth, limits.ARCHIVE_DEPTH, "levels of archives")
        try:
            archive = self._cleanup.enter_context(zipfile.ZipFile(file))
            limits.check(label, len(archive.infolist()) + len(self.files), limits.ARCHIVE_FILES, "files")
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                # A member's name is only ever a label: nothing is unpacked to a path.
                parts = [part for part in member.filename.replace("\\", "/").split("/") if part.strip(".")]
                if parts and not member.is_dir() and not any(map(_is_hidden, parts)):
                    self._add_member(archive, member, prefix + "/".join(parts), depth)
        except (*READ_ERRORS, ValueError) as error:
            raise InvalidArgument(f"{label} cannot be read as a zip ({error}). Download it again.") from None

    def _add_member(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, depth: int) -> None:
        if stat.S_ISLNK(member.external_attr >> 16):
            self.skipped.append(("links and special files", name))
            return
        if not (_is_readable(name) or _is_zip(name)):
            self.skipped.append(("files of other kinds", name))
            return
        # For these two methods zipfile unpacks in steps and stops at the declared size, which makes it binding.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidArgument(f"{name} is packed in an unusual way. Unpack the archive and import the folder.")
        self._unpacked += member.file_size
        limits.check("The unpacked archive", self._unpacked, limits.ARCHIVE_BYTES, "bytes or more")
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
            self.files.append(File(name, member.file_size, modified, partial(archive.open, member)))


def _is_hidden(name: str) -> bool:
    return layout.is_skipped(name) or name == "__MACOSX"


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _is_readable(name: str) -> bool:
    return layout.is_markdown(name) or PurePosixPath(name).suffix.lower() in (".json", ".jsonl", ".ndjson")
