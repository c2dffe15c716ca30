"""The agenda: to-dos and coming events, ticking one off, and changing a date."""

from datetime import date, datetime, time

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.date_phrases import parse_ahead
from soul_mcp.store.dates import stamp
from soul_mcp.ui.reading import current_entry
from soul_mcp.ui.rendering import moment
from soul_mcp.ui.visits import Done, Link, Page, Visit, paged, quoted

_PAGE_SIZE = 50


def overview(visit: Visit) -> Page:
    coming = visit.services.memory.agenda.coming()
    later = [item for item in coming.others if visit.view.sees(item.hit.path)]
    return Page("agenda.html", {"page": paged([*coming.items, *later], visit, _PAGE_SIZE)})


def done(visit: Visit) -> Done:
    hit, reopen = current_entry(visit, visit.form.get("id", "")), "reopen" in visit.form
    visit.services.memory.agenda.done(hit.id, reopen=reopen)
    undo = {"do": "done", "id": hit.id} | ({} if reopen else {"reopen": ""})
    return Done(f"{'Open again' if reopen else 'Done'}: {quoted(hit)}.", undo, [hit.id])


def set_date(visit: Visit) -> Done:
    """The form's `field` is a to-do's `due`, a fact's `until`, or an event's `when`."""
    memory, field, new = visit.services.memory, visit.form.get("field", ""), date_in_form(visit)
    hit = current_entry(visit, visit.form.get("id", ""))
    if field == "when" and new:
        when = new if isinstance(new, datetime) else datetime.combine(new, time.min)
        moved = memory.remember(hit.text, when, hit.tags, hit.id).id
        then = Link("entry", {"id": moved}) if visit.page == "entry" else None
        return Done(f"Moved to {moment(new)}: {quoted(hit)}.", {"do": "take-back", "id": moved}, [moved], then)
    if field not in ("due", "until"):
        raise InvalidArgument("An event needs a day. If it is not to happen, forget it.")
    (memory.agenda.set_due if field == "due" else memory.agenda.set_until)(hit.id, new)
    old, outcome = getattr(hit, field), f"{field.title()} {moment(new)}" if new else "No date"
    undo = {"do": "date", "id": hit.id, "field": field, "day": stamp(old) if old else ""}
    return Done(f"{outcome}: {quoted(hit)}.", undo, [hit.id])


def date_in_form(visit: Visit) -> date | None:
    day = visit.form.get("day", "").strip()
    return parse_ahead(f"{day} {visit.form.get('time', '')}", "The date") if day else None
