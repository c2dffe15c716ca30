"""A change, as a model proposes it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Change:
    """A fact with its evidence (`source` and `quote`), with the entries that it `replaces`, or with both."""

    text: str
    source: str | None = None
    quote: str | None = None
    replaces: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    shared: bool | None = None
    always: bool | None = None


MOST_CHANGES = 200
FACT_CHARS = 4_000
QUOTE_CHARS = 2_000
