"""An import from start to end."""

import contextlib
import functools
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from soul_mcp import limits
from soul_mcp.app import App
from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.importers.base import Report, Skip, Workplace
from soul_mcp.importers.formats import markdown
from soul_mcp.importers.reading import Progress, Reading
from soul_mcp.importers.sources import PRIVATE, Source
from soul_mcp.memory.importing import Batch, Document, Import, Item
from soul_mcp.store import projects
from soul_mcp.store.entries import split_speaker
from soul_mcp.store.projects import Project
from soul_mcp.store.withheld import Exchange, Withheld, is_within
from soul_mcp.wording import counted


class NothingToImport(InvalidArgument):
    """The source could be read, and holds nothing of a kind that we know."""


def import_path(
    app: App,
    path: Path,
    *,
    by_workplace: bool = True,
    only_agent_memory: bool = False,
    account: str | None = None,
    dry_run: bool = False,
    progress: Progress = lambda done, total: None,
) -> Report:
    """Add what `path` holds and the home lacks. Raises if nothing in it can be read.

    It goes to the app's own project. With `by_workplace`, what a coding host wrote goes to the project it worked on.
    """
    report, home = Report(), app.services.home
    with contextlib.ExitStack() as cleanup:
        source = Source(home.root, report, cleanup)
        source.add(path)
        files = list(filter(markdown.is_agent_memory, source.files)) if only_agent_memory else source.files
        reading, withholding = Reading(files, account, report, progress), _Withholding(home.withheld)
        routes: dict[Workplace, Project | None] = {}
        run, private = None, list(source.excluded)
        for file, format, workplace, content in reading.contents():
            if isinstance(content, Skip):
                report.skip(content.reason, count=content.count)
                private += [file.name] if content.reason == PRIVATE else []
                continue
            # Begun late, so that a source with nothing in it leaves no trace.
            if run is None:
                if not dry_run:
                    cleanup.enter_context(home.writer.lock(home.root / "imports"))
                run = Import(home, path, dry_run)
            if _is_too_long(content):
                report.skip(f"texts of over {limits.TEXT_CHARS:,} characters", file.name)
                continue
            project, is_routed = home.project_name, bool(workplace and by_workplace)
            if workplace and is_routed:
                if workplace not in routes:
                    routes[workplace] = projects.project_worked_on(workplace.folder, workplace.origin, home.root)
                project = found.name if (found := routes[workplace]) else ""
            batch = Batch(format, project, file.modified or datetime.now(), is_routed)
            if isinstance(content, Document):
                run.add_document(batch, content)
            elif item := withholding.keepable(content, project):
                run.add(batch, item)
            else:
                report.skip("turns that were private, off the record or said during a pause")
        now_private = (run or Import(home, path, dry_run)).ids_from(markdown.FORMAT, private) if private else []
        if run is None and not now_private:
            raise report.errors[0] if report.errors else _nothing_to_import(path, report)
        report.added = run.finish() if run else report.added
        if now_private and not dry_run:
            app.services.memory.forgetting.forget_imported(now_private)
    for project_found in routes.values():
        if project_found and project_found.name in report.added.projects and not dry_run:
            projects.mark_project(home.root, project_found)
    report.notices += map(_correction_stands, report.added.corrected)
    report.notices += [_made_private(now_private, dry_run)] if now_private else []
    return report


def _made_private(ids: list[str], dry_run: bool) -> str:
    entries = f"{counted(len(ids), 'entry', 'entries')} came from notes that have been made private since"
    if dry_run:
        return f"{entries}, and would be forgotten."
    return f"Forgotten: {entries}. `soul-mcp purge` erases that for good, and `soul-mcp restore {ids[0]}` undoes it."


def _is_too_long(content: Item | Document) -> bool:
    items = content.items if isinstance(content, Document) else [content]
    return any(len(item.text) > limits.TEXT_CHARS for item in items)


def _correction_stands(name: str) -> str:
    return (
        f"{name}: It has changed since you corrected or forgot its entry. Your change stands, "
        "and only its new lines were added, as an entry of their own."
    )


def _nothing_to_import(path: Path, report: Report) -> SoulError:
    seen = f" (skipped: {', '.join(report.skipped)})" if report.skipped else ""
    return NothingToImport(
        f"{path} holds nothing to import{seen}. Name an export of ChatGPT, Claude.ai, mem0 or server-memory, "
        "transcripts of Claude Code, Codex, Gemini CLI or Cursor, or markdown notes."
    )


class _Withholding:
    """What the hooks would not have kept of a conversation is not taken from its transcript either."""

    def __init__(self, withheld: Withheld) -> None:
        self._pauses = withheld.pauses()
        self._was_silenced = functools.cache(withheld.was_silenced)
        self._exchanges: defaultdict[str, Exchange] = defaultdict(lambda: Exchange({}))

    def keepable(self, item: Item, project: str) -> Item | None:
        speaker, words = split_speaker(item.text)
        if not (speaker and item.conversation):
            return item
        was_paused = bool(item.when and is_within(self._pauses, project, item.when.timestamp()))
        is_silenced = was_paused or self._was_silenced(item.conversation)
        kept = self._exchanges[item.conversation].keepable(speaker, words, is_silenced)
        return item if kept == words else replace(item, text=f"{speaker}: {kept}") if kept else None
