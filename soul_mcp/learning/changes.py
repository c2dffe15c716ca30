"""The changes that a model proposes for a batch: checking them, and making entries of them. Nothing here writes."""

import re
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from soul_mcp import limits
from soul_mcp.exceptions import Conflict, InvalidArgument, NotAllowed, NotFound
from soul_mcp.learning import evidence
from soul_mcp.learning.selection import question_answered, said_before
from soul_mcp.learning.state import OpenBatch, fingerprint
from soul_mcp.memory.forgetting import Forgetting
from soul_mcp.memory.place import Place
from soul_mcp.memory.requests import require_text
from soul_mcp.memory.turns import words_of
from soul_mcp.memory.writing import Addition
from soul_mcp.search import FACTS, Hit, Scope, about_whom, key_terms, same_words
from soul_mcp.store.date_phrases import parse_ahead
from soul_mcp.store.dates import day_of, localize, parse_day_or_time, parse_time

# An agent stores a fact a little after the person says it, so a turn may be this much older than what it replaces.
_SAME_MOMENT = timedelta(minutes=10)
_MOST_FAULTS = 10
_COMPARED_HITS = 3
# A fact that has this share of another's words may be that fact in other words.
_SAME_SHARE = 0.8
# A number, or a word with a capital that does not start the text.
_NAME_OR_NUMBER = re.compile(r"\d+|(?<= )[A-Z]\w*")
_DATE_OF_SAYING = re.compile(r"(?:as of |\()\d{4}-\d\d-\d\d", re.IGNORECASE)
# A statement that opens by denying. A "not" further on usually only sets one choice against another.
_NEGATION = re.compile(r"^(?:[\w'’]+ ){0,3}(?:no longer|not|never|\w+n['’]t|stopped|used to)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Change:
    """A fact with its evidence (`source` and `quote`), with the entries that it `replaces`, or with both.

    A change that only marks to-dos as `done` needs no `text`.
    """

    text: str = ""
    source: str | None = None
    quote: str | None = None
    replaces: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    shared: bool | None = None
    always: bool | None = None
    due: str | None = None
    open: bool | None = None
    until: str | None = None
    done: list[str] = field(default_factory=list)
    finding: bool = False


@dataclass(frozen=True)
class Skipped:
    """A change that was sound but is not stored. `change` is its place in the list, from 0."""

    change: int
    reason: str


@dataclass
class Checked:
    """What applying the changes is to do. `done` names the to-dos that it closes."""

    additions: list[Addition] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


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

    def check(self, changes: list[Change]) -> Checked:
        """Raises InvalidArgument, which names every faulty change, so that one more try can mend them all."""
        limits.check("changes", len(changes), limits.CHANGES, "items")
        checked, faults = Checked(), []
        for number, change in enumerate(changes):
            try:
                checked.done += self._completed(change)
                if change.done and not change.text:
                    continue
                addition = self._addition(change)
                if set(addition.replaces) & {old for other in checked.additions for old in other.replaces}:
                    raise InvalidArgument("an earlier change `replaces` the same memory. Keep only the later fact.")
            except (InvalidArgument, NotAllowed, NotFound) as error:
                faults.append(f"changes.{number}: {error}")
                continue
            if reason := self._reason_to_skip(addition, checked.additions):
                checked.skipped.append(Skipped(number, reason))
            else:
                checked.additions.append(addition)
        if faults:
            outcome = "Nothing was stored, and the batch is still open."
            raise InvalidArgument(" ".join([*faults[:_MOST_FAULTS], outcome]))
        return checked

    def _completed(self, change: Change) -> list[str]:
        """The open to-dos that the change closes. Only the person's own words can do that."""
        if not change.done:
            return []
        if not change.source or not change.quote or change.finding:
            raise InvalidArgument("`done` needs `source` with `quote`: the person's words that say so.")
        turn, to_dos = self._turn(change), [self._replaceable(entry_id, "done") for entry_id in change.done]
        _require_newer(turn, to_dos)
        for to_do in to_dos:
            if not to_do.is_open and not to_do.done:
                raise InvalidArgument(
                    f"`done` names {to_do.id}, which is no to-do. If it is untrue now, use `replaces`."
                )
            if self._evidence(change.quote, f"{change.text}\n{to_do.text}", turn).pasted:
                raise InvalidArgument("`done` rests on words that may have been pasted. Ask the person.")
        return [to_do.id for to_do in to_dos if to_do.is_open]

    def _addition(self, change: Change) -> Addition:
        require_text("text", change.text, limits.FACT_CHARS)
        if bool(change.source) != bool(change.quote) or not (change.source or change.replaces):
            raise InvalidArgument("it needs `source` with `quote`, or `replaces`, or all three.")
        replaced = [self._replaceable(entry_id, "replaces") for entry_id in dict.fromkeys(change.replaces)]
        turn = self._turn(change) if change.source else None
        if turn and change.quote:
            shown_by, is_finding = self._evidence(change.quote, change.text, turn), change.finding
            _require_newer(turn, replaced)
        else:
            self._require_rewording(change.text, replaced)
            # A rewording is no more the person's own than what it replaces.
            shown_by = evidence.Evidence("", pasted=any(hit.pasted for hit in replaced))
            is_finding = any(hit.finding for hit in replaced)
        if is_finding and (change.due or change.open or not all(hit.finding for hit in replaced)):
            raise InvalidArgument(
                "a finding is in the assistant's words, so it is no to-do and replaces only findings."
            )
        if shown_by.pasted and turn:
            # Words that may be someone else's push nothing out of the profile.
            replaced = [hit for hit in replaced if not hit.weight]
        until = _date(change.until, "until", turn)
        return Addition(
            text=change.text.strip(),
            when=turn.when if turn else max((hit.when for hit in replaced if hit.when), default=None),
            tags=change.tags or list(dict.fromkeys(tag for hit in replaced for tag in hit.tags))[: limits.TAGS],
            replaces=[hit.id for hit in replaced],
            shared=change.shared,
            always=None if shown_by.pasted or is_finding else change.always,
            batch=self._batch.id,
            source=turn.id if turn else "",
            quote=shown_by.quote,
            finding=is_finding,
            pasted=shown_by.pasted,
            open=change.open,
            due=_date(change.due, "due", turn),
            until=until and day_of(until),
        )

    def _turn(self, change: Change) -> Hit:
        """Any turn that the batch covers will do, also one that the judge passed over."""
        turn = self._turns.get(change.source or "")
        if not turn and change.source and change.source in self._batch.covered:
            turn = self._place.get(change.source).hit
        if turn and not turn.unattended and words_of(turn, "Assistant" if change.finding else "User"):
            return turn
        if change.finding:
            raise InvalidArgument("`source` is not one of the assistant's turns in this batch, so it is no `finding`.")
        raise InvalidArgument(
            "`source` is not one of the person's turns in this batch. "
            "Stored memories are no evidence, and the assistant's words only with `finding`: true."
        )

    def _evidence(self, quote: str, fact: str, turn: Hit) -> evidence.Evidence:
        require_text("quote", quote, limits.QUOTE_CHARS)
        if answer := words_of(turn, "Assistant"):
            return evidence.in_answer(quote, fact, answer)
        prompt, before = words_of(turn, "User"), said_before(self._place.search, turn)
        return evidence.in_prompt(quote, fact, prompt, question_answered(prompt, before), before)

    def _live(self, entry_id: str) -> Hit:
        try:
            detail = self._place.get(entry_id)
        except NotFound:
            raise _changed(entry_id) from None
        if detail.replaced_by:
            raise _changed(entry_id)
        return detail.hit

    def _replaceable(self, entry_id: str, name: str) -> Hit:
        detail = self._place.entry(entry_id, name)
        if detail.replaced_by:
            raise _changed(entry_id)
        if detail.hit.origin or detail.hit.conversation or detail.hit.project not in self._place.projects:
            raise InvalidArgument(f"`{name}` names {entry_id}, which is a turn or another project's memory.")
        return detail.hit

    def _require_rewording(self, text: str, replaced: list[Hit]) -> None:
        """With no quote, a change may only tidy what a model wrote."""
        for hit in replaced:
            if self._place.written_by_person(hit):
                raise InvalidArgument(f"the person wrote {hit.id}, so only a `quote` of theirs can replace it.")
        # Beside turns, new words could have come from a paste or from the assistant.
        terms = evidence.roots_of(text)
        known = {term for hit in replaced for term in evidence.roots_of(hit.text)}
        if self._batch.turns and 2 * len(terms & known) <= len(terms):
            raise InvalidArgument("`text` says more than the memories that it replaces, so it needs a `quote`.")

    def _reason_to_skip(self, new: Addition, earlier: list[Addition]) -> str | None:
        if new.source and self._was_forgotten(new):
            return "It was forgotten, and is not learned again."
        if new.replaces:
            return None
        scope = Scope(("",) if new.shared else self._place.projects, sources=FACTS)
        stored = self._place.search.find(new.text, scope, _COMPARED_HITS).hits
        texts = [hit.text for hit in stored if not _comes_up_again(hit, new)] + [other.text for other in earlier]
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


def _comes_up_again(stored: Hit, new: Addition) -> bool:
    """Whether the same words would mean another occasion: a chore for another day, or a thing that was over."""
    if new.due and stored.due:
        return day_of(new.due) != day_of(stored.due)
    is_done = (new.open or new.due) and stored.done and new.when and stored.done < new.when
    return bool(is_done or (stored.until and new.when and stored.until < day_of(new.when)))


def _date(text: str | None, name: str, turn: Hit | None) -> date | None:
    """A word like "friday" counts from today, so it is taken only if the turn was said today."""
    if not text:
        return None
    if turn and turn.when and day_of(turn.when) != date.today() and not parse_day_or_time(text):
        raise InvalidArgument(f"`{name}` must be written like 2026-03-14, counted from the day of the turn.")
    return parse_ahead(text, f"`{name}`")


def _require_newer(turn: Hit, replaced: list[Hit]) -> None:
    for hit in replaced:
        # A memory with a date in the future, such as an appointment's, was not stored on that date.
        if hit.when and turn.when and turn.when + _SAME_MOMENT < hit.when <= localize(datetime.now()):
            raise InvalidArgument(f"the turn is older than the memory {hit.id}, so it cannot change it.")


def _changed(entry_id: str) -> Conflict:
    return Conflict(f"{entry_id} has changed since this batch was reviewed. Nothing was stored; call review again.")


class KnownFact:
    """Tells a forgotten fact in other words from a new fact that only resembles it."""

    def __init__(self, text: str) -> None:
        self._text = _DATE_OF_SAYING.sub("", text)
        self._terms = _terms_of(self._text)

    def restated_by(self, text: str, quote: str) -> bool:
        terms, quoted = _terms_of(text), _terms_of(quote)
        # A quote may hold two facts, so it counts only if the text takes nothing else from it.
        has_its_words = self._is_in(terms) or (self._is_in(terms | quoted) and terms & quoted <= self._terms)
        return has_its_words and not self._differs_from(text, terms)

    def _is_in(self, terms: set[str]) -> bool:
        return len(self._terms) > 1 and len(self._terms & terms) >= _SAME_SHARE * len(self._terms)

    def _differs_from(self, text: str, terms: set[str]) -> bool:
        """Whether the text has another name or number, is about someone else, or says the opposite."""
        other_value = _values(self._text) - terms and _values(text) - self._terms
        someone_else = _terms_of(about_whom(text) or about_whom(f"my {text}")) - self._terms
        opposite = bool(_NEGATION.search(text)) != bool(_NEGATION.search(self._text))
        return bool(other_value or someone_else or opposite)


def _terms_of(text: str) -> set[str]:
    # A model writes "the user" where the person says "I".
    return set(key_terms(text)) - {"user"}


def _values(text: str) -> set[str]:
    return _terms_of(" ".join(_NAME_OR_NUMBER.findall(text)))
