"""The commands that remove memories and bring them back."""

import contextlib
import sys

import click

from soul_mcp import limits
from soul_mcp.cli.calls import memory_call
from soul_mcp.cli.common import emit, home_option, json_option, project_option, say
from soul_mcp.config import Config
from soul_mcp.exceptions import Conflict, InvalidArgument
from soul_mcp.store.entries import parse_block
from soul_mcp.wording import counted


@click.command()
@click.argument("id")
@home_option
@project_option
@json_option
def forget(id: str, home: str | None, project: str | None, as_json: bool) -> None:
    """Take a memory out of its file and out of recall."""
    result = memory_call(Config.load(home, project), "forget", id=id)
    if as_json:
        emit(result)
    else:
        say(f"Forgot {id}. `soul-mcp restore {id}` brings it back until you purge.")


@click.command()
@click.argument("id")
@home_option
@project_option
@json_option
def restore(id: str, home: str | None, project: str | None, as_json: bool) -> None:
    """Bring back a forgotten memory."""
    result = memory_call(Config.load(home, project), "restore", id=id)
    if as_json:
        emit(result)
    else:
        say(f"Restored {id}.")


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@home_option
@json_option
def purge(yes: bool, home: str | None, as_json: bool) -> None:
    """Erase every forgotten memory for good.

    Lists them and asks first, then erases their text from the history, the logs and the index of every project.
    """
    from soul_mcp.app import App

    config = Config.load(home, "none")
    services = App(config).services
    opened = services.home
    forgotten = opened.writer.history.all_forgotten()
    if forgotten and not yes:
        for entry in forgotten:
            parsed = parse_block(entry.block.encode())
            say(f"{entry.id}  {limits.clip(' '.join(parsed.text.split()), 100) if parsed else ''}", err=True)
        if not _agrees(f"Erase {counted(len(forgotten), 'memory', 'memories')}? This cannot be undone."):
            raise click.Abort
        if opened.writer.history.all_forgotten() != forgotten:
            raise Conflict("The forgotten memories changed meanwhile. Nothing was erased; run purge again.")
    with contextlib.closing(services.memory) as memory:
        count = memory.forgetting.purge() if config.home.exists() else 0
    if as_json:
        emit({"status": "ok", "purged": count})
    else:
        say(f"Erased {counted(count, 'memory', 'memories')}." if count else "There are no forgotten memories.")


def _agrees(question: str) -> bool:
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    answer = sys.stdin.buffer.readline(100)
    if not answer:
        click.echo(err=True)
        raise InvalidArgument("There was no answer, so nothing was erased. Pass --yes to erase without being asked.")
    return answer.strip().lower() in (b"y", b"yes")


COMMANDS = [forget, restore, purge]
