"""Finding, removing and putting back one entry's lines, leaving every other byte of its file as it is."""

import contextlib
import re
from bisect import bisect
from collections import Counter
from collections.abc import Container
from itertools import pairwise
from typing import NamedTuple

from soul_mcp.exceptions import NotText
from soul_mcp.store import entries
from soul_mcp.store.entries import BOM, Entry

_OURS = re.compile(rb"## \d{4}-\d\d-\d\d \d\d:\d\d <!-- id=([\w-]{1,64}) ")
_WRITTEN = re.compile(rb"##(?<![^\r\n\xbf]##)[ \t]++\d{4}-\d\d?-\d[^\r\n]*?<!-- id=([\w-]++)")
_CLOSING = re.compile(rb"<!-- end [\w-]+ -->[ \t]*")


class Block(NamedTuple):
    """From the end of the text before it to the end of its own. A block that is no entry has an id too."""

    id: str
    start: int
    end: int


def listing(data: bytes) -> list[Block]:
    found, at = [], len(BOM) if data.startswith(BOM) else 0
    for start, end in entries.spans(data):
        lines = data[start:end]
        text = lines.rstrip()
        lines = lines[: len(lines) - len(lines[len(text) :].lstrip(b" \t"))]
        found.append(Block(_id_of(lines), at, at := start + len(lines)))
    return found


def around(data: bytes, *clues: str) -> tuple[bytes, bytes, bytes]:
    """The file in three parts. The middle has every mention of these, with entries to spare on either side.

    If the first is not mentioned, that is the whole file: an id made from an entry's words stands nowhere.
    """
    found = [(data.find(clue.encode()), data.rfind(clue.encode())) for clue in clues]
    if found[0][0] < 0:
        return b"", data, b""
    first, last = min(first for first, _ in found if first >= 0), max(last for _, last in found)
    starts = [start for start, _ in entries.segments(data)]
    start = starts[max(bisect(starts, first) - 2, 0)]
    end = [*starts, len(data), len(data)][bisect(starts, last) + 1]
    return data[:start], data[start:end], data[end:]


def written_ids(data: bytes) -> set[str]:
    """The ids that stand in headings, found far sooner than by `listing`."""
    return set(map(bytes.decode, _WRITTEN.findall(data)))


def _id_of(lines: bytes) -> str:
    if ours := _OURS.match(lines):
        return ours[1].decode()
    return entry.id if (entry := _parsed(lines)) else "#" + entries.stable_id(lines.strip().hex())


def _parsed(lines: bytes) -> Entry | None:
    with contextlib.suppress(NotText):
        return entries.parse_block(lines)
    return None


def holding(data: bytes, clue: bytes) -> list[Entry]:
    """The entries whose lines hold `clue`, which spares parsing the rest."""
    spans = entries.spans(data) if clue in data else ()
    return [entry for start, end in spans if data.find(clue, start, end) >= 0 and (entry := _parsed(data[start:end]))]


def _closing(lines: bytes) -> bytes:
    """The closing line that these lines end with, and the line end before it."""
    at = max(lines.rfind(b"\n"), lines.rfind(b"\r")) + 1
    if not _CLOSING.fullmatch(lines, at):
        return b""
    return lines[max(at - 1 - lines.endswith(b"\r\n", 0, at), 0) :]


def _end_of(entry_id: str) -> bytes:
    return f"<!-- end {entry_id} -->".encode()


def take(data: bytes, ids: Container[str], mark: bool = False) -> tuple[bytes, bytes, str]:
    """The file without any copy of these entries, the bytes that left, and the id of the block before them.

    A closing line stays if `mark` is set, or if the text before the entry would run into the text after it.
    """
    nothing = Block("", len(data), len(data))
    kept: list[bytes] = []
    taken: list[bytes] = []
    at, before, after = 0, None, ""
    for block, following in pairwise([*listing(data), nothing]):
        if block.id not in ids:
            before = block
            continue
        lines, end = data[block.start : block.end], block.end
        rest = data[following.start : following.end].strip()
        above = data[before.start : before.end] if before else b""
        joins = above and rest and not entries.is_dated(rest) and not _closing(above)
        stays = _closing(lines) if mark or joins else b""
        if joins and not stays and entries.is_dated(above.lstrip(), timed=True):
            stays = (b"\r\n" if b"\r\n" in lines else b"\n") + _end_of(block.id)
        if not before and not stays and not mark:
            end = len(data) - len(data[end:].lstrip(b"\r\n"))
        after = after if taken or not before else before.id
        kept += [data[at : block.start], stays if before or taken else stays.lstrip(b"\r\n")]
        taken.append(data[max(at, block.start) : end])
        at = end
    return b"".join([*kept, data[at:]]), b"".join(taken), after


def put(data: bytes, entry_id: str, lines: bytes, after: str) -> bytes:
    """Put back what `take` gave: over its closing line, else after the block `after`, else last."""
    blocks, top = listing(data), len(BOM) if data.startswith(BOM) else 0
    if any(block.id == entry_id for block in blocks):
        return data
    places = [(block.end, block.end) for block in blocks if block.id == after] if after else [(top, top)]
    closing = _closing(lines)
    pattern = rb"(?:\r?\n|\r|\A)%s(?![^\r\n])" % re.escape(closing.lstrip(b"\r\n") or _end_of(entry_id))
    if marker := re.search(pattern, data[top:]):
        places.insert(0, (top + marker.start(), top + marker.end()))
    newline = b"\r\n" if b"\r\n" in data else b"\n"
    if places:
        head, tail = data[: places[0][0]], data[places[0][1] :]
        gap = newline * 2 if head[top:] and lines[:1] not in b"\r\n" else b""
        end = newline * 2 if tail[:1] not in b"\r\n" and lines[-1:] not in b"\r\n" else b""
        changed = head + gap + lines + end + tail
        if (closing and entries.is_dated(lines.lstrip())) or _has(changed, entry_id, blocks):
            return changed
    head = data + (newline * (2 - data.endswith(b"\n")) if data[top:] else b"")
    lines = lines.strip(b"\r\n").replace(b"\r\n", b"\n").replace(b"\n", newline) + newline
    # Free-form text needs a line to part it from what is before it.
    return head + (b"" if entries.is_dated(lines) else b"<!-- end text -->" + newline) + lines


def _has(data: bytes, entry_id: str, others: list[Block]) -> bool:
    """Whether the entry is there, and has run into none of the others."""
    wanted = Counter([entry_id, *(other.id for other in others if other.id[0] != "#")])
    return Counter(block.id for block in listing(data)) >= wanted


def inheriting(data: bytes, heir: str, replaces: tuple[str, ...]) -> bytes:
    """Make an entry replace these too."""

    def extended(match: re.Match[bytes]) -> bytes:
        return match[1] + b",".join(dict.fromkeys([*match[2].split(b","), *map(str.encode, replaces)]))

    heading = rb"(?m)^(##[^\r\n<]*<!-- id=%s [^\r\n>]*?replaces=)([\w,-]+)" % re.escape(heir.encode())
    return re.sub(heading, extended, data)
