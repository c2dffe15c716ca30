"""Voice: each consultation beside what its voices were given, and the journal."""

from pathlib import PurePosixPath

from soul_mcp.context.journal import Molt
from soul_mcp.exceptions import NotFound, SoulError
from soul_mcp.providers.base import Usage
from soul_mcp.ui.visits import Page, Visit, paged
from soul_mcp.voice.consultation import read_log

_PAGE_SIZE = 10


def consultations(visit: Visit) -> Page:
    homes = [services.home for services in visit.view.each_project()]
    found = [(home.project_name, consultation) for home in homes for consultation in read_log(home)]
    found.sort(key=lambda pair: pair[1].when, reverse=True)
    spent = Usage.total(consultation.usage for _, consultation in found)
    some_unknown = any(voice.text and voice.usage.input_tokens is None for _, one in found for voice in one.voices)
    page = paged(found, visit, _PAGE_SIZE)
    past_selves = {voice.past_self for _, one in page.rows for voice in one.voices if voice.past_self}
    values = {
        "page": page,
        "count": len(found),
        # The log keeps only its newest part, so the sums start with its oldest consultation.
        "since": found[-1][1].when if found else None,
        "spent": spent,
        "at_least": some_unknown,
        "molt_times": {path: _molt_or_its_fault(visit, path).when for path in past_selves},
    }
    return Page("voice.html", values)


def journal(visit: Visit) -> Page:
    page = paged(_journal_paths(visit), visit, _PAGE_SIZE)
    return Page("journal.html", {"page": page, "molts": [_molt_or_its_fault(visit, path) for path in page.rows]})


def molt(visit: Visit) -> Page:
    if visit.query.get("path") not in _journal_paths(visit):
        raise NotFound("This journal has no such entry. It may have been deleted; the journal lists the others.")
    return Page("molt.html", {"molt": visit.services.context.journal.read(visit.query["path"])})


def _journal_paths(visit: Visit) -> list[str]:
    """Newest first. A molt's file is named by its time."""
    paths = [path for services in visit.view.each_project() for path in services.context.journal.paths()]
    return sorted(paths, key=lambda path: PurePosixPath(path).name, reverse=True)


def _molt_or_its_fault(visit: Visit, path: str) -> Molt:
    try:
        return visit.services.context.journal.read(path)
    except SoulError as error:
        return Molt(path, None, f"This entry cannot be read. {error}")
