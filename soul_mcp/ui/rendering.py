"""The templates, and how they write dates, counts and stored text."""

import re
from collections.abc import Iterable
from datetime import date, datetime

from jinja2 import Environment, PackageLoader, pass_context
from markupsafe import Markup, escape

from soul_mcp.memory.agenda import Item
from soul_mcp.memory.place import is_hand_written_list
from soul_mcp.search import word_spans
from soul_mcp.store import layout
from soul_mcp.store.author import Author
from soul_mcp.store.dates import parse_time
from soul_mcp.store.entries import split_speaker
from soul_mcp.ui.diffs import Piece, pieces
from soul_mcp.wording import counted

_HEADING = re.compile(r"^(#{1,6} )(.+)", re.MULTILINE)


def environment() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False
    )
    templates.globals.update(agenda_item=Item.of)
    templates.filters.update(
        author=_author,
        clock=_clock,
        counted=counted,
        day=day_name,
        highlighted=_highlighted,
        inside=lambda path: layout.split_project(path)[1],
        label=pass_context(lambda context, name: context["view"].labels.get(name, name)),
        local=local,
        marked=_marked,
        moment=moment,
        project=lambda path: layout.split_project(path)[0],
        prose=_prose,
        speaker=split_speaker,
        time=parse_time,
    )
    templates.tests.update(
        hand_written_list=is_hand_written_list, imported=layout.is_import, recorded=layout.is_expiring
    )
    return templates


def local(when: datetime) -> datetime:
    """The same moment in the reader's zone. An entry keeps the zone that it was written in."""
    try:
        return when.astimezone()
    except (OSError, OverflowError, ValueError):
        # Some systems cannot convert a time before 1970.
        return when


def day_name(when: date | None) -> str:
    if when is None:
        return "Undated"
    day = local(when).date() if isinstance(when, datetime) else when
    today = date.today()
    if near := {-1: "Tomorrow", 0: "Today", 1: "Yesterday"}.get((today - day).days):
        return near
    return f"{day.day} {day:%b}" if day.year == today.year else f"{day.day} {day:%b} {day.year}"


def _clock(when: datetime | None) -> str:
    return f"{local(when):%H:%M}" if when else "Undated"


def moment(when: date | None) -> str:
    return f"{day_name(when)}, {_clock(when)}" if isinstance(when, datetime) else day_name(when)


def _author(via: str) -> str:
    return "you" if Author(via).is_person else via


def _highlighted(text_pieces: Iterable[Piece]) -> Markup:
    mark = Markup("<mark>{}</mark>")
    return Markup().join(mark.format(piece.text) if piece.marked else piece.text for piece in text_pieces)


def _marked(text: str, searched: str) -> Markup:
    return _highlighted(pieces(text, word_spans(text, searched) if searched else ()))


def _prose(text: str) -> Markup:
    """Markdown as it is written, with its headings in bold. Nothing in it becomes a link or an image."""
    return Markup(_HEADING.sub(r"<b><span>\1</span>\2</b>", str(escape(text))))
