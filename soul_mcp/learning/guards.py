"""Checking the changes to a batch, and turning them into entries to store. Nothing here writes."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from soul_mcp import limits
from soul_mcp.exceptions import Conflict, InvalidArgument, NotAllowed, NotFound
from soul_mcp.learning import evidence
from soul_mcp.learning.batches import OpenBatch, fingerprint
from soul_mcp.learning.changes import FACT_CHARS, MOST_CHANGES, QUOTE_CHARS, Change
from soul_mcp.learning.review import FACT_SOURCES
from soul_mcp.learning.sameness import KnownFact
from soul_mcp.learning.selection import turn_before
from soul_mcp.memory.checks import require_text
from soul_mcp.memory.forgetting import Forgetting
from soul_mcp.memory.place import Place
from soul_mcp.memory.turns import words_of
from soul_mcp.memory.writing import Addition
from soul_mcp.search import Hit, Scope, same_words
from soul_mcp.store.dates import localize, parse_time

# An agent stores a fact a little after the person says it, so a turn may be this much older than what it replaces.
_SAME_MOMENT = timedelta(minutes=10)
_MOST_FAULTS = 10
_COMPARED_HITS = 3


@dataclass(frozen=True)
class Skipped:
    """A change that was sound but is not stored. `change` is its place in the list, from 0."""

    change: int
    reason: str


class Guards:
    def __init__(self, place: Place, forgetting: Forgetting, batch: OpenBatch) -> None:
        """Raises Conflict if a turn or a memory is no longer as the review showed it."""
        self._place, self._forgetting, self._batch = place, forgetting, batch
        self._turns = {turn.id: turn for turn in place.search.get_many(list(batch.turns), place.project)}
        for turn_id, shown in batch.turns.items():
            if turn_id not in self._turns or fingerprint(self._turns[turn_id]) != shown:
                raise _changed(turn_id)
        for entry_id, shown in batch.memories.items():
            if fingerprint(self._live(entry_id)) != shown:
                raise _changed(entry_id)
        self._forgotten = [(parse_time(gone.when), KnownFact(gone.text)) for gone in forgetting.forgotten()]

    def check(self, changes: list[Change]) -> tuple[list[Addition], list[Skipped]]:
        """Raises InvalidArgument, which names every faulty change, so that one more try can mend them all."""
        limits.check("changes", len(changes), MOST_CHANGES, "items")
        additions: list[Addition] = []
        skipped, faults = [], []
        for number, change in enumerate(changes):
            try:
                addition = self._addition(change)
                if set(addition.replaces) & {old for other in additions for old in other.replaces}:
                    raise InvalidArgument("an earlier change `replaces` the same memory. Keep only the later fact.")
            except (InvalidArgument, NotAllowed, NotFound) as error:
                faults.append(f"changes.{number}: {error}")
                continue
            if reason := self._reason_to_skip(addition, additions):
                skipped.append(Skipped(number, reason))
            else:
                additions.append(addition)
        if faults:
            outcome = "Nothing was stored, and the batch is still open."
            raise InvalidArgument(" ".join([*faults[:_MOST_FAULTS], outcome]))
        return additions, skipped

    def _addition(self, change: Change) -> Addition:
        require_text("text", change.text, FACT_CHARS)
        if bool(change.source) != bool(change.quote) or not (change.source or change.replaces):
            raise InvalidArgument("it needs `source` with `quote`, or `replaces`, or all three.")
        replaced = [self._replaceable(entry_id) for entry_id in dict.fromkeys(change.replaces)]
        turn, quote = None, ""
        if change.source and change.quote:
            turn = self._turn(change.source)
            quote = self._quote(change.quote, change.text, turn)
            _require_newer(turn, replaced)
        else:
            self._require_rewording(change.text, replaced)
        return Addition(
            text=change.text.strip(),
            when=turn.when if turn else max((hit.when for hit in replaced if hit.when), default=None),
            tags=change.tags or list(dict.fromkeys(tag for hit in replaced for tag in hit.tags))[: limits.TAGS],
            replaces=[hit.id for hit in replaced],
            shared=change.shared,
            always=change.always,
            batch=self._batch.id,
            source=turn.id if turn else "",
            quote=quote,
        )

    def _turn(self, turn_id: str) -> Hit:
        if turn_id not in self._turns:
            raise InvalidArgument(
                "`source` is not one of the person's turns in this batch. "
                "The assistant's words and stored memories are no evidence."
            )
        return self._turns[turn_id]

    def _quote(self, quote: str, fact: str, turn: Hit) -> str:
        require_text("quote", quote, QUOTE_CHARS)
        before = turn_before(self._place.search, turn)
        return evidence.own_quote(quote, fact, words_of(turn, "User"), words_of(before, "Assistant") if before else "")

    def _live(self, entry_id: str) -> Hit:
        try:
            detail = self._place.get(entry_id)
        except NotFound:
            raise _changed(entry_id) from None
        if detail.replaced_by:
            raise _changed(entry_id)
        return detail.hit

    def _replaceable(self, entry_id: str) -> Hit:
        detail = self._place.entry(entry_id, "replaces")
        if detail.replaced_by:
            raise _changed(entry_id)
        if detail.hit.origin or detail.hit.conversation or detail.hit.project not in self._place.projects:
            raise InvalidArgument(f"`replaces` names {entry_id}, which is a turn or another project's memory.")
        return detail.hit

    def _require_rewording(self, text: str, replaced: list[Hit]) -> None:
        """With no quote, a change may only tidy what a model wrote."""
        for hit in replaced:
            if self._place.written_by_person(hit):
                raise InvalidArgument(f"the person wrote {hit.id}, so only a `quote` of theirs can replace it.")
        # Beside turns, new words could have come from a paste or from the assistant.
        terms = evidence.terms_of(text)
        known = {term for hit in replaced for term in evidence.terms_of(hit.text)}
        if self._batch.turns and 2 * len(terms & known) <= len(terms):
            raise InvalidArgument("`text` says more than the memories that it replaces, so it needs a `quote`.")

    def _reason_to_skip(self, new: Addition, earlier: list[Addition]) -> str | None:
        if new.source and self._was_forgotten(new):
            return "It was forgotten, and is not learned again."
        if new.replaces:
            return None
        scope = Scope(("",) if new.shared else self._place.projects, sources=FACT_SOURCES)
        stored = self._place.search.find(new.text, scope, _COMPARED_HITS).hits
        texts = [hit.text for hit in stored] + [other.text for other in earlier]
        if any(same_words(new.text, text) for text in texts):
            return "It is stored already."
        return None

    def _was_forgotten(self, new: Addition) -> bool:
        if self._forgetting.was_forgotten(new.text, new.source) or self._forgetting.was_forgotten(new.quote):
            return True
        return any(
            forgotten.restated_by(new.text, new.quote)
            for when, forgotten in self._forgotten
            # Only what was said before an entry was forgotten can be where that entry came from.
            if when and new.when and new.when <= when
        )


def _require_newer(turn: Hit, replaced: list[Hit]) -> None:
    for hit in replaced:
        # A memory with a date in the future, such as an appointment's, was not stored on that date.
        if hit.when and turn.when and turn.when + _SAME_MOMENT < hit.when <= localize(datetime.now()):
            raise InvalidArgument(f"the turn is older than the memory {hit.id}, so it cannot replace it.")


def _changed(entry_id: str) -> Conflict:
    return Conflict(f"{entry_id} has changed since this batch was reviewed. Nothing was stored; call review again.")
