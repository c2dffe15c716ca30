"""The one writer: locked, synced appends and atomic changes.

Locks are taken in one order: the lock on imports/ first, then those of files by `lock_all`, then that of a log.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from soul_mcp import limits
from soul_mcp.exceptions import Conflict, NotAllowed, NotText, SoulError, SoulMemoryError
from soul_mcp.store import blocks, disk, layout, migration, steps
from soul_mcp.store.entries import stable_id
from soul_mcp.store.entry_files import EntryFiles
from soul_mcp.store.history import History
from soul_mcp.store.outside import EditLog, OutsideEdits, Seen
from soul_mcp.store.steps import Edit, Steps
from soul_mcp.store.text import is_text, read_bytes, read_entry_file, storage_errors
from soul_mcp.store.trash import Trash

# Gives a file's new content from its present one. None stands for no file.
Change = Callable[[bytes | None], bytes | None]

# How often a write starts again because another program changed the file.
_ATTEMPTS = 8
# How long a reader waits for a file's lock. The writer that holds it catches up in the same way.
_READER_WAIT_SECONDS = 0.25
_UNKNOWN: disk.Signature = (0, 0, 0, 0)


class Appended(NamedTuple):
    """The bytes that were added, and the file's signature before and after."""

    before: disk.Signature
    data: bytes
    after: disk.Signature


class Unfinished(SoulMemoryError):
    """A change to several files could be neither finished nor undone. The next writer finishes it."""


@dataclass(frozen=True)
class _File:
    """`real` is where `path` leads through any link. Only a memory file has a `log`."""

    path: Path
    relative: str
    real: Path
    lock: Path
    append_note: Path
    log: EditLog | None


class _Planned(NamedTuple):
    file: _File
    signature: disk.Signature | None
    old: bytes | None
    new: bytes | None

    def is_unchanged(self) -> bool:
        return disk.signature_of(self.file.real) == self.signature

    def edits(self) -> list[Edit]:
        return steps.between(self.old or b"", self.new or b"")


class Writer:
    """Changes files under `root`. `only` names the one file of a SoulAgent, which has no home."""

    def __init__(self, root: Path, read_only: bool = False, only: str = "") -> None:
        self.root, self.read_only, self._only = root, read_only, only
        self.history = History(root)
        self.entry_files = EntryFiles(root, only)
        self.trash = Trash(root, self.entry_files)
        self.outside = OutsideEdits(root, self.trash, read_only)
        # Each is told the path of every change.
        self.listeners: list[Callable[[Path], None]] = []
        self._changed: set[Path] = set()
        self._steps = Steps(root)
        self._root_existed = os.path.isdir(root)
        self._file_at = functools.lru_cache(256)(self._describe)
        self._checked: dict[str, disk.Signature | None] = {}
        self._thread = threading.local()

    def require_writable(self) -> None:
        if self.read_only:
            raise NotAllowed("This home is open read-only, by --read-only or as the user chose at sign-in.")

    def take_changed(self) -> set[Path]:
        """The paths that were changed since the last call."""
        return {self._changed.pop() for _ in range(len(self._changed))}

    def holds_a_lock(self) -> bool:
        """Whether this thread does."""
        return bool(vars(self._thread).get("held"))

    def recent_edits(self, path: Path) -> EditLog | None:
        return self._locate(path).log

    @contextlib.contextmanager
    def lock(self, path: Path, seconds: float = disk.LOCK_SECONDS) -> Iterator[_File]:
        """Hold a file's lock, having first finished any write that a crash cut short. A thread may nest this."""
        self.require_writable()
        held: dict[Path, _File] = vars(self._thread).setdefault("held", {})
        if path in held:
            with storage_errors("write", path):
                yield held[path]
            return
        file = self._locate(path)
        self._require_findable(file)
        with storage_errors("write", path), contextlib.ExitStack() as lock:
            # Two paths can lead to one file, and so to one lock.
            if all(other.lock != file.lock for other in held.values()):
                lock.enter_context(disk.locked(file.lock, seconds))
            self._root_existed = True
            held[path] = file
            try:
                self._mend(file)
                yield file
            finally:
                del held[path]

    @contextlib.contextmanager
    def lock_all(self, paths: Iterable[Path]) -> Iterator[None]:
        """As `lock`. Every process takes the locks in the same order, so no two can wait for each other."""
        ordered = list(set(paths))
        if len(ordered) > 1:
            ordered.sort(key=lambda path: self._locate(path).lock)
        with contextlib.ExitStack() as locks:
            for path in ordered:
                locks.enter_context(self.lock(path))
            yield

    def recover(self, paths: Iterable[str]) -> None:
        """For a reader: note the outside edits of these memory files, and finish any write that a crash cut short."""
        if self.read_only:
            return
        unfinished = [note.path for note in self._steps.notes() if self.entry_files.holds_entries(note.path)]
        for path in (*unfinished, *paths):
            with contextlib.suppress(SoulError, OSError):
                signature = disk.signature_of(os.path.join(self.root, path))
                if path in unfinished or self._checked.get(path, _UNKNOWN) != signature:
                    file = self._locate(self.root / path)
                    was_saved = file.log and not file.log.seen_as(signature) and file.log.exists()
                    if path in unfinished or was_saved or os.path.exists(file.append_note):
                        with self.lock(file.path, _READER_WAIT_SECONDS):
                            self._catch_up(file)
                    self._checked[path] = signature

    def recover_appends(self, paths: Iterable[str]) -> None:
        """Undo any append to these files that a crash cut short, waiting for its lock if need be."""
        for file in (self._locate(self.root / path) for path in paths):
            if os.path.exists(file.append_note):
                with self.lock(file.path):
                    pass

    def append(self, path: Path, block: bytes) -> Appended:
        """Add an entry's lines after a blank line, and sync them."""
        with self.lock(path) as file:
            for _ in range(_ATTEMPTS):
                if appended := self._try_append(file, block):
                    break
            else:
                raise _keeps_changing(path)
        self._tell(path)
        return appended

    def _try_append(self, file: _File, block: bytes) -> Appended | None:
        seen = self._catch_up(file)
        if seen and not seen.is_text:
            raise _not_text(file.path)
        with disk.opened(file.real, os.O_RDWR | os.O_APPEND) as descriptor:
            before = disk.signature(os.fstat(descriptor))
            size = disk.size_in(before)
            if seen and before != seen.signature and (size or seen.signature):
                return None
            limits.check(str(file.path), size + len(block), limits.ENTRY_FILE_BYTES, "bytes")
            data = steps.continuation(descriptor, size, block)
            steps.append(descriptor, size, data, file.append_note, file.path)
        if not size:
            disk.sync_folder(file.real.parent)
        disk.flush_soon(file.real.parent)

        after = disk.signature_of(file.real)
        # Another program may have added to the file meanwhile, or renamed its own copy into place.
        is_exact = bool(after and disk.same_inode(before, after) and disk.size_in(after) == size + len(data))
        if not is_exact and data.strip() not in read_entry_file(file.real):
            return None
        if file.log:
            file.log.add([Edit(blocks.id_of(block), data.lstrip())], Seen(after, True) if is_exact else None)
        return Appended(before, data, after) if after and is_exact else Appended(_UNKNOWN, data, _UNKNOWN)

    def change(self, path: Path, change: Change, history: bool = True) -> bytes | None:
        """Replace a file's content, and give the new one. `change` runs again if another program saves meanwhile."""
        with self.lock(path) as file:
            for _ in range(_ATTEMPTS):
                plan = self._plan(file, change)
                if plan.new == plan.old:
                    return plan.new
                # A molt is written once and never changed, so its history would only double it.
                is_kept = history and not (plan.old is None and layout.is_molt(file.relative))
                if is_kept:
                    self.history.save_before(file.relative, plan.old)
                with disk.Staged(file.real, plan.new) as staged:
                    if self._commit(plan, staged):
                        break
            else:
                raise _keeps_changing(path)
            if is_kept:
                self.history.save_after(file.relative, plan.new)
        self._tell(path)
        return plan.new

    def change_all(self, changes: Mapping[str, Callable[[bytes], bytes]]) -> None:
        """Change several files of entries, given by relative path: all of them or none, even after a crash."""
        with self.lock_all(self.root / path for path in changes), storage_errors("write", self.root):
            whole = {path: _on_missing_as_empty(change) for path, change in changes.items()}
            if len(whole) == 1:
                ((path, change),) = whole.items()
                self.change(self.root / path, change, history=False)
                return
            plans = [self._plan(self._locate(self.root / path), change) for path, change in whole.items()]
            self._commit_all([plan for plan in plans if plan.new != plan.old])

    def carried_over(self, old: bytes, new: bytes, data: bytes) -> bytes:
        """`data` with the change from `old` to `new`. It differs from `old` if an editor has saved meanwhile."""
        return new if data == old else steps.redo(data, steps.between(old, new), layout.is_under_git(self.root))

    def _commit_all(self, plans: list[_Planned]) -> None:
        with contextlib.ExitStack() as staging:
            staged = [staging.enter_context(disk.Staged(plan.file.real, plan.new)) for plan in plans]
            step = self._steps.begin({plan.file.relative: plan.edits() for plan in plans})
            done: list[_Planned] = []
            try:
                for plan, content in zip(plans, staged, strict=True):
                    if not self._commit(plan, content):
                        self._redo(plan.file, plan.edits())
                    done.append(plan)
            except (OSError, SoulError):
                self._undo(done)
                self._steps.end(step)
                raise
            self._steps.end(step)
        for plan in plans:
            self._tell(plan.file.path)

    def _undo(self, done: list[_Planned]) -> None:
        try:
            for file, _, old, new in done:
                self.change(file.path, functools.partial(self._undone, old, new or b""), history=False)
        except (OSError, SoulError) as error:
            raise Unfinished(
                f"Only part of the change could be written under {self.root}, and that could not be undone. "
                "Check the disk and its free space. The rest is written as soon as the files can be."
            ) from error

    def _undone(self, old: bytes | None, new: bytes, data: bytes | None) -> bytes | None:
        return old if data == new else self.carried_over(new, old or b"", data or b"")

    def _plan(self, file: _File, change: Change) -> _Planned:
        seen = self._catch_up(file)
        signature = seen.signature if seen else disk.signature_of(file.real)
        is_large = self.entry_files.holds_entries(file.relative)
        old = read_bytes(file.real, limits.ENTRY_FILE_BYTES if is_large else limits.NOTE_BYTES)
        new = change(old)
        if old is not None and new != old and not os.access(file.real, os.W_OK):
            raise PermissionError(f"{file.path.name} is read-only")
        return _Planned(file, signature, old, new)

    def _commit(self, plan: _Planned, staged: disk.Staged) -> bool:
        made = plan.edits() if plan.file.log else []
        if not staged.commit(plan.is_unchanged):
            return False
        if plan.file.log:
            signature = staged.signature_in_place()
            plan.file.log.add(made, signature and Seen(signature, is_text(plan.new or b"")))
        return True

    def _redo(self, file: _File, missing: list[Edit]) -> None:
        tombstones = layout.is_under_git(self.root)
        self.change_all({file.relative: lambda data: steps.redo(data, missing, tombstones)})

    def _catch_up(self, file: _File) -> Seen | None:
        """Note what another program did to a memory file, and give its state. None for any other file."""
        if not file.log:
            return None
        before = disk.signature_of(file.real)
        if seen := file.log.seen_as(before):
            return seen
        for _ in range(_ATTEMPTS):
            if seen := self.outside.catch_up(file.relative, file.real, file.log):
                self._changed.add(file.path)
                return seen
        raise _keeps_changing(file.path)

    def _mend(self, file: _File) -> None:
        steps.undo_if_cut_short(file.real, file.append_note)
        for note in self._steps.notes():
            if note.path == file.relative:
                self._redo(file, note.edits)
                note.remove()
        if file.log and not file.log.exists():
            signature, old = disk.signature_of(file.real), read_entry_file(file.real)
            if (new := migration.migrated(self.entry_files, file.relative, old)) != old:
                disk.replace(file.real, new, lambda: disk.signature_of(file.real) == signature)
        self._catch_up(file)

    def _require_findable(self, file: _File) -> None:
        """Refuse a write that would go where nobody looks."""
        if self._root_existed and not os.path.isdir(self.root):
            raise NotAllowed(
                f"{self.root} was moved or deleted while this program ran, so nothing was stored. "
                "Start it again, with the home's new place."
            )
        if file.real != file.path and layout.is_markdown(file.path.name):
            layout.require_unlinked(self.root, file.relative)
            if not layout.is_markdown(file.real.name):
                raise NotAllowed(f"{file.path} is a link to {file.real}, which is not markdown. Remove the link.")

    def _locate(self, path: Path) -> _File:
        return self._file_at(path, os.path.realpath(path))

    def _describe(self, path: Path, real_path: str) -> _File:
        real, relative = Path(real_path), path.relative_to(self.root).as_posix()
        # A MEMORY.md is also opened without its home, so its lock must be found from its own path alone.
        base = real.parent if layout.is_memory(real.name) or not real.is_relative_to(self.root) else self.root
        name = "/".join(real.parts[len(base.parts) :]).casefold()
        lock = base / ".state" / "locks" / f"{stable_id(name)}.lock"
        is_memory = relative == self._only or layout.split_project(relative)[1].lower() == layout.MEMORY.lower()
        return _File(path, relative, real, lock, Path(f"{lock}.pending"), EditLog(real) if is_memory else None)

    def _tell(self, path: Path) -> None:
        self._changed.add(path)
        for listener in self.listeners:
            listener(path)


def require_utf8(path: Path, data: bytes) -> None:
    """Call before adding to a file's content. Text in two encodings could never be read again."""
    if not is_text(data):
        raise _not_text(path)


def _not_text(path: Path) -> NotText:
    return NotText(f"{path} is not UTF-8 text, so nothing was added. Save it as UTF-8 and try again.")


def _keeps_changing(path: Path) -> Conflict:
    return Conflict(f"Another program keeps changing {path}. Nothing was changed; try again when it is done.")


def _on_missing_as_empty(change: Callable[[bytes], bytes]) -> Change:
    return lambda data: change(data or b"") or (data and b"")
