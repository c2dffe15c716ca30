"""What learning keeps in .state/: open batches, failures and calls. The files hold ids and numbers, and no text."""

import contextlib
import re
import time
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from pathlib import Path

from soul_mcp import limits
from soul_mcp.providers.base import Usage
from soul_mcp.search import Hit
from soul_mcp.store import disk
from soul_mcp.store.dates import day_of, parse_time
from soul_mcp.store.entries import new_id, stable_id
from soul_mcp.store.state import Counts, DailyCap, Document, Log
from soul_mcp.store.writer import Writer

FOLDER = ".state/learning"
_MOST_FAILED_IDS = 20_000
_KEPT_SECONDS = 2 * 24 * 3600
_BATCH_ID = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True)
class OpenBatch:
    """`turns` and `memories` map the id of each one that was shown to its `fingerprint`.

    `applying` is set just before the entries are written. If it is found set, a process died at that point.
    `done` names the to-dos that are to be closed after that.
    """

    id: str
    source: str
    project: str
    turns: dict[str, str]
    memories: dict[str, str]
    covered: list[str]
    only_recorded: bool
    applying: bool = False
    done: list[str] = field(default_factory=list)


def fingerprint(hit: Hit) -> str:
    return stable_id(hit.text)


class OpenBatches:
    """The batches that were given out for review and are not applied yet."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._folder = writer.root / FOLDER / "open"

    def open(self, batch: OpenBatch) -> str:
        """Give the batch an id and store it. The same review made twice has the same id."""
        for other in self.all():
            if replace(other, id=batch.id) == batch:
                return other.id
        batch = replace(batch, id=new_id())
        self.store(batch)
        self._remove_abandoned()
        return batch.id

    def get(self, batch_id: str) -> OpenBatch | None:
        if not _BATCH_ID.fullmatch(batch_id):
            return None
        try:
            return OpenBatch(**Document(self._writer, self._file(batch_id)).read_or_empty())
        except TypeError:
            return None

    def all(self) -> list[OpenBatch]:
        return [batch for file in self._folder.glob("*.json") if (batch := self.get(file.stem))]

    def store(self, batch: OpenBatch) -> None:
        Document(self._writer, self._file(batch.id)).write(asdict(batch))

    def remove(self, batch_id: str) -> None:
        with contextlib.suppress(OSError):
            disk.delete(self._file(batch_id))

    def _file(self, batch_id: str) -> Path:
        return self._folder / f"{batch_id}.json"

    def _remove_abandoned(self) -> None:
        for file in self._folder.glob("*.json"):
            with contextlib.suppress(OSError):
                if time.time() - file.stat().st_mtime > _KEPT_SECONDS:
                    disk.delete(file)


@dataclass(frozen=True)
class Spending:
    """Learning's calls and tokens, as far back as the log goes. `cap_used` of today's `cap` counts the flow's too."""

    calls: int
    usage: Usage
    calls_today: int
    usage_today: Usage
    cap_used: int
    cap: int


class CallLog:
    """The calls that learning made to the provider's model, and the turns and groups on which they came to nothing.

    A call has `failed` if it stored nothing, whatever the cause. It was also `refused` if the cause was the reply.
    """

    def __init__(self, writer: Writer, cap: DailyCap) -> None:
        folder, self._cap = writer.root / FOLDER, cap
        self._log = Log(folder / "calls.jsonl", limits.MIB // 4, writer.read_only)
        self.failed = Counts(Document(writer, folder / "failed.json"), _MOST_FAILED_IDS)
        self.refused = Counts(Document(writer, folder / "refused.json"), _MOST_FAILED_IDS)

    def add(self, batch: str, usage: Usage, error_code: str | None) -> None:
        self._log.add(batch=batch, error_code=error_code, **asdict(usage))

    def usage_by_batch(self) -> dict[str, Usage]:
        return {str(row.get("batch")): Usage.from_row(row) for row in self._log.rows()}

    def spending(self) -> Spending:
        calls = self._log.rows()
        today = [row for row in calls if (when := parse_time(row.get("when"))) and day_of(when) == date.today()]
        usage, usage_today = (Usage.total(map(Usage.from_row, some)) for some in (calls, today))
        return Spending(len(calls), usage, len(today), usage_today, self._cap.used(), self._cap.calls)
