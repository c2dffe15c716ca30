"""Finding, removing, changing and putting back one entry's lines, leaving every other byte of its file as it is."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import reduce
from itertools import chain
from typing import NamedTuple

from soul_mcp.exceptions import NotText
from soul_mcp.store import entries
from soul_mcp.store.entries import BOM, Entry

_OUR_HEADING = re.compile(rb"## \d{4}-\d\d-\d\d \d\d:\d\d <!-- id=([\w-]{1,64}) ")
_HEADING_WITH_ID = re.compile(rb"##(?<![^\r\n\xbf]##)[ \t]++(?P<iso>\d{4}-\d\d?-\d)?[^\r\n]*?<!-- id=(?P<id>[\w-]++)")
_CLOSING_LINE = re.compile(rb"<!-- end [\w-]+ -->[ \t]*")
# A tombstone says that an entry was forgotten. It has the form of a closing line, which every reader passes over.
_TOMBSTONE = re.compile(rb"<!-- end forgotten-([\w-]+) -->(?![^\r\n])")
_LINE_END = rb"(?:\r?\n|\r|\A)"
_MENTION = re.compile(rb"<!-- (?:(id=)|end (?:forgotten-)?)([\w-]+)")
# `edit_each` goes through the whole file once for this many entries.
MANY = 128


class Block(NamedTuple):
    """An entry or other text, with the blank lines before it. The id of a block that is no entry starts with #."""

    id: str
    start: int
    end: int


class Taken(NamedTuple):
    """A file without an entry, the lines that left it, and the id of the block that they followed."""

    data: bytes
    lines: bytes
    after: str


def listing(data: bytes) -> list[Block]:
    found, previous_end = [], _text_start(data)
    for start, end in entries.spans(data):
        lines = data[start:end]
        # Spaces at the end of the last line belong to the block. The line ends after it belong to the next.
        line_ends = lines[len(lines.rstrip()) :].lstrip(b" \t")
        found.append(Block(id_of(lines), previous_end, end - len(line_ends)))
        previous_end = end - len(line_ends)
    return found


def by_id(data: bytes) -> dict[str, bytes]:
    """Each block's lines, in the order of the file."""
    return {block.id: data[block.start : block.end] for block in listing(data)}


def written_ids(data: bytes) -> set[str]:
    """The ids that stand in headings. This is much quicker than `listing`."""
    headings = _HEADING_WITH_ID.findall(data)
    ids = {entry_id.decode() for iso_date, entry_id in headings if iso_date}
    # A heading with any other date may be only a line of an entry's text.
    in_doubt = {entry_id.decode() for iso_date, entry_id in headings if not iso_date}
    return ids | {entry_id for entry_id in in_doubt if lines_of(data, entry_id)}


def has_written_id(lines: bytes) -> bool:
    """False for an entry that was written by hand, whose id is a hash of its words."""
    heading = _HEADING_WITH_ID.match(lines.lstrip().removeprefix(BOM))
    return bool(heading and (heading["iso"] or entries.heading_date(lines.lstrip())))


def tombstone_ids(data: bytes) -> set[str]:
    return set(map(bytes.decode, _TOMBSTONE.findall(data)))


def parsed(lines: bytes) -> Entry | None:
    """None for lines that hold no entry, or are not text."""
    with contextlib.suppress(NotText):
        return entries.parse_block(lines)
    return None


def holding(data: bytes, clue: bytes) -> list[Entry]:
    """The entries whose lines hold `clue`. The others are not parsed."""
    if clue not in data:
        return []
    start, end = widened(data, data.find(clue), data.rfind(clue))
    part = data[start:end]
    candidates = (part[start:end] for start, end in entries.spans(part))
    return [entry for lines in candidates if clue in lines and (entry := parsed(lines))]


def near(data: bytes, place: int) -> list[Entry]:
    """The entry at this place in the file, and a few on either side."""
    start, end = widened(data, place, place)
    return [entry for entry in map(parsed, by_id(data[start:end]).values()) if entry]


def widened(data: bytes, start: int, end: int) -> tuple[int, int]:
    """A range around this one that can be read by itself, with at least one whole entry to spare on each side."""
    for _ in range(2):
        start = data.rfind(b"\n## ", 0, start)
        while start > 0 and not _OUR_HEADING.match(data, start + 1):
            start = data.rfind(b"\n## ", 0, start)
        start = max(start, 0)
        heading = next((found for found in _OUR_HEADING.finditer(data, end + 1) if _starts_line(found)), None)
        end = heading.start() if heading else len(data)
    return (start + 1 if start else 0), end


def common_ends(one: bytes, other: bytes) -> tuple[int, int]:
    """How many bytes the two share at their start, and how many of the rest at their end."""
    view, shorter = memoryview(other), min(len(one), len(other))
    start = end = 0
    for step in (1 << 16, 1 << 8, 1):
        while start + step <= shorter and one.startswith(view[start : start + step], start):
            start += step
    for step in (1 << 16, 1 << 8, 1):
        while start + end + step <= shorter and one.endswith(view[-end - step : len(other) - end], 0, len(one) - end):
            end += step
    return start, end


def differing(old: bytes, new: bytes) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """As `by_id`, for the part of each version in which the two differ. The rest is not parsed."""
    same_start, same_end = common_ends(old, new)
    start, end = widened(old, same_start, len(old) - same_end)
    return by_id(old[start:end]), by_id(new[start : len(new) - (len(old) - end)])


def newline_of(data: bytes) -> bytes:
    """The line end of the file's first line."""
    return b"\r\n" if data[: data.find(b"\n") + 1].endswith(b"\r\n") else b"\n"


def with_line_ends(lines: bytes, newline: bytes) -> bytes:
    return lines.replace(b"\r\n", b"\n").replace(b"\n", newline)


def edit_each(
    data: bytes, ids: Sequence[str], edit: Callable[[bytes, str], bytes], anchor_of: Callable[[str], str] = str
) -> bytes:
    """Edit a file for each id in turn, near the heading of its anchor, which by default is the entry itself.

    Many edits in a row are given only the part of the file that they need. That is small if they come in its order.
    """
    for some in (ids[at : at + MANY] for at in range(0, len(ids), MANY)):
        start, end = 0, len(data)
        if len(ids) > MANY:
            anchors = {anchor_of(entry_id).encode() for entry_id in some}
            wanted = anchors | set(map(str.encode, some))
            mentions = [found for found in _MENTION.finditer(data) if found[2] in wanted]
            if anchors <= {found[2] for found in mentions if found[1]}:
                start, end = widened(data, mentions[0].start(), mentions[-1].start())
        data = data[:start] + reduce(edit, some, data[start:end]) + data[end:]
    return data


def take(data: bytes, entry_id: str, tombstone: bool = False) -> Taken:
    """Take every copy of an entry out of a file. `lines` is empty if there was none.

    A closing line stays where the texts on either side would run together. With `tombstone`, a tombstone and a
    closing line stay. The closing line keeps git from merging the tombstone with lines that are added after it.
    """
    head, part, tail = _split_around(without_tombstones(data, entry_id) if tombstone else data, entry_id)
    copies: list[Taken] = []
    while (taken := _take_first(part, entry_id, tombstone and not copies)).lines:
        copies.append(taken)
        part = taken.data
    if not copies:
        return Taken(data, b"", "")
    return Taken(head + part + tail, b"".join(copy.lines for copy in copies), copies[0].after)


def _take_first(data: bytes, entry_id: str, tombstone: bool) -> Taken:
    found = listing(data)
    at = next((at for at, block in enumerate(found) if block.id == entry_id), None)
    if at is None:
        return Taken(data, b"", "")
    _, start, end = found[at]
    above = b"".join(data[block.start : block.end] for block in found[max(at - 1, 0) : at])
    below = b"".join(data[block.start : block.end] for block in found[at + 1 : at + 2])
    newline = newline_of(data)
    closing = _closing_of(data[start:end]) or newline + closing_line(entry_id)
    if tombstone:
        stays = (newline * 2 if above else b"") + _tombstone(entry_id) + closing
    elif above and below and len(list(entries.spans(above.lstrip() + below))) < 2:
        stays = closing
    else:
        stays = b""
        if not above:
            end = len(data) - len(data[end:].lstrip(b"\r\n"))
    return Taken(data[:start] + stays + data[end:], data[start:end], found[at - 1].id if at else "")


def put(data: bytes, entry_id: str, lines: bytes, after: Iterable[str]) -> bytes:
    """Put back what `take` gave: over its closing line, else after the first block of `after` that is there, else last.

    In `after`, "" stands for the top of the file.
    """
    may_be_there = _heading_field(entry_id) in data or not has_written_id(lines)
    if may_be_there and lines_of(data, entry_id):
        return data
    # The file's line ends may have been changed since. A file with both kinds gets the lines as they were.
    if b"\n" in data and (b"\r" not in data or data.count(b"\r\n") in (0, data.count(b"\n"))):
        lines = with_line_ends(lines, newline_of(data))
    closing = _closing_of(lines).lstrip(b"\r\n") or closing_line(entry_id)
    for anchor in chain([None] if closing in data else [], after):
        if anchor is None:
            start, end = widened(data, data.find(closing), data.rfind(closing))
        else:
            start, end = _range_around(data, anchor)
        if (changed := _put_in(data[start:end], entry_id, lines, closing, anchor)) is not None:
            return without_tombstones(data[:start] + changed + data[end:], entry_id)
    return without_tombstones(data, entry_id) + ending(data, lines)


def _put_in(data: bytes, entry_id: str, lines: bytes, closing: bytes, anchor: str | None) -> bytes | None:
    """An anchor of None is the closing line. Gives None if it is missing, or the entry would run into a neighbour."""
    found, top = listing(data), _text_start(data)
    trace = rb"(?:[\r\n]*%s)?%s%s(?![^\r\n])" % (re.escape(_tombstone(entry_id)), _LINE_END, re.escape(closing))
    if anchor is None and (match := re.search(trace, data[top:])):
        start, end = top + match.start(), top + match.end()
    elif anchor == "":
        start = end = top
    elif ends := [block.end for block in found if block.id == anchor]:
        start = end = ends[0]
    else:
        return None
    head, tail, blank_line = data[:start], data[end:], newline_of(data) * 2
    gap_above = blank_line if head[top:] and lines[:1] not in b"\r\n" else b""
    gap_below = blank_line if tail[:1] not in b"\r\n" and lines[-1:] not in b"\r\n" else b""
    changed = head + gap_above + lines + gap_below + tail
    wanted = Counter([entry_id, *(block.id for block in found if not block.id.startswith("#"))])
    return changed if Counter(block.id for block in listing(changed)) >= wanted else None


def ending(data: bytes, lines: bytes) -> bytes:
    """What to add to `data` so that `lines` are its last block, after a blank line and with the file's line ends."""
    newline = newline_of(data)
    lines = with_line_ends(lines.strip(b"\r\n"), newline) + newline
    if len(data) == _text_start(data):
        return lines
    gap = newline if data.endswith(b"\n") else newline * 2
    # Free-form text needs a closing line to part it from the text before it.
    return gap + (b"" if entries.is_dated(lines) else closing_line("text") + newline) + lines


def change(data: bytes, entry_id: str, edit: Callable[[bytes], bytes]) -> bytes:
    """Replace an entry's lines by `edit` of them. The blank lines before them stay."""
    head, part, tail = _split_around(data, entry_id)
    for block in reversed(listing(part)):
        if block.id == entry_id:
            lines = part[block.start : block.end].lstrip(b"\r\n")
            part = part[: block.end - len(lines)] + edit(lines) + part[block.end :]
    return head + part + tail


def with_fields(data: bytes, entry_id: str, fields: Mapping[str, str | None]) -> bytes:
    """A file with these fields of one entry's heading set, or removed for None. Values are written as they are.

    A hand-written entry gets the id that it is known by. Free-form text gets a heading, with the present time.
    """

    def edit(lines: bytes) -> bytes:
        if not (entry := parsed(lines)):
            return lines
        if entry.when is None and not has_written_id(lines):
            rendered = entries.render(replace(entry, when=datetime.now()))
            lines = rendered.rstrip(b"\n").replace(b"\n", newline_of(lines))
        heading = lines.splitlines()[0]
        before, _, comment = heading.decode().partition("<!-- id=")
        written, _, rest = comment.partition("-->")
        kept = [field for field in written.split()[1:] if field.partition("=")[0].lower() not in fields]
        kept += [f"{name}={value}" for name, value in fields.items() if value is not None]
        comment = " ".join(["<!--", f"id={entry.id}", *kept, "-->"])
        return f"{before.rstrip()} {comment}{rest}".encode() + lines[len(heading) :]

    return change(data, entry_id, edit)


def lines_of(data: bytes, entry_id: str) -> bytes:
    """Empty if the entry is not there."""
    return by_id(_split_around(data, entry_id)[1]).get(entry_id, b"")


def _split_around(data: bytes, entry_id: str) -> tuple[bytes, bytes, bytes]:
    """The file in three parts, so that only the middle need be parsed. That holds every copy of the entry."""
    start, end = _range_around(data, entry_id)
    return data[:start], data[start:end], data[end:]


def _range_around(data: bytes, entry_id: str) -> tuple[int, int]:
    """If the id is not written in the file, the range is the whole file. For the id "" it is the top of the file."""
    if not entry_id:
        return widened(data, 0, 0)
    first = data.find(_heading_field(entry_id))
    return widened(data, first, data.rfind(_heading_field(entry_id))) if first >= 0 else (0, len(data))


def _heading_field(entry_id: str) -> bytes:
    return f"<!-- id={entry_id}".encode()


def id_of(lines: bytes) -> str:
    if heading := _OUR_HEADING.match(lines):
        return heading[1].decode()
    entry = parsed(lines)
    return entry.id if entry else "#" + entries.stable_id(lines.strip().hex())


def _starts_line(match: re.Match[bytes]) -> bool:
    return match.string[match.start() - 1] == ord("\n")


def _text_start(data: bytes) -> int:
    return len(BOM) if data.startswith(BOM) else 0


def _closing_of(lines: bytes) -> bytes:
    """The closing line that these lines end with, and the line end before it. Empty if they have none."""
    last_line = max(lines.rfind(b"\n"), lines.rfind(b"\r")) + 1
    if not last_line or not _CLOSING_LINE.fullmatch(lines, last_line):
        return b""
    return lines[last_line - (2 if lines.endswith(b"\r\n", 0, last_line) else 1) :]


def closing_line(entry_id: str) -> bytes:
    return f"<!-- end {entry_id} -->".encode()


def _tombstone(entry_id: str) -> bytes:
    return closing_line(f"forgotten-{entry_id}")


def without_tombstones(data: bytes, entry_id: str) -> bytes:
    tombstone = _tombstone(entry_id)
    return re.sub(re.escape(tombstone) + rb"(?:\r?\n|\r|\Z)", b"", data) if tombstone in data else data
