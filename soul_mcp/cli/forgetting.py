"""The commands that remove memories and bring them back."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from soul_mcp import limits
from soul_mcp.cli.calls import memory_call
from soul_mcp.cli.common import as_person, emit, in_project, on_home, options, say, text_of, warn
from soul_mcp.config import Config
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.wording import counted

if TYPE_CHECKING:
    from soul_mcp.memory.forgetting import Outcome
    from soul_mcp.memory.sweep import Listed, Sweep
    from soul_mcp.search import Hit

_LINE_CHARS = 100
_SEPARATE_QUESTIONS = {
    "removed": "Also erase the {} that another program took out?",
    "returned": "Also erase the {} that another program put back?",
}
# The options of the two commands that work from a numbered list.
_list_options = options(
    click.option("--keep", metavar="N", multiple=True, help="Leave this row of the list. Repeat for more."),
    click.option("--also", metavar="N", multiple=True, help="Take a row that is only offered. Repeat for more."),
    click.option("--list", "only_list", is_flag=True, help="Only show the list."),
    click.option("-y", "--yes", is_flag=True, help="Do not ask first."),
    on_home,
)


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--revert", is_flag=True, help="Forget only this entry, so that the one it replaced counts again.")
@in_project
def forget(config: Config, ids: tuple[str, ...], revert: bool, as_json: bool) -> None:
    """Take memories out of their files and out of recall.

    The older versions that a memory replaced go with it.
    """
    if as_json:
        emit(memory_call(config, "forget", id=list(ids) if len(ids) > 1 else ids[0], revert=revert))
        return
    with as_person(config, "soul-mcp forget") as services:
        outcome = services.memory.forget(ids, revert)
    them = "it" if len(outcome.entries) == 1 else "them"
    say(f"Forgot {_named(outcome)}. `soul-mcp restore {outcome.entry.id}` brings {them} back until you purge.")
    _list("", outcome.entries)
    _list("This counts again:", outcome.revived)


@click.command()
@click.argument("id")
@in_project
def restore(config: Config, id: str, as_json: bool) -> None:
    """Bring back a forgotten memory, and all that went with it."""
    if as_json:
        emit(memory_call(config, "restore", id=id))
        return
    with as_person(config, "soul-mcp restore") as services:
        outcome = services.memory.restore([id])
    say(f"Restored {_named(outcome)}.")
    _list("", outcome.entries)
    _list("It replaces this correction, which was made in the meantime:", outcome.replaced)


@click.command()
@_list_options
def purge(config: Config, as_json: bool, **choices: Any) -> None:
    """Erase every forgotten memory for good.

    Lists the forgotten memories of every project and the turns that they were learned from, and asks. They then leave
    the history, any backups in the home and the index too.

    Memories that another program took out or put back are asked about separately, and --yes leaves them.
    """
    with as_person(config, "soul-mcp purge") as services:
        done = _carry_out(services.memory.forgetting.purging(), as_json, **choices)
    if done:
        count = len({row.id for row in done.rows if row.kind in ("forgotten", "removed", "returned")})
        _report(done, as_json, {"purged": count}, counted(count, "memory", "memories"))


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1)
@_list_options
def erase(config: Config, words: tuple[str, ...], as_json: bool, **choices: Any) -> None:
    """Erase every copy of some words for good.

    Looks for them as whole words, in any case, in every project: in memories, notes, Pads, the journal, imports,
    conversations, file names, history, logs and the index. Shows a numbered list of all that would go, and asks.

    A memory that holds the words goes whole. From a note or a list, the sentence that holds them goes.
    To keep TEXT out of your shell's history, pipe it in and pass --yes.
    """
    text = text_of(words, "text to erase")
    with as_person(config, "soul-mcp erase") as services:
        done = _carry_out(services.memory.forgetting.erasing(text), as_json, **choices)
    if done:
        count = sum(row.kind != "logs" for row in done.rows)
        _report(done, as_json, {"erased": count}, counted(count, "copy", "copies"))


def _carry_out(
    sweep: "Sweep", as_json: bool, keep: Sequence[str], also: Sequence[str], only_list: bool, yes: bool
) -> "Listed | None":
    """Show the list, ask, and give the rows that went. None if only the list was wanted."""
    listed = sweep.find()
    keep, also = (" ".join(names).replace(",", " ").split() for names in (keep, also))
    keys = listed.keys(keep, also)
    if only_list and as_json:
        emit({"status": "ok", **_as_json(listed)})
        return None
    if not (yes and as_json):
        _show(listed, keys, err=not (yes or only_list))
    if only_list or not yes:
        for sentence in listed.left if listed.rows or only_list else ():
            warn(sentence)
    if only_list:
        if not listed.rows:
            say("Nothing was found.")
        return None
    if keys and not yes and not _agrees(f"Erase {counted(len(keys), 'row')}? To leave one, pass --keep N."):
        raise click.Abort
    for kind, question in _SEPARATE_QUESTIONS.items():
        offered = [row.key for row in listed.rows if row.kind == kind]
        waiting = sorted(set(listed.keys(keep, offered)) - set(keys))
        if waiting and not yes and _agrees(question.format(counted(len(waiting), "memory", "memories")), False):
            keys += waiting
            keys += set(listed.keys(keep, [row.key for row in listed.rows if row.kind == "logs"])) - set(keys)
    done = sweep.carry_out(keys)
    left = [] if listed.rows and not (yes or as_json) else done.left
    if staying := len({row.key for row in sweep.rows.values()} - {row.key for row in done.rows}):
        left = [*left, f"{counted(staying, 'row')} stayed: kept, only offered, or written since the list was made."]
    return replace(done, left=left)


def _report(done: "Listed", as_json: bool, count: dict[str, int], counted_rows: str) -> None:
    if as_json:
        emit({"status": "ok", **count, **_as_json(done)})
        return
    turns = sum(row.kind == "turn" for row in done.rows) if "purged" in count else 0
    and_turns = f" and {counted(turns, 'turn')}" if turns else ""
    and_logs = " The logs are cleared." if any(row.kind == "logs" for row in done.rows) else ""
    say(f"Erased {counted_rows}{and_turns}.{and_logs}" if done.rows else "Nothing was erased.")
    for sentence in done.left:
        warn(sentence)


def _as_json(listed: "Listed") -> dict[str, object]:
    return {"copies": [asdict(row) for row in listed.rows], "left": listed.left}


def _named(outcome: "Outcome") -> str:
    return outcome.entry.id if len(outcome.entries) == 1 else counted(len(outcome.entries), "memory", "memories")


def _list(heading: str, hits: "list[Hit]") -> None:
    """Without a heading, a single entry is not listed, as the line before has named it."""
    if heading and hits:
        say(heading)
    for hit in hits if heading or len(hits) > 1 else ():
        say(f"  {hit.id}  {limits.clip(' '.join(hit.text.split()), _LINE_CHARS)}")


def _show(listed: "Listed", going: Collection[str], err: bool) -> None:
    from soul_mcp.memory.sweep import FATES

    for kind, rows in groupby(enumerate(listed.rows, 1), lambda numbered: numbered[1].kind):
        say(f"{FATES[kind]}:", bold=True, err=err)
        for number, row in rows:
            state = "" if row.key in going else f"  (stays without --also {number})" if row.offered else "  (kept)"
            say(f"{number:>4}. {row.path}  {row.id}".rstrip() + state, err=err)
            for line in (row.text if row.key in going else limits.clip(row.text, 2 * _LINE_CHARS)).splitlines():
                say(f"        {line}", dim=True, err=err)


def _agrees(question: str, needs_answer: bool = True) -> bool:
    click.echo(f"{question} This cannot be undone. [y/N] ", nl=False, err=True)
    answer = sys.stdin.buffer.readline(_LINE_CHARS)
    if not answer:
        click.echo(err=True)
        if needs_answer:
            raise InvalidArgument("There was no answer, so nothing was erased. Pass --yes to erase without asking.")
    return answer.strip().lower() in (b"y", b"yes")
