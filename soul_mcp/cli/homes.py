"""The commands for a home as a whole: `init`, `sync`, `join`, `pause` and `resume`."""

from dataclasses import asdict, replace

import click

from soul_mcp.app import App
from soul_mcp.cli.common import as_person, emit, in_project, on_home, say, warn
from soul_mcp.config import Config, absolute, given
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store import projects
from soul_mcp.store.layout import IDENTITY
from soul_mcp.store.secrets import masked
from soul_mcp.wording import counted


@click.command()
@on_home
def init(config: Config, as_json: bool) -> None:
    """Create a home's starter files. Nothing that exists is changed."""
    opened = App(config).services.home
    created = opened.start()
    if as_json:
        emit({"status": "ok", "home": str(opened.root), "created": created})
    elif created:
        say(f"Created in {opened.root}: {', '.join(created)}", fg="green")
        say(f"Next, describe your agent in {IDENTITY} and connect a host with `soul-mcp install HOST`.")
    else:
        say(f"{opened.root} is a home already. Nothing was changed.")


@click.command()
@click.option("--remote", metavar="URL", help="A private git repository. Needed the first time on each machine.")
@on_home
def sync(config: Config, remote: str | None, as_json: bool) -> None:
    """Keep the home in step with your other machines, through git.

    Commits what changed here, merges what changed elsewhere, and pushes. Agents can go on working meanwhile.
    """
    with as_person(config, "Synced with another machine.") as services:
        synced = services.sync.run(given(remote))
    if as_json:
        emit({"status": "ok", **asdict(synced), "remote": masked(synced.remote)})
        return
    if synced.sent or synced.received:
        say(f"Received {counted(len(synced.received), 'file')} and sent {len(synced.sent):,}.", fg="green")
    else:
        say("Already in step.")
    for note in synced.notes:
        warn(note)
    for conflict in synced.conflicts:
        warn(f"Conflict in {conflict.path}. {conflict.message}")
    for path, reason in synced.reasons.items():
        warn(f"{path} {reason}")


@click.command()
@click.argument("name")
@in_project
def join(config: Config, name: str, as_json: bool) -> None:
    """Make this checkout's project one with the project NAME, as after its repository has moved.

    What this project holds is moved there. Your other machines follow at their next sync.
    """
    with as_person(config, "Joined two projects.") as services:
        joined = projects.join(services.home, name)
    if as_json:
        emit({"status": "ok", "project": joined})
    else:
        say(f"This checkout now uses {joined}. Restart the agents that are running in it.", fg="green")


_one_project_option = click.option(
    "--project",
    "only",
    metavar="[DIR]",
    is_flag=False,
    flag_value="",
    help="Only one project: the checkout you are in, or the one with this folder or name.",
)


@click.command()
@_one_project_option
@on_home
def pause(config: Config, only: str | None, as_json: bool) -> None:
    """Keep nothing of any conversation on this machine, until `soul-mcp resume`."""
    _set_pause(config, True, only, as_json)


@click.command()
@_one_project_option
@on_home
def resume(config: Config, only: str | None, as_json: bool) -> None:
    """Keep conversations again, after `soul-mcp pause`."""
    _set_pause(config, False, only, as_json)


def _set_pause(config: Config, is_paused: bool, project: str | None, as_json: bool) -> None:
    is_name = bool(project) and not absolute(project or "").is_dir()
    opened = App(config if project is None or is_name else replace(config, project=given(project))).services.home
    name = opened.project_called(project) if project and is_name else opened.project_name
    if project is not None and not name:
        raise InvalidArgument("This folder is in no project. Run this in a checkout, or leave out --project.")
    (opened.withheld.pause if is_paused else opened.withheld.resume)(name)
    paused = opened.withheld.paused()
    if as_json:
        emit({"status": "ok", "paused": {name: since.isoformat(timespec="seconds") for name, since in paused.items()}})
        return
    for name in paused:
        where, option = (f"in {name}", f" --project {name}") if name else ("anywhere", "")
        state = "Paused" if is_paused else "Still paused"
        say(f"{state}: no conversation is kept {where}, until `soul-mcp resume{option}`.", fg="yellow")
    if not paused:
        say("Resumed: nothing is paused now.", fg="green")
