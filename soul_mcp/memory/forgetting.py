"""Taking an entry out of its file, putting it back, and erasing it for good."""

import contextlib
import fnmatch
import os
from pathlib import Path

from soul_mcp.exceptions import NotFound, SoulError
from soul_mcp.memory.place import Place
from soul_mcp.search import Hit
from soul_mcp.store import blocks, disk, entries, layout
from soul_mcp.store.history import Forgotten, version_of
from soul_mcp.store.home import Home
from soul_mcp.store.log import Log, now
from soul_mcp.store.secrets import masked
from soul_mcp.store.state import Document
from soul_mcp.store.text import storage_errors
from soul_mcp.store.writer import Writer

_ERASED = "[purged]"
# A shorter text is likely to occur by chance in what has nothing to do with it.
_DISTINCT_CHARS = 12


def unknown(entry_id: str) -> NotFound:
    return NotFound(f"No memory has the id {entry_id[:64]!r}. Use recall to find its id.")


class Forgetting:
    def __init__(self, place: Place) -> None:
        self._place = place

    def forget(self, entry_id: str) -> Hit:
        place, writer = self._place, self._place.writer
        writer.require_writable()
        place.require_one_fact(entry_id, "id")
        detail = place.entry(entry_id, "id")
        with storage_errors("write", writer.root / detail.hit.path):
            forget(writer, detail.hit.path, entry_id, [(newer.path, newer.id) for newer in detail.replacements])
        with contextlib.suppress(SoulError):
            place.search.refresh()
        place.log("memory forget")
        return detail.hit

    def restore(self, entry_id: str) -> Hit:
        back = restore(self._place.writer, entry_id)
        self._place.log("memory restore")
        # From its lines: the index may be busy, and the entry is back regardless.
        entry = next(iter(entries.parse(back.block.encode())), entries.Entry(entry_id, "", None))
        return Hit(entry_id, masked(entry.text), entry.when, back.path, tuple(map(masked, entry.tags)))

    def purge(self) -> int:
        """Erase every forgotten entry from history, logs and index."""
        place, history = self._place, self._place.writer.history
        place.writer.require_writable()
        gone = history.all_forgotten()
        if gone and place.home:
            erase_copies(place.home, gone)
        place.search.scrub(entry.path for entry in gone)
        history.appended.clear()
        with storage_errors("purge", history.folder):
            for entry in gone:
                history.forgotten_file(entry.id).unlink(missing_ok=True)
        return len(gone)


def forget(writer: Writer, path: str, entry_id: str, heirs: list[tuple[str, str]]) -> None:
    """`heirs` are the entries that replace this one, by path and id. They take over what it replaced."""

    def edit(data: bytes | None) -> bytes:
        # Git's merge brings back deleted lines that touch the other side's new ones. A line left between stops that.
        mark = layout.is_under_git(writer.root)
        head, near, tail = blocks.around(data or b"", f"<!-- id={entry_id}")
        near, lines, after = blocks.take(near, {entry_id}, mark)
        data = head + near + tail
        if not lines:
            raise unknown(entry_id)
        replaces = tuple(old for entry in entries.parse(lines, path) for old in entry.replaces)
        writer.history.keep(Forgotten(entry_id, path, lines.decode(), after, now()))
        for file, heir in heirs if replaces else ():
            if file == path:
                data = blocks.inheriting(data, heir, replaces)
            else:
                _inherit(writer, file, heir, replaces)
        return data

    writer.change(writer.root / path, edit, history=False)


def _inherit(writer: Writer, path: str, heir: str, replaces: tuple[str, ...]) -> None:
    writer.change(writer.root / path, lambda data: data and blocks.inheriting(data, heir, replaces), history=False)


def restore(writer: Writer, entry_id: str) -> Forgotten:
    writer.require_writable()
    if not (gone := writer.history.forgotten(entry_id)):
        raise NotFound(f"No forgotten memory has the id {entry_id[:64]!r}. It is not forgotten, or was purged.")

    def edit(data: bytes | None) -> bytes:
        head, near, tail = b"", data or b"", b""
        if gone.after and f"<!-- id={entry_id}" in gone.block:
            head, near, tail = blocks.around(near, f"<!-- id={gone.after}", entry_id)
        return head + blocks.put(near, entry_id, gone.block.encode(), gone.after) + tail

    with writer.lock(writer.root / gone.path):
        writer.change(writer.root / gone.path, edit, history=False)
        with contextlib.suppress(OSError):
            writer.history.forgotten_file(entry_id).unlink()
    return gone


def erase_copies(home: Home, gone: list[Forgotten]) -> None:
    """Erase forgotten entries from earlier versions of files, and from what was logged and said about them."""
    ids = {entry.id for entry in gone}
    texts = [entry.text for lines in gone for entry in entries.parse(lines.block.encode())]
    texts = [text for text in texts if len(text) >= _DISTINCT_CHARS]
    with storage_errors("purge", home.root):
        for saved in home.writer.history.versions():
            data = old = saved.read()
            if layout.holds_entries(saved.path):
                data = blocks.take(data, ids)[0]
            for text in texts:
                for form in (text, text.replace("\n", "\r\n")):
                    data = data.replace(form.encode(), _ERASED.encode())
            if data != old:
                disk.replace(saved.file.with_name(saved.file.name.replace(saved.version, version_of(data))), data)
                saved.file.unlink()
        for folder in (home.root, *(home.root / "projects" / name for name in home.projects())):
            _clear_state(home.writer, folder)
        for path in {entry.path for entry in gone}:
            home.writer.settle(home.root / path)
        _remove_leftovers(home.root)


def _clear_state(writer: Writer, folder: Path) -> None:
    # A voice or a stated reason may paraphrase a memory, so these are cleared whole.
    for name in ("activity.jsonl", "voice.jsonl"):
        Log(folder / ".state" / name).clear()
    if os.path.exists(notification := folder / ".state" / "notification.json"):
        Document(writer, notification).write(None)


def _remove_leftovers(root: Path) -> None:
    """Temporary files that a crash left. A write that is using one fails, and changes nothing."""
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name in (".history", ".state") or not layout.is_skipped(name)]
        for name in fnmatch.filter(names, ".soul-*.tmp"):
            Path(folder, name).unlink(missing_ok=True)
