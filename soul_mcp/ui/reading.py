"""Reading one entry whole, or a turn within its conversation."""

from soul_mcp.exceptions import Conflict, NotAllowed, NotFound
from soul_mcp.memory import requests
from soul_mcp.search import Detail, Hit
from soul_mcp.ui.rendering import local
from soul_mcp.ui.visits import SHARED, Done, Link, Page, Refusal, View, Visit

TURNS_AROUND = 30
_PAGE_SIZE = 25


def entry(visit: Visit) -> Page:
    detail = look_up(visit, visit.query.get("id", ""))
    hit, services = detail.hit, visit.services
    newest = services.place.latest(hit.id) if detail.replaced_by else None
    if hit.conversation and not newest:
        return _conversation(visit, hit)
    standing = services.memory.about.standing()
    values = {
        "detail": detail,
        "newest": newest,
        "earlier": _earlier_versions(visit, hit),
        "profile_rows": services.memory.about.rows_for([hit.id], standing.rows()) if hit.kind == "entry" else [],
        "standing": standing,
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
    """The address's `page` counts the turns that earlier pages have passed, from 1."""
    start = min(max(visit.page_number - 1, 0), requests.LARGEST)
    found, following = visit.services.memory.record.conversations(visit.view.projects, _PAGE_SIZE, start)
    paused = visit.services.home.withheld.paused()
    return Page("conversations.html", {"found": found, "following": following, "paused": paused})


def pause(visit: Visit) -> Done:
    project = View.named(visit.services.app, visit.form.get("of") or SHARED).services.home.project_name
    withheld, where = visit.services.home.withheld, f" in {visit.view.labels[project]}" if project else ""
    if "resume" not in visit.form:
        withheld.pause(project)
        return Done(f"Paused. What is said{where} on this machine is not kept until you resume.")
    withheld.resume(project)
    return Done(f"The pause{where} has ended." + (" Another pause goes on." if withheld.paused() else ""))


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
    if detail.replaced_by:
        newest = visit.services.place.latest(entry_id)
        message = "Nothing was changed, because this memory has been corrected since this page was opened."
        raise Refusal(Conflict.code, message, "See the newer one", Link("entry", {"id": newest.id}))
    return detail.hit


def link_to_day(hit: Hit) -> Link:
    return Link("memory", {"on": local(hit.when).date().isoformat()} if hit.when else {})


def _earlier_versions(visit: Visit, hit: Hit) -> list[Hit]:
    """All that the entry replaces, directly or in turn, with the latest first."""
    versions = [hit]
    # The list grows while it is walked.
    for version in versions:
        known = {other.id for other in versions}
        versions += visit.services.app.search.get_many(set(version.replaces) - known, hit.project)
    return versions[1:]
