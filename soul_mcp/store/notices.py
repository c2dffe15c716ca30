"""What we repaired by ourselves, kept until the next wake has told of it. A notice holds ids, and no stored text."""

from pathlib import Path
from typing import NamedTuple

from soul_mcp.store.log import Log

_LOG_BYTES = 16 * 1024
_MOST_NAMED = 10
_MOST_NOTICES = 5


class Notice(NamedTuple):
    code: str
    path: str
    message: str


def named(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


class Notices:
    def __init__(self, root: Path, read_only: bool) -> None:
        self._read_only = read_only
        self._log = Log(root / ".state" / "notices.jsonl", _LOG_BYTES, read_only)

    def add(self, code: str, path: str, message: str) -> None:
        self._log.add(code=code, path=path, message=message)

    def read(self, clear: bool) -> list[Notice]:
        rows = self._log.rows()
        if rows and clear and not self._read_only:
            self._log.clear()
        notices = dict.fromkeys(Notice(*(str(row.get(name)) for name in Notice._fields)) for row in rows)
        return list(notices)[-_MOST_NOTICES:]
