"""The record: the prompts and final answers of the last 30 days, kept in .state/ as files of entries."""

import contextlib
import time
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import SoulError
from soul_mcp.memory.checks import require_text
from soul_mcp.memory.place import Place
from soul_mcp.memory.quoting import both_ends
from soul_mcp.memory.reviewed import Reviewed
from soul_mcp.memory.turns import HOOK_SOURCES, Speaker, conversation_of, is_prompt, words_of
from soul_mcp.search import RECORD_DAYS, Hit, is_steering
from soul_mcp.store import blocks, disk, entries, layout
from soul_mcp.store.author import current_author
from soul_mcp.store.dates import localize
from soul_mcp.store.entries import Entry
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import storage_errors

KEPT_DAYS = RECORD_DAYS
REVIEW_ADVICE = (
    "Earlier conversations may hold facts worth keeping. Once the task at hand is done, call learn `review`."
)

# Of a longer turn, the record keeps the start and the end.
_TURN_CHARS = 20_000
# Enough for the longest turn, at four bytes a character, and its heading.
_TAIL_BYTES = 5 * _TURN_CHARS
_COMPARED_TURNS = 8
# How many of the newest turns `wake` looks at.
_RECENT_TURNS = 60
_MOST_LISTED_TURNS = 5_000
_LAST_REQUESTS = 3
_REQUEST_CHARS = 400
_ANSWER_CHARS = 1_200
# A review is due when this many prompts wait, or when any has waited this long.
_DUE_PROMPTS = 10
_DUE_AFTER = timedelta(days=7)


@dataclass(frozen=True)
class LastConversation:
    """`requests` are its last prompts, oldest first. `answer` is None if the last of them got none."""

    key: str
    via: str
    when: datetime
    requests: list[str]
    answer: str | None


@dataclass(frozen=True)
class RecordedConversation:
    key: str
    project: str
    via: str
    started: datetime | None
    ended: datetime | None
    turns: int
    first_request: str
    first_id: str
    reviewed: bool


class Record:
    """Writes recorded turns. It reads captured turns as well, since a hook keeps a turn in one way or the other."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self.reviewed = Reviewed(place.writer)
        self._expired_on: date | None = None

    def add(self, conversation: str, speaker: Speaker, text: str, when: datetime | None = None) -> str | None:
        """Record a turn and give its id. None if it repeats the conversation's last turn, as when a hook runs twice."""
        require_text("text", text, limits.REQUEST_BYTES)
        # Masking comes before the last cut, so that a credential is not cut into something that the mask misses.
        text = both_ends(masked(both_ends(text.strip(), 4 * _TURN_CHARS)), _TURN_CHARS)
        when = localize(when or datetime.now()).replace(second=0, microsecond=0)
        turn = Entry(
            entries.new_id(),
            f"{speaker}: {text}",
            when,
            origin="record",
            via=current_author().via,
            conversation=conversation,
        )
        writer = self._place.writer
        file = writer.root / layout.record_path(self._place.project, when.date())
        with writer.lock(file):
            if _repeats_last_turn(file, turn):
                return None
            writer.append(file, entries.render(turn))
        self.expire()
        return turn.id

    def expire(self) -> None:
        """Delete the days that are too old. Call it freely: it looks only once a day, and never fails."""
        writer, today = self._place.writer, date.today()
        if self._expired_on == today or writer.read_only or not self._place.home:
            return
        self._expired_on = today
        oldest_kept = today - timedelta(days=KEPT_DAYS)
        for path, _ in layout.walk_records(writer.root):
            with contextlib.suppress(ValueError, SoulError):
                if date.fromisoformat(Path(path).stem) < oldest_kept:
                    writer.change(writer.root / path, lambda _: None, history=False)
        # A receipt is written after the turns that it names, so with two days to spare they have all gone.
        oldest_receipt = time.time() - timedelta(days=KEPT_DAYS + 2).total_seconds()
        for file in self.reviewed.expiring_folder.glob("*.json"):
            with contextlib.suppress(OSError):
                if file.stat().st_mtime < oldest_receipt:
                    disk.delete(file)

    def last_conversation(
        self, after: datetime | None = None, without: str = "", only: str | None = None
    ) -> LastConversation | None:
        """How this project's last conversation ended, unless that was before `after` or its key is `without`.

        With `only`, it is the conversation of that key or none.
        """
        turns = self._newest((self._place.project,), _RECENT_TURNS)
        turns = [turn for turn in turns if not without or turn.conversation != without]
        turns = [turn for turn in turns if only is None or (only and turn.conversation == only)]
        if not turns or not (when := turns[0].when) or (after and self._time_said(turns[0]) < after):
            return None
        last = turns[0]
        own = [turn for turn in turns if conversation_of(turn) == conversation_of(last)]
        prompts = [turn for turn in own if words_of(turn, "User")]
        # "Yes" and "go on" say nothing about where the work stood.
        prompts = [turn for turn in prompts if is_prompt(turn)] or prompts
        whole = self._place.search.get_many([turn.id for turn in (last, *prompts[:_LAST_REQUESTS])])
        texts = {turn.id: turn for turn in whole}
        requests = [words_of(texts.get(turn.id, turn), "User") for turn in reversed(prompts[:_LAST_REQUESTS])]
        answer = both_ends(words_of(texts.get(last.id, last), "Assistant"), _ANSWER_CHARS)
        requests = [both_ends(request, _REQUEST_CHARS) for request in requests]
        return LastConversation(last.conversation, last.via, when, requests, answer or None)

    def newest_turn(self) -> tuple[str, datetime] | None:
        """The id and the time of the last thing said in any conversation that is seen from here."""
        turns = self._newest(self.projects, 1)
        return (turns[0].id, self._time_said(turns[0])) if turns else None

    def review_due(self) -> int:
        """How many prompts wait for a review, or 0 if that is not yet worth one."""
        if self._place.writer.read_only:
            return 0
        turns = self._newest(self.projects, _RECENT_TURNS)
        reviewed = self.reviewed.ids("conversations") if turns else set()
        # Reviews go from old to new, so more turns wait only if the oldest of these does.
        if len(turns) == _RECENT_TURNS and turns[-1].id not in reviewed:
            turns = self._newest(self.projects, _MOST_LISTED_TURNS)
        waiting = [turn for turn in turns if turn.id not in reviewed and is_prompt(turn)]
        long_ago = localize(datetime.now()) - _DUE_AFTER
        overdue = any(turn.when and turn.when < long_ago for turn in waiting)
        return len(waiting) if overdue or len(waiting) >= _DUE_PROMPTS else 0

    def conversations(self, limit: int = 50) -> list[RecordedConversation]:
        """The recorded conversations that are seen from here, the one that ended last first."""
        grouped: dict[str, list[Hit]] = {}
        for turn in self._newest(self.projects, _MOST_LISTED_TURNS, ("record",)):
            grouped.setdefault(conversation_of(turn), []).append(turn)
        reviewed = self.reviewed.ids("conversations")
        return [_summary(turns[::-1], reviewed) for turns in list(grouped.values())[:limit]]

    @property
    def projects(self) -> tuple[str, ...] | None:
        """The projects whose conversations are seen from here. Outside any project, None stands for all."""
        return self._place.projects if self._place.project else None

    def _newest(
        self, projects: tuple[str, ...] | None, limit: int, sources: tuple[str, ...] = HOOK_SOURCES
    ) -> list[Hit]:
        self.expire()
        return self._place.search.recent(projects, limit, sources=sources)

    def _time_said(self, newest: Hit) -> datetime:
        """An entry's time has no seconds. For the newest turn, its file's last change supplies them."""
        minute = newest.when or localize(datetime.now())
        try:
            changed = localize(datetime.fromtimestamp((self._place.writer.root / newest.path).stat().st_mtime))
        except OSError:
            return minute
        return changed if minute <= changed < minute + timedelta(minutes=1) else minute


def _repeats_last_turn(file: Path, turn: Entry) -> bool:
    """A repeated event follows the first closely, so only the end of the file is read."""
    if not file.exists():
        return False
    with storage_errors("read", file), file.open("rb") as opened:
        opened.seek(max(file.stat().st_size - _TAIL_BYTES, 0))
        tail = opened.read()
    start = len(tail)
    for _ in range(_COMPARED_TURNS):
        start = max(tail.rfind(b" origin=record", 0, start), 0)
    last_turns = blocks.holding(tail[tail.rfind(b"\n", 0, start) + 1 :], b" origin=record")
    own = [earlier.text for earlier in last_turns if earlier.conversation == turn.conversation]
    return own[-1:] == [turn.text]


def _summary(turns: list[Hit], reviewed: set[str]) -> RecordedConversation:
    first = turns[0]
    requests = [(turn.id, words) for turn in turns if (words := words_of(turn, "User"))]
    return RecordedConversation(
        key=first.conversation,
        project=first.project,
        via=first.via,
        started=first.when,
        ended=turns[-1].when,
        turns=len(turns),
        first_request=limits.clip(requests[0][1], _REQUEST_CHARS) if requests else "",
        first_id=first.id,
        reviewed=all(turn_id in reviewed or is_steering(words) for turn_id, words in requests),
    )
