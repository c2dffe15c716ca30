"""The Memory page: the timeline from any day, or the hits of a search, under the same filters."""

import re
from datetime import UTC, date, datetime
from functools import partial
from itertools import groupby
from typing import TypedDict

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.memory.turns import HOOK_SOURCES
from soul_mcp.search import Facets, Hit, word_spans
from soul_mcp.store.date_phrases import parse_when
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
_USUAL = ("memory", "learned", "import")
_PAGE_SIZE = 25
_LAST_SEARCH_PAGE = 1_000
_SUGGESTED_TAGS = 100
_LAST_WORD = re.compile(r"\b[^\W_]{2,64}\Z")


class _Filters(TypedDict):
    """The arguments that narrow a listing or a recall."""

    project: str
    tags: tuple[str, ...]
    via: str
    sources: tuple[str, ...]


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
    if hit.when and hit.when > datetime.now(UTC):
        return Link("agenda")
    if hit.when:
        day, source = local(hit.when).date().isoformat(), hit.origin if hit.origin in HOOK_SOURCES else ""
        scope = visit.services.memory.scope(visit.view.project, *_period(day), sources=[source] if source else _USUAL)
        if hit.id in (ids := visit.services.app.search.ids(scope)):
            return Link("memory", {"on": day, "page": str(ids.index(hit.id) // _PAGE_SIZE + 1), "source": source})
    return Link("entry", {"id": hit.id})


def _filters(visit: Visit) -> _Filters:
    source, tag = visit.query.get("source", ""), visit.query.get("tag", "").strip()
    if source and source not in SOURCES:
        raise InvalidArgument("This address names no known source of memories. Choose one on the Memory page.")
    tags, sources = (tag,) if tag else (), (source,) if source else ()
    return _Filters(project=visit.view.project, tags=tags, via=visit.query.get("host", ""), sources=sources)


def _filter_menus(visit: Visit, filters: _Filters, indexed: bool) -> dict[str, object]:
    everything = visit.services.memory.scope(visit.view.project)
    facets = visit.services.app.search.facets(everything) if indexed else Facets({}, {}, {}, {})
    return {
        "sources": {name: title for name, title in SOURCES.items() if name in (*facets.sources, *filters["sources"])},
        "hosts": sorted({*facets.hosts, filters["via"]} - {""}),
        "tags": list(facets.tags)[:_SUGGESTED_TAGS],
        "filtered": bool(filters["tags"] or filters["via"] or filters["sources"]),
    }


def _timeline(visit: Visit, filters: _Filters) -> dict[str, object]:
    memory, search = visit.services.memory, visit.services.app.search
    if not (filters["sources"] or filters["via"] or filters["tags"]):
        filters = {**filters, "sources": _USUAL}
    facets = search.facets(scope := memory.scope(**filters))
    days, total = facets.days, sum(facets.sources.values())
    start, end = _period(visit.query["on"]) if visit.query.get("on") else (None, None)
    page = _page(visit, filters, sum(count for day, count in days.items() if day > end.date()) if end else 0, total)
    return {
        "page": page,
        "days": [(day, list(own)) for day, own in groupby(page.rows, lambda hit: hit.when and local(hit.when).date())],
        "total": total,
        "chosen": end,
        "is_empty": start and end and not any(start.date() <= day <= end.date() for day in days),
        "status": search.status(scope.projects),
        "chart": chart(days, date.today()),
        "months": months_by_year(days),
    }


def _period(on: str) -> tuple[datetime, datetime]:
    """The start and the end of the day or month that the person went to."""
    try:
        return parse_when(on, "on"), parse_when(on, "on", end=True)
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
