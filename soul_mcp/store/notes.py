"""Exact edits of the home's markdown and pin lists, each guarded by a version."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import Conflict, NotAllowed, NotFound
from soul_mcp.store import layout
from soul_mcp.store.entries import BOM
from soul_mcp.store.history import Version, version_of
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import mask
from soul_mcp.store.text import decode, plain_newlines, read_bytes, storage_errors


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
        if under and not os.path.exists(folder):
            raise NotFound(f"path {path!r} does not exist. List without a path to see every file.")
        pins = [layout.PINS, *(f"projects/{name}/{layout.PINS}" for name in self._home.projects())]
        found = [name for name in pins if (root / name).is_relative_to(folder) and os.path.isfile(root / name)]
        return sorted(found + [name for name, _ in layout.walk(root, under)])

    def read(self, path: str) -> tuple[str, str]:
        """The text and its version. The home's own files read as empty until they exist."""
        file = layout.confine(self._home.root, path)
        data = read_bytes(file, limits.ENTRY_FILE_BYTES if layout.is_memory(file.name) else limits.NOTE_BYTES)
        if data is None and self._starter(file) is None:
            raise _missing(path)
        return decode(data or b"", path), version_of(data or b"")

    def write(self, path: str, text: str, version: str | None = None) -> Saved:
        file = self._whole(path)
        limits.check("text", len(text), limits.TEXT_CHARS)
        secrets = 0

        def edit(old: bytes | None) -> bytes:
            nonlocal secrets
            old = old or b""
            # A credential that the person put in the file is not ours to remove.
            new, secrets = mask(text, spared=(had := decode(old, path)))
            blank = had.strip() in ("", (self._starter(file) or "").strip())
            if version != version_of(old) and not (blank and version in (None, version_of(b""))):
                why = "has changed since that version" if version else "already has content"
                raise Conflict(f"{path} {why}. Read it, then write with its current `version`, or use `replace`.")
            return (BOM if old.startswith(BOM) else b"") + _encode_like(old, new.removeprefix("\ufeff"))

        return Saved(self._change("write", file, edit), secrets)

    def replace(self, path: str, old: str, new: str) -> Saved:
        file = self._existing(path, self._place(path))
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
            begin = _skip(raw, int(data.startswith(BOM)), start)
            end = _skip(raw, begin, len(wanted))
            changed = raw[:begin].encode() + _encode_like(data, new) + raw[end:].encode()
            limits.check(path, len(changed), max(limits.NOTE_BYTES, len(data)), "bytes")
            return changed

        return Saved(self._change("replace", file, edit), secrets)

    def delete(self, path: str) -> None:
        self._change("delete", self._existing(path, self._whole(path)), lambda _: None)

    def history(self, path: str) -> list[Version]:
        file = layout.confine(self._home.root, path)
        with storage_errors("read the history of", file):
            return self._home.writer.history.versions(self._home.relative(file))

    def restore(self, path: str, version: str) -> Saved:
        file = self._whole(path)
        saved = next((saved for saved in self.history(path) if saved.version == version), None)
        if saved is None:
            raise NotFound(f"{path} has no earlier version {version!r}. Use `history` to see those it has.")
        return Saved(self._change("restore", file, lambda _: saved.read()))

    def _change(self, action: str, file: Path, edit: Callable[[bytes | None], bytes | None]) -> str:
        """Make and log a change, and give the file's new version."""
        data = self._home.writer.change(file, edit)
        self._home.log_change(f"files {action}")
        return version_of(data or b"")

    def _place(self, path: str) -> Path:
        """Where a write goes. A name that differs from another only in case would collide on macOS and Windows."""
        self._home.writer.require_writable()
        file = layout.confine(self._home.root, path)
        with storage_errors("write", file):
            for step in (file, *file.parents):
                if step == self._home.root or step.exists():
                    break
                for name in os.listdir(step.parent) if step.parent.is_dir() else ():
                    if name != step.name and name.casefold() == step.name.casefold():
                        other = self._home.relative(step.with_name(name))
                        raise Conflict(f"path {path!r} differs only in case from {other!r}. Use that spelling.")
        return file

    def _whole(self, path: str) -> Path:
        if layout.is_memory(layout.confine(self._home.root, path).name) or layout.is_memory(path):
            raise NotAllowed(f"{path} holds entries. Use the memory tool's remember, forget and restore.")
        return self._place(path)

    def _existing(self, path: str, file: Path) -> Path:
        if not os.path.exists(file):
            raise _missing(path)
        return file

    def _starter(self, file: Path) -> str | None:
        return layout.STARTERS.get(layout.split_project(self._home.relative(file))[1])


def _missing(path: str) -> NotFound:
    return NotFound(f"{path} does not exist. Use `list` to see the files, or `write` to create it.")


def _encode_like(old: bytes, text: str) -> bytes:
    return (re.sub(r"\r?\n", "\r\n", text) if b"\r\n" in old else text).encode()


def _skip(raw: str, start: int, characters: int) -> int:
    """The place in `raw` that lies `characters` after `start`, counting CRLF as one."""
    end = start + characters
    pair = raw.find("\r\n", start, end + 1)
    while pair >= 0:
        end += 1
        pair = raw.find("\r\n", pair + 2, end + 1)
    return end
