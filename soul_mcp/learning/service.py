"""Review, apply and undo: the same for the tool, the command, the background run and the page."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from soul_mcp.exceptions import Conflict, NotFound, SoulError
from soul_mcp.learning import evidence
from soul_mcp.learning.backlog import Backlog, ProjectServices, Wanted
from soul_mcp.learning.changes import Change, Guards, Skipped
from soul_mcp.learning.offers import Offers
from soul_mcp.learning.review import Review, Source, touched_by, within
from soul_mcp.learning.state import FOLDER, CallLog, OpenBatch, OpenBatches, fingerprint
from soul_mcp.memory.reviewed import Receipt
from soul_mcp.providers.base import Usage
from soul_mcp.search import Hit, Listing, Scope, is_steering
from soul_mcp.store import disk, layout
from soul_mcp.store.author import acting_as, current_author
from soul_mcp.store.dates import parse_time
from soul_mcp.store.state import DailyCap, now
from soul_mcp.store.text import storage_errors

# What learned entries have as `via` when no host's agent made them.
VIA = "learn"
# The characters of turns in a batch. Its memories take up to half as many again.
AGENT_BATCH_CHARS = 15_000
INDEX_SECONDS = 20
_MOST_LISTED_FACTS = 2_000


@dataclass(frozen=True)
class Applied:
    """`outside_profile` names the new entries that rest on words which may have been pasted."""

    ids: list[str]
    skipped: list[Skipped]
    done: list[str]
    outside_profile: list[str]


@dataclass(frozen=True)
class Undone:
    """The learned entries that went, the older ones that count again, and the to-dos that are open again."""

    removed: list[Hit]
    revived: list[Hit]
    reopened: list[Hit] = field(default_factory=list)

    def result(self) -> dict[str, list[str]]:
        hits = {"ids": self.removed, "revived": self.revived} | ({"reopened": self.reopened} if self.reopened else {})
        return {name: [hit.id for hit in some] for name, some in hits.items()}


@dataclass(frozen=True)
class AppliedBatch:
    """`facts` are its entries that are still stored."""

    id: str
    when: datetime | None
    source: str
    project: str
    via: str
    facts: list[Hit]
    usage: Usage


class Learning:
    """Blocking and thread-safe.

    A fact goes to the project of its turn, whose services `services_of` gives, unless it is marked as shared.
    """

    def __init__(
        self, own: ProjectServices, services_of: Callable[[str], ProjectServices], cap: DailyCap, cache: Path
    ) -> None:
        self._own, self._services_of = own, services_of
        self._writer, self._search = own.place.writer, own.place.search
        self._reviewed = own.memory.record.reviewed
        self._open = OpenBatches(self._writer)
        self.backlog = Backlog(own, services_of)
        self.offers = Offers(own, self.open, cache)
        self.call_log = CallLog(self._writer, cap)

    def review(self, source: Source = "conversations") -> Review:
        """The next batch for the calling agent."""
        self._writer.require_writable()
        first = next(self.plan(source, AGENT_BATCH_CHARS), None)
        return self.open(first, AGENT_BATCH_CHARS // 2) if first else Review(source)

    def seems_telling(self, prompt: str) -> bool:
        """Whether the words that the person surely typed seem to tell something lasting."""
        own_words = evidence.words_in(evidence.split(prompt), evidence.Voice.OWN)
        return not is_steering(own_words) and self._search.clearly_tells(own_words)

    def plan(
        self, source: Source, characters: int, index_seconds: float = INDEX_SECONDS, wanted: Wanted = lambda _: True
    ) -> Iterator[Review]:
        """What waits, as batches to `open` one by one. It waits that long for a large import to be indexed."""
        if not self._writer.read_only and any(batch.applying for batch in self._open.all()):
            with self._lock():
                self._finish_interrupted()
        return self.backlog.batches(source, characters, index_seconds, wanted)

    def open(self, review: Review, characters: int, with_profile: bool = False) -> Review:
        """Add up to `characters` of the memories that the turns touch, and give the batch an id to apply it under.

        `with_profile` is for a model that has not been given the profile by `wake`, and so could not keep it current.
        """
        services = self._services_of(review.project)
        place = services.place
        if review.turns:
            profile = services.memory.profile().entries if with_profile else []
            hits = [hit for hit in (*touched_by(place, review.turns), *profile) if hit.project in place.projects]
            memories = within(place, hits, characters)
        else:
            # An earlier batch of the same run may have merged some of them.
            memories = [memory for memory in review.memories if not place.get(memory.hit.id).replaced_by]
        whole_memories = self._search.get_many([memory.hit.id for memory in memories], place.project)
        batch = OpenBatch(
            id="",
            source=review.source,
            project=review.project,
            turns={shown.turn.id: fingerprint(shown.turn) for shown in review.turns},
            memories={hit.id: fingerprint(hit) for hit in whole_memories},
            covered=review.covered,
            only_recorded=bool(review.turns) and all(layout.is_expiring(shown.turn.path) for shown in review.turns),
        )
        return replace(review, memories=memories, batch=self._open.open(batch))

    def apply(self, batch_id: str, changes: list[Change]) -> Applied:
        """Store all the changes or none. Only then do the batch's turns count as reviewed."""
        author = current_author()
        # A model wrote these entries, so they must not count as the person's even if they came by the command line.
        with self._lock(), acting_as(replace(author, via=VIA) if author.is_person else author):
            self._finish_interrupted()
            batch = self._unapplied(batch_id)
            services = self._services_of(batch.project)
            checked = Guards(services.place, services.memory.forgetting, batch).check(changes)
            batch = replace(batch, applying=True, done=list(dict.fromkeys(checked.done)))
            if checked.additions or batch.done:
                self._open.store(batch)
            stored = zip(checked.additions, services.memory.writing.apply(checked.additions), strict=True)
            new = {one.id: addition for addition, one in stored if not one.duplicate}
            try:
                self._close(batch, list(new))
            except SoulError:
                # If entries were stored, the call has succeeded, and the next one makes up for the rest.
                if not new:
                    raise
        return Applied(list(new), checked.skipped, batch.done, [one for one in new if new[one].pasted])

    def undo(self, batch_id: str) -> Undone:
        """Take back all that a batch stored. Its turns stay reviewed, so that they are not learned from again."""
        with self._lock():
            self._finish_interrupted()
            receipt = self._receipt(batch_id)
            facts = self._facts_of(batch_id, receipt)
            if not receipt and not facts:
                raise NotFound(f"No applied batch has the id {batch_id[:64]!r}. `get` shows a learned entry's batch.")
            if receipt and receipt.facts and not facts:
                raise Conflict(f"The batch {batch_id} is undone already. memory `restore` brings an entry back.")
            if edited := next(filter(self._own.place.written_by_person, facts), None):
                raise Conflict(f"The person has since edited {edited.id}. Nothing was undone; forget each by its id.")
            undone = self._take_back(facts)
            closed = [hit.id for hit in self._search.get_many(receipt.done if receipt else ()) if hit.done]
            return replace(undone, reopened=self._own.memory.agenda.done(closed, reopen=True)) if closed else undone

    def undo_facts(self, ids: list[str]) -> Undone:
        """Take back those of these learned entries that are still stored and that nothing has replaced."""
        facts = [fact for fact in self._search.get_many(ids) if fact.batch]
        return self._take_back([fact for fact in facts if not self._search.get(fact.id, fact.project).replaced_by])

    def batches(
        self, projects: tuple[str, ...] | None = None, limit: int = 50, offset: int = 0, only_findings: bool = False
    ) -> tuple[list[AppliedBatch], int]:
        """The batches of a page of the live learned entries, newest first, and the number of all those entries.

        A batch has the facts that are seen in `projects`, wherever they were learned.
        """
        scope = Scope(projects, sources=("learned",))
        if only_findings:
            findings = [hit for hit in self._search.list(scope, _MOST_LISTED_FACTS).entries if hit.finding]
            page = Listing(findings[offset : offset + limit], len(findings))
        else:
            page = self._search.list(scope, limit, offset)
        receipts = {receipt.batch: receipt for receipt in self._reviewed.receipts()}
        usage, found = self.call_log.usage_by_batch(), []
        for batch in dict.fromkeys(hit.batch for hit in page.entries):
            facts = [fact for fact in self._facts_of(batch, receipts.get(batch)) if fact.finding or not only_findings]
            facts = [fact for fact in facts if projects is None or fact.project in projects]
            found += [_applied(batch, receipts.get(batch), facts, usage.get(batch, Usage()))] if facts else []
        return found, page.total

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        """Only one batch of a home is applied or undone at a time. This is taken before any file's lock."""
        self._writer.require_writable()
        lock = self._writer.root / FOLDER / "apply.lock"
        with storage_errors("lock", lock), disk.locked(lock):
            yield

    def _finish_interrupted(self) -> None:
        """If a process died while it applied a batch, the batch counts as applied if its entries were stored."""
        for batch in self._open.all():
            if batch.applying:
                self._own.place.recover()
                if facts := self._facts_of(batch.id, None):
                    self._close(batch, [hit.id for hit in facts])
                else:
                    self._open.store(replace(batch, applying=False, done=[]))

    def _unapplied(self, batch_id: str) -> OpenBatch:
        batch = self._open.get(batch_id)
        if batch is None and not self._receipt(batch_id):
            raise NotFound(f"No open batch has the id {batch_id[:64]!r}. Call review for one.")
        if batch is None or not self._reviewed.ids(batch.source).isdisjoint(batch.covered):
            raise Conflict(f"The batch {batch_id} is reviewed already. Nothing was stored; call review for the next.")
        return batch

    def _close(self, batch: OpenBatch, facts: list[str]) -> None:
        """What follows the storing of a batch's entries. It can be done again after an interruption."""
        if to_dos := [hit.id for hit in self._search.get_many(batch.done, batch.project) if hit.is_open]:
            self._services_of(batch.project).memory.agenda.done(to_dos)
        via = current_author().via
        receipt = Receipt(batch.id, batch.source, batch.project, now(), via, batch.covered, facts, batch.done)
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
        when = parse_time(receipt.when)
        return AppliedBatch(batch_id, when, receipt.source, receipt.project, receipt.via, facts, usage)
    # Only a batch of recorded turns loses its receipt: after 30 days, or on another clone.
    first = facts[0]
    return AppliedBatch(batch_id, first.when, "conversations", first.project, first.via, facts, usage)
