"""A thread that lives only while there is work, and keeps out of the way of calls."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from soul_mcp.exceptions import Busy
from soul_mcp.store.failing import Failing

# Calls often come in a row, so the worker waits for a gap this long between them.
_GAP_SECONDS = 0.02
# If no gap comes for this long, it takes a step anyway.
_LONGEST_WAIT_SECONDS = 0.5
_STOP_SECONDS = 1.0


class Worker:
    def __init__(self, work: Callable[[], None], failing: Failing) -> None:
        self.stopped = False
        self._work, self._failing = work, failing
        # Guards the fields below. No other lock is taken while it is held.
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._work_wanted = False
        self._calls_in_progress = 0
        self._last_call_ended = 0.0

    def wake(self) -> None:
        """Have the work done once more, soon."""
        with self._lock:
            self._work_wanted = True
            if not self._thread and not self.stopped:
                self._thread = threading.Thread(target=self._run, name="index worker", daemon=True)
                self._thread.start()

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        """Marks work that someone is waiting for."""
        with self._lock:
            self._calls_in_progress += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls_in_progress -= 1
                self._last_call_ended = time.monotonic()

    def give_way(self) -> None:
        """Wait for a gap between calls."""
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while (now := time.monotonic()) < deadline and not self.stopped:
            if not self._calls_in_progress and now - self._last_call_ended >= _GAP_SECONDS:
                return
            time.sleep(_GAP_SECONDS)

    def stop(self) -> bool:
        """False if the thread is still in the middle of something."""
        self.stopped = True
        if thread := self._thread:
            thread.join(_STOP_SECONDS)
        return not self._thread

    def _run(self) -> None:
        while self._wait_for_work():
            try:
                self._work()
                self._failing.clear()
            except Busy:
                pass  # Another process is at work on the same index.
            except Exception as error:
                self._failing.add(f"{error!r}. It is tried again after the next change or search.")

    def _wait_for_work(self) -> bool:
        """False if there is none, which ends the thread."""
        self.give_way()
        with self._lock:
            wanted = self._work_wanted and not self.stopped
            self._work_wanted = False
            if not wanted:
                self._thread = None
            return wanted
