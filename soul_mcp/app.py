"""The one place that builds a home's services, for any of its projects, on one shared index.

Each service is imported and built on first use, which keeps a server's start and a hook quick.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from soul_mcp.config import Config
from soul_mcp.lazy import built_once
from soul_mcp.store import disk, layout
from soul_mcp.store.home import Home
from soul_mcp.store.notes import Notes
from soul_mcp.store.projects import Project, find_project
from soul_mcp.store.state import DailyCap
from soul_mcp.store.writer import Writer

if TYPE_CHECKING:
    from soul_mcp.context.service import Context
    from soul_mcp.jobs import Job
    from soul_mcp.learning.service import Learning
    from soul_mcp.memory.conversation import Conversation
    from soul_mcp.memory.place import Place
    from soul_mcp.memory.service import Memory
    from soul_mcp.providers.model import Model
    from soul_mcp.search import Search
    from soul_mcp.sync.service import Sync
    from soul_mcp.voice.service import Voice


class App:
    """One home. Opening it writes nothing.

    `background` is for a process that lasts: it watches the files and embeds in a thread.
    """

    def __init__(self, config: Config, background: bool = False, writer: Writer | None = None) -> None:
        self.config = config
        self.writer = writer or Writer(config.home, config.read_only)
        self._background = background
        self._opened: dict[Project | None, Services] = {}
        self._opening = threading.Lock()
        # A way in sets this if it runs beside the person's browser. It answers whether a browser could be started.
        self.open_page: Callable[[], bool] | None = None
        # The services of the project that this process was started in.
        self.services = self._services_of(find_project(config))

    def for_remote_client(self, read_only: bool) -> "App":
        """This home for a client on the web. It reaches no file outside the home, and starts outside any project."""
        return self.twin(replace(self.config, project="none", allow=(), read_only=read_only or self.config.read_only))

    def twin(self, config: Config) -> "App":
        """This home with services of its own on our index. It is closed with this one."""
        twin = App(config, writer=None if config.read_only else self.writer)
        vars(twin).update(search=self.search, model=self.model)
        return twin

    def project(self, name: str | None) -> "Services":
        """The services of a project that a caller names. None is this process's own, and "" is no project."""
        if name is None:
            return self.services
        return self.named(self.services.home.project_called(name) if name else "")

    def named(self, full_name: str) -> "Services":
        """The services of the project with exactly this name, or for "" those outside any project."""
        if full_name == self.services.home.project_name:
            return self.services
        return self._services_of(Project(full_name, None) if full_name else None)

    def at(self, folder: Path, project: str | None = None) -> "Services":
        """The services for someone who works in `folder`. `project` is the value of their --project option."""
        return self._services_of(find_project(replace(self.config, cwd=folder, project=project)))

    @built_once
    def search(self) -> "Search":
        from soul_mcp.search import Search

        return Search.of_home(self.config, self.writer, self._background)

    @built_once
    def model(self) -> "Model | None":
        from soul_mcp.providers.model import Model

        return Model(self.config.model) if self.config.model else None

    @built_once
    def cap(self) -> DailyCap:
        return DailyCap(self.services.home.flow_budget, self.config.flow_daily_calls)

    async def run_jobs(self) -> None:
        """Run the flow and learning whenever they are due, each only if its gate is open. It ends when cancelled."""
        import asyncio

        from soul_mcp.voice import settings

        jobs = await asyncio.to_thread(self._jobs)
        await asyncio.gather(*(job.run_when_due(settings.LEAST_DELAY) for job in jobs))

    def _jobs(self) -> list["Job"]:
        config, own = self.config, self.services
        if config.read_only or not self.model:
            return []
        jobs: list[Job] = [own.voice.flow] if own.voice.flow else []
        if config.learn_enabled:
            from soul_mcp.learning.runs import LearningJob

            jobs.append(LearningJob(own.home, own.memory.record, own.learning, self.model, self.cap))
        return jobs

    def close(self) -> None:
        disk.flush_now()
        if "search" in vars(self):
            self.search.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _services_of(self, project: Project | None) -> "Services":
        with self._opening:
            if project not in self._opened:
                self._opened[project] = Services(self, Home(self.config, project, self.writer))
            return self._opened[project]


class Services:
    """The services of one project of a home, or of the home outside any project."""

    def __init__(self, app: App, home: Home) -> None:
        self.app = app
        self.home = home
        self.notes = Notes(home)

    @built_once
    def place(self) -> "Place":
        from soul_mcp.memory.place import Place

        return Place(self.home.writer, self.app.search, self.home)

    @built_once
    def memory(self) -> "Memory":
        from soul_mcp.memory.service import Memory

        return Memory(self.place)

    @built_once
    def conversation(self) -> "Conversation":
        from soul_mcp.memory.conversation import Conversation

        return Conversation(self.memory, self.home.root / layout.IDENTITY, self.app.model)

    @built_once
    def context(self) -> "Context":
        from soul_mcp.context.service import Context

        return Context(self.home, self.memory, self.app.search)

    @built_once
    def voice(self) -> "Voice":
        from soul_mcp.voice.service import Voice

        return Voice(self.home, self.memory, self.context, self.app.model, self.app.cap, self.app.config.flow_enabled)

    @built_once
    def learning(self) -> "Learning":
        from soul_mcp.learning.service import Learning

        return Learning(self, self.app.named, self.app.cap, self.app.config.cache)

    @built_once
    def sync(self) -> "Sync":
        from soul_mcp.sync.service import Sync

        return Sync(self.home, self.memory)
