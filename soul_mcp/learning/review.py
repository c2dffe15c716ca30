"""What a model is given to review: turns with the memories that they touch, or groups of memories."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from soul_mcp import limits
from soul_mcp.learning import guidance
from soul_mcp.learning.selection import ShownTurn
from soul_mcp.memory.place import Place
from soul_mcp.search import Hit, Scope
from soul_mcp.store.entries import stable_id
from soul_mcp.store.state import Json

Source = Literal["conversations", "imports", "memories"]

FACT_SOURCES = ("memory", "learned")
_MEMORY_CHARS = 600
# The characters that a shown memory takes besides its text.
_MEMORY_FRAME_CHARS = 70
_HITS_PER_TURN = 3
_QUERY_CHARS = 1_000


@dataclass(frozen=True)
class ShownMemory:
    hit: Hit
    group: int | str | None = None
    by_person: bool = False

    @property
    def size(self) -> int:
        return _MEMORY_FRAME_CHARS + limits.size(self.text)

    @property
    def text(self) -> str:
        """In a group it is whole, since a model that merges a part of a memory would lose the rest."""
        return self.hit.text if self.group else limits.clip(self.hit.text, _MEMORY_CHARS)

    def row(self) -> Json:
        row: Json = {"id": self.hit.id, "text": self.text, "when": _time_of(self.hit)}
        if self.group:
            row |= {"group": self.group} | ({"by_person": True} if self.by_person else {})
        return row


@dataclass(frozen=True)
class Review:
    """One batch. `covered` names the turns or groups that applying it marks as reviewed.

    `batch` is None until the review is opened, and if nothing waits. `remaining` counts what waits after it.
    """

    source: Source
    project: str = ""
    turns: list[ShownTurn] = field(default_factory=list)
    memories: list[ShownMemory] = field(default_factory=list)
    covered: list[str] = field(default_factory=list)
    batch: str | None = None
    remaining: int = 0

    @property
    def guidance(self) -> str:
        return guidance.FOR_MEMORIES if self.source == "memories" else guidance.FOR_TURNS

    @property
    def size(self) -> int:
        return sum(turn.size for turn in self.turns) + sum(memory.size for memory in self.memories)

    def material(self) -> Json:
        """As any model reads it, be it the calling agent or the provider's."""
        turns = [
            {"id": shown.turn.id, "when": _time_of(shown.turn)}
            | {name: value for name in ("conversation", "after", "text") if (value := getattr(shown, name))}
            for shown in self.turns
        ]
        return {"project": self.project or None, "turns": turns, "memories": [memory.row() for memory in self.memories]}


def touched_memories(place: Place, turns: list[ShownTurn], characters: int) -> list[ShownMemory]:
    """The stored facts that these turns may repeat or change. Every turn's best hit comes before any second best."""
    scope = Scope(place.projects, sources=FACT_SOURCES)
    if not place.search.list(scope, 1, 0).entries:
        return []
    ranked = [
        (hit.weak, rank, -hit.relevance, hit)
        for shown in turns
        for rank, hit in enumerate(place.search.find(shown.text[:_QUERY_CHARS], scope, _HITS_PER_TURN).hits)
        if hit.kind == "entry" and not (hit.weak and rank)
    ]
    ranked.sort(key=lambda row: row[:-1])
    touched: dict[str, ShownMemory] = {}
    for *_, hit in ranked:
        memory = ShownMemory(hit)
        if hit.id not in touched and memory.size <= characters:
            touched[hit.id] = memory
            characters -= memory.size
    return list(touched.values())


def group_key(group: list[Hit]) -> str:
    """A group that gains or loses a member is a new group, and is reviewed again."""
    return stable_id(*sorted(hit.id for hit in group))


def of_groups(place: Place, groups: dict[int | str, list[Hit]], characters: int) -> Iterator[Review]:
    """Batches of one project's groups, each with its label. No memory is shown twice in a batch."""
    review = Review("memories", place.project)
    for label, group in groups.items():
        memories, room = [], characters
        for hit in place.search.get_many(dict.fromkeys(hit.id for hit in group), place.project):
            memory = ShownMemory(hit, label, place.written_by_person(hit))
            if memory.size <= room:
                memories.append(memory)
                room -= memory.size
        if len(memories) < 2:
            continue
        shown = {memory.hit.id for memory in review.memories}
        if review.size > room or any(memory.hit.id in shown for memory in memories):
            yield review
            review = Review("memories", place.project)
        review.memories.extend(memories)
        review.covered.append(group_key(group))
    if review.memories:
        yield review


def _time_of(hit: Hit) -> str | None:
    return hit.when.isoformat(timespec="minutes") if hit.when else None
