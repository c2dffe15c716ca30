"""History: changed files and forgotten memories, newest first, each with its way back."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

from soul_mcp.exceptions import Conflict, NotFound, SoulError
from soul_mcp.store import disk, layout
from soul_mcp.store.dates import parse_time
from soul_mcp.store.history import Version, version_of
from soul_mcp.store.pins import parse_pins
from soul_mcp.store.privacy import Exclusions
from soul_mcp.store.text import decode
from soul_mcp.store.trash import Forgotten
from soul_mcp.ui.diffs import COMPARED_CHARS, Difference, difference
from soul_mcp.ui.visits import Done, Link, Page, Refusal, Visit, paged
from soul_mcp.wording import named

_PAGE_SIZE = 15
_NOT_KEPT = "That text is no longer kept. History lists those that are."
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class _FileChange:
    """`verb` says what happened to the file, and `fault` why that cannot be shown.

    `current` is the file's version now if this is its latest change. Restoring then drops no later edit.
    """

    saved: Version
    verb: str = "changed"
    difference: Difference | None = None
    fault: str = ""
    restorable: bool = False
    current: str = ""


def changes(visit: Visit) -> Page:
    history = visit.services.home.writer.history
    versions = [saved for path in _paths_with_history(visit) for saved in history.changes(path)]
    gone = [entry for entry in visit.services.memory.forgetting.forgotten() if visit.view.sees(entry.path)]
    files = sorted({*(saved.path for saved in versions), *(entry.path for entry in gone)})
    if chosen := visit.query.get("file"):
        versions = [saved for saved in versions if saved.path == chosen]
        gone = [entry for entry in gone if entry.path == chosen]
    # An event is an earlier version of a file, or the memories that were forgotten in one step.
    events: list[tuple[datetime, Version | list[Forgotten]]] = [(saved.when, saved) for saved in versions]
    for _, entries in groupby(sorted(gone, key=lambda one: one.step), lambda one: one.step):
        step = list(entries)
        events.append((parse_time(step[0].when) or _LONG_AGO, step))
    page = paged([event for _, event in sorted(events, key=lambda event: event[0], reverse=True)], visit, _PAGE_SIZE)
    rows = [_file_change(visit, row, versions) if isinstance(row, Version) else {"step": row} for row in page.rows]
    return Page("history.html", {"page": page, "rows": rows, "files": files})


def version(visit: Visit) -> Page:
    """An earlier text, with what restoring it would do to the file as it is now."""
    path, history = visit.query.get("path", ""), visit.services.home.writer.history
    versions = history.changes(path) if path in _paths_with_history(visit) else []
    alike = [
        at for at, saved in enumerate(versions) if saved.version == visit.query.get("version") and not saved.missing
    ]
    if not alike:
        raise NotFound(_NOT_KEPT)
    # A file can have had the same text several times.
    position = next((at for at in alike if versions[at].when.isoformat() == visit.query.get("until")), alike[0])
    saved, now = versions[position], history.current(path) or b""
    text = decode(saved.read(), path)
    values: dict[str, object] = {"saved": saved, "text": text, "later_changes": position}
    if not visit.services.notes.why_not_writable(path):
        values |= {"current": version_of(now), "difference": difference(decode(now, path), text)}
    return Page("version.html", values)


def revert(visit: Visit) -> Done:
    path, wanted = visit.form.get("path", ""), visit.form.get("version", "")
    try:
        visit.services.notes.restore(path, wanted, visit.form.get("current", ""))
    except Conflict:
        message = "Nothing was restored, because the file has changed since this page was opened."
        preview = Link("version", {"path": path, "version": wanted})
        raise Refusal(Conflict.code, message, "See what restoring would change", preview) from None
    except NotFound:
        raise NotFound(_NOT_KEPT) from None
    then = None if visit.page == "history" else Link("history")
    return Done(f"Restored {path}. History keeps what it replaced.", then=then)


def _paths_with_history(visit: Visit) -> list[str]:
    home = visit.services.home
    exclusions = Exclusions(home.root)
    return [path for path in home.writer.history.paths() if visit.view.sees(path) and not exclusions.is_private(path)]


def _file_change(visit: Visit, saved: Version, versions: list[Version]) -> _FileChange:
    own = [other for other in versions if other.path == saved.path]
    restorable = not saved.missing and not visit.services.notes.why_not_writable(saved.path)
    try:
        # A large MEMORY.md would be read twice for each row, only to be found too long.
        if disk.size_in(disk.signature_of(visit.services.home.root / saved.path)) > COMPARED_CHARS:
            return _FileChange(saved, restorable=restorable)
        before, after = b"" if saved.missing else saved.read(), saved.read_next()
        texts = decode(before, saved.path), decode(after or b"", saved.path)
    except SoulError as error:
        return _FileChange(saved, fault=str(error))
    verb = "deleted" if after is None else "changed"
    if after is not None and saved.missing:
        was_there = any(other.version == version_of(after) for other in own if other.when < saved.when)
        verb = "restored" if was_there else "created"
    if layout.split_project(saved.path)[1] == layout.PINS:
        verb = _pin_change(*texts) or verb
    current = version_of(after or b"") if saved is own[0] else ""
    return _FileChange(saved, verb, difference(*texts), "", restorable, current)


def _pin_change(before: str, after: str) -> str:
    try:
        old, new = set(parse_pins(before)), set(parse_pins(after))
    except SoulError:
        return ""
    changed = {"pinned": new - old, "unpinned": old - new}
    return "; ".join(f"{verb} {named(sorted(paths))}" for verb, paths in changed.items() if paths)
