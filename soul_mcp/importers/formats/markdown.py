"""Markdown. A note becomes one entry, and a file of entries or of dated sections one entry for each.

What an agent keeps as its own memory becomes facts, which can enter the profile as no other import can.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from soul_mcp import limits
from soul_mcp.importers.base import Skip, Workplace, folder_of_slug
from soul_mcp.importers.sources import PRIVATE, File
from soul_mcp.memory.importing import Document, Item
from soul_mcp.store import entries, layout, markdown, privacy
from soul_mcp.store.dates import WrittenDate, localize
from soul_mcp.store.entries import Entry
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import decode, front_matter, plain_newlines

FORMAT = "markdown"

_ONLY_A_DAY = r"(?:19|20)\d\d[-_./]?\d\d[-_./]?\d\d(?:\d{4}|\d{6})?"
# Where Claude Code, Gemini CLI, Codex and VS Code keep what their agent has noted.
_AGENT_MEMORY = re.compile(
    r"(?:^|/)(?:(?P<claude_slug>(?:-|[A-Za-z]--)[^/]+)/memory/(?P<inside>.+)"
    r"|\.gemini/(?:GEMINI\.md|tmp/(?P<gemini_name>[^/]+)/memory/[^/]+)"
    r"|memories/memory_summary\.md|memory-tool/memories/[^/]+)$"
)
_TRANSCRIPTS_TRIED = 5
# Hermes and others put this on a line between two facts.
_SEPARATOR = re.compile(r"^[^\S\n]*§[^\S\n]*$", re.MULTILINE)
_BULLET = r"(?:[-*+]|\d+[.)])[^\S\n]+"
# A line of an index, whose facts are in the file that it links to.
_LINK_TO_NOTE = re.compile(r"\W*\[[^\]\n]*\]\([^):\n]*\.md\).*")


def is_agent_memory(file: File) -> bool:
    return file.is_note and bool(_AGENT_MEMORY.search(file.place))


def workplace_of_note(file: File) -> Workplace | None:
    """Claude Code keeps a project's notes in SLUG/memory/, beside transcripts that spell the folder out.

    Gemini CLI keeps them in tmp/NAME/memory/, beside a file that names the folder.
    """
    found = _AGENT_MEMORY.search(file.place)
    if found and found["gemini_name"]:
        return Workplace(file.read_near("../.project_root").strip() or found["gemini_name"])
    if not (found and found["claude_slug"]):
        return None
    up = "../" * (found["inside"].count("/") + 1)
    transcripts = [name for name in file.list_near(up) if name.endswith(".jsonl")]
    for name in transcripts[:_TRANSCRIPTS_TRIED]:
        if cwd := re.search(r'"cwd": ?"((?:[^"\\]|\\.)++)"', file.read_near(up + name)):
            return Workplace(cwd[1].replace("\\\\", "\\"))
    return Workplace(folder_of_slug(found["claude_slug"]))


class Notes:
    """Reads the notes of one source. `notices` gets a message for each whose date could be read in two ways."""

    def __init__(self, files: list[File], notices: list[str]) -> None:
        self._files, self._notices = files, notices
        self._day_orders: dict[str, bool | None] = {}

    def read(self, file: File) -> Document | Skip:
        limits.check(file.name, file.size, limits.NOTE_BYTES, "bytes")
        data = file.read()
        if privacy.is_marked_private(data):
            return Skip(PRIVATE)
        text = decode(data, file.name).partition(f"\n{layout.JOURNAL_SELF}\n")[0].strip()
        note = markdown.read_note(file.name, text)
        if not (note.text or note.tags) or f"{text}\n" in layout.STARTERS.values():
            return Skip("empty notes")
        when = self._time(file, note.date) if note.date else None
        sections = text.encode() if layout.is_memory(file.name) else markdown.as_sections(text)
        if sections:
            if in_doubt := entries.day_order(sections)[1]:
                self._doubt(file, in_doubt)
            items = [_section(entry, file.stem, when, note.tags) for entry in entries.parse(sections, file.name)]
        else:
            # In a vault the file's name is often the only title.
            first_line = note.body.partition("\n")[0]
            has_title = re.fullmatch(_ONLY_A_DAY, file.stem) or file.stem.casefold() in first_line.casefold()
            items = [Item(text if has_title else f"{file.stem}\n\n{text}", file.stem, when, note.tags)]
        document = Document(file.name, text, items, is_whole=not sections, is_named_by_path=True)
        is_separated = bool(_SEPARATOR.search(text))
        if not (is_separated or is_agent_memory(file)):
            return document
        is_memory = is_agent_memory(file) or file.stem.upper() in ("MEMORY", "USER")
        tags = (*note.tags, entries.AGENT_MEMORY) if is_memory else note.tags
        texts, is_one_topic = _facts(plain_newlines(text))
        facts = [Item(fact, "fact", when, tags) for fact in texts if fact]
        if not facts:
            return Skip("notes that only link to others")
        return replace(document, items=facts, is_whole=is_one_topic, former=tuple(items))

    def _time(self, file: File, date: WrittenDate) -> datetime:
        day_first = self._day_order(file.folder) if date.is_ambiguous else None
        if date.is_ambiguous and day_first is None:
            self._doubt(file, date)
        return localize(date.read(day_first))

    def _day_order(self, folder: str) -> bool | None:
        if folder not in self._day_orders:
            notes = [(file.stem, file.read_start) for file in self._notes_by_folder[folder]]
            self._day_orders[folder] = markdown.notes_day_order(notes)
        return self._day_orders[folder]

    @cached_property
    def _notes_by_folder(self) -> dict[str, list[File]]:
        notes = defaultdict(list)
        for file in self._files:
            if file.is_note:
                notes[file.folder].append(file)
        return notes

    def _doubt(self, file: File, date: WrittenDate) -> None:
        self._notices.append(masked(f"{file.name}: {markdown.describe_doubt(date)}"))


def _facts(text: str) -> tuple[list[str], bool]:
    """The facts in a file, and whether the file is about just one, whatever its wording."""
    fields, body = front_matter(text)
    if _SEPARATOR.search(body):
        return [part.strip() for part in _SEPARATOR.split(body)], False
    if "description" in fields or not re.search(rf"(?m)^{_BULLET}|^##", body):
        return [body.strip() or str(fields.get("description", ""))], True
    return list(_points(body)), False


def _points(body: str) -> Iterator[str]:
    """Each paragraph and each item of a list, after its heading. What is indented or fenced stays with it."""
    blocks, is_fenced, follows_gap = [""], False, False
    for line in body.split("\n"):
        is_fence = line.lstrip().startswith(("```", "~~~"))
        starts_block = re.match(rf"#+ |{_BULLET}", line) or (follows_gap and line[:1].strip() and not is_fence)
        if starts_block and not is_fenced:
            blocks.append("")
        blocks[-1] += line + "\n"
        is_fenced ^= is_fence
        follows_gap = not line.strip() or line.startswith("#")
    heading = ""
    for block in map(str.strip, blocks):
        if title := re.match(r"(#+) +(.*)", block):
            # The first level names the file, and Gemini CLI's own heading says nothing about the fact.
            heading = "" if title[1] == "#" or title[2] == "Gemini Added Memories" else title[2].rstrip(":") + ": "
            block = block[title.end() :].strip()
        point = re.sub(f"^{_BULLET}", "", block)
        if re.search(r"\w", point) and not _LINK_TO_NOTE.fullmatch(point):
            yield heading + point


def _section(entry: Entry, stem: str, note_date: datetime | None, note_tags: tuple[str, ...]) -> Item:
    # The time as it is written, so that the key is the same in every time zone.
    key = f"{stem} {entry.when:%Y-%m-%d %H:%M}" if entry.when else stem
    item = Item(entry.text, key, entry.when or note_date, (*entry.tags, *note_tags), entry.conversation, entry.title)
    return replace(item, via=entry.via, origin=entry.origin, old_id=entry.id, replaces=entry.replaces)
