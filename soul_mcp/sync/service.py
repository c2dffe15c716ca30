"""One sync: commit what changed here, merge what changed elsewhere, and push."""

import contextlib
import fnmatch
import functools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from soul_mcp.config import absolute
from soul_mcp.exceptions import Busy, Conflict, InvalidArgument, SoulError, SoulMemoryError
from soul_mcp.memory.record import UNQUOTED
from soul_mcp.memory.service import Memory
from soul_mcp.store import blocks, disk, erased, layout, privacy
from soul_mcp.store.home import Home
from soul_mcp.store.projects import carry_pauses
from soul_mcp.store.text import read_text
from soul_mcp.sync.git import Repository, Tree
from soul_mcp.sync.merging import Merger, SyncConflict
from soul_mcp.sync.names import Disk, folders_among, renames_of_case

# A push fails if another machine pushed since our fetch, or a file is too large. Each try mends one of these.
_PUSH_TRIES = 12
_LOCAL_FOLDERS = {*disk.LOCAL_FOLDERS, ".git", "git~1", ".."}
# Our temporary files, files of keys, and what Obsidian and macOS keep about this machine's windows.
_LOCAL_FILES = ("*/.soul-*.tmp", "*/.env", "*/.env.*", "*/.obsidian/workspace*.json", "*/.ds_store")
# This file says that a repository is a home.
_HOME_MARK = ".soul-home"
# It must travel whatever git was told to ignore, and so must what keeps notes private and erased words away.
_NEVER_IGNORED = (privacy.SOULIGNORE, erased.FOLDER, UNQUOTED, _HOME_MARK)
_UNFINISHED_GIT_WORK = ("MERGE_HEAD", "rebase-merge", "rebase-apply")
# Git's setting in which we note the size from which the remote refuses files. Naming a remote resets it.
_REFUSED_BYTES = "soul.refusedBytes"
_REFUSED_FOR_SIZE = re.compile(
    r"(?i)too (?:large|big)|exceed[^.]*\d ?[kmg]i?b\b|(?:larger|bigger) than|\bsize\b|\b413\b"
)
_NEVER_TOO_LARGE = 64 * 1024
_LOCKS_AT_ONCE = 50


@dataclass
class Synced:
    """`sent` and `received` are paths. `not_synced` are those that the person may expect to travel.

    `reasons` says why each of those did not. `notes` tell of what was erased on other machines.
    """

    remote: str
    sent: list[str] = field(default_factory=list)
    received: list[str] = field(default_factory=list)
    conflicts: list[SyncConflict] = field(default_factory=list)
    not_synced: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Sync:
    def __init__(self, home: Home, memory: Memory) -> None:
        self._home, self._memory, self._writer, self._root = home, memory, home.writer, home.root

    def run(self, remote: str | None = None) -> Synced:
        """The first call names the remote. A later one may name another."""
        self._writer.require_writable()
        failing = self._home.failing("sync")
        try:
            synced = self._run(remote)
        except (SoulError, OSError) as error:
            # Whoever has just named a remote sees the error, and so does one who has none yet.
            if not remote and os.path.lexists(self._root / ".git") and not isinstance(error, Busy):
                failing.add(str(error))
            raise
        failing.clear()
        if stuck := [path for path in synced.not_synced if layout.is_memory(path) and self._is_too_large(path)]:
            failing.add(f"{stuck[0]} {synced.reasons[stuck[0]]}")
        return synced

    def _run(self, remote: str | None) -> Synced:
        repository = self._repository = Repository(self._root)
        address = _address(remote) if remote else repository.remote_address() if repository.exists() else None
        if not address:
            raise InvalidArgument("This home has no remote yet. Run `soul-mcp sync --remote URL`, with a private one.")
        with disk.locked(self._root / ".state" / "sync.lock"):
            if is_first := not repository.exists():
                repository.create(repository.branch_at(address))
            with self._workplace():
                branch = repository.branch_at(address, self._branch())
                theirs = self._fetch(address, branch)
                repository.set_remote(address)
                repository.start_over_if_half_cloned(theirs)
                self._require_not_emptied()
                self._home.start()
                self._writer.change(self._root / _HOME_MARK, lambda old: old or b"", history=False)
                self._carry_privacy()
                self._refused_bytes = 0 if remote else int(repository.configured(_REFUSED_BYTES, "--int") or 0)
                synced = Synced(address)
                self._exchange(branch, theirs, synced)
                if is_first and not synced.sent and not (self._root / layout.EXPIRING).exists():
                    # This machine held nothing of its own, so earlier erases leave nothing to do here.
                    synced.notes.clear()
                repository.configure(_REFUSED_BYTES, str(self._refused_bytes))
                synced.reasons = self._left_behind()
                synced.not_synced = sorted(synced.reasons)
        return synced

    @contextlib.contextmanager
    def _workplace(self) -> Iterator[None]:
        """A scratch folder for the time of the sync. If it is there already, the last sync was killed."""
        self._scratch = self._repository.folder() / "soul-sync"
        self._repository.remove_locks(all_are_ours=self._scratch.exists())
        disk.delete(self._scratch)
        self._scratch.mkdir()
        try:
            self._disk = Disk(self._root, self._scratch)
            # The repository may have been made on another kind of disk, and copied here.
            if self._disk.ignores_case:
                self._repository.settings["core.ignoreCase"] = "true"
            yield
        finally:
            disk.delete(self._scratch)

    def _exchange(self, branch: str, theirs: str | None, synced: Synced) -> None:
        repository = self._repository
        # While this file exists, an entry may stand beside its tombstone only because a merge is not finished.
        merging = repository.folder() / "soul-merging"
        if not merging.exists():
            self._keep_returned_entries()
        for tries_left in reversed(range(_PUSH_TRIES)):
            self._commit_changes()
            merging.touch()
            if theirs:
                self._merge(theirs, synced)
                carry_pauses(self._home)
            synced.notes += self._memory.forgetting.after_merge(synced.received)
            disk.delete(merging)
            self._memory.record.mark_repeats()
            self._commit_changes()
            own, their_files = repository.tree("HEAD"), repository.tree(theirs)
            repository.squash_unsent(theirs)
            synced.sent = _differing(own, their_files)
            try:
                repository.push(branch)
                return
            except SoulMemoryError as error:
                merged, theirs = theirs, self._fetch(synced.remote, branch)
                is_for_size = theirs == merged and _REFUSED_FOR_SIZE.search(str(error))
                is_mended = is_for_size and self._leave_out_largest(own, their_files)
                if not tries_left or (theirs == merged and not is_mended):
                    raise

    def _keep_returned_entries(self) -> None:
        """A forgotten entry that the person has put back by hand counts again, so its tombstone must not travel."""

        def without_their_tombstones(data: bytes) -> bytes:
            tombstones = blocks.tombstone_ids(data)
            returned = tombstones and tombstones & blocks.by_id(data).keys()
            return functools.reduce(blocks.without_tombstones, returned, data)

        files = self._writer.entry_files
        for path in {*files.memory_paths(), *filter(files.holds_entries, self._repository.unstaged())}:
            if without_their_tombstones(data := files.read(path)) != data:
                self._writer.change_all({path: without_their_tombstones})

    def _leave_out_largest(self, own: Tree, theirs: Tree) -> bool:
        """No remote tells its limit in a set form. So the largest file stays here, and then the next if need be."""
        sizes = {path: self._repository.size_of(own[path]) for path in _differing(own, theirs) if path in own}
        if (largest := max(sizes.values(), default=0)) < _NEVER_TOO_LARGE:
            return False
        self._refused_bytes = largest
        self._repository.stage_from(theirs, [path for path, size in sizes.items() if size == largest])
        return True

    def _is_too_large(self, path: str) -> bool:
        return 0 < self._refused_bytes <= disk.size_in(disk.signature_of(self._root / path))

    def _branch(self) -> str:
        folder, branch = self._repository.folder(), self._repository.branch()
        if not branch or any((folder / name).exists() for name in _UNFINISHED_GIT_WORK):
            raise Conflict(
                f"Git is in the middle of a merge or rebase in {self._root}, or is on no branch. "
                "`git status` there says how to finish."
            )
        return branch

    def _fetch(self, address: str, branch: str) -> str | None:
        """The remote's newest commit. Private notes must never be carried into a repository of another kind."""
        theirs = self._repository.fetch(address, branch)
        files = self._repository.tree(theirs).keys()
        # A hosting service offers to start a new repository with these.
        is_new = all(re.fullmatch(r"(?i)(?:readme|license|\.git)[^/]*", name) for name in files)
        # Many repositories of code have a MEMORY.md or a SOUL.md. A home from before the mark has its pins.
        if not is_new and not files & {_HOME_MARK, layout.PINS}:
            raise InvalidArgument(
                f"The remote holds something other than a home, since it has no file {_HOME_MARK}. Nothing was sent. "
                "Name an empty private repository with --remote, or the one that your other machine uses."
            )
        return theirs

    def _require_not_emptied(self) -> None:
        """A home that was deleted by mistake must not empty the other machines too."""
        repository, root, own_files = self._repository, self._root, {layout.IDENTITY, layout.MEMORY}
        is_emptied = not any(os.path.lexists(root / name) for name in own_files)
        if is_emptied and own_files <= repository.tree(repository.commit_called("HEAD")).keys():
            raise Conflict(
                f"{layout.IDENTITY} and {layout.MEMORY} are gone from {root}, so nothing was sent. `git restore .` "
                "there brings back all files. If they are meant to go on every machine, run `soul-mcp init` first."
            )

    def _carry_privacy(self) -> None:
        """A note that is hidden by a rule which stays on this machine gets a rule that travels with it."""
        repository, root = self._repository, self._root
        notes = list(filter(layout.is_markdown, {*repository.staged(), *repository.unstaged()}))
        rules = (Path(folder, name).as_posix() for folder in ("", *folders_among(notes)) for name in privacy.RULE_FILES)
        if not (staying := self._ignored(path for path in rules if os.path.exists(root / path))):
            return
        here = privacy.Exclusions(root)
        elsewhere = privacy.Exclusions(root, lambda path: None if path in staying else read_text(root / path))
        exposed = self._travelling(path for path in notes if here.excludes(path) and not elsewhere.excludes(path))
        if exposed and here.faults:
            raise InvalidArgument(f"Nothing was sent. {next(iter(here.faults.values()))}")
        privacy.keep_private(self._writer, exposed)

    def _left_behind(self) -> dict[str, str]:
        unstaged, reasons = self._repository.unstaged(), {}
        memories = [layout.memory_path(project) for project in ("", *self._home.projects())]
        for path, file in self._ignored([*memories, *unstaged]).items():
            is_note = layout.is_markdown(path) and not any(map(layout.is_skipped, path.split("/")))
            if path in memories or (is_note and _is_global(file)):
                reasons[path] = f"stays on this machine: {file} tells git to ignore it."
        for path in memories:
            if not layout.is_inside(self._root, self._root / path):
                reasons[path] = "stays on this machine: it is a link out of the home."
        for path in unstaged:
            if path.endswith("/"):
                reasons[path] = "stays on this machine: it is a repository of its own."
            elif self._is_too_large(path):
                reasons[path] = "is too large for the remote. `soul-mcp sync --remote URL` tries it again."
        for path in self._absent():
            reason = "cannot store its name" if self._disk.refuses(path) else "has another file of nearly that name"
            reasons[path] = f"is not on this machine, whose disk {reason}. Rename it on another machine."
        return reasons

    def _ignored(self, paths: Iterable[str]) -> dict[str, str]:
        """The person's global ignore file is meant for their code, so it cannot hold back the files that we write."""
        return {
            path: file
            for path, file in self._repository.ignored_among(paths).items()
            if path.partition("/")[0] not in _NEVER_IGNORED and not (_is_global(file) and layout.is_own_file(path))
        }

    def _travelling(self, paths: Iterable[str]) -> list[str]:
        paths = list(filter(_travels, paths))
        ignored = self._ignored(paths)
        return [path for path in paths if path not in ignored]

    def _absent(self) -> set[str]:
        return {path for path, is_absent in self._repository.staged().items() if is_absent}

    def _commit_changes(self, merged: str | None = None) -> None:
        repository = self._repository
        staged = repository.staged()
        present = [path for path, is_absent in staged.items() if not is_absent]
        respelled = self._disk.spelled_otherwise(present)
        inside = (f"{folder}/{name}" for folder in _NEVER_IGNORED for name in disk.names_in(self._root / folder))
        always = (path for path in (*_NEVER_IGNORED, *inside) if os.path.isfile(self._root / path))
        listed = {*repository.unstaged(), *(path for path in always if path not in staged)}
        # A plain clone may have left files out. They are not deleted on the other machines for that.
        missing = (path for path in listed & staged.keys() if not os.path.lexists(self._root / path))
        absent = {*filter(self._disk.refuses, missing), *(old for old, new in respelled.items() if new in staged)}
        repository.mark_absent(absent)
        renamed = {old: new for old, new in respelled.items() if old not in absent}
        repository.stage_from({}, renamed)
        changed = self._travelling(listed - absent - renamed.keys() | set(renamed.values()))
        changed = [path for path in changed if not self._is_too_large(path)]
        repository.stage(path for path in changed if not _grows_in_place(path))
        # Other files are replaced in one step. Of these, half an entry must not be committed.
        growing = list(filter(_grows_in_place, changed))
        for start in range(0, len(growing), _LOCKS_AT_ONCE):
            with self._writer.lock_all(self._root / path for path in growing[start : start + _LOCKS_AT_ONCE]):
                repository.stage(growing[start : start + _LOCKS_AT_ONCE])
        repository.commit(merged)

    def _merge(self, theirs: str, synced: Synced) -> None:
        repository = self._repository
        if repository.common_ancestor("HEAD", theirs) != theirs:
            self._merge_files(theirs, synced)
        # The file that took the place of an absent one may be gone by now.
        if not all(map(self._disk.refuses, self._absent())):
            self._merge_files(theirs, synced)

    def _merge_files(self, commit: str, synced: Synced) -> None:
        repository, absent = self._repository, self._absent()
        ours, base, theirs = self._same_spelling(commit, absent, synced)
        # A file that is absent here arrives as a new one, as soon as there is room for it.
        ours, base = ({path: file for path, file in tree.items() if path not in absent} for tree in (ours, base))
        changed_there, changed_here = _differing(base, theirs), _differing(base, ours)
        entry_files = list(filter(layout.holds_entries, changed_here))
        present = {*ours, *(base.keys() & {*changed_there, *entry_files})}
        new = sorted((path for path in changed_there if path not in present), key=lambda path: path in absent)
        no_room = self._disk.without_room(filter(_travels, new), present)
        arriving = [path for path in changed_there if _travels(path) and path not in no_room]
        incoming = self._travelling(arriving)

        scratch = self._scratch / "merge"
        disk.delete(scratch)
        scratch.mkdir()
        for name, tree in (("base", base), ("theirs", theirs)):
            repository.copy_out(tree, [*arriving, *entry_files], scratch / name)
        merger = Merger(repository, self._writer, scratch)
        merger.merge(incoming, entry_files)
        for path in set(arriving) - set(incoming):
            merger.take_if_unchanged(path)
        if any(map(privacy.is_rule_file, (*changed_there, *changed_here))):
            merger.keep_private(ours, base, theirs)
        # Wake tells a Pad's age by its file's time, which must not be the time of its arrival.
        for pad in {path for path in incoming if layout.split_project(path)[1] == layout.PAD} - set(changed_here):
            with contextlib.suppress(OSError):
                if written := repository.time_changed(commit, pad):
                    os.utime(self._root / pad, (written, written))
        # With their versions staged, whatever the home has instead shows as a change, unless it stays here.
        repository.stage_from(theirs, {*changed_there, *absent})
        repository.mark_absent(no_room)
        self._commit_changes(merged=commit)
        synced.received = sorted({*synced.received, *incoming})
        synced.conflicts += merger.conflicts

    def _same_spelling(self, commit: str, absent: set[str], synced: Synced) -> list[Tree]:
        """Our files, the base and theirs, in which a file that either side renamed only in case has one name."""
        repository = self._repository
        ours, base, theirs = map(repository.tree, ("HEAD", repository.common_ancestor("HEAD", commit), commit))
        renamed_here, renamed_there = renames_of_case(base, ours), renames_of_case(base, theirs)
        staying = folders_among(theirs)
        for old, new in (renamed_here | renamed_there).items():
            own, other = renamed_here.get(old, old), renamed_there.get(old, old)
            if own in absent or (own != new and new in ours) or (other != new and new in theirs):
                continue
            if own != new and own in ours and _travels(new):
                with self._writer.lock_all([self._root / own]):
                    self._disk.respell(own, new, staying)
                repository.stage_from({new: ours[own]}, [own, new])
                synced.received.append(new)
            for tree, path in ((ours, own), (base, old), (theirs, other)):
                if path in tree:
                    tree[new] = tree.pop(path)
        return [ours, base, theirs]


def _address(remote: str) -> str:
    """Git would take a relative folder from the home, and not from where the person is."""
    return str(absolute(remote)) if Path(remote).expanduser().is_dir() else remote


def _differing(one: Tree, other: Tree) -> list[str]:
    return sorted({path for path, _ in one.items() ^ other.items()})


def _grows_in_place(path: str) -> bool:
    return layout.is_memory(path) or layout.is_kept(path)


def _is_global(ignore_file: str) -> bool:
    return os.path.isabs(ignore_file) and not ignore_file.endswith("info/exclude")


def _travels(path: str) -> bool:
    """False for what belongs to this machine alone, whatever a .gitignore says, and for a repository in the home."""
    path = path.casefold()
    is_local_file = any(fnmatch.fnmatchcase(f"/{path}", pattern) for pattern in _LOCAL_FILES)
    return not (_LOCAL_FOLDERS & set(re.split(r"[/\\]", path)) or is_local_file or path.endswith("/"))
