"""Putting forgotten entries back where they stood."""

import contextlib
from collections.abc import Iterator
from functools import partial

from soul_mcp.exceptions import NotFound
from soul_mcp.memory.lineage import Lineage
from soul_mcp.memory.place import Place
from soul_mcp.memory.plans import Plan
from soul_mcp.store import blocks, layout
from soul_mcp.store.entry_files import Located
from soul_mcp.store.trash import Forgotten
from soul_mcp.store.writer import Writer, require_utf8


def put_back(place: Place, entry_id: str, alone: bool | None) -> Plan:
    writer = place.writer
    with place.locked_for(partial(_plan, place, entry_id, alone)) as plan:
        forgotten = writer.trash.forgotten()

        def change(path: str, data: bytes) -> bytes:
            require_utf8(writer.root / path, data)
            absent = {(gone.id, gone.path): gone for gone in forgotten}
            # Putting them back in the reverse order of their going gives the same bytes as before.
            for gone in reversed(plan.returning.get(path, [])):
                data = blocks.put(data, gone.id, gone.lines, _anchors(gone, absent))
                absent.pop((gone.id, gone.path), None)
            return plan.with_links(path, data)

        writer.change_all({path: partial(change, path) for path in plan.paths})
        # The entries are back. A copy that stays in the trash is not listed while they are.
        with contextlib.suppress(OSError):
            writer.trash.remove(gone for own in plan.returning.values() for gone in own)
    return plan


def _plan(place: Place, entry_id: str, alone: bool | None, paths: list[str]) -> Plan:
    writer, forgotten = place.writer, place.public_forgotten()
    named = next((gone for gone in forgotten if gone.id == entry_id), None)
    if not named:
        raise NotFound(f"No forgotten memory has the id {entry_id[:64]!r}. It is not forgotten, or was purged.")
    step = [gone for gone in forgotten if gone.step == named.step]
    if named.by_hand if alone is None else alone:
        within_step = Lineage(writer.entry_files, [], [Located(gone.path, gone.entry) for gone in step])
        wanted = within_step.with_older([within_step[named.entry.id]])
        step = [gone for gone in step if gone.entry.id in wanted]

    plan, present_paths = Plan([]), dict[str, str]()
    for gone in step:
        path = present_paths[gone.path] = present_paths.get(gone.path) or _present_path(writer, gone, paths)
        plan.returning.setdefault(path, []).append(gone)
        plan.copies.append(Located(path, gone.entry))
    plan.copies.sort(key=lambda copy: (layout.is_conflict_copy(copy.path), copy.entry.id != entry_id))
    lineage, returning_ids = Lineage(writer.entry_files, paths, plan.copies), {gone.id for gone in step}
    for copy in plan.copies:
        _link_rivals(plan, lineage, copy, returning_ids)
    return plan


def _present_path(writer: Writer, gone: Forgotten, paths: list[str]) -> str:
    """The file that an entry left, which is elsewhere if its project's folder was renamed since."""
    if writer.entry_files.exists(gone.path):
        return gone.path
    inside = layout.split_project(gone.path)[1]
    alike = [path for path in paths if layout.split_project(path)[1] == inside]
    neighbours = writer.entry_files.find({gone.after.rpartition(",")[2]}, alike)
    return neighbours[0].path if neighbours else gone.path


def _link_rivals(plan: Plan, lineage: Lineage, restored: Located, returning_ids: set[str]) -> None:
    """If what an entry replaced was corrected again meanwhile, let one of the two corrections replace the other."""
    own_versions = lineage.with_newer([restored])
    latest = next((entry for entry in own_versions.values() if lineage.is_latest(entry)), restored)
    no_rivals = own_versions.keys() | lineage.with_older([latest]).keys()
    for key, rival in lineage.with_newer(lineage.with_older(lineage.older(restored)).values()).items():
        # One batch of learning may split an entry into several facts.
        is_sibling = bool(rival.entry.batch) and rival.entry.batch == restored.entry.batch
        if key in no_rivals or key in returning_ids or is_sibling or not lineage.is_latest(rival):
            continue
        if rival.project in ("", latest.project):
            plan.link(lineage, latest, rival)
            plan.replaced.append(rival)
        elif not latest.project:
            # The project's own version goes on overriding the shared one.
            plan.link(lineage, rival, latest)


def _anchors(gone: Forgotten, absent: dict[tuple[str, str], Forgotten]) -> Iterator[str]:
    """The ids of the blocks that an entry followed, nearest first. For one that is absent too, what that followed."""
    passed = {gone.id}
    # The nearest is last, to be taken first.
    waiting = gone.after.split(",")[::-1]
    while waiting:
        if (anchor := waiting.pop()) not in passed:
            passed.add(anchor)
            if before := absent.get((anchor, gone.path)):
                waiting += before.after.split(",")[::-1]
            else:
                yield anchor
