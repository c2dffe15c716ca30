"""Whether a turn is worth showing in a review, and how much of it a model needs."""

import re
from dataclasses import dataclass

from soul_mcp import limits
from soul_mcp.learning import evidence
from soul_mcp.learning.evidence import Voice
from soul_mcp.memory.quoting import both_ends
from soul_mcp.memory.turns import words_of
from soul_mcp.search import Hit, Search, is_steering, telling
from soul_mcp.store import sentences

QUESTION_MARKS = ("?", "？", "؟")
# The characters that a shown turn takes besides its texts: its id, its time and the names of its fields.
_TURN_FRAME_CHARS = 75
# A prompt up to the first length may only make sense as a reply. Up to the second, it is judged with its question.
_REPLY_CHARS, _BARE_REPLY_CHARS = 120, 40
_AFTER_CHARS = 200
_PROMPT_CHARS, _ANSWER_CHARS = 6_000, 1_200
TITLE_CHARS = 80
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
        return _TURN_FRAME_CHARS + limits.size(self.text + self.after + self.turn.title[:TITLE_CHARS])


def worth_showing(search: Search, turn: Hit, least: float) -> ShownTurn | None:
    """None for a prompt with less than this chance of telling something, and for an answer without a finding."""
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


def _ending(text: str, characters: int) -> str:
    return text if len(text) <= characters else "…" + text[-characters:]
