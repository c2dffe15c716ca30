"""The forms that add, correct, forget and move memories."""

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.search import Hit
from soul_mcp.store import layout
from soul_mcp.store.entries import split_speaker
from soul_mcp.ui.about import where_now
from soul_mcp.ui.agenda import date_in_form
from soul_mcp.ui.reading import TURNS_AROUND, current_entry, link_to_day
from soul_mcp.ui.visits import SHARED, Done, Link, View, Visit, masked_note, quoted
from soul_mcp.wording import counted


def add(visit: Visit) -> Done:
    form = visit.form
    services = View.named(visit.services.app, form.get("to") or visit.view.name).services
    text, always, due = _text(visit), "always" in form or None, date_in_form(visit)
    stored = services.memory.remember(
        text, tags=_tags(visit), shared="shared" in form, always=always, open="open" in form or None, due=due
    )
    about = f"{quoted(stored.entry)}.{masked_note(stored.secrets_masked)}"
    about += f" {where_now(visit, [stored.id])}" if always else ""
    if stored.duplicate:
        return Done(f"Remembered already: {about}", fresh=[stored.id])
    message = f"Remembered {_for_whom(visit, layout.split_project(stored.path)[0])}: {about}"
    # A search, a filter or an earlier day might hide the new memory.
    newest = Link("memory") if visit.page == "memory" else None
    return Done(message, {"do": "take-back", "id": stored.id}, [stored.id], newest)


def correct(visit: Visit) -> Done:
    old = current_entry(visit, visit.form.get("id", ""))
    text = _text(visit)
    # A tag may hold a comma, so tags that were left alone are not split again.
    tags = old.tags if visit.form.get("tags") in (None, ", ".join(old.tags)) else _tags(visit)
    if (text, tags) == ((split_speaker(old.text)[1] if old.conversation else old.text).strip(), old.tags):
        return Done("Nothing was changed.")
    stored = visit.services.memory.tidying.correct(old.id, text, tags)
    then = Link("entry", {"id": stored.id}) if _entry_on_show(visit) == old.id else None
    message = f"Corrected to {quoted(stored.entry)}.{masked_note(stored.secrets_masked)}"
    return Done(message, {"do": "take-back", "id": stored.id}, [stored.id], then)


def forget(visit: Visit) -> Done:
    chosen = _chosen(visit)
    then = _page_after_forgetting(visit, chosen)
    outcome = visit.services.memory.forgetting.forget([hit.id for hit in chosen])
    message = f"Forgotten: {quoted(*chosen)}"
    if (earlier := len({hit.id for hit in outcome.entries}) - len(chosen)) > 0:
        message += f", with {counted(earlier, 'earlier version')}"
    if outcome.revived:
        message += f". {quoted(*outcome.revived)} counts again"
    return Done(f"{message}.", {"do": "restore", "id": chosen[0].id, "whole_step": ""}, then=then)


def take_back(visit: Visit) -> Done:
    """Undo an addition or a correction. What the entry replaced counts again."""
    hit = current_entry(visit, visit.form.get("id", ""))
    revived = visit.services.memory.forgetting.forget(hit.id, revert=True).revived
    then = None
    if _entry_on_show(visit) == hit.id:
        then = Link("entry", {"id": revived[0].id}) if revived else link_to_day(hit)
    message = f"Taken back: {quoted(hit)}." + (f" {quoted(*revived)} counts again." if revived else "")
    return Done(message, fresh=[older.id for older in revived], then=then)


def move(visit: Visit) -> Done:
    chosen = _chosen(visit)
    project = View.named(visit.services.app, visit.form.get("to") or SHARED).services.home.project_name
    moving = [hit for hit in chosen if hit.project != project]
    if not moving:
        return Done("Nothing had to move.")
    ids = [hit.id for hit in moving]
    visit.services.memory.forgetting.move(ids, project)
    chat = ", with the whole conversation" if any(hit.conversation for hit in moving) else ""
    return Done(f"Now kept {_for_whom(visit, project)}: {quoted(*moving)}{chat}.", {"do": "move-back", "id": ids}, ids)


def move_back(visit: Visit) -> Done:
    chosen = _chosen(visit)
    visit.services.memory.forgetting.undo_move([hit.id for hit in chosen])
    return Done(f"Moved back: {quoted(*chosen)}.", fresh=[hit.id for hit in chosen])


def _chosen(visit: Visit) -> list[Hit]:
    ids = dict.fromkeys(visit.form.getlist("id"))
    if not ids:
        raise InvalidArgument("No memory is selected. Tick at least one.")
    return [current_entry(visit, entry_id) for entry_id in ids]


def _entry_on_show(visit: Visit) -> str | None:
    return visit.query.get("id") if visit.page == "entry" else None


def _page_after_forgetting(visit: Visit, going: list[Hit]) -> Link | None:
    """If the page's own entry goes, the person stays near it: in its conversation, or else at its day."""
    shown = next((hit for hit in going if hit.id == _entry_on_show(visit)), None)
    if shown is None:
        return None
    ids = {hit.id for hit in going}
    turns = visit.services.memory.around(shown.id, TURNS_AROUND + 1) if shown.conversation else [shown]
    position = [turn.id for turn in turns].index(shown.id)
    staying = [turn for turn in (*turns[position:], *reversed(turns[:position])) if turn.id not in ids]
    return Link("entry", {"id": staying[0].id}) if staying else link_to_day(shown)


def _text(visit: Visit) -> str:
    text = visit.form.get("text", "").strip()
    if not text:
        raise InvalidArgument("The memory is empty. Type its text first.")
    limits.check("The memory", len(text), limits.TEXT_CHARS)
    return text


def _tags(visit: Visit) -> tuple[str, ...]:
    return tuple(tag.strip() for tag in visit.form.get("tags", "").split(",") if tag.strip())


def _for_whom(visit: Visit, project: str) -> str:
    return f"for {visit.view.labels[project]}" if project else "for every project"
