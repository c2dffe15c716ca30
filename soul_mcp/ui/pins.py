"""The pins, as a list to pick from."""

from soul_mcp.context.pins import Pin, list_pins
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.search import Problem
from soul_mcp.store import layout
from soul_mcp.store.pins import parse_pins, render_pins
from soul_mcp.store.privacy import Exclusions
from soul_mcp.ui.editor import path_of
from soul_mcp.ui.visits import Done, Page, Visit, paged

_PAGE_SIZE = 25


def choices(visit: Visit) -> Page:
    home, own_list = visit.services.home, path_of(visit, "pin")
    listed = list(list_pins(home))
    pins = [pin for pin in listed if isinstance(pin, Pin)]
    faults = [fault for fault in listed if isinstance(fault, Problem)]
    obstacle = visit.services.notes.why_not_writable(own_list)
    exclusions = Exclusions(home.root)
    page = paged(_unpinned_notes(visit, exclusions, pins), visit, _PAGE_SIZE)
    values = {
        "pins": pins,
        "faults": faults,
        "own_list": own_list,
        "obstacle": obstacle,
        # A list with a fault is mended as text. Writing it anew from here would drop the faulty part.
        "pickable": not obstacle and not any(fault.path == own_list for fault in faults),
        "page": page,
        # A note may be marked as private in its front matter, which is read only for the notes on this page.
        "notes": [(path, size) for path, size in page.rows if not exclusions.is_private(path)],
    }
    return Page("pins.html", values)


def pin(visit: Visit) -> Done:
    path = _change_list(visit, pinned=True)
    return Done("Pinned.", {"do": "unpin", "path": path})


def unpin(visit: Visit) -> Done:
    path = _change_list(visit, pinned=False)
    return Done("Unpinned.", {"do": "pin", "path": path})


def _change_list(visit: Visit, pinned: bool) -> str:
    """Add the form's path to the list as it is now, or take it out, and give that path."""
    path = visit.form.get("path", "")
    if not path.strip():
        raise InvalidArgument("Give the path of the file to pin.")
    notes, own_list = visit.services.notes, path_of(visit, "pin")
    text, version = notes.read(own_list)
    others = [other for other in parse_pins(text) if other != path]
    notes.write(own_list, render_pins([*others, path] if pinned else others), version)
    return path


def _unpinned_notes(visit: Visit, exclusions: Exclusions, pins: list[Pin]) -> list[tuple[str, int]]:
    """The path and size of each note that could be pinned, and whose path has the words searched for."""
    home = visit.services.home
    loaded = {layout.IDENTITY, path_of(visit, "pad")}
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
