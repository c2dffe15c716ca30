"""Where an import goes: numbered files in a folder of its own, holding only what the home lacks."""

import functools
import re
from collections import Counter
from datetime import datetime
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import SoulError
from soul_mcp.importers.base import Item
from soul_mcp.store import entries, layout
from soul_mcp.store.entries import Entry, stable_id
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import mask
from soul_mcp.store.text import plain_newlines, read_entry_file

FILE_BYTES = limits.MIB
_ID = re.compile(rb"<!-- id=([0-9a-f]{12}) ")


class Destination:
    """Each file appears whole or not at all, and ids follow from content, so a second run finishes a first."""

    def __init__(self, home: Home, source: Path, dry_run: bool) -> None:
        label = re.sub(r"[\W_]+", "-", _clean(source.stem)[0].lower())[:40].strip("-") or "import"
        self.folder = home.workdir / "imports" / f"{label}-{stable_id(str(source))[:6]}"
        self.added: Counter[str] = Counter()
        self.duplicates = 0
        self.secrets_masked = 0
        self._writer = home.writer
        self._dry_run = dry_run
        self._pending = bytearray()
        self._format = ""
        self._number = 0
        self._begun = False
        self._new_ids: dict[tuple[str, str], str] = {}
        self._present, listed = _ids_in(home)
        self._known = self._present | listed
        self._notes = _latest_notes(self.folder)

    def add(self, format: str, item: Item, otherwise: datetime) -> None:
        """`otherwise` dates an item that has no date of its own."""
        text, secrets = _clean(item.text)
        labels = [_label(tag) for tag in item.tags]
        entry_id = stable_id(format, item.key, text)
        replaces = [self._new_ids.get((item.tags[0], old), "") for old in item.replaces]
        if any(replaces):
            entry_id = stable_id(entry_id, *replaces)
        if item.old_id:
            self._new_ids[item.tags[0], item.old_id] = entry_id
        if item.whole_note and (earlier := self._notes.get(labels[0])):
            earlier_id, earlier_text = earlier
            if earlier_text == stable_id(text):
                entry_id = earlier_id
            else:
                replaces = [earlier_id]
                # A note that is changed back has the id of a version that was replaced. A forgotten one stays out.
                entry_id = stable_id(entry_id, earlier_id) if entry_id in self._present else entry_id
        if entry_id in self._known:
            self.duplicates += 1
            return
        if format != self._format or len(self._pending) >= FILE_BYTES:
            self.flush()
        tags = tuple(dict.fromkeys(filter(None, [*labels[: limits.TAGS - 1], format])))
        entry = Entry(entry_id, text, item.when or otherwise, tags, tuple(filter(None, replaces)), item.origin)
        self._format = format
        self._pending += b"\n" + entries.render(entry)
        self._known.add(entry_id)
        self.added[format] += 1
        self.secrets_masked += secrets

    def flush(self) -> None:
        if self._pending and not self._dry_run:
            self._number = 1 + (self._number or max(map(_number_of, self.folder.glob("*.md")), default=0))
            file = self.folder / f"{self._number:05}-{self._format}.md"
            try:
                ids = b"\n".join(_ID.findall(self._pending)) + b"\n"
                self._writer.change(_ledger(file), lambda _: ids, history=False)
                self._writer.change(file, lambda old: (old or b"") + self._pending[1:], history=False)
            except SoulError as error:
                if not self._begun:
                    raise
                cause = getattr(error.__cause__, "strerror", None) or error.code
                raise type(error)(
                    f"Could not write {file}: {cause}. The files before it are imported, and stay. "
                    "Check the folder and the free space, then run the import again to add the rest."
                ) from error
            self._begun = True
        self._pending.clear()


def _clean(text: str) -> tuple[str, int]:
    # JSON can spell half of an emoji, which UTF-8 cannot.
    return mask(plain_newlines(text).encode(errors="replace").decode())


@functools.lru_cache(limits.TAGS)
def _label(tag: str) -> str:
    """Short enough to search by and to correct. The hash keeps two long paths apart."""
    label = " ".join(_clean(tag)[0].split())
    return label if len(label) <= limits.TAG_CHARS else f"{label[: limits.TAG_CHARS - 13]}…{stable_id(label)}"


def _number_of(file: Path) -> int:
    digits = file.name.partition("-")[0]
    return int(digits) if digits.isdecimal() else 0


def _ledger(file: Path) -> Path:
    """The ids that `file` was written with. While it exists, what was forgotten or purged from it stays out."""
    return file.with_name(f".{file.stem}.ids")


def _ids_in(home: Home) -> tuple[set[str], set[str]]:
    """The ids that imported files hold, and those that their ledgers list."""
    present: set[str] = set()
    listed: set[str] = set()
    for folder in {home.root, home.workdir}:
        for name, _ in layout.walk(folder, "imports"):
            present.update(map(bytes.decode, _ID.findall(read_entry_file(folder / name))))
            listed.update(read_entry_file(_ledger(folder / name)).decode(errors="replace").split())
    return present, listed


def _latest_notes(folder: Path) -> dict[str, tuple[str, str]]:
    """For each note's path, the id and the hash of its text when this source was last imported."""
    found = (
        entry for file in sorted(folder.glob("*-markdown.md")) for entry in entries.parse(read_entry_file(file), file)
    )
    latest: dict[str, tuple[str, str] | None] = {}
    for entry in found:
        if entry.tags:
            path, earlier = entry.tags[0], latest.get(entry.tags[0])
            # Several entries from one file are no versions of each other, and none stands for the file.
            sole = path not in latest or (earlier and earlier[0] in entry.replaces)
            latest[path] = (entry.id, stable_id(entry.text)) if sole else None
    return {path: version for path, version in latest.items() if version}
