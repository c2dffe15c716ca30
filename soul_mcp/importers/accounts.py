"""Whose records an export holds. A team's export is imported for one person, whom the caller names."""

import contextlib
import unicodedata
from collections import Counter

from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.importers.base import Record, string
from soul_mcp.importers.formats import reader_of
from soul_mcp.importers.formats.claude import ClaudeProjects
from soul_mcp.importers.records import records
from soul_mcp.importers.sources import READ_ERRORS, File
from soul_mcp.store.secrets import masked

_MOST_NAMED = 20


def comparable(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


class Accounts:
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
            self._people[comparable(record_id)] = string(record.get("email_address")), self.names[record_id]
            return "email_address" in record
        if reader is ClaudeProjects:
            self.names[record_id] = string(record.get("name"))
        if account := comparable(reader.account(record, file)):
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
        matching = [account for account in accounts if comparable(wanted) in map(comparable, self._labels(account))]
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
