"""The command with which a host starts this program, whatever its PATH and working directory."""

import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from soul_mcp.config import uv_program
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.install.commands import for_shell

# -P keeps the working directory off the import path: a repository's own json.py must not run as part of us.
MODULE = ["-P", "-m", "soul_mcp"]


def is_temporary() -> bool:
    """Whether this runs from a cache, as under uvx, which may be emptied at any time."""
    return any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents[:3])


def command() -> list[str]:
    python = Path(sys.executable)
    if is_temporary():
        programs = Path(_uv("tool", "dir"), "soul-mcp", python.parent.name)
        python = programs / ("python.exe" if sys.platform == "win32" else "python")
    return [str(python), *MODULE]


def make_lasting() -> None:
    """Install this very version where `command` says it is."""
    _uv(*_install_arguments())


def lasting_command() -> str:
    """What the person can type in place of `make_lasting`."""
    return for_shell(["uv", *_install_arguments()])


def _install_arguments() -> list[str]:
    # This Python is known to work. The default one may be newer than onnxruntime supports.
    return ["tool", "install", "--python", f"{sys.version_info.major}.{sys.version_info.minor}", _requirement()]


def _requirement() -> str:
    """This very version, from wherever it was installed."""
    package = metadata.distribution("soul-mcp")
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if not origin:
        return f"soul-mcp=={package.version}"
    if vcs := origin.get("vcs_info"):
        return f"soul-mcp @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"soul-mcp @ {origin['url']}"


def _uv(*arguments: str) -> str:
    try:
        command = [uv_program(), "--color", "never", *arguments]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise InvalidArgument(
            "soul-mcp is running from a temporary environment, and uv could not make a lasting one. Install it with "
            f"`uv tool install` or `pipx install`, then try again. {getattr(error, 'stderr', error)}"
        ) from None
    return done.stdout.strip()
