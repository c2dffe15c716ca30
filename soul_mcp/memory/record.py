"""The record: the prompts and final answers that the hooks keep, as files of entries.

A turn is kept either for good, in conversations/, or in .state/ until it expires after 30 days.
"""

import contextlib
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

from soul_mcp import limits
from soul_mcp.config import env
from soul_mcp.exceptions import SoulError
from soul_mcp.memory.place import Place
from soul_mcp.memory.quoting import both_ends
from soul_mcp.memory.requests import require_text
from soul_mcp.memory.reviewed import Reviewed
from soul_mcp.memory.turns import (
    AFTERMATH,
    HOOK_SOURCES,
    Retired,
    Speaker,
    conversation_of,
    is_prompt,
    is_turn,
)
from soul_mcp.search import RECORD_DAYS, Hit, Problem, Scope
from soul_mcp.store import blocks, disk, entries, layout
from soul_mcp.store.author import current_author
from soul_mcp.store.dates import localize
from soul_mcp.store.entries import USER, Entry
from soul_mcp.store.secrets import masked
from soul_mcp.store.state import Document
from soul_mcp.store.text import storage_errors
from soul_mcp.store.withheld import Exchange, Withheld, is_turned_off, is_within

# Of a longer turn, the record keeps the start and the end.
_EXPIRING_CHARS, _KEPT_CHARS = 20_000, 200_000
# A repeated turn is looked for this far before where it would start, among this many last turns.
_TAIL_BYTES, _COMPARED_TURNS = 64 * 1024, 8
# Wake warns this many days before turns expire.
_WARNING_DAYS = 7
# How many of the oldest unreviewed turns are looked at for that warning.
_OLDEST_TURNS = 60
# In this folder, the empty file TURN/ENTRY says that the turn of that id repeats the forgotten entry of that id.
UNQUOTED = ".unquoted"
_ID = re.compile(r"[0-9a-f]{12}")
_MOST_LISTED_TURNS = 500


@dataclass(frozen=True)
class RecordedConversation:
    first: Hit
    ended: datetime | None
    turns: int

    @property
    def kept_until(self) -> date | None:
        """None if it is kept for good."""
        path = self.first.path
        return _day_of(path) + timedelta(RECORD_DAYS) if layout.is_expiring(path) and _day_of(path) < date.max else None


class Record:
    """Captured turns that an earlier release wrote into MEMORY.md are read as part of it."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self.reviewed = Reviewed(place.writer)
        self._expired_on: date | None = None

    def add(
        self,
        conversation: str,
        speaker: Speaker,
        text: str,
        when: datetime | None = None,
        for_good: bool = False,
        unattended: bool = False,
        is_off: bool = False,
    ) -> str | None:
        """Keep a turn and give its id. `is_off` says that it was said under SOUL_RECORD=off.

        None if it is withheld, or repeats the conversation's last turn, as when a hook runs twice.
        """
        require_text("text", text, limits.REQUEST_BYTES)
        place, writer = self._place, self._place.writer
        writer.require_writable()
        if not (text := Withheld(writer).keepable(place.project, conversation, speaker, text, is_off).strip()):
            return None
        longest = _KEPT_CHARS if for_good else _EXPIRING_CHARS
        # Masking comes before the last cut, so that a credential is not cut into something that the mask misses.
        text = both_ends(masked(both_ends(text, 4 * longest)), longest)
        when = localize(when or datetime.now()).replace(second=0, microsecond=0)
        turn = Entry(
            entries.new_id(),
            f"{speaker}: {text}",
            when,
            origin="capture" if for_good else "record",
            via=current_author().via,
            conversation=conversation,
            unattended=unattended,
        )
        file = writer.root / layout.turns_path(place.project, when.date(), for_good, writer.root)
        with writer.lock(file):
            if _repeats_last_turn(file, turn):
                return None
            writer.append(file, entries.render(turn))
        if for_good and not unattended:
            place.log("capture")
        self.expire()
        return turn.id

    def may_keep_whole(self, question: str) -> bool:
        """Whether a question to our own model may be logged with its answer. The record's rules hold for it too."""
        is_paused = is_within(Withheld(self._place.writer).pauses(), self._place.project, time.time())
        return Exchange({}).keepable(USER, question, is_paused or is_turned_off(env("SOUL_RECORD"))) == question

    def quotable(self, hits: Sequence[Hit]) -> list[Hit]:
        """The hits that a reply may quote unasked: all but the turns that repeat a forgotten or replaced entry."""
        if not (turns := list(filter(is_turn, hits))):
            return list(hits)
        writer = self._place.writer
        since = min(turn.when.timestamp() if turn.when else 0 for turn in turns) - AFTERMATH.total_seconds()

        def repeating(retired: Iterable[Retired]) -> set[str]:
            return {turn.id for gone in retired for turn in turns if gone.is_repeated_by(turn)}

        marks = {(turn.id, key) for turn in turns for key in disk.names_in(writer.root / UNQUOTED / turn.id)}
        # A mark holds only while its entry is away, whichever machine or editor brings that back.
        back = {hit.id for hit in self._place.search.get_many(key for _, key in marks)} if marks else set()
        hidden = {turn_id for turn_id, key in marks if key not in back}
        hidden |= repeating(
            # A correction has the date of what it corrects, and may have been made at any time since.
            Retired(old, old.project, new.when if new.when != old.when else None, new.text)
            for old, new in self._place.search.replaced_since(since)
        )
        # Which entries of the trash have been put back takes longer to tell, and seldom matters.
        if repeating(Retired.among(writer.trash.stored())) - hidden:
            hidden |= repeating(Retired.among(writer.trash.forgotten()))
        return [hit for hit in hits if hit.id not in hidden or not is_turn(hit)]

    def mark_repeats(self) -> None:
        """Mark the turns that repeat a newly forgotten entry. Call it before a purge or a sync.

        The entry's text is then no longer needed to keep them out of unasked replies, here or on another machine.
        """
        writer = self._place.writer
        marked = Document(writer, writer.root / ".state" / "unquoted.json")
        steps, done = {gone.step for gone in writer.trash.stored()}, set(marked.read_or_empty().get("steps", ()))
        if steps <= done:
            return
        for gone in Retired.among(gone for gone in writer.trash.forgotten() if gone.step not in done and gone.text):
            query = masked(gone.entry.text)[: limits.QUERY_CHARS]
            found = self._place.search.find(query, Scope(None, only_turns=True), limits.HITS)
            repeats = {turn.id for turn in found.hits if gone.is_repeated_by(turn)}
            for turn_id in filter(_ID.fullmatch, repeats | set(gone.entry.source.split())):
                disk.replace(writer.root / UNQUOTED / turn_id / gone.entry.id, b"")
            # While the index is behind, the next call looks again.
            steps = steps if found.complete else done
        marked.write({"steps": sorted(steps)})

    def problems(self) -> list[Problem]:
        """What wake says about the record: that it is paused here, or that turns will soon expire unreviewed."""
        place, found = self._place, []
        for project, since in Withheld(place.writer).paused().items():
            if project in place.projects:
                command = "soul-mcp resume --project" if project else "soul-mcp resume"
                message = f"The user has paused keeping conversations, since {since:%Y-%m-%d}. `{command}` ends that."
                found.append(Problem("paused", "", message))
        if expiring := None if place.writer.read_only else self._first_to_expire_unreviewed():
            project, day = expiring
            message = (
                f"Turns of {day}{project and f' in {project}'} were never reviewed, and are deleted after "
                f"{day + timedelta(days=RECORD_DAYS)}. Call learn `review`, or tell the user that "
                "`soul-mcp install HOST --capture` keeps later turns for good."
            )
            found.append(Problem("turns_expiring", "", message))
        return found

    def _first_to_expire_unreviewed(self) -> tuple[str, date] | None:
        """The project and the day, among all projects: those that are seldom opened have the most to lose."""
        self.expire()
        writer, last_day = self._place.writer, date.today() - timedelta(days=RECORD_DAYS - _WARNING_DAYS)
        if all(_day_of(path) > last_day for path, _ in layout.walk_expiring(writer.root)):
            return None
        if not self._place.search.indexed():
            return None
        search, since = self._place.search, localize(datetime.now()) - timedelta(days=RECORD_DAYS + 1)
        reviewed = self.reviewed.ids("conversations", since)
        waiting = [turn_id for turn_id in search.telling_turns(since) if turn_id not in reviewed]
        for turn in search.get_many(waiting[::-1][:_OLDEST_TURNS]):
            if layout.is_expiring(turn.path) and _day_of(turn.path) <= last_day and is_prompt(turn):
                return turn.project, _day_of(turn.path)
        return None

    def expire(self) -> None:
        """Delete the days that are too old. Call it freely: it looks only once a day, and never fails."""
        writer, today = self._place.writer, date.today()
        if self._expired_on == today or writer.read_only or not self._place.home:
            return
        self._expired_on = today
        oldest_kept = today - timedelta(days=RECORD_DAYS)
        for path, _ in layout.walk_expiring(writer.root):
            with contextlib.suppress(SoulError):
                if _day_of(path) < oldest_kept:
                    writer.change(writer.root / path, lambda _: None, history=False)
        # A receipt is written after the turns that it names, so with two days to spare they have all gone.
        oldest_receipt = time.time() - timedelta(days=RECORD_DAYS + 2).total_seconds()
        for file in self.reviewed.expiring_folder.glob("*.json"):
            with contextlib.suppress(OSError):
                if file.stat().st_mtime < oldest_receipt:
                    disk.delete(file)

    def newest_turn(self) -> tuple[str, datetime] | None:
        """The id and the time of the last thing said in any conversation that is seen from here."""
        self.expire()
        if not (turns := self._place.search.recent(self.projects, 1, HOOK_SOURCES, False)):
            return None
        newest, said = turns[0], turns[0].when or localize(datetime.now())
        # An entry's time has no seconds. For the newest turn, its file's last change supplies them.
        with contextlib.suppress(OSError):
            changed = localize(datetime.fromtimestamp((self._place.writer.root / newest.path).stat().st_mtime))
            said = changed if said <= changed < said + timedelta(minutes=1) else said
        return newest.id, said

    def conversations(
        self, projects: tuple[str, ...] | None = None, limit: int = 50, start: int = 0
    ) -> tuple[list[RecordedConversation], int | None]:
        """Conversations, the one that ended last first, and the `start` of the next ones if there may be more."""
        self.expire()
        search, scope = self._place.search, Scope(projects, sources=HOOK_SOURCES)
        listing = search.list(scope, _MOST_LISTED_TURNS, start)
        grouped: dict[str, list[str]] = {}
        for turn in listing.entries:
            if conversation_of(turn) not in grouped and len(grouped) == limit:
                break
            grouped.setdefault(conversation_of(turn), []).append(turn.id)
            start += 1
        found = []
        for key, seen in grouped.items():
            ids = search.ids(Scope(projects, sources=HOOK_SOURCES, conversation=key)) or seen
            # One that ended after these turns was listed with the earlier ones.
            if ids[0] in seen:
                first, last = search.get_many([ids[-1], ids[0]])
                found.append(RecordedConversation(first, last.when, len(ids)))
        return found, start if start < listing.total else None

    @property
    def projects(self) -> tuple[str, ...] | None:
        """The projects whose conversations are seen from here. Outside any project, None stands for all."""
        return self._place.projects if self._place.project else None


def _day_of(path: str) -> date:
    """The day of a file of expiring turns. A file of another name never expires."""
    try:
        return date.fromisoformat(Path(path).stem)
    except ValueError:
        return date.max


def _repeats_last_turn(file: Path, turn: Entry) -> bool:
    """A repeated event follows the first closely, so only the end of the file is read."""
    if not file.exists():
        return False
    with storage_errors("read", file), file.open("rb") as opened:
        opened.seek(max(file.stat().st_size - len(entries.render(turn)) - _TAIL_BYTES, 0))
        tail = opened.read()
    start, field = len(tail), f" origin={turn.origin}".encode()
    for _ in range(_COMPARED_TURNS):
        start = max(tail.rfind(field, 0, start), 0)
    last_turns = blocks.holding(tail[tail.rfind(b"\n", 0, start) + 1 :], field)
    own = [earlier.text for earlier in last_turns if earlier.conversation == turn.conversation]
    return own[-1:] == [turn.text]
