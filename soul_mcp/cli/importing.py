"""The `import` command."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from soul_mcp.cli.common import EXIT_CODES, as_person, emit, on_home, say, status_of, warn
from soul_mcp.config import Config, absolute, given
from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.wording import counted

if TYPE_CHECKING:
    from soul_mcp.importers.base import Report

_INDEX_SECONDS = 3.0
_PROGRESS_STEPS = 1000


@click.command("import")
@click.argument("path")
@click.option(
    "--project",
    "into",
    metavar="DIR",
    help="Import all of it into this project, or with 'none' into the shared files. "
    "Default: a coding host's transcripts and memory go to the project they came from, and the rest is shared.",
)
@click.option("--account", metavar="WHO", help="Of a team's export, take this person's part: an email, name or id.")
@click.option("--dry-run", is_flag=True, help="Report what would be imported, and write nothing.")
@on_home
def import_(config: Config, path: str, into: str | None, account: str | None, dry_run: bool, as_json: bool) -> None:
    """Bring in past chats, memories and notes.

    PATH is a file, folder or zip: an export of ChatGPT, Claude.ai, mem0 or server-memory, transcripts of Claude Code,
    Codex, Gemini CLI or Cursor, or markdown notes. Running it again adds only what is new.
    """
    from soul_mcp.importers.service import import_path

    if not given(path):
        raise InvalidArgument("PATH is blank. Name an export, a transcript or a folder of notes.")
    is_hidden = not sys.stderr.isatty()
    with as_person(replace(config, project=given(into) or "none")) as services:
        with click.progressbar(length=_PROGRESS_STEPS, label="Importing", file=sys.stderr, hidden=is_hidden) as bar:
            report = import_path(
                services.app,
                absolute(path),
                by_workplace=not given(into),
                account=given(account),
                dry_run=dry_run,
                progress=lambda done, total: bar.update(done * _PROGRESS_STEPS // max(total, 1) - bar.pos),
            )
        if as_json:
            emit(_result(report, dry_run))
        else:
            _show(report, dry_run, config.home)
        if report.imported and not dry_run:
            try:
                services.app.search.catch_up(_INDEX_SECONDS)
            except SoulError as error:
                warn(f"The entries are stored, but not indexed yet: {error}")
    if report.errors:
        sys.exit(EXIT_CODES[report.errors[0].code])


def _result(report: "Report", dry_run: bool) -> dict[str, object]:
    return {
        **status_of(next(iter(report.errors), None)),
        "dry_run": dry_run,
        "imported": report.imported,
        "duplicates": report.added.duplicates,
        "secrets_masked": report.added.secrets_masked,
        "undated": report.added.undated,
        "formats": report.added.formats,
        "path": next(iter(report.added.folders), None),
        "paths": report.added.folders,
        "projects": {name: count for name, count in report.added.projects.items() if name},
        "notices": report.notices,
        "skipped": [
            {"reason": reason, "count": count, "examples": report.examples.get(reason, [])}
            for reason, count in report.skipped.most_common()
        ],
        "errors": [{"error_code": error.code, "message": str(error)} for error in report.errors],
    }


def _show(report: "Report", dry_run: bool, home: Path) -> None:
    added = report.added
    if report.imported:
        entries = counted(report.imported, "entry", "entries")
        say(f"{'Would import' if dry_run else 'Imported'} {entries} ({', '.join(added.formats)}).", fg="green")
        for folder, count in zip(added.folders, added.projects.values(), strict=True):
            say(f"Folder: {home / folder}" + (f" ({count:,})" if len(added.folders) > 1 else ""), dim=True)
    else:
        say("Nothing new to import.")
    for label, count in (
        ("Already there", added.duplicates),
        ("Secrets masked", added.secrets_masked),
        ("Without a date, so given their file's time", added.undated),
    ):
        if count:
            say(f"{label}: {count:,}")
    if report.skipped:
        say("Skipped:")
    for reason, count in report.skipped.most_common():
        examples = ", ".join(report.examples.get(reason, []))
        say(f"{count:>9,}  {reason}" + (f" ({examples})" if examples else ""))
    for notice in report.notices:
        warn(notice)
    for error in report.errors:
        say(f"Error: {error}", fg="red", err=True)
    if report.errors:
        warn(f"{counted(len(report.errors), 'file')} could not be read in full. Once fixed, a new run adds the rest.")
