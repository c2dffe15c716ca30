"""Batches that were given out for review and are not applied yet. Their files hold ids and hashes, and no text."""

import contextlib
import re
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from soul_mcp.search import Hit
from soul_mcp.store.entries import new_id, stable_id
from soul_mcp.store.state import Document
from soul_mcp.store.writer import Writer

_KEPT_SECONDS = 2 * 24 * 3600
_BATCH_ID = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True)
class OpenBatch:
    """`turns` and `memories` map the id of each one that was shown to its `fingerprint`.

    `applying` is set just before the entries are written. If it is found set, a process died at that point.
    """

    id: str
    source: str
    project: str
    turns: dict[str, str]
    memories: dict[str, str]
    covered: list[str]
    only_recorded: bool
    applying: bool = False


def fingerprint(hit: Hit) -> str:
    return stable_id(hit.text)


class OpenBatches:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._folder = writer.root / ".state" / "learning" / "open"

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
            self._file(batch_id).unlink()

    def _file(self, batch_id: str) -> Path:
        return self._folder / f"{batch_id}.json"

    def _remove_abandoned(self) -> None:
        for file in self._folder.glob("*.json"):
            with contextlib.suppress(OSError):
                if time.time() - file.stat().st_mtime > _KEPT_SECONDS:
                    file.unlink()
