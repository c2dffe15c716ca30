"""Voice: each consultation beside what it drew on, and the journal."""

from soul_mcp.context.journal import Molt
from soul_mcp.exceptions import NotFound, SoulError
from soul_mcp.search import Hit
from soul_mcp.store.state import Json
from soul_mcp.ui.places import Place
from soul_mcp.ui.replies import Fields, Page, paged

_PAGE = 10


def consultations(place: Place, query: Fields) -> Page:
    rows = place.home.voice_log.rows()[::-1]
    page = paged(rows, query, _PAGE)
    shown = [
        {**row, "voices": [_voice(place, voice) for voice in _list(row, "voices") if isinstance(voice, dict)]}
        for row in page.rows
    ]
    spent = {
        key: sum(row[key] for row in rows if type(row.get(key)) is int) for key in ("input_tokens", "output_tokens")
    }
    return Page("voice.html", {"page": page, "rows": shown, "count": len(rows), "spent": spent})


def journal(place: Place, query: Fields) -> Page:
    page = paged(place.context.journal.paths(), query, _PAGE)
    return Page("journal.html", {"page": page, "molts": [_molt(place, path) for path in page.rows]})


def molt(place: Place, query: Fields) -> Page:
    if query.get("path") not in place.context.journal.paths():
        raise NotFound("This journal has no such entry. It may have been deleted; the journal lists the others.")
    return Page("molt.html", {"molt": place.context.journal.read(query["path"])})


def _list(row: Json, key: str) -> list[object]:
    value = row.get(key)
    return value if isinstance(value, list) else []


def _voice(place: Place, voice: Json) -> Json:
    past = voice.get("past_self")
    sources = [_source(place, str(source)) for source in _list(voice, "sources")]
    return {**voice, "sources": sources, "past_self": past and _molt(place, str(past))}


def _source(place: Place, entry_id: str) -> Hit | None:
    try:
        return place.memory.get(entry_id).hit
    except NotFound:
        return None


def _molt(place: Place, path: str) -> Molt:
    try:
        return place.context.journal.read(path)
    except SoulError as error:
        return Molt(path, None, f"This entry cannot be read. {error}")
