"""The Memory page: the timeline from any day, or the hits of a search, under the same filters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import groupby

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.memory.service import Recalled
from soul_mcp.search import Hit, Scope, word_spans
from soul_mcp.store.dates import parse_when
from soul_mcp.ui.chart import chart, months_by_year
from soul_mcp.ui.rendering import local
from soul_mcp.ui.visits import Page, Paged, Visit, paged

SOURCES = {
    "memory": "Remembered",
    "learned": "Learned",
    "import": "Imported",
    "capture": "Kept conversations",
    "record": "Recent conversations",
}
# Recorded turns have a page of their own. They join the timeline only when they are asked for.
_LASTING_SOURCES = tuple(source for source in SOURCES if source != "record")
_PAGE_SIZE = 25
_SUGGESTED_TAGS = 100
_LAST_WORD = re.compile(r"\b[^\W_]{2,64}\Z")


@dataclass(frozen=True)
class _Day:
    """`date` is None for the entries that have none."""

    date: date | None
    hits: list[Hit]


def memories(visit: Visit) -> Page:
    query, memory, search = visit.query, visit.services.memory, visit.services.app.search
    source, tag = query.get("source", ""), query.get("tag", "").strip()
    if source and source not in SOURCES:
        raise InvalidArgument("This address names no known source of memories. Choose one on the Memory page.")
    everything = memory.scope(visit.view.project)
    scope = replace(
        everything, tags=(tag,) if tag else (), via=query.get("host", ""), sources=(source,) if source else ()
    )
    facets = search.facets(everything)
    filters = {
        "sources": {name: title for name, title in SOURCES.items() if name in facets.sources or name == source},
        "hosts": sorted({*facets.hosts, scope.via} - {""}),
        "tags": list(facets.tags)[:_SUGGESTED_TAGS],
        "filtered": scope != everything,
    }
    if visit.searched:
        return Page("search.html", filters | _search(visit, scope))
    if not search.indexed():
        return Page("indexing.html", {})
    return Page("timeline.html", filters | _timeline(visit, replace(scope, sources=scope.sources or _LASTING_SOURCES)))


def _timeline(visit: Visit, scope: Scope) -> dict[str, object]:
    search = visit.services.app.search
    # Entries that are dated in the future do not count yet, so they are a list of their own.
    ahead = replace(scope, since=datetime.now().astimezone() + timedelta(minutes=1))
    if visit.query.get("ahead"):
        scope = ahead
    days = search.facets(scope).days
    total = search.list(scope, 0).total
    chosen = _chosen_time(visit)
    # Pages count from the chosen day, so new memories do not shift them. Page 0 is the one just newer than that day.
    newer = sum(count for day, count in days.items() if chosen and day > chosen.date())
    page = _page(visit, scope, newer, total)
    return {
        "page": page,
        "days": _by_day(page.rows),
        "total": total,
        "ahead": search.list(ahead, 0).total,
        "chosen": chosen,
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


def _page(visit: Visit, scope: Scope, newer: int, total: int) -> Paged[Hit]:
    """A page beyond either end gives the nearest one that has entries."""
    first = (0 - newer) // _PAGE_SIZE + 1
    last = max((total - 1 - newer) // _PAGE_SIZE + 1, first)
    number = max(min(visit.page_number, last), first)
    end = newer + number * _PAGE_SIZE
    start = max(end - _PAGE_SIZE, 0)
    hits = visit.services.app.search.list(scope, end - start, start).entries
    return Paged(hits, number - 1 if number > first else None, number + 1 if number < last else None)


def _by_day(hits: Sequence[Hit]) -> list[_Day]:
    days = groupby(hits, lambda hit: hit.when and local(hit.when).date())
    return [_Day(day, list(group)) for day, group in days]


def _search(visit: Visit, scope: Scope) -> dict[str, object]:
    text = visit.searched
    found = _recall(visit, text, scope)
    # If the last word matches nothing, it may still be being typed.
    last = _LAST_WORD.search(text)
    unmatched = last[0] if last and not any(word_spans(hit.text, last[0]) for hit in found.hits[:_PAGE_SIZE]) else ""
    if endings := visit.services.app.search.completions(unmatched):
        text = " ".join([text, *endings])[: limits.QUERY_CHARS]
        found = _recall(visit, text, scope)
    strong_first = sorted(found.hits, key=lambda hit: hit.weak)
    return {
        "found": found,
        "capped": len(found.hits) == limits.HITS,
        "page": paged(strong_first, visit, _PAGE_SIZE),
        "searched": text,
    }


def _recall(visit: Visit, text: str, scope: Scope) -> Recalled:
    return visit.services.memory.recall(
        text, limits.HITS, tags=scope.tags, project=visit.view.project, via=scope.via, sources=scope.sources
    )
