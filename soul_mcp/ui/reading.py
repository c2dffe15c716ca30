"""Reading one entry whole, or a turn within its conversation."""

from soul_mcp.exceptions import Conflict, NotAllowed, NotFound
from soul_mcp.search import RECORD_DAYS, Detail, Hit
from soul_mcp.ui.rendering import local
from soul_mcp.ui.visits import Link, Page, Refusal, Visit, paged

TURNS_AROUND = 30
_CONVERSATIONS = 1_000
_PAGE_SIZE = 25


def entry(visit: Visit) -> Page:
    detail = look_up(visit, visit.query.get("id", ""))
    hit, services = detail.hit, visit.services
    newest = _newest_version(visit, detail)
    if hit.conversation and not newest:
        return _conversation(visit, hit)
    profile = services.context.profile()
    values = {
        "detail": detail,
        "newest": newest,
        "in_profile": hit.always or any(other.id == hit.id for other in (*profile.entries, *profile.cut)),
        "source": next(iter(services.app.search.get_many([hit.source])), None) if hit.source else None,
    }
    return Page("entry.html", values)


def _conversation(visit: Visit, hit: Hit) -> Page:
    # One more turn on each side shows whether the conversation goes on.
    turns = visit.services.memory.around(hit.id, TURNS_AROUND + 1)
    position = [turn.id for turn in turns].index(hit.id)
    before, after = turns[:position], turns[position + 1 :]
    earlier = before.pop(0) if len(before) > TURNS_AROUND else None
    later = after.pop() if len(after) > TURNS_AROUND else None
    return Page("conversation.html", {"hit": hit, "turns": [*before, hit, *after], "earlier": earlier, "later": later})


def conversations(visit: Visit) -> Page:
    recorded = visit.services.memory.record.conversations(_CONVERSATIONS)
    seen = [one for one in recorded if visit.view.sees_project(one.project)]
    return Page("conversations.html", {"page": paged(seen, visit, _PAGE_SIZE), "kept_days": RECORD_DAYS})


def look_up(visit: Visit, entry_id: str) -> Detail:
    try:
        return visit.services.memory.get(entry_id)
    except NotFound:
        message = "This memory is no longer here. It may have been forgotten since this page was opened."
        raise Refusal(NotFound.code, message, "See what is forgotten", Link("forgotten")) from None


def current_entry(visit: Visit, entry_id: str) -> Hit:
    """The entry that a form names. A page that has been open for a while may name one that was corrected since."""
    detail = look_up(visit, entry_id)
    if detail.hit.kind != "entry":
        raise NotAllowed(f"That is part of the note {detail.hit.path}. To change it, edit that file.")
    if newest := _newest_version(visit, detail):
        message = "Nothing was changed, because this memory has been corrected since this page was opened."
        raise Refusal(Conflict.code, message, "See the newer one", Link("entry", {"id": newest.id}))
    return detail.hit


def link_to_day(hit: Hit) -> Link:
    return Link("memory", {"on": local(hit.when).date().isoformat()} if hit.when else {})


def _newest_version(visit: Visit, detail: Detail) -> Hit | None:
    """The end of the chain of entries that replace this one. None if nothing replaces it."""
    newest = None
    # Entries that were edited by hand can replace each other in a circle.
    passed = {detail.hit.id}
    while detail.replaced_by and detail.replaced_by not in passed:
        passed.add(detail.replaced_by)
        detail = look_up(visit, detail.replaced_by)
        newest = detail.hit
    return newest
