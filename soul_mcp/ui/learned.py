"""Learned: the facts that were drawn from conversations, and the memories that seem to contradict each other."""

from functools import partial

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.ui.reading import current_entry
from soul_mcp.ui.visits import Done, Page, Visit, fetched, quoted

_FACTS_PER_PAGE = 30
# More groups come up as these are settled.
_GROUPS = 3


def overview(visit: Visit) -> Page:
    learning, search = visit.services.learning, visit.services.app.search
    batches = partial(learning.batches, visit.view.projects, _FACTS_PER_PAGE, only_findings="findings" in visit.query)
    page = fetched(batches, visit, _FACTS_PER_PAGE)
    values = {
        "page": page,
        "batches": [(batch, [search.get(fact.id, fact.project) for fact in batch.facts]) for batch in page.rows],
        "turns": {turn.id: turn for turn in search.get_many(fact.source for one in page.rows for fact in one.facts)},
        "waiting": {source: learning.backlog.count_turns(source) for source in ("conversations", "imports")},
        "spending": learning.call_log.spending(),
        "groups": [] if page.previous else visit.services.memory.tidying.groups(_GROUPS, visit.view.project),
    }
    return Page("learned.html", values)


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
