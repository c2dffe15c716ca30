"""Reading and editing the home's markdown and pin lists. A private file is neither shown nor changed."""

import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import Conflict, NotAllowed, NotFound, SoulError
from soul_mcp.store import layout
from soul_mcp.store.author import current_author
from soul_mcp.store.entries import BOM
from soul_mcp.store.history import Version, version_of
from soul_mcp.store.home import Home
from soul_mcp.store.pins import parse_pins
from soul_mcp.store.privacy import Exclusions, is_marked_private, require_public
from soul_mcp.store.secrets import mask
from soul_mcp.store.text import decode, plain_newlines, read_bytes, storage_errors

_LINE = re.compile(rb"(?<![^\r\n])([^\r\n]*+)(\r\n|\r|\n)")


@dataclass(frozen=True)
class Saved:
    version: str
    secrets_masked: int = 0


class Notes:
    def __init__(self, home: Home) -> None:
        self._home = home

    def names(self, path: str = "") -> list[str]:
        root = self._home.root
        folder = layout.confine(root, path, folder=True)
        under = "" if folder == root else self._home.relative(folder)
        exclusions = Exclusions(root)
        # A private file or folder gives the same answer as a missing one.
        is_private = exclusions.excludes(f"{under}/") if os.path.isdir(folder) else exclusions.is_private(under)
        if under and (is_private or not os.path.exists(folder)):
            raise NotFound(f"path {path!r} does not exist. List without a path to see every file.")
        pins = [layout.PINS, *(f"projects/{name}/{layout.PINS}" for name in self._home.projects())]
        found = [name for name in pins if (root / name).is_relative_to(folder) and os.path.isfile(root / name)]
        return sorted([*(name for name in found if not exclusions.is_private(name)), *exclusions.public_files(under)])

    def read(self, path: str) -> tuple[str, str]:
        """The text and its version. The home's own files read as empty until they exist."""
        file = self._public(path)
        if layout.is_memory(file.name):
            self._home.writer.recover([self._home.relative(file)])
        data = read_bytes(file, limits.ENTRY_FILE_BYTES if layout.is_memory(file.name) else limits.NOTE_BYTES)
        if data is None and self._starter(file) is None:
            raise _missing(path)
        return decode(data or b"", path), version_of(data or b"")

    def write(self, path: str, text: str, version: str | None = None) -> Saved:
        """Write a whole file. One that has content is overwritten only if `version` is its present one."""
        file = self._replaceable(path)
        limits.check("text", len(text), limits.TEXT_CHARS)
        secrets = 0

        def edit(old: bytes | None) -> bytes:
            nonlocal secrets
            old = old or b""
            old_text = decode(old, path)
            # A credential that the person put in the file is not ours to remove.
            new, secrets = mask(text, spared=old_text)
            is_blank = old_text.strip() in ("", (self._starter(file) or "").strip())
            if version != version_of(old) and not (is_blank and version in (None, version_of(b""))):
                why = "has changed since that version" if version else "already has content"
                raise Conflict(f"{path} {why}. Read it, then write with its current `version`, or use `replace`.")
            return (BOM if old.startswith(BOM) else b"") + _with_line_ends_of(old, new.removeprefix("\ufeff"))

        return Saved(self._change("write", file, edit), secrets)

    def replace(self, path: str, old: str, new: str) -> Saved:
        """Replace the one place where `old` stands, leaving every other byte as it is."""
        file = self._existing(path, self._writable(path))
        limits.check("old", len(old), limits.TEXT_CHARS)
        limits.check("new", len(new), limits.TEXT_CHARS)
        new, secrets = mask(new)

        def edit(data: bytes | None) -> bytes:
            if data is None:
                raise _missing(path)
            text, wanted = decode(data, path), plain_newlines(old)
            start = text.find(wanted)
            if start < 0 or text.find(wanted, start + 1) >= 0:
                count = 0 if start < 0 else max(text.count(wanted), 2)
                raise Conflict(
                    f"`old` occurs {count} times in {path}; it must occur exactly once. "
                    "Read the file and copy a unique passage."
                )
            raw = data.decode()
            begin = _advance(raw, int(data.startswith(BOM)), start)
            end = _advance(raw, begin, len(wanted))
            inserted = re.sub(r"\r?\n", "\r\n", new) if b"\r\n" in data else new
            changed = (raw[:begin] + inserted + raw[end:]).encode()
            limits.check(path, len(changed), max(limits.NOTE_BYTES, len(data)), "bytes")
            return changed

        return Saved(self._change("replace", file, edit), secrets)

    def delete(self, path: str) -> None:
        self._change("delete", self._existing(path, self._replaceable(path)), lambda _: None)

    def history(self, path: str) -> list[Version]:
        file = self._public(path)
        with storage_errors("read the history of", file):
            return self._home.writer.history.versions(self._home.relative(file))

    def restore(self, path: str, version: str, current: str | None = None) -> Saved:
        """Bring back an earlier version. If `current` is given, the file must still have that version."""
        file = self._replaceable(path)
        saved = next((saved for saved in self.history(path) if saved.version == version), None)
        if saved is None:
            raise NotFound(f"{path} has no earlier version {version!r}. Use `history` to see those it has.")

        def edit(data: bytes | None) -> bytes:
            if current and current != version_of(data or b""):
                raise Conflict(f"{path} has changed since it was shown. Look at it again before you restore.")
            return saved.read()

        return Saved(self._change("restore", file, edit))

    def why_not_writable(self, path: str) -> str:
        """Empty if `write` and `restore` would work."""
        try:
            file = self._replaceable(path)
            decode(read_bytes(file) or b"", path)
        except SoulError as error:
            return str(error)
        return f"{path} is write-protected." if os.path.exists(file) and not os.access(file, os.W_OK) else ""

    def _change(self, action: str, file: Path, edit: Callable[[bytes | None], bytes | None]) -> str:
        """Make and log a change, and give the file's new version."""
        path = self._home.relative(file)

        def checked(old: bytes | None) -> bytes | None:
            new = edit(old)
            if is_marked_private(old or b""):
                require_public(self._home.root, path)
            if is_marked_private(new or b"") and not current_author().is_person:
                raise NotAllowed(f"That would mark {path} as private. Only the person can do that, in an editor.")
            if new and layout.split_project(path)[1] == layout.PINS:
                parse_pins(decode(new, path))
            return new

        data = self._home.writer.change(file, checked)
        self._home.log_change(f"files {action}")
        return version_of(data or b"")

    def _public(self, path: str) -> Path:
        file = layout.confine(self._home.root, path)
        # Where the path is a link, the rules apply to both of its names.
        for name in {self._home.relative(file), Path(path.replace("\\", "/")).as_posix()}:
            require_public(self._home.root, name)
        return file

    def _writable(self, path: str) -> Path:
        """Where a write goes. A name that differs from another only in case would collide on macOS and Windows."""
        self._home.writer.require_writable()
        file = self._public(path)
        with storage_errors("write", file):
            for step in (file, *file.parents):
                if step == self._home.root or step.exists():
                    break
                for name in os.listdir(step.parent) if step.parent.is_dir() else ():
                    if name != step.name and name.casefold() == step.name.casefold():
                        other = self._home.relative(step.with_name(name))
                        raise Conflict(f"path {path!r} differs only in case from {other!r}. Use that spelling.")
        return file

    def _replaceable(self, path: str) -> Path:
        """As `_writable`, for a change of the whole file."""
        if layout.is_memory(layout.confine(self._home.root, path).name) or layout.is_memory(path):
            raise NotAllowed(f"{path} holds entries. Use the memory tool's remember, forget and restore.")
        return self._writable(path)

    def _existing(self, path: str, file: Path) -> Path:
        if not os.path.exists(file):
            raise _missing(path)
        return file

    def _starter(self, file: Path) -> str | None:
        return layout.STARTERS.get(layout.split_project(self._home.relative(file))[1])


def _missing(path: str) -> NotFound:
    return NotFound(f"{path} does not exist. Use `list` to see the files, or `write` to create it.")


def _with_line_ends_of(old: bytes, text: str) -> bytes:
    """A line that the file had keeps its line end. A new line gets the end that most of the file's lines have."""
    if b"\r" not in old:
        return text.encode()
    ends: dict[bytes, deque[bytes]] = defaultdict(deque)
    for line, end in _LINE.findall(old.removeprefix(BOM)):
        ends[line].append(end)
    ((usual, _),) = Counter(end for own in ends.values() for end in own).most_common(1)
    return _LINE.sub(lambda line: line[1] + (ends[line[1]].popleft() if ends[line[1]] else usual), text.encode())


def _advance(raw: str, start: int, characters: int) -> int:
    """The place in `raw` that lies `characters` after `start`, counting CRLF as one."""
    end = start + characters
    pair = raw.find("\r\n", start, end + 1)
    while pair >= 0:
        end += 1
        pair = raw.find("\r\n", pair + 2, end + 1)
    return end
