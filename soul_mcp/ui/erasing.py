"""Erasing words for good, after a look at every copy.

The words travel in forms and never in an address, which the browser's history would keep.
"""

from soul_mcp.memory.sweep import FATES
from soul_mcp.ui.visits import Done, Link, Page, Visit
from soul_mcp.wording import counted


def form(_: Visit) -> Page:
    return Page("erase.html", {"words": ""})


def preview(visit: Visit) -> Page:
    words = visit.form.get("text", "").strip()
    found = visit.services.memory.forgetting.erasing(words).find()
    return Page("erase.html", {"words": words, "found": found, "fates": FATES})


def erase(visit: Visit) -> Done:
    sweep = visit.services.memory.forgetting.erasing(visit.form.get("text", ""))
    erased = sweep.carry_out(visit.form.get("keys", "").split())
    message = f"{counted(len(erased.rows), 'copy', 'copies')} erased for good."
    if staying := len(sweep.rows) - len(erased.rows):
        message += f" {counted(staying, 'copy', 'copies')} stayed. Look for the words again to see which."
    return Done(" ".join([message, *erased.left]), then=Link("erase"))
