"""Asking git."""

import contextlib
import os
import sys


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
