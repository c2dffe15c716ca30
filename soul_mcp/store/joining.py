"""Making two projects one, when a repository has got a second project because its origin changed."""

import os
import re
from pathlib import Path

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store import blocks, disk, layout, privacy
from soul_mcp.store.home import Home
from soul_mcp.store.projects import hand_over
from soul_mcp.store.text import read_entry_file


def join(home: Home, name: str) -> str:
    """Move all that a project holds into the project of that name, and give its full name."""
    home.writer.require_writable()
    to = home.project_called(name)
    if not home.project or to == home.project_name:
        raise InvalidArgument(f"Run this in the checkout that should use {to}, and does not yet.")
    exclusions = privacy.Exclusions(home.root)
    for project in (to, home.project_name):
        privacy.require_public(home.root, layout.memory_path(project))
    own = [home.relative(file) for file in sorted(home.workdir.rglob("*")) if file.is_file()]
    moves = {path: layout.in_project(to, layout.split_project(path)[1]) for path in own}
    moves = {old: new for old, new in moves.items() if not re.search(r"/\.(state|repository)/", old)}
    recorded = (path for path, _ in layout.walk(home.root, f"{layout.RECORDS}/{home.project_name}"))
    moves |= {path: path.replace(home.project_name, to, 1) for path in recorded}
    for old, new in moves.items():
        if os.path.lexists(home.root / new) and not layout.holds_entries(new):
            moves[old] = Path(new).with_stem(f"{Path(new).stem} from {home.project_name}").as_posix()
    hidden = (new for old, new in moves.items() if exclusions.excludes(old) and not exclusions.excludes(new))
    privacy.keep_private(home.writer, hidden)
    for old, new in moves.items():
        _move_file(home, home.root / old, home.root / new)
    hand_over(home.root, home.project, to)
    return to


def _move_file(home: Home, old: Path, new: Path) -> None:
    """If there is a file of entries at the new place, the entries are added to it."""
    with home.writer.lock_all([old, new]):
        if not layout.holds_entries(home.relative(new)):
            disk.make_folder(new.parent)
            disk.rename(old, new)
            return

        def with_moved_entries(present: bytes | None) -> bytes:
            data, there = present or b"", blocks.by_id(present or b"")
            moved = (lines for key, lines in blocks.by_id(read_entry_file(old)).items() if key not in there)
            return data + b"".join(blocks.ending(data or b"\n", lines) for lines in moved)

        home.writer.change(new, with_moved_entries if new.exists() else lambda _: read_entry_file(old), False)
        home.writer.change(old, lambda _: None, history=False)
