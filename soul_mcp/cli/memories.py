"""The commands that store and find memories."""

import textwrap

import click

from soul_mcp.cli.calls import Result, connected, envelope, memory_call, succeeded
from soul_mcp.cli.common import emit, home_option, json_option, project_option, say, text_of, warn
from soul_mcp.config import Config
from soul_mcp.wording import counted


@click.command()
@click.argument("text", nargs=-1)
@click.option("--when", metavar="DATE", help="When it happened, as an ISO date or time. Default: now.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="A tag. Repeatable.")
@click.option("--replaces", metavar="ID", help="The memory that this one corrects.")
@click.option("--shared", is_flag=True, help="Store it for every project.")
@home_option
@project_option
@json_option
def remember(
    text: tuple[str, ...],
    when: str | None,
    tags: tuple[str, ...],
    replaces: str | None,
    shared: bool,
    home: str | None,
    project: str | None,
    as_json: bool,
) -> None:
    """Store a memory, from the arguments or stdin, and print its id."""
    fields = {"when": when, "tags": list(tags) or None, "replaces": replaces, "shared": shared or None}
    result = memory_call(Config.load(home, project), "remember", text=text_of(text, "text"), **fields)
    if as_json:
        emit(result)
        return
    say(result["id"])
    if result.get("duplicate"):
        warn("That was stored already.")
    if result.get("secrets_masked"):
        warn(f"Masked {counted(result['secrets_masked'], 'secret')}.")


@click.command()
@click.argument("query", nargs=-1)
@click.option("-n", "--limit", type=int, metavar="N", help="At most this many hits. Default: 10.")
@click.option("--since", metavar="DATE", help="Only from this ISO date or time on.")
@click.option("--until", metavar="DATE", help="Only up to this ISO date or time.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only with this tag. Repeatable.")
@click.option("--all-projects", is_flag=True, help="Search every project.")
@home_option
@project_option
@json_option
def recall(
    query: tuple[str, ...],
    limit: int | None,
    since: str | None,
    until: str | None,
    tags: tuple[str, ...],
    all_projects: bool,
    home: str | None,
    project: str | None,
    as_json: bool,
) -> None:
    """Search memories, notes and imports, best first."""
    asked = {"query": text_of(query, "query"), "limit": limit, "since": since, "until": until}
    scope = {"tags": list(tags) or None, "project": "*" if all_projects else None}
    hits: list[Result] = []
    with connected(Config.load(home, project)) as send:
        # A tool's reply is cut into pages for a model's sake. A terminal or a pipe takes it whole.
        while True:
            result = succeeded(send("memory", envelope("recall", **asked, **scope, offset=len(hits))))
            result["hits"] = hits = hits + result["hits"]
            if "next_offset" not in result:
                break
    if as_json:
        emit(result)
        return
    for hit in result["hits"]:
        say(label(hit), fg="cyan")
        say(textwrap.indent(hit["text"], "  ") + "\n")
    if not result["hits"]:
        say("Nothing found.", err=True)
    if "incomplete" in result:
        warn(result["incomplete"])
    for problem in result.get("problems", []):
        warn(problem["message"])


def label(hit: Result) -> str:
    return "  ".join(filter(None, [hit["id"], hit.get("when", "")[:16].replace("T", " "), hit["path"]]))


COMMANDS = [remember, recall]
