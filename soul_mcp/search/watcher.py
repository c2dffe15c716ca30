"""Noticing outside edits without reading the folder again and again."""

import contextlib
import os
import threading
from collections.abc import Callable
from pathlib import Path

from soul_mcp.store import disk, layout

# The system drops events when very many come at once, so a flood means that anything may have changed.
_FLOOD = 500


class Watcher:
    """Calls `changed` with the paths that changed, relative to `root`; "" stands for all."""

    def __init__(self, root: Path, changed: Callable[[set[str]], None]) -> None:
        self._root, self._changed = root, changed
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self.watching = False

    def start(self) -> None:
        """Does nothing while it runs, after the system refused, or until the folder exists."""
        if not self._thread and (signature := disk.signature_of(self._root)):
            self._thread = threading.Thread(target=self._run, args=(signature[3],), daemon=True)
            self._thread.start()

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
            ignore_permission_denied=True,
        )
        try:
            with contextlib.suppress(OSError, RuntimeError):
                for batch in events:
                    if (disk.signature_of(self._root) or (0, 0, 0, 0))[3] != inode:
                        self._thread = None
                        return
                    self._report({path for _, path in batch})
        finally:
            self.watching = False

    def _report(self, paths: set[str]) -> None:
        if not self.watching or len(paths) > _FLOOD:
            self._changed({""})
            self.watching = True
            return
        names = [os.path.relpath(path, self._root).split(os.sep) for path in paths]
        if shown := {"/".join(parts) for parts in names if not any(map(layout.is_skipped, parts))}:
            self._changed(shown)

    def stop(self) -> None:
        self._stop.set()
        if thread := self._thread:
            thread.join(1)
