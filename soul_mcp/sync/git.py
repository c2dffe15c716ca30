"""The few things that sync asks of git."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from soul_mcp.config import git_environment
from soul_mcp.exceptions import InvalidArgument, SoulMemoryError
from soul_mcp.store.secrets import masked

REMOTE = "origin"
_NEW_BRANCH = "main"
_BRANCHES = "refs/heads/"
# Git's exit code for a merge is its number of conflicts, up to this. A higher code is a failure.
_MOST_CONFLICTS = 127


class Repository:
    """The git repository at the top of a home. Paths are relative to it, with forward slashes."""

    def __init__(self, root: Path) -> None:
        if not (program := shutil.which("git")):
            raise InvalidArgument("sync needs git, which is not on the PATH. Install git and try again.")
        self._program = program
        self.root = root

    def exists(self) -> bool:
        return (self.root / ".git").exists()

    def create(self, branch: str) -> None:
        self._text("init", "--quiet")
        self._text("symbolic-ref", "HEAD", _BRANCHES + branch)
        # Each file then has the same bytes on every machine.
        self._text("config", "core.autocrlf", "false")

    def folder(self) -> Path:
        """Git's own folder."""
        return self.root / self._text("rev-parse", "--git-dir")

    def remote_address(self) -> str | None:
        return self._optional("config", f"remote.{REMOTE}.url")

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
        self._text("fetch", "--quiet", "--no-tags", "--", address, _BRANCHES + branch)
        return self.commit_called("FETCH_HEAD")

    def push(self, branch: str) -> None:
        self._text("push", "--quiet", "--set-upstream", REMOTE, f"HEAD:{_BRANCHES}{branch}")

    def uncommitted(self) -> list[str]:
        rows = self._paths("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        # A row is two letters of status, a space and the path.
        return [row[3:] for row in rows]

    def ignored_among(self, paths: Iterable[str]) -> set[str]:
        """Those that a .gitignore names, even if they were committed before it did."""
        # The prefix keeps git from reading a name that starts with a colon as an instruction.
        done = self._run("check-ignore", "--no-index", "-z", "--stdin", paths=(f"./{path}" for path in paths))
        return {path.removeprefix("./") for path in os.fsdecode(done.stdout).split("\0") if path}

    def files_of(self, commit: str) -> list[str]:
        return self._paths("ls-tree", "-r", "-z", "--name-only", commit)

    def changed_between(self, old: str | None, new: str) -> list[str]:
        """With no `old`, every file of `new`."""
        return self._paths("diff", "-z", "--name-only", "--no-renames", old, new) if old else self.files_of(new)

    def copy_out(self, commit: str, paths: Iterable[str], folder: Path) -> None:
        """Write those of `paths` that the commit has into `folder`, as a checkout would."""
        wanted = set(paths) & set(self.files_of(commit))
        own_index = {"GIT_INDEX_FILE": f"{folder}.index"}
        self._text("read-tree", commit, variables=own_index)
        prefix = f"--prefix={folder.as_posix()}/"
        self._text("checkout-index", prefix, "-z", "--stdin", paths=wanted, variables=own_index)

    def stage(self, paths: Iterable[str]) -> None:
        """A path that is now a folder was a file before. What the folder holds has paths of its own."""
        files: list[str] = []
        folders: list[str] = []
        for path in paths:
            place = self.root / path
            is_folder = place.is_dir() and not place.is_symlink() and not (place / ".git").exists()
            (folders if is_folder else files).append(path)
        if folders:
            self._text("update-index", "--force-remove", "-z", "--stdin", paths=folders)
        if files:
            self._text("update-index", "--add", "--remove", "--replace", "-z", "--stdin", paths=files)

    def stage_from(self, commit: str, paths: Iterable[str]) -> None:
        """Stage these files as the commit has them, whatever the home has."""
        wanted = set(paths)
        # A row is the file's mode, kind and hash, a tab and the path.
        rows = [row for row in self._paths("ls-tree", "-r", "-z", commit) if row.partition("\t")[2] in wanted]
        self._text("update-index", "--force-remove", "-z", "--stdin", paths=wanted)
        self._text("update-index", "--replace", "-z", "--index-info", paths=rows)

    def note_merge(self) -> None:
        """Write ORIG_HEAD, as git's own merge does. By that, our readers know to look for erased words again."""
        (self.folder() / "ORIG_HEAD").write_text(f"{self.commit_called('HEAD')}\n", "ascii", newline="\n")

    def commit(self, merged: str | None = None) -> None:
        """Commit what is staged, if it is new. `merged` is a commit whose changes are in it."""
        head, tree = self.commit_called("HEAD"), self._text("write-tree")
        parents = list(filter(None, (head, merged)))
        if head and merged and self.common_ancestor(head, merged) == head:
            parents = [merged]
        if len(parents) == 1 and tree == self._text("rev-parse", f"{parents[0]}^{{tree}}"):
            commit = parents[0]
        else:
            options = [word for parent in parents for word in ("-p", parent)]
            commit = self._text("commit-tree", "-m", "Sync", *options, tree, variables=self._author())
        self._text("update-ref", "HEAD", commit)

    def merge_files(self, files: Iterable[Path], *options: str) -> bytes | None:
        """Our file, the base and their file merged line by line, or None if they are not text."""
        done = self._run("merge-file", "--stdout", *options, *map(str, files))
        return done.stdout if 0 <= done.returncode <= _MOST_CONFLICTS else None

    def _author(self) -> dict[str, str]:
        """A stand-in, on a machine where git has not been told who the person is."""
        if self._optional("config", "user.name") and self._optional("config", "user.email"):
            return {}
        stand_in = {"NAME": "soul-mcp", "EMAIL": "soul-mcp@localhost"}
        return {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in stand_in.items()}

    def _paths(self, *arguments: str) -> list[str]:
        return list(filter(None, self._text(*arguments).split("\0")))

    def _optional(self, *arguments: str) -> str | None:
        done = self._run(*arguments)
        return None if done.returncode else os.fsdecode(done.stdout).rstrip("\n")

    def _text(self, *arguments: str, paths: Iterable[str] = (), variables: Mapping[str, str] = {}) -> str:
        done = self._run(*arguments, paths=paths, variables=variables)
        if done.returncode:
            said = masked(" ".join(done.stderr.decode(errors="replace").split()))[:600]
            raise SoulMemoryError(f"git {arguments[0]} failed. Nothing is lost; sync again once this is fixed: {said}")
        return os.fsdecode(done.stdout).rstrip("\n")

    def _run(
        self, *arguments: str, paths: Iterable[str] = (), variables: Mapping[str, str] = {}
    ) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            [self._program, *arguments],
            cwd=self.root,
            input=b"".join(os.fsencode(path) + b"\0" for path in paths),
            env={**git_environment(), **variables},
            capture_output=True,
        )
