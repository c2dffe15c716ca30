"""Noticing outside edits without reading the folder again and again."""

import contextlib
import os
import platform
import threading
from collections.abc import Callable
from pathlib import Path

from soul_mcp.search.index.files import EVERYTHING, bears_on_index

# The system drops events when very many come at once, so more than this means that anything may have changed.
_MOST_EVENTS = 500
# Events are reported once none has come for the first time, and at the latest after the second.
_QUIET_MILLISECONDS, _LONGEST_DELAY_MILLISECONDS = 150, 300
# While nothing happens, the watcher checks this often that the folder is still the same one.
_IDLE_MILLISECONDS = 600
_STOP_SECONDS = 1.0


class Watcher:
    """Calls `changed` with the paths that changed, relative to `root`."""

    def __init__(self, root: Path, changed: Callable[[set[str]], None]) -> None:
        self.watching = False
        self._root, self._changed = root, changed
        self._stop = threading.Event()
        # Held from the start of the thread until another may be started.
        self._running = threading.Lock()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Does nothing while it runs, after the system has refused, or until the folder exists."""
        # The drives of Windows send no events to a Linux that runs on it.
        if self._root.is_relative_to("/mnt") and "microsoft" in platform.release().lower():
            return
        if (inode := self._inode()) is not None and self._running.acquire(blocking=False):
            self._thread = threading.Thread(target=self._run, args=(inode,), name="index watcher", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if (thread := self._thread) and thread.is_alive():
            thread.join(_STOP_SECONDS)

    def _inode(self) -> int | None:
        with contextlib.suppress(OSError):
            return os.stat(self._root).st_ino
        return None

    def _run(self, inode: int) -> None:
        import watchfiles

        events = watchfiles.watch(
            self._root,
            watch_filter=None,
            debounce=_LONGEST_DELAY_MILLISECONDS,
            step=_QUIET_MILLISECONDS,
            rust_timeout=_IDLE_MILLISECONDS,
            yield_on_timeout=True,
            stop_event=self._stop,
            debug=False,
            force_polling=False,
            # Ignoring a refusal would leave part of the folder unwatched. Without a watcher, each call reads all of it.
            ignore_permission_denied=False,
        )
        moved = False
        try:
            with contextlib.suppress(OSError, RuntimeError), contextlib.closing(events):
                for batch in events:
                    # A folder that is removed and made again can get its old inode.
                    if moved := self._inode() != inode or (watchfiles.Change.deleted, str(self._root)) in batch:
                        break
                    self._report({path for _change, path in batch})
        finally:
            has_worked = self.watching or moved
            self.watching = False
            if has_worked and not self._stop.is_set():
                self._running.release()
                if moved:
                    self._changed({EVERYTHING})

    def _report(self, paths: set[str]) -> None:
        prefix = os.path.join(self._root, "")
        paths = paths - {str(self._root)}
        # macOS reports the folder's own spelling of its path, which may not be ours.
        if not self.watching or len(paths) > _MOST_EVENTS or not all(path.startswith(prefix) for path in paths):
            self._changed({EVERYTHING})
            self.watching = True
            return
        relative = (path.removeprefix(prefix).replace(os.sep, "/") for path in paths)
        if relevant := set(filter(bears_on_index, relative)):
            self._changed(relevant)
