"""`init`."""

import click

from soul_mcp.cli.common import emit, home_option, json_option, say
from soul_mcp.config import Config


@click.command()
@home_option
@json_option
def init(home: str | None, as_json: bool) -> None:
    """Create a home's starter files. Nothing that exists is changed."""
    from soul_mcp.store.home import Home
    from soul_mcp.store.layout import IDENTITY

    opened = Home.open(Config.load(home, "none"))
    created = opened.start()
    if as_json:
        emit({"status": "ok", "home": str(opened.root), "created": created})
    elif created:
        say(f"Created in {opened.root}: {', '.join(created)}", fg="green")
        say(f"Next, describe your agent in {IDENTITY} and connect a host with `soul-mcp install HOST`.")
    else:
        say(f"{opened.root} is a home already. Nothing was changed.")


COMMANDS = [init]
