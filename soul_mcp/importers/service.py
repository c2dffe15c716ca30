"""An import from start to end, and its report."""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import IO, NamedTuple

from soul_mcp import limits
from soul_mcp.app import App
from soul_mcp.exceptions import InvalidArgument, SoulError, SoulMemoryError
from soul_mcp.importers.accounts import Accounts, comparable
from soul_mcp.importers.base import Content, Reader, Skip, Workplace
from soul_mcp.importers.folders import workplace_of_note
from soul_mcp.importers.formats import markdown, reader_of
from soul_mcp.importers.records import records
from soul_mcp.importers.sources import PRIVATE, READ_ERRORS, File, Source
from soul_mcp.memory.importing import Batch, Document, Import, Imported, Item
from soul_mcp.store import projects
from soul_mcp.store.entries import split_speaker
from soul_mcp.store.projects import Project
from soul_mcp.store.secrets import masked
from soul_mcp.store.withheld import Exchange, Withheld, is_within
from soul_mcp.wording import counted

# Told the bytes read and the bytes in all.
Progress = Callable[[int, int], None]

_EXAMPLES = 5
# A file that starts with this many records of no known format is not read further.
_MOST_STRANGE_RECORDS = 1000
_RECORDS_PER_PROGRESS = 64


class NothingToImport(InvalidArgument):
    """The source could be read, and holds nothing of a kind that we know."""


@dataclass
class Report:
    """`errors` are files that could not be read to their end. `notices` are what the person should check."""

    added: Imported = field(default_factory=Imported)
    skipped: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    errors: list[SoulError] = field(default_factory=list)

    @property
    def imported(self) -> int:
        return self.added.formats.total()

    def skip(self, reason: str, example: str = "", count: int = 1) -> None:
        self.skipped[reason] += count
        if example and len(self.examples.setdefault(reason, [])) < _EXAMPLES:
            self.examples[reason].append(masked(example))


class _Found(NamedTuple):
    file: File
    format: str
    workplace: Workplace | None
    content: Content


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
        source = Source(home.root, cleanup)
        source.add(path)
        for reason, name in source.skipped:
            report.skip(reason, name)
        report.errors += source.errors
        files = list(filter(markdown.is_agent_memory, source.files)) if only_agent_memory else source.files
        reading, withholding = _Reading(files, account, report, progress), _Withholding(home.withheld)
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
    report.notices = [*map(masked, reading.notes.doubts), *map(_correction_stands, report.added.corrected)]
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


class _Reading:
    """Reads the files one by one. A file's fault goes into the report, and costs no other file."""

    def __init__(self, files: list[File], account: str | None, report: Report, progress: Progress) -> None:
        self._files, self._report, self._progress = files, report, progress
        self._accounts = Accounts(files)
        self._account = self._accounts.choose(account)
        self._total_bytes, self._done_bytes = sum(file.size for file in files), 0
        self.notes = markdown.Notes(files)

    def contents(self) -> Iterator[_Found]:
        for file in self._files:
            kinds = set()
            for found in self._contents_of(file):
                kinds.add(type(found.content))
                yield found
            if kinds == {Skip} and not file.is_note:
                self._report.skip("files in which no message was found", file.name)
            self._done_bytes += file.size
            self._progress(self._done_bytes, self._total_bytes)

    def _contents_of(self, file: File) -> Iterator[_Found]:
        readers: dict[type[Reader], Reader] = {}
        try:
            if file.is_note:
                yield _Found(file, markdown.FORMAT, workplace_of_note(file), self.notes.read(file))
            else:
                with file.open() as stream:
                    yield from self._json(file, stream, readers)
        except SoulError as error:
            self._report.errors.append(error)
        except READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            message = f"Could not read {file.name}: {cause}. Check it, or export again."
            self._report.errors.append(SoulMemoryError(message))
        for reader in readers.values():
            yield from (_Found(file, reader.format, reader.workplace, content) for content in reader.finish())

    def _json(self, file: File, stream: IO[bytes], readers: dict[type[Reader], Reader]) -> Iterator[_Found]:
        """Among other files, one in no known format is passed over, whether it is valid or not."""
        strange, broken_lines = 0, []
        try:
            for count, record in enumerate(records(stream, file.name)):
                if isinstance(record, int):
                    broken_lines.append(record)
                elif not (kind := reader_of(record)):
                    strange += 1
                else:
                    reader = readers.get(kind) or readers.setdefault(kind, kind(file, self._accounts.names))
                    is_ours = not self._account or comparable(kind.account(record, file)) in ("", self._account)
                    for content in reader.read(record) if is_ours else [Skip("records of other accounts")]:
                        yield _Found(file, reader.format, reader.workplace, content)
                if not readers and count >= _MOST_STRANGE_RECORDS:
                    break
                if count % _RECORDS_PER_PROGRESS == 0:
                    self._progress(self._done_bytes + stream.tell(), self._total_bytes)
            if broken_lines and not readers:
                raise InvalidArgument(
                    f"{file.name} is not JSON (see line {broken_lines[0]}), a zip or a .md note. Export it again."
                )
        except SoulError:
            if readers or len(self._files) == 1 or "conversations" in file.name or file.name.endswith(".jsonl"):
                raise
        if not readers:
            self._report.skip("files in no known format", file.name)
            return
        for number in broken_lines:
            self._report.skip("lines that are not valid JSON", f"{file.name}:{number}")
        if strange:
            self._report.skip("records in no known format", file.name, strange)
