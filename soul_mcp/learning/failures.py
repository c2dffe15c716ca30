"""The turns and groups on which the provider's model has failed. The file holds ids and counts, and no text."""

from typing import Literal

from soul_mcp.jobs.cap import stored_number
from soul_mcp.store.state import Document
from soul_mcp.store.writer import Writer

# A call has "failed" if it stored nothing, whatever the cause. It was also "refused" if the cause was the reply.
Kind = Literal["failed", "refused"]

_TRIES = 2
_MOST_IDS = 20_000


class Failures:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def add(self, kind: Kind, ids: list[str]) -> None:
        """Count one more time for each id. Only the process that holds the job's lock calls this."""
        document = self._document(kind)
        stored = document.read_or_empty()
        raised = {one: stored_number(stored, one) + 1 for one in ids}
        others = [(one, times) for one, times in stored.items() if one not in raised]
        document.write(dict([*others, *raised.items()][-_MOST_IDS:]))

    def repeated(self, kind: Kind) -> set[str]:
        """The ids on which that has happened more than once."""
        stored = self._document(kind).read_or_empty()
        return {one for one in stored if stored_number(stored, one) >= _TRIES}

    def _document(self, kind: Kind) -> Document:
        return Document(self._writer, self._writer.root / ".state" / "learning" / f"{kind}.json")
