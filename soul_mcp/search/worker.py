"""A thread that lives only while there is work, and keeps out of the way of calls."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

# Calls often come in a row. The worker waits for a gap this long, but takes a step now and then regardless.
_GAP_SECONDS, _PATIENCE_SECONDS = 0.02, 0.5


class Worker:
    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._wanted = self.stopped = False
        self._calls, self._last_call = 0, 0.0

    def wake(self) -> None:
        """Have the work done once more, soon."""
        with self._lock:
            self._wanted = True
            if not self._thread and not self.stopped:
                self._thread = threading.Thread(target=self._run, daemon=True)
                self._thread.start()

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        """Marks work that someone is waiting for."""
        with self._lock:
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls, self._last_call = self._calls - 1, time.monotonic()

    def give_way(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (now := time.monotonic()) < deadline and not self.stopped:
            if not self._calls and now - self._last_call >= _GAP_SECONDS:
                return
            time.sleep(_GAP_SECONDS)

    def _run(self) -> None:
        try:
            while self._again():
                self._work()
        except BaseException:
            self._thread = None
            raise

    def _again(self) -> bool:
        self.give_way()
        with self._lock:
            again, self._wanted = self._wanted and not self.stopped, False
            if not again:
                self._thread = None
            return again

    def stop(self) -> bool:
        """False if it is still in the middle of something."""
        self.stopped = True
        if thread := self._thread:
            thread.join(1)
        return not self._thread
