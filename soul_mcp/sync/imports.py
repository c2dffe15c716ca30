"""Keeping out what one machine forgot, when the other machine imports the same export by itself."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from soul_mcp.memory.importing.held import ledger_of
from soul_mcp.store import blocks, layout
from soul_mcp.store.text import read_entry_file
from soul_mcp.sync.entries import Decision, blocks_of


def forgotten_copies(paths: Collection[str], folders: Sequence[Path]) -> Iterator[tuple[str, str, Decision]]:
    """The path and id of each such entry, and the decision that it goes. The arguments are as in `follow_moves`."""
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
