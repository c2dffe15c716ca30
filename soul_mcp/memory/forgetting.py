"""The service for all that takes entries away or brings them back: forget, restore, move, purge and erase."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from soul_mcp.memory.checks import id_list
from soul_mcp.memory.moving import Moving
from soul_mcp.memory.place import Place, hits_of
from soul_mcp.memory.plans import Plan
from soul_mcp.memory.removing import take_out
from soul_mcp.memory.restoring import put_back
from soul_mcp.search import Hit, Problem
from soul_mcp.store import layout
from soul_mcp.store.erased import Erased, fingerprint
from soul_mcp.store.trash import Forgotten

if TYPE_CHECKING:
    from soul_mcp.memory.erasing import Copies


@dataclass(frozen=True)
class Outcome:
    """`entries` are all that went or came back, starting with those that were named.

    After a forget, `revived` are older entries that count again. After a restore, `replaced` are corrections that were
    made in the meantime, which the restored entry now replaces.
    """

    entries: list[Hit]
    revived: list[Hit]
    replaced: list[Hit]

    @property
    def entry(self) -> Hit:
        return self.entries[0]


class Forgetting:
    def __init__(self, place: Place) -> None:
        self._place, self._writer, self._trash = place, place.writer, place.writer.trash
        moving = Moving(place)
        self.move, self.undo_move, self.set_always = moving.move, moving.undo_move, moving.set_always

    def forget(self, ids: str | Sequence[str], revert: bool = False) -> Outcome:
        """Forget entries with all that they replaced, in one step. With `revert`, what they replaced counts again."""
        plan = take_out(self._place, id_list("id", ids), revert)
        self._place.log("memory forget")
        return _outcome(plan)

    def forget_imported(self, ids: list[str]) -> None:
        """As `forget`, for any number of imported entries, also in private files."""
        take_out(self._place, ids, erasing=True)
        self._place.log("memory forget")

    def restore(self, entry_id: str, alone: bool | None = None) -> Outcome:
        """Undo the step in which an entry went. With `alone`, only for that entry and what it replaced.

        An entry that was deleted by hand comes back alone, unless `alone` is False.
        """
        plan = put_back(self._place, entry_id, alone)
        self._place.log("memory restore")
        return _outcome(plan)

    def forgotten(self, private_too: bool = False) -> list[Forgotten]:
        """The entries that can be restored, newest first."""
        self._place.recover()
        forgotten = self._trash.forgotten() if private_too else self._place.public_forgotten()
        return [gone for gone in forgotten if not layout.is_conflict_copy(gone.path)]

    def was_forgotten(self, text: str = "", source: str = "") -> bool:
        """Whether an entry with these words, or one learned from this turn, was forgotten, purged or erased."""
        erased = Erased.read(self._writer.root)
        for gone in self._trash.forgotten():
            erased.add_entry(gone.entry)
        return source in erased.sources or bool(text and (fingerprint(text) in erased.facts or erased.find(text)))

    def notices(self, clear: bool = True) -> list[Problem]:
        """What was repaired since the last call that cleared them."""
        self._place.recover()
        return [Problem(*notice) for notice in self._writer.notices.read(clear)]

    def after_merge(self) -> None:
        """Take out what git has brought back, though it was forgotten or erased. Every read does this too."""
        self._place.merging.follow_git()

    def purge(self, expected: Sequence[Forgotten] | None = None) -> int:
        """Erase for good the forgotten entries, and the words that were deleted by hand. Gives the number of entries.

        If the caller has shown a list of them as `expected`, another list is a conflict.
        """
        from soul_mcp.memory.purging import purge

        return purge(self._place, expected)

    def find_copies(self, text: str) -> "Copies":
        from soul_mcp.memory.erasing import Erasing

        return Erasing(self._place, text).find()

    def erase(self, text: str, expected: "Copies | str | None" = None) -> "Copies":
        """Erase every copy of some words. `expected` is what `find_copies` gave, or its digest."""
        from soul_mcp.memory.erasing import Erasing

        return Erasing(self._place, text).erase(expected)


def _outcome(plan: Plan) -> Outcome:
    return Outcome(hits_of(plan.copies), hits_of(plan.revived), hits_of(plan.replaced))
