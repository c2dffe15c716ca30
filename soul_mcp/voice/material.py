"""Gathering what a voice is shown. All of it is bounded and masked, so that it fits a small local model."""

from dataclasses import dataclass

from soul_mcp import limits
from soul_mcp.context.compose import Part, compose
from soul_mcp.context.journal import Molt
from soul_mcp.context.pieces import leading, one_line, shares
from soul_mcp.context.service import Context
from soul_mcp.exceptions import SoulError
from soul_mcp.memory.quoting import both_ends
from soul_mcp.memory.service import Memory
from soul_mcp.search import Hit
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import masked
from soul_mcp.voice.consultation import Given

_CONTEXT_CHARS = 13_000
_MEMORIES = 8
_NEWEST_MEMORIES = 3
# An open question matches nothing well, so this many of the best hits are sent even if they are weak.
_KEPT_IF_WEAK = 3
_MEMORY_CHARS = 4_400
_ACTIVITY_ROWS = 20
_ACTIVITY_ROW_CHARS = 240
_ACTIVITY_CHARS = 1_500
# For each of a past self's identity, Pad and summary.
_PAST_CHARS = 3_500
_TOPIC_CHARS = 2_000


@dataclass(frozen=True)
class Present:
    """The agent as its files show it now.

    `memories` are those found for `topic`; one that is also in the profile is given only there.
    `own_molt` is the last molt's path if the agent has not changed since. That molt is no past self.
    """

    given: list[Given]
    entries: dict[str, Hit]
    memories: list[Hit]
    topic: str
    own_molt: str | None

    @property
    def observations(self) -> list[str]:
        return [line for piece in self.of_kind("observations") for line in piece.text.splitlines()]

    def of_kind(self, *kinds: str) -> list[Given]:
        return [piece for piece in self.given if piece.kind in kinds]


def gather(home: Home, memory: Memory, context: Context, question: str | None) -> Present:
    """For a question, with the memories that bear on it. For a flow, with the newest and those on the Pad's topic."""
    parts = compose(home, _CONTEXT_CHARS, catalogues=False).parts
    given = [Given(part.kind, part.path, part.text + "…" * part.cut) for part in parts]
    own_molt = _molt_of_present_self(context, parts)
    if own_molt:
        given.append(Given("summary", own_molt.path, shortened(own_molt.summary)))

    activity = _recent_activity(home)
    pad = next((part.text for part in parts if part.kind == "pad"), "")
    topic = question or pad[:_TOPIC_CHARS].strip() or activity
    shown_whole = {part.path for part in parts if not part.cut} | {own_molt.path if own_molt else ""}
    found = memory.record.quotable(memory.recall(topic, _MEMORIES + 2).hits) if topic.strip() else []
    found = [hit for position, hit in enumerate(found) if not hit.weak or position < _KEPT_IF_WEAK]
    newest = memory.recent(_NEWEST_MEMORIES) if question is None else []
    memories = list({hit.id: hit for hit in (*newest, *found) if hit.path not in shown_whole}.values())[:_MEMORIES]

    profile = memory.profile().entries
    in_profile = {hit.id for hit in profile}
    given += [Given("profile", hit.path, masked(hit.text), hit.id) for hit in profile]
    given += _within_budget([hit for hit in memories if hit.id not in in_profile])
    given.append(Given("activity", "", activity))
    if noticed := "\n".join(map(str, context.observations())):
        given.append(Given("observations", "", noticed))
    entries = {hit.id: hit for hit in (*memories, *profile)}
    return Present(given, entries, memories, topic, own_molt.path if own_molt else None)


def shortened(text: str) -> str:
    """A past self's text. Its end is kept, since a summary ends with the next steps."""
    return both_ends(masked(both_ends(text, 8 * _PAST_CHARS)), _PAST_CHARS)


def _molt_of_present_self(context: Context, parts: list[Part]) -> Molt | None:
    """The last molt, if it has a Pad, and both that and its identity are still as they were."""
    try:
        molt = context.journal.last()
    except SoulError:
        return None
    if not molt or not molt.pad:
        return None
    for kind, then in (("identity", molt.identity), ("pad", molt.pad)):
        now = next((part for part in parts if part.kind == kind), None)
        if now and now.text != (then[: len(now.text)] if now.cut else then):
            return None
    return molt


def _within_budget(memories: list[Hit]) -> list[Given]:
    texts = [masked(hit.text) for hit in memories]
    room = shares([limits.size(text) for text in texts], _MEMORY_CHARS)
    return [
        Given("memory", hit.path, limits.clip(text, characters), hit.id)
        for hit, text, characters in zip(memories, texts, room, strict=True)
    ]


def _recent_activity(home: Home) -> str:
    newest_first = [
        one_line(f"{str(row.get('when'))[:16]} {row.get('action')}: {row.get('reasoning')}", _ACTIVITY_ROW_CHARS)
        for row in reversed(home.activity.rows(_ACTIVITY_ROWS))
    ]
    return "\n".join(reversed(leading(newest_first, _ACTIVITY_CHARS)))
