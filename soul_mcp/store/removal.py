"""One step of taking entries out of their files and into the trash."""

import contextlib
from collections.abc import Iterable
from typing import Self

from soul_mcp.exceptions import Conflict
from soul_mcp.store import blocks, layout
from soul_mcp.store.author import current_author
from soul_mcp.store.entries import new_id
from soul_mcp.store.log import now
from soul_mcp.store.trash import Forgotten
from soul_mcp.store.writer import Unfinished, Writer


class Removal:
    """Enter this around the writer's change, whose edits call `take`. If that fails, the trash is left as it was."""

    def __init__(self, writer: Writer) -> None:
        self._trash = writer.trash
        self._is_under_git = layout.is_under_git(writer.root)
        self._step, self._when = new_id(), now()
        self._taken: dict[str, list[Forgotten]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error and not isinstance(error, Unfinished):
            with contextlib.suppress(OSError):
                self._trash.keep(self._step, [])

    def take(self, path: str, data: bytes, ids: Iterable[str]) -> bytes:
        """The file without these entries. They are in the trash before it is written."""
        earlier = (gone for gone in self._trash.stored() if gone.path == path and gone.step != self._step)
        # For each block, the forgotten entry that stood right after it.
        followers = {gone.after.partition(",")[0]: gone.id for gone in earlier}
        # For each block, the last entry that has gone from behind it in this step.
        last_behind: dict[str, str] = {}
        taken = self._taken[path] = []
        for entry_id in ids:
            data, lines, after = blocks.take(data, entry_id, self._is_under_git and not layout.is_record(path))
            if not lines:
                raise Conflict(f"Another program took {entry_id} out of {path} meanwhile. Nothing was changed.")
            nearest, passed = last_behind.get(after, after), {entry_id}
            while nearest in followers and followers[nearest] not in passed:
                passed.add(nearest := followers[nearest])
            last_behind[after] = last_behind.get(entry_id, entry_id)
            anchors = ",".join(dict.fromkeys([nearest, after]))
            block = lines.decode(errors="replace")
            taken.append(Forgotten(entry_id, path, block, anchors, self._when, self._step, current_author().via))
        self._trash.keep(self._step, [gone for own in self._taken.values() for gone in own])
        return data
