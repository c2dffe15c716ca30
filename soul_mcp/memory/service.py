"""The memory of a home's project, or of one file."""

import math
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.memory.checks import clean_tags, require_text
from soul_mcp.memory.forgetting import Forgetting
from soul_mcp.memory.place import Place
from soul_mcp.memory.writing import Addition, Stored, Writing
from soul_mcp.search import Detail, Found, Hit, Scope, Status
from soul_mcp.store import entries
from soul_mcp.store.secrets import masked


class Memory:
    """Blocking and thread-safe. `file` is where this project's entries go."""

    def __init__(self, place: Place) -> None:
        self._place, self._search = place, place.search
        self.writing = Writing(place)
        self.forgetting = Forgetting(place)
        self.file = place.writer.root / place.own_path

    @classmethod
    def of_file(cls, path: Path) -> "Memory":
        return cls(Place.of_file(path))

    def require_writable(self) -> None:
        self._place.writer.require_writable()

    def remember(
        self,
        text: str,
        when: datetime | None = None,
        tags: Sequence[str] = (),
        replaces: str | None = None,
        shared: bool | None = None,
        origin: str = "",
    ) -> Stored:
        return self.writing.add(Addition(text, when, tags, [replaces] if replaces else [], shared, origin=origin))

    def recall(
        self,
        query: str,
        limit: int = 10,
        since: datetime | None = None,
        until: datetime | None = None,
        tags: Sequence[str] = (),
        project: str | None = None,
        strict: bool = False,
    ) -> Found:
        """With `strict`, only what clearly bears on the query."""
        require_text("query", query, limits.QUERY_CHARS)
        if not 1 <= limit <= limits.HITS:
            raise InvalidArgument(f"limit is {limit}. Give a number from 1 to {limits.HITS}.")
        since, until = (when and entries.localize(when) for when in (since, until))
        if since and until and since > until:
            raise InvalidArgument("since is after until, so nothing can match. Swap them.")
        scope = Scope(self._projects(project), since, until, clean_tags(tags))
        self._place.recover()
        return self._search.find(masked(query), scope, limit, strict)

    def _projects(self, named: str | None) -> tuple[str, ...] | None:
        if named == "*":
            return None
        home = self._place.home
        return ("", home.project_called(named)) if named and home else self._place.projects

    def recent(self, limit: int, before: str | None = None) -> list[Hit]:
        """Live entries, newest first, from the one after `before`."""
        self._place.recover()
        return self._search.recent(self._place.projects, limit, before)

    def get(self, entry_id: str) -> Detail:
        return self._place.get(entry_id)

    def past_selves(self, query: str, limit: int) -> list[str]:
        """Paths of this working directory's journal entries: the most relevant, then the newest."""
        scope = Scope((self._place.project,), journal_only=True)
        query = masked(query.strip()[: limits.QUERY_CHARS])
        hits = self._search.find(query, scope, limit).hits if query and limit else []
        hits += self._search.recent_molts(self._place.project, limit)
        return list(dict.fromkeys(hit.path for hit in hits))[:limit]

    def days(self) -> dict[date, int]:
        return self._search.days(self._place.projects)

    def status(self) -> Status:
        return self._search.status(self._place.projects)

    def catch_up(self, seconds: float | None = None) -> None:
        self._search.catch_up(math.inf if seconds is None else seconds)

    def close(self) -> None:
        self._search.close()
