"""One entry with its neighbours and replacements."""

from sqlite3 import Connection

from soul_mcp.exceptions import NotFound
from soul_mcp.search.index import conversations, lookup
from soul_mcp.search.results import SOURCES, Detail, Hit


def head_of(db: Connection, entry_id: str, project: str) -> int:
    if heads := lookup.heads_of(db, entry_id, project):
        return heads[0]
    raise NotFound(f"No memory has the id {entry_id[:64]!r}. Use recall to find its id.")


def detail_of(db: Connection, entry_id: str, project: str) -> Detail:
    head = head_of(db, entry_id, project)
    (hit,) = lookup.hits(db, [head], whole=True)
    before, after = conversations.neighbours(db, head, 1) or _neighbours_in_time(db, head, hit, project)
    replacements = lookup.hits(db, lookup.replacements(db, entry_id))
    # What a project puts in the place of a shared entry counts only in that project.
    counting = (newer.id for newer in replacements if hit.project or newer.project in ("", project))
    return Detail(
        hit=hit,
        before=next(iter(lookup.hits(db, before)), None),
        after=next(iter(lookup.hits(db, after)), None),
        replaces=lookup.hits(db, lookup.preferred_heads(db, [old for old in hit.replaces if old != hit.id], project)),
        replacements=replacements,
        replaced_by=next(counting, None),
    )


def _neighbours_in_time(db: Connection, head: int, hit: Hit, project: str) -> tuple[list[int], list[int]]:
    """The nearest entry before and after, among those that are no turn of a conversation."""
    if not hit.when:
        return [], []
    projects, sources = ("", hit.project or project), range(len(SOURCES))
    before = lookup.timeline(db, projects, sources, 1, head, with_turns=False)
    return before, lookup.timeline(db, projects, sources, 1, head, forwards=True, with_turns=False)
