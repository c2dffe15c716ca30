"""What a search asks and answers."""

from dataclasses import dataclass, field, fields
from datetime import date, datetime
from pathlib import Path
from typing import Literal

from soul_mcp.store import layout
from soul_mcp.store.entries import AGENT_MEMORY, Entry
from soul_mcp.store.secrets import masked

Mode = Literal["hybrid", "lexical"]
Kind = Literal["entry", "note", "journal"]

# How an entry came into the home. "memory" is one that was remembered or written by hand.
SOURCES = ("memory", "import", "record", "capture", "learned")
# The sources of what can repeat or contradict another entry. Turns of talk cannot.
FACTS = ("memory", "learned")
# Recorded turns are found for this many days.
RECORD_DAYS = 30


def is_fact(entry: Entry, path: str) -> bool:
    """Whether an entry was written down on purpose. Turns were not, and of imports only an agent's own memory."""
    return not (entry.origin or layout.is_expiring(path) or (layout.is_import(path) and AGENT_MEMORY not in entry.tags))


@dataclass(frozen=True)
class Scope:
    """Where to look. `projects` None means all, and the shared files are the project named "".

    A filter that is left empty lets everything through.
    """

    projects: tuple[str, ...] | None = None
    since: datetime | None = None
    until: datetime | None = None
    # Every one must match. A tag also matches the tags nested in it, as `project` does `project/active`.
    tags: tuple[str, ...] = ()
    journal_only: bool = False
    # True takes only the entries that belong in the profile, marked or judged so. False takes only the others.
    always: bool | None = None
    via: str = ""
    # Any of `SOURCES`. Notes have no source, so naming one leaves them out.
    sources: tuple[str, ...] = ()
    # Only entries that name a conversation or open with who speaks.
    only_turns: bool = False
    # Only turns of the person's with at least this chance of telling something.
    least_tells: float = 0.0
    conversation: str = ""
    without_conversation: str = ""
    batch: str = ""


@dataclass(frozen=True)
class Page:
    """Which of a query's hits to give. `all` gives only the clear matches, oldest first, and looks for every one.

    Without a `limit`, a page holds what suits one reply to an agent.
    """

    limit: int | None = None
    offset: int = 0
    all: bool = False
    # A caller that has no use for `total` and `more` spares the search for further matches.
    is_counted: bool = True


@dataclass(frozen=True, kw_only=True)
class Hit(Entry):
    """An entry or a note, with where it lies and how well it fits."""

    path: str
    # Whether `text` is only a contiguous part of the whole.
    excerpt: bool = False
    kind: Kind = "entry"
    # How much it belongs in the profile, from 0 to 255.
    weight: int = 0
    # For a turn of the person's, the chance that it tells something lasting.
    tells: float = 0.0
    # Only `Search.find` sets the rest. Relevance runs from 0 to 1, and is comparable between searches for one query.
    relevance: float = 0.0
    weak: bool = False
    # A newer entry that seems to update this one.
    later: "Hit | None" = None
    # What the person went on to tell in the same conversation, apart from the turns that are hits themselves.
    then: "tuple[Hit, ...]" = ()
    # Its earlier versions, newest first. `Memory.recall` adds them.
    was: "tuple[Hit, ...]" = ()

    @classmethod
    def of(cls, entry: Entry, path: str) -> "Hit":
        """The hit for an entry that was read from its file, and not from the index."""
        values = {field.name: getattr(entry, field.name) for field in fields(Entry)}
        values |= {name: masked(values[name]) for name in ("text", "title", "quote", "done_note")}
        values["tags"] = tuple(map(masked, entry.tags))
        return cls(**values, path=path)

    @property
    def project(self) -> str:
        """Empty for the shared files."""
        return layout.split_project(self.path)[0]


@dataclass(frozen=True)
class Similar:
    """The newer fact seems to update the older, or with `is_repeat` only to say it again. `chance` is up to 1."""

    older: Hit
    newer: Hit
    chance: float
    is_repeat: bool


@dataclass(frozen=True)
class Problem:
    code: str
    path: str
    message: str


@dataclass(frozen=True)
class Found:
    """`complete` is False while some files have yet to be indexed.

    `total` counts the clear matches, and `more` those of them that come after this page. If `is_cut`, so much matches
    that the search has not found all of it.
    """

    hits: list[Hit]
    mode: Mode
    complete: bool = True
    problems: list[Problem] = field(default_factory=list)
    total: int = 0
    more: int = 0
    is_cut: bool = False


@dataclass(frozen=True)
class Listing:
    """One page of entries, and how many there are on all pages.

    `replaced` counts the entries of the scope's period that newer ones have replaced. It is 0 without a period.
    `replaced_entries` are the newest of them.
    """

    entries: list[Hit]
    total: int
    replaced: int = 0
    replaced_entries: list[Hit] = field(default_factory=list)


@dataclass(frozen=True)
class Facets:
    """How many live entries have each value. Tags and hosts come commonest first, and days are the reader's own."""

    tags: dict[str, int]
    hosts: dict[str, int]
    sources: dict[str, int]
    days: dict[date, int]


@dataclass(frozen=True)
class Detail:
    """A whole entry, with the entries that it replaces and those that replace it in any project.

    A turn's `before` and `after` are its neighbours in its conversation. Another entry's are the nearest in time.
    """

    hit: Hit
    before: Hit | None
    after: Hit | None
    replaces: list[Hit]
    replacements: list[Hit]
    # The first replacement that counts in the project that asked.
    replaced_by: str | None = None


@dataclass(frozen=True)
class Status:
    entries: int
    notes: int
    mode: Mode
    index_ready: bool
    model_problem: str | None
    problems: list[Problem]
    index_path: Path
    # The embedding model in use, and a sentence that says why.
    model: str | None = None
    model_reason: str = ""
