"""The few things that sync asks of git."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

from soul_mcp.config import git_environment
from soul_mcp.exceptions import InvalidArgument, SoulMemoryError
from soul_mcp.store import disk
from soul_mcp.store.git import program
from soul_mcp.store.secrets import masked

# The files of a commit. Each path has its mode and its hash, with a space between them.
Tree = dict[str, str]

REMOTE = "origin"
# A transfer prints its progress. One that has printed nothing for this long is stopped.
SILENT_SECONDS = 120.0
_NEW_BRANCH = "main"
_BRANCHES = "refs/heads/"
_SUBJECT = "Sync"
# Git's exit code for a merge is its number of conflicts, up to this. A higher code is a failure.
_MOST_CONFLICTS = 127
# A git command that is still running does not hold a lock for this long.
_ABANDONED_SECONDS = 600
_REMOTE_COMMANDS = ("ls-remote", "fetch", "push")
_PROGRESS = re.compile(r"(?<![^\r\n])(?:remote: )?(?:\w+ (?:objects|deltas):|Delta compression|Total \d)[^\r\n]*")
# Notes have whatever line ends their editors gave them. The index must also list the files that Windows cannot store.
_SETTINGS = {"core.safecrlf": "false", "core.longpaths": "true", "core.protectNTFS": "false"}


class Repository:
    """The git repository at the top of a home. Paths are relative to it, with forward slashes."""

    def __init__(self, root: Path) -> None:
        if not (git := program()):
            raise InvalidArgument("sync needs git, which is not on the PATH. Install git and try again.")
        self._program = git
        self.root = root
        self.settings = dict(_SETTINGS)

    def exists(self) -> bool:
        return (self.root / ".git").exists()

    def create(self, branch: str) -> None:
        self._text("init", "--quiet")
        self._text("symbolic-ref", "HEAD", _BRANCHES + branch)
        # Each file then has the same bytes on every machine.
        self.configure("core.autocrlf", "false")

    def folder(self) -> Path:
        """Git's own folder. This fails with git's reason if git refuses to work here."""
        return self.root / self._text("rev-parse", "--git-dir")

    def remove_locks(self, all_are_ours: bool) -> None:
        """Remove what a killed git command left. Unless `all_are_ours`, a recent lock may be another program's."""
        folder = self.folder()
        for lock in (*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")):
            with contextlib.suppress(FileNotFoundError):
                if all_are_ours or time.time() - lock.stat().st_mtime > _ABANDONED_SECONDS:
                    disk.delete(lock)

    def start_over_if_half_cloned(self, theirs: str | None) -> None:
        """A clone that could not store every file has no index. What it lacks must not count as deleted."""
        head = not (self.folder() / "index").exists() and self.commit_called("HEAD")
        if head and theirs and self.common_ancestor(head, theirs) == head:
            self._text("update-ref", "-d", "HEAD")
        elif head:
            self._text("read-tree", "HEAD")

    def configured(self, name: str, *options: str) -> str | None:
        return self._optional("config", *options, name)

    def configure(self, name: str, value: str) -> None:
        self._text("config", name, value)

    def remote_address(self) -> str | None:
        self.folder()
        return self.configured(f"remote.{REMOTE}.url")

    def set_remote(self, address: str) -> None:
        self._text("remote", "set-url" if self.remote_address() else "add", "--", REMOTE, address)

    def branch_at(self, address: str, wanted: str = "") -> str:
        """The remote's branch to keep in step with: `wanted`, unless the remote has only others."""
        rows = [line.split() for line in self._text("ls-remote", "--symref", "--", address).splitlines()]
        named = [(row[0], row[1].removeprefix(_BRANCHES)) for row in rows if row[1].startswith(_BRANCHES)]
        # A row that starts with "ref:" names the branch that the remote checks out, which may have no commit yet.
        checked_out = [name for start, name in named if start == "ref:"]
        branches = [name for start, name in named if start != "ref:"]
        preferred = [wanted] if wanted else []
        return next((name for name in (*preferred, *checked_out, *branches) if name in branches), wanted or _NEW_BRANCH)

    def branch(self) -> str | None:
        return self._optional("symbolic-ref", "--quiet", "--short", "HEAD")

    def commit_called(self, name: str) -> str | None:
        return self._optional("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")

    def common_ancestor(self, one: str, other: str) -> str | None:
        return self._optional("merge-base", one, other)

    def fetch(self, address: str, branch: str) -> str | None:
        """The newest commit of the remote's branch, or None if it has no such branch yet."""
        if not self._text("ls-remote", "--", address, _BRANCHES + branch):
            return None
        self._text("fetch", "--progress", "--no-tags", "--", address, _BRANCHES + branch)
        return self.commit_called("FETCH_HEAD")

    def push(self, branch: str) -> None:
        self._text("push", "--progress", "--set-upstream", REMOTE, f"HEAD:{_BRANCHES}{branch}")

    def unstaged(self) -> list[str]:
        """The files that differ from what is staged, with those that only a global ignore file names."""
        status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        # A row is the status of what is staged, that of the file, a space and the path.
        return [row[3:] for row in self._paths("-c", "core.excludesFile=", *status) if row[1] != " "]

    def ignored_among(self, paths: Iterable[str]) -> dict[str, str]:
        """Those that an ignore file names, even if they were committed before it did, each with that file."""
        # The prefix keeps git from reading a name that starts with a colon as an instruction.
        done = self._run("check-ignore", "--no-index", "-v", "-z", "--stdin", paths=(f"./{path}" for path in paths))
        fields = os.fsdecode(done.stdout).split("\0")
        rows = zip(fields[0::4], fields[2::4], fields[3::4], strict=False)
        return {path.removeprefix("./"): file for file, pattern, path in rows if not pattern.startswith("!")}

    def tree(self, commit: str | None) -> Tree:
        # A row is the file's mode, kind and hash, a tab and the path.
        rows = (row.split("\t", 1) for row in (self._paths("ls-tree", "-r", "-z", commit) if commit else ()))
        return {path: " ".join(fields.split()[::2]) for fields, path in rows}

    def size_of(self, file: str) -> int:
        """The bytes of a file of a `Tree`."""
        return int(self._optional("cat-file", "-s", file.split()[1]) or 0)

    def time_changed(self, commit: str, path: str) -> int:
        """When the last change to a file up to `commit` was committed, or 0."""
        return int(self._optional("log", "-1", "--no-show-signature", "--format=%at", commit, "--", path) or 0)

    def copy_out(self, tree: Tree, paths: Iterable[str], folder: Path) -> None:
        """Write those of `paths` that the tree has into `folder`, as a checkout would."""
        own_index = {"GIT_INDEX_FILE": f"{folder}.index"}
        if rows := [f"{tree[path]}\t{path}" for path in set(paths) & tree.keys()]:
            self._text("update-index", "-z", "--index-info", paths=rows, variables=own_index)
            self._text("checkout-index", f"--prefix={folder.as_posix()}/", "--all", variables=own_index)

    def staged(self) -> dict[str, bool]:
        """Each path of the next commit, and whether it is absent. See `mark_absent`."""
        return {row[2:]: row[0] == "S" for row in self._paths("ls-files", "-t", "-z")}

    def mark_absent(self, paths: Iterable[str]) -> None:
        """Keep these files in every commit as they are staged, though this disk does not have them."""
        if paths := list(paths):
            self._text("update-index", "--skip-worktree", "-z", "--stdin", paths=paths)

    def stage(self, paths: Iterable[str]) -> None:
        """A path that is now a folder was a file before. What the folder holds has paths of its own."""
        files: list[str] = []
        folders: list[str] = []
        for path in paths:
            place = self.root / path
            is_folder = place.is_dir() and not place.is_symlink() and not (place / ".git").exists()
            (folders if is_folder else files).append(path)
        self.stage_from({}, folders)
        if files:
            self._text("update-index", "--add", "--remove", "--replace", "-z", "--stdin", paths=files)

    def stage_from(self, tree: Tree, paths: Iterable[str]) -> None:
        """Stage these files as the tree has them or lacks them, whatever the home has."""
        if paths := list(paths):
            self._text("update-index", "--force-remove", "-z", "--stdin", paths=paths)
            rows = [f"{tree[path]}\t{path}" for path in paths if path in tree]
            self._text("update-index", "--replace", "-z", "--index-info", paths=rows)

    def commit(self, merged: str | None = None) -> None:
        """Commit what is staged, if it is new. `merged` is a commit whose changes are in it."""
        self._commit_on(filter(None, (self.commit_called("HEAD"), merged)))

    def squash_unsent(self, theirs: str | None) -> None:
        """Turn our commits that no remote has into one, so that what only stood in between is never sent.

        The person's own commits stay as they are.
        """
        sent = ["--not", "--remotes", *filter(None, [theirs])]
        unsent = (row.partition(" ") for row in self._paths("rev-list", "HEAD", *sent, "--oneline", end="\n"))
        by_person = [commit for commit, _, subject in unsent if subject != _SUBJECT]
        if rows := self._paths("rev-list", "--boundary", "HEAD", *sent, *by_person, end="\n"):
            signing = ["-S"] if self.configured("commit.gpgsign", "--bool") == "true" else []
            self._commit_on([row[1:] for row in rows if row.startswith("-")], *signing)

    def merge_files(self, files: Iterable[Path], *options: str) -> bytes | None:
        """Our file, the base and their file merged line by line, or None if they are not text."""
        done = self._run("merge-file", "--stdout", *options, *map(str, files))
        return done.stdout if 0 <= done.returncode <= _MOST_CONFLICTS else None

    def _commit_on(self, earlier: Iterable[str], *options: str) -> None:
        parents, tree = list(earlier), self._text("write-tree")
        if len(parents) > 1:
            parents = self._paths("merge-base", "--independent", *parents, end="\n")
        if len(parents) == 1 and tree == self._text("rev-parse", f"{parents[0]}^{{tree}}"):
            commit = parents[0]
        else:
            options += tuple(word for parent in parents for word in ("-p", parent))
            commit = self._text("commit-tree", "-m", _SUBJECT, *options, tree, variables=self._author())
        self._text("update-ref", "HEAD", commit)

    def _author(self) -> dict[str, str]:
        """A stand-in, on a machine where git has not been told who the person is."""
        if self.configured("user.name") and self.configured("user.email"):
            return {}
        stand_in = {"NAME": "soul-mcp", "EMAIL": "soul-mcp@localhost"}
        return {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in stand_in.items()}

    def _paths(self, *arguments: str, end: str = "\0") -> list[str]:
        return list(filter(None, self._text(*arguments).split(end)))

    def _optional(self, *arguments: str) -> str | None:
        done = self._run(*arguments)
        return None if done.returncode else os.fsdecode(done.stdout).rstrip("\n")

    def _text(self, *arguments: str, paths: Iterable[str] = (), variables: Mapping[str, str] = {}) -> str:
        done = self._run(*arguments, paths=paths, variables=variables)
        if done.returncode:
            printed = _PROGRESS.sub("", done.stderr.decode(errors="replace"))
            raise _failed(arguments[2 if arguments[0] == "-c" else 0], " ".join(printed.split()))
        return os.fsdecode(done.stdout).rstrip("\n")

    def _run(
        self, *arguments: str, paths: Iterable[str] = (), variables: Mapping[str, str] = {}
    ) -> subprocess.CompletedProcess[bytes]:
        settings = [word for name, value in self.settings.items() for word in ("-c", f"{name}={value}")]
        # Files take the place of pipes, which a program that git has started, such as ssh, could hold open for ever.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            given.write(b"".join(os.fsencode(path) + b"\0" for path in paths))
            given.seek(0)
            git = subprocess.Popen(
                [self._program, *settings, *arguments],
                cwd=self.root,
                env={**git_environment(), **variables},
                stdin=given,
                stdout=out,
                stderr=errors,
                # In a session of its own, git can be stopped with all that it started, but cannot ask for a password.
                start_new_session=arguments[0] in _REMOTE_COMMANDS and not os.isatty(0),
            )
            if arguments[0] in _REMOTE_COMMANDS and not _ends_by_itself(git, errors):
                raise _failed(arguments[0], f"The remote did not answer for {SILENT_SECONDS:g} seconds.")
            code = git.wait()
            out.seek(0)
            errors.seek(0)
            return subprocess.CompletedProcess(arguments, code, out.read(), errors.read())


def _ends_by_itself(git: subprocess.Popen[bytes], progress: IO[bytes]) -> bool:
    """Wait for git while it prints progress. If it falls silent, or we are interrupted, it is stopped."""
    printed = -1
    try:
        while printed != (printed := os.fstat(progress.fileno()).st_size):
            with contextlib.suppress(subprocess.TimeoutExpired):
                git.wait(SILENT_SECONDS)
                return True
        return False
    finally:
        if git.poll() is None:
            if sys.platform != "win32" and os.getpgid(git.pid) == git.pid:
                os.killpg(git.pid, signal.SIGKILL)
            git.kill()
            git.wait()


def _failed(command: str, cause: str) -> SoulMemoryError:
    said = masked(cause)[:600]
    return SoulMemoryError(f"git {command} failed. Nothing is lost; sync again once this is fixed: {said}")
