"""The journal of the working directory: one file for each molt, holding the self of that time."""

import contextlib
import os
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from soul_mcp import limits
from soul_mcp.context.compose import self_paths
from soul_mcp.context.pieces import fenced
from soul_mcp.exceptions import NotFound, SoulError
from soul_mcp.memory.requests import require_text
from soul_mcp.store import disk, layout, privacy
from soul_mcp.store.dates import parse_time
from soul_mcp.store.disk import is_past_clock_tick
from soul_mcp.store.entries import stable_id
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import mask, masked
from soul_mcp.store.text import decode, front_matter, plain_newlines, read_bytes, read_text

_NAME_TIME = "%Y-%m-%dT%H%M%S-%fZ"
_SECTION = re.compile(r"^## (Identity|Pad)\n+(`{3,}+)\n(.*?)\n\2$", re.M | re.S)


@dataclass(frozen=True)
class Molt:
    """`path` is relative to the home.

    A host's summary of a conversation has a hash of its key in `compacted`. If it `went_on`, that is no handover.
    `after_turn` is the id of the newest turn at the time.
    """

    path: str
    when: datetime | None
    summary: str
    pad: str = ""
    identity: str = ""
    compacted: str = ""
    went_on: bool = False
    after_turn: str = ""


class Journal:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = home.workdir / "journal"
        self._newest: tuple[disk.Signature | None, list[str]] = (None, [])

    def paths(self) -> list[str]:
        """The molts, newest first. Any other file in the folder, such as a diary, is the person's own note."""
        try:
            names = sorted(os.listdir(self._folder), reverse=True)
        except OSError:
            return []
        folder = self._home.relative(self._folder)
        return [path for name in names if layout.is_molt(path := f"{folder}/{name}")]

    def read(self, path: str) -> Molt:
        data = read_bytes(layout.confine(self._home.root, path))
        if data is None:
            raise NotFound(f"{path} does not exist. List the journal to see its entries.")
        fields, body = front_matter(decode(data, path))
        summary, _, rest = f"\n{body}\n".partition(f"\n{layout.JOURNAL_SELF}\n")
        sections = {title: text for title, _, text in _SECTION.findall(rest)}
        when = _exact_time(path, parse_time(fields.get("date")))
        pad, identity = sections.get("Pad", ""), sections.get("Identity", "")
        compacted, after_turn = (str(fields.get(name, "")) for name in ("compacted", "after_turn"))
        return Molt(path, when, summary.strip(), pad, identity, compacted, "went_on" in fields, after_turn)

    def last(self) -> Molt | None:
        """The newest entry, unless it is private."""
        path = self.latest()
        return self.read(path) if path and not privacy.is_private(self._home.root, path) else None

    def latest(self) -> str | None:
        """The newest entry's path. The folder is listed again only after it has changed."""
        try:
            signature = disk.signature_of(self._folder)
        except OSError:
            return None
        known, newest = self._newest
        if signature != known or signature is None:
            # A second change within one tick of the file system's clock would leave the signature as it is.
            reliable = signature and is_past_clock_tick(signature, time.time_ns())
            newest = self.paths()[:1]
            self._newest = (signature if reliable else None, newest)
        return newest[0] if newest else None

    def write(self, summary: str, compacted: str = "", after_turn: str = "") -> tuple[Molt, int]:
        """The new entry, and how many credentials were masked in it. `compacted` is a conversation's key."""
        require_text("summary", summary, limits.SUMMARY_CHARS)
        self._home.writer.require_writable()
        summary, secrets = mask(plain_newlines(summary).replace("\0", "\ufffd").strip())
        # If the summary quotes the line that ends it, an extra space keeps the quote from being taken for that line.
        summary = summary.replace(layout.JOURNAL_SELF, layout.JOURNAL_SELF.replace(" ", "  ", 1))
        identity, pad = map(self._snapshot, self_paths(self._home).values())
        now = datetime.now(UTC)
        when = now.astimezone()
        # Names sort by time across time zones, and two machines never choose the same one.
        file = self._folder / f"{now:{_NAME_TIME}}-{os.urandom(2).hex()}.md"
        fields = f"date: {when.isoformat(timespec='seconds')}\n"
        fields += f"compacted: {stable_id(compacted)}\n" if compacted else ""
        fields += f"after_turn: '{after_turn}'\n" if after_turn else ""
        data = (
            f"---\n{fields}---\n\n{summary}\n\n{layout.JOURNAL_SELF}\n\n"
            f"## Identity\n\n{fenced(identity)}\n\n## Pad\n\n{fenced(pad)}\n"
        ).encode(errors="replace")
        self._home.writer.change(file, lambda _: data)
        self._home.log_change("context molt")
        return Molt(self._home.relative(file), when, summary, pad, identity, after_turn=after_turn), secrets

    def note_that_it_went_on(self, conversation: str) -> None:
        """Call it for each turn. If the newest entry is this conversation's compaction, it gets `went_on`."""
        # An entry that cannot be read or changed must not cost the turn.
        with contextlib.suppress(SoulError):
            molt = self.last()
            if molt and molt.compacted == stable_id(conversation) and not molt.went_on:
                self._home.writer.change(
                    self._home.root / molt.path,
                    lambda data: data and data.replace(b"\ncompacted:", b"\nwent_on: true\ncompacted:", 1),
                    history=False,
                )

    def _snapshot(self, path: str) -> str:
        if privacy.is_private(self._home.root, path):
            return ""
        # The summary exists nowhere else, so a faulty Pad must not cost it. The result names the fault.
        try:
            return masked(read_text(self._home.root / path, limits.NOTE_BYTES // 3)).strip("\n")
        except SoulError:
            return "(This file could not be read.)"


def _exact_time(path: str, written: datetime | None) -> datetime | None:
    """The time in a molt's name, whose microseconds tell it from a turn of the same second, in the zone it was made."""
    with contextlib.suppress(ValueError):
        stamp = path.rpartition("/")[2].rpartition("-")[0]
        exact = datetime.strptime(stamp, _NAME_TIME).replace(tzinfo=UTC)
        if written is None or written == exact.replace(microsecond=0):
            return exact.astimezone(written.tzinfo if written else None)
    return written
