"""The commands that remove memories and bring them back."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING

import click

from soul_mcp import limits
from soul_mcp.cli.calls import memory_call
from soul_mcp.cli.common import emit, home_option, json_option, project_option, say, text_of, warn
from soul_mcp.config import Config
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.author import COMMAND_LINE, Author, acting_as
from soul_mcp.wording import counted

if TYPE_CHECKING:
    from soul_mcp.memory.erasing import Copies
    from soul_mcp.memory.forgetting import Forgetting, Outcome
    from soul_mcp.search import Hit

_LINE_CHARS = 100
# What erasing does to each kind of copy, in the order in which they are shown.
_HEADINGS = {
    "entry": "Entries that go whole",
    "line": "Lines that lose the sentence or the words",
    "name": "Files and folders that are renamed",
    "history": "Earlier versions and forgotten entries",
    "state": "Logs and settings",
}

yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--revert", is_flag=True, help="Forget only this entry, so that the one it replaced counts again.")
@home_option
@project_option
@json_option
def forget(ids: tuple[str, ...], revert: bool, home: str | None, project: str | None, as_json: bool) -> None:
    """Take memories out of their files and out of recall.

    The older versions that a memory replaced go with it.
    """
    config = Config.load(home, project)
    if as_json:
        emit(memory_call(config, "forget", id=list(ids) if len(ids) > 1 else ids[0], revert=revert))
        return
    with _forgetting(config, "soul-mcp forget") as forgetting:
        outcome = forgetting.forget(ids, revert)
    them = "it" if len(outcome.entries) == 1 else "them"
    say(f"Forgot {_named(outcome)}. `soul-mcp restore {ids[0]}` brings {them} back until you purge.")
    _list("", outcome.entries)
    _list("This counts again:", outcome.revived)


@click.command()
@click.argument("id")
@home_option
@project_option
@json_option
def restore(id: str, home: str | None, project: str | None, as_json: bool) -> None:
    """Bring back a forgotten memory, and all that went with it."""
    config = Config.load(home, project)
    if as_json:
        emit(memory_call(config, "restore", id=id))
        return
    with _forgetting(config, "soul-mcp restore") as forgetting:
        outcome = forgetting.restore(id)
    say(f"Restored {_named(outcome)}.")
    _list("", outcome.entries)
    _list("It replaces this correction, which was made in the meantime:", outcome.replaced)


@click.command()
@yes_option
@home_option
@json_option
def purge(yes: bool, home: str | None, as_json: bool) -> None:
    """Erase every forgotten memory for good.

    Lists them and asks first, then erases their text from the history, the recorded conversations, the logs and the
    index of every project. Words that you deleted by hand are erased from those too.
    """
    config = Config.load(home, "none")
    with _forgetting(config, "soul-mcp purge") as forgetting:
        forgotten = None if yes else forgetting.forgotten(private_too=True)
        if forgotten:
            texts = {entry.id: entry.text for entry in forgotten}
            for entry_id, text in texts.items():
                say(_line(entry_id, text), err=True)
            _confirm(f"Erase {counted(len(texts), 'memory', 'memories')}?")
        count = forgetting.purge(forgotten) if config.home.exists() else 0
    if as_json:
        emit({"status": "ok", "purged": count})
    else:
        say(f"Erased {counted(count, 'memory', 'memories')}." if count else "There are no forgotten memories.")


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1)
@yes_option
@home_option
@json_option
def erase(words: tuple[str, ...], yes: bool, home: str | None, as_json: bool) -> None:
    """Erase every copy of some words for good.

    Looks for them as whole words, in any case, in every project: in memories, notes, Pads, the journal, imports,
    recorded conversations, file names, history, logs and the index. Shows what it finds, and asks first.

    A memory that holds the words goes whole. From a note or a list, the sentence that holds them goes.
    To keep TEXT out of your shell's history, pipe it in and pass --yes.
    """
    text = text_of(words, "text to erase")
    with _forgetting(Config.load(home, "none"), "soul-mcp erase") as forgetting:
        shown = None if yes else forgetting.find_copies(text)
        if shown and shown.copies:
            _show(shown, err=True)
            _confirm(f"Erase {counted(len(shown.copies), 'copy', 'copies')}?")
        found = forgetting.erase(text, shown)
    if as_json:
        emit({"status": "ok", "erased": len(found.copies), **asdict(found)})
        return
    if yes:
        _show(found, err=False)
    say(f"Erased {counted(len(found.copies), 'copy', 'copies')}." if found.copies else "There is no copy to erase.")
    for sentence in found.left:
        warn(sentence)


@contextmanager
def _forgetting(config: Config, reason: str) -> "Iterator[Forgetting]":
    from soul_mcp.app import App

    with App(config) as app, acting_as(Author(COMMAND_LINE, reason)):
        yield app.services.memory.forgetting


def _named(outcome: "Outcome") -> str:
    return outcome.entry.id if len(outcome.entries) == 1 else counted(len(outcome.entries), "memory", "memories")


def _line(entry_id: str, text: str) -> str:
    return f"{entry_id}  {limits.clip(' '.join(text.split()), _LINE_CHARS)}"


def _list(heading: str, hits: "list[Hit]") -> None:
    """Without a heading, a single entry is not listed, as the line before has named it."""
    if heading and hits:
        say(heading)
    for hit in hits if heading or len(hits) > 1 else ():
        say(f"  {_line(hit.id, hit.text)}")


def _show(found: "Copies", err: bool) -> None:
    for kind, heading in _HEADINGS.items():
        copies = [copy for copy in found.copies if copy.kind == kind]
        if copies:
            say(f"{heading}:", bold=True, err=err)
        for path, own in groupby(copies, lambda copy: copy.path):
            say(f"  {path}", err=err)
            for copy in own if kind != "name" else ():
                say(f"    {copy.excerpt}", dim=True, err=err)


def _confirm(question: str) -> None:
    click.echo(f"{question} This cannot be undone. [y/N] ", nl=False, err=True)
    answer = sys.stdin.buffer.readline(_LINE_CHARS)
    if not answer:
        click.echo(err=True)
        raise InvalidArgument("There was no answer, so nothing was erased. Pass --yes to erase without being asked.")
    if answer.strip().lower() not in (b"y", b"yes"):
        raise click.Abort


COMMANDS = [forget, restore, purge, erase]
