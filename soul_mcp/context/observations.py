"""What the inner voice notices with no model. Each observation is one line, with the call that settles it."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import combinations

from soul_mcp.context.compose import Composition
from soul_mcp.context.handover import dated, last_worked
from soul_mcp.exceptions import SoulError
from soul_mcp.limits import clip
from soul_mcp.memory.profile import Profile
from soul_mcp.memory.quoting import quote
from soul_mcp.memory.service import Memory
from soul_mcp.memory.turns import words_of
from soul_mcp.search import FACTS, Hit, Search, telling, terms_of_substance
from soul_mcp.store import layout
from soul_mcp.store.dates import localize
from soul_mcp.store.entries import stable_id
from soul_mcp.store.home import Home
from soul_mcp.store.state import Counts, Document

_MOST_SHOWN = 3
_QUOTED_CHARS = 120
# An entry that seems to disagree with more than this many is one of a series, such as the rooms of a house.
_MOST_RIVALS = 2
# An agent that has passed over an observation this often will not settle it. The page and `inquiry` still have it.
_WAKES = 3
_DISMISSED = 1_000
_MOST_COUNTED = 500
_NEW_RULE = timedelta(days=3)
_CORRECTIONS_WITHIN = timedelta(days=90)
_COMPARED_TURNS = 40
_COMPARED_FACTS = 100
_READ_CHARS = 400
_PAD_BEHIND = timedelta(days=21)
_ROWS_FOR_IDENTITY = 5


@dataclass(frozen=True)
class Observation:
    """`noticed` is a sentence that suits the person too, and `call` tells the agent how to settle it.

    `key` stays the same for as long as its cause does, and holds none of the person's words.
    """

    kind: str
    key: str
    noticed: str
    call: str
    wakes: int = _WAKES

    def __str__(self) -> str:
        return f"{self.noticed} {self.call}"


class Observations:
    def __init__(self, home: Home, memory: Memory, search: Search) -> None:
        self._home, self._memory, self._search = home, memory, search
        self._counts = Counts(Document(home.writer, home.root / ".state" / "observations.json"), _MOST_COUNTED)

    def noticed(self, composition: Composition, profile: Profile, for_wake: bool) -> list[Observation]:
        """The most pressing first."""
        # The calls that would settle them are refused in a read-only home.
        if self._home.writer.read_only:
            return []
        found: list[Observation] = []
        # If the memory cannot be read, the wake names that already.
        with contextlib.suppress(SoulError):
            found += self._contradictions()
            found += self._new_rules(profile)
            found += self._repeated_corrections(profile)
            found += self._pad_behind(composition.pad_written)
        if len(profile.entries) >= _ROWS_FOR_IDENTITY and not composition.has_identity:
            noticed = "Enough is known by now to write the agent's identity."
            call = f"At a quiet moment, draft {layout.IDENTITY} with the user, and save it with files `write`."
            found.append(Observation("identity", "identity", noticed, call, wakes=1))
        counts = self._counts.read()
        return [one for one in found if counts[one.key] < (one.wakes if for_wake else _DISMISSED)][:_MOST_SHOWN]

    def count_as_told(self, told: list[Observation], for_good: bool = False) -> None:
        self._counts.add([one.key for one in told], _DISMISSED if for_good else 1)

    def _pad_behind(self, written: date | None) -> Iterator[Observation]:
        project = self._home.project_name
        if written and (worked := last_worked(self._search, project)) and worked - written >= _PAD_BEHIND:
            path = layout.in_project(project, layout.PAD)
            noticed = f"The Pad is from {dated(written)}, and work has gone on since, so its next steps may be done."
            key = stable_id(path, str(written))
            yield Observation("pad", key, noticed, f"Bring {path} up to date with files `write`.")

    def _contradictions(self) -> Iterator[Observation]:
        pairs = self._memory.tidying.contradictions()
        rivals = Counter(hit.id for pair in pairs for hit in (pair.older, pair.newer))
        for pair in pairs:
            older, newer = pair.older, pair.newer
            if max(rivals[older.id], rivals[newer.id]) > _MOST_RIVALS:
                continue
            noticed = f"Two memories seem to disagree: {_quoted(older.text)}, and later {_quoted(newer.text)}."
            call = f'If so, memory `remember` what holds now, with replaces ["{older.id}", "{newer.id}"].'
            yield Observation("contradiction", f"{older.id} {newer.id}", noticed, f"{call} If not, soul `dismiss`.")

    def _new_rules(self, profile: Profile) -> Iterator[Observation]:
        rules = [hit for hit in profile.rules if hit.batch]
        since = localize(datetime.now()) - _NEW_RULE
        receipts = self._memory.record.reviewed.receipts("conversations", since) if rules else []
        new = {fact for receipt in receipts if receipt.when >= since.date().isoformat() for fact in receipt.facts}
        for hit in rules:
            if hit.id in new:
                call = f"Tell the user in a line. If it is wrong, memory `forget` {hit.id}."
                yield Observation("rule", hit.id, f"A new rule was learned: {_quoted(hit.text)}.", call, wakes=1)

    def _repeated_corrections(self, profile: Profile) -> Iterator[Observation]:
        since = localize(datetime.now()) - _CORRECTIONS_WITHIN
        turns = self._search.get_many(self._search.telling_turns(since, _COMPARED_TURNS))
        terms = {turn.id: terms_of_substance(words_of(turn, "User")[:_READ_CHARS]) for turn in turns}
        told: set[str] = set()
        for newer, older in combinations(turns, 2):
            shared = terms[newer.id] & terms[older.id]
            is_alike = len(shared) >= max(2, min(len(terms[newer.id]), len(terms[older.id])) / 2)
            if not is_alike or told & {newer.id, older.id} or not (_is_rule(newer) and _is_rule(older)):
                continue
            told |= {newer.id, older.id}
            facts = [*(row.hit for row in profile.rows), *self._search.recent(None, _COMPARED_FACTS, FACTS)]
            if any(
                fact.source in told or 2 * len(shared & terms_of_substance(fact.text)) >= len(shared) for fact in facts
            ):
                continue
            if len(self._memory.record.quotable([newer, older])) == 2:
                noticed = f"The user has said this twice, and no rule says so: {_quoted(words_of(newer, 'User'))}."
                yield Observation("correction", newer.id, noticed, "Store it with memory `remember`, always true.")


def _is_rule(turn: Hit) -> bool:
    return telling.kinds(words_of(turn, "User"))["rule"] >= telling.TELLS


def _quoted(text: str) -> str:
    return quote(clip(text, _QUOTED_CHARS))
