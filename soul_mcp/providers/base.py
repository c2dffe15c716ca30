"""What every provider is asked and answers."""

from dataclasses import dataclass
from typing import Any, Literal

from soul_mcp.exceptions import SoulProviderError

Turn = tuple[Literal["user", "assistant"], str]


@dataclass(frozen=True)
class Prompt:
    """`system` is the part that stays the same between calls, which providers cache.

    With `schema`, the reply is asked to be JSON of that shape. Not every endpoint can enforce that, so the caller
    must still check it. Each object in the schema must require all its properties and allow no others.
    """

    system: str
    turns: tuple[Turn, ...]
    schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class Reply:
    """A count is None if the provider did not report it. `cached_tokens` are among the `input_tokens`."""

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cut_off: bool = False
    refused: bool = False


class NoAnswer(SoulProviderError):
    """A reply that cost tokens and holds no answer."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message)
        self.reply = reply


class ErrorBody(Exception):
    """An error that a gateway sent in place of a reply, with the status 200."""


def require_no_error(response: object) -> None:
    if error := getattr(response, "error", None):
        raise ErrorBody(error.get("message", error) if isinstance(error, dict) else error)


def token_count(value: object) -> int | None:
    return value if isinstance(value, int) and value >= 0 else None
