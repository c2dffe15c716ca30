"""What every command shares: its options, its input, its output and how it fails."""

import contextlib
import functools
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import click

from soul_mcp import limits
from soul_mcp.app import App, Services
from soul_mcp.config import Config, env
from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.store.author import COMMAND_LINE, Author, acting_as
from soul_mcp.store.text import decode

EXIT_CODES = {
    "INVALID_ARGUMENT": 2,
    "NOT_FOUND": 3,
    "CONFLICT": 4,
    "NOT_ALLOWED": 5,
    "TOO_LARGE": 6,
    "STORAGE_ERROR": 7,
    "PROVIDER_ERROR": 8,
    "BUSY": 9,
}

# What a terminal would obey rather than show, and the marks that reorder a line.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_JSON = "soul_mcp.json"
_Command = Callable[..., None]


def answer_in_json() -> None:
    """From here on, a failure is printed as JSON too."""
    click.get_current_context().meta[_JSON] = True


def _note_json(_context: click.Context, _option: click.Parameter, value: bool) -> bool:
    if value:
        answer_in_json()
    return value


home_option = click.option("--home", metavar="DIR", help="The home folder. Default: SOUL_HOME, else ~/.soul.")
project_option = click.option(
    "--project", metavar="DIR", help="The project's folder, or 'none'. Default: the git checkout you are in."
)
allow_option = click.option(
    "--allow", metavar="DIR", multiple=True, help="Let pins reach into this folder too. Repeatable."
)
_read_only_option = click.option("--read-only", is_flag=True, help="Write nothing in the home.")
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_note_json, help="Print the result, or the error, as JSON."
)


def options(*each: Callable[[_Command], _Command]) -> Callable[[_Command], _Command]:
    """Several options as one decorator. The help lists them in this order."""
    return lambda command: functools.reduce(lambda decorated, option: option(decorated), reversed(each), command)


def with_config(*others: Callable[[_Command], _Command]) -> Callable[[_Command], _Command]:
    """Add --home and these other options. The command gets those that make up a `Config` as its first argument."""

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def run(home: str | None, **given: Any) -> None:
            project, allow = given.pop("project", "none"), given.pop("allow", ())
            config = Config.load(home, project, allow, given.pop("read_only", False))
            command(config, **given)

        return options(home_option, *others)(run)

    return decorate


on_home = with_config(json_option)
in_project = with_config(project_option, json_option)
server_options = options(project_option, allow_option, _read_only_option)


@contextlib.contextmanager
def as_person(config: Config, reason: str = "") -> Iterator[Services]:
    """The home's services. What they change is logged as the person's doing, for this reason."""
    with App(config) as app, acting_as(Author(COMMAND_LINE, reason)):
        yield app.services


def printable(text: str) -> str:
    """`text` with each control character spelled out, as JSON would."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def say(text: str = "", *, fg: str | None = None, bold: bool = False, dim: bool = False, err: bool = False) -> None:
    """Print a line with its control characters spelled out. Colour is used only if the output is a terminal."""
    text = printable(text)
    if (fg or bold or dim) and not env("NO_COLOR"):
        text = click.style(text, fg=fg, bold=bold or None, dim=dim or None)
    click.echo(text, err=err)


def warn(text: str) -> None:
    say(text, fg="yellow", err=True)


def emit(result: object) -> None:
    """Print JSON: ASCII for a program, whatever encoding it assumes, and readable on a terminal."""
    say(json.dumps(result, indent=2, ensure_ascii=not sys.stdout.isatty(), default=str))


def status_of(error: SoulError | None) -> dict[str, str]:
    """How the JSON of a command starts that may have done a part of its work before an error."""
    return {"status": "failed", "error_code": error.code, "message": str(error)} if error else {"status": "ok"}


def fail(code: str, message: str) -> NoReturn:
    """End the command. Raising a SoulError anywhere in a command comes to the same."""
    context = click.get_current_context(silent=True)
    if context and context.meta.get(_JSON):
        emit({"status": "failed", "error_code": code, "message": message})
    else:
        say(f"Error: {message}", fg="red", err=True)
    sys.exit(EXIT_CODES.get(code, 1))


def text_of(words: Sequence[str], what: str) -> str:
    """The arguments as one text, or standard input if there are none or just `-`."""
    if words and list(words) != ["-"]:
        return decode(" ".join(words).encode(errors="surrogateescape"), f"The {what}")
    if not words and sys.stdin.isatty():
        raise InvalidArgument(f"There is no {what}. Give it as an argument, or pipe it in.")
    data = sys.stdin.buffer.read(limits.REQUEST_BYTES + 1)
    limits.check("Standard input", len(data), limits.REQUEST_BYTES, "bytes or more")
    return decode(data, "Standard input").strip("\n")
