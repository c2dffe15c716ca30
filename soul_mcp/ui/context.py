"""Context: what the agent wakes with, and the editor of its Identity, Pad and pins."""

from soul_mcp import limits
from soul_mcp.context.compose import compose, self_paths
from soul_mcp.context.render import render_wake
from soul_mcp.exceptions import Conflict, InvalidArgument, NotFound
from soul_mcp.store import layout
from soul_mcp.ui.diffs import difference
from soul_mcp.ui.places import Place
from soul_mcp.ui.replies import Done, Fields, Page


def overview(place: Place, _: Fields) -> Page:
    wake, parts = place.context.wake(), compose(place.home).parts
    costs: dict[str, int] = {}
    for part in parts:
        costs[part.kind] = costs.get(part.kind, 0) + part.size
    costs |= {key: limits.size(wake[key]) for key in ("last_molt", "recent", "notification") if wake.get(key)}
    values = {"wake": wake, "carried": parts, "costs": costs, "budget": limits.BODY_CHARS, "whole": render_wake(wake)}
    return Page("context.html", values)


def editor(place: Place, query: Fields) -> Page:
    """Always from the file: the context may hold only its start."""
    kind = query.get("file", "")
    path = _path(place, kind)
    text, version = place.notes.read(path)
    return Page("edit.html", {"kind": kind, "path": path, "text": text, "version": version})


def save(place: Place, form: Fields) -> Done | Page:
    kind = form.get("file", "")
    path = _path(place, kind)
    if "text" not in form or "\0" in form["text"]:
        raise InvalidArgument("The text is missing or holds a NUL character. Send plain text.")
    text = form["text"]
    if text == place.notes.read(path)[0]:
        return Done("unchanged", page="context")
    try:
        saved = place.notes.write(path, text, form.get("version"))
    except Conflict:
        theirs, version = place.notes.read(path)
        if version == form.get("version"):
            raise
        values = {"kind": kind, "path": path, "text": text, "version": version, "theirs": theirs}
        return Page("edit.html", {**values, "difference": difference(theirs, text)}, 409)
    return Done("saved", masked=saved.secrets_masked, page="context")


def _path(place: Place, kind: str) -> str:
    paths = self_paths(place.home) | {"pin": place.home.relative(place.home.workdir / layout.PINS)}
    if kind not in paths:
        raise NotFound("Only the Identity, the Pad and the pins are edited here. Choose one under Context.")
    return paths[kind]
