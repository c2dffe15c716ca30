"""Review, apply and undo: the same for the tool, the command, the background run and the page."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Protocol

from soul_mcp.context.service import Context
from soul_mcp.exceptions import Busy, Conflict, NotFound, SoulError
from soul_mcp.jobs.cap import DailyCap
from soul_mcp.jobs.usage import Usage
from soul_mcp.learning import review as reviews
from soul_mcp.learning.batches import OpenBatch, OpenBatches, fingerprint
from soul_mcp.learning.changes import Change
from soul_mcp.learning.guards import Guards, Skipped
from soul_mcp.learning.review import Review, Source
from soul_mcp.learning.selection import select
from soul_mcp.learning.spending import CallLog, Spending
from soul_mcp.memory.place import Place
from soul_mcp.memory.reviewed import Receipt
from soul_mcp.memory.service import Memory
from soul_mcp.memory.turns import HOOK_SOURCES
from soul_mcp.search import Hit, Scope
from soul_mcp.store import disk, layout
from soul_mcp.store.author import current_author
from soul_mcp.store.dates import parse_time
from soul_mcp.store.home import Home
from soul_mcp.store.log import now
from soul_mcp.store.text import storage_errors

# The characters of turns in a batch. Its memories take up to a third as many again.
AGENT_BATCH_CHARS = 15_000
_ENTRY_SOURCES = {"conversations": HOOK_SOURCES, "imports": ("import",)}
_INDEX_SECONDS = 20
_MOST_GROUPS = 100
_MOST_LISTED_FACTS = 2_000


class ProjectServices(Protocol):
    @property
    def home(self) -> Home: ...
    @property
    def place(self) -> Place: ...
    @property
    def memory(self) -> Memory: ...
    @property
    def context(self) -> Context: ...


@dataclass(frozen=True)
class Applied:
    ids: list[str]
    skipped: list[Skipped]


@dataclass(frozen=True)
class Undone:
    """The learned entries that went, and the older ones that count again."""

    removed: list[Hit]
    revived: list[Hit]


@dataclass(frozen=True)
class AppliedBatch:
    """`facts` are its entries that are still stored. It is `undone` if it had some and none is left."""

    id: str
    when: datetime | None
    source: str
    project: str
    via: str
    facts: list[Hit]
    undone: bool
    usage: Usage


@dataclass(frozen=True)
class Waiting:
    """How many turns are not reviewed yet, the assistant's included."""

    conversations: int
    imports: int


class Learning:
    """Blocking and thread-safe. Inside a project it covers that one and the shared files; outside, all projects.

    A fact goes to the project of its turn, whose services `services_of` gives, unless it is marked as shared.
    """

    def __init__(self, own: ProjectServices, services_of: Callable[[str], ProjectServices], cap: DailyCap) -> None:
        self._own, self._services_of, self._cap = own, services_of, cap
        self._writer, self._search = own.place.writer, own.place.search
        self._reviewed = own.memory.record.reviewed
        self._open = OpenBatches(self._writer)
        self.call_log = CallLog(self._writer)

    def review(self, source: Source = "conversations") -> Review:
        """The next batch for the calling agent."""
        self._writer.require_writable()
        self._wait_for_index(_INDEX_SECONDS)
        with self._applying_alone():
            waiting = self._waiting_in(source)
        pending = self._pending(source, waiting, AGENT_BATCH_CHARS)
        if (first := next(pending, None)) is None:
            return Review(source)
        # Turns that hold nothing to show, such as "thanks", are no reason to ask for another review.
        remaining = sum(map(len, waiting.values())) - len(first.covered) if next(pending, None) else 0
        return replace(self.open(first, AGENT_BATCH_CHARS), remaining=remaining)

    def plan(self, source: Source, characters: int, index_seconds: float = _INDEX_SECONDS) -> Iterator[Review]:
        """All that waits, as batches to `open` one by one. This writes nothing."""
        self._wait_for_index(index_seconds)
        return self._pending(source, self._waiting_in(source), characters)

    def open(self, review: Review, characters: int) -> Review:
        """Add the memories that the turns touch, and give the batch an id under which it can be applied."""
        place = self._services_of(review.project).place
        memories = review.memories or reviews.touched_memories(place, review.turns, characters // 3)
        whole_memories = self._search.get_many([memory.hit.id for memory in memories], place.project)
        batch = OpenBatch(
            id="",
            source=review.source,
            project=review.project,
            turns={shown.turn.id: fingerprint(shown.turn) for shown in review.turns},
            memories={hit.id: fingerprint(hit) for hit in whole_memories},
            covered=review.covered,
            only_recorded=bool(review.turns) and all(layout.is_record(shown.turn.path) for shown in review.turns),
        )
        return replace(review, memories=memories, batch=self._open.open(batch))

    def apply(self, batch_id: str, changes: list[Change]) -> Applied:
        """Store all the changes or none. Only then do the batch's turns count as reviewed."""
        self._writer.require_writable()
        with self._applying_alone():
            batch = self._unapplied(batch_id)
            services = self._services_of(batch.project)
            additions, skipped = Guards(services.place, services.memory.forgetting, batch).check(changes)
            ids = []
            if additions:
                self._open.store(replace(batch, applying=True))
                ids = [stored.id for stored in services.memory.writing.apply(additions) if not stored.duplicate]
            # If the entries are stored, the call has succeeded. The next call then makes up for a missing receipt.
            with contextlib.suppress(*([SoulError] if ids else [])):
                self._close(batch, ids)
        return Applied(ids, skipped)

    def undo(self, batch_id: str) -> Undone:
        """Take back all that a batch stored. Its turns stay reviewed, so that they are not learned from again."""
        self._writer.require_writable()
        with self._applying_alone():
            receipt = self._receipt(batch_id)
            facts = self._facts_of(batch_id, receipt)
            if not receipt and not facts:
                raise NotFound(f"No applied batch has the id {batch_id[:64]!r}. `get` shows a learned entry's batch.")
            if receipt and receipt.facts and not facts:
                raise Conflict(f"The batch {batch_id} is undone already. memory `restore` brings an entry back.")
            return self._take_back(facts)

    def undo_fact(self, entry_id: str) -> Undone:
        fact = self._own.place.entry(entry_id, "id").hit
        if not fact.batch:
            raise NotFound(f"The memory {entry_id} was not learned, so there is nothing to undo. Forget it instead.")
        return self._take_back([fact])

    def batches(self) -> list[AppliedBatch]:
        """The applied batches that are seen from here, newest first."""
        projects = self._own.memory.record.projects
        receipts = {one.batch: one for one in self._reviewed.receipts() if not projects or one.project in projects}
        live = self._search.list(Scope(projects, sources=("learned",)), _MOST_LISTED_FACTS, 0).entries
        ids = [*(fact for receipt in receipts.values() for fact in receipt.facts), *(hit.id for hit in live)]
        facts: dict[str, list[Hit]] = {batch: [] for batch in receipts}
        for hit in self._search.get_many(list(dict.fromkeys(ids))):
            facts.setdefault(hit.batch, []).append(hit)
        usage = {call.batch: call.usage for call in self.call_log.calls()}
        found = [_applied(batch, receipts.get(batch), hits, usage.get(batch, Usage())) for batch, hits in facts.items()]
        return sorted(found, key=lambda batch: batch.when.timestamp() if batch.when else 0, reverse=True)

    def waiting(self) -> Waiting:
        conversations, imports = self._waiting_in("conversations"), self._waiting_in("imports")
        return Waiting(sum(map(len, conversations.values())), sum(map(len, imports.values())))

    def spending(self) -> Spending:
        calls = self.call_log.calls()
        today = [call for call in calls if call.when.astimezone().date() == date.today()]
        usage, usage_today = (Usage.total(call.usage for call in some) for some in (calls, today))
        return Spending(len(calls), usage, len(today), usage_today, self._cap.used(), self._cap.calls)

    def _wait_for_index(self, seconds: float) -> None:
        """A large import takes a while to index, and until then its newest turns may be missing."""
        deadline = time.monotonic() + seconds
        # Each call of `indexed` works on the index for a moment.
        while not self._search.indexed():
            if time.monotonic() > deadline:
                raise Busy("The home is still being indexed. Call review again in a minute.")

    def _waiting_in(self, source: Source) -> dict[str, list[str]]:
        """For each project, the ids of the turns (newest first) or the keys of the groups that are not reviewed."""
        own = self._own
        own.place.recover()
        own.memory.record.expire()
        projects = own.place.projects[::-1] if own.place.project else ("", *own.home.projects())
        if source == "memories":
            groups = {project: self._groups(project) for project in projects}
            return {
                name: [reviews.group_key(one) for one in (*some, full) if one] for name, (some, full) in groups.items()
            }
        reviewed = self._reviewed.ids(source)
        return {
            project: [
                turn_id
                for turn_id in self._search.ids(Scope((project,), sources=_ENTRY_SOURCES[source]))
                if turn_id not in reviewed
            ]
            for project in projects
        }

    def _pending(self, source: Source, waiting: dict[str, list[str]], characters: int) -> Iterator[Review]:
        for project, ids in waiting.items():
            if not ids:
                continue
            if source == "memories":
                yield from reviews.of_groups(self._services_of(project).place, *self._groups(project), characters)
                continue
            # Conversations are read in the order in which they happened, so that a later fact replaces an earlier.
            for chosen in select(self._search, project, ids, source == "imports", characters):
                yield Review(source, project, turns=chosen.shown, covered=chosen.covered)

    def _groups(self, project: str) -> tuple[list[list[Hit]], list[Hit]]:
        """A project's groups that are not reviewed, and its profile if that is over its budget."""
        services = self._services_of(project)
        reviewed = self._reviewed.ids("memories")
        groups = [
            group
            for group in services.memory.tidying.groups(_MOST_GROUPS + len(reviewed), project)
            # A group of shared entries alone comes up with the shared files.
            if any(hit.project == project for hit in group) and reviews.group_key(group) not in reviewed
        ]
        profile = services.context.profile()
        whole = [hit for hit in (*profile.entries, *profile.cut) if hit.project in services.place.projects]
        is_own = any(hit.project == project for hit in whole)
        return groups, whole if profile.cut and is_own and reviews.group_key(whole) not in reviewed else []

    @contextlib.contextmanager
    def _applying_alone(self) -> Iterator[None]:
        """Hold the lock on applying, after finishing any batch whose process died while it held that lock."""
        lock = self._writer.root / ".state" / "learning" / "apply.lock"
        with storage_errors("lock", lock), disk.locked(lock):
            for batch in self._open.all():
                if batch.applying:
                    self._services_of(batch.project).place.recover()
                    if facts := self._facts_of(batch.id, None):
                        self._close(batch, [hit.id for hit in facts])
                    else:
                        self._open.store(replace(batch, applying=False))
            yield

    def _unapplied(self, batch_id: str) -> OpenBatch:
        batch = self._open.get(batch_id)
        if batch is None and not self._receipt(batch_id):
            raise NotFound(f"No open batch has the id {batch_id[:64]!r}. Call review for one.")
        if batch is None or not self._reviewed.ids(batch.source).isdisjoint(batch.covered):
            raise Conflict(f"The batch {batch_id} is reviewed already. Nothing was stored; call review for the next.")
        return batch

    def _close(self, batch: OpenBatch, facts: list[str]) -> None:
        receipt = Receipt(batch.id, batch.source, batch.project, now(), current_author().via, batch.covered, facts)
        self._reviewed.add(receipt, expires=batch.only_recorded)
        self._open.remove(batch.id)

    def _receipt(self, batch_id: str) -> Receipt | None:
        return next((receipt for receipt in self._reviewed.receipts() if receipt.batch == batch_id), None)

    def _facts_of(self, batch_id: str, receipt: Receipt | None) -> list[Hit]:
        """The receipt also knows entries that were replaced since. Another clone has only the entries to go by."""
        live = self._search.ids(Scope(batch=batch_id)) if batch_id else []
        return self._search.get_many(list(dict.fromkeys([*(receipt.facts if receipt else ()), *live])))

    def _take_back(self, facts: list[Hit]) -> Undone:
        if not facts:
            return Undone([], [])
        for fact in facts:
            if newer := self._search.get(fact.id, fact.project).replaced_by:
                raise Conflict(f"{fact.id} was since replaced by {newer}. Nothing was undone; take that back first.")
        outcome = self._own.memory.forgetting.forget([fact.id for fact in facts], revert=True)
        return Undone(outcome.entries, outcome.revived)


def _applied(batch_id: str, receipt: Receipt | None, facts: list[Hit], usage: Usage) -> AppliedBatch:
    if receipt:
        undone = bool(receipt.facts) and not facts
        when = parse_time(receipt.when)
        return AppliedBatch(batch_id, when, receipt.source, receipt.project, receipt.via, facts, undone, usage)
    # Only a batch of recorded turns loses its receipt: after 30 days, or on another clone.
    first = facts[0]
    return AppliedBatch(batch_id, first.when, "conversations", first.project, first.via, facts, False, usage)
