"""The services of each project of one home, over one index and one embedding model."""

import threading
from dataclasses import dataclass

from soul_mcp.config import Config
from soul_mcp.context.service import Context
from soul_mcp.exceptions import NotFound
from soul_mcp.memory.service import Memory
from soul_mcp.search.engine import Engine
from soul_mcp.store import layout
from soul_mcp.store.home import Home
from soul_mcp.store.notes import Notes
from soul_mcp.store.projects import Project, find_project

# No project has this name: theirs end in six hex digits.
SHARED = "shared"


@dataclass(frozen=True)
class Place:
    """`away` says that the project's checkout is unknown, since the page was started elsewhere."""

    name: str
    home: Home
    memory: Memory
    context: Context
    notes: Notes
    engine: Engine
    away: bool

    def sees(self, path: str) -> bool:
        return layout.split_project(path)[0] in ("", self.home.project_name)


class Places:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._started_in = find_project(config)
        self._engine = Engine.of_home(config, background=True)
        self._lock = threading.Lock()
        self.first = self._place(self._started_in)
        self._open = {self.first.name: self.first}

    def names(self) -> list[str]:
        return [SHARED, *sorted({*self.first.home.projects(), self.first.name} - {SHARED})]

    def get(self, name: str) -> Place:
        with self._lock:
            if name not in self._open:
                if name not in self.names():
                    raise NotFound("This home has no such project. Choose one from the menu above.")
                project = None if name == SHARED else Project(name, self._config.home / "projects" / name)
                self._open[name] = self._place(project)
            return self._open[name]

    def close(self) -> None:
        self._engine.close()

    def _place(self, project: Project | None) -> Place:
        home = Home(self._config, project)
        memory = Memory(home.writer, self._engine, home)
        away = project not in (None, self._started_in)
        return Place(home.project_name or SHARED, home, memory, Context(home, memory), Notes(home), self._engine, away)
