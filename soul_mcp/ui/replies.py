"""What a page or a form answers with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from soul_mcp.exceptions import InvalidArgument

T = TypeVar("T")
Fields = Mapping[str, str]


@dataclass(frozen=True)
class Page:
    template: str
    values: dict[str, object]
    status: int = 200


@dataclass(frozen=True)
class Done:
    """A form's outcome: the name of its notice, the memory that it concerns, and the page to go to if not this."""

    did: str
    it: str = ""
    masked: int = 0
    page: str = ""
    query: Fields = field(default_factory=dict)


@dataclass(frozen=True)
class Paged(Generic[T]):
    rows: Sequence[T]
    number: int
    more: bool


def paged(rows: Sequence[T], query: Fields, size: int) -> Paged[T]:
    """A page past the end gives the last, as after its only row was restored."""
    try:
        number = int(query.get("page", "1"))
    except ValueError:
        raise InvalidArgument("page is not a number. Go back to the first page.") from None
    number = max(min(number, -(-len(rows) // size)), 1)
    return Paged(rows[(number - 1) * size : number * size], number, len(rows) > number * size)
