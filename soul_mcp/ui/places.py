"""The services of each project of one home, over one index and one embedding model."""

import threading
from dataclasses import dataclass
from sqlite3 import Connection

from soul_mcp.config import Config
from soul_mcp.context.service import Context
from soul_mcp.exceptions import NotFound
from soul_mcp.memory.service import Memory
from soul_mcp.search.engine import Engine
from soul_mcp.search.index import Index
from soul_mcp.search.model import model_source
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

    def indexed(self) -> bool:
        """False while a large home is first being read, when counting its entries would wait for that."""
        return self.engine.index.using(lambda db: self.engine.index.sync(db, 1))

    def completions(self, start: str) -> list[str]:
        """Indexed terms for a half-typed word: those that go on from it, else the stem that it has run past."""

        def read(db: Connection) -> list[str]:
            longer = "SELECT DISTINCT term FROM postings WHERE term >= ?1 AND term < ?1 || char(1114111) LIMIT 8"
            stem = "SELECT term FROM postings WHERE term = ? LIMIT 1"
            rows = db.execute(longer, (start,)).fetchall()
            for end in range(len(start) - 1, max(len(start) - 5, 3), -1):
                rows = rows or db.execute(stem, (start[:end],)).fetchall()
            return [row[0] for row in rows]

        return self.engine.read(read, [], 0)


class Places:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._started_in = find_project(config)
        model = model_source(config.embedding_model, config.cache) if config.embedding_model else None
        self._engine = Engine(Index(config.home, config.cache), model, background=True, watch=True)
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
