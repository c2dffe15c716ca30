"""What a page or a form is given, and what it answers with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from starlette.datastructures import ImmutableMultiDict

from soul_mcp import limits
from soul_mcp.app import Services
from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.ui.views import View
from soul_mcp.wording import counted

T = TypeVar("T")


@dataclass(frozen=True)
class Visit:
    """One request. `form` is empty unless a form was sent."""

    view: View
    page: str
    query: Mapping[str, str]
    form: ImmutableMultiDict[str, str]

    @property
    def services(self) -> Services:
        return self.view.services

    @property
    def searched(self) -> str:
        """What is typed in the search field. A space at its end shows that the last word is complete."""
        text = self.query.get("q", "").lstrip()
        limits.check("The search", len(text), limits.QUERY_CHARS)
        return text

    @property
    def page_number(self) -> int:
        try:
            return int(self.query.get("page", "1"))
        except ValueError:
            raise InvalidArgument("This address names no page of the list. Go back to its start.") from None


@dataclass(frozen=True)
class Page:
    template: str
    values: Mapping[str, object]
    status: int = 200


@dataclass(frozen=True)
class Link:
    """A page of the same view."""

    page: str
    query: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Done:
    """The outcome of a form, which the next page shows as a notice.

    `undo` holds the fields of a form that takes the change back, and `fresh` the ids of the entries to highlight.
    The next page is `then`, or else the one that the form was on.
    """

    message: str
    undo: Mapping[str, str | Sequence[str]] | None = None
    fresh: Sequence[str] = ()
    then: Link | None = None


class Refusal(SoulError):
    """An error with a link to the page that helps."""

    def __init__(self, code: str, message: str, link_text: str, link: Link) -> None:
        super().__init__(message)
        self.code, self.link_text, self.link = code, link_text, link


def masked_note(count: int) -> str:
    """A sentence to add to a notice, if credentials were masked."""
    return f" {counted(count, 'credential')} masked." if count else ""


@dataclass(frozen=True)
class Paged(Generic[T]):
    """One page of a list, with the numbers of the pages before and after it if there are any."""

    rows: Sequence[T]
    previous: int | None
    next: int | None


def paged(rows: Sequence[T], visit: Visit, size: int) -> Paged[T]:
    """A page past the end gives the last one, as is needed after its only row has gone."""
    last = max((len(rows) + size - 1) // size, 1)
    number = max(min(visit.page_number, last), 1)
    shown = rows[(number - 1) * size : number * size]
    return Paged(shown, number - 1 if number > 1 else None, number + 1 if number < last else None)
