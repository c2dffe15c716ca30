"""The `ui` command."""

import contextlib
import signal
import sys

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
    from soul_mcp.app import App
    from soul_mcp.ui.server import PageServer

    # Exiting by an exception lets the file that holds the link be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with contextlib.ExitStack() as stack:
        app = stack.enter_context(App(Config.load(home, project, allow, read_only), background=True))
        server = stack.enter_context(PageServer(app, port))
        if as_json:
            emit({"status": "ok", "url": server.link})
        else:
            say(server.link, bold=True)
            say("Open this link, and keep it to yourself. It works until you press Ctrl+C.", dim=True, err=True)
        if launch and not server.open_in_browser():
            say("No browser could be started. Open the link yourself.", err=True)
        server.run()


COMMANDS = [ui]
