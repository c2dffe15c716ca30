"""Telling which entries an edit from outside has removed or brought back, and reversing or accepting that."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from soul_mcp.exceptions import NotFound
from soul_mcp.memory.forgetting import Forgetting, Outcome
from soul_mcp.memory.place import Place, hits_of
from soul_mcp.search import Hit, Problem
from soul_mcp.store import blocks, layout
from soul_mcp.store.entry_files import Located
from soul_mcp.store.outside import REMOVED, RETURNED, Change
from soul_mcp.store.privacy import is_private
from soul_mcp.wording import counted

# So many wakes tell of a change.
_WAKES = 3
_MOST_IDS = 20
# For each code: what the edit did, and the action that reverses it.
_WORDING = {REMOVED: ("removed", "restore"), RETURNED: ("brought back, though forgotten,", "forget")}


@dataclass(frozen=True)
class EntriesProblem(Problem):
    """A problem with some entries. `ids` has the first of the `count`."""

    ids: list[str]
    count: int


class Outside:
    def __init__(self, place: Place, forgetting: Forgetting) -> None:
        self._place, self._forgetting = place, forgetting
        self._writer, self._edits = place.writer, place.writer.outside

    def problems(self, for_wake: bool = False) -> list[EntriesProblem]:
        """What the person has not looked at, without any text. A wake leaves out what was told often enough."""
        grouped = defaultdict(list)
        for change in self._changes():
            if not for_wake or change.times_told < _WAKES:
                grouped[change.code, change.path].append(change.id)
        return [_problem(code, path, ids) for (code, path), ids in grouped.items()]

    def count_as_told(self) -> None:
        """Call when a wake has reached the agent."""
        self._edits.note("told", (change.id for change in self._edits.noted() if change.times_told < _WAKES))

    def removed(self) -> list[Hit]:
        """The entries that left their files, in the order that they had there."""
        ids = self.ids(REMOVED)
        gone = {gone.id: Located(gone.path, gone.entry) for gone in self._place.public_forgotten()} if ids else {}
        return hits_of(gone[key] for key in ids if key in gone)

    def returned(self) -> list[Hit]:
        """The forgotten entries that count again."""
        ids = set(self.ids(RETURNED))
        return hits_of(self._writer.entry_files.find(ids, self._place.public_paths())) if ids else []

    def ids(self, code: str) -> list[str]:
        return [change.id for change in self._changes() if change.code == code]

    def reverse(self, code: str) -> Outcome:
        """Restore what was removed, or forget again what returned, in one step."""
        if not (ids := self.ids(code)):
            raise NotFound(f"There are no {code} any more. Give an id instead.")
        return self._forgetting.restore(ids) if code == REMOVED else self._forgetting.forget(ids, revert=True)

    def accept(self, ids: Collection[str]) -> None:
        """The person has looked at these. A removed entry can still be restored until it is purged."""
        self._writer.require_writable()
        returned = {change.id: change for change in self._changes() if change.code == RETURNED and change.id in ids}
        for key, change in returned.items():
            self._writer.change_all({change.path: partial(blocks.without_tombstones, entry_id=key)})
        self._writer.trash.discard(lambda gone: gone.id in returned)
        self._edits.note("settled", ids)

    def _changes(self) -> list[Change]:
        """Those that still stand, in files that are not private."""
        writer, files = self._writer, self._writer.entry_files
        self._place.recover()
        changes = {change.id: change for change in self._edits.noted()}
        # Imports and conversations have no log of edits, so a return to them is told from the trash alone.
        for gone in writer.trash.stored():
            is_unlogged = not layout.is_memory(gone.path) and layout.holds_entries(gone.path)
            if is_unlogged and gone.id not in changes and files.written_among({gone.id}, [gone.path]):
                changes[gone.id] = Change(RETURNED, gone.path, gone.id)
                self._edits.note(RETURNED, [gone.id], gone.path)
        unnoted = [change for path in files.memory_paths() if writer.read_only for change in self._edits.unnoted(path)]
        if not changes and not unnoted:
            return []
        restorable = {gone.id for gone in writer.trash.forgotten() if gone.by_hand}
        returned = {change.id: change.path for change in changes.values() if change.code == RETURNED}
        # The paths are from a file in the home, which anyone may have edited.
        paths = list(filter(files.is_own, set(returned.values())))
        present = {copy.entry.id for copy in files.find(returned.keys(), paths)}
        standing = [change for key, change in changes.items() if key in (present if key in returned else restorable)]
        self._edits.note("settled", changes.keys() - {change.id for change in standing})
        elsewhere = files.written_among({change.id for change in unnoted}, files.paths()) if unnoted else set()
        standing += [change for change in unnoted if change.code == RETURNED or change.id not in elsewhere]
        private = {path for path in {change.path for change in standing} if is_private(writer.root, path)}
        return [change for change in standing if change.path not in private]


def _problem(code: str, path: str, ids: list[str]) -> EntriesProblem:
    what, action = _WORDING[code]
    message = (
        f"An edit from outside {what} {counted(len(ids), 'memory', 'memories')}. "
        f'Tell the user. If that was not meant, call memory `{action}` with id "{code}".'
    )
    return EntriesProblem(code, path, message, ids[:_MOST_IDS], len(ids))
