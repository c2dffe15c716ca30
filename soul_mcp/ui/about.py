"""About you: what needs the person today, and the profile that the agent gets in every conversation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.memory.about import Standing
from soul_mcp.memory.profile import Row
from soul_mcp.search import FACTS, Hit, word_spans
from soul_mcp.ui.reading import current_entry
from soul_mcp.ui.visits import ALL, Done, Page, View, Visit, fetched, paged, quoted
from soul_mcp.wording import named

_PAGE_SIZE = 50
_ALWAYS = {"yes": True, "no": False, "judged": None}


def profile(visit: Visit) -> Page:
    view, memory = visit.view, visit.services.memory
    if not visit.services.app.search.indexed():
        return Page("indexing.html", {})
    wake, standing = visit.services.context.wake(history=False, preview=True), memory.about.standing()
    known = standing.rows(None if view.name == ALL else wake.project)
    if visit.searched:
        page = paged(_matching(visit, known), visit, _PAGE_SIZE)
    else:
        page = fetched(partial(memory.about.left_out, known, view.projects, _PAGE_SIZE), visit, _PAGE_SIZE)
    values = {
        "wake": wake,
        "coming": memory.agenda.coming(),
        "observations": visit.services.context.observations(),
        "removed": memory.outside.removed(),
        "returned": memory.outside.returned(),
        "loaded": [row for row in known if not row.why_not],
        "page": page,
        "standing": standing,
    }
    return Page("about.html", values)


def _matching(visit: Visit, known: list[Row]) -> list[Row]:
    """The facts that a recall finds, and the rows of the profile that have the words, such as the lines of a list."""
    memory, words = visit.services.memory, visit.searched.casefold().split()
    hits = memory.recall(visit.searched, _PAGE_SIZE, project=visit.view.project, sources=FACTS).hits
    found = memory.about.rows_for([hit.id for hit in hits], known)
    rows = [row for row in known if all(word in row.hit.text.casefold() for word in words)]
    rows += [row for row in found if not row.line or word_spans(row.hit.text, visit.searched)]
    return list({row.key: row for row in rows}.values())


def where(view: View, standing: Standing, row: Row) -> str:
    """A sentence on the conversations that start with this row, or on why none does."""

    def listed(projects: Sequence[str]) -> str:
        return named([f"in {view.labels[name]}" if name else "outside any project" for name in projects])

    loads_in = standing.loads_in.get(row.key, [])
    missing = [project for project in standing.profiles if project not in loads_in]
    if not loads_in:
        return f"Does not load. {row.why_not or ''}".strip()
    if not missing:
        return "Loads in every conversation."
    if row.hit.project or len(loads_in) <= len(missing):
        return f"Loads only {listed(loads_in)}. {row.why_not or ''}".strip()
    return f"Loads everywhere but {listed(missing)}. {row.why_not or ''}".strip()


def where_now(visit: Visit, keys: Sequence[str]) -> str:
    """As `where`, for the rows or entries that a form has just changed."""
    about = visit.services.memory.about
    standing = about.standing()
    rows = [row for row in standing.rows() if row.line and row.key in keys] + about.rows_for(keys, standing.rows())
    texts: dict[str, list[Hit]] = {}
    for row in rows:
        texts.setdefault(where(visit.view, standing, row), []).append(row.hit)
    return " ".join(sentence if len(texts) == 1 else f"{quoted(*own)}: {sentence}" for sentence, own in texts.items())


def dismiss(visit: Visit) -> Done:
    visit.services.context.dismiss_observations()
    return Done("Dismissed. The agent is no longer told of these either.")


def naming_losses(action: Callable[[Visit], Done], visit: Visit) -> Done:
    about = visit.services.memory.about
    before = about.standing()
    done = action(visit)
    lost = [row.hit for row in about.standing().lost_since(before) if quoted(row.hit) not in done.message]
    return replace(done, lost=lost)


def set_always(visit: Visit) -> Done:
    """One `always` is for all the rows. An Undo has one for each."""
    keys, words = visit.form.getlist("id"), visit.form.getlist("always")
    if not keys or len(words) not in (1, len(keys)) or not _ALWAYS.keys() >= set(words):
        raise InvalidArgument("The form does not say what to put in or take out. Tick at least one row.")
    for hit in visit.services.app.search.get_many(keys):
        current_entry(visit, hit.id)
    changed: list[Row] = []
    for word in dict.fromkeys(words):
        own = keys if len(words) == 1 else [key for key, given in zip(keys, words, strict=True) if given == word]
        changed += visit.services.memory.about.set_always(own, _ALWAYS[word])
    names = quoted(*(row.hit for row in changed))
    if "undo" in visit.form:
        return Done(f"Undone for {names}. {where_now(visit, keys)}", fresh=keys)
    message = f"Put in: {names}. {where_now(visit, keys)}" if words[0] == "yes" else f"Taken out: {names}."
    before = [word for row in changed for word, always in _ALWAYS.items() if always is row.always]
    return Done(message, {"do": "always", "id": [row.key for row in changed], "always": before, "undo": ""}, keys)
