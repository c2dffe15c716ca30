"""Choosing the turns of a review, and showing no more of them than a model needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from soul_mcp import limits
from soul_mcp.learning import evidence
from soul_mcp.learning.evidence import Voice
from soul_mcp.memory.quoting import both_ends
from soul_mcp.memory.turns import conversation_of, words_of
from soul_mcp.search import Hit, Search, is_steering, telling
from soul_mcp.store import sentences

QUESTION_MARKS = ("?", "？", "؟")
# How many turns are loaded from the index at a time.
_CHUNK = 400
# The characters that a shown turn takes besides its texts: its id, its time and the names of its fields.
_TURN_FRAME_CHARS = 75
# A prompt up to the first length may only make sense as a reply. Up to the second, it is judged with its question.
_REPLY_CHARS, _BARE_REPLY_CHARS = 120, 40
_AFTER_CHARS = 200
_PROMPT_CHARS, _ANSWER_CHARS = 6_000, 1_200
_TITLE_CHARS = 80
# A short prompt on another day is news, like "I ran 5 km today". A long one is a template that is used again.
_TEMPLATE_CHARS = 400
# A reply with these words needs the choices that the assistant offered, and not only its question.
_CHOOSES = re.compile(r"\b(?:the (?:first|second|third|last|latter|former|other)|option \w|that one)\b", re.IGNORECASE)


@dataclass(frozen=True)
class ShownTurn:
    """A prompt with its pastes marked, or an answer that seems to hold a finding.

    `after` is what was said just before, if the turn needs it. `conversation` describes the conversation, on the first
    turn that is shown of it.
    """

    turn: Hit
    text: str
    after: str = ""
    conversation: str = ""

    @property
    def is_answer(self) -> bool:
        return bool(words_of(self.turn, "Assistant"))

    @property
    def size(self) -> int:
        return _TURN_FRAME_CHARS + limits.size(self.text + self.after + self.conversation)


@dataclass
class Selection:
    """The turns of one batch, all of one project. `covered` also names those that were not worth showing."""

    project: str
    shown: list[ShownTurn] = field(default_factory=list)
    covered: list[str] = field(default_factory=list)
    size: int = 0


def select(search: Search, project: str, ids: list[str], newest_first: bool, characters: int) -> Iterator[Selection]:
    """Divide the turns with these ids, which come newest first, into batches that show about `characters` each."""
    batch = Selection(project)
    for turns in _conversations(search, project, ids if newest_first else ids[::-1], newest_first):
        shown = worth_showing(search, turns, telling.MAY_TELL)
        size = sum(one.size for one in shown.values())
        # A conversation stays in one batch, unless that would leave the batch before it half empty.
        if batch.size + size > characters and batch.size > characters // 2:
            yield _described(batch)
            batch = Selection(project)
        batch.size += len(_description(turns[0])) if shown else 0
        for turn in turns:
            if one := shown.get(turn.id):
                if batch.shown and batch.size + one.size > characters:
                    yield _described(batch)
                    batch = Selection(project)
                _add(batch, one)
            batch.covered.append(turn.id)
    if batch.shown:
        yield _described(batch)


def worth_showing(search: Search, turns: list[Hit], least: float) -> dict[str, ShownTurn]:
    """By id, those of the turns that have at least this chance of telling something."""
    return {turn.id: shown for turn in turns if (shown := _shown(search, turn, least))}


def _shown(search: Search, turn: Hit, least: float) -> ShownTurn | None:
    if turn.unattended:
        return None
    if answer := words_of(turn, "Assistant"):
        if telling.chance_of_finding(answer) < telling.MAY_HOLD_FINDING:
            return None
        # The prompt has the symptom, by which the finding is to be recalled.
        symptom = evidence.shown(evidence.split(said_before(search, turn)), _AFTER_CHARS)
        return ShownTurn(turn, both_ends(answer, _ANSWER_CHARS), symptom)

    prompt = words_of(turn, "User")
    tells = turn.tells >= least and not is_steering(prompt)
    if not prompt or not (tells or len(prompt) <= _BARE_REPLY_CHARS):
        return None
    pieces = evidence.split(prompt)
    # The index judged the whole prompt, so it may have been a paste that seemed to tell something.
    if any(piece.voice is Voice.PASTED for piece in pieces):
        unfenced = evidence.words_in(pieces, Voice.OWN, Voice.DOUBTFUL)
        tells = tells and not is_steering(unfenced) and telling.chance(unfenced) >= least
    question = question_answered(prompt, said_before(search, turn)) if len(prompt) <= _REPLY_CHARS else ""
    # Most bare yeses settle nothing, so a doubt about one counts against it.
    least = telling.TELLS if is_steering(prompt) else least
    if tells or (question and telling.chance_of_settling(question, prompt) >= least):
        return ShownTurn(turn, evidence.shown(pieces, _PROMPT_CHARS), question)
    return None


def said_before(search: Search, turn: Hit) -> str:
    """What the other side said just before this turn."""
    before = search.around(turn.id, 1, turn.project)[0]
    return words_of(before, "Assistant" if words_of(turn, "User") else "User")


def question_answered(prompt: str, answer_before: str) -> str:
    """The assistant's last question, or the choices that it offered if the prompt picks one."""
    if prompt.endswith(QUESTION_MARKS):
        return ""
    if _CHOOSES.search(prompt):
        return _ending(answer_before, 2 * _AFTER_CHARS)
    questions = [one for one in sentences.split(answer_before[-2 * _AFTER_CHARS :]) if one.endswith(QUESTION_MARKS)]
    return _ending(questions[-1], _AFTER_CHARS) if questions else ""


def _described(batch: Selection) -> Selection:
    """Mark where each conversation starts. This comes last, since a first turn may have gone as a repeat."""
    previous = None
    for number, shown in enumerate(batch.shown):
        if (conversation := conversation_of(shown.turn)) != previous:
            batch.shown[number] = replace(shown, conversation=_description(shown.turn))
        previous = conversation
    return batch


def _conversations(search: Search, project: str, ids: list[str], newest_first: bool) -> Iterator[list[Hit]]:
    """The turns of each conversation, in the order in which they were said."""
    for start in range(0, len(ids), _CHUNK):
        grouped: dict[str, list[Hit]] = {}
        for turn in search.get_many(ids[start : start + _CHUNK], project):
            grouped.setdefault(conversation_of(turn), []).append(turn)
        yield from (turns[::-1] if newest_first else turns for turns in grouped.values())


def _ending(text: str, characters: int) -> str:
    return text if len(text) <= characters else "…" + text[-characters:]


def _add(batch: Selection, new: ShownTurn) -> None:
    """Of a prompt that is repeated, the later is shown, since what was said in between may have contradicted it."""
    for old in batch.shown:
        if _repeats(old, new):
            if old.turn.when and new.turn.when and old.turn.when > new.turn.when:
                return
            batch.shown.remove(old)
            batch.size -= old.size
            break
    batch.shown.append(new)
    batch.size += new.size


def _repeats(one: ShownTurn, other: ShownTurn) -> bool:
    if len(one.text) != len(other.text) or one.text.casefold() != other.text.casefold() or one.after != other.after:
        return False
    first_day, second_day = (shown.turn.when and shown.turn.when.date() for shown in (one, other))
    return first_day == second_day or len(one.text) > _TEMPLATE_CHARS


def _description(turn: Hit) -> str:
    """The weekday lets a model turn "next Friday" into a date."""
    weekday = f"{turn.when:%A}" if turn.when else ""
    return ", ".join(filter(None, (weekday, limits.clip(turn.title, _TITLE_CHARS))))
