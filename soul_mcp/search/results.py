"""What a search asks and answers."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Mode = Literal["hybrid", "lexical"]


@dataclass(frozen=True)
class Scope:
    """Where to look. `projects` None means all; the shared files are the project named ""."""

    projects: tuple[str, ...] | None = None
    since: datetime | None = None
    until: datetime | None = None
    tags: tuple[str, ...] = ()
    journal_only: bool = False


@dataclass(frozen=True)
class Hit:
    """An entry or a note. `excerpt` says that `text` is a contiguous part of it."""

    id: str
    text: str
    when: datetime | None
    path: str
    tags: tuple[str, ...] = ()
    excerpt: bool = False


@dataclass(frozen=True)
class Problem:
    code: str
    path: str
    message: str


@dataclass(frozen=True)
class Found:
    """`complete` is False while some files have yet to be indexed."""

    hits: list[Hit]
    mode: Mode
    complete: bool = True
    problems: list[Problem] = field(default_factory=list)
