"""Learned: the facts that were drawn from conversations, and the memories that seem to contradict each other."""

from dataclasses import dataclass

from soul_mcp.exceptions import Conflict, InvalidArgument, NotFound
from soul_mcp.learning.service import AppliedBatch, Undone
from soul_mcp.search import Hit
from soul_mcp.ui.reading import current_entry
from soul_mcp.ui.visits import Done, Link, Page, Refusal, Visit, paged
from soul_mcp.wording import counted

_BATCHES_PER_PAGE = 8
# More groups come up as these are settled.
_GROUPS = 3


@dataclass(frozen=True)
class _Fact:
    """`turn` is the turn that its quote is from, while that is kept. A fact that was replaced since is not `live`."""

    hit: Hit
    replaced: list[Hit]
    turn: Hit | None
    live: bool


def overview(visit: Visit) -> Page:
    learning = visit.services.learning
    batches = [batch for batch in learning.batches() if visit.view.sees_project(batch.project)]
    page = paged([batch for batch in batches if batch.facts or batch.undone], visit, _BATCHES_PER_PAGE)
    values = {
        "page": page,
        "batches": [(batch, _facts(visit, batch)) for batch in page.rows],
        "without_facts": sum(not batch.facts and not batch.undone for batch in batches),
        "waiting": learning.waiting(),
        "spending": learning.spending(),
        "groups": [] if page.previous else visit.services.memory.tidying.groups(_GROUPS, visit.view.project),
    }
    return Page("learned.html", values)


def _facts(visit: Visit, batch: AppliedBatch) -> list[_Fact]:
    search = visit.services.app.search
    turns = {turn.id: turn for turn in search.get_many([fact.source for fact in batch.facts if fact.source])}
    details = [search.get(fact.id, fact.project) for fact in batch.facts]
    return [_Fact(one.hit, one.replaces, turns.get(one.hit.source), not one.replaced_by) for one in details]


def undo_fact(visit: Visit) -> Done:
    fact = current_entry(visit, visit.form.get("id", ""))
    return _undone(visit.services.learning.undo_fact(fact.id))


def undo_batch(visit: Visit) -> Done:
    try:
        return _undone(visit.services.learning.undo(visit.form.get("batch", "")))
    except (Conflict, NotFound) as error:
        message = "Nothing was undone, because these facts have been corrected or undone since this page was opened."
        raise Refusal(error.code, message, "See them as they are now", Link("learned")) from None


def _undone(undone: Undone) -> Done:
    if not undone.removed:
        return Done("There was nothing to undo.")
    message = f"{counted(len(undone.removed), 'fact')} taken back."
    if undone.revived:
        message += f" {counted(len(undone.revived), 'earlier memory counts', 'earlier memories count')} again."
    return Done(message, {"do": "restore", "id": undone.removed[0].id, "whole_step": ""})


def keep_one(visit: Visit) -> Done:
    kept = current_entry(visit, visit.form.get("keep", ""))
    stored = visit.services.memory.tidying.keep_one(kept.id, _group(visit))
    return Done("Settled. Only that one counts now.", {"do": "take-back", "id": stored.id})


def keep_all(visit: Visit) -> Done:
    visit.services.memory.tidying.mark_distinct(_group(visit))
    return Done("They all stay, and will not be shown together again.")


def _group(visit: Visit) -> list[str]:
    ids = [current_entry(visit, entry_id).id for entry_id in visit.form.getlist("id")]
    if len(ids) < 2:
        raise InvalidArgument("The form names no group of memories. Reload the page.")
    return ids
