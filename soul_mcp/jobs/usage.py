"""The tokens that model calls took."""

from collections.abc import Iterable
from dataclasses import dataclass

from soul_mcp.providers.base import NoAnswer, Reply, token_count
from soul_mcp.store.state import Json


@dataclass(frozen=True)
class Usage:
    """A count is None if no provider reported it. `cached_tokens` are among the `input_tokens`."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None

    @classmethod
    def of(cls, outcome: Reply | Exception) -> "Usage":
        """What a call took. A failed call may have cost tokens too."""
        reply = outcome.reply if isinstance(outcome, NoAnswer) else outcome
        return cls(reply.input_tokens, reply.output_tokens, reply.cached_tokens) if isinstance(reply, Reply) else cls()

    @classmethod
    def from_row(cls, row: Json) -> "Usage":
        # Version 0.1.0 logged zeros where a provider reported nothing. No real call has no input.
        if not row.get("input_tokens"):
            return cls()
        return cls(*(token_count(row.get(name)) for name in ("input_tokens", "output_tokens", "cached_tokens")))

    @classmethod
    def total(cls, usages: Iterable["Usage"]) -> "Usage":
        usages = list(usages)
        return cls(
            _sum_known(usage.input_tokens for usage in usages),
            _sum_known(usage.output_tokens for usage in usages),
            _sum_known(usage.cached_tokens for usage in usages),
        )


def _sum_known(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
