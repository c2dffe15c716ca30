"""The turns of a conversation, whether recorded, captured or imported."""

from typing import Literal

from soul_mcp.search import Hit, is_steering
from soul_mcp.store.entries import split_speaker

Speaker = Literal["User", "Assistant"]

# The kinds of entry, as `Scope.sources` names them, that the hook writes.
HOOK_SOURCES = ("record", "capture")


def words_of(turn: Hit, speaker: Speaker) -> str:
    """The turn without its speaker's name. It is empty if someone else spoke."""
    said_by, words = split_speaker(turn.text)
    return words if said_by == speaker else ""


def is_prompt(turn: Hit) -> bool:
    """Whether the person said this, and it is more than steering such as "go on"."""
    return not is_steering(words_of(turn, "User"))


def conversation_of(turn: Hit) -> str:
    """A key that the turns of one conversation share. Turns stored by version 0.1.0 have only their tags and day."""
    return turn.conversation or f"{turn.project} {turn.tags} {turn.when and turn.when.date()}"
