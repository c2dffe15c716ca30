"""What the menu at the top chooses: one project with the shared files, the shared files alone, or everything."""

from dataclasses import dataclass

from soul_mcp.app import App, Services
from soul_mcp.exceptions import NotFound
from soul_mcp.memory.place import ALL_PROJECTS, SHARED_ONLY
from soul_mcp.store import layout

# No project has one of these names, since theirs end in six hex digits.
ALL = "all"
SHARED = "shared"


@dataclass(frozen=True)
class View:
    """`name` stands in the page's address. Outside a project, `services` are those of the shared files."""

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

    def sees(self, path: str) -> bool:
        return self.sees_project(layout.split_project(path)[0])

    def sees_project(self, project: str) -> bool:
        return self.name == ALL or project in ("", self.name)

    def each_project(self) -> list[Services]:
        """The services of the projects whose own journals and logs this view shows."""
        app = self.services.app
        return [self.services, *(map(app.named, project_names(app)) if self.name == ALL else ())]


def project_names(app: App) -> list[str]:
    """The project that the page was started in is among them, also before it has a folder."""
    home = app.services.home
    return sorted({*home.projects(), home.project_name} - {""})


def label(name: str) -> str:
    """A view's or a project's name as a person knows it. The shared files are the project named ""."""
    return {ALL: "All projects", SHARED: "Shared", "": "Shared"}.get(name) or name.rpartition("-")[0]
