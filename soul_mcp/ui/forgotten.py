"""What has left the memory: restoring it, settling an edit from outside, and erasing or purging from a list.

The words to erase travel in forms and never in an address, which the browser's history would keep.
"""

from soul_mcp.exceptions import InvalidArgument, NotFound
from soul_mcp.memory.sweep import FATES
from soul_mcp.store.outside import REMOVED, RETURNED
from soul_mcp.ui.visits import Done, Link, Page, Refusal, Visit, paged, quoted
from soul_mcp.wording import counted

_PAGE_SIZE = 25


def memories(visit: Visit) -> Page:
    words, found = visit.searched.casefold().split(), []
    for memory in visit.services.memory.forgetting.forgotten_memories():
        text = " ".join(gone.text for gone in (memory.latest, *memory.earlier)).casefold() if words else ""
        if visit.view.sees(memory.latest.path) and all(word in text for word in words):
            found.append(memory)
    return Page("forgotten.html", {"page": paged(found, visit, _PAGE_SIZE)})


def restore(visit: Visit) -> Done:
    if not (ids := visit.form.getlist("id")):
        raise InvalidArgument("No memory is selected. Tick at least one.")
    try:
        outcome = visit.services.memory.forgetting.restore(ids, "whole_step" not in visit.form)
    except NotFound:
        message = "Nothing was restored. A chosen memory is back already, or was erased for good."
        raise Refusal(NotFound.code, message, "See what is forgotten", Link("forgotten")) from None
    older = {old for hit in outcome.entries for old in hit.replaces}
    message = f"Restored: {quoted(*(hit for hit in outcome.entries if hit.id not in older))}."
    if outcome.replaced:
        message += f" It takes the place of {quoted(*outcome.replaced)}."
    return Done(message, fresh=[hit.id for hit in outcome.entries])


def settle_outside_edit(visit: Visit) -> Done:
    outside, code = visit.services.memory.outside, visit.form.get("code", "")
    if code not in (REMOVED, RETURNED) or not (ids := outside.ids(code)):
        return Done("That is settled already.")
    if "accept" in visit.form:
        outside.accept(ids)
        return Done("They stay out, and can be restored under Forgotten." if code == REMOVED else "They stay.")
    names = quoted(*outside.reverse(code).entries)
    if code == REMOVED:
        return Done(f"Restored: {names}.", fresh=ids)
    return Done(f"Forgotten again: {names}.", {"do": "restore", "id": ids[0], "whole_step": ""})


def erase_list(visit: Visit) -> Page:
    words = visit.form.get("text", "").strip()
    found = visit.services.memory.forgetting.erasing(words).find()
    return Page("erase.html", {"words": words, "found": found, "fates": FATES})


def purge_list(visit: Visit) -> Page:
    return Page("erase.html", {"found": visit.services.memory.forgetting.purging().find(), "fates": FATES})


def carry_out(visit: Visit) -> Done:
    forgetting, keys = visit.services.memory.forgetting, visit.form.getlist("key")
    if not keys:
        raise InvalidArgument("No row is ticked, so nothing was erased.")
    sweep = forgetting.erasing(visit.form["words"]) if "words" in visit.form else forgetting.purging()
    erased = sweep.carry_out(keys)
    message = f"{counted(len(erased.rows), 'row')} erased for good."
    if staying := len(sweep.rows) - len(erased.rows):
        message += f" {counted(staying, 'row')} stayed. Make the list again to see which."
    return Done(" ".join([message, *erased.left]), then=Link("erase" if "words" in visit.form else "forgotten"))
