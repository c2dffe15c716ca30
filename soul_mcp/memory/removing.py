"""Taking entries out of their files, with the older versions that would otherwise count again."""

from functools import partial

from soul_mcp.memory.lineage import Lineage, has_ended, hides
from soul_mcp.memory.place import Place, hit_of, require_one_fact
from soul_mcp.memory.plans import Plan
from soul_mcp.store.entry_files import Located
from soul_mcp.store.removal import Removal


def take_out(place: Place, ids: list[str], revert: bool = False, erasing: bool = False) -> Plan:
    """With `revert`, the older versions stay. Only `erasing` reaches private files and hand-written lists."""
    writer = place.writer

    def make_plan(public_paths: list[str]) -> Plan:
        paths = writer.entry_files.paths() if erasing else public_paths
        named = place.located(ids, paths, "id")
        for copy in () if erasing else named:
            require_one_fact(hit_of(copy), "id")
        return _plan(Lineage(writer.entry_files, paths, named), named, revert)

    with place.locked_for(make_plan) as plan, Removal(writer) as removal:

        def change(path: str, data: bytes) -> bytes:
            leaving = [copy.entry.id for copy in plan.copies if copy.path == path]
            return plan.with_links(path, removal.take(path, data, leaving))

        writer.change_all({path: partial(change, path) for path in plan.paths})
    return plan


def _plan(lineage: Lineage, named: list[Located], revert: bool) -> Plan:
    going = lineage.with_older(named, lambda newer, older: not revert and has_ended(newer, older))
    plan = Plan([copy for entry_id in going for copy in lineage.copies[entry_id]])
    for entry in going.values():
        for old in (old for old in lineage.older(entry) if old.entry.id not in going):
            # Later versions of the entry take over what it replaced, unless that would hide it in further projects.
            later = (new for key, new in lineage.with_newer([entry]).items() if key not in going)
            taking_over = [new for new in later if new.project == entry.project or hides(entry, old)]
            for new in taking_over:
                plan.link(lineage, new, old)
            replacing = [*taking_over, *(new for new in lineage.newer(old) if new.entry.id not in going)]
            if not any(new.project in ("", entry.project or old.project) for new in replacing):
                plan.revived.append(old)
    return plan
