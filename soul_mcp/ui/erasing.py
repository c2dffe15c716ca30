"""Erasing words for good, after a look at every copy.

The words travel in forms and never in an address, which the browser's history would keep.
"""

from soul_mcp.exceptions import Conflict
from soul_mcp.ui.visits import Done, Link, Page, Visit
from soul_mcp.wording import counted


def form(_: Visit) -> Page:
    return Page("erase.html", {"words": ""})


def preview(visit: Visit, changed: bool = False) -> Page:
    words = visit.form.get("text", "").strip()
    found = visit.services.memory.forgetting.find_copies(words)
    return Page("erase.html", {"words": words, "found": found, "changed": changed}, 409 if changed else 200)


def erase(visit: Visit) -> Done | Page:
    try:
        erased = visit.services.memory.forgetting.erase(visit.form.get("text", ""), visit.form.get("expected", ""))
    except Conflict:
        return preview(visit, changed=True)
    message = f"{counted(len(erased.copies), 'copy', 'copies')} erased for good."
    return Done(" ".join([message, *erased.left]), then=Link("erase"))
