"""The commands that store and find memories."""

import textwrap
from typing import Any

import click

from soul_mcp.cli.calls import Result, connected, envelope, memory_call, succeeded
from soul_mcp.cli.common import as_person, emit, in_project, on_home, options, say, text_of, warn
from soul_mcp.config import Config
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.memory import requests
from soul_mcp.store import layout
from soul_mcp.wording import counted

_filter_options = options(
    click.option("--since", metavar="DATE", help="Only from this date on, such as 2026-03-14, yesterday or 7d."),
    click.option("--until", metavar="DATE", help="Only up to this date."),
    click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only with this tag. Repeatable."),
    click.option("--all-projects", is_flag=True, help="Look in every project, as happens outside any."),
)


def _input(given: Result) -> Result:
    """An option has the name of the tool's field that it sets, apart from --all-projects."""
    fields = {name: (list(value) or None) if isinstance(value, tuple) else value for name, value in given.items()}
    if fields.pop("all_projects", False):
        fields["project"] = "*"
    return fields


@click.command()
@click.argument("text", nargs=-1)
@click.option("--when", metavar="DATE", help="When it happened or will, such as yesterday. Default: now.")
@click.option("--due", metavar="DATE", help="Make it a to-do for that day or time, such as friday or 'tomorrow 9am'.")
@click.option("--open/--no-open", default=None, help="Make it a to-do without a date, or no to-do.")
@click.option("--until", metavar="DATE", help="The last day on which it holds, such as 'in 2 weeks'.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="A tag. Repeatable.")
@click.option("--replaces", metavar="ID", multiple=True, help="A memory that this one corrects. Repeatable.")
@click.option("--shared", is_flag=True, default=None, help="Store it for every project.")
@click.option(
    "--always/--no-always",
    default=None,
    help="Load it in every conversation of its project (all, with --shared), or in none. Default: by its text.",
)
@in_project
def remember(config: Config, text: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Store a memory, from the arguments or stdin, and print its id."""
    result = memory_call(config, "remember", text=text_of(text, "text"), **_input(given))
    if as_json:
        emit(result)
        return
    say(result["id"])
    if "when" in result:
        say(f"dated {result['when'][:16].replace('T', ' ')}", err=True)
    if state := _state(result):
        say(state, err=True)
    if result.get("duplicate"):
        warn("That was stored already.")
    if result.get("secrets_masked"):
        warn(f"Masked {counted(result['secrets_masked'], 'secret')}.")
    for hit in result.get("replaced", []):
        warn(f"Replaced {hit['id']}  {' '.join(hit['text'].split())}")
    if "message" in result or (given["always"] and layout.split_project(result["path"])[0]):
        warn(f"Other projects will not see it. To share it, run this again with --shared --replaces {result['id']}.")
    if similar := result.get("similar"):
        warn("It may repeat or contradict these. To replace one, run the command again with --replaces ID.")
        for hit in similar:
            say(f"  {hit['id']}  {' '.join(hit['text'].split())}", err=True)


@click.command()
@click.argument("query", nargs=-1)
@click.option("-n", "--limit", type=int, metavar="N", help="At most this many hits. Default: 10.")
@click.option("--also", metavar="TEXT", multiple=True, help="Another way to put the query. Up to five times.")
@click.option("--all", is_flag=True, help="Every clear match and nothing else, oldest first.")
@click.option("--offset", type=click.IntRange(min=0), default=0, metavar="N", help="Skip the first N hits.")
@_filter_options
@in_project
def recall(config: Config, query: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Search memories, notes and imports, best first."""
    asked = _input(given) | {"query": text_of(query, "query")}
    result = _in_one_page(config, "recall", "hits", asked)
    if as_json:
        emit(result)
        return
    _show_hits(result["hits"])
    if "more" in result:
        warn(f"{result['more']:,} more match. Go on with --offset {result['next_offset']}, or see them all with --all.")
    if "elsewhere" in result:
        warn(f"The project {result['elsewhere']['project']} holds a clearly better hit. Add --all-projects to see it.")
    if "incomplete" in result:
        warn(result["incomplete"])
    for problem in result.get("problems", []):
        warn(problem["message"])


def _in_one_page(config: Config, action: str, rows: str, asked: Result) -> Result:
    """A tool's reply is cut into pages for a model's sake. A terminal or a pipe takes it whole."""
    limit, found, first = asked["limit"], list[Result](), Result()
    with connected(config) as send:
        while True:
            wanted = limit and min(limit - len(found), requests.MOST_LISTED)
            page = {"offset": asked["offset"] + len(found), "limit": wanted}
            result = succeeded(send("memory", envelope(action, **asked | page)))
            first, found = first or result, found + result[rows]
            if "next_offset" not in result or (len(found) >= limit if limit else not asked["all"]):
                # Only the first page lists the replaced entries.
                return result | {rows: found} | ({"replaced": first["replaced"]} if "replaced" in first else {})


def _show_hits(hits: list[Result]) -> None:
    clear, weak = [hit for hit in hits if not hit.get("weak")], [hit for hit in hits if hit.get("weak")]
    for hit in clear:
        _show(hit)
    if not clear:
        say("Nothing clearly matches." if weak else "Nothing found.", err=True)
    if weak:
        say("Weaker matches:\n", bold=True)
    for hit in weak:
        _show(hit, dim=True)


@click.command("list")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    default=requests.DEFAULT_LISTED,
    metavar="N",
    help=f"At most this many entries. Default: {requests.DEFAULT_LISTED}.",
)
@click.option("--offset", type=click.IntRange(min=0), default=0, metavar="N", help="Skip the newest N.")
@click.option("--always/--no-always", default=None, help="Only what is in the profile, or only what is not.")
@click.option("--open/--no-open", default=None, help="Only open to-dos, by due date, or only the rest.")
@_filter_options
@in_project
def list_entries(config: Config, as_json: bool, **given: Any) -> None:
    """List memories, newest first."""
    result = _in_one_page(config, "list", "entries", _input(given))
    if as_json:
        emit(result)
        return
    entries, replaced = result["entries"], result.get("replaced", {})
    for entry in entries:
        _show(entry)
    if "next_offset" in result:
        warn(f"That is {len(entries):,} of {result['total']:,}. Add --offset {result['next_offset']} for the next.")
    elif not entries:
        say("Nothing found.", err=True)
    if replaced:
        warn(f"Newer memories have replaced {replaced['count']:,} of this period.")
    for entry in replaced.get("entries", []):
        _show(entry, dim=True)


@click.command()
@click.option("--undo", is_flag=True, help="Restore what was removed, and forget again what came back.")
@click.option("--accept", is_flag=True, help="Leave the files as they are, and stop telling of this.")
@on_home
def edits(config: Config, undo: bool, accept: bool, as_json: bool) -> None:
    """Show the memories that an edit from outside removed or brought back.

    An editor that saves an old copy does that, and so does a rollback with git. A removed memory can be restored until
    you purge it.
    """
    from soul_mcp.store.outside import REMOVED, RETURNED
    from soul_mcp.tools.rows import brief_row

    if undo and accept:
        raise InvalidArgument("Give --undo or --accept, not both.")
    with as_person(config, "soul-mcp edits") as services:
        outside = services.memory.outside
        found = {REMOVED: outside.removed(), RETURNED: outside.returned()}
        for code, hits in found.items():
            if hits and undo:
                outside.reverse(code)
            elif hits and accept:
                outside.accept([hit.id for hit in hits])
    if as_json:
        emit({"status": "ok", **{code: list(map(brief_row, hits)) for code, hits in found.items()}})
        return
    headings = ("Restored:", "Forgotten again:") if undo else ("Removed:", "Back, though they were forgotten:")
    for heading, hits in zip(headings, found.values(), strict=True):
        if hits:
            say(heading, bold=True)
        for hit in hits:
            _show(brief_row(hit))
    if not any(found.values()):
        say("No edit from outside waits for you.")
    elif not undo:
        say("Accepted." if accept else "Add --undo to reverse this, or --accept if it was meant.")


def _show(hit: Result, dim: bool = False) -> None:
    say(label(hit), fg="cyan", dim=dim)
    say(textwrap.indent(hit["text"], "  "), dim=dim)
    for text in hit.get("then", []):
        say(textwrap.indent(f"Then: {text}", "    "))
    if state := _state(hit):
        say(f"  {state}", fg="yellow")
    for version in hit.get("was", []):
        say(textwrap.indent(f"Was, from {(version['when'] or 'no date')[:10]}: {version['text']}", "    "), dim=True)
    if later := hit.get("later"):
        say(f"  Perhaps updated by {label(later)}:", fg="yellow")
        say(textwrap.indent(later.get("text", "which is among these hits"), "    "))
    say()


def _state(hit: Result) -> str:
    dates = [f"{name} {hit[name][:16].replace('T', ' ')}" for name in ("due", "done", "until") if name in hit]
    return ", ".join([*(name for name in ("open", "expired") if name in hit), *dates, *filter(None, [hit.get("note")])])


def label(hit: Result) -> str:
    when = (hit.get("when") or "")[:16].replace("T", " ")
    return "  ".join(filter(None, [hit["id"], when, hit.get("path") or hit.get("chat")]))
