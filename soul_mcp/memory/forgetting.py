"""Taking an entry out of its file, putting it back, and erasing it for good."""

import contextlib
import os
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import NotFound
from soul_mcp.memory import blocks
from soul_mcp.store import disk, entries, layout
from soul_mcp.store.history import Forgotten, version_of
from soul_mcp.store.home import Home
from soul_mcp.store.state import Document, Log, now
from soul_mcp.store.text import decode, read_bytes, storage_errors
from soul_mcp.store.writer import Writer

_ERASED = "[purged]"
# A shorter text is likely to occur by chance in what has nothing to do with it.
_DISTINCT_CHARS = 12


def unknown(entry_id: str) -> NotFound:
    return NotFound(f"No memory has the id {entry_id[:64]!r}. Use recall to find its id.")


def forget(writer: Writer, path: str, entry_id: str, heirs: list[tuple[str, str]]) -> None:
    """`heirs` are the entries that replace this one, by path and id. They take over what it replaced."""

    def edit(data: bytes | None) -> bytes:
        data = data or b""
        if not (found := blocks.find(data, entry_id)):
            raise unknown(entry_id)
        first = found[0]
        lines = decode(data[first.start : first.end], path).strip("\n")
        writer.history.keep(Forgotten(entry_id, path, lines, blocks.id_before(data, first), now()))
        data, replaces = blocks.without(data, found), first.entry.replaces
        for file, heir in heirs if replaces else ():
            if file == path:
                data = blocks.inheriting(data, heir, replaces)
            else:
                _inherit(writer, file, heir, replaces)
        return data

    writer.change(writer.root / path, edit, history=False)


def _inherit(writer: Writer, path: str, heir: str, replaces: tuple[str, ...]) -> None:
    writer.change(writer.root / path, lambda data: data and blocks.inheriting(data, heir, replaces), history=False)


def restore(writer: Writer, entry_id: str) -> str:
    """Gives the path of the file that has the entry again."""
    writer.require_writable()
    if not (gone := writer.history.forgotten(entry_id)):
        raise NotFound(f"No forgotten memory has the id {entry_id[:64]!r}. It was never forgotten, or was purged.")
    # The record is a file in the home, which anyone may have edited.
    layout.confine(writer.root, gone.path.rpartition("/")[0] if layout.is_memory(gone.path) else gone.path, folder=True)

    def edit(data: bytes | None) -> bytes:
        data = data or b""
        return data if blocks.find(data, entry_id) else blocks.with_block(data, gone.block.encode(), gone.after)

    with writer.lock(writer.root / gone.path):
        writer.change(writer.root / gone.path, edit, history=False)
        with contextlib.suppress(OSError):
            writer.history.forgotten_file(entry_id).unlink()
    return gone.path


def erase_copies(home: Home, gone: list[Forgotten]) -> None:
    """Erase forgotten entries from earlier versions of files, and from what was logged and said about them."""
    ids = [entry.id for entry in gone]
    texts = [entry.text for lines in gone for entry in entries.parse(lines.block.encode())]
    texts = [text for text in texts if len(text) >= _DISTINCT_CHARS]
    with storage_errors("purge", home.root):
        for saved in home.writer.history.versions():
            data = old = saved.read()
            for entry_id in ids if layout.holds_entries(saved.path) else ():
                data = blocks.without(data, blocks.find(data, entry_id))
            for text in texts:
                for form in (text, text.replace("\n", "\r\n")):
                    data = data.replace(form.encode(), _ERASED.encode())
            if data != old:
                disk.replace(saved.file.with_name(saved.file.name.replace(saved.version, version_of(data))), data)
                saved.file.unlink()
        for folder in (home.root, *(home.root / "projects" / name for name in home.projects())):
            _clear_state(home.writer, folder)


def _clear_state(writer: Writer, folder: Path) -> None:
    # A voice or a stated reason may paraphrase a memory, so these are cleared whole.
    for name in ("activity.jsonl", "voice.jsonl"):
        log = Log(writer, folder / ".state" / name, 0)
        if any(map(os.path.exists, log.files)):
            log.clear()
    if read_bytes(notification := folder / ".state" / "notification.json", limits.NOTE_BYTES):
        Document(writer, notification).write(None)
    if os.path.exists(folder / layout.MEMORY):
        # Taking the lock settles an append that a crash left pending, and under it no temporary file is in use.
        with writer.lock(folder / layout.MEMORY):
            for leftover in folder.glob(".soul-*.tmp"):
                leftover.unlink(missing_ok=True)
