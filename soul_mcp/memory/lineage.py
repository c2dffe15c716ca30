"""Which entries replace which."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from soul_mcp.search import Hit, Search, same_words
from soul_mcp.store.entries import takes_over_at
from soul_mcp.store.entry_files import EntryFiles, Located

_MOST_VERSIONS = 3
# No more entries than this are looked at to find them.
_MOST_PASSED = 50


def hides(newer: Located, older: Located) -> bool:
    """Whether the replacement holds wherever the older entry is seen. A project's entry only overrides a shared one."""
    return newer.project in ("", older.project)


def has_ended(newer: Located, older: Located) -> bool:
    """Whether the older entry counts nowhere any more. A replacement with a later date has not ended it yet."""
    new_time, old_time = (copy.entry.when.timestamp() if copy.entry.when else 0 for copy in (newer, older))
    return hides(newer, older) and takes_over_at(new_time, newer.entry.stored, old_time) <= time.time()


def with_earlier_versions(search: Search, hit: Hit) -> Hit:
    """The hit with its `was`. A version that was corrected, or that only says the same again, is passed over."""
    versions: list[Hit] = []
    waiting, passed = [hit], {hit.id}
    while waiting and len(versions) < _MOST_VERSIONS and len(passed) < _MOST_PASSED:
        newer = waiting.pop(0)
        if ids := [old for old in newer.replaces if old not in passed]:
            passed.update(ids)
            older = search.get_many(ids, hit.project)
            versions += [old for old in older if not newer.corrects(old) and not same_words(old.text, newer.text)]
            waiting += older
    versions.sort(key=lambda old: old.when.timestamp() if old.when else 0, reverse=True)
    return replace(hit, was=tuple(versions[:_MOST_VERSIONS])) if versions else hit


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
