"""Where a memory's entries lie, which projects a search covers, and finding or marking one by its id."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from soul_mcp.config import absolute
from soul_mcp.exceptions import Busy, Conflict, NotAllowed, NotFound
from soul_mcp.search import Detail, Hit, Search, weight_of
from soul_mcp.store import blocks, disk, entries, layout
from soul_mcp.store.author import Author, current_author
from soul_mcp.store.entries import Entry
from soul_mcp.store.entry_files import Located
from soul_mcp.store.home import Home
from soul_mcp.store.privacy import Exclusions, require_public
from soul_mcp.store.trash import Forgotten
from soul_mcp.store.writer import Appended, Writer

ALL_PROJECTS = "*"
SHARED_ONLY = ""


class _HasPaths(Protocol):
    @property
    def paths(self) -> Iterable[str]: ...


P = TypeVar("P", bound=_HasPaths)


def unknown(entry_id: str) -> NotFound:
    return NotFound(f"No memory has the id {entry_id[:64]!r}. Use recall to find its id.")


def hit_of(found: Located) -> Hit:
    return Hit.of(found.entry, found.path)


def hits_of(copies: Iterable[Located]) -> list[Hit]:
    """One for each id, from its first copy."""
    first: dict[str, Located] = {}
    for copy in copies:
        first.setdefault(copy.entry.id, copy)
    return list(map(hit_of, first.values()))


def is_hand_written_list(entry: Entry | Hit) -> bool:
    return entry.when is None and entries.list_items(entry.text) > 1


def require_one_fact(hit: Hit, field: str) -> None:
    """A hand-written list is one entry, so dropping it for the sake of one item would lose the others."""
    if not is_hand_written_list(hit):
        return
    problem = f"a hand-written list of {entries.list_items(hit.text)} items in {hit.path}, and all of them would go"
    if current_author().is_person:
        raise NotAllowed(f"That memory is {problem}. Correct it, or remove just the lines you mean in an editor.")
    raise NotAllowed(
        f"{field} {hit.id} is {problem}. "
        "Change or remove just the lines you mean, with the files tool's replace or in an editor."
    )


class Place:
    """One project of a home, or the single file of a SoulAgent, which has no `home`. Paths are relative."""

    def __init__(self, writer: Writer, search: Search, home: Home | None, shared_path: str = layout.MEMORY) -> None:
        self.writer, self.search, self.home = writer, search, home
        self.project = home.project_name if home else ""
        # The projects whose entries are seen here. The shared files are the project named "".
        self.projects = tuple(dict.fromkeys(("", self.project)))
        self.shared_path = shared_path
        self.own_path = self.path_of(self.project)
        self._exclusions = Exclusions(writer.root)
        self._last_appended: dict[str, disk.Signature] = {}

    @classmethod
    def of_file(cls, path: Path) -> "Place":
        path = absolute(path)
        writer = Writer(path.parent, only=path.name)
        return cls(writer, Search.of_file(path, writer), None, path.name)

    def path_of(self, project: str) -> str:
        return layout.memory_path(project) if project else self.shared_path

    def recover(self) -> None:
        """Call before a read. This finishes a write that a crash cut short, and notes any edit from outside."""
        self.writer.recover(self.writer.entry_files.memory_paths())

    def log(self, action: str) -> None:
        if self.home:
            self.home.log_change(action)

    def require_public(self, path: str) -> None:
        """An entry that is stored in a private file would never be found."""
        if not self.home:
            return
        if self._exclusions.changed():
            self._exclusions, self._last_appended = Exclusions(self.writer.root), {}
        # Our own append cannot have made the file private.
        is_as_we_left_it = self._last_appended.get(path, "") == disk.signature_of(os.path.join(self.writer.root, path))
        if not is_as_we_left_it and self._exclusions.is_private(path):
            require_public(self.writer.root, path)

    def append(self, path: str, block: bytes) -> Appended:
        """Hand the result to `search.appended` once the file's lock is free."""
        appended = self.writer.append(self.writer.root / path, block)
        self._last_appended[path] = appended.after
        return appended

    def public_paths(self) -> list[str]:
        """The files of entries that the person has not made private."""
        exclusions = Exclusions(self.writer.root)
        return [path for path in self.writer.entry_files.paths() if not (self.home and exclusions.is_private(path))]

    def public_forgotten(self) -> list[Forgotten]:
        forgotten, exclusions = self.writer.trash.forgotten(), Exclusions(self.writer.root)
        private = set(filter(exclusions.is_private, {gone.path for gone in forgotten})) if self.home else set()
        return [gone for gone in forgotten if gone.path not in private]

    @contextlib.contextmanager
    def locked_for(self, make_plan: Callable[[list[str]], P]) -> Iterator[P]:
        """Plan a change from the public files of entries, and hold the locks of those that it changes.

        Which locks are needed is known only from a plan. So it is made first, and again if a file changed meanwhile.
        """
        self.writer.require_writable()
        self.recover()
        root, locked = self.writer.root, set[str]()
        signatures: list[disk.Signature | None] = []
        paths, plan = self.public_paths(), None
        while True:
            with self.writer.lock_all(root / path for path in locked):
                if not plan or signatures != [disk.signature_of(root / path) for path in paths]:
                    signatures = [disk.signature_of(root / path) for path in paths]
                    plan = make_plan(paths)
                if locked.issuperset(plan.paths):
                    yield plan
                    return
            locked.update(plan.paths)

    def get(self, entry_id: str) -> Detail:
        self.recover()
        try:
            return self.search.get(entry_id, self.project)
        except NotFound:
            if any(gone.id == entry_id for gone in self.writer.trash.forgotten()):
                raise NotFound(
                    f"The memory with the id {entry_id} is forgotten. Use restore to bring it back."
                ) from None
            raise

    def entry(self, entry_id: str, field: str) -> Detail:
        """As `get`, for an id that must name an entry and not a note. `field` is where the caller gave it."""
        try:
            detail = self.get(entry_id)
        except NotFound as error:
            raise NotFound(f"{field}: {error}") from None
        if self.home and not layout.holds_entries(detail.hit.path):
            raise NotAllowed(f"{field} {entry_id} is in the note {detail.hit.path}. Edit that with the files tool.")
        return detail

    def latest(self, entry_id: str) -> Hit:
        """The newest version of an entry. Entries that were edited by hand can replace each other in a circle."""
        detail, passed = self.entry(entry_id, "id"), {entry_id}
        while detail.replaced_by and detail.replaced_by not in passed:
            passed.add(detail.replaced_by)
            detail = self.entry(detail.replaced_by, "id")
        return detail.hit

    def hit(self, entry_id: str, field: str) -> Hit:
        """As `entry`, but from the files if the index is busy or behind."""
        try:
            return self.entry(entry_id, field).hit
        except (Busy, NotFound):
            hit = hit_of(self.located([entry_id], self.public_paths(), field)[0])
            return replace(hit, weight=weight_of(hit, hit.path))

    def located(self, ids: list[str], paths: list[str], field: str) -> list[Located]:
        """Every copy of these entries, in the order of `ids`, this project's first. Raises if one is in no file."""
        found = self.writer.entry_files.find(set(ids), paths)
        present = {copy.entry.id for copy in found}
        for entry_id in ids:
            if entry_id not in present:
                # The index can say why: the entry is forgotten, or the id is that of a note.
                if not self.writer.holds_a_lock():
                    with contextlib.suppress(Busy):
                        self.entry(entry_id, field)
                raise unknown(entry_id)
        order = {entry_id: at for at, entry_id in enumerate(dict.fromkeys(ids))}
        return sorted(
            found,
            key=lambda copy: (order[copy.entry.id], layout.is_conflict_copy(copy.path), copy.project != self.project),
        )

    def set_fields(self, changes: Mapping[Hit, Mapping[str, str | None]], action: str) -> list[Hit]:
        """Set fields in the headings of these entries, and give the entries as they are then."""
        changed: dict[str, Hit] = {}

        def edit(path: str, data: bytes) -> bytes:
            for hit in (hit for hit in changes if hit.path == path):
                data = blocks.with_fields(data, hit.id, changes[hit])
                if not (entry := blocks.parsed(blocks.lines_of(data, hit.id).lstrip())):
                    raise Conflict(f"Another program took {hit.id} out of {path} meanwhile. Nothing was changed.")
                changed[hit.id] = Hit.of(entry, path)
            return data

        self.writer.change_all({hit.path: partial(edit, hit.path) for hit in changes})
        self.log(action)
        return [changed[hit.id] for hit in changes]

    def written_by_person(self, hit: Hit) -> bool:
        """Whether the person stored or corrected the entry, wrote it by hand, or edited it since we wrote it."""
        file = self.writer.root / hit.path
        lines = self.writer.entry_files.lines_of(hit.path, hit.id)
        entry = blocks.parsed(lines)
        if not entry or not blocks.has_written_id(lines) or Author(entry.via).is_person:
            return bool(entry)
        recent = self.writer.recent_edits(file)
        ours = blocks.parsed(recent.first_written(hit.id)) if recent else None
        return bool(ours and ours.text.split() != entry.text.split())


def covered_projects(place: Place, named: str | None, query: str = "") -> tuple[str, ...] | None:
    """The projects to look in, or None for all. The shared files are the project named "".

    Unless the caller names one, that is every project from outside any. From inside one, it is that project,
    the shared files and each project that the query names.
    """
    if named == ALL_PROJECTS:
        return None
    if place.home is None or named == SHARED_ONLY:
        return ("",)
    if named is not None:
        return ("", place.home.project_called(named))
    if not place.project:
        return None
    return (*place.projects, *(name for name in other_projects(place) if _is_named(name, query)))


def other_projects(place: Place) -> list[str]:
    return [name for name in place.home.projects() if name != place.project] if place.home else []


def _is_named(project: str, query: str) -> bool:
    """A project's full name is its repository's name and a hash. People type the former, with any separators."""
    parts = re.findall(r"[^\W_]+", project.rpartition("-")[0])
    spelling = r"[\W_]?".join(parts)
    return bool(parts and re.search(rf"(?<![a-z0-9]){spelling}(?![a-z0-9])", query, re.IGNORECASE))
