"""The templates, and how they write dates, counts and stored text."""

import re
from datetime import date, datetime

from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from soul_mcp.store import layout
from soul_mcp.store.log import parse_time
from soul_mcp.ui.marks import marked
from soul_mcp.ui.places import SHARED
from soul_mcp.wording import counted


def environment() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False
    )
    templates.filters.update(day=_day, moment=_moment, counted=_counted, label=_label, prose=_prose, marked=marked)
    templates.filters.update(time=parse_time, project=lambda path: layout.split_project(path)[0])
    templates.filters["inside"] = lambda path: layout.split_project(path)[1]
    templates.tests.update(entries=layout.holds_entries, memory_file=layout.is_memory)
    return templates


def _day(when: date | None) -> str:
    if when is None:
        return "Undated"
    today = date.today()
    near = {0: "Today", 1: "Yesterday"}.get(today.toordinal() - when.toordinal())
    return near or f"{when.day} {when:%b}" + ("" if when.year == today.year else f" {when.year}")


def _moment(when: datetime | None) -> str:
    return f"{_day(when)}, {when:%H:%M}" if when else _day(when)


def _counted(number: object, noun: str, plural: str = "") -> str:
    """A damaged log may hold anything in place of a number."""
    return counted(number if isinstance(number, int) else 0, noun, plural)


def _label(project: str) -> str:
    return "Shared" if project == SHARED else project.rpartition("-")[0]


def _prose(text: str) -> Markup:
    """Markdown as it is written, its headings in bold. Nothing in it becomes a link or an image."""
    return Markup(re.sub(r"^(#{1,6} )(.+)", r"<b><span>\1</span>\2</b>", str(escape(text)), flags=re.M))
