"""Forgetting entries, which puts them in the trash, and restoring them to where they stood."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from soul_mcp.exceptions import Conflict, NotFound
from soul_mcp.memory.lineage import Lineage, has_ended, hides
from soul_mcp.memory.moving import Moving
from soul_mcp.memory.place import Place, hit_of, hits_of, require_one_fact
from soul_mcp.memory.requests import id_list
from soul_mcp.search import Hit
from soul_mcp.store import blocks, layout
from soul_mcp.store.author import current_author
from soul_mcp.store.entries import new_id
from soul_mcp.store.entry_files import Located
from soul_mcp.store.erased import Erased, fingerprint
from soul_mcp.store.state import now
from soul_mcp.store.trash import Forgotten
from soul_mcp.store.writer import Unfinished, Writer, require_utf8

if TYPE_CHECKING:
    from soul_mcp.memory.sweep import Sweep


@dataclass
class Plan:
    # Every copy of the entries that leave their files or return, starting with those that were named.
    copies: list[Located]
    # By path and id, all that an entry is to replace from now on.
    links: dict[str, dict[str, list[str]]] = field(default_factory=lambda: defaultdict(dict))
    # By path, what a restore puts back.
    returning: dict[str, list[Forgotten]] = field(default_factory=dict)
    revived: list[Located] = field(default_factory=list)
    replaced: list[Located] = field(default_factory=list)

    @property
    def paths(self) -> set[str]:
        return {*(copy.path for copy in self.copies), *self.links}

    def link(self, lineage: Lineage, newer: Located, older: Located) -> None:
        for copy in lineage.copies[newer.entry.id]:
            self.links[copy.path].setdefault(copy.entry.id, list(copy.entry.replaces)).append(older.entry.id)

    def with_links(self, path: str, data: bytes) -> bytes:
        for entry_id, older_ids in self.links.get(path, {}).items():
            data = blocks.with_fields(data, entry_id, {"replaces": ",".join(dict.fromkeys(older_ids))})
        return data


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


@dataclass(frozen=True)
class ForgottenMemory:
    """Restoring `latest` brings its `earlier` versions back as replaced. A `correction` of it was forgotten apart."""

    latest: Forgotten
    earlier: list[Forgotten]
    correction: Forgotten | None


class Forgetting:
    def __init__(self, place: Place) -> None:
        self._place, self._writer, self._trash = place, place.writer, place.writer.trash
        moving = Moving(place)
        self.move, self.undo_move = moving.move, moving.undo_move

    def forget(self, ids: str | Sequence[str], revert: bool = False) -> Outcome:
        """Forget entries with all that they replaced, in one step. With `revert`, what they replaced counts again."""
        plan = take_out(self._place, id_list("id", ids), revert)
        self._place.log("memory forget")
        return _outcome(plan)

    def forget_imported(self, ids: list[str]) -> None:
        """As `forget`, for any number of imported entries, also in private files."""
        take_out(self._place, ids, private_too=True)
        self._place.log("memory forget")

    def restore(self, ids: str | Sequence[str], alone: bool | None = None) -> Outcome:
        """Undo the steps in which these entries went. With `alone`, only for them and what they replaced.

        An entry that was deleted by hand comes back alone, unless `alone` is False.
        """
        writer = self._writer
        with self._place.locked_for(partial(_plan_return, self._place, id_list("id", ids), alone)) as plan:
            put_back = partial(_with_returning, writer, plan, self._trash.forgotten())
            writer.change_all({path: partial(put_back, path) for path in plan.paths})
            back = {(gone.id, gone.path) for own in plan.returning.values() for gone in own}
            # The entries are back. A copy that stays in the trash is not listed while they are.
            with contextlib.suppress(OSError):
                self._trash.discard(lambda gone: (gone.id, gone.path) in back)
        self._place.log("memory restore")
        return _outcome(plan)

    def forgotten(self, private_too: bool = False) -> list[Forgotten]:
        """The entries that can be restored, newest first."""
        self._place.recover()
        forgotten = self._trash.forgotten() if private_too else self._place.public_forgotten()
        return [gone for gone in forgotten if not layout.is_conflict_copy(gone.path)]

    def forgotten_memories(self) -> list[ForgottenMemory]:
        """As `forgotten`, with the versions that went in one step as one memory."""
        everything = {gone.id: gone for gone in reversed(self.forgotten())}
        newer = {old: gone for gone in everything.values() for old in gone.entry.replaces}
        memories: dict[str, ForgottenMemory] = {}
        for gone in reversed(everything.values()):
            chain = [gone]
            while (later := newer.get(chain[-1].id)) and later.step == gone.step and later not in chain:
                chain.append(later)
            memory = memories.setdefault(chain[-1].id, ForgottenMemory(chain[-1], [], later))
            if len(chain) > 1:
                memory.earlier.append(gone)
        return list(memories.values())

    def was_forgotten(self, text: str = "", source: str = "") -> bool:
        """Whether an entry with these words, or one learned from this turn, was forgotten, purged or erased."""
        erased = Erased.read(self._writer.root)
        for gone in self._trash.forgotten():
            erased.add_entry(gone.entry)
        return source in erased.sources or bool(text and (fingerprint(text) in erased.facts or erased.find(text)))

    def after_merge(self, merged: Collection[str] = ()) -> list[str]:
        """End a sync that changed these paths: follow what other machines took out. Gives sentences for the person."""
        from soul_mcp.memory.erasing import follow_other_machines

        return follow_other_machines(self._place, merged)

    def purging(self) -> "Sweep":
        """Its `find` lists the forgotten entries and their turns, and its `carry_out` removes the chosen for good."""
        from soul_mcp.memory.erasing import Purge

        return Purge(self._place)

    def erasing(self, text: str) -> "Sweep":
        """As `purging`, for every copy of some words."""
        from soul_mcp.memory.erasing import Erase

        return Erase(self._place, text)


def _outcome(plan: Plan) -> Outcome:
    return Outcome(hits_of(plan.copies), hits_of(plan.revived), hits_of(plan.replaced))


def take_out(place: Place, ids: list[str], revert: bool = False, private_too: bool = False) -> Plan:
    """With `revert`, the older versions stay. Only `private_too` reaches private files and hand-written lists."""
    writer = place.writer

    def make_plan(public_paths: list[str]) -> Plan:
        paths = writer.entry_files.paths() if private_too else public_paths
        named = place.located(ids, paths, "id")
        for copy in () if private_too else named:
            require_one_fact(hit_of(copy), "id")
        return _plan_removal(Lineage(writer.entry_files, paths, named), named, revert)

    with place.locked_for(make_plan) as plan:
        carry_out_removal(writer, plan)
    return plan


def older_versions(place: Place, ids: Collection[str]) -> list[Located]:
    """What would be forgotten along with these entries."""
    return [copy for copy in _plan_in_all_files(place, ids, False).copies if copy.entry.id not in ids]


def hand_over(place: Place, ids: Collection[str]) -> None:
    """Before these entries are erased, let their later versions take over what they replaced."""
    plan = _plan_in_all_files(place, ids, True)
    if plan.links:
        place.writer.change_all({path: partial(plan.with_links, path) for path in plan.links})


def _plan_in_all_files(place: Place, ids: Collection[str], revert: bool) -> Plan:
    files = place.writer.entry_files
    paths = files.paths() if ids else []
    named = files.find(set(ids), paths)
    return _plan_removal(Lineage(files, paths, named), named, revert)


def _plan_removal(lineage: Lineage, named: list[Located], revert: bool) -> Plan:
    going = lineage.with_older(named, lambda newer, older: not revert and has_ended(newer, older))
    plan = Plan([copy for entry_id in going for copy in lineage.copies[entry_id]])
    for entry in going.values():
        for old in (old for old in lineage.older(entry) if old.entry.id not in going):
            # Later versions of the entry take over what it replaced, unless that would hide it in further projects.
            later = (new for key, new in lineage.with_newer([entry]).items() if key not in going)
            taking_over = [new for new in later if new.project == entry.project or hides(entry, old)]
            for new in taking_over:
                plan.link(lineage, new, old)
            replacing = [*taking_over, *(new for new in lineage.newer(old) if new.entry.id not in going)]
            if not any(new.project in ("", entry.project or old.project) for new in replacing):
                plan.revived.append(old)
    return plan


def carry_out_removal(writer: Writer, plan: Plan) -> None:
    """The entries are in the trash before any file is written. If the writing fails, the trash is as it was."""
    step, when, is_under_git = new_id(), now(), layout.is_under_git(writer.root)
    taken: dict[str, list[Forgotten]] = {}

    def take(path: str, data: bytes) -> bytes:
        earlier = (gone for gone in writer.trash.stored() if gone.path == path and gone.step != step)
        # For each block, the forgotten entry that stood right after it.
        followers = {gone.after.partition(",")[0]: gone.id for gone in earlier}
        # For each block, the last entry that has gone from behind it in this step.
        last_behind: dict[str, str] = {}
        taken[path] = []

        def take_one(data: bytes, entry_id: str) -> bytes:
            data, lines, after = blocks.take(data, entry_id, is_under_git and not layout.is_expiring(path))
            if not lines:
                raise Conflict(f"Another program took {entry_id} out of {path} meanwhile. Nothing was changed.")
            nearest, passed = last_behind.get(after, after), {entry_id}
            while nearest in followers and followers[nearest] not in passed:
                passed.add(nearest := followers[nearest])
            last_behind[after] = last_behind.get(entry_id, entry_id)
            anchors = ",".join(dict.fromkeys([nearest, after]))
            block = lines.decode(errors="replace")
            taken[path].append(Forgotten(entry_id, path, block, anchors, when, step, current_author().via))
            return data

        ids = [copy.entry.id for copy in plan.copies if copy.path == path]
        if len(ids) > blocks.MANY:
            # From the bottom up, so that each will go back behind one that is there already.
            starts = {block.id: block.start for block in blocks.listing(data)}
            ids.sort(key=lambda entry_id: starts.get(entry_id, 0), reverse=True)
        data = blocks.edit_each(data, ids, take_one)
        writer.trash.keep(step, [gone for own in taken.values() for gone in own])
        return plan.with_links(path, data)

    try:
        writer.change_all({path: partial(take, path) for path in plan.paths})
    except BaseException as error:
        if not isinstance(error, Unfinished):
            with contextlib.suppress(OSError):
                writer.trash.keep(step, [])
        raise


def _with_returning(writer: Writer, plan: Plan, forgotten: list[Forgotten], path: str, data: bytes) -> bytes:
    require_utf8(writer.root / path, data)
    absent = {(gone.id, gone.path): gone for gone in forgotten}
    # Putting them back in the reverse order of their going gives the same bytes as before.
    returning: dict[str, Forgotten] = {}
    for gone in reversed(plan.returning.get(path, [])):
        returning.setdefault(gone.id, gone)

    def put(data: bytes, entry_id: str) -> bytes:
        gone = returning[entry_id]
        data = blocks.put(data, entry_id, gone.lines, _anchors(gone, absent))
        absent.pop((entry_id, gone.path), None)
        return data

    def anchor_of(entry_id: str) -> str:
        # Only the whole file shows whether a hand-written entry is there already.
        gone = returning[entry_id]
        return next(_anchors(gone, absent), "") if blocks.has_written_id(gone.lines) else ""

    return plan.with_links(path, blocks.edit_each(data, list(returning), put, anchor_of))


def _plan_return(place: Place, ids: list[str], alone: bool | None, paths: list[str]) -> Plan:
    writer, forgotten = place.writer, place.public_forgotten()
    newest = {gone.id: gone for gone in reversed(forgotten)}
    if unknown := next((key for key in ids if key not in newest), None):
        raise NotFound(f"No forgotten memory has the id {unknown[:64]!r}. It is not forgotten, or was purged.")
    named = [newest[key] for key in ids]
    steps = {gone.step for gone in named}
    whole_steps = {gone.step for gone in named if not (gone.by_hand if alone is None else alone)}
    step = [gone for gone in forgotten if gone.step in steps]
    within_step = Lineage(writer.entry_files, [], [Located(gone.path, gone.entry) for gone in step])
    wanted = within_step.with_older(within_step[gone.entry.id] for gone in named)
    step = [gone for gone in step if gone.step in whole_steps or gone.entry.id in wanted]

    plan, present_paths = Plan([]), dict[str, str]()
    for gone in step:
        path = present_paths[gone.path] = present_paths.get(gone.path) or _present_path(writer, gone, paths)
        plan.returning.setdefault(path, []).append(gone)
        plan.copies.append(Located(path, gone.entry))
    plan.copies.sort(key=lambda copy: (layout.is_conflict_copy(copy.path), copy.entry.id != ids[0]))
    lineage, returning_ids = Lineage(writer.entry_files, paths, plan.copies), {gone.id for gone in step}
    for copy in plan.copies:
        _link_rivals(plan, lineage, copy, returning_ids)
    return plan


def _present_path(writer: Writer, gone: Forgotten, paths: list[str]) -> str:
    """The file that an entry left, which is elsewhere if its project's folder was renamed since."""
    if writer.entry_files.exists(gone.path):
        return gone.path
    inside = layout.split_project(gone.path)[1]
    alike = [path for path in paths if layout.split_project(path)[1] == inside]
    neighbours = writer.entry_files.find({gone.after.rpartition(",")[2]}, alike)
    return neighbours[0].path if neighbours else gone.path


def _link_rivals(plan: Plan, lineage: Lineage, restored: Located, returning_ids: set[str]) -> None:
    """If what an entry replaced was corrected again meanwhile, let one of the two corrections replace the other."""
    own_versions = lineage.with_newer([restored])
    latest = next((entry for entry in own_versions.values() if lineage.is_latest(entry)), restored)
    no_rivals = own_versions.keys() | lineage.with_older([latest]).keys()
    for key, rival in lineage.with_newer(lineage.with_older(lineage.older(restored)).values()).items():
        # One batch of learning may split an entry into several facts.
        is_sibling = bool(rival.entry.batch) and rival.entry.batch == restored.entry.batch
        if key in no_rivals or key in returning_ids or is_sibling or not lineage.is_latest(rival):
            continue
        if rival.project in ("", latest.project):
            plan.link(lineage, latest, rival)
            plan.replaced.append(rival)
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
