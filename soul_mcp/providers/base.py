"""What every provider is asked and answers."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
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
class Usage:
    """A count is None if no provider reported it. `cached_tokens` are among the `input_tokens`."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Usage":
        # Version 0.1.0 logged zeros where a provider reported nothing. No real call has no input.
        return cls(*(token_count(row.get(field.name)) for field in fields(cls))) if row.get("input_tokens") else cls()

    @classmethod
    def total(cls, usages: Iterable["Usage"]) -> "Usage":
        known = [[count for count in column if count is not None] for column in zip(*map(astuple, usages), strict=True)]
        return cls(*(sum(counts) if counts else None for counts in known))


@dataclass(frozen=True)
class Reply:
    text: str
    usage: Usage = Usage()
    cut_off: bool = False
    refused: bool = False


class NoAnswer(SoulProviderError):
    """A reply that cost tokens and holds no answer."""

    def __init__(self, message: str, usage: Usage) -> None:
        super().__init__(message)
        self.usage = usage


def usage_of(outcome: Reply | Exception) -> Usage:
    """What a call took, whether or not it failed."""
    return outcome.usage if isinstance(outcome, Reply | NoAnswer) else Usage()


class ErrorBody(Exception):
    """An error that a gateway sent in place of a reply, with the status 200."""


def require_no_error(response: object) -> None:
    if error := getattr(response, "error", None):
        raise ErrorBody(error.get("message", error) if isinstance(error, dict) else error)


def token_count(value: object) -> int | None:
    return value if isinstance(value, int) and value >= 0 else None
