"""Reading the files of a source. A team's export is read for one person, whom the caller names."""

import contextlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from soul_mcp.exceptions import InvalidArgument, SoulError, SoulMemoryError
from soul_mcp.importers.base import Content, Reader, Record, Report, Skip, Workplace, string
from soul_mcp.importers.formats import markdown, reader_of
from soul_mcp.importers.formats.claude import ClaudeProjects
from soul_mcp.importers.records import records
from soul_mcp.importers.sources import READ_ERRORS, File
from soul_mcp.store.secrets import masked

# Told the bytes read and the bytes in all.
Progress = Callable[[int, int], None]

# A file that starts with this many records of no known format is not read further.
_MOST_STRANGE_RECORDS = 1000
_RECORDS_PER_PROGRESS = 64
_MOST_NAMED = 20


class Found(NamedTuple):
    file: File
    format: str
    workplace: Workplace | None
    content: Content


class Reading:
    """Reads the files one by one. A file's fault goes into the report, and costs no other file."""

    def __init__(self, files: list[File], account: str | None, report: Report, progress: Progress) -> None:
        self._files, self._report, self._progress = files, report, progress
        self._accounts = _Accounts(files)
        self._account = self._accounts.choose(account)
        self._total_bytes, self._done_bytes = sum(file.size for file in files), 0
        self._notes = markdown.Notes(files, report.notices)

    def contents(self) -> Iterator[Found]:
        for file in self._files:
            kinds = set()
            for found in self._contents_of(file):
                kinds.add(type(found.content))
                yield found
            if kinds == {Skip} and not file.is_note:
                self._report.skip("files in which no message was found", file.name)
            self._done_bytes += file.size
            self._progress(self._done_bytes, self._total_bytes)

    def _contents_of(self, file: File) -> Iterator[Found]:
        readers: dict[type[Reader], Reader] = {}
        try:
            if file.is_note:
                yield Found(file, markdown.FORMAT, markdown.workplace_of_note(file), self._notes.read(file))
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
            yield from (Found(file, reader.format, reader.workplace, content) for content in reader.finish())

    def _json(self, file: File, stream: IO[bytes], readers: dict[type[Reader], Reader]) -> Iterator[Found]:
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
                    is_ours = not self._account or _comparable(kind.account(record, file)) in ("", self._account)
                    for content in reader.read(record) if is_ours else [Skip("records of other accounts")]:
                        yield Found(file, reader.format, reader.workplace, content)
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


def _comparable(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


class _Accounts:
    """Reads the files that can tell before anything is imported. Their faults are reported when they are read again."""

    def __init__(self, files: list[File]) -> None:
        # People and projects by their ids.
        self.names: dict[str, str] = {}
        # Each person's address and name, by the comparable form of their id.
        self._people: dict[str, tuple[str, str]] = {}
        # For each format, how many records each account has.
        self._records: dict[str, Counter[str]] = {}
        for file in files:
            if not file.is_note:
                with contextlib.suppress(SoulError, *READ_ERRORS), file.open() as stream:
                    for record in records(stream, file.name):
                        if isinstance(record, int) or not self._note(record, file):
                            break

    def _note(self, record: Record, file: File) -> bool:
        """False if the rest of the file can tell nothing."""
        reader, record_id = reader_of(record), string(record.get("uuid"))
        if reader is None:
            self.names[record_id] = string(record.get("full_name"))
            self._people[_comparable(record_id)] = string(record.get("email_address")), self.names[record_id]
            return "email_address" in record
        if reader is ClaudeProjects:
            self.names[record_id] = string(record.get("name"))
        if account := _comparable(reader.account(record, file)):
            self._records.setdefault(reader.format, Counter())[account] += 1
        return reader.has_accounts

    def choose(self, wanted: str | None) -> str | None:
        """The id of the account that `wanted` names by its id, address or name. None stands for all of them."""
        accounts = sum(self._records.values(), Counter[str]())
        if wanted is None:
            if any(len(counts) > 1 for counts in self._records.values()):
                raise InvalidArgument(
                    f"This export is of {len(accounts)} accounts. Name yours with --account: {self._listed(accounts)}."
                )
            return None
        matching = [account for account in accounts if _comparable(wanted) in map(_comparable, self._labels(account))]
        if len(matching) != 1:
            advice = f"Give one of: {self._listed(accounts)}" if accounts else "The export names none; leave it out"
            raise InvalidArgument(f"--account {masked(wanted)[:100]!r} names no single account. {advice}.")
        return matching[0]

    def _labels(self, account: str) -> list[str]:
        """The address comes first, if it is known."""
        return [label for label in (*self._people.get(account, ()), account) if label]

    def _listed(self, accounts: Counter[str]) -> str:
        listed = [self._labels(account)[0] for account, _ in accounts.most_common(_MOST_NAMED)]
        return masked(", ".join(listed)) + (" and others" if len(accounts) > _MOST_NAMED else "")
