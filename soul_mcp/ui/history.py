"""History: changed files and forgotten memories, newest first, each with its way back."""

from dataclasses import dataclass
from datetime import UTC, datetime

from soul_mcp import limits
from soul_mcp.exceptions import NotFound, SoulError
from soul_mcp.store import entries, layout
from soul_mcp.store.history import Forgotten, Version
from soul_mcp.store.log import parse_time
from soul_mcp.store.text import decode, read_bytes
from soul_mcp.ui.diffs import difference
from soul_mcp.ui.places import Place
from soul_mcp.ui.replies import Done, Fields, Page, paged

_PAGE = 15
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class _Edit:
    """From `saved` to `following`, or to the file as it is now."""

    saved: Version
    following: Version | None


def changes(place: Place, query: Fields) -> Page:
    events: list[_Edit | Forgotten] = [*_forgotten(place)]
    newer: dict[str, Version] = {}
    for saved in place.home.writer.history.versions():
        if place.sees(saved.path):
            events.append(_Edit(saved, newer.get(saved.path)))
            newer[saved.path] = saved
    events.sort(key=lambda event: _when(event) or _LONG_AGO, reverse=True)
    return _listing("history.html", place, events, query)


def forgotten(place: Place, query: Fields) -> Page:
    return _listing("forgotten.html", place, [*_forgotten(place)], query)


def version(place: Place, query: Fields) -> Page:
    for saved in place.notes.history(query.get("path", "")):
        if saved.version == query.get("version"):
            return Page("version.html", {"saved": saved, "text": decode(saved.read(), saved.path)})
    raise NotFound("That version is not kept. History lists those that are.")


def revert(place: Place, form: Fields) -> Done:
    place.notes.restore(form.get("path", ""), form.get("version", ""))
    return Done("reverted", page="history")


def _forgotten(place: Place) -> list[Forgotten]:
    return [gone for gone in place.home.writer.history.all_forgotten() if place.sees(gone.path)]


def _when(event: _Edit | Forgotten) -> datetime | None:
    return event.saved.when.astimezone() if isinstance(event, _Edit) else parse_time(event.when)


def _listing(template: str, place: Place, events: list[_Edit | Forgotten], query: Fields) -> Page:
    page = paged(events, query, _PAGE)
    return Page(template, {"page": page, "rows": [{"when": _when(row), **_row(place, row)} for row in page.rows]})


def _row(place: Place, event: _Edit | Forgotten) -> dict[str, object]:
    if isinstance(event, Forgotten):
        text = "\n".join(entry.text for entry in entries.parse(event.block.encode()))
        return {"id": event.id, "path": event.path, "text": text, "difference": difference(text, "")}
    saved = event.saved
    row: dict[str, object] = {"path": saved.path, "version": saved.version}
    try:
        following = event.following.file if event.following else layout.confine(place.home.root, saved.path)
        before, after = (read_bytes(file) for file in (saved.file, following))
        if max(len(before or b""), len(after or b"")) > 2 * limits.MIB:
            return row | {"problem": "This file is too long to compare here."}
        texts = (decode(data or b"", saved.path) for data in (before, after))
        return row | {"difference": difference(*texts), "deleted": after is None}
    except SoulError as error:
        return row | {"problem": str(error)}
