"""Running model work in the background: one process at a time, within a daily cap, and slower after failures.

Every read, write and lock happens in a thread, so the event loop never waits.
"""

import asyncio
import contextlib
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from soul_mcp.exceptions import Busy, SoulError
from soul_mcp.providers.base import Usage
from soul_mcp.store import disk
from soul_mcp.store.failing import Failing
from soul_mcp.store.state import DailyCap, Document, stored_number
from soul_mcp.store.text import storage_errors

_LONGEST_BACK_OFF_SECONDS = 24 * 3600
_MOST_DOUBLINGS = 20


@dataclass(frozen=True)
class Activity:
    """The newest thing that a job could work on.

    `mark` differs whenever there is something new. The job waits until `quiet_seconds` after each of `times`.
    """

    mark: str
    times: tuple[float, ...]
    quiet_seconds: float


@dataclass(frozen=True)
class Failed:
    """A run that came to nothing. `calls` has what each of its model calls took."""

    cause: str
    calls: list[Usage]


class Job(ABC):
    """`state` notes the last run. `busy_message` is the error for a second run while one holds the `lock`."""

    busy_message: str

    def __init__(self, cap: DailyCap, failing: Failing, state: Document, lock: Path) -> None:
        self._cap, self._failing, self._state, self._lock = cap, failing, state, lock
        self._task: asyncio.Task[None] | None = None

    @abstractmethod
    def activity(self) -> Activity | None:
        """None if there is nothing to work on. It may block."""

    @abstractmethod
    async def work(self) -> Failed | None:
        """Do the job, reserving each call from the cap first."""

    async def start(self, only_if_due: bool = False) -> None:
        """Begin a run in the background. Raises Busy if one is under way, and NotAllowed if the cap is spent."""
        with contextlib.ExitStack() as held:
            if await asyncio.to_thread(self._claim, held, only_if_due):
                self._task = asyncio.create_task(self._run())
                lock = held.pop_all()
                self._task.add_done_callback(lambda _: lock.close())

    async def finish(self) -> None:
        """Wait for the run that this process started, so as not to exit in the middle of it."""
        if self._task:
            await self._task

    async def run_when_due(self, check_seconds: float) -> None:
        """Go on until cancelled. Other processes change the files too, so look at least every `check_seconds`."""
        try:
            pause = check_seconds
            while True:
                await asyncio.sleep(pause)
                pause = check_seconds
                # The job is running elsewhere, the cap is spent, or a file is damaged, which `doctor` reports.
                with contextlib.suppress(SoulError):
                    wait = await asyncio.to_thread(lambda: self._seconds_until_due(self.activity()))
                    if wait > 0:
                        pause = min(pause, wait)
                    else:
                        await self.start(only_if_due=True)
        finally:
            if self._task:
                self._task.cancel()

    def _claim(self, held: contextlib.ExitStack, only_if_due: bool) -> bool:
        """Take the job's lock into `held`, and note the run. False if another process has just made that run."""
        if self._cap.used() >= self._cap.calls:
            raise self._cap.spent_error()
        held.enter_context(running_alone(self._lock, self.busy_message))
        activity = self.activity()
        if only_if_due and self._seconds_until_due(activity) > 0:
            return False
        # The run counts as failed until it succeeds, so that a crash neither repeats it nor skips the back-off.
        failures = stored_number(self._state.read_or_empty(), "failures") + 1
        self._state.write({"activity": activity and activity.mark, "fired": time.time(), "failures": failures})
        return True

    async def _run(self) -> None:
        try:
            if not (failed := await self.work()):
                await asyncio.to_thread(self._failing.clear)
                await asyncio.to_thread(self._state.update, lambda state: state | {"failures": 0})
                return
        # Nobody awaits this task, so even a bug would go unseen.
        except Exception as error:
            failed = Failed(str(error) if isinstance(error, SoulError) else repr(error), [])
        spent = Usage.total(failed.calls)
        tokens = (spent.input_tokens or 0) + (spent.output_tokens or 0)
        await asyncio.to_thread(self._failing.add, failed.cause, len(failed.calls), tokens)

    def _seconds_until_due(self, activity: Activity | None) -> float:
        """Infinite while nothing is new since the last run."""
        state = self._state.read_or_empty()
        if activity is None or activity.mark == state.get("activity"):
            return math.inf
        doublings = min(stored_number(state, "failures"), _MOST_DOUBLINGS)
        back_off = min(activity.quiet_seconds * 2**doublings, _LONGEST_BACK_OFF_SECONDS)
        waits = [(since, activity.quiet_seconds) for since in activity.times]
        waits.append((stored_number(state, "fired"), back_off))
        now = time.time()
        # A time in the future was written by a wrong clock, and must not hold the job back until then.
        return max((since + seconds - now for since, seconds in waits if since <= now), default=0)


@contextlib.contextmanager
def running_alone(lock: Path, busy_message: str) -> Iterator[None]:
    """Hold a job's lock, or raise Busy at once."""
    with contextlib.ExitStack() as held:
        try:
            with storage_errors("lock", lock):
                held.enter_context(disk.locked(lock, 0))
        except Busy:
            raise Busy(busy_message) from None
        yield
