"""The Memory page: the timeline from any day, or the hits of a search, under the same filters."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial
from itertools import groupby
from typing import TypedDict

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.memory.turns import HOOK_SOURCES
from soul_mcp.search import Facets, Hit, word_spans
from soul_mcp.store.dates import parse_when
from soul_mcp.ui.chart import chart, months_by_year
from soul_mcp.ui.reading import look_up
from soul_mcp.ui.rendering import local
from soul_mcp.ui.visits import Link, Page, Paged, Visit

SOURCES = {
    "memory": "Remembered",
    "learned": "Learned",
    "import": "Imported",
    "capture": "Kept conversations",
    "record": "Recent conversations",
}
# The turns that the hooks keep have a page of their own. They join the timeline only when a filter asks for them.
_USUAL_SOURCES = ("memory", "learned", "import")
_PAGE_SIZE = 25
_LAST_SEARCH_PAGE = 1_000
_SUGGESTED_TAGS = 100
_LAST_WORD = re.compile(r"\b[^\W_]{2,64}\Z")


@dataclass(frozen=True)
class _Day:
    """`date` is None for the entries that have none."""

    date: date | None
    hits: list[Hit]


class _Filters(TypedDict):
    """The arguments that narrow a listing or a recall."""

    project: str
    tags: tuple[str, ...]
    via: str
    sources: tuple[str, ...]
    since: datetime | None


def memories(visit: Visit) -> Page | Link:
    if "at" in visit.query:
        return _link_to(visit, look_up(visit, visit.query["at"]).hit)
    filters = _filters(visit)
    # While a large home is first being read, counting its entries would wait for that to end.
    indexed = visit.services.app.search.indexed()
    if visit.searched:
        return Page("search.html", _search(visit, filters) | _filter_menus(visit, filters, indexed))
    if not indexed:
        return Page("indexing.html", {})
    return Page("timeline.html", _timeline(visit, filters) | _filter_menus(visit, filters, indexed))


def _link_to(visit: Visit, hit: Hit) -> Link:
    """The page of the timeline that has this entry. If none has, its own page says why."""
    if hit.when:
        day, ahead = local(hit.when).date().isoformat(), "1" if hit.when.timestamp() > time.time() + 60 else ""
        source = hit.origin if hit.origin in HOOK_SOURCES else ""
        period = parse_when(day, "on"), parse_when(day, "on", end=True)
        scope = visit.services.memory.scope(visit.view.project, *period, sources=[source] if source else _USUAL_SOURCES)
        if hit.id in (ids := visit.services.app.search.ids(scope)):
            page = str(ids.index(hit.id) // _PAGE_SIZE + 1)
            return Link("memory", {"on": day, "page": page, "source": source, "ahead": ahead})
    return Link("entry", {"id": hit.id})


def _filters(visit: Visit) -> _Filters:
    source, tag = visit.query.get("source", ""), visit.query.get("tag", "").strip()
    if source and source not in SOURCES:
        raise InvalidArgument("This address names no known source of memories. Choose one on the Memory page.")
    return _Filters(
        project=visit.view.project,
        tags=(tag,) if tag else (),
        via=visit.query.get("host", ""),
        sources=(source,) if source else (),
        since=None,
    )


def _filter_menus(visit: Visit, filters: _Filters, indexed: bool) -> dict[str, object]:
    everything = visit.services.memory.scope(visit.view.project)
    facets = visit.services.app.search.facets(everything) if indexed else Facets({}, {}, {}, {})
    return {
        "sources": {name: title for name, title in SOURCES.items() if name in (*facets.sources, *filters["sources"])},
        "hosts": sorted({*facets.hosts, filters["via"]} - {""}),
        "tags": list(facets.tags)[:_SUGGESTED_TAGS],
        "filtered": bool(filters["tags"] or filters["via"] or filters["sources"]),
    }


def _timeline(visit: Visit, chosen_filters: _Filters) -> dict[str, object]:
    memory, search = visit.services.memory, visit.services.app.search
    is_usual = not (chosen_filters["sources"] or chosen_filters["via"] or chosen_filters["tags"])
    past: _Filters = {**chosen_filters, "sources": _USUAL_SOURCES} if is_usual else chosen_filters
    # Entries that are dated in the future do not count yet, so they are a list of their own.
    next_minute = datetime.now().replace(second=0, microsecond=0) + timedelta(minutes=1)
    ahead: _Filters = {**past, "since": next_minute}
    filters = ahead if visit.query.get("ahead") else past

    total = memory.list(**filters, limit=1).total
    scope = memory.scope(**filters)
    days = search.facets(scope).days
    chosen = _chosen_time(visit)
    newer = sum(count for day, count in days.items() if day > chosen.date()) if chosen else 0
    page = _page(visit, filters, newer, total)
    return {
        "page": page,
        "days": _by_day(page.rows),
        "total": total,
        "ahead": memory.list(**ahead, limit=1).total,
        "chosen": chosen,
        "is_empty": chosen
        and not any(parse_when(visit.query["on"], "on").date() <= day <= chosen.date() for day in days),
        "status": search.status(scope.projects),
        "chart": chart(days, date.today()),
        "months": months_by_year(days),
    }


def _chosen_time(visit: Visit) -> datetime | None:
    """The end of the day or month that the person went to."""
    if not visit.query.get("on"):
        return None
    try:
        return parse_when(visit.query["on"], "on", end=True)
    except InvalidArgument:
        raise InvalidArgument("That is no date. Give a day such as 2026-03-14, or a month such as 2026-03.") from None


def _page(visit: Visit, filters: _Filters, newer: int, total: int) -> Paged[Hit]:
    """Page 1 starts at the chosen day, after the `newer` entries, so new memories do not shift it.

    Pages 0, -1 and so on hold those newer entries. A page beyond either end gives the nearest one.
    """

    def page_of(position: int) -> int:
        return (position - newer) // _PAGE_SIZE + 1

    first, last = page_of(0), page_of(max(total - 1, 0))
    number = max(min(visit.page_number, last), first)
    end = newer + number * _PAGE_SIZE
    start = max(end - _PAGE_SIZE, 0)
    hits = visit.services.memory.list(**filters, limit=end - start, offset=start).entries
    return Paged(hits, number - 1 if number > first else None, number + 1 if number < last else None)


def _by_day(hits: Sequence[Hit]) -> list[_Day]:
    days = groupby(hits, lambda hit: hit.when and local(hit.when).date())
    return [_Day(day, list(group)) for day, group in days]


def _search(visit: Visit, filters: _Filters) -> dict[str, object]:
    text, search = visit.searched, visit.services.app.search
    number = max(min(visit.page_number, _LAST_SEARCH_PAGE), 1)
    recall = partial(visit.services.memory.recall, limit=_PAGE_SIZE, offset=(number - 1) * _PAGE_SIZE, **filters)
    found = recall(text)
    # If the last word matches nothing, it may still be being typed.
    last = _LAST_WORD.search(text)
    unmatched = last[0] if last and not any(word_spans(hit.text, last[0]) for hit in found.hits) else ""
    if endings := search.completions(unmatched):
        text = " ".join([text, *endings])[: limits.QUERY_CHARS]
        found = recall(text)
    page = Paged(found.hits, number - 1 or None, number + 1 if found.more else None)
    return {"found": found, "page": page, "searched": text, "is_indexing": not (found.complete and search.is_ready())}
