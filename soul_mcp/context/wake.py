"""What a conversation starts with, and how that is fitted to a budget."""

from dataclasses import dataclass, field, replace

from soul_mcp.context import notification
from soul_mcp.context.agenda import ShownAgenda
from soul_mcp.context.compose import Composition
from soul_mcp.context.handover import OUTDATED_SUMMARY, Handover, LastConversation, LastMolt, dated
from soul_mcp.context.observations import Observation
from soul_mcp.context.pieces import leading, shares
from soul_mcp.limits import size
from soul_mcp.memory.profile import Profile
from soul_mcp.memory.quoting import both_ends, state_of
from soul_mcp.search import Hit, Problem
from soul_mcp.store.state import Json

# What the keys, dates and counts take once a way in has written them out.
_FRAME_CHARS = 380
_HIT_CHARS = 80
_SUMMARY_FRAME_CHARS = 160
_CONVERSATION_FRAME_CHARS = 110
_PROBLEM_CHARS = 30
# The most of a budget that each of these lists may take.
_PROBLEM_SHARE = 0.1
_PROJECT_SHARE = 0.025
# What the last summary and the last conversation may take of the room that is left, when all of it is wanted.
_HISTORY_SHARE = 0.7


@dataclass(frozen=True, kw_only=True)
class Wake(Handover):
    """`related` is None if no topic was given. Each `more_` field counts what did not fit."""

    composition: Composition
    project: str
    pad_path: str
    profile: Profile
    other_projects: list[str] = field(default_factory=list)
    agenda: ShownAgenda = field(default_factory=ShownAgenda)
    observations: list[Observation] = field(default_factory=list)
    recent: list[Hit] = field(default_factory=list)
    related: list[Hit] | None = None
    notification: Json | None = None
    problems: list[Problem] = field(default_factory=list)
    more_projects: int = 0
    more_memories: int = 0
    more_problems: int = 0

    @property
    def pad_written(self) -> str:
        written = self.composition.pad_written
        return dated(written) if written else ""

    @property
    def ids(self) -> set[str]:
        """The entries and notes that it carries whole."""
        hits = (*self.profile.entries, *(item.hit for item in self.agenda.items), *self.recent, *(self.related or ()))
        return {hit.id for hit in hits if not hit.excerpt} | self.profile.repeats

    @property
    def paths(self) -> set[str]:
        """The files that it carries whole."""
        summary = {self.last_molt.path} if self.last_molt and not self.last_molt.cut else set()
        return self.composition.whole_paths | summary


def fit_wake(wake: Wake, budget: int) -> Wake:
    """Shorten `wake` to `budget` characters. Its composition, profile and agenda have been fitted already."""
    projects = leading(wake.other_projects, int(budget * _PROJECT_SHARE))
    taken = size([wake.composition.text, wake.project, wake.pad_path, projects]) + wake.profile.characters
    taken += size([wake.overtaken_molt, wake.pad_written])
    room = budget - taken - wake.agenda.characters - _FRAME_CHARS
    problems = leading(leading_problems(wake.problems, budget), room, _problem_cost)
    room -= sum(map(_problem_cost, problems))

    related = wake.related or []
    history = _summary_cost(wake.last_molt) + _conversation_cost(wake.last_conversation)
    rest = [sum(map(_hit_cost, wake.recent)), sum(map(_hit_cost, related)), size(wake.notification)]
    noticed = sum(map(_observation_cost, wake.observations))
    # Where the work stood is served first, since memories can be recalled later and observations told later.
    for_history = min(history, max(int(room * _HISTORY_SHARE), room - noticed - sum(rest), 0))
    room -= for_history
    observations = leading(wake.observations, room, _observation_cost)
    for_recent, for_related, for_voices = shares(rest, room - sum(map(_observation_cost, observations)))
    recent, shown_related = leading(wake.recent, for_recent, _hit_cost), leading(related, for_related, _hit_cost)
    voices = wake.notification and notification.fitted(wake.notification, for_voices)
    return replace(
        wake,
        observations=observations,
        other_projects=projects,
        more_projects=len(wake.other_projects) - len(projects),
        problems=problems,
        more_problems=len(wake.problems) - len(problems),
        last_molt=wake.last_molt and _fit_summary(wake.last_molt, for_history),
        last_conversation=wake.last_conversation and _fit_conversation(wake.last_conversation, for_history),
        recent=recent,
        related=None if wake.related is None else shown_related,
        more_memories=len(wake.recent) + len(related) - len(recent) - len(shown_related),
        notification=voices if size(voices) <= for_voices else None,
    )


def leading_problems(problems: list[Problem], budget: int) -> list[Problem]:
    """The first problems, as many as a result of `budget` characters has room for."""
    return leading(problems, int(budget * _PROBLEM_SHARE), _problem_cost)


def _fit_summary(last: LastMolt, budget: int) -> LastMolt | None:
    if _summary_cost(last) <= budget:
        return last
    room = budget - _summary_cost(replace(last, summary=""))
    return replace(last, summary=both_ends(last.summary, room), cut=True) if room > 0 else None


def _fit_conversation(last: LastConversation, budget: int) -> LastConversation | None:
    if _conversation_cost(last) <= budget:
        return last
    if last.before:
        return _fit_conversation(replace(last, before=None), budget)
    texts = [*last.requests, last.answer or ""]
    room = budget - _conversation_cost(replace(last, requests=[""] * len(last.requests), answer=""))
    *requests, answer = map(both_ends, texts, shares([size(text) for text in texts], room))
    return replace(last, requests=requests, answer=answer or None) if any(requests) else None


def _conversation_cost(last: LastConversation | None) -> int:
    if not last:
        return 0
    return size([last.via, last.requests, last.answer]) + _CONVERSATION_FRAME_CHARS + _conversation_cost(last.before)


def _summary_cost(last: LastMolt | None) -> int:
    if not last:
        return 0
    return size([last.path, last.summary]) + _SUMMARY_FRAME_CHARS + last.outdated * size({"outdated": OUTDATED_SUMMARY})


def _hit_cost(hit: Hit) -> int:
    return size([hit.id, hit.text, hit.path, hit.done_note, state_of(hit)]) + _HIT_CHARS


def _observation_cost(observation: Observation) -> int:
    return size([str(observation)])


def _problem_cost(problem: Problem) -> int:
    return size(list(vars(problem).values())) + _PROBLEM_CHARS
