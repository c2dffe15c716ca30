"""`import`."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from soul_mcp.cli.common import EXIT_CODES, emit, home_option, json_option, say, warn
from soul_mcp.config import Config, absolute, given
from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.wording import counted

if TYPE_CHECKING:
    from soul_mcp.importers.service import Progress, Report

_INDEX_SECONDS = 3.0
_STEPS = 1000


@click.command("import")
@click.argument("path")
@click.option("--project", metavar="DIR", help="Import into this project. Default: the home, which all projects see.")
@click.option("--dry-run", is_flag=True, help="Report what would be imported, and write nothing.")
@home_option
@json_option
def import_(path: str, project: str | None, dry_run: bool, home: str | None, as_json: bool) -> None:
    """Bring in past chats, memories and notes.

    PATH is a ChatGPT or Claude.ai export (zip, folder or JSON), a server-memory file, Claude Code transcripts or
    memory, or a folder of markdown. Running it again adds only what is new.
    """
    from soul_mcp.app import App
    from soul_mcp.importers.service import import_path

    if not given(path):
        raise InvalidArgument("PATH is blank. Name an export, a transcript or a folder of notes.")
    config = Config.load(home, given(project) or "none")
    services = App(config).services
    opened = services.home
    with _progress() as progress:
        report = import_path(opened, absolute(path), dry_run, progress)
    if as_json:
        emit(_result(report, dry_run))
    else:
        _show(report, dry_run, str(opened.root / (report.path or "")))
    if report.imported and not dry_run:
        try:
            with contextlib.closing(services.memory) as memory:
                memory.catch_up(_INDEX_SECONDS)
        except SoulError as error:
            warn(f"The entries are stored, but not indexed yet: {error}")
    if report.errors:
        sys.exit(EXIT_CODES[report.errors[0].code])


@contextlib.contextmanager
def _progress() -> Iterator["Progress"]:
    with click.progressbar(length=_STEPS, label="Importing", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        yield lambda done, total: bar.update(done * _STEPS // max(total, 1) - bar.pos)


def _result(report: "Report", dry_run: bool) -> dict[str, object]:
    failure = (
        {"status": "failed", "error_code": report.errors[0].code, "message": str(report.errors[0])}
        if report.errors
        else {}
    )
    return {
        "status": "ok",
        **failure,
        "dry_run": dry_run,
        "imported": report.imported,
        "duplicates": report.duplicates,
        "secrets_masked": report.secrets_masked,
        "formats": report.formats,
        "path": report.path,
        "skipped": [
            {"reason": reason, "count": count, "examples": report.examples.get(reason, [])}
            for reason, count in report.skipped.most_common()
        ],
        "errors": [{"error_code": error.code, "message": str(error)} for error in report.errors],
    }


def _show(report: "Report", dry_run: bool, folder: str) -> None:
    if report.imported:
        entries = counted(report.imported, "entry", "entries")
        say(f"{'Would import' if dry_run else 'Imported'} {entries} ({', '.join(report.formats)}).", fg="green")
        say(f"Folder: {folder}", dim=True)
    else:
        say("Nothing new to import.")
    if report.duplicates:
        say(f"Already there: {report.duplicates:,}")
    if report.secrets_masked:
        say(f"Secrets masked: {report.secrets_masked:,}")
    if report.skipped:
        say("Skipped:")
    for reason, count in report.skipped.most_common():
        examples = ", ".join(report.examples.get(reason, []))
        say(f"{count:>9,}  {reason}" + (f" ({examples})" if examples else ""))
    for error in report.errors:
        say(f"Error: {error}", fg="red", err=True)
    if report.errors:
        warn(f"{counted(len(report.errors), 'file')} could not be read in full. Once fixed, a new run adds the rest.")


COMMANDS = [import_]
