"""When a flow may fire: after quiet, on new activity, in one process, within the day's allowance."""

import asyncio
import contextlib
import logging
import time
from datetime import UTC, datetime

from soul_mcp import limits
from soul_mcp.context import notification
from soul_mcp.exceptions import Busy, NotAllowed, SoulError
from soul_mcp.memory.service import Memory
from soul_mcp.providers.model import Model
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.home import Home
from soul_mcp.store.state import Json
from soul_mcp.store.text import storage_errors
from soul_mcp.voice import settings
from soul_mcp.voice.consultation import consult, flow_seats
from soul_mcp.voice.material import FLOW_QUESTION

_LONGEST_BACK_OFF = 24 * 3600
_log = logging.getLogger(__name__)


class Flow:
    """Exists only behind an open gate."""

    def __init__(self, home: Home, memory: Memory, model: Model, daily_calls: int) -> None:
        self._home = home
        self._memory = memory
        self._model = model
        self._daily_calls = daily_calls
        self._lock = home.flow_state.path.with_suffix(".lock")
        self._touched = time.time()
        self._task: asyncio.Task[None] | None = None

    def touch(self) -> None:
        self._touched = time.time()

    def start(self, timed: bool = False) -> None:
        """Begin a consultation in the background. A timed one begins only if it is still due under the lock."""
        self._home.writer.require_writable()
        chosen = settings.load(self._home.settings)
        if self._calls_left(self._home.flow_budget.read()) <= 0:
            raise self._spent()
        with contextlib.ExitStack() as held:
            try:
                with storage_errors("lock", self._lock):
                    held.enter_context(disk.locked(self._lock, 0))
            except Busy:
                raise Busy("A flow is already running. Its voices will arrive as a notification.") from None
            if timed and self._wait() > 0:
                return
            # Counted as failed until it succeeds, so that a crash neither repeats it nor skips the back-off.
            failures = _number(self._home.flow_state.read_or_empty(), "failures") + 1
            self._home.flow_state.write({"activity": self._activity()[0], "fired": time.time(), "failures": failures})
            self._task = asyncio.create_task(self._fire(chosen))
            release = held.pop_all()
            self._task.add_done_callback(lambda _: release.close())

    async def finish(self) -> None:
        if self._task:
            await self._task

    async def run(self) -> None:
        """No delay is shorter than one nap, so another process's activity or setting is never seen late."""
        try:
            await asyncio.sleep(settings.LEAST_DELAY)
            while True:
                wait: float = settings.LEAST_DELAY
                # Busy, the day's calls spent, or a damaged file that `flow` and `settings` report when asked.
                with contextlib.suppress(SoulError):
                    if (due := self._wait()) <= 0:
                        self.start(timed=True)
                    else:
                        wait = min(wait, due)
                await asyncio.sleep(wait)
        finally:
            if self._task:
                self._task.cancel()

    def _wait(self) -> float:
        """Seconds until a timed flow is due; infinite while nothing is new."""
        state = self._home.flow_state.read_or_empty()
        mark, active = self._activity()
        if mark in (None, state.get("activity")):
            return float("inf")
        delay = settings.load(self._home.settings).delay_seconds
        back_off = min(delay * 2 ** min(_number(state, "failures"), 20), _LONGEST_BACK_OFF)
        now = time.time()
        # A time in the future was written by a wrong clock, and must not silence the flow until then.
        waits = ((self._touched, delay), (active, delay), (_number(state, "fired"), back_off))
        return max((since + length - now for since, length in waits if since <= now), default=0)

    def _activity(self) -> tuple[str | None, float]:
        """A mark of the newest activity of any process, and its time."""
        for row in reversed(self._home.activity.rows(3)):
            with contextlib.suppress(KeyError, TypeError, ValueError):
                return stable_id(limits.to_json(row)), datetime.fromisoformat(row["when"]).timestamp()
        return None, 0

    async def _fire(self, chosen: settings.Settings) -> None:
        try:
            seats = await asyncio.to_thread(flow_seats, self._home, self._memory, chosen)
            granted = await asyncio.to_thread(self._reserve, len(seats))
            voices = await consult(self._home, self._model, "flow", FLOW_QUESTION, seats[:granted])
            voices += [
                {"voice": "past", "past_self": seat.past_self, "error": str(self._spent())} for seat in seats[granted:]
            ]
        except SoulError as error:
            voices = [{"voice": "present", "error": str(error)}]
        try:
            if any("text" in voice for voice in voices):
                self._home.flow_state.update(lambda state: state | {"failures": 0})
            notification.publish(self._home, voices)
        except SoulError as error:
            _log.warning("The flow's voices could not be saved. %s", error)

    def _reserve(self, wanted: int) -> int:
        """Count up to `wanted` calls against today before any is made."""
        granted = 0

        def edit(budget: Json) -> Json:
            nonlocal granted
            left = self._calls_left(budget)
            if left <= 0:
                raise self._spent()
            granted = min(wanted, left)
            return {"day": _today(), "calls": self._daily_calls - left + granted}

        self._home.flow_budget.update(edit)
        return granted

    def _calls_left(self, budget: Json) -> int:
        return self._daily_calls - (int(_number(budget, "calls")) if budget.get("day") == _today() else 0)

    def _spent(self) -> NotAllowed:
        return NotAllowed(
            f"Today's {self._daily_calls} flow calls are spent (SOUL_FLOW_DAILY_CALLS). "
            "Flow resumes at midnight UTC; `inquiry` still works."
        )


def _today() -> str:
    # In UTC, so that processes in different time zones share one day.
    return datetime.now(UTC).date().isoformat()


def _number(state: Json, key: str) -> float:
    value = state.get(key)
    return value if isinstance(value, int | float) and 0 <= value < 1e12 else 0
