"""Notes on changes to several files that are under way, so that one which a crash cuts short is finished later.

A step is a folder under .state/steps/ with a note for each file. It appears in one rename, after which the change
counts as made. Whoever next locks one of the files makes that file's edits, and removes its note.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from soul_mcp.store import disk
from soul_mcp.store.edits import Edit
from soul_mcp.store.entries import new_id, stable_id
from soul_mcp.store.log import json_rows
from soul_mcp.store.text import read_entry_file


class Note(NamedTuple):
    file: Path
    path: str
    edits: list[Edit]

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.file.parent.rmdir()


class Steps:
    def __init__(self, root: Path) -> None:
        self._folder = root / ".state" / "steps"

    def begin(self, edits: dict[str, list[Edit]]) -> Path:
        step = self._folder / new_id()
        building = disk.temporary_beside(step)
        try:
            for path, own in edits.items():
                rows = [{"path": path}, *(edit.to_json() for edit in own)]
                disk.replace(building / f"{stable_id(path)}.jsonl", "\n".join(map(json.dumps, rows)).encode())
            os.replace(building, step)
        finally:
            shutil.rmtree(building, ignore_errors=True)
        disk.sync_folder(self._folder)
        return step

    def end(self, step: Path) -> None:
        for name in disk.names_in(step):
            with contextlib.suppress(OSError):
                (step / name).unlink()
        with contextlib.suppress(OSError):
            step.rmdir()

    def notes(self) -> Iterator[Note]:
        for step in disk.names_in(self._folder):
            for name in disk.names_in(self._folder / step) if not step.startswith(".") else ():
                file = self._folder / step / name
                if rows := json_rows(read_entry_file(file)):
                    yield Note(file, str(rows[0].get("path")), [edit for edit in map(Edit.from_json, rows) if edit])
