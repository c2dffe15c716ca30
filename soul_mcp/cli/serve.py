"""`serve`, and the commands for the clients that sign in to it: `pair` and `clients`."""

from datetime import datetime

import click

from soul_mcp.cli.common import allow_option, emit, home_option, json_option, project_option, read_only_option, say
from soul_mcp.config import Config


@click.command()
@home_option
@project_option
@allow_option
@read_only_option
@click.option(
    "--http", "port", metavar="PORT", type=click.IntRange(0, 65535), help="Serve /mcp on this port, not on stdio."
)
@click.option("--host", metavar="ADDRESS", help="The address that --http listens on. Default: 127.0.0.1.")
@click.option(
    "--public-url", metavar="URL", help="The HTTPS address that leads to --http. Web and phone apps can sign in there."
)
def serve(
    home: str | None,
    project: str | None,
    allow: tuple[str, ...],
    read_only: bool,
    port: int | None,
    host: str | None,
    public_url: str | None,
) -> None:
    """Run the MCP server, on stdio or over HTTP."""
    if port is None and (host or public_url):
        raise click.UsageError(f"{'--host' if host else '--public-url'} needs --http PORT.")
    config = Config.load(home, project, allow, read_only)
    if port is None:
        from soul_mcp.server import stdio

        stdio.serve(config)
    else:
        from soul_mcp.server import http

        http.serve(config, host or "127.0.0.1", port, public_url)


@click.command()
@home_option
@json_option
def pair(home: str | None, as_json: bool) -> None:
    """Print a code that lets one web or phone app sign in.

    The app opens a page of `serve --public-url`, which asks for it.
    """
    from soul_mcp.server.grants import PAIRING_SECONDS, Grants

    root = Config.load(home, "none").home
    code = Grants(root).new_pairing_code()
    if as_json:
        emit({"status": "ok", "code": code, "expires_in": PAIRING_SECONDS})
    else:
        say(code, bold=True)
        say(f"It opens {root} to one app, within {PAIRING_SECONDS // 60} minutes.", err=True)
        say("Type it only on a page that you opened yourself.", err=True)


@click.command()
@click.option("--revoke", metavar="ID", help="End this client's access, at once.")
@home_option
@json_option
def clients(revoke: str | None, home: str | None, as_json: bool) -> None:
    """List the web and phone apps that have signed in, or revoke one."""
    from soul_mcp.server.grants import Grants

    grants = Grants(Config.load(home, "none").home)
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


COMMANDS = [serve, pair, clients]
