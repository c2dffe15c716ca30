"""`serve`."""

import click

from soul_mcp.cli.common import allow_option, home_option, project_option, read_only_option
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
def serve(
    home: str | None, project: str | None, allow: tuple[str, ...], read_only: bool, port: int | None, host: str | None
) -> None:
    """Run the MCP server, on stdio or over HTTP."""
    if host and port is None:
        raise click.UsageError("--host needs --http PORT.")
    config = Config.load(home, project, allow, read_only)
    if port is None:
        from soul_mcp.server import stdio

        stdio.serve(config)
    else:
        from soul_mcp.server import http

        http.serve(config, host or "127.0.0.1", port)


COMMANDS = [serve]
