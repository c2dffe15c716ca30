"""The projects that the page can show."""

from dataclasses import dataclass

from soul_mcp.app import App, Services
from soul_mcp.config import Config
from soul_mcp.context.service import Context
from soul_mcp.exceptions import NotFound
from soul_mcp.memory.service import Memory
from soul_mcp.search import Search
from soul_mcp.store import layout
from soul_mcp.store.home import Home
from soul_mcp.store.notes import Notes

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
    search: Search
    away: bool

    def sees(self, path: str) -> bool:
        return layout.split_project(path)[0] in ("", self.home.project_name)


class Places:
    def __init__(self, config: Config) -> None:
        self._app = App(config, background=True)
        self.first = _place(self._app.services)

    def names(self) -> list[str]:
        return [SHARED, *sorted({*self.first.home.projects(), self.first.name} - {SHARED})]

    def get(self, name: str) -> Place:
        if name not in self.names():
            raise NotFound("This home has no such project. Choose one from the menu above.")
        return _place(self._app.project("" if name == SHARED else name))

    def close(self) -> None:
        self._app.close()


def _place(services: Services) -> Place:
    home = services.home
    away = bool(home.project and not home.checkout)
    name = home.project_name or SHARED
    return Place(name, home, services.memory, services.context, services.notes, services.app.search, away)
