"""What one conversation has seen of our memory so far, so that nothing is given twice.

It is kept in the cache as short hashes, never as text. The first line of a file is for the conversation's start, and
each later line for one prompt.
"""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from soul_mcp.config import Config
from soul_mcp.store import disk
from soul_mcp.store.entries import split_speaker, stable_id

_KEPT_SECONDS = 60 * 24 * 3600


def marks(things: Iterable[str]) -> set[str]:
    """What stands in the file for each of these ids, paths or lines of text."""
    return {stable_id(thing) for thing in things}


def marks_of_text(text: str) -> set[str]:
    """A mark for each line, so that a passage is recognised in the file that held it."""
    _, words = split_speaker(text)
    return marks(filter(None, (line.strip().casefold() for line in words.splitlines())))


def folder_of(config: Config) -> Path:
    return config.cache / "conversations"


class Seen:
    """Nothing is kept for a conversation without an id. A file that cannot be used only costs a repetition."""

    def __init__(self, config: Config, conversation: str) -> None:
        self._folder = folder_of(config)
        self._file = self._folder / stable_id(f"{config.home} {conversation}") if conversation else None

    def read(self) -> set[str]:
        return set(self._text().split())

    def start(self, new: set[str]) -> None:
        """Begin anew, with only these marks."""
        self._write(new, os.O_TRUNC)
        self._remove_old_files()

    def add(self, new: set[str]) -> None:
        if new:
            self._write(new, os.O_APPEND)

    def keep_only_the_start(self) -> None:
        """A host may report a compaction before or after the start that follows it, so that start is kept."""
        self._write(set(self._text().partition("\n")[0].split()), os.O_TRUNC)

    def _text(self) -> str:
        with contextlib.suppress(OSError):
            if self._file:
                return self._file.read_text("ascii", "replace")
        return ""

    def _write(self, new: set[str], mode: int) -> None:
        if self._file is None:
            return
        line = " ".join(new)
        with contextlib.suppress(OSError), disk.opened(self._file, os.O_WRONLY | mode) as descriptor:
            disk.write_all(descriptor, (f"\n{line}" if mode == os.O_APPEND else line).encode())

    def _remove_old_files(self) -> None:
        oldest = time.time() - _KEPT_SECONDS
        with contextlib.suppress(OSError):
            for file in list(os.scandir(self._folder)):
                if file.stat().st_mtime < oldest:
                    Path(file).unlink()
