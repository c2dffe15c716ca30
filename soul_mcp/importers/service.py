"""An import from start to end, and its report."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument, SoulError, SoulMemoryError
from soul_mcp.importers import markdown
from soul_mcp.importers.base import Item, Skip
from soul_mcp.importers.destination import Destination
from soul_mcp.importers.records import recognise, records
from soul_mcp.importers.sources import READ_ERRORS, File, Source
from soul_mcp.store import layout
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import masked

# Told the bytes read and the bytes in all.
Progress = Callable[[int, int], None]

_EXAMPLES = 5
_STRANGE_RECORDS = 1000


@dataclass
class Report:
    """`errors` are files that could not be read to their end; everything else was imported."""

    path: str | None = None
    formats: dict[str, int] = field(default_factory=dict)
    duplicates: int = 0
    secrets_masked: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)
    errors: list[SoulError] = field(default_factory=list)

    @property
    def imported(self) -> int:
        return sum(self.formats.values())

    def skip(self, reason: str, example: str = "", count: int = 1) -> None:
        self.skipped[reason] += count
        if example and len(self.examples.setdefault(reason, [])) < _EXAMPLES:
            self.examples[reason].append(masked(example))


def import_path(home: Home, path: Path, dry_run: bool = False, progress: Progress = lambda done, total: None) -> Report:
    """Add what `path` holds and the home lacks. Raises if nothing in it can be read."""
    report = Report()
    with contextlib.ExitStack() as cleanup:
        source = Source(home.root, cleanup)
        source.add(path)
        for reason, name in source.skipped:
            report.skip(reason, name)
        destination = None
        for format, thing, file in _contents(source.files, report, progress):
            # Opened late, so that a source with nothing in it leaves no trace.
            if destination is None:
                if not dry_run:
                    cleanup.enter_context(home.writer.lock(home.root / "imports"))
                destination = Destination(home, path, dry_run)
            if isinstance(thing, Skip):
                report.skip(thing.reason, count=thing.count)
            elif len(thing.text) > limits.TEXT_CHARS:
                report.skip(f"texts of over {limits.TEXT_CHARS:,} characters", file.name)
            else:
                destination.add(format, thing, file.modified or datetime.now())
        if destination is None:
            raise report.errors[0] if report.errors else _unknown(path, report)
        destination.flush()
    report.formats = dict(destination.added)
    report.duplicates, report.secrets_masked = destination.duplicates, destination.secrets_masked
    report.path = home.relative(destination.folder) if report.imported else None
    return report


def _unknown(path: Path, report: Report) -> SoulError:
    seen = f" (skipped: {', '.join(report.skipped)})" if report.skipped else ""
    return InvalidArgument(
        f"{path} holds nothing to import{seen}. Name a ChatGPT or Claude.ai export, a server-memory file, "
        "Claude Code transcripts or markdown notes."
    )


def _contents(files: list[File], report: Report, progress: Progress) -> Iterator[tuple[str, Item | Skip, File]]:
    total, done = sum(file.size for file in files), 0
    for file in files:
        try:
            with file.open() as stream:
                if layout.is_markdown(file.name):
                    limits.check(file.name, file.size, limits.NOTE_BYTES, "bytes")
                    yield from (("markdown", note, file) for note in markdown.notes(stream.read(), file.name))
                else:
                    for count, (format, thing) in enumerate(_json(stream, file.name, len(files) == 1, report)):
                        yield format, thing, file
                        if count % 256 == 0:
                            progress(done + stream.tell(), total)
        except SoulError as error:
            report.errors.append(error)
        except READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            report.errors.append(SoulMemoryError(f"Could not read {file.name}: {cause}. Check it, or export again."))
        done += file.size
        progress(done, total)


def _json(stream: IO[bytes], name: str, alone: bool, report: Report) -> Iterator[tuple[str, Item | Skip]]:
    """What one JSON file holds. Among other files, one in no known format is passed over, valid or not."""
    known, strange, broken = False, 0, []
    try:
        for record in records(stream, name):
            if isinstance(record, int):
                broken.append(record)
            elif found := recognise(record):
                known, (format, reader) = True, found
                yield from ((format, thing) for thing in reader(record))
            else:
                strange += 1
            if not known and strange + len(broken) > _STRANGE_RECORDS:
                break
        if broken and not known:
            raise InvalidArgument(f"{name} is not JSON (see line {broken[0]}), a zip or a .md note. Export it again.")
    except SoulError:
        if known or alone or "conversations" in name or name.endswith(".jsonl"):
            raise
    if not known:
        report.skip("files in no known format", name)
        return
    for number in broken:
        report.skip("lines that are not valid JSON", f"{name}:{number}")
    if strange:
        report.skip("records in no known format", name, strange)
