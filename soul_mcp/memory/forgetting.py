"""Taking entries out of their files and putting them back. This is also the way in to moving, purging and erasing."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from soul_mcp.exceptions import NotFound
from soul_mcp.memory.checks import id_list
from soul_mcp.memory.lineage import Lineage, has_ended, hides
from soul_mcp.memory.moving import Moving
from soul_mcp.memory.place import Place, hit_of, require_one_fact
from soul_mcp.search import Hit, Problem
from soul_mcp.store import blocks, layout
from soul_mcp.store.entry_files import Located
from soul_mcp.store.erased import Erased, fingerprint
from soul_mcp.store.privacy import Exclusions
from soul_mcp.store.removal import Removal
from soul_mcp.store.trash import Forgotten
from soul_mcp.store.writer import require_utf8

if TYPE_CHECKING:
    from soul_mcp.memory.erasing import Copies


@dataclass(frozen=True)
class Outcome:
    """`entries` are all that went or came back, starting with those that were named.

    After a forget, `revived` are older entries that count again. After a restore, `replaced` are corrections that were
    made in the meantime, which the restored entry now replaces.
    """

    entries: list[Hit]
    revived: list[Hit] = field(default_factory=list)
    replaced: list[Hit] = field(default_factory=list)

    @property
    def entry(self) -> Hit:
        return self.entries[0]


@dataclass
class _Plan:
    """`copies` leave their files or return. `links` has, by path and id, what an entry is to replace from now on."""

    copies: list[Located]
    links: dict[str, dict[str, list[str]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    returning: dict[str, list[Forgotten]] = field(default_factory=dict)
    revived: dict[str, Located] = field(default_factory=dict)
    replaced: dict[str, Located] = field(default_factory=dict)

    @property
    def paths(self) -> set[str]:
        return {*(copy.path for copy in self.copies), *self.links}

    def link(self, lineage: Lineage, newer: Located, older: Located) -> None:
        for copy in lineage.copies[newer.entry.id]:
            self.links[copy.path][copy.entry.id].append(older.entry.id)

    def linked(self, path: str, data: bytes) -> bytes:
        for entry_id, older_ids in self.links.get(path, {}).items():
            data = blocks.also_replacing(data, entry_id, older_ids)
        return data

    def outcome(self) -> Outcome:
        entries: dict[str, Located] = {}
        for copy in self.copies:
            entries.setdefault(copy.entry.id, copy)
        return Outcome(*(list(map(hit_of, group.values())) for group in (entries, self.revived, self.replaced)))


class Forgetting:
    def __init__(self, place: Place) -> None:
        self._place, self._writer, self._trash = place, place.writer, place.writer.trash
        moving = Moving(place)
        self.move, self.undo_move, self.set_always = moving.move, moving.undo_move, moving.set_always

    def forget(self, ids: str | Sequence[str], revert: bool = False) -> Outcome:
        """Forget entries with all that they replaced, in one step. With `revert`, what they replaced counts again."""
        outcome = self._take_out(id_list("id", ids), revert)
        self._place.log("memory forget")
        return outcome

    def _take_out(self, ids: list[str], revert: bool, paths: list[str] | None = None) -> Outcome:
        with self._place.locked_for(lambda public: self._plan_forgetting(ids, revert, paths or public)) as plan:

            def change(path: str, data: bytes) -> bytes:
                leaving = [copy.entry.id for copy in plan.copies if copy.path == path]
                return plan.linked(path, removal.take(path, data, leaving))

            with Removal(self._writer) as removal:
                self._writer.change_all({path: partial(change, path) for path in plan.paths})
        return plan.outcome()

    def _plan_forgetting(self, ids: list[str], revert: bool, paths: list[str]) -> _Plan:
        named = self._place.located(ids, paths, "id")
        for copy in named:
            require_one_fact(hit_of(copy), "id")
        lineage = Lineage(self._writer.entry_files, paths, named)
        going = lineage.with_older(named, lambda newer, older: not revert and has_ended(newer, older))
        plan = _Plan([copy for entry_id in going for copy in lineage.copies[entry_id]])

        for entry in going.values():
            staying = [old for old in lineage.older(entry) if old.entry.id not in going]
            successors = (
                [new for key, new in lineage.with_newer([entry]).items() if key not in going] if staying else []
            )
            for old in staying:
                # A successor of the forgotten entry takes over what that replaced, but hides it in no further place.
                heirs = [new for new in successors if new.project == entry.project or hides(entry, old)]
                for heir in heirs:
                    plan.link(lineage, heir, old)
                others = [new for new in lineage.newer(old) if new.entry.id not in going]
                if not any(new.project in ("", entry.project or old.project) for new in (*heirs, *others)):
                    plan.revived[old.entry.id] = old
        return plan

    def restore(self, entry_id: str, alone: bool | None = None) -> Outcome:
        """Undo the step in which an entry went. With `alone`, only for that entry and what it replaced.

        An entry that was deleted by hand comes back alone, unless `alone` is False.
        """
        with self._place.locked_for(partial(self._plan_restoring, entry_id, alone)) as plan:
            forgotten = self._trash.forgotten()

            def change(path: str, data: bytes) -> bytes:
                require_utf8(self._writer.root / path, data)
                absent = {(gone.id, gone.path): gone for gone in forgotten}
                # Putting them back in the reverse order of their going gives the same bytes as before.
                for gone in reversed(plan.returning.get(path, [])):
                    data = blocks.put(data, gone.id, gone.lines, _anchors(gone, absent))
                    absent.pop((gone.id, gone.path), None)
                return plan.linked(path, data)

            self._writer.change_all({path: partial(change, path) for path in plan.paths})
            # The entries are back. A copy that stays in the trash is not listed while they are.
            with contextlib.suppress(OSError):
                self._trash.remove(gone for own in plan.returning.values() for gone in own)
        self._place.log("memory restore")
        return plan.outcome()

    def _plan_restoring(self, entry_id: str, alone: bool | None, paths: list[str]) -> _Plan:
        forgotten = self.forgotten()
        named = next((gone for gone in forgotten if gone.id == entry_id), None)
        if not named:
            raise NotFound(f"No forgotten memory has the id {entry_id[:64]!r}. It is not forgotten, or was purged.")
        step = [
            (gone, Located(self._present_path(gone, paths), gone.entry))
            for gone in forgotten
            if gone.step == named.step
        ]
        if named.by_hand if alone is None else alone:
            within_step = Lineage(self._writer.entry_files, [], [copy for _, copy in step])
            wanted = within_step.with_older([within_step[entry_id]])
            step = [(gone, copy) for gone, copy in step if gone.id in wanted]

        plan = _Plan(sorted((copy for _, copy in step), key=lambda copy: copy.entry.id != entry_id))
        for gone, copy in step:
            plan.returning.setdefault(copy.path, []).append(gone)
        lineage = Lineage(self._writer.entry_files, paths, plan.copies)
        for copy in plan.copies:
            _settle_rivals(plan, lineage, copy)
        return plan

    def _present_path(self, gone: Forgotten, paths: list[str]) -> str:
        """The file that an entry left, which is elsewhere if its project's folder was renamed since."""
        if os.path.exists(self._writer.root / gone.path):
            return gone.path
        inside = layout.split_project(gone.path)[1]
        alike = [path for path in paths if layout.split_project(path)[1] == inside]
        neighbours = self._writer.entry_files.find({gone.after.rpartition(",")[2]}, alike)
        return neighbours[0].path if neighbours else gone.path

    def forgotten(self, private_too: bool = False) -> list[Forgotten]:
        """The entries that can be restored, newest first."""
        self._place.recover()
        forgotten, exclusions = self._trash.forgotten(), Exclusions(self._writer.root)
        private = set(filter(exclusions.is_private, {gone.path for gone in forgotten}))
        return [gone for gone in forgotten if private_too or gone.path not in private]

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

        return Erasing(self._place, text).erase(expected, partial(self._take_out, revert=False))


def _settle_rivals(plan: _Plan, lineage: Lineage, restored: Located) -> None:
    """If what an entry replaced was corrected again meanwhile, let one of the two corrections replace the other."""
    own_line = lineage.with_newer([restored])
    latest = next((entry for entry in own_line.values() if lineage.is_latest(entry)), restored)
    for key, rival in lineage.with_newer(lineage.with_older(lineage.older(restored)).values()).items():
        is_sibling = bool(rival.entry.batch) and rival.entry.batch == restored.entry.batch
        is_returning = any(copy.entry.id == key for copy in plan.copies)
        if key in own_line or is_sibling or is_returning or not lineage.is_latest(rival):
            continue
        if key in lineage.with_older([latest]):
            continue
        if rival.project in ("", latest.project):
            plan.link(lineage, latest, rival)
            plan.replaced[key] = rival
        elif not latest.project:
            # The project's own version goes on overriding the shared one.
            plan.link(lineage, rival, latest)


def _anchors(gone: Forgotten, absent: dict[tuple[str, str], Forgotten]) -> Iterator[str]:
    """The ids of the blocks that an entry followed, nearest first. For one that is absent too, what that followed."""
    passed = {gone.id}
    # The nearest is last, to be taken first.
    waiting = gone.after.split(",")[::-1]
    while waiting:
        if (anchor := waiting.pop()) not in passed:
            passed.add(anchor)
            if before := absent.get((anchor, gone.path)):
                waiting += before.after.split(",")[::-1]
            else:
                yield anchor
