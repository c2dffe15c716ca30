"""Taking out again what a git merge has brought back, though it was forgotten or erased."""

import os
import time
from functools import partial

from soul_mcp.memory.forgetting import Removal
from soul_mcp.memory.traces import edit_history, on_text, remove_traces
from soul_mcp.search import Search
from soul_mcp.store import blocks, disk, git, layout
from soul_mcp.store.erased import FOLDER, Erased
from soul_mcp.store.notices import named
from soul_mcp.store.state import Document, Json
from soul_mcp.store.text import storage_errors
from soul_mcp.store.writer import Writer

# File systems round the time of a change by up to this much.
_CLOCK_SLACK_NS = 2_000_000_000


class Merging:
    def __init__(self, writer: Writer, search: Search) -> None:
        self._writer, self._search = writer, search
        # What git had done, when we looked, and which files .erased/ held.
        self._followed = Document(writer, writer.root / ".state" / "git.json")
        self._activity: git.Activity | None = None

    def note_erased(self, erased: Erased) -> None:
        """List what this machine has purged or erased. Its traces here are the caller's to remove."""
        name = erased.write(self._writer.root)
        if name and git.activity(self._writer.root):
            followed = self._followed.read_or_empty()
            self._followed.write(followed | {"erased": [*followed.get("erased", []), name]})

    def follow_git(self) -> None:
        """This costs a few stat calls, unless git has done something since the last time."""
        root = self._writer.root
        activity = git.activity(root)
        if not activity or activity == self._activity:
            return
        followed = self._followed.read_or_empty()
        if followed.get("activity") != activity.any:
            now: Json = {"activity": activity.any, "merges": activity.merges, "time": time.time_ns()}
            now["erased"] = sorted(disk.names_in(root / FOLDER))
            with storage_errors("write", root):
                self._take_out_again(followed, now)
            # Reading a folder that we never wrote to leaves no trace in it.
            if os.path.isdir(root / ".state"):
                self._followed.write(now)
        self._activity = activity

    def _take_out_again(self, before: Json, now: Json) -> None:
        writer = self._writer
        erased = Erased.read(writer.root)
        is_erased_elsewhere = bool(set(now["erased"]) - set(before.get("erased", [])))
        since = 0 if is_erased_elsewhere else before.get("time", 0) - _CLOCK_SLACK_NS
        if before.get("merges") == now["merges"] and not is_erased_elsewhere:
            # Git has only committed. An erased sentence that stands in a file was written again on purpose.
            erased.sentences.clear()

        found = (*layout.walk(writer.root), *layout.walk_records(writer.root))
        for path in (path for path, signature in found if disk.modified_ns_in(signature) >= since):
            if writer.entry_files.holds_entries(path):
                self._follow_entries(path, erased)
            elif erased.sentences:
                self._remove_sentences(path, erased)

        if is_erased_elsewhere and os.path.isdir(writer.root / ".history"):
            writer.recover(writer.entry_files.memory_paths())
            stored = writer.trash.stored()
            writer.trash.discard([gone for gone in stored if gone.id in erased.ids or erased.find(gone.entry.text)])
            edit_history(writer, erased.remove_from)
            remove_traces(writer, self._search)

    def _follow_entries(self, path: str, erased: Erased) -> None:
        writer, data = self._writer, self._writer.entry_files.read(path)
        tombstones = blocks.tombstone_ids(data)
        if not (tombstones or erased.ids or erased.sentences):
            return
        present = blocks.by_id(data)
        for_good = [key for key in present if key in erased.ids]
        if layout.is_record(path):
            for_good += [key for key, lines in present.items() if erased.find(blocks.text_of(lines))]
        forgotten = [key for key in present if key in tombstones and key not in for_good]
        writer.take_for_good(path, for_good)
        if forgotten:
            with writer.lock(writer.root / path), Removal(writer) as removal:
                still_there = blocks.by_id(writer.entry_files.read(path)).keys() & forgotten
                writer.change_all({path: partial(removal.take, path, ids=sorted(still_there, key=forgotten.index))})
        if for_good or forgotten:
            message = f"A git merge brought forgotten entries back into {path}. They were taken out again"
            writer.notices.add("forgotten_again", path, f"{message}: {named(for_good + forgotten)}.")
        if erased.sentences:
            self._remove_sentences(path, erased)

    def _remove_sentences(self, path: str, erased: Erased) -> None:
        def edit(data: bytes) -> bytes:
            if not self._writer.entry_files.holds_entries(path):
                return on_text(erased.remove_from, data)
            # An entry of ours that says the same under a new id was stored on purpose.
            for key, lines in blocks.by_id(data).items():
                is_on_purpose = blocks.has_written_id(lines) and key not in erased.edited
                if not is_on_purpose and on_text(erased.remove_from, lines) != lines:
                    data = blocks.change(data, key, partial(on_text, erased.remove_from))
            return data

        data = self._writer.entry_files.read(path)
        if edit(data) != data:
            self._writer.change(self._writer.root / path, lambda old: old and edit(old), history=False)
            message = f"A git merge brought erased words back into {path}. They were erased again."
            self._writer.notices.add("forgotten_again", path, message)
