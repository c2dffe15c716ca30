"""Learned: the facts that were drawn from conversations, and the memories that seem to contradict each other."""

from dataclasses import replace

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.search import Hit
from soul_mcp.store import layout
from soul_mcp.ui.reading import current_entry
from soul_mcp.ui.visits import Done, Page, Visit, paged, quoted

_BATCHES_PER_PAGE = 8
# More groups come up as these are settled.
_GROUPS = 3


def overview(visit: Visit) -> Page:
    learning, search = visit.services.learning, visit.services.app.search
    # A fact that was learned in one project may be shared, so each fact is asked whether it is seen here.
    batches = [
        replace(batch, facts=[fact for fact in batch.facts if _is_shown(visit, fact)])
        for batch in visit.services.app.named("").learning.batches()
        if batch.facts or ("findings" not in visit.query and visit.view.sees(layout.memory_path(batch.project)))
    ]
    page = paged([batch for batch in batches if batch.facts or batch.undone], visit, _BATCHES_PER_PAGE)
    values = {
        "page": page,
        "batches": [(batch, [search.get(fact.id, fact.project) for fact in batch.facts]) for batch in page.rows],
        "turns": {turn.id: turn for turn in search.get_many(fact.source for one in page.rows for fact in one.facts)},
        "waiting": learning.waiting(),
        "spending": learning.spending(),
        "groups": [] if page.previous else visit.services.memory.tidying.groups(_GROUPS, visit.view.project),
    }
    return Page("learned.html", values)


def _is_shown(visit: Visit, fact: Hit) -> bool:
    return visit.view.sees(fact.path) and (fact.finding or "findings" not in visit.query)


def undo_facts(visit: Visit) -> Done:
    ids = visit.form.getlist("id")
    undone = visit.services.learning.undo_facts(ids)
    message = f"Taken back: {quoted(*undone.removed)}." if undone.removed else "Nothing was undone."
    if undone.revived:
        message += f" {quoted(*undone.revived)} counts again."
    if left := visit.services.app.search.get_many(ids):
        message += f" Corrected since, and so not taken back: {quoted(*left)}."
    return Done(message, {"do": "restore", "id": undone.removed[0].id, "whole_step": ""} if undone.removed else None)


def keep_one(visit: Visit) -> Done:
    kept, tidying = current_entry(visit, visit.form.get("keep", "")), visit.services.memory.tidying
    if "undo" in visit.form:
        tidying.keep_one(kept.id, visit.form.getlist("id"), undo=True)
        return Done(f"Undone. The others count again beside {quoted(kept)}.")
    tidying.keep_one(kept.id, ids := _group(visit))
    where = f" in {visit.view.labels[kept.project]}" if kept.project else ""
    undo: dict[str, str | list[str]] = {"do": "keep-one", "keep": kept.id, "id": ids, "undo": ""}
    return Done(f"Only {quoted(kept)} counts now{where}.", undo)


def keep_all(visit: Visit) -> Done:
    visit.services.memory.tidying.mark_distinct(ids := _group(visit), "undo" in visit.form)
    names = quoted(*visit.services.app.search.get_many(ids))
    if "undo" in visit.form:
        return Done(f"Undone. {names} wait to be settled.")
    return Done(f"{names} all stay, and are not shown together again.", {"do": "keep-all", "id": ids, "undo": ""})


def _group(visit: Visit) -> list[str]:
    ids = [current_entry(visit, entry_id).id for entry_id in visit.form.getlist("id")]
    if len(ids) < 2:
        raise InvalidArgument("The form names no group of memories. Reload the page.")
    return ids
