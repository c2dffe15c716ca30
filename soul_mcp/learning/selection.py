"""Choosing the turns of a review, and showing no more of them than a model needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from soul_mcp import limits
from soul_mcp.learning import evidence
from soul_mcp.memory.turns import conversation_of, words_of
from soul_mcp.search import Hit, Search, is_steering, telling

# How many turns are loaded from the index at a time.
_CHUNK = 400
# The characters that a shown turn takes besides its texts: its id, its time and the names of its fields.
_TURN_FRAME_CHARS = 75
# A prompt up to this long may only make sense as an answer to the assistant.
_REPLY_CHARS = 240
_AFTER_CHARS = 200
_SHOWN_TURN_CHARS = 6_000
_TITLE_CHARS = 80
# A short prompt on another day is news, like "I ran 5 km today". A long one is a template that is used again.
_TEMPLATE_CHARS = 400
_SENTENCES = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
QUESTION_MARKS = ("?", "？", "؟")


@dataclass(frozen=True)
class ShownTurn:
    """A prompt with its pastes shortened.

    `after` is the end of what the assistant had just said, if the prompt needs it. `conversation` describes the
    conversation, on the first turn that is shown of it.
    """

    turn: Hit
    text: str
    after: str = ""
    conversation: str = ""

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
        shown = _worth_showing(search, turns)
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


def _worth_showing(search: Search, turns: list[Hit]) -> dict[str, ShownTurn]:
    shown = {}
    for number, turn in enumerate(turns):
        pieces = evidence.split(words_of(turn, "User"))
        own_words = evidence.words_in(pieces, evidence.Voice.OWN, evidence.Voice.DOUBTFUL)
        steers = is_steering(own_words)
        before = turns[number - 1] if number else turn_before(search, turn)
        answer = words_of(before, "Assistant") if before else ""
        # A bare "yes" says something lasting only if the question did.
        if steers and telling.chance_of_settling(_last_question(answer), own_words) < telling.TELLS:
            continue
        shown[turn.id] = ShownTurn(
            turn, evidence.shown(pieces, _SHOWN_TURN_CHARS), question_answered(own_words, answer)
        )
    return shown


def turn_before(search: Search, turn: Hit) -> Hit | None:
    first = search.around(turn.id, 1, turn.project)[0]
    return None if first.id == turn.id else first


def question_answered(prompt: str, answer: str) -> str:
    """The assistant's last words, if the prompt answers its question or points back at what it offered."""
    if not answer or len(prompt) > _REPLY_CHARS or prompt.endswith(QUESTION_MARKS):
        return ""
    return _last_question(answer)


def _last_question(answer: str) -> str:
    sentences = _SENTENCES.split(answer[-2 * _AFTER_CHARS :])
    questions = [sentence for sentence in sentences if sentence.endswith(QUESTION_MARKS)]
    return _ending(questions[-1], _AFTER_CHARS) if questions else ""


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
