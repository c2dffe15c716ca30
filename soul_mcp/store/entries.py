"""The entry format of MEMORY.md and imported files. docs/format.md defines it."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from urllib.parse import quote, unquote

from soul_mcp.store.dates import localize as localize
from soul_mcp.store.text import decode

BOM = b"\xef\xbb\xbf"
_DATED = r"##[ \t]+(\d{4})-(\d\d?)-(\d\d?)(?:[ T]+(\d\d?):(\d\d)(?::\d\d)?)?(?!\d)"
_END = r"<!-- end [\w-]+ -->"
_HEADING = re.compile(_DATED + r"(?:(?<=:\d\d)(Z| ?UTC)(?![\w+-]))?(.*)\n?", re.A)
_COMMENT = re.compile(r"<!--(?= id=)(.*?)(?:-->|$)")
_CLOSING = re.compile(rf"^{_END}[ \t]*\Z", re.M | re.A)
# Files that were joined can have a byte-order mark before a heading.
_BOUNDARY = re.compile(rf"\n(?:(?P<dated>(?:\xef\xbb\xbf)?{_DATED})|(?P<end>{_END}[ \t]*$)|##[ \t])".encode(), re.M)
_SEGMENT = re.compile(rb"\n## \d{4}-\d\d-\d\d \d\d:\d\d <!-- id=[0-9a-f]{10}00 ")
# What a reader would take for structure, or an editor would quietly change.
_UNSAFE = re.compile(rf"[\r\0\ufeff]|^(?={_DATED}|{_END}).", re.M | re.A)
_TEXT_FIELDS = ("origin", "via", "conversation", "title", "batch", "source", "quote")
_HEADINGS_ONLY = re.compile(r"(?:\s*+(?:#+ [^\n]*+|-{3,}+))*+\s*+")


@dataclass(frozen=True, slots=True)
class Entry:
    """`when` is None for free-form text. `origin` marks text that may only echo other memories."""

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


def list_items(text: str) -> int:
    """How many items of a list stand at the left margin."""
    return len(re.findall(r"(?m)^(?:[-*+]|\d{1,3}[.)])[ \t]", text))


def new_id() -> str:
    return os.urandom(6).hex()


def stable_id(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=6).hexdigest()


def render(entry: Entry, anchored: bool = False) -> bytes:
    """The entry's lines. The first and last are unique, so that a line-wise merge keeps entries apart.

    Git still weaves together two new entries that have four lines in a row in common. If `anchored`, none can.
    """
    assert entry.when is not None
    stamp = localize(entry.when).isoformat(" ", "minutes")
    body, fields = entry.text, [f"id={entry.id}", f"tz={stamp[16:22]}"]
    if entry.tags:
        fields.append("tags=" + ",".join(map(_encoded, entry.tags)))
    if entry.replaces:
        fields.append("replaces=" + ",".join(entry.replaces))
    if entry.always is not None:
        fields.append("always=" + ("yes" if entry.always else "no"))
    fields += [f"{name}={_encoded(value)}" for name in _TEXT_FIELDS if (value := getattr(entry, name))]
    if body != body.strip() or _UNSAFE.search(body):
        fields.append("escaped")
        body = re.sub(r"\A\s|\s\Z", _reference, _UNSAFE.sub(_reference, re.sub(r"&(?=#)", _reference, body)))
    if anchored:
        body = re.sub(r"(?m)^((?:.*+\n){3}.*+)(\n?)", rf"\1{_anchor(entry.id)}\2", body)
    return f"## {stamp[:16]} <!-- {' '.join(fields)} -->\n{body}\n<!-- end {entry.id} -->\n".encode()


def _anchor(entry_id: str) -> str:
    return f" <!-- {entry_id} -->"


def _encoded(value: str) -> str:
    """A field's value, without any character that would end the field or its comment."""
    return re.sub(r"[\s,%<>\0]|-(?=-)", _percent, value)


def _percent(match: re.Match[str]) -> str:
    return quote(match[0]).replace("-", "%2D")


def _reference(match: re.Match[str]) -> str:
    return f"&#{ord(match[0][0])};"


def spans(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each block starts and ends: an entry, or a section of free-form text between entries."""
    start = len(BOM) if data.startswith(BOM) else 0
    cuts, in_entry = [start], False
    for match in _BOUNDARY.finditer(b"\n" + data[start:].replace(b"\r", b"\n")):
        if match["end"]:
            cuts.append(start + match.end() - 1)
            in_entry = False
        elif match["dated"] or not in_entry:
            cuts.append(start + match.start())
            # A logged answer may have headings of its own, but a heading with only a day is one section among others.
            in_entry = is_dated(match["dated"] or b"", timed=True)
    for begin, end in pairwise([*cuts, len(data)]):
        if data[begin:end].strip():
            yield begin, end


def segments(data: bytes) -> list[tuple[int, int]]:
    """Runs of some 256 entries that can each be read alone. Their ids set the cuts, so an edit moves no other."""
    return list(pairwise([0, *(match.start() + 1 for match in _SEGMENT.finditer(data)), len(data)]))


def is_dated(lines: bytes, timed: bool = False) -> bool:
    """Whether these lines open with an entry's heading; if `timed`, with one that has a time."""
    heading = re.match(_DATED.encode(), lines.removeprefix(BOM))
    return bool(heading and (heading[4] or not timed))


def parse_block(block: bytes, name: object = "An entry") -> Entry | None:
    """The entry in one of `spans`, or None if it says nothing. Raises NotText."""
    text = _CLOSING.sub("", decode(block.lstrip(), name).strip()).strip()
    heading = _HEADING.match(text)
    if not heading:
        return None if _HEADINGS_ONLY.fullmatch(text) else Entry(_written_id(text), text, None)
    comment = _COMMENT.search(heading[7])
    fields = dict(word.partition("=")[::2] for word in comment[1].split()) if comment else {}
    title = _COMMENT.sub("", heading[7]).strip(" \t-–—:")
    body = f"{title}\n{text[heading.end() :]}".replace(_anchor(fields.get("id", "\0")), "").strip()
    if "escaped" in fields:
        body = re.sub(r"&#(\d{1,4}|12288|65279);", lambda match: chr(int(match[1])), body)
    if not body:
        return None
    return Entry(
        id=fields["id"] if re.fullmatch(r"[\w-]{1,64}", fields.get("id", ""), re.A) else _written_id(text),
        text=body,
        when=_time(heading, fields.get("tz", "Z" if heading[6] else "")),
        tags=tuple(unquote(tag) for tag in fields.get("tags", "").split(",") if tag),
        replaces=tuple(filter(None, fields.get("replaces", "").split(","))),
        always={"yes": True, "no": False}.get(fields.get("always", "")),
        **{name: unquote(fields.get(name, "")) for name in _TEXT_FIELDS},
    )


def _written_id(text: str) -> str:
    return stable_id(*text.split())


def _time(heading: re.Match[str], offset: str) -> datetime | None:
    year, month, day, hour, minute = (int(part or 0) for part in heading.groups()[:5])
    for zone in (offset, ""):
        with contextlib.suppress(ValueError):
            return localize(datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}{zone}"))
    return None


def parse(data: bytes, name: object = "The file") -> list[Entry]:
    """Every entry of a file, in order. Raises NotText."""
    return [entry for start, end in spans(data) if (entry := parse_block(data[start:end], name))]
