"""Entries that seem to repeat or contradict each other, and the ways to settle them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from soul_mcp.memory.place import Place, covered_projects, require_one_fact
from soul_mcp.memory.writing import Addition, Stored, Writing
from soul_mcp.search import Hit, Similar
from soul_mcp.store.author import acting_as, current_author
from soul_mcp.store.entries import split_speaker
from soul_mcp.store.state import Document

# The oldest verdicts go beyond this many.
_MOST_VERDICTS = 1_000
_MOST_PAIRS, _GROUP_SIZE = 200, 6
# The chance from which a contradiction is worth telling of unasked.
_SURE = 0.8


class Tidying:
    def __init__(self, place: Place, writing: Writing) -> None:
        self._place, self._writing = place, writing
        self._verdicts = Document(place.writer, place.writer.root / ".state" / "distinct.json")

    def groups(self, limit: int = 20, project: str | None = None) -> list[list[Hit]]:
        """Groups of live facts that seem to repeat or contradict each other, each newest first."""
        groups: list[dict[str, Hit]] = []
        for pair in self._pairs(covered_projects(self._place, project)):
            hits = {hit.id: hit for hit in (pair.newer, pair.older)}
            group = next((group for group in groups if group.keys() & hits), None)
            if group is None:
                groups.append(hits)
            # Two projects may each have their own answer.
            elif len(group) < _GROUP_SIZE and len({hit.project for hit in (group | hits).values()} - {""}) <= 1:
                group |= {key: hit for key, hit in hits.items() if not any(key in other for other in groups)}
        return [sorted(group.values(), key=_time_of, reverse=True) for group in groups[:limit]]

    def contradictions(self) -> list[Similar]:
        """The pairs of facts that are both live here, though the newer very likely outdates the older. Newest first."""
        return self._pairs(self._place.projects, outdating=_SURE)

    def settled(self) -> set[frozenset[str]]:
        """The pairs of ids that were marked as both true."""
        return {frozenset(pair) for ids in self._distinct() for pair in combinations(ids, 2)}

    def _pairs(self, projects: tuple[str, ...] | None, outdating: float | None = None) -> list[Similar]:
        """Those that are not settled. What is done or has expired is known to be past."""
        settled = self.settled()
        return [
            pair
            for pair in self._place.search.similar_pairs(projects, _MOST_PAIRS + len(settled), outdating)
            if {pair.older.id, pair.newer.id} not in settled and not (pair.older.done or pair.older.is_expired)
        ]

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
        self._place.set_fields({kept: {"replaces": ",".join(replaces) or None}}, "memory keep")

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


def _time_of(hit: Hit) -> float:
    return hit.when.timestamp() if hit.when else 0


def _sorted_ids(hits: Sequence[Hit]) -> list[str]:
    return sorted(hit.id for hit in hits)
