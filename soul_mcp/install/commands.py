"""Command lines in a host's settings: the one that starts us, recognising ours, and writing one for a shell."""

import json
import re
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from soul_mcp import config
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.install.hostfile import Json

# -P keeps the working directory off the import path: a repository's own json.py must not run as part of us.
MODULE = ["-P", "-m", "soul_mcp"]
_OUR_PROGRAM = re.compile(r"(?:^|[/\\])soul[-_]mcp(?:\.exe)?$")
# Such a word means the same to PowerShell, cmd and Git Bash.
_PLAIN_WORD = re.compile(r"[\w+=:./-][\w+=:./~-]*")
_POWERSHELL_CALL = "& "
# PowerShell takes the typographic quotes for single quotes too. Inside a string, each is written twice.
_QUOTE = "['‘’‚‛]"
_POWERSHELL_WORD = re.compile(rf"'((?:{_QUOTE}{{2}}|[^'])*)'|(\S+)")


def line_of(entry: Json) -> list[str]:
    """The command line of a server, or of a hook that has `args`."""
    arguments = entry.get("args")
    return [str(word) for word in (entry.get("command", ""), *(arguments if isinstance(arguments, list) else ()))]


def arguments_of(line: list[str], subcommand: str) -> list[str] | None:
    """What follows `soul-mcp SUBCOMMAND`. None if the line runs something else."""
    for position, word in enumerate(line[:-1]):
        if _OUR_PROGRAM.search(word) and line[position + 1] == subcommand:
            return line[position + 2 :]
    return None


def split_option(arguments: list[str], option: str) -> tuple[list[str], list[str]]:
    """The values that are given for an option, and the other arguments."""
    values, others = [], []
    remaining = iter(arguments)
    for argument in remaining:
        name, _, attached = argument.partition("=")
        if name != option:
            others.append(argument)
        elif value := config.given(attached or next(remaining, None)):
            values.append(value)
    return values, others


def home_in(arguments: list[str]) -> Path | None:
    homes, _ = split_option(arguments, "--home")
    return config.absolute(homes[-1]) if homes else None


def for_shell(line: list[str]) -> str:
    """One string, since not every host that reads a hook takes a list of arguments.

    On Windows, hosts differ in their shell. The string suits them all unless it needs quotes, and is then for
    PowerShell.
    """
    if sys.platform != "win32":
        return shlex.join(line)
    with_slashes = [word.replace("\\", "/") for word in line]
    if all(map(_PLAIN_WORD.fullmatch, with_slashes)):
        return " ".join(with_slashes)
    return _POWERSHELL_CALL + " ".join("'" + re.sub(_QUOTE, r"\g<0>\g<0>", word) + "'" for word in line)


def is_for_powershell(command: str) -> bool:
    return command.startswith(_POWERSHELL_CALL)


def from_shell(command: str) -> list[str]:
    """The reverse of `for_shell`. Empty for a command whose quotes do not match."""
    if is_for_powershell(command):
        words = _POWERSHELL_WORD.findall(command.removeprefix(_POWERSHELL_CALL))
        return [bare or re.sub(rf"({_QUOTE})\1", r"\1", quoted) for quoted, bare in words]
    try:
        return shlex.split(command)
    except ValueError:
        return []


def is_temporary() -> bool:
    """Whether this runs from a cache, as under uvx, which may be emptied at any time."""
    return any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents[:3])


def our_program() -> list[str]:
    """The command with which a host starts this program, whatever its PATH and working directory."""
    python = Path(sys.executable)
    if is_temporary():
        programs = Path(_uv("tool", "dir"), "soul-mcp", python.parent.name)
        python = programs / ("python.exe" if sys.platform == "win32" else "python")
    return [str(python), *MODULE]


def make_lasting() -> None:
    """Install this very version where `our_program` says it is."""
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
        command = [config.uv_program(), "--color", "never", *arguments]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise InvalidArgument(
            "soul-mcp is running from a temporary environment, and uv could not make a lasting one. Install it with "
            f"`uv tool install` or `pipx install`, then try again. {getattr(error, 'stderr', error)}"
        ) from None
    return done.stdout.strip()
