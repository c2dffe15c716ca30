"""What waits for a review, divided into batches. Nothing here writes a batch or calls a model."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Protocol

from soul_mcp import limits
from soul_mcp.exceptions import Busy
from soul_mcp.learning.review import Review, Source, group_key, of_groups
from soul_mcp.learning.selection import TITLE_CHARS, ShownTurn, worth_showing
from soul_mcp.memory.place import Place
from soul_mcp.memory.service import Memory
from soul_mcp.memory.turns import HOOK_SOURCES, conversation_of
from soul_mcp.search import Hit, Scope, Search, telling
from soul_mcp.store.home import Home

_ENTRY_SOURCES = {"conversations": HOOK_SOURCES, "imports": ("import",)}
_MOST_GROUPS = 100
# How many turns are loaded from the index at a time.
_CHUNK = 400
# A short prompt on another day is news, like "I ran 5 km today". A long one is a template that is used again.
_TEMPLATE_CHARS = 400

# Says whether the turn or the group with this id is to be planned.
Wanted = Callable[[str], bool]


class ProjectServices(Protocol):
    """The part of a project's services that learning uses."""

    @property
    def home(self) -> Home: ...
    @property
    def place(self) -> Place: ...
    @property
    def memory(self) -> Memory: ...


class Backlog:
    """Inside a project it covers that one and the shared files. Outside any, it covers all projects."""

    def __init__(self, own: ProjectServices, services_of: Callable[[str], ProjectServices]) -> None:
        self._own, self._services_of = own, services_of
        self._search = own.place.search
        self._reviewed = own.memory.record.reviewed
        self._counts: dict[Source, tuple[object, int]] = {}

    def batches(self, source: Source, characters: int, index_seconds: float, wanted: Wanted) -> Iterator[Review]:
        """Batches that show about `characters` each. Each says how many prompts or groups remain after it."""
        self._own.place.recover()
        self._wait_for_index(index_seconds)
        if source == "memories":
            tidying = [
                review for project in self._projects() for review in self._of_groups(project, characters, wanted)
            ]
            return _counting_down(iter(tidying), {group for review in tidying for group in review.covered})
        waiting = {project: list(filter(wanted, ids)) for project, ids in self._waiting_turns(source).items()}
        prompts = {turn_id for ids in waiting.values() for turn_id in ids}.intersection(self._may_tell(source))
        return _counting_down(self._of_turns(source, waiting, characters), prompts)

    def count_turns(self, source: Source) -> int:
        """The turns that wait, the assistant's included, or 0 if none of them is worth showing."""
        # Counting takes longer the more turns there are, so it is done again only when turns or receipts have changed.
        turns = self._search.list(_turns_of(source, self._projects()), 1)
        state = (turns, len(self._reviewed.receipts(source)))
        counted_in, count = self._counts.get(source, (None, 0))
        if counted_in != state:
            waiting = self._waiting_turns(source)
            has_any_to_show = next(self._of_turns(source, waiting, characters=0), None)
            count = sum(map(len, waiting.values())) if has_any_to_show else 0
            self._counts[source] = (state, count)
        return count

    def _may_tell(self, source: Source) -> list[str]:
        """The ids of the prompts that may tell something, reviewed or not."""
        return self._search.ids(replace(_turns_of(source, self._projects()), least_tells=telling.MAY_TELL))

    def _projects(self) -> tuple[str, ...]:
        project = self._own.place.project
        return (project, "") if project else ("", *self._own.home.projects())

    def _wait_for_index(self, seconds: float) -> None:
        """A large import takes a while to index, and until then its newest turns may be missing."""
        deadline = time.monotonic() + seconds
        # Each call of `indexed` works on the index for a moment.
        while not self._search.indexed():
            if time.monotonic() > deadline:
                raise Busy("The home is still being indexed. Call review again in a minute.")

    def _waiting_turns(self, source: Source) -> dict[str, list[str]]:
        """For each project, the ids of the turns that are not reviewed, newest first."""
        self._own.memory.record.expire()
        reviewed = self._reviewed.ids(source)
        waiting = {}
        for project in self._projects():
            ids = self._search.ids(_turns_of(source, (project,)))
            waiting[project] = [turn_id for turn_id in ids if turn_id not in reviewed]
        return waiting

    def _of_turns(self, source: Source, waiting: dict[str, list[str]], characters: int) -> Iterator[Review]:
        # Conversations are read in the order in which they happened, so that a later fact can replace an earlier one.
        newest_first = source == "imports"
        for project, ids in waiting.items():
            shown: dict[object, ShownTurn] = {}
            covered: list[str] = []
            size = 0
            for turn in _by_conversation(self._search, project, ids if newest_first else ids[::-1], newest_first):
                if one := worth_showing(self._search, turn, telling.MAY_TELL):
                    if shown and size + one.size > characters:
                        yield Review(source, project, _described(shown.values()), covered=covered)
                        shown, covered, size = {}, [], 0
                    # Of a repeated prompt the later is shown, since what was said in between may contradict it.
                    key = _repeat_key(one)
                    size += 0 if key in shown else one.size
                    earlier = shown.pop(key, one)
                    shown[key] = earlier if newest_first else one
                covered.append(turn.id)
            if shown:
                yield Review(source, project, _described(shown.values()), covered=covered)

    def _of_groups(self, project: str, characters: int, wanted: Wanted) -> Iterator[Review]:
        services = self._services_of(project)
        reviewed = self._reviewed.ids("memories")
        groups = services.memory.tidying.groups(_MOST_GROUPS + len(reviewed), project)
        profile = services.memory.profile()
        overfull = [hit for hit in (*profile.entries, *profile.cut) if profile.cut and hit.project in ("", project)]
        # The profile comes last, since merging the other groups may shrink it.
        labelled: dict[int | str, list[Hit]] = {**dict(enumerate(groups, 1)), "profile": overfull}
        waiting = {
            label: group
            for label, group in labelled.items()
            # A group of shared entries alone comes up with the shared files, and not again with each project.
            if group_key(group) not in reviewed
            and wanted(group_key(group))
            and any(hit.project == project for hit in group)
        }
        return of_groups(services.place, waiting, characters)


def _turns_of(source: Source, projects: tuple[str, ...]) -> Scope:
    return Scope(projects, sources=_ENTRY_SOURCES[source], only_turns=True)


def _by_conversation(search: Search, project: str, ids: list[str], newest_first: bool) -> Iterator[Hit]:
    """The turns of each conversation together, in the order in which they were said."""
    for start in range(0, len(ids), _CHUNK):
        grouped: dict[str, list[Hit]] = {}
        for turn in search.get_many(ids[start : start + _CHUNK], project):
            grouped.setdefault(conversation_of(turn), []).append(turn)
        for turns in grouped.values():
            yield from turns[::-1] if newest_first else turns


def _repeat_key(shown: ShownTurn) -> object:
    is_template = len(shown.text) > _TEMPLATE_CHARS
    return shown.text.casefold(), shown.after, not is_template and shown.turn.when and shown.turn.when.date()


def _described(turns: Iterable[ShownTurn]) -> list[ShownTurn]:
    """Mark where each conversation starts. The weekday lets a model turn "next Friday" into a date."""
    described: list[ShownTurn] = []
    for _, (first, *rest) in itertools.groupby(turns, lambda shown: conversation_of(shown.turn)):
        parts = (f"{first.turn.when:%A}" if first.turn.when else "", limits.clip(first.turn.title, TITLE_CHARS))
        described += [replace(first, conversation=", ".join(filter(None, parts))), *rest]
    return described


def _counting_down(reviews: Iterator[Review], waiting: set[str]) -> Iterator[Review]:
    review = next(reviews, None)
    while review:
        following = next(reviews, None)
        waiting.difference_update(review.covered)
        # The count is above 0 exactly if another batch follows, even one that holds only a "yes".
        yield replace(review, remaining=max(len(waiting), 1) if following else 0)
        review = following
