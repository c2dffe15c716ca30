"""To-dos and coming events: what is on the agenda, marking something done, and changing its dates.

Days are those of this machine's time zone, which is the person's. Only a caller's word opens, closes or dates an entry.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta

from soul_mcp import limits
from soul_mcp.memory.place import Place
from soul_mcp.memory.record import Record
from soul_mcp.memory.requests import id_list, require_text
from soul_mcp.memory.turns import may_hold_paste, words_of
from soul_mcp.search import Hit, telling, terms_of_substance
from soul_mcp.store.dates import day_of, localize, stamp
from soul_mcp.store.entries import Entry, encoded
from soul_mcp.store.secrets import masked

DAYS_AHEAD = 7
# For so many items, so many turns are looked at for a later word of the person's.
_FOLLOWED_ITEMS, _COMPARED_TURNS = 10, 30
_SHORT_REMARK_TERMS = 5


@dataclass(frozen=True)
class Item:
    """An open entry or an event. `at` is its day or its local time, and None for a to-do without a date."""

    hit: Hit
    at: date | None

    @classmethod
    def of(cls, hit: Hit) -> "Item":
        at = hit.due if hit.is_open else hit.when
        if isinstance(at, datetime):
            # An event that was given only a day is stored at that day's midnight. A time that is too far off for the
            # system's clock keeps its own zone.
            with contextlib.suppress(OSError, OverflowError, ValueError):
                at = at.date() if not hit.due and at.time() == time.min else at.astimezone()
        return cls(hit, at)

    @property
    def day(self) -> date:
        return day_of(self.at or date.max)

    @property
    def is_overdue(self) -> bool:
        is_past = self.at < localize(datetime.now()) if isinstance(self.at, datetime) else self.day < date.today()
        return self.hit.is_open and is_past

    @property
    def has_come(self) -> bool:
        return self.day <= date.today()

    @property
    def day_name(self) -> str:
        """A model seldom knows today's date, and is poor at weekdays."""
        days = (self.day - date.today()).days
        return {0: "today", 1: "tomorrow", -1: "yesterday"}.get(
            days, f"{-days} days ago" if days < 0 else f"{self.day:%A}"
        )


@dataclass(frozen=True)
class Coming:
    """`items` are overdue or at most some days ahead, earliest first. `others` are the rest, with the undated last."""

    items: list[Item] = field(default_factory=list)
    others: list[Item] = field(default_factory=list)


class Agenda:
    def __init__(self, place: Place, record: Record) -> None:
        self._place, self._record = place, record

    def coming(self, days: int = DAYS_AHEAD, seconds: float | None = None) -> Coming:
        """A date binds the person wherever they work, so `items` are of every project.

        Inside a project, `others` are only its own and the shared ones. `seconds` limits the wait for the index.
        Without that hurry, an item has as `later` what the person seems to have said about it since.
        """
        place, today = self._place, date.today()
        found = [Item.of(hit) for hit in place.search.agenda(seconds) if not hit.is_expired]
        found = [item for item in found if item.hit.is_open or (item.day >= today and _is_event(item.hit))]
        found.sort(key=lambda item: (item.day, not item.is_overdue, stamp(item.at) if item.at else ""))
        last_day = today + timedelta(days)
        here = [item for item in found if not place.project or item.hit.project in place.projects]
        items = [item for item in found if item.day <= last_day]
        if seconds is None:
            items[-_FOLLOWED_ITEMS:] = map(self._with_later_word, items[-_FOLLOWED_ITEMS:])
        return Coming(items, [item for item in here if item.day > last_day])

    def _with_later_word(self, item: Item) -> Item:
        """People say "invoice sent", and a lazy agent calls nothing. This guess is only shown, and closes nothing."""
        hit, terms = item.hit, terms_of_substance(item.hit.text)
        stored = hit.stored or hit.when
        for turn in self._place.search.sharing_words(hit.text, _COMPARED_TURNS):
            said = words_of(turn, "User")
            if not (stored and turn.when and turn.when > stored) or turn.unattended or said.endswith(("?", "？")):
                continue
            if self._place.project and turn.project not in (hit.project, *self._place.projects):
                continue
            own = terms_of_substance(said)
            is_remark = len(own) <= _SHORT_REMARK_TERMS and turn.tells >= telling.MAY_TELL
            if (
                len(own & terms) >= (1 if is_remark else 2)
                and not may_hold_paste(turn)
                and self._record.quotable([turn])
            ):
                return replace(item, hit=replace(hit, later=turn))
        return item

    def done(self, ids: str | Sequence[str], note: str = "", reopen: bool = False) -> list[Hit]:
        """Mark entries as done, or with `reopen` as open again, in one step. An id stands for its latest version."""
        if note:
            require_text("note", note, limits.QUOTE_CHARS)
        changes = {}
        for hit in map(self._place.latest, id_list("id", ids)):
            fields: dict[str, str | None] = {"done": None, "done_note": None, "open": None if hit.due else "yes"}
            if not reopen:
                fields = {"done": stamp(hit.done or localize(datetime.now()))}
                fields |= {"done_note": encoded(masked(note.strip()))} if note else {}
            changes[hit] = fields
        return self._place.set_fields(changes, "memory done")

    def set_due(self, entry_id: str, due: date | None) -> Hit:
        """Give an entry another date. With None it stays a to-do, without a date."""
        due = localize(due) if isinstance(due, datetime) else due
        fields = {"due": stamp(due) if due else None, "open": None if due else "yes"}
        return self._place.set_fields({self._place.latest(entry_id): fields}, "memory due")[0]

    def set_until(self, entry_id: str, until: date | None) -> Hit:
        fields = {"until": stamp(day_of(until)) if until else None}
        return self._place.set_fields({self._place.latest(entry_id): fields}, "memory until")[0]


def _is_event(entry: Entry) -> bool:
    """Whether it was stored ahead of its time. Of one that was written by hand, that is known only until then."""
    return bool(entry.stored or (entry.when and entry.when > localize(datetime.now())))
