"""Entries that seem to repeat or contradict each other, and the ways to settle them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from soul_mcp.memory.place import Place, covered_projects, require_one_fact
from soul_mcp.memory.writing import Addition, Stored, Writing
from soul_mcp.search import Hit, Scope
from soul_mcp.store import blocks
from soul_mcp.store.author import acting_as, current_author
from soul_mcp.store.entries import split_speaker
from soul_mcp.store.state import Document

# The oldest verdicts go beyond this many. By then their entries are no longer among those compared.
_MOST_VERDICTS = 1_000


class Tidying:
    def __init__(self, place: Place, writing: Writing) -> None:
        self._place, self._writing = place, writing
        self._verdicts = Document(place.writer, place.writer.root / ".state" / "distinct.json")

    def groups(self, limit: int = 20, project: str | None = None) -> list[list[Hit]]:
        """Groups of live entries, each newest first, apart from those that were marked as distinct."""
        distinct = self._distinct()
        scope = Scope(covered_projects(self._place, project))
        found = self._place.search.similar_groups(scope, limit + len(distinct))
        settled = {pair for ids in distinct for pair in combinations(ids, 2)}
        return [group for group in found if not settled >= set(combinations(_sorted_ids(group), 2))][:limit]

    def mark_distinct(self, ids: Sequence[str], undo: bool = False) -> None:
        """Note that these entries are all true, so that they are not shown as a group again."""
        self._place.writer.require_writable()
        group = _sorted_ids([self._place.entry(entry_id, "id").hit for entry_id in ids])
        others = [other for other in self._distinct() if other != group]
        self._verdicts.write({"groups": others if undo else [*others, group][-_MOST_VERDICTS:]})

    def keep_one(self, kept_id: str, other_ids: Sequence[str], undo: bool = False) -> None:
        """Let the kept entry replace the others. It stays as and where it is, so a project's holds only there."""
        kept = self._place.entry(kept_id, "id").hit
        others = [self._place.entry(other, "id").hit for other in other_ids if other != kept_id]
        for other in others:
            require_one_fact(other, "id")
        ids = [other.id for other in others]
        replaces = [old for old in kept.replaces if old not in ids] + ([] if undo else ids)
        link = partial(blocks.with_fields, entry_id=kept_id, fields={"replaces": ",".join(replaces) or None})
        self._place.writer.change_all({kept.path: link})
        self._place.log("memory keep")

    def correct(self, entry_id: str, text: str, tags: Sequence[str]) -> Stored:
        """Replace an entry's words. It keeps its date and its project, and a turn its place, speaker and host."""
        old, author = self._place.entry(entry_id, "id").hit, current_author()
        if old.conversation and (speaker := split_speaker(old.text)[0]):
            text = f"{speaker}: {text.removeprefix(f'{speaker}: ')}"
        addition = Addition(
            text, old.when, tags, [old.id], always=old.always, conversation=old.conversation, finding=old.finding
        )
        with acting_as(replace(author, via=old.via) if old.conversation else author):
            return self._writing.add(addition)

    def _distinct(self) -> list[list[str]]:
        groups = self._verdicts.read_or_empty().get("groups")
        return [list(map(str, ids)) for ids in groups if isinstance(ids, list)] if isinstance(groups, list) else []


def _sorted_ids(hits: Sequence[Hit]) -> list[str]:
    return sorted(hit.id for hit in hits)
