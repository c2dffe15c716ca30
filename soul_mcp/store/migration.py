"""The one migration of a memory file, made just before we first write to it. Until then, readers apply it in memory.

It keeps the ids that release 0.1.0 gave to hand-written entries, where another entry replaces them by that id. Such
an id is a hash of the entry's words. In that release an entry ran on past some headings at which it now ends, so it
had another id. Without that id, an entry that was replaced would count again.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from soul_mcp.store import blocks
from soul_mcp.store.entry_files import EntryFiles

_HAND_WRITTEN_HEADING = rb"\n##?[ \t](?!\d{4}-\d\d-\d\d \d\d:\d\d <!-- id=)"
_FORMER_BOUNDARY = rb"""(?mx) ^ (?: (?P<closing> <!--\ end\ [\w-]+\ --> [ \t]*+ (?=\r?$) )
    | (?P<dated> \#\# [ \t]+ \d{4}-\d\d?-\d\d? (?P<time> [ T]+ \d\d?:\d\d )? (?!\d) ) | \#\# [ \t] )"""


def migrated(files: EntryFiles, path: str, data: bytes) -> bytes:
    """A file's content, or a segment of it, with the former id written into each entry that is replaced under it."""
    changed = list(_with_changed_ids(data))
    replacing = files.replacing({block.id for block in changed}, list({path, *files.memory_paths()})) if changed else []
    replaced = {old for copy in replacing for old in copy.entry.replaces}
    for former_id, start, end in reversed(changed):
        if former_id in replaced:
            data = data[:start] + _with_id(data[start:end], former_id, blocks.newline_of(data)) + data[end:]
    return data


def _with_changed_ids(data: bytes) -> Iterator[blocks.Block]:
    """For each former entry that is now several blocks: its id, and where the first entry among them lies."""
    for start, end in _former_spans(data):
        lines = data[start:end]
        parts = [] if blocks.has_written_id(lines) else blocks.listing(lines)
        first = next((part for part in parts if not part.id.startswith("#")), None)
        if first and len(parts) > 1:
            yield blocks.Block(blocks.id_of(lines), start + first.start, start + first.end)


def _former_spans(data: bytes) -> Iterator[tuple[int, int]]:
    """Where 0.1.0 parted the text around hand-written headings. The rest of the file is not parsed."""
    end = 0
    while heading := re.compile(_HAND_WRITTEN_HEADING).search(data, end):
        around = blocks.widened(data, heading.start(), heading.end())
        cuts, end, is_timed = [max(around[0], end)], around[1], False
        for line in re.compile(_FORMER_BOUNDARY).finditer(data, cuts[0], end):
            # An entry with a time ran on to the next dated heading.
            if line["closing"] or line["dated"] or not is_timed:
                cuts.append(line.end() if line["closing"] else line.start())
                is_timed = bool(line["time"])
        yield from pairwise([*cuts, end])


def _with_id(lines: bytes, entry_id: str, newline: bytes) -> bytes:
    text = lines.lstrip(b"\r\n")
    first_line, comment = text.splitlines()[0], f" <!-- id={entry_id} -->".encode()
    heading = first_line + comment if re.match(rb"##[ \t]", first_line) else b"##" + comment + newline + first_line
    return lines.removesuffix(text) + heading + text[len(first_line) :] + newline + blocks.closing_line(entry_id)
