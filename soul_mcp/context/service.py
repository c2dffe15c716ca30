"""wake, rebuild and molt. Nothing else changes the context that a process serves."""

import threading
from collections.abc import Sequence
from dataclasses import asdict

from soul_mcp import limits
from soul_mcp.context import notification
from soul_mcp.context.catalogues import unreadable
from soul_mcp.context.compose import Composition, compose, self_paths
from soul_mcp.context.journal import Journal, Molt
from soul_mcp.context.pieces import leading, shares
from soul_mcp.exceptions import SoulError
from soul_mcp.limits import size
from soul_mcp.memory.service import Memory
from soul_mcp.search import Hit, Problem
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import masked
from soul_mcp.store.state import Json

_MEMORIES = 8
_MEMORY_CHARS = 500
_PROBLEM_SHARE = 0.1
# Keys, brackets and counts that are added after the room has been shared out.
_FRAME = 130


class Context:
    def __init__(self, home: Home, memory: Memory) -> None:
        self._home = home
        self._memory = memory
        self.journal = Journal(home)
        self._lock = threading.RLock()
        self._text: str | None = None

    def current(self) -> str:
        with self._lock:
            return self._compose(limits.BODY_CHARS).text if self._text is None else self._text

    def rebuild(self, budget: int = limits.BODY_CHARS) -> Json:
        composed = self._compose(budget)
        result: Json = {"context": composed.text}
        return result | _problems(composed.problems, budget - size(result) - _FRAME)

    def wake(self, topic: str | None = None, budget: int = limits.BODY_CHARS) -> Json:
        limits.check("topic", len(topic or ""), limits.QUERY_CHARS)
        problems: list[Problem] = []
        last = None
        if path := self.journal.latest():
            try:
                last = self.journal.read(path)
            except SoulError as error:
                problems.append(unreadable(path, error))
        return self._wake({}, last, (topic or "").strip(), problems, budget)

    def molt(self, summary: str, budget: int = limits.BODY_CHARS) -> Json:
        entry, secrets = self.journal.write(summary)
        done = {"journal": entry.path} | ({"secrets_masked": secrets} if secrets else {})
        return self._wake(done, entry, "", [], budget)

    def _compose(self, budget: int) -> Composition:
        with self._lock:
            composed = compose(self._home, budget)
            self._text = composed.text
            return composed

    def _wake(self, result: Json, last: Molt | None, topic: str, problems: list[Problem], budget: int) -> Json:
        """Raises nothing, since a molt has been written by now: each fault is a problem."""
        home = self._home
        composed = self._compose(budget)
        problems = [*composed.problems, *problems]
        carried = {part.path for part in composed.parts if not part.cut} | {last.path if last else ""}
        recent, related = self._memories(topic, carried, problems)
        try:
            voices = notification.read(home)
        except SoulError as error:
            voices = None
            problems.append(unreadable(home.relative(home.notification.path), error))

        others = [name for name in home.projects() if name != home.project_name]
        listed = leading(others, budget // 40)
        result |= {
            "context": composed.text,
            "project": home.project_name or None,
            "pad_path": self_paths(home)["pad"],
            "other_projects": listed,
            **({"more_projects": len(others) - len(listed)} if len(listed) < len(others) else {}),
            **_problems(problems, int(budget * _PROBLEM_SHARE)),
        }
        wanted = [_last_molt(last, budget), recent, related, voices]
        room = shares([size(value) for value in wanted], budget - size(result) - _FRAME)
        result["last_molt"] = _last_molt(last, room[0])
        result["recent"] = leading(recent, room[1])
        if topic:
            result["related"] = leading(related, room[2])
        if voices and size(voices := notification.fitted(voices, room[3])) <= room[3]:
            result["notification"] = voices
        if left_out := len(recent) + len(related) - len(result["recent"]) - len(result.get("related", ())):
            result["more_memories"] = left_out
        return result

    def _memories(self, topic: str, carried: set[str], problems: list[Problem]) -> tuple[list[Json], list[Json]]:
        try:
            related: list[Hit] = []
            if topic:
                found = self._memory.recall(topic, _MEMORIES + 2, strict=True)
                related = [hit for hit in found.hits if hit.path not in carried][:_MEMORIES]
                if not found.complete:
                    problems.append(Problem("indexing", "", "Memory is still being indexed. Recall again shortly."))
            recent = [hit for hit in self._memory.recent(_MEMORIES) if hit.id not in {other.id for other in related}]
        except SoulError as error:
            problems.append(Problem("memory_unavailable", "", str(error)))
            return [], []
        return [hit.row(_MEMORY_CHARS) for hit in recent], [hit.row(1_300) for hit in related]


def _last_molt(last: Molt | None, budget: int) -> Json | None:
    if last is None:
        return None
    summary = masked(last.summary[: budget + 16_384])
    row: Json = {"path": last.path, "when": last.when and last.when.isoformat(), "summary": summary}
    if size(row) > budget:
        row |= {"summary": "", "cut": "files `read` of its path gives the rest"}
        row["summary"] = limits.fit(summary, budget - size(row))
    return row if size(row) <= budget else None


def _problems(problems: Sequence[Problem], budget: int) -> Json:
    rows = leading([asdict(problem) for problem in problems], budget)
    return {"problems": rows} | ({"more_problems": len(problems) - len(rows)} if len(rows) < len(problems) else {})
