"""Which turns have been reviewed. Each applied batch leaves one small file, which holds ids and no text.

A batch of recorded turns is noted in .state/, and expires as they do. Any other batch is noted in .reviewed/, which
travels with the home, so that a second clone does not pay to review the same imports.
"""

import time
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from soul_mcp.store import disk
from soul_mcp.store.state import Document
from soul_mcp.store.writer import Writer


@dataclass(frozen=True)
class Receipt:
    """What is kept of an applied batch. `reviewed` names its turns or groups.

    `facts` are the entries that it added, and `done` the to-dos that it closed.
    """

    batch: str
    source: str
    project: str
    when: str
    via: str
    reviewed: list[str]
    facts: list[str]
    done: list[str]


class Reviewed:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.expiring_folder = writer.root / ".state" / "learning" / "reviewed"
        self._lasting_folder = writer.root / ".reviewed"
        # A receipt never changes, so each is read once.
        self._receipts: dict[Path, Receipt] = {}
        self._listings: dict[Path, tuple[disk.Signature | None, list[tuple[float, str]]]] = {}

    def add(self, receipt: Receipt, expires: bool) -> None:
        folder = self.expiring_folder if expires else self._lasting_folder
        Document(self._writer, folder / f"{receipt.source}-{receipt.batch}.json").write(asdict(receipt))

    def has(self, source: str, batch: str) -> bool:
        name = f"{source}-{batch}.json"
        return (self.expiring_folder / name).exists() or (self._lasting_folder / name).exists()

    def ids(self, source: str, since: datetime | None = None) -> set[str]:
        """With `since`, turns that were said before then may be missing, which spares reading years of receipts."""
        return {reviewed for receipt in self.receipts(source, since) for reviewed in receipt.reviewed}

    def receipts(self, source: str = "*", since: datetime | None = None) -> list[Receipt]:
        oldest = since.timestamp() if since else 0
        files = [
            folder / name
            for folder in (self.expiring_folder, self._lasting_folder)
            for written, name in self._listing(folder)
            if written > oldest and source in ("*", name.partition("-")[0])
        ]
        return [receipt for file in files if (receipt := self._read(file))]

    def _listing(self, folder: Path) -> list[tuple[float, str]]:
        """Each receipt with the time of its file. Years leave thousands, so a folder is listed only once it changes."""
        now, signature = time.time_ns(), disk.signature_of(folder)
        if folder not in self._listings or self._listings[folder][0] != signature:
            names = (name for name in disk.names_in(folder) if name.endswith(".json"))
            found = [(disk.modified_ns_in(disk.signature_of(f"{folder}/{name}")) / 1e9, name) for name in names]
            self._listings[folder] = (signature if disk.is_past_clock_tick(signature, now) else None, found)
        return self._listings[folder][1]

    def _read(self, file: Path) -> Receipt | None:
        """None for a damaged file, whose turns then come up for review again."""
        if file not in self._receipts:
            stored = Document(self._writer, file).read_or_empty()
            try:
                texts = [str(stored[name]) for name in ("batch", "source", "project", "when", "via")]
                reviewed, facts = (list(map(str, stored[name])) for name in ("reviewed", "facts"))
                done = list(map(str, stored.get("done", ())))
            except (KeyError, TypeError):
                return None
            batch, source, project, when, via = texts
            self._receipts[file] = Receipt(batch, source, project, when, via, reviewed, facts, done)
        return self._receipts[file]
