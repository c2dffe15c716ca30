"""The command group, and the one place where errors become messages and exit codes."""

import errno
import io
import os
import sys

import click

from soul_mcp.cli import agenda, calls, forgetting, homes, hosts, importing, learning, memories, serve, talking
from soul_mcp.cli.common import fail
from soul_mcp.exceptions import SoulError, SoulMemoryError

_INTERRUPTED = 130
_PARTS = (homes, hosts, serve, memories, agenda, forgetting, talking, importing, learning, calls)


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except SoulError as error:
            fail(error.code, str(error))
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click ends quietly
            fail(SoulMemoryError.code, f"{error}. Check the path, its permissions and the free space.")


@click.group(
    cls=_Group,
    commands=[value for part in _PARTS for value in vars(part).values() if isinstance(value, click.Command)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with `soul-mcp install HOST`. `soul-mcp COMMAND --help` explains a command.",
)
@click.version_option(package_name="soul-mcp", message="soul-mcp %(version)s")
def cli() -> None:
    """A lasting self for any MCP agent, in a folder of markdown that you own."""


def run(arguments: list[str]) -> None:
    sys.stdin = sys.stdin or open(os.devnull, encoding="utf-8")  # noqa: SIM115
    # Memories are UTF-8 whatever the console's code page is.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    cli.main(arguments, "soul-mcp", windows_expand_args=False)
