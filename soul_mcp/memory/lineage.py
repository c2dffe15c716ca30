"""Which entries replace which, read from the files."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from soul_mcp.store.entry_files import EntryFiles, Located


def hides(newer: Located, older: Located) -> bool:
    """Whether the replacement holds wherever the older entry is seen. A project's entry only overrides a shared one."""
    return newer.project in ("", older.project)


def has_ended(newer: Located, older: Located) -> bool:
    """Whether the older entry counts nowhere any more. A replacement with a later date has not ended it yet."""
    old_time = older.entry.when.timestamp() if older.entry.when else 0
    return hides(newer, older) and newer.entry.takes_over_from(old_time) <= time.time()


class Lineage:
    """Some entries, and all that are linked to them through `replaces`, in either direction."""

    def __init__(self, files: EntryFiles, paths: list[str], start: Iterable[Located]) -> None:
        # Each entry's copies. The first stands for the entry.
        self.copies: dict[str, list[Located]] = defaultdict(list)
        self._newer: dict[str, dict[str, None]] = defaultdict(dict)
        asked: set[str] = set()
        found = list(start)
        while found:
            for copy in found:
                if copy.path not in (known.path for known in self.copies[copy.entry.id]):
                    self.copies[copy.entry.id].append(copy)
                for old in copy.entry.replaces:
                    self._newer[old][copy.entry.id] = None
            ids = {key for copy in found for key in (copy.entry.id, *copy.entry.replaces)} - asked
            asked |= ids
            found = files.find(ids - self.copies.keys(), paths) + files.replacing(ids, paths)

    def __getitem__(self, entry_id: str) -> Located:
        return self.copies[entry_id][0]

    def older(self, entry: Located) -> list[Located]:
        """What the entry replaces directly."""
        return [self[old] for old in entry.entry.replaces if old in self.copies and old != entry.entry.id]

    def newer(self, entry: Located) -> list[Located]:
        """What replaces the entry directly."""
        return [self[key] for key in self._newer.get(entry.entry.id, ()) if key != entry.entry.id]

    def with_older(
        self, start: Iterable[Located], follows: Callable[[Located, Located], bool] = lambda newer, older: True
    ) -> dict[str, Located]:
        """These entries and all that they replaced in turn, as far as `follows` allows."""
        return _reached(start, lambda entry: [old for old in self.older(entry) if follows(entry, old)])

    def with_newer(self, start: Iterable[Located]) -> dict[str, Located]:
        return _reached(start, self.newer)

    def is_latest(self, entry: Located) -> bool:
        return not any(hides(newer, entry) for newer in self.newer(entry))


def _reached(start: Iterable[Located], step: Callable[[Located], list[Located]]) -> dict[str, Located]:
    reached: dict[str, Located] = {}
    waiting = list(start)
    # The list grows while it is walked.
    for entry in waiting:
        if entry.entry.id not in reached:
            reached[entry.entry.id] = entry
            waiting += step(entry)
    return reached
