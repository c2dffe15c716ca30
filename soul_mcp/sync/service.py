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
_UNFINISHED_GIT_WORK = ("MERGE_HEAD", "rebase-merge", "rebase-apply")


@dataclass
class Synced:
    """`sent` and `received` are paths. `not_synced` are links, of which git carries only where they lead."""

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
                repository.create(repository.main_branch_at(address))
            branch = self._branch()
            theirs = self._fetch(address, branch)
            repository.set_remote(address)
            self._prepare()
            synced = Synced(address, not_synced=self._links())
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

    def _prepare(self) -> None:
        """Give the home its starter files, and the merge rules that plain git needs too."""
        self._home.start()

        def with_rules(data: bytes | None) -> bytes:
            lines = (data or b"").splitlines()
            missing = [rule.encode() for rule in layout.GITATTRIBUTES if rule.encode() not in lines]
            return b"\n".join([*lines, *missing, b""]) if missing else data or b""

        self._writer.change(self._home.root / ".gitattributes", with_rules, history=False)

    def _links(self) -> list[str]:
        paths = map(layout.memory_path, ["", *self._home.projects()])
        return [path for path in paths if not layout.is_inside(self._home.root, self._home.root / path)]

    def _commit_changes(self, merged: str | None = None) -> None:
        changed = [path for path in self._repository.uncommitted() if _travels(path)]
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
        incoming = [path for path in repository.changed_between(base, theirs) if _travels(path)]
        scratch = repository.folder() / "soul-sync"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        merger = Merger(repository, self._writer, scratch)
        try:
            for name, commit in (("base", base), ("theirs", theirs)):
                if commit:
                    repository.copy_out(commit, incoming, scratch / name)
            # Deletions come first: a new file may take the place of a folder, or differ from an old one only in case.
            for path in sorted(incoming, key=lambda path: os.path.lexists(scratch / "theirs" / path)):
                merger.merge(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        self._memory.forgetting.after_merge()
        repository.stage(incoming)
        self._commit_changes(merged=theirs)
        synced.received = sorted({*synced.received, *incoming})
        synced.conflicts += merger.conflicts.values()


def _address(remote: str) -> str:
    """Git would take a relative folder from the home, and not from where the person is."""
    return str(absolute(remote)) if Path(remote).expanduser().is_dir() else remote


def _travels(path: str) -> bool:
    """False for what belongs to this machine alone, whatever a .gitignore says, and for a repository in the home."""
    parts = path.casefold().split("/")
    return not (_LOCAL_FOLDERS & set(parts) or fnmatch.fnmatch(parts[-1], ".soul-*.tmp") or path.endswith("/"))
