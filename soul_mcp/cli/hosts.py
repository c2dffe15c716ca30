"""install, uninstall, doctor and hook."""

import sys
import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from soul_mcp import config
from soul_mcp.cli.common import allow_option, emit, home_option, json_option, project_option, say, with_config
from soul_mcp.config import Config
from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.install.choices import Choices
from soul_mcp.install.hosts import HOSTS, Host
from soul_mcp.wording import counted

if TYPE_CHECKING:
    from soul_mcp.install.install import Report

_COLOURS = {"ok": "green", "note": None, "fault": "red"}
_HOST_NAME = click.Choice(list(HOSTS), case_sensitive=False)
_HOST_LIST = f"HOST is one of: {', '.join(HOSTS)}."

scope_option = click.option(
    "--scope",
    type=click.Choice(["user", "project"]),
    help="Your own settings, or those of the folder you are in. Default: user; for vscode, project.",
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")


@click.command(epilog=_HOST_LIST)
@click.argument("name", metavar="[HOST]", type=_HOST_NAME, required=False)
@home_option
@scope_option
@click.option(
    "--provider",
    type=click.Choice([*config.PROVIDERS, "none"]),
    help="Who runs the inner voice. The key is taken from SOUL_API_KEY, else the vendor's usual variable.",
)
@click.option("--model", metavar="NAME", help="The provider's model.")
@click.option("--base-url", metavar="URL", help="The provider's address.")
@click.option("--key/--no-key", "store_key", default=None, help="Store the key, or leave it to the host's environment.")
@click.option("--flow/--no-flow", default=None, help="Let the voice speak unasked, which costs model calls.")
@click.option("--learn/--no-learn", default=None, help="Learn from conversations unasked, which costs model calls.")
@click.option("--hooks/--no-hooks", default=None, help="Bring memories into each conversation unasked. Default: on.")
@click.option("--capture/--no-capture", default=None, help="Keep every prompt and answer for good. Default: on.")
@click.option("--record/--no-record", default=None, help="Keep them only for 30 days on this machine, or not at all.")
@click.option("--approve/--no-approve", default=None, help="Let the agent call our tools without asking you.")
@click.option(
    "--import/--no-import",
    "import_memory",
    default=None,
    help="Import the memory that the host already keeps. Default: ask, if there is a terminal.",
)
@click.option("--yes", "-y", is_flag=True, help="Without HOST: set up every host that is found, without asking.")
@dry_run_option
@json_option
def install(
    name: str | None,
    home: str | None,
    scope: str | None,
    provider: str | None,
    model: str | None,
    base_url: str | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    **switches: Any,
) -> None:
    """Add the server and its hooks to a host's settings.

    Without HOST, it finds the hosts on this machine and offers each. The rest of a host's file stays as it is, and a
    backup is made. Run it again to change a setting: those that you leave out are kept.
    """
    chosen_home = config.given(home) or config.env("SOUL_HOME")
    choices = Choices(
        home=config.absolute(chosen_home) if chosen_home else None,
        model=config.ModelConfig.resolve(provider, None, model, base_url) if provider and provider != "none" else None,
        no_model=provider == "none",
        index=config.index_settings(),
        **switches,
    )
    if (model or base_url or choices.store_key is not None) and not choices.model:
        raise InvalidArgument("--model, --base-url, --key and --no-key belong to a provider. Add --provider.")
    if (choices.record or choices.capture) and (choices.hooks is False or (name and not HOSTS[name].events)):
        raise InvalidArgument("--record and --capture work through hooks, and there are none here. Leave them out.")
    if name is None:
        _install_found_hosts(scope or "user", choices, ask=not (yes or dry_run), dry_run=dry_run, as_json=as_json)
        return
    from soul_mcp.install import install as installer

    host = HOSTS[name]
    can_ask = sys.stdin.isatty() and sys.stdout.isatty() and not (yes or as_json)
    report = installer.install(host, scope or host.default_scope, choices, dry_run, _confirm if can_ask else None)
    _show(report, dry_run, as_json, "Already up to date", host.next_step)


def _install_found_hosts(scope: str, choices: Choices, ask: bool, dry_run: bool, as_json: bool) -> None:
    """A host that cannot be set up does not keep the others from it."""
    from soul_mcp.install import install as installer

    found = [host for host in HOSTS.values() if host.is_on_this_machine() and scope in host.scopes]
    if not found:
        raise InvalidArgument(f"No host was found on this machine. Name one: {', '.join(HOSTS)}.")
    if not as_json:
        say(f"Found: {', '.join(host.title for host in found)}.")
    chosen = found
    if ask:
        # A program that reads the JSON cannot answer questions.
        chosen = [] if as_json else _offer(found)
    reports: dict[str, Report] = {}
    errors: list[SoulError] = []
    for host in chosen:
        try:
            reports[host.name] = installer.install(host, scope, choices, dry_run, _confirm if ask else None)
        except SoulError as error:
            errors.append(error)
            continue
        if not as_json:
            say(f"\n{host.title}", bold=True)
            _show(reports[host.name], dry_run, as_json, "Already up to date", host.next_step)
    if errors:
        done = [f"Done for: {', '.join(reports)}."] if reports else []
        raise type(errors[0])("\n\n".join([*map(str, errors), *done]))
    if as_json:
        results = {name: asdict(report) for name, report in reports.items()}
        emit({"status": "ok", "dry_run": dry_run, "found": [host.name for host in found], "hosts": results})


def _confirm(question: str) -> bool | None:
    try:
        return click.confirm(question, default=True)
    except click.Abort:
        return None


def _offer(hosts: list[Host]) -> list[Host]:
    try:
        return [host for host in hosts if click.confirm(f"Set up {host.title} ({host.name})?", default=True)]
    except click.Abort:
        say("\nNothing was changed. Run `soul-mcp install HOST`, or add --yes for all that were found.")
        return []


@click.command(epilog=_HOST_LIST)
@click.argument("name", metavar="HOST", type=_HOST_NAME)
@click.option("--home", metavar="DIR", expose_value=False, help="Has no effect: no home is touched.")
@scope_option
@dry_run_option
@json_option
def uninstall(name: str, scope: str | None, dry_run: bool, as_json: bool) -> None:
    """Take the server, its hooks and its stored key out of a host's settings."""
    from soul_mcp.install import install as installer

    host = HOSTS[name]
    report = installer.uninstall(host, scope or host.default_scope, dry_run)
    _show(report, dry_run, as_json, "Nothing to remove", f"Restart {host.title}. Your memories stay where they are.")


def _show(report: "Report", dry_run: bool, as_json: bool, unchanged: str, next_step: str) -> None:
    if as_json:
        emit({"status": "ok", "dry_run": dry_run, **asdict(report)})
        return
    for file in report.files:
        if file.removed:
            verb = "Would remove" if dry_run else "Removed"
        elif file.changed:
            verb = "Would change" if dry_run else "Changed"
        else:
            verb = unchanged
        say(f"{verb}: {file.path}", fg="green" if file.changed else None)
        if file.backup:
            say(f"  Backup: {file.backup}", dim=True)
        if dry_run and file.lines:
            say(textwrap.indent(file.lines, "  "))
    for note in report.notes:
        say(note)
    if not dry_run and any(file.changed for file in report.files):
        say(next_step)


@click.command()
@with_config(project_option, allow_option, json_option)
def doctor(settings: Config, as_json: bool) -> None:
    """Check the home, index, models and hosts.

    Every fault comes with its fix, and makes the exit code 1. No text is sent anywhere.
    """
    from soul_mcp.install.doctor import examine

    findings = examine(settings)
    faults = sum(finding.level == "fault" for finding in findings)
    if as_json:
        emit({"status": "failed" if faults else "ok", "faults": faults, "findings": list(map(asdict, findings))})
    else:
        for finding in findings:
            say(f"{finding.level:<6}{finding.check:<16}{finding.message}", fg=_COLOURS[finding.level])
        say(f"\n{counted(faults, 'fault')}." if faults else "\nNo faults.", bold=True)
    click.get_current_context().exit(1 if faults else 0)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, metavar="", type=click.UNPROCESSED)
def hook(arguments: tuple[str, ...]) -> None:
    """Answer a host's event given on standard input.

    `install` sets this up. The exit code is always 0.

    \b
    --host NAME                 claude-code (default), codex, cursor, gemini or vscode.
    --home DIR, --project DIR, --allow DIR, --read-only
                                As for `serve`.
    --capture                   Keep every prompt and answer for good.
    --record                    Keep them only for 30 days, on this machine.
    --plugin                    With --capture: only record, if the home had a record before.
    --cache DIR                 In place of SOUL_CACHE.
    --embedding-model NAME      In place of SOUL_EMBEDDING_MODEL.
    --multilingual-model NAME   In place of SOUL_MULTILINGUAL_MODEL.
    """
    from soul_mcp.hooks.client import main

    main(list(arguments))
