"""The editor of the Identity, the Pad and the pin list."""

from soul_mcp.context.compose import self_paths
from soul_mcp.exceptions import Conflict, InvalidArgument, NotAllowed, NotFound
from soul_mcp.store import layout
from soul_mcp.ui.diffs import difference
from soul_mcp.ui.visits import Done, Link, Page, Visit, masked_note


def show(visit: Visit) -> Page | Link:
    """The text is read from the file, since the context may hold only its start."""
    kind = visit.query.get("file", "")
    path = path_of(visit, kind)
    if reason := visit.services.notes.why_not_writable(path):
        raise NotAllowed(reason)
    text, version = visit.services.notes.read(path)
    # After Back or a reload, a browser puts the earlier text into a page that it has fetched anew. So the version that
    # the text is based on stands in the address, which is restored with it, and is never taken from the file again.
    if not (based_on := visit.query.get("based_on")):
        return Link("edit", {"file": kind, "based_on": version})
    values = {"kind": kind, "path": path, "text": text, "version": based_on, "outdated": based_on != version}
    return Page("edit.html", values)


def save(visit: Visit) -> Done | Page:
    form, notes = visit.form, visit.services.notes
    kind = form.get("file", "")
    path = path_of(visit, kind)
    if "text" not in form or "\0" in form["text"]:
        raise InvalidArgument("The text is missing or holds a NUL character. Send plain text.")
    text, based_on = form["text"], form.get("version", "")
    if text == notes.read(path)[0]:
        return Done("Nothing was changed.", then=Link("context"))
    values: dict[str, object] = {"kind": kind, "path": path, "text": text, "version": based_on}
    try:
        saved = notes.write(path, text, based_on)
    except InvalidArgument as error:
        return Page("edit.html", values | {"refusal": str(error)}, 400)
    except Conflict:
        theirs, version = notes.read(path)
        if version == based_on:
            raise
        collision = {"version": version, "theirs": theirs, "difference": difference(theirs, text)}
        return Page("edit.html", values | collision, 409)
    message = f"Saved. The agent sees it when it next wakes.{masked_note(saved.secrets_masked)}"
    return Done(message, then=Link("context"))


def path_of(visit: Visit, kind: str) -> str:
    home = visit.services.home
    paths = self_paths(home) | {"pin": layout.in_project(home.project_name, layout.PINS)}
    if kind not in paths:
        raise NotFound("Only the Identity, the Pad and the pins are edited here. Choose one under Context.")
    return paths[kind]
