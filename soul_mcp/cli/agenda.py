"""The commands for to-dos and coming events."""

from itertools import groupby
from typing import TYPE_CHECKING

import click

from soul_mcp.app import App
from soul_mcp.cli.calls import memory_call
from soul_mcp.cli.common import emit, home_option, in_project, json_option, say
from soul_mcp.config import Config

if TYPE_CHECKING:
    from soul_mcp.memory.agenda import Item


@click.command()
@click.option("--project", metavar="DIR", help="Only this project's and the shared ones. Default: every project's.")
@home_option
@json_option
def agenda(home: str | None, project: str | None, as_json: bool) -> None:
    """Show what is overdue, what is coming, and every other open to-do."""
    from soul_mcp.context.agenda import agenda_row

    with App(Config.load(home, project or "none")) as app:
        coming, seen = app.services.memory.agenda.coming(), app.services.place.projects
    soon = [item for item in coming.items if not project or item.hit.project in seen]
    others = [item for item in coming.others if not project or item.hit.project in seen]
    if as_json:
        more_open = sum(item.hit.is_open for item in others)
        rows, later = [*map(agenda_row, soon)], [*map(agenda_row, others)]
        emit({"status": "ok", "agenda": rows, "more_open": more_open, "later": later})
        return
    for heading, items in groupby([*soon, *others], _heading):
        say(heading, bold=True, fg="red" if heading == "Overdue" else None)
        for item in items:
            when = f"{item.at:%a %Y-%m-%d}" + (f" {item.at:%H:%M}" if item.at != item.day else "") if item.at else ""
            parts = [item.hit.id, when, " ".join(item.hit.text.split()), item.hit.project and f"({item.hit.project})"]
            say(f"  {'[ ]' if item.hit.is_open else '   '} {'  '.join(filter(None, parts))}")
    if not soon and not others:
        say("Nothing is open or coming. Add something with `soul-mcp remember --due friday TEXT`.")


def _heading(item: "Item") -> str:
    return "Overdue" if item.is_overdue else "Today" if item.has_come else "Coming" if item.at else "No date"


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--note", metavar="TEXT", help="How it turned out.")
@click.option("--reopen", is_flag=True, help="Make it open again.")
@in_project
def done(config: Config, ids: tuple[str, ...], note: str | None, reopen: bool, as_json: bool) -> None:
    """Mark to-dos as done. They leave the agenda, and can still be recalled."""
    result = memory_call(config, "done", id=list(ids), note=note, reopen=reopen)
    if as_json:
        emit(result)
        return
    for entry in result.get("entries", [result]):
        say(f"{'Open again' if reopen else 'Done'}: {entry['id']}  {' '.join(entry['text'].split())}")
