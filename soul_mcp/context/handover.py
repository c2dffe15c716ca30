"""The one account of where the work stands: the last molt, or else how the last conversation ended."""

import contextlib
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import pairwise, takewhile

from soul_mcp.context.journal import Molt
from soul_mcp.exceptions import SoulError
from soul_mcp.memory.quoting import both_ends
from soul_mcp.memory.service import Memory
from soul_mcp.memory.turns import HOOK_SOURCES, conversation_of, is_prompt, words_of
from soul_mcp.search import FACTS, Hit, Search
from soul_mcp.store import sentences
from soul_mcp.store.secrets import masked

_LOOKED_AT_TURNS = 80
_LAST_REQUESTS = 3
# The last exchange of substance is looked for among this many turns of a conversation.
_LAST_TURNS = 10
_REQUEST_CHARS = 400
_ANSWER_CHARS = 1_200
# After "thanks" or "ok", a shorter answer than this is taken for a courtesy.
_COURTESY_CHARS = 80
# Where no turns are kept, facts are the only sign of later work. Those of the next few days only add to a molt.
_MOLT_HOLDS = timedelta(days=7)

OUTDATED_SUMMARY = "Memories were stored after this summary. Where they differ from it, they are right."


@dataclass(frozen=True)
class LastMolt:
    """`cut` says that the middle of the summary is left out. `outdated` says that memories were stored after it."""

    path: str
    when: datetime | None
    summary: str
    cut: bool = False
    outdated: bool = False


@dataclass(frozen=True)
class LastConversation:
    """`requests` are its last prompts, oldest first. `answer` is None if the last of them got none.

    A single request may be a passing one, so it comes with the end of the longer conversation `before` it.
    """

    via: str
    when: datetime
    requests: list[str]
    answer: str | None
    before: "LastConversation | None" = None


@dataclass(frozen=True)
class Handover:
    """It has a molt or a conversation, never both. `overtaken_molt` is the path of one that work has gone on from."""

    last_molt: LastMolt | None = None
    last_conversation: LastConversation | None = None
    overtaken_molt: str = ""


def handover(
    memory: Memory, search: Search, project: str, molt: Molt | None, own: str = "", cleared: str | None = None
) -> Handover:
    """The conversation `own` is never the last one. After /clear, only the `cleared` one can be.

    `cleared` is "" if the host does not say which that was.
    """
    turns: list[Hit] = []
    facts: list[Hit] = []
    # If the memory cannot be read, the wake names that already.
    with contextlib.suppress(SoulError):
        memory.record.expire()
        turns = search.recent((project,), _LOOKED_AT_TURNS, HOOK_SOURCES)
        facts = search.recent((project,), 1, FACTS)
    molted = molt.when if molt else None
    if molt and molted:
        # A turn's time has no seconds, so within the molt's own minute the order decides.
        minute = molted.replace(second=0, microsecond=0)
        turns = list(takewhile(lambda turn: turn.id != molt.after_turn and (turn.when or minute) >= minute, turns))
    if cleared:
        turns = [turn for turn in turns if turn.conversation == cleared]
    stored = [fact.when - molted for fact in facts if molted and fact.when]
    if molt and not any(map(_is_request, turns)) and all(after < _MOLT_HOLDS for after in stored):
        outdated = molted is not None and (
            memory.was_written_since(molted) or any(after > timedelta() for after in stored)
        )
        return Handover(LastMolt(molt.path, molted, _quotable_summary(memory, molt), outdated=outdated))
    conversation, others = None, [turn for turn in turns if cleared != "" and (not own or turn.conversation != own)]
    with contextlib.suppress(SoulError):
        conversation = _last_conversation(memory, search, others)
        requests = Counter(map(conversation_of, filter(_is_request, others)))
        if conversation and next(iter(requests.values())) == 1:
            longer = [turn for turn in others if requests[conversation_of(turn)] > 1]
            if before := _last_conversation(memory, search, longer):
                conversation = replace(conversation, before=replace(before, requests=before.requests[-1:]))
    return Handover(None, conversation, molt.path if molt else "")


def _quotable_summary(memory: Memory, molt: Molt) -> str:
    """The summary without the sentences that repeat a forgotten or replaced entry. Its file stays as it is."""
    summary = masked(molt.summary)
    # Each sentence is judged as a turn of the agent's would be.
    said = {
        span: Hit(id=f"sentence-{number}", text=f"Assistant: {summary[slice(*span)]}", when=molt.when, path=molt.path)
        for number, span in enumerate(sentences.spans(summary))
    }
    with contextlib.suppress(SoulError):
        quotable = {turn.id for turn in memory.record.quotable(list(said.values()))}
        if hidden := [span for span, turn in said.items() if turn.id not in quotable]:
            return sentences.without(summary, hidden).strip()
    return summary


def last_worked(search: Search, project: str) -> date | None:
    """The last day on which something was said, stored or summed up in a project."""
    newest = [*search.recent((project,), 1, (*HOOK_SOURCES, *FACTS)), *search.recent_molts(project, 1)]
    return max((hit.when.date() for hit in newest if hit.when), default=None)


def age_of(day: date) -> str:
    """A model cannot be trusted to work this out from a date."""
    days = (date.today() - day).days
    return "today" if days < 1 else "yesterday" if days == 1 else f"{days} days ago"


def dated(day: date) -> str:
    return f"{day}, {age_of(day)}"


def _last_conversation(memory: Memory, search: Search, turns: list[Hit]) -> LastConversation | None:
    """`turns` are newest first. A conversation of greetings alone is passed over."""
    newest = next(filter(_is_request, turns), None)
    # While a home is first being read, the newest turns in the index are not the last.
    if newest is None or not search.indexed():
        return None
    own = [turn for turn in turns if conversation_of(turn) == conversation_of(newest)]
    wanted = [turn.id for place, turn in enumerate(own) if place < _LAST_TURNS or _is_request(turn)]
    whole = search.get_many(wanted[: 2 * _LAST_TURNS])
    hidden = {turn.id for turn in whole} - {turn.id for turn in memory.record.quotable(whole)}
    # An answer goes with its request, or it would seem to answer the one before.
    hidden |= {turn.id for turn, before in pairwise(own) if before.id in hidden and words_of(turn, "Assistant")}
    own = [turn for turn in whole if turn.id not in hidden]
    own = own[next((place for place in range(len(own)) if _is_of_substance(own, place)), len(own)) :]
    if not own or not (last := own[0]).when:
        return None
    requests = [both_ends(words_of(turn, "User"), _REQUEST_CHARS) for turn in own if _is_request(turn)]
    answer = both_ends(words_of(last, "Assistant"), _ANSWER_CHARS)
    return LastConversation(last.via, last.when, requests[:_LAST_REQUESTS][::-1], answer or None)


def _is_request(turn: Hit) -> bool:
    """Whether the person said this, and it is more than "thanks" or "go on"."""
    return bool(words_of(turn, "User")) and is_prompt(turn)


def _is_of_substance(turns: list[Hit], place: int) -> bool:
    """False for a "thanks" and the short reply to one, though not for what follows a "yes" to a question."""
    turn, *earlier = turns[place : place + 3]
    if words_of(turn, "User"):
        return is_prompt(turn)
    # An answer whose prompt was forgotten or erased would pass for the answer to the prompt before.
    if not earlier or not words_of(earlier[0], "User"):
        return False
    return len(turn.text) > _COURTESY_CHARS or is_prompt(earlier[0]) or earlier[-1].text.endswith(("?", "？"))
