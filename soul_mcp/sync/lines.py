"""Merging two versions of a text, line by line."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from soul_mcp.store.entries import BOM
from soul_mcp.sync.git import Repository

# Longer than any run of these signs that a note is likely to have of its own.
_MARKER_LENGTH = 97
_MARKER = re.compile(rb"(?m)^([<=>])\1{%d}[^\r\n]*(\r?\n?)" % (_MARKER_LENGTH - 1))
_MARKER_TEXTS = {
    b"<": b"<!-- Sync conflict: two machines changed these lines. Both texts are kept. The first: -->",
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
