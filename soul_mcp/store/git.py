"""Asking git, and noticing what it has done to a home that is kept in it."""

import contextlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

from soul_mcp.store import disk

_READ_SECONDS = 10


class Activity(NamedTuple):
    """`any` differs after git has committed or changed files. `merges` differs only after a merge, pull or rebase."""

    any: str
    merges: str


def activity(root: Path) -> Activity | None:
    """None outside git. This costs a few stat calls."""
    folder = _git_folder(root)
    if not folder:
        return None
    # Git writes ORIG_HEAD before a merge changes the files, and its log or MERGE_HEAD afterwards.
    done = [disk.signature_of(os.path.join(folder, name)) for name in ("logs/HEAD", "MERGE_HEAD")]
    return Activity(str(done), str(disk.signature_of(os.path.join(folder, "ORIG_HEAD"))))


def committed(file: Path) -> bytes | None:
    """The file as it is in the latest commit; None if there is no such version."""
    if not _git_folder(file.parent):
        return None
    return ask("-C", str(file.parent), "cat-file", "blob", f"HEAD:./{file.name}", seconds=_READ_SECONDS)


def program() -> str | None:
    """The full path of git, or None if it is not on the PATH.

    Given a bare name, Windows and `shutil.which` look in the working folder first, which may be a stranger's checkout.
    """
    name = "git.exe" if sys.platform == "win32" else "git"
    places = (os.path.join(folder.strip('"'), name) for folder in os.get_exec_path())
    return next((git for git in places if os.path.isabs(git) and os.path.isfile(git) and os.access(git, os.X_OK)), None)


def ask(*arguments: str, seconds: float) -> bytes | None:
    """What a git command prints; None if git is missing, fails or takes too long. It never fetches."""
    import subprocess

    if not (git := program()):
        return None
    command = [git, "-c", "protocol.allow=never", *arguments]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)
        return None if done.returncode else done.stdout
    return None


def _git_folder(start: Path) -> str | None:
    folder = os.fspath(start)
    while not os.path.exists(place := os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    if os.path.isfile(place):
        # In a worktree or submodule, .git is a file that names the folder.
        with contextlib.suppress(OSError):
            return os.path.join(folder, os.fsdecode(Path(place).read_bytes()).removeprefix("gitdir:").strip())
    return place
