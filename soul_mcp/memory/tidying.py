"""Entries that seem to repeat or contradict each other, and the ways to settle them."""

from collections.abc import Sequence
from itertools import combinations

from soul_mcp.memory.place import Place, covered_projects
from soul_mcp.memory.writing import Addition, Stored, Writing
from soul_mcp.search import Hit, Scope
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

    def mark_distinct(self, ids: Sequence[str]) -> None:
        """Note that these entries are all true, so that they are not shown as a group again."""
        self._place.writer.require_writable()
        hits = [self._place.entry(entry_id, "id").hit for entry_id in ids]
        self._verdicts.write({"groups": [*self._distinct(), _sorted_ids(hits)][-_MOST_VERDICTS:]})

    def keep_one(self, kept_id: str, other_ids: Sequence[str]) -> Stored:
        """Store the kept text anew in place of them all. Forgetting the new entry with `revert` undoes that."""
        kept = self._place.entry(kept_id, "id").hit
        replaces = list(dict.fromkeys([kept_id, *other_ids]))
        return self._writing.add(Addition(kept.text, tags=kept.tags, replaces=replaces, always=kept.always))

    def correct(self, entry_id: str, text: str, tags: Sequence[str]) -> Stored:
        """Replace an entry's words. It keeps its date, its project and its place in a conversation."""
        old = self._place.entry(entry_id, "id").hit
        addition = Addition(text, old.when, tags, [old.id], always=old.always, conversation=old.conversation)
        return self._writing.add(addition)

    def _distinct(self) -> list[list[str]]:
        groups = self._verdicts.read_or_empty().get("groups")
        return [list(map(str, ids)) for ids in groups if isinstance(ids, list)] if isinstance(groups, list) else []


def _sorted_ids(hits: Sequence[Hit]) -> list[str]:
    return sorted(hit.id for hit in hits)
