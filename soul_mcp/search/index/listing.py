"""Listing and counting the live entries of a scope, on the catalog's arrays."""

import math
from collections.abc import Iterable
from datetime import date

import numpy as np

from soul_mcp.search.index import lookup
from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.index.snapshot import Snapshot
from soul_mcp.search.results import SOURCES, Facets, Scope
from soul_mcp.search.text import passages
from soul_mcp.store.dates import stamp

# Facets name at most this many of the commonest tags or hosts.
_MOST_VALUES = 500
_MOST_REPLACED = 20


def live_entries(view: View, scope: Scope) -> Array:
    """Whether a passage opens a live entry in scope. Future entries count only if the scope's dates reach them."""
    now = lookup.present()
    last = math.inf if scope.until or (scope.since and scope.since.timestamp() > now) else now
    entries = view.kept(("entries", last), lambda: view.first & (view.kind == passages.ENTRY) & (view.time <= last))
    listed: Array = view.visible(scope) & entries
    return listed


def page(view: View, scope: Scope, count: int, skip: int) -> tuple[list[int], int]:
    """The heads of one page of the live entries, and how many entries there are on all pages."""

    def compute() -> tuple[list[int], int]:
        listed = live_entries(view, scope)
        return newest(view, listed, count, skip), int(np.count_nonzero(listed))

    return view.kept(("page", scope, count, skip, lookup.present()), compute)


def page_by_state(now: Snapshot, scope: Scope, is_open: bool, count: int, skip: int) -> tuple[list[int], int]:
    """As `page`, for the open entries, earliest due first, or for all the others."""
    heads = lookup.on_agenda(now.db)
    hits = zip(heads, lookup.hits(now.db, heads), strict=True)
    due = {head: stamp(hit.due or date.max) for head, hit in hits if hit.is_open and not hit.is_expired}
    if is_open:
        found = [head for head in sorted(due, key=due.__getitem__) if now.view.visible(scope)[head]]
        return found[skip : skip + count], len(found)
    listed = live_entries(now.view, scope)
    listed[list(due)] = False
    return newest(now.view, listed, count, skip), int(np.count_nonzero(listed))


def replaced(view: View, scope: Scope) -> tuple[list[int], int]:
    """The newest entries of the scope's period that have been replaced since, and how many there are."""
    if not scope.since and not scope.until:
        return [], 0
    ended = view.visible(scope, -math.inf) & ~view.visible(scope) & view.first & (view.kind == passages.ENTRY)
    return newest(view, ended, _MOST_REPLACED), int(np.count_nonzero(ended))


def newest(view: View, listed: Array, count: int | None = None, skip: int = 0) -> list[int]:
    """The heads of the listed entries, newest first: `count` of them, after the first `skip`."""
    heads = np.flatnonzero(listed)
    end = len(heads) if count is None else min(skip + count, len(heads))
    if skip >= end:
        return []
    times = view.time[heads]
    # Only the entries from the time of the page's first to that of its last need to be put in order.
    from_last = np.partition(times, len(heads) - end)[len(heads) - end :]
    oldest_time, newest_time = from_last[0], np.partition(from_last, end - 1 - skip)[end - 1 - skip]
    newer = np.count_nonzero(from_last > newest_time)
    heads = heads[(times >= oldest_time) & (times <= newest_time)]
    order = np.lexsort((view.project[heads], view.place[heads], view.time[heads]))[::-1]
    return list(heads[order[skip - newer : end - newer]].tolist())


def counts(view: View, projects: tuple[str, ...] | None) -> tuple[int, int]:
    """How many live entries there are, apart from recorded turns, and how many notes."""
    live = view.visible(Scope(projects)) & view.first
    entries = live & (view.kind == passages.ENTRY)
    recorded = np.count_nonzero(entries & (view.source == SOURCES.index("record")))
    return int(np.count_nonzero(entries) - recorded), int(np.count_nonzero(live) - np.count_nonzero(entries))


def facets(view: View, scope: Scope) -> Facets:
    return view.kept(("facets", scope, lookup.present()), lambda: _count_facets(view, live_entries(view, scope)))


def _count_facets(view: View, listed: Array) -> Facets:
    # Neighbours mostly have the same values, so each run of them is counted at once.
    columns = (listed, view.columns["tags"], view.columns["via"], view.source, view.columns["local_day"])
    opens_run = np.zeros(len(listed), bool)
    opens_run[:1] = True
    for column in columns:
        opens_run[1:] |= column[1:] != column[:-1]
    starts = np.flatnonzero(opens_run)
    lengths = np.diff(starts, append=len(listed))[listed[starts]]
    starts = starts[listed[starts]]
    tags, hosts, sources, days = (column[starts] for column in columns[1:])

    tag_sets = view.tag_sets
    by_set = np.bincount(tags, lengths, len(tag_sets.numbers))
    by_tag = np.bincount(tag_sets.tag_numbers, by_set[tag_sets.set_numbers])
    first_day = int(days[days > 0].min(initial=date.max.toordinal()))
    by_day = np.bincount(days[days > 0] - first_day, lengths[days > 0]).astype(np.intp)
    used_days = np.flatnonzero(by_day)
    dates = np.datetime64(date.fromordinal(first_day)) + used_days.astype("timedelta64[D]")
    return Facets(
        tags=_commonest(tag_sets.tags, by_tag),
        hosts=_commonest(view.hosts, np.bincount(hosts, lengths)),
        sources=_commonest(SOURCES, np.bincount(sources, lengths)),
        days=dict(zip(dates.tolist(), by_day[used_days].tolist(), strict=True)),
    )


def _commonest(names: Iterable[str], counts: Array) -> dict[str, int]:
    """`counts` has the count of each of `names`, in their order."""
    listed = list(names)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    pairs = zip(commonest.tolist(), counts[commonest].tolist(), strict=True)
    return {listed[number]: int(count) for number, count in pairs if count and listed[number]}
