"""The entry format of MEMORY.md, imported files and recorded turns. docs/format.md defines it."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import pairwise
from typing import Any
from urllib.parse import quote, unquote

from soul_mcp.store.dates import (
    WrittenDate,
    date_at_start,
    day_comes_first,
    day_of,
    localize,
    parse_day_or_time,
    stamp,
)
from soul_mcp.store.text import decode

BOM = b"\xef\xbb\xbf"
# The tag of an imported entry that an agent had kept as its own memory. It counts as a fact.
AGENT_MEMORY = "agent-memory"
USER, ASSISTANT = "User", "Assistant"
YES_OR_NO: dict[bool | None, str] = {True: "yes", False: "no"}

_ISO_HEADING = r"##[ \t]+\d{4}-\d\d?-\d\d?(?!\d)"
_CLOSING_LINE = r"<!-- end [\w-]+ -->"
_TEXT_FIELDS = ("origin", "via", "conversation", "title", "batch", "source", "quote", "done_note", "profile")
# Fields that are written only when they are true.
_MARKS = ("open", "finding", "unattended", "pasted", "follows")
_DATE_FIELDS = ("due", "until", "done", "stored")
_TRUTHS = {"yes": True, "true": True, "no": False, "false": False}

_OUR_HEADING = re.compile(r"## (\d{4}-\d\d-\d\d \d\d:\d\d) (?=<!-- id=)", re.A)
_FIELDS = re.compile(r"<!--(?= id=)(.*?)(?:-->|$)")
_CLOSING_AT_END = re.compile(rf"^{_CLOSING_LINE}[ \t]*\Z", re.M | re.A)
_VALID_ID = re.compile(r"[\w-]{1,64}", re.A)
# The lines that decide where a block ends. Files that were joined can have a byte-order mark before a heading.
_STRUCTURE = re.compile(
    rf"""\n (?: (?P<closing> {_CLOSING_LINE.replace(" ", "[ ]")} [ \t]*$ )
              | (?P<heading> (?P<iso> (?:\xef\xbb\xbf)? {_ISO_HEADING.replace("#", "[#]")} ) .* | [#][#][ \t] .* )
              | (?P<title> [#][ \t] ) | (?P<fence> ``` | ~~~ ) | (?P<answer> \**A:\**[ ] ) )""".encode(),
    re.M | re.X,
)
# One id in 256 ends in 00.
_SEGMENT_START = re.compile(rb"\n## \d{4}-\d\d-\d\d \d\d:\d\d <!-- id=[0-9a-f]{10}00 ")
# What a reader would take for structure, or an editor would quietly change.
_NEEDS_ESCAPING = re.compile(rf"[\r\0\ufeff]|^(?={_ISO_HEADING}|{_CLOSING_LINE}).", re.M | re.A)
_HEADINGS_ONLY = re.compile(r"(?:\s*+(?:#+ [^\n]*+|-{3,}+))*+\s*+")
# A heading that may have a date such as 03/04/2025. This is far quicker to look for than the date itself.
_YEAR_LAST_HEADING = re.compile(rb"##[ \t][^\d\r\n]{0,30}+\d\d?[._/-] ?\d\d?[._/-] ?\d\d")


@dataclass(frozen=True, slots=True)
class Entry:
    """One memory. `when` is None for free-form text.

    `origin` is "ask", "capture" or "record" for logged talk, which may only repeat other memories.
    """

    id: str
    text: str
    when: datetime | None
    tags: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    origin: str = ""
    # Whether it loads in every conversation. None leaves that to the profile's own judgement.
    always: bool | None = None
    # The host that stored it.
    via: str = ""
    # The turns of one conversation share this key.
    conversation: str = ""
    # A learned entry has its batch, the id of the turn that it came from, and the person's words in that turn.
    batch: str = ""
    source: str = ""
    quote: str = ""
    # The title of the chat that an imported turn belongs to.
    title: str = ""
    # A learned entry that the assistant found out, and whose quote is from the assistant's answer.
    finding: bool = False
    # A learned entry that rests on words which the person may have pasted.
    pasted: bool = False
    # A turn of a run that nobody was watching.
    unattended: bool = False
    # It is a to-do. A `due` implies that, so ask `is_open` to learn whether it still waits.
    open: bool = False
    # A day, which is the same day in every time zone, or a `datetime` with its offset.
    due: date | None = None
    # The last day on which it holds.
    until: date | None = None
    done: datetime | None = None
    done_note: str = ""
    # When it was stored, if that was before `when`. Such an entry tells of a coming event.
    stored: datetime | None = None
    # It came after what it replaces, though within the same minute, and so is no correction.
    follows: bool = False
    # A replacement keeps the place in the profile that its predecessor had. This is that place's kind, or "none".
    profile: str = ""

    @property
    def is_open(self) -> bool:
        return bool(self.open or self.due) and not self.done

    @property
    def is_expired(self) -> bool:
        return self.until is not None and self.until < date.today()

    def corrects(self, old: "Entry") -> bool:
        """Whether this replacement has the date of `old`, which then was never true."""
        if not self.when or not old.when or self.follows:
            return False
        return self.when == old.when or (self.when < old.when and self.when.date() == old.when.date())


def takes_over_at(new_time: float, stored: datetime | None, old_time: float) -> float:
    """When a replacement starts to count: at its own time, or at once if it moves an event that was yet to happen."""
    return stored.timestamp() if stored and stored.timestamp() < old_time else new_time


def split_speaker(text: str) -> tuple[str, str]:
    """USER or ASSISTANT and the words of a turn. Any other text has the speaker ""."""
    speaker, colon, words = text.partition(": ")
    return (speaker, words) if colon and speaker in (USER, ASSISTANT) else ("", text)


def list_items(text: str) -> int:
    """How many items of a list stand at the left margin."""
    return len(re.findall(r"(?m)^(?:[-*+]|\d{1,3}[.)])[ \t]", text))


def new_id() -> str:
    return os.urandom(6).hex()


def stable_id(*parts: str) -> str:
    """An id that is always the same for the same parts."""
    return hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=6).hexdigest()


def render(entry: Entry) -> bytes:
    """The entry's lines. The first and last are unique, so that a merge by lines keeps entries apart."""
    assert entry.when is not None
    when = localize(entry.when).isoformat(" ", "minutes")
    local_time, offset = when[:16], when[16:22]
    body, fields = entry.text, [f"id={entry.id}", f"tz={offset}"]
    if entry.tags:
        fields.append("tags=" + ",".join(map(encoded, entry.tags)))
    fields += other_fields(entry)
    if body != body.strip() or _NEEDS_ESCAPING.search(body):
        fields.append("escaped")
        body = _escaped(body)
    return f"## {local_time} <!-- {' '.join(fields)} -->\n{body}\n<!-- end {entry.id} -->\n".encode()


def other_fields(entry: Entry) -> list[str]:
    """The fields of the entry's heading, as they are written, apart from its id, time and tags."""
    fields = ["replaces=" + ",".join(entry.replaces)] if entry.replaces else []
    if entry.always is not None:
        fields.append(f"always={YES_OR_NO[entry.always]}")
    fields += [f"{name}=yes" for name in _MARKS if getattr(entry, name)]
    fields += [f"{name}={stamp(value)}" for name in _DATE_FIELDS if (value := getattr(entry, name))]
    return fields + text_fields(entry)


def read_fields(words: str) -> dict[str, Any]:
    """The reverse of `other_fields`: arguments for `Entry`. A date that cannot be read is left out."""
    fields = _split_fields(words)
    values: dict[str, Any] = {name: unquote(fields[name]) for name in _TEXT_FIELDS if name in fields}
    values |= {name: _truth(fields[name]) is not False for name in _MARKS if name in fields}
    values["replaces"] = tuple(filter(None, fields.get("replaces", "").split(",")))
    values["always"] = _truth(fields["always"]) if "always" in fields else None
    for name in _DATE_FIELDS:
        if name in fields and (when := parse_day_or_time(fields[name]) or _typed_date(name, words)):
            is_moment = name in ("done", "stored") and not isinstance(when, datetime)
            values[name] = localize(datetime.combine(when, time.min)) if is_moment else when
    if "until" in values:
        values["until"] = day_of(values["until"])
    if "due" in fields and "due" not in values:
        # A slip in a date that was typed by hand must not close the to-do.
        values["open"] = True
    return values


def _truth(value: str) -> bool | None:
    return _TRUTHS.get(value.strip("\"'“”").lower())


def _typed_date(name: str, words: str) -> date | None:
    """A field's date as people type it, even with spaces or in quotes. None if day and month could be swapped."""
    found = date_at_start(re.split(rf"(?i)(?<!\S){name}\b=?", words, maxsplit=1)[-1])
    if not found or found.is_ambiguous:
        return None
    return localize(found.when) if found.has_time else found.when.date()


def _split_fields(words: str) -> dict[str, str]:
    return {name.lower(): value for name, _, value in (word.partition("=") for word in words.split())}


def text_fields(entry: Entry) -> list[str]:
    """The fields of the entry's heading that hold plain text, each as name=value."""
    return [f"{name}={encoded(value)}" for name in _TEXT_FIELDS if (value := getattr(entry, name))]


def encoded(value: str) -> str:
    """A field's value, without any character that would end the field or its comment."""
    return re.sub(r"[\s,%<>\0]|-(?=-)", lambda found: quote(found[0]).replace("-", "%2D"), value)


def _escaped(body: str) -> str:
    def reference(found: re.Match[str]) -> str:
        return f"&#{ord(found[0])};"

    body = re.sub(r"&(?=#)", reference, body)
    body = _NEEDS_ESCAPING.sub(reference, body)
    return re.sub(r"\A\s|\s\Z", reference, body)


def _unescaped(body: str) -> str:
    # The two long numbers are the ideographic space and the byte-order mark.
    return re.sub(r"&#(\d{1,4}|12288|65279);", lambda found: chr(int(found[1])), body)


def spans(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each block starts and ends. A block is an entry, or a section of free-form text between entries."""
    top = len(BOM) if data.startswith(BOM) else 0
    cuts = [0, *_cuts(data[top:].replace(b"\r", b"\n")), len(data) - top]
    for start, end in pairwise(top + cut for cut in cuts):
        if data[start:end].strip():
            yield start, end


def _cuts(data: bytes) -> list[int]:
    """A block ends at a closing line, or before a heading of the first or second level. There are two exceptions.

    An entry with an id and a closing line may hold any heading but an ISO date, which `render` escapes. And the
    answer of a logged exchange, which has a time and no closing line, may hold headings that have no date.
    """
    cuts: list[int] = []
    # While an entry with an id waits for its closing line: how many cuts there were up to its heading.
    cuts_before_text: int | None = None
    heading, in_answer, in_fence = b"", False, False
    # With a line end put first, each match starts where its line does in `data`.
    for line in _STRUCTURE.finditer(b"\n" + data):
        if line["closing"]:
            if cuts_before_text is not None:
                del cuts[cuts_before_text:]
            cuts.append(line.end() - 1)
            cuts_before_text, heading, in_answer, in_fence = None, b"", False, False
        elif line["fence"]:
            in_fence = not in_fence
        elif line["answer"]:
            in_answer = bool(re.search(rb"\d:\d\d", heading))
        elif line["title"]:
            if not in_fence and not in_answer:
                cuts.append(line.start())
                heading = b""
        elif line["iso"] or not in_answer or heading_date(line["heading"]):
            cuts.append(line.start())
            heading, in_answer, in_fence = line["heading"], False, False
            if line["iso"] or cuts_before_text is None:
                cuts_before_text = len(cuts) if b"<!-- id=" in heading else None
    return cuts


def segments(data: bytes) -> list[tuple[int, int]]:
    """Runs of about 256 entries that can each be read alone. Ids decide where they start, so an edit moves no other."""
    starts = (match.start() + 1 for match in _SEGMENT_START.finditer(data))
    return list(pairwise([0, *starts, len(data)]))


def is_dated(lines: bytes) -> bool:
    """Whether these lines open with an ISO date's heading, which starts a block whatever stands before it."""
    return bool(re.match(_ISO_HEADING.encode(), lines.removeprefix(BOM)))


def heading_date(block: bytes) -> WrittenDate | None:
    """The date in the heading that a block opens with, in any form that people write."""
    heading = re.match(rb"\s*+##[ \t]++([^\r\n]{0,200})", block.removeprefix(BOM))
    return date_at_start(heading[1].decode(errors="replace")) if heading else None


def day_order(data: bytes) -> tuple[bool | None, WrittenDate | None]:
    """Whether this file's headings put the day before the month. If they do not tell, a date that is left in doubt."""
    if not _YEAR_LAST_HEADING.search(data):
        return None, None
    dates = [found for start, end in spans(data) if (found := heading_date(data[start:end]))]
    day_first = day_comes_first(dates, in_order=True)
    in_doubt = (found for found in dates if found.is_ambiguous and day_first is None)
    return day_first, next(in_doubt, None)


def parse_block(block: bytes, name: object = "An entry", day_first: bool | None = None) -> Entry | None:
    """The entry in one of `spans`, or None if it says nothing. `day_first` is from `day_order`. Raises NotText."""
    text = _CLOSING_AT_END.sub("", decode(block.lstrip(), name).strip()).strip()
    first_line, _, rest = text.partition("\n")
    heading = _read_heading(first_line, day_first)
    if heading is None:
        return None if _HEADINGS_ONLY.fullmatch(text) else Entry(_id_from_words(text), text, None)
    when, title, comment = heading
    fields = _split_fields(comment)
    # Under git, release 0.2.0 ended every fourth line of an entry with its id.
    text_lines = f"{title}\n{rest}"
    body = (text_lines.replace(f" <!-- {fields['id']} -->", "") if "id" in fields else text_lines).strip()
    if "escaped" in fields:
        body = _unescaped(body)
    if not body:
        return None
    when, values = when and _in_zone(when, fields.get("tz", "")), read_fields(comment)
    if "done" in fields and "done" not in values and _truth(fields["done"]) is not False:
        # It was ticked off by hand, without a date.
        values["done"] = when
    return Entry(
        id=fields["id"] if _VALID_ID.fullmatch(fields.get("id", "")) else _id_from_words(text),
        text=body,
        when=when,
        tags=tuple(unquote(tag) for tag in fields.get("tags", "").split(",") if tag),
        **values,
    )


def _read_heading(line: str, day_first: bool | None) -> tuple[datetime | None, str, str] | None:
    """The time, title and fields of an entry's heading. None for any other line."""
    if not line.startswith(("## ", "##\t")):
        return None
    comment = _FIELDS.search(line)
    fields = comment[1] if comment else ""
    title = _FIELDS.sub("", line).removeprefix("##").strip()
    if ours := _OUR_HEADING.match(line):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(ours[1]), title.removeprefix(ours[1]).strip(" \t-–—:"), fields
    if written := date_at_start(title):
        # Brackets or emphasis that opened before the date close after it.
        after = title[written.end :].lstrip("])*_`" if written.start else "")
        return written.read(day_first).replace(second=0, microsecond=0), after.strip(" \t-–—:,|"), fields
    return (None, title, fields) if fields else None


def _id_from_words(text: str) -> str:
    return stable_id(*text.split())


def _in_zone(when: datetime, offset: str) -> datetime:
    if offset and not when.tzinfo:
        with contextlib.suppress(ValueError):
            when = datetime.fromisoformat(when.isoformat() + offset)
    return localize(when)


def parse(data: bytes, name: object = "The file") -> list[Entry]:
    """Every entry of a file, in order. Raises NotText."""
    day_first, _ = day_order(data)
    return [entry for start, end in spans(data) if (entry := parse_block(data[start:end], name, day_first))]
