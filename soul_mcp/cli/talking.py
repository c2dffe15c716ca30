"""`ask` and `chat`: the commands that use a model."""

import contextlib
import io
import sys
from collections.abc import Iterator

import click

from soul_mcp.cli.calls import Result, connected, envelope, memory_call
from soul_mcp.cli.common import EXIT_CODES, emit, in_project, project_option, say, text_of, warn, with_config
from soul_mcp.cli.memories import label
from soul_mcp.config import PROVIDERS, Config
from soul_mcp.exceptions import SoulProviderError

_HELP = "/remember TEXT stores a note, /reset starts afresh, /quit or Ctrl-D leaves."

_no_remember = click.option("--no-remember", is_flag=True, help="Do not store what is asked and answered.")
_sources = click.option("--sources", is_flag=True, help="List the memories that an answer drew on.")


def _require_model(config: Config) -> None:
    if config.model is None:
        raise SoulProviderError(
            f"No model is set. Set SOUL_PROVIDER to one of {', '.join(PROVIDERS)}, or use `soul-mcp recall`, "
            "which needs none."
        )


def _show(result: Result, sources: bool) -> None:
    say(result["answer"])
    if result.get("cut_off"):
        warn("The model's reply was cut off.")
    for hit in result["sources"] if sources else ():
        say(f"  {label(hit)}", dim=True)


@click.command()
@click.argument("question", nargs=-1)
@_no_remember
@_sources
@in_project
def ask(config: Config, question: tuple[str, ...], no_remember: bool, sources: bool, as_json: bool) -> None:
    """Have a model answer from the identity and memories."""
    _require_model(config)
    result = memory_call(config, "ask", question=text_of(question, "question"), remember=not no_remember)
    if as_json:
        emit(result)
    else:
        _show(result, sources)


@click.command()
@_no_remember
@_sources
@with_config(project_option)
def chat(config: Config, no_remember: bool, sources: bool) -> None:
    """Talk with the agent, a line at a time."""
    _require_model(config)
    status = 0
    with connected(config, background=True) as send:
        for line in _typed():
            word, _, rest = line.partition(" ")
            if word in ("/quit", "/exit"):
                break
            if word == "/help":
                say(_HELP, dim=True)
                continue
            if word == "/reset":
                result = send("memory", envelope("reset"))
            elif word == "/remember":
                result = send("memory", envelope("remember", text=rest))
            else:
                result = send("memory", envelope("ask", question=line, remember=not no_remember))
            if result["status"] == "failed":
                say(f"Error: {result['message']}", fg="red", err=True)
                status = EXIT_CODES[result["error_code"]]
            elif "answer" in result:
                _show(result, sources)
            else:
                say("Stored." if word == "/remember" else "Starting afresh.", dim=True)
    # Someone at a terminal has seen the errors; a script has only the exit code.
    sys.exit(0 if sys.stdin.isatty() else status)


def _typed() -> Iterator[str]:
    """Each line that is not blank. Only a terminal is prompted."""
    terminal = sys.stdin.isatty()
    if terminal:
        say(_HELP, dim=True, err=True)
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  (gives input() its editing keys and history)
    elif isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")
    with contextlib.suppress(EOFError):
        while True:
            if line := input("> " if terminal else "").strip():
                yield line
