"""About you: the profile that the agent gets in every conversation."""

from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.ui.reading import current_entry
from soul_mcp.ui.views import View
from soul_mcp.ui.visits import Done, Page, Visit

_OFFERED = 8
_ALWAYS = {"yes": True, "no": False, "judged": None}
_NOTICES = {
    True: "The agent now gets this in every conversation.",
    False: "Taken out. The agent can still recall it.",
    None: "Undone.",
}


def has_content(view: View) -> bool:
    try:
        return bool(view.services.context.profile().entries)
    except SoulError:
        # The Memory page names the fault.
        return False


def profile(visit: Visit) -> Page:
    memory, project = visit.services.memory, visit.services.home.project_name
    found = visit.services.context.profile()
    sources = ("memory", "learned")
    if visit.searched:
        taken = {hit.id for hit in (*found.entries, *found.cut)}
        hits = memory.recall(visit.searched, 2 * _OFFERED, project=project, sources=sources).hits
        others = [hit for hit in hits if hit.kind == "entry" and hit.id not in taken][:_OFFERED]
    else:
        others = memory.list(project=project, always=False, sources=sources, limit=_OFFERED).entries
    return Page("about.html", {"profile": found, "others": others})


def set_always(visit: Visit) -> Done:
    if visit.form.get("always") not in _ALWAYS:
        raise InvalidArgument("The form does not say whether to put this in or take it out. Reload the page.")
    always = _ALWAYS[visit.form["always"]]
    hit = current_entry(visit, visit.form.get("id", ""))
    visit.services.memory.forgetting.set_always(hit.id, always)
    before = next(word for word, value in _ALWAYS.items() if value is hit.always)
    return Done(_NOTICES[always], {"do": "always", "id": hit.id, "always": before}, [hit.id])
