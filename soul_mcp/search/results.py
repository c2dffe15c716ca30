"""What a search asks and answers."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from soul_mcp import limits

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

    def row(self, characters: int | None = None) -> dict[str, object]:
        """As a result shows it, with at most `characters` of its text."""
        text = self.text if characters is None else limits.fit(self.text, characters)
        when = self.when and self.when.isoformat(timespec="minutes")
        cut = {"excerpt": True} if self.excerpt or text != self.text else {}
        return {"id": self.id, "text": text, "when": when, "path": self.path, **cut}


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
