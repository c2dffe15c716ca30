"""Where a memory's entries lie, and looking one up by its id."""

from pathlib import Path

from soul_mcp.config import absolute
from soul_mcp.exceptions import NotAllowed, NotFound
from soul_mcp.search import Detail, Search
from soul_mcp.store import entries, layout
from soul_mcp.store.home import Home
from soul_mcp.store.writer import Writer


class Place:
    """One project of a home, or the single file of a SoulAgent, which has no `home`. Paths are relative."""

    def __init__(self, writer: Writer, search: Search, home: Home | None, shared_path: str = layout.MEMORY) -> None:
        self.writer, self.search, self.home = writer, search, home
        self.project = home.project_name if home else ""
        # The projects whose entries are seen here. The shared files are the project named "".
        self.projects = tuple(dict.fromkeys(("", self.project)))
        self.shared_path = shared_path
        self.own_path = self.path_of(self.project)
        self._recovered = False

    @classmethod
    def of_file(cls, path: Path) -> "Place":
        path = absolute(path)
        writer = Writer(path.parent)
        return cls(writer, Search.of_file(path, writer), None, path.name)

    def path_of(self, project: str) -> str:
        return layout.memory_path(project) if project else self.shared_path

    def recover(self) -> None:
        """Call before a read, so that half an entry left by a crash is not shown."""
        if not self._recovered:
            self._recovered = True
            for project in self.projects:
                self.writer.settle(self.writer.root / self.path_of(project))

    def log(self, action: str) -> None:
        if self.home:
            self.home.log_change(action)

    def get(self, entry_id: str) -> Detail:
        self.recover()
        try:
            return self.search.get(entry_id, self.project)
        except NotFound:
            if self.writer.history.forgotten(entry_id):
                raise NotFound(
                    f"The memory with the id {entry_id} is forgotten. Use restore to bring it back."
                ) from None
            raise

    def entry(self, entry_id: str, field: str) -> Detail:
        """As `get`, for an id that must name an entry and not a note. `field` is where the caller gave it."""
        try:
            detail = self.get(entry_id)
        except NotFound as error:
            raise NotFound(f"{field}: {error}") from None
        if self.home and not layout.holds_entries(detail.hit.path):
            raise NotAllowed(f"{field} {entry_id} is in the note {detail.hit.path}. Edit that with the files tool.")
        return detail

    def require_one_fact(self, entry_id: str, field: str) -> None:
        """A free-form list is one entry, so dropping it for the sake of one item would lose the others."""
        hit = self.entry(entry_id, field).hit
        if hit.when is None and (count := entries.list_items(hit.text)) > 1:
            raise NotAllowed(
                f"{field} {entry_id} is a hand-written list of {count} items in {hit.path}, and all of them would go. "
                "Change or remove just the lines you mean, with the files tool's replace or in an editor."
            )
