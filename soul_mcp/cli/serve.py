"""The commands that run a server, `serve` and `ui`, and those for the clients that sign in: `pair` and `clients`."""

import signal
import sys
from datetime import datetime

import click

from soul_mcp.app import App
from soul_mcp.cli.common import emit, json_option, on_home, say, server_options, with_config
from soul_mcp.config import Config


@click.command()
@click.option(
    "--http", "port", metavar="PORT", type=click.IntRange(0, 65535), help="Serve /mcp on this port, not on stdio."
)
@click.option("--host", metavar="ADDRESS", help="The address that --http listens on. Default: 127.0.0.1.")
@click.option(
    "--public-url", metavar="URL", help="The HTTPS address that leads to --http. Web and phone apps can sign in there."
)
@with_config(server_options)
def serve(config: Config, port: int | None, host: str | None, public_url: str | None) -> None:
    """Run the MCP server, on stdio or over HTTP."""
    if port is None and (host or public_url):
        raise click.UsageError(f"{'--host' if host else '--public-url'} needs --http PORT.")
    if port is None:
        from soul_mcp.server import stdio

        stdio.serve(config)
    else:
        from soul_mcp.server import http

        http.serve(config, host or "127.0.0.1", port, public_url)


@click.command()
@on_home
def pair(config: Config, as_json: bool) -> None:
    """Print a code that lets one web or phone app sign in.

    The app opens a page of `serve --public-url`, which asks for it.
    """
    from soul_mcp.server.grants import PAIRING_SECONDS, Grants

    code = Grants(config.home).new_pairing_code()
    if as_json:
        emit({"status": "ok", "code": code, "expires_in": PAIRING_SECONDS})
    else:
        say(code, bold=True)
        say(f"It opens {config.home} to one app, within {PAIRING_SECONDS // 60} minutes.", err=True)
        say("Type it only on a page that you opened yourself.", err=True)


@click.command()
@click.option("--revoke", metavar="ID", help="End this client's access, at once.")
@on_home
def clients(config: Config, revoke: str | None, as_json: bool) -> None:
    """List the web and phone apps that have signed in, or revoke one."""
    from soul_mcp.server.grants import Grants

    grants = Grants(config.home)
    rows = [
        grant.model_dump(include={"id", "name", "redirect", "read_only"})
        | {"signed_in": datetime.fromtimestamp(grant.signed_in).astimezone().isoformat(timespec="minutes")}
        for grant in (grants.all() if revoke is None else [grants.revoke(revoke)])
    ]
    if as_json:
        emit({"status": "ok", "clients" if revoke is None else "revoked": rows})
    elif revoke is not None:
        say(f"{rows[0]['name']} has no access any more. What it stored stays.", fg="green")
    elif not rows:
        say("No client has signed in. `soul-mcp serve --http PORT --public-url URL` lets them.")
    else:
        for row in rows:
            access = "read-only " if row["read_only"] else "read-write"
            say(f"{row['id']}  {row['signed_in'][:10]}  {access}  {row['name']}  ({row['redirect']})")


@click.command()
@click.option("--port", metavar="PORT", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--open", "launch", is_flag=True, help="Open the link in your browser.")
@with_config(server_options, json_option)
def ui(config: Config, port: int, launch: bool, as_json: bool) -> None:
    """See and correct what the agent knows, on a local page."""
    from soul_mcp.ui.server import PageServer

    # Exiting by an exception lets the file that holds the link be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with App(config, background=True) as app, PageServer(app, port) as server:
        if as_json:
            emit({"status": "ok", "url": server.link})
        else:
            say(server.link, bold=True)
            say("Open this link, and keep it to yourself. It works until you press Ctrl+C.", dim=True, err=True)
        if launch and not server.open_in_browser():
            say("No browser could be started. Open the link yourself.", err=True)
        server.run()
