"""Bringing another machine's versions of files into the home.

Git's own merge would change files without the writers' locks, and stop at a conflict. So each file is merged here,
under its lock and in one step, and every conflict has an answer that loses nothing.
"""

import functools
import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from soul_mcp import limits
from soul_mcp.exceptions import NotAllowed, SoulError
from soul_mcp.memory.importing.held import ledger_of
from soul_mcp.store import blocks, disk, layout, pins, privacy
from soul_mcp.store.entries import new_id
from soul_mcp.store.erased import Erased, fingerprint
from soul_mcp.store.state import now
from soul_mcp.store.text import read_entry_file
from soul_mcp.store.trash import Forgotten
from soul_mcp.store.writer import Writer
from soul_mcp.sync.entries import Decision, EntryMerger, LineMerger, blocks_of, to_do_changes
from soul_mcp.sync.git import Repository, Tree

# Files in which each line stands alone, so that the lines of both sides can simply be kept. The last is an
# import's list of ids.
_LISTS = (".gitignore", ".gitattributes", ".soulignore", ".ids")
_STAYS_PRIVATE = "It was private on one of the two machines, so it stays private."
# One move needs a few files, and moves between the same files are followed one after another.
_FILES_KEPT_READ = 8


class _Move(NamedTuple):
    source: str
    target: str


@dataclass(frozen=True)
class SyncConflict:
    path: str
    message: str


class Merger:
    """`scratch` has the folders `base` and `theirs`: the files as both machines last had them, and as the other has."""

    def __init__(self, repository: Repository, writer: Writer, scratch: Path) -> None:
        self._writer = writer
        self._folders = (writer.root, scratch / "base", scratch / "theirs")
        self._lines = LineMerger(repository, scratch)
        self._decisions: dict[str, dict[str, Decision]] = {}
        self.conflicts: list[SyncConflict] = []

    def merge(self, incoming: Collection[str], changed_here: Collection[str]) -> None:
        """`scratch` must have all of `incoming`, and the files of entries among `changed_here`."""
        self._erased = Erased.read(self._writer.root, self._folders[2])
        incoming = [*incoming, *self._erased.rename_before_merging(self._folders, incoming)]
        self._update_successors({*incoming, *changed_here})
        self._decide_across_files({*incoming, *changed_here})

        def order(path: str) -> tuple[bool, bool, bool]:
            # A moved entry reaches its new file before it leaves the old one. After that, deletions come first: a new
            # file may take the place of a folder. A rule of privacy arrives before the notes that it hides.
            gains_an_entry = any(decision.lines for decision in self._decisions.get(path, {}).values())
            return not gains_an_entry, os.path.lexists(self._versions(path)[2]), not privacy.is_rule_file(path)

        for path in sorted({*incoming, *self._decisions}, key=order):
            self._merge_file(path)

    def take_if_unchanged(self, path: str) -> None:
        """For a file whose changes stay on this machine, and so must not be mixed with the other's."""
        ours, base, _ = self._versions(path)
        if _digest(ours) == _digest(base) and not _is_folder(ours):
            self._merge_file(path)

    def keep_private(self, ours: Tree, base: Tree, theirs: Tree) -> None:
        """Call after `merge`. A machine opens a note by dropping its rule, unless the other has changed the note."""
        root = self._writer.root
        merged, earlier = privacy.Exclusions(root), self._rules_in(base, "base")
        sides = [(ours, self._rules_in(ours, "ours")), (theirs, self._rules_in(theirs, "theirs"))]

        def was_private(path: str) -> bool:
            hiding = [tree for tree, rules in sides if path in tree and rules.excludes(path) and not rules.faults]
            return any(tree[path] != base.get(path) or not earlier.excludes(path) for tree in hiding)

        notes = filter(layout.is_markdown, sorted(ours.keys() | theirs.keys()))
        exposed = [path for path in notes if was_private(path) and not merged.excludes(path)]
        exposed = [path for path in exposed if (root / path).exists()]
        privacy.keep_private(self._writer, exposed)
        for path in exposed:
            self._note(path, f"{_STAYS_PRIVATE} It is now listed in {privacy.SOULIGNORE}.")

    def _rules_in(self, tree: Tree, name: str) -> privacy.Exclusions:
        folder = self._lines.scratch / f"rules of {name}"
        self._lines.repository.copy_out(tree, filter(privacy.is_rule_file, tree), folder)
        return privacy.Exclusions(folder)

    def _versions(self, path: str) -> list[Path]:
        """Ours, the base and theirs."""
        return [folder / path for folder in self._folders]

    def _update_successors(self, changed: set[str]) -> None:
        """Pass a change to a to-do on to the other machine's replacement of it. The merge then carries both."""
        home, base_folder, their_folder = self._folders
        paths = [path for path in sorted(changed) if layout.is_memory(path) and self._is_text(path)]
        base: dict[str, bytes] = {}
        written: dict[Path, dict[str, bytes]] = {home: {}, their_folder: {}}
        path_of: dict[tuple[Path, str], str] = {}
        for path, folder in itertools.product(paths, written):
            had, has = blocks.differing(read_entry_file(base_folder / path), read_entry_file(folder / path))
            base |= had
            written[folder] |= has
            path_of |= {(folder, key): path for key in has}
        for changing, replacing in itertools.permutations(written):
            for key, fields in to_do_changes(base, written[changing], written[replacing]):
                path, mark = path_of[replacing, key], functools.partial(blocks.with_fields, entry_id=key, fields=fields)
                if fields and replacing == home:
                    self._writer.change_all({path: mark})
                elif fields:
                    disk.replace(replacing / path, mark(read_entry_file(replacing / path)))

    def _decide_across_files(self, changed: set[str]) -> None:
        paths = [path for path in sorted(changed) if self._holds_entries(path) and self._is_text(path)]
        # An entry that was moved leaves a tombstone too, but it stands in another file of theirs.
        self._arriving = {key for path in paths for key in blocks.written_ids(read_entry_file(self._folders[2] / path))}
        forgotten_here = {gone.id for gone in self._writer.trash.forgotten()}
        self._decisions = _follow_moves(paths, self._folders, forgotten_here, self._entry_merger)
        for path, key, decision in _forgotten_copies(paths, self._folders):
            self._decisions.setdefault(path, {}).setdefault(key, decision)

    def _entry_merger(self, path: str) -> EntryMerger:
        return EntryMerger(self._lines, functools.partial(self._note, path))

    def _holds_entries(self, path: str) -> bool:
        return self._writer.entry_files.holds_entries(path)

    def _is_text(self, path: str) -> bool:
        """Whether it is one of the files that our writers change, and small enough for them."""
        if not (layout.is_markdown(path) or path.endswith(_LISTS) or layout.split_project(path)[1] == layout.PINS):
            return False
        limit = limits.ENTRY_FILE_BYTES if self._holds_entries(path) else limits.NOTE_BYTES
        present = filter(os.path.lexists, self._versions(path))
        return all(file.is_file() and not file.is_symlink() and file.stat().st_size <= limit for file in present)

    def _merge_file(self, path: str) -> None:
        ours, base, theirs = self._versions(path)
        if not Path(os.path.realpath(ours.parent)).is_relative_to(self._writer.root):
            raise NotAllowed(f"{path} lies behind a link that leads out of the home. Put the folder itself there.")
        if os.path.lexists(theirs):
            self._make_room_for_folders(path)
        if self._is_text(path):
            earlier, incoming = (file.read_bytes() if file.exists() else None for file in (base, theirs))

            def merged(own: bytes | None) -> bytes | None:
                new = self._merged(path, own, earlier, incoming)
                if own and new and self._holds_entries(path):
                    self._keep_forgotten(path, own, new)
                return new

            self._writer.change(ours, merged, history=False)
        elif _digest(ours) == _digest(base) and not _is_folder(ours):
            _move(theirs, ours)
        elif _digest(theirs) not in (None, _digest(ours)):
            _move(theirs, self._copy_of(path, theirs) if os.path.lexists(ours) else ours)

    def _keep_forgotten(self, path: str, old: bytes, new: bytes) -> None:
        """What the other machine forgot goes to the trash here too, so that it is forgotten in the same way."""
        ids = blocks.tombstone_ids(new) - blocks.tombstone_ids(old) - self._erased.ids - self._arriving
        rows, step, after = [], new_id(), ""
        for key, lines in blocks.by_id(old).items() if ids else ():
            entry = blocks.parsed(lines) if key in ids else None
            is_erased = entry and fingerprint(entry.text) in self._erased.facts
            if key in ids and not is_erased and not blocks.lines_of(new, key):
                rows.append(Forgotten(key, path, lines.decode(errors="replace"), after, now(), step, "sync"))
            after = key
        if rows:
            self._writer.trash.keep(step, rows)

    def _make_room_for_folders(self, path: str) -> None:
        """We may have a file where the other machine has a folder."""
        for folder in Path(path).parents:
            if (file := self._writer.root / folder).is_file():
                _move(file, self._copy_of(folder.as_posix(), file))

    def _merged(self, path: str, ours: bytes | None, base: bytes | None, theirs: bytes | None) -> bytes | None:
        """None stands for no file."""
        if layout.is_markdown(path) and base not in (ours, theirs):
            ours, base, theirs = self._erased.before_merging(ours, base, theirs)
        if path not in self._decisions:
            if ours in (base, theirs) or (base is None and _is_starter(path, ours) and theirs is not None):
                return theirs
            if base is None and _is_starter(path, theirs):
                return ours
            if ours is None or theirs is None:
                self._note(path, "One machine deleted it and the other changed it. The changed file is kept.")
                return theirs if ours is None else ours
        merged = self._merged_text(path, ours or b"", base or b"", theirs or b"")
        if merged is None:
            disk.replace(self._copy_of(path, self._versions(path)[2]), theirs or b"")
            return ours
        is_private = any(privacy.is_marked_private(version or b"") for version in (ours, theirs))
        if is_private and layout.is_markdown(path) and not privacy.is_marked_private(merged):
            self._note(path, _STAYS_PRIVATE)
            merged = privacy.marked_private(merged)
        # A file that one machine deleted after moving its entries, as in renaming its folder, stays deleted.
        was_deleted = base is not None and None in (ours, theirs)
        return None if was_deleted and not _has_entries(merged) else merged

    def _merged_text(self, path: str, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
        """None if the versions cannot be merged as text."""
        if layout.split_project(path)[1] == layout.PINS:
            return _merged_pins(ours, base, theirs)
        if self._holds_entries(path) and not any(b"\0" in data for data in (ours, base, theirs)):
            return self._entry_merger(path).merge_file(ours, base, theirs, self._decisions.get(path, {}))
        merged = self._lines.merge(ours, base, theirs, marked=layout.is_markdown(path))
        if merged and merged.has_conflict and layout.is_markdown(path):
            self._note(path, "Two machines changed the same lines. Both texts are kept in the file, and marked.")
        return merged.text if merged else None

    def _copy_of(self, path: str, version: Path) -> Path:
        """Where one machine's version of a file goes when the two cannot be merged."""
        file = self._writer.root / path
        copy = file.with_stem(f"{file.stem} (conflicted copy {(_digest(version) or '')[:6]})")
        self._note(path, f"Two machines changed it. One of the two versions is beside it, as {copy.name}.")
        return copy

    def _note(self, path: str, message: str) -> None:
        if (conflict := SyncConflict(path, message)) not in self.conflicts:
            self.conflicts.append(conflict)


def _follow_moves(
    paths: Collection[str], folders: Sequence[Path], forgotten_here: set[str], merger_for: Callable[[str], EntryMerger]
) -> dict[str, dict[str, Decision]]:
    """For each file, what becomes of the entries that one machine moved while the other changed, moved or forgot them.

    `paths` are the files of entries that either side changed, and `folders` hold ours, the base and theirs.
    """
    home, base_folder, their_folder = folders
    our_moves, their_moves = (_moves(paths, base_folder, folder) for folder in (home, their_folder))
    read = functools.lru_cache(_FILES_KEPT_READ)(lambda file: blocks_of(read_entry_file(file)))
    decisions: defaultdict[str, dict[str, Decision]] = defaultdict(dict)
    # If both moved an entry, the machine that synced first wins.
    for key, (source, target) in sorted((our_moves | their_moves).items(), key=lambda item: item[1]):
        our_paths = [target, our_moves[key].target if key in our_moves else source]
        # After a sync that was cut short, we can have the entry in both files.
        our_copies = {path: lines for path in our_paths if (lines := read(home / path).get(key))}
        ours = next(iter(our_copies.values()), b"")
        base = read(base_folder / source).get(key, b"")
        theirs = read(their_folder / (target if key in their_moves else source)).get(key, b"")
        we_left_it = key not in our_moves and (ours.strip() == base.strip() if ours else key not in forgotten_here)
        they_left_it = key not in their_moves and theirs.strip() == base.strip()
        if we_left_it or they_left_it:
            continue
        for path, lines in our_copies.items():
            decisions[path][key] = Decision(lines, b"")
        merged = merger_for(target).merge_entry(key, ours, base, theirs) if ours and theirs else b""
        decisions[target][key] = Decision(our_copies.get(target, b""), merged)
    return decisions


def _moves(paths: Collection[str], base: Path, side: Path) -> dict[str, _Move]:
    left: dict[str, str] = {}
    came: dict[str, str] = {}
    for path in paths:
        before, after = read_entry_file(base / path), read_entry_file(side / path)
        if before != after:
            had, has = blocks.written_ids(before), blocks.written_ids(after)
            left |= dict.fromkeys(had - has, path)
            came |= dict.fromkeys(has - had, path)
    return {key: _Move(left[key], came[key]) for key in sorted(left.keys() & came.keys())}


def _forgotten_copies(paths: Collection[str], folders: Sequence[Path]) -> Iterator[tuple[str, str, Decision]]:
    """The path and id of each entry that one imported and the other forgot, and the decision that it goes."""
    home, base, theirs = folders
    imports = list(filter(layout.is_import, paths))
    new_files = [path for path in imports if not (base / path).exists()]
    for importer, other in ((home, theirs), (theirs, home)):
        own_files = [path for path in new_files if (importer / path).exists()]
        taken_out = _taken_out(imports, other) if own_files else {}
        for path in own_files:
            if gone := taken_out.get(layout.split_project(path)[0]):
                ours = blocks_of(read_entry_file(home / path))
                for key in sorted(gone & blocks.written_ids(read_entry_file(importer / path))):
                    yield path, key, Decision(ours.get(key, b""), b"")


def _taken_out(paths: list[str], folder: Path) -> dict[str, set[str]]:
    """For each project, the ids that these files once held, and that none of them holds now."""
    held_once: defaultdict[str, set[str]] = defaultdict(set)
    held_now: defaultdict[str, set[str]] = defaultdict(set)
    for path in paths:
        if (file := folder / path).exists():
            project, data = layout.split_project(path)[0], read_entry_file(file)
            ledger = read_entry_file(ledger_of(file)).decode(errors="replace").split()
            held_once[project] |= {*ledger, *blocks.tombstone_ids(data)}
            held_now[project] |= blocks.written_ids(data)
    return {project: ids - held_now[project] for project, ids in held_once.items()}


def _has_entries(data: bytes) -> bool:
    return any(not key.startswith("#") for key in blocks.by_id(data))


def _merged_pins(ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    try:
        own, earlier, incoming = (pins.parse_pins(data.decode("utf-8-sig")) for data in (ours, base, theirs))
    except (SoulError, ValueError):
        return None
    unpinned = {pin for pin in earlier if pin not in own or pin not in incoming}
    return pins.render_pins([pin for pin in dict.fromkeys([*own, *incoming]) if pin not in unpinned]).encode()


def _is_starter(path: str, data: bytes | None) -> bool:
    return data is not None and data.strip() in (b"", layout.STARTERS.get(path, "").strip().encode())


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _digest(file: Path) -> str | None:
    """Of its content as git sees it: a link's content is where it leads, and a folder has none."""
    if file.is_symlink():
        return hashlib.sha256(os.fsencode(os.readlink(file))).hexdigest()
    if not file.is_file():
        return None
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _move(source: Path, target: Path) -> None:
    """If there is no source, the target goes too."""
    if os.path.lexists(source) and not _is_folder(source):
        disk.make_folder(target.parent)
        disk.rename(source, target)
    else:
        disk.delete(target)
