"""Noticing outside edits without reading the folder again and again."""

import contextlib
import os
import platform
import threading
from collections.abc import Callable
from pathlib import Path

from soul_mcp.store import layout

# The system drops events when very many come at once, so a flood means that anything may have changed.
_FLOOD = 500


class Watcher:
    """Calls `changed` with the paths that changed, relative to `root`; "" stands for all."""

    def __init__(self, root: Path, changed: Callable[[set[str]], None]) -> None:
        self._root, self._changed = root, changed
        self._stop, self._starting = threading.Event(), threading.Lock()
        self._thread: threading.Thread | None = None
        self.watching = False

    def start(self) -> None:
        """Does nothing while it runs, after the system refused, or until the folder exists."""
        # The drives of Windows send no events to Linux running on it.
        mute = self._root.is_relative_to("/mnt") and "microsoft" in platform.release().lower()
        with self._starting:
            if not self._thread and not mute and (inode := self._inode()) is not None:
                self._thread = threading.Thread(target=self._run, args=(inode,), daemon=True)
                self._thread.start()

    def _inode(self) -> int | None:
        with contextlib.suppress(OSError):
            return os.stat(self._root).st_ino
        return None

    def _run(self, inode: int) -> None:
        import watchfiles

        events = watchfiles.watch(
            self._root,
            watch_filter=None,
            debounce=300,
            step=150,
            rust_timeout=600,
            yield_on_timeout=True,
            stop_event=self._stop,
            debug=False,
            force_polling=False,
            # Ignoring a refusal would leave part of the folder unwatched. Unwatched, all of it is read at each call.
            ignore_permission_denied=False,
        )
        moved = False
        try:
            with contextlib.suppress(OSError, RuntimeError), contextlib.closing(events):
                for batch in events:
                    # A folder that is removed and made again can get its old inode.
                    if moved := self._inode() != inode or (watchfiles.Change.deleted, str(self._root)) in batch:
                        break
                    self._report({path for _, path in batch})
        finally:
            worked, self.watching = self.watching or moved, False
            if worked and not self._stop.is_set():
                self._thread = None

    def _report(self, paths: set[str]) -> None:
        prefix = os.path.join(self._root, "")
        paths = paths - {str(self._root)}
        # macOS reports the folder's own spelling of its path, which may not be ours.
        if not self.watching or len(paths) > _FLOOD or not all(path.startswith(prefix) for path in paths):
            self._changed({""})
            self.watching = True
            return
        names = [path.removeprefix(prefix).split(os.sep) for path in paths]
        if shown := {"/".join(parts) for parts in names if not any(map(layout.is_skipped, parts))}:
            self._changed(shown)

    def stop(self) -> None:
        self._stop.set()
        if thread := self._thread:
            thread.join(1)
