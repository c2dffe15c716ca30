"""Telling an editor's stale save from a deliberate change.

An editor takes no lock. If it saves a copy that it read earlier, it undoes every edit that we made since.
"""

from collections.abc import Set

from soul_mcp.store import blocks
from soul_mcp.store.edits import Checksums, Edit, checksums
from soul_mcp.store.entries import BOM
from soul_mcp.store.recent import NO_FILE, Past

# In a file of more lines than this, a save that keeps under half of them is a rewrite.
_FEW_LINES = 10
# This much of an entry's first line is enough to find it by.
_START_BYTES = 40


class Save:
    """What another program made of a memory file.

    `undone` are our edits of those entries that it has put back to an earlier state. `is_stale` says that it did so
    by accident. `data` is the file without any half of an entry at its end.
    """

    def __init__(self, data: bytes, past: Past) -> None:
        self.data = data
        self.undone: list[Edit] = []
        self.is_stale = False
        self._present: dict[str, bytes] = {}
        edits = [edit for edit in past.repairable if edit.is_entry]
        if not edits or _has_new_entry(data, edits[-1], edits):
            return

        self.data = _without_half_entry(data, edits)
        self._present = blocks.by_id(self.data)
        reworded = _reworded(edits, self._present, past.lines)
        self._present |= reworded
        unseen = self._unseen(edits)
        results = {edit.id: checksums(edit.lines) for edit in unseen}
        differing = {key for key, result in results.items() if self._state_of(key) != result} - reworded.keys()
        self.undone = [edit for edit in unseen if edit.id in differing]

        saved_lines = set(checksums(self.data))
        our_lines = {line for edit in unseen for line in checksums(edit.lines)}
        # What the file held before the unseen edits.
        first_edits = {edit.id: edit for edit in reversed(unseen)}.values()
        older_lines = (past.lines - our_lines).union(*(edit.before for edit in first_edits))
        adds_text = bool(saved_lines.difference(older_lines, our_lines))
        revives_entry = any(not results[edit.id] for edit in self.undone)
        only_deletes = not adds_text and not revives_entry and self.data == data
        self.is_stale = bool(self.undone) and not only_deletes and not _is_rewrite(data, saved_lines, older_lines)

    def lines_of(self, entry_id: str) -> bytes:
        return self._present.get(entry_id, b"")

    def texts_without_id(self) -> set[str]:
        """The texts of the hand-written entries. One may be an entry of ours whose heading the person tidied."""
        hand_written = (blocks.parsed(lines) for lines in self._present.values() if not blocks.has_written_id(lines))
        return {entry.text for entry in hand_written if entry}

    def _state_of(self, entry_id: str) -> Checksums:
        return checksums(self.lines_of(entry_id))

    def _unseen(self, edits: list[Edit]) -> list[Edit]:
        """The edits after the last one that the editor has seen: the file has a state that only this edit brought."""
        first_unseen = 0
        earlier_states: dict[str, set[Checksums]] = {}
        for number, edit in enumerate(edits, 1):
            earlier = earlier_states.setdefault(edit.id, {edit.before})
            result, saved = checksums(edit.lines), self._state_of(edit.id)
            # The person may have changed the text of a new entry. They have seen it all the same.
            is_new_and_there = earlier == {()} and bool(result and saved)
            if is_new_and_there or (saved == result and result not in earlier):
                first_unseen = number
                earlier_states.clear()
            else:
                earlier.add(result)
        return edits[first_unseen:]


def _reworded(edits: list[Edit], present: dict[str, bytes], known_lines: Set[int]) -> dict[str, bytes]:
    """The hand-written entries that we put in and the person then edited, which gave them another id. By the old id."""
    added = [edit for edit in edits if edit.lines and edit.id not in present and not blocks.has_written_id(edit.lines)]
    if not added:
        return {}
    our_lines = {line for edit in added for line in checksums(edit.lines)}
    # A block that still has a line which we took out is an older copy, whatever else was done to it.
    taken_out = {line for edit in edits for line in edit.before} - our_lines
    edited = [
        lines
        for lines in present.values()
        if not blocks.has_written_id(lines)
        and not known_lines >= set(checksums(lines))
        and taken_out.isdisjoint(checksums(lines))
    ]
    return {edit.id: lines for edit in added for lines in edited if _is_alike(edit.lines, lines)}


def _is_alike(one: bytes, other: bytes) -> bool:
    """Whether two blocks have the same first line, or most of their words in common."""
    words, other_words = set(one.split()), set(other.split())
    return checksums(one)[0] == checksums(other)[0] or 2 * len(words & other_words) > max(len(words), len(other_words))


def _has_new_entry(data: bytes, edit: Edit, edits: list[Edit]) -> bool:
    """A quick test for the usual case, in which the file holds the entry that we added last."""
    is_only_edit = sum(other.id == edit.id for other in edits) == 1
    return is_only_edit and not edit.before and bool(edit.lines) and edit.lines.strip() in data


def _is_rewrite(data: bytes, saved_lines: set[int], older_lines: set[int]) -> bool:
    """Whether the save has so little of the file's older text that it cannot be an older copy of it."""
    kept = len(saved_lines & older_lines)
    if len(older_lines) > _FEW_LINES:
        return kept < len(older_lines) / 2
    # A new file has only its title, which may be the very line that was edited.
    is_retitled = len(older_lines) == 1 and NO_FILE not in older_lines and data.removeprefix(BOM).startswith(b"# ")
    return bool(older_lines) and not kept and not is_retitled


def _without_half_entry(data: bytes, edits: list[Edit]) -> bytes:
    """An editor that reads in the instant of an append gets the entry only up to the end of a page of the file."""
    if data.rstrip().endswith(b" -->") and data.rpartition(b"<!-- ")[2].startswith(b"end "):
        return data
    for edit in (edit for edit in edits if edit.page_breaks):
        start = data.rfind(b"\n" + edit.lines[: min(edit.page_breaks[0], _START_BYTES)].rstrip()) + 1
        half = data[start:].rstrip()
        page_end = next((place for place in edit.page_breaks if place >= len(half)), None)
        if start and page_end and edit.lines[:page_end].rstrip() == half:
            return data[:start]
    return data
