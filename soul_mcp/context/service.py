"""wake, rebuild and molt. Nothing else changes the context that a process serves."""

import contextlib
import threading
from dataclasses import dataclass, replace

from soul_mcp import limits
from soul_mcp.context import notification
from soul_mcp.context.agenda import ShownAgenda, fit_agenda
from soul_mcp.context.catalogues import unreadable
from soul_mcp.context.compose import Composition, compose, self_paths
from soul_mcp.context.handover import Handover, handover
from soul_mcp.context.journal import Journal, Molt
from soul_mcp.context.observations import Observation, Observations
from soul_mcp.context.wake import Wake, fit_wake
from soul_mcp.exceptions import SoulError
from soul_mcp.memory.place import ALL_PROJECTS
from soul_mcp.memory.profile import PROFILE_CHARS, Profile
from soul_mcp.memory.quoting import shortened
from soul_mcp.memory.service import Memory
from soul_mcp.memory.turns import HOOK_SOURCES
from soul_mcp.search import Hit, Problem, Search
from soul_mcp.store.home import Home
from soul_mcp.store.state import Json

_MEMORIES = 8
_RECENT_CHARS = 500
_RELATED_CHARS = 1_300
# In a small budget, this much is kept for the identity and the Pad, and the profile and agenda share the rest.
_KEPT_FOR_SELF = 2_000
_PROFILE_SHARE = 0.55
# The composition leaves a share of its budget for the last summary and conversation. It gives up more than the
# profile's own size, so that a full profile does not shrink that share too.
_PROFILE_COST = 1.4
_INDEXING = Problem("indexing", "", "Memory is still being indexed. Recall again shortly.")


@dataclass(frozen=True)
class Molted:
    """`journal` is the path of the new journal entry."""

    journal: str
    secrets_masked: int
    wake: Wake


class Context:
    def __init__(self, home: Home, memory: Memory, search: Search) -> None:
        self._home, self._memory, self._search = home, memory, search
        self._observations = Observations(home, memory, search)
        self.journal = Journal(home)
        self._lock = threading.RLock()
        self._text: str | None = None

    def current(self) -> str:
        """The context as of the last wake, rebuild or molt."""
        with self._lock:
            return self.rebuild().text if self._text is None else self._text

    def rebuild(self, budget: int = limits.BODY_CHARS) -> Composition:
        # Room for the profile and the agenda is kept free here too, so that a rebuild gives the same bytes as a wake.
        profile = self._profile_or_empty(budget, [])
        return self._compose(budget, profile, self._agenda(budget, profile))

    def wake(
        self,
        topic: str | None = None,
        budget: int = limits.BODY_CHARS,
        history: bool = True,
        conversation: str = "",
        cleared: str | None = None,
        preview: bool = False,
        as_markdown: bool = False,
    ) -> Wake:
        """`history` is the last molt and the last conversation, which a host that has just compacted knows already.

        `conversation` is the caller's own, which is never given as the last one. After /clear, only the `cleared`
        conversation can be. Outside edits and observations are told a few times, and a `preview` is not one of them.
        `as_markdown` says that it will be rendered as text, in which an agenda takes less room than in JSON.
        """
        problems: list[Problem] = []
        account = self._handover(self._last_molt(problems), conversation, cleared) if history else Handover()
        wake = self._gather(account, (topic or "").strip(), problems, budget, as_markdown)
        if history and _INDEXING not in wake.problems:
            wake = replace(wake, observations=self._observations.noticed(wake.composition, wake.profile, for_wake=True))
        with contextlib.suppress(SoulError):
            wake = replace(wake, problems=[*self._memory.outside.problems(for_wake=True), *wake.problems])
        wake = fit_wake(wake, budget)
        if not preview:
            self.count_as_told(wake.observations)
        return wake

    def count_as_told(self, observations: list[Observation]) -> None:
        """Note that a wake has reached the agent. If this fails, what it told is only told again."""
        with contextlib.suppress(SoulError):
            self._memory.outside.count_as_told()
            self._observations.count_as_told(observations)

    def observations(self) -> list[Observation]:
        """Those that have not been dismissed, however often wake has told them."""
        composition = compose(self._home, catalogues=False)
        return self._observations.noticed(composition, self._profile_or_empty(limits.BODY_CHARS, []), for_wake=False)

    def dismiss_observations(self) -> bool:
        """Silence the present ones. False if there were none."""
        self._observations.count_as_told(present := self.observations(), for_good=True)
        return bool(present)

    def molt(self, summary: str, budget: int = limits.BODY_CHARS) -> Molted:
        entry, secrets = self.write_molt(summary)
        wake = self._gather(self._handover(entry), "", [], budget)
        return Molted(entry.path, secrets, fit_wake(wake, budget - limits.size(entry.path)))

    def write_molt(self, summary: str, compacted: str = "") -> tuple[Molt, int]:
        """As `Journal.write`, noting which turns came before it."""
        newest = ""
        with contextlib.suppress(SoulError):
            newest = "".join(turn.id for turn in self._search.recent((self._home.project_name,), 1, HOOK_SOURCES))
        return self.journal.write(summary, compacted, newest)

    def _handover(self, molt: Molt | None, own: str = "", cleared: str | None = None) -> Handover:
        return handover(self._memory, self._search, self._home.project_name, molt, own, cleared)

    def _compose(self, budget: int, profile: Profile, agenda: ShownAgenda) -> Composition:
        with self._lock:
            room = budget - agenda.characters - int(profile.characters * _PROFILE_COST)
            composition = compose(self._home, max(room, min(_KEPT_FOR_SELF, budget - agenda.characters)))
            self._text = composition.text
            return composition

    def _gather(
        self, account: Handover, topic: str, problems: list[Problem], budget: int, as_markdown: bool = False
    ) -> Wake:
        """Each fault becomes a problem. Nothing is raised, since a molt has been written by now."""
        home = self._home
        profile = self._profile_or_empty(budget, problems)
        agenda = self._agenda(budget, profile, as_markdown)
        composition = self._compose(budget, profile, agenda)
        carried = composition.whole_paths | {account.last_molt.path if account.last_molt else account.overtaken_molt}
        recent, related = self._memories(topic, carried, problems)
        recent = [hit for hit in recent if all(hit.id != item.hit.id for item in agenda.items)]
        voices = self._notification(problems)
        problems += [Problem(f"{one.work}_failed", "", one.message) for one in home.failures() if one.is_recent]
        problems += self._across_machines()
        with contextlib.suppress(SoulError):
            problems += self._memory.record.problems()
        return Wake(
            **vars(account),
            composition=composition,
            project=home.project_name,
            pad_path=self_paths(home)["pad"],
            profile=profile,
            agenda=agenda,
            other_projects=[name for name in home.readable_projects() if name != home.project_name],
            recent=[shortened(hit, _RECENT_CHARS) for hit in recent],
            related=[shortened(hit, _RELATED_CHARS) for hit in related] if topic else None,
            notification=voices,
            problems=list(dict.fromkeys([*profile.problems, *composition.problems, *problems])),
        )

    def _across_machines(self) -> list[Problem]:
        """What two machines or two clones have come to hold apart, and the person should bring together."""
        advice = "If the user says that this repository has only moved, `soul-mcp join {0}` gives it its memories."
        problems = [Problem("related_project", "", advice.format(name)) for name in self._home.relatives()[:1]]
        with contextlib.suppress(SoulError):
            problems += self._memory.sync_conflicts()
        return problems

    def _last_molt(self, problems: list[Problem]) -> Molt | None:
        try:
            molt = self.journal.last()
            return None if molt and molt.went_on else molt
        except SoulError as error:
            problems.append(unreadable(self.journal.latest() or "", error))
            return None

    def _profile_or_empty(self, budget: int, problems: list[Problem]) -> Profile:
        try:
            return self._memory.profile(min(PROFILE_CHARS, int(max(budget - _KEPT_FOR_SELF, 0) * _PROFILE_SHARE)))
        except SoulError as error:
            problems.append(_memory_problem(error))
            return Profile()

    def _agenda(self, budget: int, profile: Profile, as_markdown: bool = False) -> ShownAgenda:
        room = budget - profile.characters - _KEPT_FOR_SELF
        # If the memory cannot be read, the wake names that already.
        with contextlib.suppress(SoulError):
            return fit_agenda(self._memory.agenda.coming(), budget, room, as_markdown)
        return ShownAgenda()

    def _memories(self, topic: str, carried: set[str], problems: list[Problem]) -> tuple[list[Hit], list[Hit]]:
        """The newest entries, and those on the topic that are not in a file of `carried`."""
        related: list[Hit] = []
        try:
            is_complete = self._search.indexed()
            if topic:
                found = self._memory.recall(
                    topic, 2 * _MEMORIES, project=self._home.project_name or ALL_PROJECTS, unasked=True
                )
                related = [hit for hit in found.hits if hit.path not in carried][:_MEMORIES]
                is_complete = found.complete
            if not is_complete:
                problems.append(_INDEXING)
            related_ids = {hit.id for hit in related}
            return [hit for hit in self._memory.recent(_MEMORIES) if hit.id not in related_ids], related
        except SoulError as error:
            problems.append(_memory_problem(error))
            return [], []

    def _notification(self, problems: list[Problem]) -> Json | None:
        try:
            return notification.read(self._home)
        except SoulError as error:
            problems.append(unreadable(self._home.relative(self._home.notification.path), error))
            return None


def _memory_problem(error: SoulError) -> Problem:
    return Problem("memory_unavailable", "", str(error))
