"""What every provider is asked and answers."""

from dataclasses import dataclass
from typing import Literal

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
