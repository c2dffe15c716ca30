"""Catching up with what other programs did to a memory file: repairing a stale save, keeping what was deleted."""

import time
from dataclasses import replace
from pathlib import Path

from soul_mcp.store import blocks, disk, edits, git, layout
from soul_mcp.store.edits import Edit, checksums
from soul_mcp.store.entries import new_id
from soul_mcp.store.entry_files import EntryFiles
from soul_mcp.store.erased import Erased
from soul_mcp.store.log import now
from soul_mcp.store.notices import Notices, named
from soul_mcp.store.recent import RecentEdits, Seen
from soul_mcp.store.stale import Save
from soul_mcp.store.text import is_text, read_entry_file
from soul_mcp.store.trash import Forgotten, Trash

# An editor that saves in place empties the file first. This is how long it gets to write the rest.
_SAVING_SECONDS = 0.03


class Repairer:
    def __init__(self, root: Path, files: EntryFiles, trash: Trash, notices: Notices) -> None:
        self._root, self._files, self._trash, self._notices = root, files, trash, notices

    def catch_up(self, path: str, file: Path, recent: RecentEdits) -> Seen | None:
        """Call with the file's lock held. Gives the file's state, or None if it changed again meanwhile."""
        signature = disk.signature_of(file)
        if seen := recent.seen_as(signature):
            return seen
        data, past = read_entry_file(file), recent.past()
        seen = Seen(signature, is_text(data))
        if b"\0" in data:
            # Nothing can be told from a file in UTF-16. What we know stays, for when it is saved as UTF-8 again.
            recent.add([], seen)
            return seen

        save = Save(data, past)
        is_repairable = save.is_stale and seen.is_text and not _is_from_git(file, data)
        redone = self._to_redo(path, save) if is_repairable else []
        repaired = edits.redo(save.data, redone, layout.is_under_git(self._root)) if redone else data
        repaired = self._files.with_former_ids(path, repaired)
        deleted = _deleted_by_hand(past.edits, repaired)
        if deleted:
            time.sleep(_SAVING_SECONDS)
        if disk.signature_of(file) != signature:
            return None

        self._keep_deleted(path, deleted)
        overruled = {edit.id for edit in (*deleted, *save.undone)} - {edit.id for edit in redone}
        if repaired == data:
            recent.accept(data, seen, overruled)
            return seen
        self._keep_edited_text(save, redone)
        with disk.Staged(file, repaired) as staged:
            if not staged.commit(lambda: disk.signature_of(file) == signature):
                return None
        if redone:
            self._announce(path, edits.between(save.data, repaired))
        signature = staged.signature_in_place()
        written = signature and Seen(signature, seen.is_text)
        recent.accept(repaired, written, overruled)
        return written

    def _to_redo(self, path: str, save: Save) -> list[Edit]:
        """The undone edits, except for those of entries that were moved, retyped or forgotten by another program."""
        wanted = {edit.id: edit for edit in save.undone}
        missing = [edit for edit in wanted.values() if edit.lines and not save.lines_of(edit.id)]
        if not missing:
            return save.undone
        other_files = [other for other in self._files.paths() if other != path]
        accounted_for = self._files.written_among(wanted.keys(), other_files) | blocks.tombstone_ids(save.data)
        accounted_for |= {entry.id for entry in self._trash.forgotten() if not entry.by_hand}
        retyped = save.texts_without_id()
        for edit in missing:
            if edit.id in accounted_for or ((entry := blocks.parsed(edit.lines)) and entry.text in retyped):
                del wanted[edit.id]
        return [edit for edit in save.undone if edit.id in wanted]

    def _keep_deleted(self, path: str, deleted: list[Edit]) -> None:
        if not deleted:
            return
        # Another program of ours may have forgotten or erased the entry, and died before it could log that.
        known = Erased.read(self._root).ids | {entry.id for entry in self._trash.forgotten() if not entry.by_hand}
        step, when, kept = new_id(), now(), []
        for edit in (edit for edit in deleted if edit.id not in known):
            block = edit.lines.rstrip(b"\r\n").decode(errors="replace")
            kept.append(Forgotten(edit.id, path, block, edit.after or "", when, step, by_hand=True))
        self._trash.keep(step, kept)

    def _keep_edited_text(self, save: Save, redone: list[Edit]) -> None:
        """The person may have edited an entry that was forgotten meanwhile. A restore then brings their version."""
        edited = {edit.id for edit in redone if not edit.lines and checksums(save.lines_of(edit.id)) != edit.before}
        edited -= Erased.read(self._root).ids
        stored = self._trash.stored() if edited else []
        for step in {entry.step for entry in stored if entry.id in edited and not entry.by_hand}:
            kept = [entry for entry in stored if entry.step == step]
            for at, entry in enumerate(kept):
                if entry.id in edited and (lines := save.lines_of(entry.id)):
                    kept[at] = replace(entry, block=lines.decode())
            self._trash.keep(step, kept)

    def _announce(self, path: str, made: list[Edit]) -> None:
        made = [edit for edit in made if edit.is_entry]
        outcomes = {
            "Put back": [edit.id for edit in made if not edit.before],
            "Taken out again": [edit.id for edit in made if not edit.lines],
            "Changed again": [edit.id for edit in made if edit.before and edit.lines],
        }
        told = " ".join(f"{outcome}: {named(ids)}." for outcome, ids in outcomes.items() if ids)
        message = f"An editor saved an older copy of {path}. Its edits stand, and the rest was repaired. {told}"
        self._notices.add("stale_save_repaired", path, message)


def _is_from_git(file: Path, data: bytes) -> bool:
    """What a pull or a checkout left is no editor's copy."""
    committed = git.committed(file)
    return committed is not None and checksums(committed) == checksums(data)


def _deleted_by_hand(logged: list[Edit], data: bytes) -> list[Edit]:
    """The last edit of each entry that we left in the file, and that is not there now."""
    latest = [edit for edit in {edit.id: edit for edit in logged}.values() if edit.lines and edit.is_entry]
    ids = blocks.written_ids(data) if latest else set()
    # An entry that was added at the end followed the one added before it. The first has only itself to name.
    return [
        replace(edit, after=edit.after or (previous or edit).id)
        for previous, edit in zip([None, *latest], latest, strict=False)
        if edit.id not in ids and blocks.has_written_id(edit.lines)
    ]
