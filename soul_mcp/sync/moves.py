"""Where an entry belongs when the two machines have it in different files.

One machine may have moved it while the other changed, moved or forgot it. Or one forgot it, and the other imported
the same export by itself.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from soul_mcp.memory.importing.held import ledger_of
from soul_mcp.store import blocks, layout
from soul_mcp.store.text import read_entry_file
from soul_mcp.sync.entries import Decision, EntryMerger, blocks_of

# One move needs a few files, and moves between the same files are followed one after another.
_FILES_KEPT_READ = 8


class _Move(NamedTuple):
    source: str
    target: str


def follow_moves(
    paths: Collection[str], folders: Sequence[Path], forgotten_here: set[str], merger_for: Callable[[str], EntryMerger]
) -> dict[str, dict[str, Decision]]:
    """For each file, what becomes of such entries in it.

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


def forgotten_copies(paths: Collection[str], folders: Sequence[Path]) -> Iterator[tuple[str, str, Decision]]:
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
