"""What every provider is asked and answers."""

from dataclasses import dataclass
from typing import Literal

from soul_mcp.exceptions import SoulProviderError

Turn = tuple[Literal["user", "assistant"], str]


@dataclass(frozen=True)
class Prompt:
    """`system` is the stable prefix, which providers cache."""

    system: str
    turns: tuple[Turn, ...]


@dataclass(frozen=True)
class Reply:
    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    cut_off: bool = False
    refused: bool = False


class NoAnswer(SoulProviderError):
    """A reply that cost tokens and holds no answer."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message)
        self.reply = reply


def tokens(count: object) -> int:
    """Not every server counts them."""
    return count if isinstance(count, int) else 0
