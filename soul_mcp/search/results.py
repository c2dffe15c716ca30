"""What a search asks and answers."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from soul_mcp import limits
from soul_mcp.store import layout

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

    @property
    def project(self) -> str:
        """Empty for the shared files."""
        return layout.split_project(self.path)[0]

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


@dataclass(frozen=True)
class Detail:
    """An entry whole, with its neighbours in time, the entries that it replaces and those that replace it."""

    hit: Hit
    before: Hit | None
    after: Hit | None
    replaces: list[Hit]
    replacements: list[Hit]

    @property
    def replaced_by(self) -> str | None:
        return self.replacements[0].id if self.replacements else None


@dataclass(frozen=True)
class Status:
    entries: int
    notes: int
    mode: Mode
    index_ready: bool
    model_problem: str | None
    problems: list[Problem]
    index_path: Path
