"""`call`, and the way every command reaches the tools: the same checks and results as a host gets."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from soul_mcp.cli.common import (
    EXIT_CODES,
    answer_in_json,
    emit,
    fail,
    json_option,
    server_options,
    text_of,
    with_config,
)
from soul_mcp.config import Config
from soul_mcp.exceptions import InvalidArgument, TooLarge
from soul_mcp.store.author import COMMAND_LINE

Result = dict[str, Any]
Send = Callable[[str, Result], Result]

_REASONING = "Asked for on the command line."


@contextlib.contextmanager
def connected(config: Config, background: bool = False, via: str = COMMAND_LINE) -> Iterator[Send]:
    """A function that sends one envelope to one tool, as the person by default. Ctrl-C cancels the call in flight."""
    import asyncio

    from soul_mcp.tools.toolbox import Toolbox

    with asyncio.Runner() as runner, contextlib.closing(Toolbox(config, background)) as toolbox:
        yield lambda tool, arguments: runner.run(toolbox.call(tool, arguments, via=via))
        if config.flow_enabled and (flow := toolbox.services.voice.flow):
            # A flow goes on after its call has returned, and would end with the process.
            runner.run(flow.finish())


def envelope(action: str, **fields: object) -> Result:
    given = {name: value for name, value in fields.items() if value is not None}
    return {"action": action, "input": given, "reasoning": _REASONING}


def memory_call(config: Config, action: str, **fields: object) -> Result:
    """The result of one action of the memory tool. A failure ends the command."""
    with connected(config) as send:
        return succeeded(send("memory", envelope(action, **fields)))


def succeeded(result: Result) -> Result:
    if result["status"] == "failed":
        # An action's signature helps a model. Here the fields are options.
        fail(result["error_code"], result["message"].replace("`input.", "`").partition(" Call it as ")[0])
    return result


@click.command()
@click.argument("tool")
@click.argument("action")
@click.argument("fields", metavar="[JSON]", default="{}")
@click.option("--reasoning", metavar="TEXT", default=_REASONING, help="The purpose of the call, for the activity log.")
@click.option("--summarize", is_flag=True, help="Have the model shorten long prose in the result.")
@with_config(server_options, json_option)
def call(config: Config, tool: str, action: str, fields: str, reasoning: str, summarize: bool, as_json: bool) -> None:
    """Call any action of any tool, and print its JSON result.

    TOOL is soul, psyche, context, memory, learn or files. JSON is the action's input, or - to read it from stdin.

    \b
    soul-mcp call context wake
    soul-mcp call files read '{"path": "SOUL.md"}'
    """
    answer_in_json()
    arguments = {"action": action, "input": _parsed(text_of([fields], "JSON")), "reasoning": reasoning}
    # An agent with a shell uses this command in place of the server, so it does not count as the person.
    with connected(config, via="") as send:
        result = send(tool, {**arguments, "summarize": summarize})
        emit(result)
    if result["status"] == "failed":
        sys.exit(EXIT_CODES[result["error_code"]])


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InvalidArgument(f"The input is not valid JSON ({error}). Quote it whole, or pipe it in with -.") from None
    except RecursionError:
        raise TooLarge("The input is nested too deeply. No action takes more than a few levels.") from None
