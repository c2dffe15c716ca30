"""install, uninstall, doctor and hook."""

import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from soul_mcp import config
from soul_mcp.cli.common import emit, home_option, json_option, project_option, say
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.install.catalogue import HOSTS
from soul_mcp.wording import counted

if TYPE_CHECKING:
    from soul_mcp.install.install import Report

_COLOURS = {"ok": "green", "note": None, "fault": "red"}

host_argument = click.argument("name", metavar="HOST", type=click.Choice(list(HOSTS), case_sensitive=False))
scope_option = click.option(
    "--scope",
    type=click.Choice(["user", "project"]),
    help="Your own settings, or those of the folder you are in. Default: user; for vscode, project.",
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")


@click.command(epilog=f"HOST is one of: {', '.join(HOSTS)}.")
@host_argument
@home_option
@scope_option
@click.option(
    "--provider",
    type=click.Choice([*config.PROVIDERS, "none"]),
    help="Who runs the inner voice. The key is taken from SOUL_API_KEY, else the vendor's usual variable.",
)
@click.option("--model", metavar="NAME", help="The provider's model.")
@click.option("--base-url", metavar="URL", help="The provider's address.")
@click.option("--no-key", is_flag=True, help="Keep the key out of the file; the host's environment must hold it.")
@click.option("--flow/--no-flow", default=None, help="Let the voice speak unasked, which costs model calls.")
@click.option("--no-hooks", is_flag=True, help="claude-code: leave out the hooks, and remove ours.")
@click.option("--capture/--no-capture", default=None, help="claude-code: store every prompt and answer.")
@dry_run_option
@json_option
def install(
    name: str,
    home: str | None,
    scope: str | None,
    provider: str | None,
    model: str | None,
    base_url: str | None,
    no_key: bool,
    flow: bool | None,
    no_hooks: bool,
    capture: bool | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Add the server to a host's settings.

    The rest of the host's file stays as it is, and a backup is made. Run it again to change a setting: those
    that you leave out are kept.
    """
    from soul_mcp.install import install as installer
    from soul_mcp.install.entry import Wishes

    host = HOSTS[name]
    if (model or base_url or no_key) and provider in (None, "none"):
        raise InvalidArgument("--model, --base-url and --no-key belong to a provider. Add --provider.")
    if capture and (no_hooks or not host.hooks):
        raise InvalidArgument("--capture works through the hooks of claude-code. Leave it out here.")
    place = config.given(home) or config.env("SOUL_HOME")
    wishes = Wishes(
        home=config.absolute(place) if place else None,
        model=config.ModelConfig.resolve(provider, None, model, base_url) if provider and provider != "none" else None,
        no_model=provider == "none",
        flow=flow,
        hooks=not no_hooks,
        capture=capture,
        store_key=not no_key,
        index=config.index_settings(),
    )
    report = installer.install(host, scope or host.default_scope, wishes, dry_run)
    _show(report, dry_run, as_json, "Already up to date", host.next_step)


@click.command(epilog=f"HOST is one of: {', '.join(HOSTS)}.")
@host_argument
@click.option("--home", metavar="DIR", expose_value=False, help="Has no effect: no home is touched.")
@scope_option
@dry_run_option
@json_option
def uninstall(name: str, scope: str | None, dry_run: bool, as_json: bool) -> None:
    """Take the server and its hooks out of a host's settings."""
    from soul_mcp.install import install as installer

    host = HOSTS[name]
    report = installer.uninstall(host, scope or host.default_scope, dry_run)
    _show(report, dry_run, as_json, "Nothing to remove", f"Restart {host.title}. Your memories stay where they are.")


def _show(report: "Report", dry_run: bool, as_json: bool, unchanged: str, next_step: str) -> None:
    if as_json:
        emit({"status": "ok", "dry_run": dry_run, **asdict(report)})
        return
    for file in report.files:
        verb = ("Would change" if dry_run else "Changed") if file.changed else unchanged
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
@home_option
@project_option
@click.option("--allow", metavar="DIR", multiple=True, help="A folder that pins may be in, as for `serve`.")
@json_option
def doctor(home: str | None, project: str | None, allow: tuple[str, ...], as_json: bool) -> None:
    """Check the home, index, models and hosts.

    Every fault comes with its fix, and makes the exit code 1. No text is sent anywhere.
    """
    from soul_mcp.install.doctor import examine

    findings = examine(config.Config.load(home, project, allow))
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
    """Answer a Claude Code event given on standard input.

    `install claude-code` sets this up. The exit code is always 0.

    \b
    --home DIR, --project DIR, --allow DIR, --read-only
                             As for `serve`.
    --capture                Store every prompt and answer.
    --cache DIR              In place of SOUL_CACHE.
    --embedding-model NAME   In place of SOUL_EMBEDDING_MODEL.
    """
    from soul_mcp.hooks.hook import main

    main(list(arguments))


COMMANDS: list[click.Command] = [install, uninstall, doctor, hook]
