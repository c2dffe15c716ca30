"""Merging two versions of a file: a note line by line, and a file of entries entry by entry.

A merge by lines would weave neighbouring entries together.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from soul_mcp.memory.phrase import MARK
from soul_mcp.store import blocks, layout
from soul_mcp.store.entries import BOM, Entry, other_fields
from soul_mcp.sync.git import Repository

# The blocks of a file, in order, by id. Each has the blank lines before it, and plain line feeds as its line ends.
Blocks = dict[str, bytes]

_LAST_LINE_TOMBSTONE = re.compile(rb"\n+<!-- end forgotten-[\w-]+ -->\Z")
_TO_DO_FIELDS = ("open", "due", "done", "done_note")

# Longer than any run of these signs that a note is likely to have of its own.
_MARKER_LENGTH = 97
_MARKER = re.compile(rb"(?m)^([<=>])\1{%d}[^\r\n]*(\r?\n?)" % (_MARKER_LENGTH - 1))
_MARKER_TEXTS = {
    b"<": layout.SYNC_CONFLICT.encode() + b" two machines changed these lines. Both texts are kept. The first: -->",
    b"=": b"<!-- The second: -->",
    b">": b"<!-- End of the sync conflict. -->",
}


class Merged(NamedTuple):
    text: bytes
    has_conflict: bool


@dataclass(frozen=True)
class LineMerger:
    repository: Repository
    scratch: Path

    def merge(self, ours: bytes, base: bytes, theirs: bytes, marked: bool) -> Merged | None:
        """Where both changed the same lines, both texts are kept: with `marked`, between comments. None if not text.

        The result has our line ends. An editor that changed them on one machine has not changed every line.
        """
        files = [self.scratch / f"{name}.txt" for name in ("ours", "base", "theirs")]
        for file, data in zip(files, (ours, base, theirs), strict=True):
            file.write_bytes(data.removeprefix(BOM).replace(b"\r\n", b"\n"))
        text = self.repository.merge_files(files, f"--marker-size={_MARKER_LENGTH}", "--no-diff3")
        if text is None:
            return None
        text, markers = _MARKER.subn(lambda marker: _MARKER_TEXTS[marker[1]] + marker[2] if marked else b"", text)
        mark = BOM if ours.startswith(BOM) else b""
        return Merged(mark + (text.replace(b"\n", b"\r\n") if b"\r\n" in ours else text), bool(markers))


class Decision(NamedTuple):
    """What becomes of an entry in one file, if it still has `our_lines` there. No lines stand for no entry."""

    our_lines: bytes
    lines: bytes


@dataclass
class EntryMerger:
    """`note_conflict` is given a sentence for each entry that the person should look at."""

    lines: LineMerger
    note_conflict: Callable[[str], None]

    def merge_file(
        self, our_data: bytes, base_data: bytes, their_data: bytes, decided: Mapping[str, Decision]
    ) -> bytes:
        base = blocks_of(base_data)
        ours, theirs = (_with_earlier_ids(blocks_of(data), base) for data in (our_data, their_data))
        forgotten = _tombstones_after_merge(*map(blocks.tombstone_ids, (our_data, base_data, their_data)))
        merged: Blocks = {}
        for key in dict.fromkeys([*_merged_order(ours, theirs), *decided]):
            own, earlier, incoming = (version.get(key, b"") for version in (ours, base, theirs))
            if key in decided and decided[key].our_lines.strip() == own.strip():
                merged[key] = decided[key].lines or _tombstone_unless(key in forgotten, key)
            elif not (own and incoming) and earlier and not _same(own or incoming, earlier):
                merged[key] = self._changed_and_removed(key, own or incoming, key in forgotten)
            else:
                merged[key] = self.merge_entry(key, own, earlier, incoming)
        self._note_two_corrections(ours, base, theirs)
        return _file_of(merged, like=our_data or their_data)

    def merge_entry(self, key: str, ours: bytes, base: bytes, theirs: bytes) -> bytes:
        if _same(theirs, base) or _same(theirs, ours):
            return ours
        if _same(ours, base):
            return theirs
        (our_heading, our_text), (base_heading, base_text), (their_heading, their_text) = map(
            _heading_and_text, (ours, base, theirs)
        )
        text, has_conflict = self.lines.merge(our_text, base_text, their_text, marked=True) or (our_text, True)
        if has_conflict:
            self.note_conflict(f"Two machines changed the same lines of the entry {key}. It holds both texts, marked.")
        gap = ours[: len(ours) - len(ours.lstrip())]
        return gap + _merged_heading(our_heading, base_heading, their_heading) + b"\n" + text.rstrip(b"\n")

    def _changed_and_removed(self, key: str, lines: bytes, is_forgotten: bool) -> bytes:
        """The changed entry stays. If it has a tombstone, it goes to the trash after the merge, with its changes."""
        if not is_forgotten:
            self.note_conflict(f"One machine deleted the entry {key} and the other changed it. It is kept.")
            return lines
        # An edit gives a hand-written entry another id, which then needs a tombstone of its own.
        new_id = blocks.id_of(lines.lstrip())
        return lines + _tombstone_unless(new_id == key, new_id)

    def _note_two_corrections(self, ours: Blocks, base: Blocks, theirs: Blocks) -> None:
        def replaced_by_new_entries(side: Blocks, other: Blocks) -> set[str]:
            new = (lines for key, lines in side.items() if key not in base and key not in other)
            entries = (blocks.parsed(lines.lstrip()) for lines in new if b" replaces=" in lines)
            return {old for entry in entries if entry for old in entry.replaces}

        for old in sorted(replaced_by_new_entries(ours, theirs) & replaced_by_new_entries(theirs, ours)):
            self.note_conflict(f"Two machines corrected the entry {old}. Both corrections count; forget one.")


def to_do_changes(base: Blocks, changing: Blocks, replacing: Blocks) -> Iterator[tuple[str, dict[str, str | None]]]:
    """One machine finished, reopened or dated a to-do while the other replaced it. Gives the fields for each successor.

    `changing` and `replacing` hold the entries that each machine wrote since `base`.
    """
    for key, lines in replacing.items():
        successor = blocks.parsed(lines.lstrip()) if key not in base and b" replaces=" in lines else None
        if not successor:
            continue
        earlier_ids = list(successor.replaces)
        # The list grows while it is walked.
        for old in earlier_ids:
            was, now, own = (blocks.parsed(side.get(old, b"").lstrip()) for side in (base, changing, replacing))
            if own and not was:
                earlier_ids += [older for older in own.replaces if older not in earlier_ids]
            elif was and now and _to_do_fields(own or was) == _to_do_fields(was):
                yield key, _passed_on(was, now, successor)


def _passed_on(was: Entry, now: Entry, successor: Entry) -> dict[str, str | None]:
    """The successor ends up as it would have on one machine: what it only inherited follows the change."""
    before, after, own = map(_to_do_fields, (was, now, successor))
    if any(before.values()) and not any(own.values()):
        # The successor was stored as no to-do at all.
        return {}
    stored = successor.stored or successor.when
    if successor.due != was.due and now.done and stored and now.done <= stored:
        # A new date after the finishing makes it a to-do again.
        return {}
    return {name: value for name, value in after.items() if own[name] == before[name] != value}


def _to_do_fields(entry: Entry) -> dict[str, str | None]:
    written = dict(field.split("=", 1) for field in other_fields(entry))
    return {name: written.get(name) for name in _TO_DO_FIELDS}


def blocks_of(data: bytes) -> Blocks:
    data = data.removeprefix(BOM).replace(b"\r\n", b"\n")
    found: Blocks = {}

    def add(key: str, lines: bytes) -> None:
        # A second block with the same id is kept as well.
        while key in found:
            key += "+"
        found[key] = lines

    for key, start, end in blocks.listing(data):
        lines = data[start:end]
        tombstone = _LAST_LINE_TOMBSTONE.search(lines) if b"<!-- end forgotten-" in lines else None
        # A tombstone after text that has no closing line is read as that text's last line.
        if tombstone and tombstone.start():
            for part in (lines[: tombstone.start()], tombstone[0]):
                add(blocks.id_of(part.lstrip()), part)
        else:
            add(key, lines)
    return found


def _with_earlier_ids(side: Blocks, base: Blocks) -> Blocks:
    """The id of hand-written text changes with its words. It is recognised by its heading, and gets its old id."""
    gone: defaultdict[bytes, list[str]] = defaultdict(list)
    for key, lines in base.items():
        if key not in side and not blocks.has_written_id(lines):
            gone[_heading_and_text(lines)[0]].append(key)
    renamed: Blocks = {}
    for key, lines in side.items():
        earlier_ids = None if key in base else gone.get(_heading_and_text(lines)[0])
        renamed[earlier_ids.pop(0) if earlier_ids else key] = lines
    return renamed


def _merged_order(ours: Blocks, theirs: Blocks) -> list[str]:
    """Our order. A block that only they have follows the one before it, and what they appended comes last."""
    following: defaultdict[str, list[str]] = defaultdict(list)
    previous = ""
    for key in theirs:
        if key in ours:
            previous = key
        else:
            following[previous].append(key)
    appended = following.pop(previous, [])
    return [*following[""], *(key for own in ours for key in (own, *following.get(own, ()))), *appended]


def _tombstones_after_merge(ours: set[str], base: set[str], theirs: set[str]) -> set[str]:
    return (ours & theirs) | ((ours | theirs) - base)


def _tombstone_unless(is_there: bool, entry_id: str) -> bytes:
    return b"" if is_there else f"\n\n<!-- end forgotten-{entry_id} -->".encode()


def _same(one: bytes, other: bytes) -> bool:
    return one.strip() == other.strip()


def _heading_and_text(lines: bytes) -> tuple[bytes, bytes]:
    heading, _, text = lines.strip().partition(b"\n")
    return heading, text and text + b"\n"


def _merged_heading(ours: bytes, base: bytes, theirs: bytes) -> bytes:
    """Each field as the machine that changed it has it. If both did, the first to sync wins, apart from a note."""
    if ours == base or theirs == base:
        return theirs if ours == base else ours
    own, earlier, incoming = map(_fields_of, (ours, base, theirs))
    fields = {name: (own if incoming.get(name) == earlier.get(name) else incoming).get(name) for name in own | incoming}
    notes = [side.get(b"done_note") for side in (incoming, own)]
    if notes[0] and notes[1] and len({*notes, earlier.get(b"done_note")}) == 3:
        # Both notes are kept, unless one has had words erased that the other may still hold.
        erased = (note for note in notes if note and MARK.encode() in note)
        fields[b"done_note"] = next(erased, notes[0] + b"%20/%20" + notes[1].partition(b"=")[2])
    our_date, base_date, their_date = (heading.partition(b"<!--")[0].rstrip() for heading in (ours, base, theirs))
    date = our_date if their_date == base_date else their_date
    comment = b"".join(b" " + field for field in fields.values() if field)
    return date + b" <!--" + comment + b" -->" if b"id" in fields else date


def _fields_of(heading: bytes) -> dict[bytes, bytes]:
    """Each field as it is written, by its name. Some, such as `open`, have no value."""
    return {field.partition(b"=")[0]: field for field in heading.partition(b"<!--")[2].partition(b"-->")[0].split()}


def _file_of(merged: Blocks, like: bytes) -> bytes:
    """With the line ends and the byte order mark of `like`."""
    # A block that stood at the top of its file has no blank line before it.
    parts = (lines if lines.startswith(b"\n") else b"\n\n" + lines for lines in merged.values() if lines)
    text = b"".join(parts).lstrip(b"\n")
    mark = BOM if like.startswith(BOM) else b""
    return mark + blocks.with_line_ends(text and text + b"\n", blocks.newline_of(like))
