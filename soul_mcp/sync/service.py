"""One sync: commit what changed here, merge what changed elsewhere, and push."""

import fnmatch
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from soul_mcp.config import absolute
from soul_mcp.exceptions import Conflict, InvalidArgument, SoulMemoryError
from soul_mcp.memory.service import Memory
from soul_mcp.store import disk, layout
from soul_mcp.store.home import Home
from soul_mcp.sync.git import Repository
from soul_mcp.sync.merging import Merger, SyncConflict

# A push fails if another machine pushed since our fetch. Each try merges what it sent.
_PUSH_TRIES = 8
_LOCAL_FOLDERS = {".state", ".history"}
# Our temporary files, files of keys, and what Obsidian and macOS keep about this machine's windows.
_LOCAL_FILES = ("*/.soul-*.tmp", "*/.env", "*/.env.*", "*/.obsidian/workspace*.json", "*/.ds_store")
_UNFINISHED_GIT_WORK = ("MERGE_HEAD", "rebase-merge", "rebase-apply")


@dataclass
class Synced:
    """`sent` and `received` are paths. `not_synced` are those that the person may expect to travel."""

    remote: str
    sent: list[str] = field(default_factory=list)
    received: list[str] = field(default_factory=list)
    conflicts: list[SyncConflict] = field(default_factory=list)
    not_synced: list[str] = field(default_factory=list)


class Sync:
    def __init__(self, home: Home, memory: Memory) -> None:
        self._home, self._memory, self._writer = home, memory, home.writer
        self._repository = Repository(home.root)

    def run(self, remote: str | None = None) -> Synced:
        """The first call names the remote. A later one may name another."""
        self._writer.require_writable()
        repository = self._repository
        address = _address(remote) if remote else repository.remote_address() if repository.exists() else None
        if not address:
            raise InvalidArgument("This home has no remote yet. Run `soul-mcp sync --remote URL`, with a private one.")
        with disk.locked(self._home.root / ".state" / "sync.lock"):
            if not repository.exists():
                repository.create(repository.branch_at(address))
            branch = repository.branch_at(address, self._branch())
            theirs = self._fetch(address, branch)
            repository.set_remote(address)
            self._require_not_emptied()
            self._prepare()
            synced = Synced(address)
            for tries_left in reversed(range(_PUSH_TRIES)):
                self._commit_changes()
                if theirs:
                    self._merge(theirs, synced)
                synced.sent = repository.changed_between(theirs, "HEAD")
                try:
                    repository.push(branch)
                    break
                except SoulMemoryError:
                    merged, theirs = theirs, self._fetch(address, branch)
                    if theirs == merged or not tries_left:
                        raise
            synced.not_synced = self._left_behind()
        return synced

    def _branch(self) -> str:
        folder, branch = self._repository.folder(), self._repository.branch()
        if not branch or any((folder / name).exists() for name in _UNFINISHED_GIT_WORK):
            raise Conflict(
                f"Git is in the middle of a merge or rebase in {self._home.root}, or is on no branch. "
                "`git status` there says how to finish."
            )
        return branch

    def _fetch(self, address: str, branch: str) -> str | None:
        """The remote's newest commit. A mistyped address must not carry private notes into another repository."""
        repository = self._repository
        theirs = repository.fetch(address, branch)
        if theirs and not repository.common_ancestor("HEAD", theirs):
            files = set(repository.files_of(theirs))
            # A hosting service offers to start a new repository with these.
            others = [name for name in files if not name.upper().startswith(("README", "LICENSE", ".GIT"))]
            if others and not files & {layout.IDENTITY, layout.MEMORY}:
                raise InvalidArgument(
                    "The remote holds something other than a home, so nothing was sent. "
                    "Name an empty private repository, or the one that your other machine uses."
                )
        return theirs

    def _require_not_emptied(self) -> None:
        """A home that was deleted by mistake must not empty the other machines too."""
        repository, root, own_files = self._repository, self._home.root, {layout.IDENTITY, layout.MEMORY}
        is_emptied = not any(os.path.lexists(root / name) for name in own_files)
        if is_emptied and repository.commit_called("HEAD") and own_files <= set(repository.files_of("HEAD")):
            raise Conflict(
                f"{layout.IDENTITY} and {layout.MEMORY} are gone from {root}, so nothing was sent. `git restore .` "
                "there brings back all files. If they are meant to go on every machine, run `soul-mcp init` first."
            )

    def _prepare(self) -> None:
        """Give the home its starter files, and the merge rules that plain git needs too."""
        self._home.start()

        def with_rules(data: bytes | None) -> bytes:
            lines = (data or b"").splitlines()
            missing = [rule.encode() for rule in layout.GITATTRIBUTES if rule.encode() not in lines]
            return b"\n".join([*lines, *missing, b""]) if missing else data or b""

        self._writer.change(self._home.root / ".gitattributes", with_rules, history=False)

    def _left_behind(self) -> list[str]:
        """Memory files that are links out of the home or are ignored, and repositories inside the home."""
        root = self._home.root
        memories = [layout.memory_path(project) for project in ("", *self._home.projects())]
        links = [path for path in memories if not layout.is_inside(root, root / path)]
        repositories = [path for path in self._repository.uncommitted() if path.endswith("/")]
        return sorted({*links, *self._repository.ignored_among(memories), *repositories})

    def _travelling(self, paths: list[str]) -> list[str]:
        ignored = self._repository.ignored_among(paths)
        return [path for path in paths if _travels(path) and path not in ignored]

    def _commit_changes(self, merged: str | None = None) -> None:
        changed = self._travelling(self._repository.uncommitted())
        self._repository.stage(path for path in changed if not layout.is_memory(path))
        # Other files are replaced in one step. These grow in place, and half an entry must not be committed.
        for path in filter(layout.is_memory, changed):
            with self._writer.lock_all([self._home.root / path]):
                self._repository.stage([path])
        self._repository.commit(merged)

    def _merge(self, theirs: str, synced: Synced) -> None:
        repository = self._repository
        base = repository.common_ancestor("HEAD", theirs)
        if base == theirs:
            return
        changed_there = repository.changed_between(base, theirs)
        incoming = self._travelling(changed_there)
        left_out = set(changed_there) - set(incoming)
        changed_here = list(filter(layout.holds_entries, repository.changed_between(base, "HEAD")))
        scratch = repository.folder() / "soul-sync"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        merger = Merger(repository, self._writer, scratch)
        try:
            for name, commit in (("base", base), ("theirs", theirs)):
                if commit:
                    repository.copy_out(commit, [*changed_there, *changed_here], scratch / name)
            merger.merge(incoming, changed_here)
            for path in filter(_travels, left_out):
                merger.take_if_unchanged(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        repository.note_merge()
        # With their versions staged, whatever the home has instead shows as a change, unless it stays here.
        repository.stage_from(theirs, changed_there)
        self._commit_changes(merged=theirs)
        self._memory.forgetting.after_merge()
        self._commit_changes()
        synced.received = sorted({*synced.received, *incoming})
        synced.conflicts += merger.conflicts


def _address(remote: str) -> str:
    """Git would take a relative folder from the home, and not from where the person is."""
    return str(absolute(remote)) if Path(remote).expanduser().is_dir() else remote


def _travels(path: str) -> bool:
    """False for what belongs to this machine alone, whatever a .gitignore says, and for a repository in the home."""
    path = path.casefold()
    is_local_file = any(fnmatch.fnmatchcase(f"/{path}", pattern) for pattern in _LOCAL_FILES)
    return not (_LOCAL_FOLDERS & set(path.split("/")) or is_local_file or path.endswith("/"))
