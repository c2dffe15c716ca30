"""Context: what the agent is given when it wakes, the editor of the Identity and the Pad, and the pins."""

from collections import Counter

from soul_mcp import limits
from soul_mcp.context.compose import self_paths
from soul_mcp.context.pins import Pin, list_pins, spelling_of
from soul_mcp.context.render import render_wake
from soul_mcp.exceptions import Conflict, InvalidArgument, NotAllowed, NotFound
from soul_mcp.search import Problem
from soul_mcp.store import layout
from soul_mcp.store.pins import parse_pins, render_pins
from soul_mcp.store.privacy import Exclusions
from soul_mcp.tools.context import wake_result
from soul_mcp.ui.diffs import difference
from soul_mcp.ui.visits import Done, Link, Page, Visit, masked_note, paged

_PAGE_SIZE = 25


def overview(visit: Visit) -> Page:
    services = visit.services
    wake = services.context.wake(preview=True)
    result = {"status": "ok", **wake_result(wake)}
    costs: Counter[str] = Counter()
    for part in wake.composition.parts:
        costs[part.kind] += limits.size(part.markdown)
    costs.update({name: limits.size(value) for name, value in result.items() if value and name != "context"})
    editable = {kind for kind, path in self_paths(services.home).items() if not services.notes.why_not_writable(path)}
    values = {"wake": wake, "costs": costs, "total": limits.size(result), "whole": render_wake(wake)}
    return Page("context.html", values | {"editable": editable})


def editor(visit: Visit) -> Page | Link:
    """The text is read from the file, since the context may hold only its start."""
    kind = visit.query.get("file", "")
    path = _path_of(visit, kind)
    if reason := visit.services.notes.why_not_writable(path):
        raise NotAllowed(reason)
    text, version = visit.services.notes.read(path)
    # After Back or a reload, a browser puts the earlier text into a page that it has fetched anew. So the version that
    # the text is based on stands in the address, which is restored with it, and is never taken from the file again.
    if not (based_on := visit.query.get("based_on")):
        return Link("edit", {"file": kind, "based_on": version})
    values = {"kind": kind, "path": path, "text": text, "version": based_on, "outdated": based_on != version}
    if (draft := visit.drafts.get(path, text)) == text:
        return Page("edit.html", values)
    collision = {"text": draft, "version": version, "theirs": text, "difference": difference(text, draft)}
    return Page("edit.html", values | collision, 409 if based_on != version else 200)


def save(visit: Visit) -> Done | Page | Link:
    form, notes = visit.form, visit.services.notes
    kind = form.get("file", "")
    path = _path_of(visit, kind)
    if "text" not in form or "\0" in form["text"]:
        raise InvalidArgument("The text is missing or holds a NUL character. Send plain text.")
    text, based_on = form["text"], form.get("version", "")
    if "reopen" not in form:
        try:
            secrets = notes.write(path, text, based_on).secrets_masked if text != notes.read(path)[0] else 0
        except InvalidArgument as error:
            values = {"kind": kind, "path": path, "text": text, "version": based_on, "refusal": str(error)}
            return Page("edit.html", values, 400)
        except Conflict:
            if notes.read(path)[1] == based_on:
                raise
        else:
            visit.drafts.pop(path, None)
            fate = "" if kind == "pin" else f" {_fate(visit, path)}"
            return Done(f"Saved {path}.{fate}{masked_note(secrets)}", then=Link("pins" if kind == "pin" else "context"))
    # The text waits here until it is saved or discarded, wherever the person goes meanwhile.
    visit.drafts[path] = text
    return Link("edit", {"file": kind, "based_on": based_on})


def discard(visit: Visit) -> Done | Link:
    path = _path_of(visit, visit.form.get("file", ""))
    visit.drafts.pop(path, None)
    if visit.form.get("text") == visit.services.notes.read(path)[0]:
        return Link("context")
    undo = {**visit.form, "do": "save", "reopen": ""}
    return Done(f"Your text for {path} was discarded.", undo, then=Link("context"))


def pins(visit: Visit) -> Page:
    home, own_list = visit.services.home, _path_of(visit, "pin")
    listed = list(list_pins(home))
    pinned = [pin for pin in listed if isinstance(pin, Pin)]
    faults = [fault for fault in listed if isinstance(fault, Problem)]
    obstacle = visit.services.notes.why_not_writable(own_list)
    exclusions = Exclusions(home.root)
    page = paged(_unpinned_notes(visit, exclusions, pinned), visit, _PAGE_SIZE)
    values = {
        "pins": pinned,
        "composition": visit.services.context.wake(preview=True).composition,
        "faults": faults,
        "own_list": own_list,
        "obstacle": obstacle,
        # A list with a fault is mended as text. Writing it anew from here would drop the faulty part.
        "pickable": not obstacle and not any(fault.path == own_list for fault in faults),
        "page": page,
        # A note may be marked as private in its front matter, which is read only for the notes on this page.
        "notes": [(path, size, spelling_of(home, path)) for path, size in page.rows if not exclusions.is_private(path)],
    }
    return Page("pins.html", values)


def pin(visit: Visit) -> Done:
    """Add the form's path to the list as it is now, or take it out."""
    path, is_pinning = visit.form.get("path", ""), visit.form["do"] == "pin"
    if not path.strip():
        raise InvalidArgument("Give the path of the file to pin.")
    notes, own_list = visit.services.notes, _path_of(visit, "pin")
    text, version = notes.read(own_list)
    others = [other for other in parse_pins(text) if other != path]
    notes.write(own_list, render_pins([*others, path] if is_pinning else others), version)
    if is_pinning:
        return Done(f"Pinned {path}. {_fate(visit, path)}", {"do": "unpin", "path": path})
    return Done(f"Unpinned {path}.", {"do": "pin", "path": path})


def _fate(visit: Visit, path: str) -> str:
    """What the next wake makes of a file."""
    composition = visit.services.context.wake(preview=True).composition
    problem = next((problem.message for problem in composition.problems if problem.path == path), "")
    if all(part.path != path for part in composition.parts):
        return f"The agent does not get it. {problem or 'It is empty, or loads under another name.'}"
    project = visit.services.home.project_name
    where = f" in {visit.view.labels[project]}" if project else ""
    if path == layout.PAD and visit.services.home.projects():
        where = " outside any project. Each project has a Pad of its own"
    return f"The agent gets it when it next wakes{'' if path == layout.IDENTITY else where}. {problem}".strip()


def _path_of(visit: Visit, kind: str) -> str:
    home = visit.services.home
    paths = self_paths(home) | {"pin": layout.in_project(home.project_name, layout.PINS)}
    if kind not in paths:
        raise NotFound("Only the Identity, the Pad and the pins are edited here. Choose one under Context.")
    return paths[kind]


def _unpinned_notes(visit: Visit, exclusions: Exclusions, pins: list[Pin]) -> list[tuple[str, int]]:
    """The path and size of each note that could be pinned, and whose path has the words searched for."""
    home = visit.services.home
    loaded = {layout.IDENTITY, _path_of(visit, "pad")}
    pinned_files = {pin.file for pin in pins}
    words = visit.searched.casefold().split()
    return sorted(
        (path, size)
        for path, (size, *_) in exclusions.walk("")
        if layout.split_project(path)[0] in ("", home.project_name)
        and not (layout.holds_entries(path) or layout.is_molt(path) or path in loaded)
        and home.root / path not in pinned_files
        and all(word in path.casefold() for word in words)
    )
