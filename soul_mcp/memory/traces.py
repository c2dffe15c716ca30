"""Removing what this machine still holds of text that has left the home's files: history, logs, leftovers and index."""

import fnmatch
import os
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from soul_mcp.search import Search
from soul_mcp.store import disk, layout
from soul_mcp.store.log import Log
from soul_mcp.store.state import Document
from soul_mcp.store.writer import Writer

# A voice or a stated reason may put a memory in other words, so these are cleared whole.
LOGS = ("activity.jsonl", "voice.jsonl")
NOTIFICATION = "notification.json"
# A temporary file that is younger than this may belong to a write that is under way.
_WRITE_SECONDS = 1.0


def on_text(edit: Callable[[str], str], data: bytes) -> bytes:
    """Edit bytes as text. Those that are not UTF-8 stay as they are."""
    return edit(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def walk_everything(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As os.walk, with hidden folders, but without git's own and those of dependencies."""
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != ".git" and (name[0] == "." or not layout.is_skipped(name))]
        yield Path(folder), folders, names


def edit_history(writer: Writer, edit: Callable[[str], str]) -> None:
    """Pass the earlier versions of every note through `edit`. A file of entries that it would change loses them all."""
    for path in writer.history.paths():
        with writer.lock(writer.root / path):
            if all(on_text(edit, data) == data for _, data in writer.history.contents(path)):
                continue
            if layout.holds_entries(path):
                writer.history.drop(path)
            else:
                writer.history.rewrite(path, partial(on_text, edit))


def remove_traces(writer: Writer, search: Search) -> None:
    memory_paths = writer.entry_files.memory_paths()
    for file in (writer.root / path for path in memory_paths):
        recent = writer.recent_edits(file)
        if recent and recent.exists():
            with writer.lock(file):
                recent.keep_only_current_text()
        state = file.parent / ".state"
        for name in LOGS:
            Log(state / name).clear()
        if os.path.exists(state / NOTIFICATION):
            Document(writer, state / NOTIFICATION).write(None)
    # Taking a file's lock removes the note of an append that was cut short, which holds its text.
    writer.recover_appends(writer.entry_files.paths())
    _remove_leftovers(writer.root)
    search.scrub(memory_paths)


def _remove_leftovers(root: Path) -> None:
    """Remove the temporary files that a crash left."""
    for folder, folders, names in walk_everything(root):
        for name in fnmatch.filter(names, disk.TEMPORARY_NAMES):
            if _is_abandoned(folder / name):
                (folder / name).unlink(missing_ok=True)
        for name in fnmatch.filter(folders, disk.TEMPORARY_NAMES):
            if _is_abandoned(folder / name):
                shutil.rmtree(folder / name, ignore_errors=True)


def _is_abandoned(temporary: Path) -> bool:
    """A write that is under way renames its temporary file within moments."""
    deadline = min(time.time(), _modified(temporary)) + _WRITE_SECONDS
    while os.path.exists(temporary) and time.time() < deadline:
        time.sleep(0.01)
    return os.path.exists(temporary)


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
