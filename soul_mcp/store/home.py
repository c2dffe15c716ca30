"""A home as one process sees it: its folders, its project and its state. Opening one writes nothing."""

import contextlib
import os
from functools import partial
from pathlib import Path

from soul_mcp import limits
from soul_mcp.config import Config
from soul_mcp.exceptions import NotFound, SoulError
from soul_mcp.store import disk, layout, privacy
from soul_mcp.store.author import current_author
from soul_mcp.store.failing import Failing, Failure, failures
from soul_mcp.store.projects import Project, find_project, mark_project, relatives_of
from soul_mcp.store.secrets import masked
from soul_mcp.store.state import Document, Log
from soul_mcp.store.withheld import Withheld, without_private
from soul_mcp.store.writer import Writer

FORMAT = 1
# Other agents' workspaces keep the persona and the user in these.
_COMPANIONS = {"persona": "IDENTITY.md", "user": "USER.md"}
_ACTIVITY_BYTES = 64 * 1024
_REASON_CHARS = 500
_MOST_NAMED_PROJECTS = 50


class Home:
    def __init__(self, config: Config, project: Project | None, writer: Writer) -> None:
        self._config = config
        self.root = config.home
        self.project = project
        self.project_name = project.name if project else ""
        self.workdir = self.root / "projects" / project.name if project else self.root
        self.checkout = project.checkout if project else None
        self.allowed = (self.root, *([self.checkout] if self.checkout else []), *config.allow)
        self.writer = writer
        self.writer.listeners.append(self._after_write)

        shared, own = self.root / ".state", self.workdir / ".state"
        self._format = Document(self.writer, shared / "format.json")
        self._started = self._marked = False
        self.settings = Document(self.writer, shared / "settings.json")
        self.withheld = Withheld(self.writer)
        self.flow_budget = Document(self.writer, shared / "flow-budget.json")
        self.flow_state = Document(self.writer, own / "flow.json")
        self.notification = Document(self.writer, own / "notification.json")
        self.activity = Log(own / "activity.jsonl", _ACTIVITY_BYTES, config.read_only)
        self.voice_log = Log(own / "voice.jsonl", limits.MIB, config.read_only)

    @classmethod
    def open(cls, config: Config) -> "Home":
        return cls(config, find_project(config), Writer(config.home, config.read_only))

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def projects(self) -> list[str]:
        """Names of the projects that have a folder here, or recorded turns."""
        names = {*disk.names_in(self.root / "projects"), *disk.names_in(self.root / layout.EXPIRING)}
        return sorted(name for name in names if layout.split_project(f"projects/{name}/")[0])

    def readable_projects(self) -> list[str]:
        """Without those that are wholly private, or of which `join` has left only a folder."""
        walk, folders = privacy.Exclusions(self.root).walk, ("projects", layout.EXPIRING)
        return [name for name in self.projects() if any(any(walk(f"{folder}/{name}")) for folder in folders)]

    def project_called(self, name: str) -> str:
        """A project's full name, from that or from its repository's name alone."""
        names = sorted({*self.projects(), self.project_name} - {""})
        matching = [full for full in names if name.casefold() in (full, full.rpartition("-")[0])]
        if len(matching) != 1:
            known = ", ".join((matching or names)[:_MOST_NAMED_PROJECTS]) or "none yet"
            raise NotFound(f"project {name[:100]!r} names no single project. Give one of: {known}.")
        return matching[0]

    def relatives(self) -> list[str]:
        """The other projects that this one may have to be joined with."""
        return relatives_of(self.root, self.project) if self.project else []

    def failing(self, work: str) -> Failing:
        """Where work that nobody watches notes its failures, for `doctor` and `wake`."""
        return Failing.in_home(self.root, work)

    def failures(self) -> list[Failure]:
        return failures(self._config)

    def log_change(self, action: str) -> None:
        """Note a change with its author's reason, for the voice to reflect on."""
        # The mask sees more than is kept, so that the cut cannot leave a credential that it no longer knows.
        reason = masked(current_author().reason[: 4 * _REASON_CHARS])[:_REASON_CHARS]
        # A reason tells of the conversation, so it is withheld as the turns are. The change itself is made by now.
        with contextlib.suppress(SoulError):
            is_paused = not self.withheld.paused().keys().isdisjoint(("", self.project_name))
            self.activity.add(action=action, reasoning="" if is_paused else without_private(reason))
        self._mark_project()

    def start(self) -> list[str]:
        """Create the starter files that are missing, and name them."""
        self._started = True
        missing = [name for name in layout.STARTERS if not os.path.lexists(self.root / name)]
        for name in missing:
            starter = layout.STARTERS[name].encode()
            self.writer.change(self.root / name, partial(_if_missing, starter), history=False)
        self._format.write({"format": FORMAT})
        return missing

    def _mark_project(self) -> None:
        if self.project and not self._marked:
            self._marked = True
            mark_project(self.root, self.project)

    def _after_write(self, path: Path) -> None:
        """The first write starts the home, and the first in a project marks which repository that belongs to."""
        if self.project and not self._marked and layout.split_project(self.relative(path))[0] == self.project_name:
            self._mark_project()
        if not self._started:
            self._started = True
            # The write that brought us here is done, and must not be reported as failed.
            with contextlib.suppress(SoulError, OSError):
                if not self._format.path.exists():
                    self.start()


def _if_missing(starter: bytes, present: bytes | None) -> bytes:
    return starter if present is None else present


def companions(root: Path) -> dict[str, str]:
    """The files that load beside SOUL.md and are not private, by their kind."""
    present = {kind: path for kind, path in _COMPANIONS.items() if os.path.isfile(root / path)}
    return {kind: path for kind, path in present.items() if not privacy.is_private(root, path)}
