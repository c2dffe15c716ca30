"""What a page or a form is given, and what it answers with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from starlette.datastructures import ImmutableMultiDict

from soul_mcp import limits
from soul_mcp.app import App, Services
from soul_mcp.exceptions import InvalidArgument, NotFound, SoulError
from soul_mcp.memory.place import ALL_PROJECTS, SHARED_ONLY
from soul_mcp.store import layout
from soul_mcp.store.entries import Entry
from soul_mcp.store.projects import labels_of
from soul_mcp.wording import counted

T = TypeVar("T")

_QUOTED_CHARS = 60
_MOST_QUOTED = 3
_LAST_PAGE = 1_000_000
# No project has one of these names, since theirs end in six hex digits.
ALL = "all"
SHARED = "shared"


@dataclass(frozen=True)
class View:
    """What the menu at the top chooses: one project with the shared files, the shared files alone, or everything.

    `name` stands in the page's address. Outside a project, `services` are those of the shared files.
    """

    name: str
    services: Services

    @classmethod
    def named(cls, app: App, name: str) -> "View":
        if name in (ALL, SHARED):
            return cls(name, app.named(""))
        if name not in project_names(app):
            raise NotFound("This home has no such project. Choose one from the menu above.")
        return cls(name, app.named(name))

    @classmethod
    def at_start(cls, app: App) -> "View":
        return cls.named(app, app.services.home.project_name or ALL)

    @property
    def project(self) -> str:
        """What to give as `project` when asking memory for the entries of this view."""
        return {ALL: ALL_PROJECTS, SHARED: SHARED_ONLY}.get(self.name, self.name)

    @property
    def projects(self) -> tuple[str, ...] | None:
        """None stands for all."""
        return None if self.name == ALL else self.services.place.projects

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each view's and project's name as a person knows it. The shared files are the project named ""."""
        projects = labels_of(self.services.home.root, project_names(self.services.app))
        return {ALL: "All projects", SHARED: "Shared", "": "Shared", **projects}

    def sees(self, path: str) -> bool:
        return self.name == ALL or layout.split_project(path)[0] in ("", self.name)

    def each_project(self) -> list[Services]:
        """The services of the projects whose own journals and logs this view shows."""
        app = self.services.app
        return [self.services, *(map(app.named, project_names(app)) if self.name == ALL else ())]


def project_names(app: App) -> list[str]:
    """The project that the page was started in is among them, also before it has a folder."""
    home = app.services.home
    return sorted({*home.projects(), home.project_name} - {""})


@dataclass(frozen=True)
class Visit:
    """One request. `form` is empty unless a form was sent. `drafts` has the editor's unsaved texts, by path."""

    view: View
    page: str
    query: Mapping[str, str]
    form: ImmutableMultiDict[str, str]
    drafts: dict[str, str]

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
    The next page is `then`, or else the one that the form was on. `lost` has the rows that have left a profile.
    """

    message: str
    undo: Mapping[str, str | Sequence[str]] | None = None
    fresh: Sequence[str] = ()
    then: Link | None = None
    lost: Sequence[Entry] = ()


class Refusal(SoulError):
    """An error with a link to the page that helps."""

    def __init__(self, code: str, message: str, link_text: str, link: Link) -> None:
        super().__init__(message)
        self.code, self.link_text, self.link = code, link_text, link


def quoted(*entries: Entry) -> str:
    """How a notice names the memories that it is about."""
    texts = list(dict.fromkeys(entry.text for entry in entries))
    lines = [" ".join(text.split()).removesuffix(".") for text in texts[:_MOST_QUOTED]]
    starts = [f"“{line[:_QUOTED_CHARS]}{'…' if len(line) > _QUOTED_CHARS else ''}”" for line in lines]
    return ", ".join(starts) + (f" and {len(texts) - len(lines):,} more" if len(texts) > len(lines) else "")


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
    return fetched(lambda offset: (rows[offset : offset + size], len(rows)), visit, size)


def fetched(fetch: Callable[[int], tuple[Sequence[T], int]], visit: Visit, size: int) -> Paged[T]:
    """`fetch` gives the rows from an offset on, and how many there are on all pages.

    A page past the end gives the last one, as is needed after its only row has gone.
    """
    number = max(min(visit.page_number, _LAST_PAGE), 1)
    rows, total = fetch((number - 1) * size)
    if number > (last := max((total + size - 1) // size, 1)):
        number, rows = last, fetch((last - 1) * size)[0]
    return Paged(rows, number - 1 if number > 1 else None, number + 1 if number < last else None)
