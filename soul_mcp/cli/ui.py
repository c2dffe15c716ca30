"""`ui`."""

import click

from soul_mcp.cli.common import emit, home_option, json_option, project_option, read_only_option, say
from soul_mcp.config import Config


@click.command()
@home_option
@project_option
@click.option("--allow", metavar="DIR", multiple=True, help="Let pins reach into this folder too, as for serve.")
@read_only_option
@click.option("--port", metavar="PORT", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--open", "launch", is_flag=True, help="Open the link in your browser.")
@json_option
def ui(
    home: str | None,
    project: str | None,
    allow: tuple[str, ...],
    read_only: bool,
    port: int,
    launch: bool,
    as_json: bool,
) -> None:
    """See and correct what the agent knows, on a local page."""
    from soul_mcp.ui.server import serve

    def announce(link: str) -> None:
        if as_json:
            emit({"status": "ok", "url": link})
        else:
            say(link, bold=True)
            say("Open this link, and keep it to yourself. It works until you press Ctrl+C.", dim=True, err=True)
        if launch:
            click.launch(link)

    serve(Config.load(home, project, allow, read_only), port, announce)


COMMANDS = [ui]
