"""The number of model calls that background jobs may make in a day. All jobs and projects of a home share it."""

from datetime import UTC, datetime

from soul_mcp.exceptions import NotAllowed
from soul_mcp.store.state import Document, Json

_LARGEST_NUMBER = 1e12


class DailyCap:
    def __init__(self, document: Document, calls: int) -> None:
        self._document = document
        self.calls = calls

    def used(self) -> int:
        return _used_today(self._document.read())

    def require_calls_left(self) -> None:
        if self.used() >= self.calls:
            raise self.spent_error()

    def reserve(self, wanted: int) -> int:
        """Count up to `wanted` calls before they are made, and say how many. Raises NotAllowed if none is left."""
        granted = 0

        def count(stored: Json) -> Json:
            nonlocal granted
            used = _used_today(stored)
            granted = min(wanted, self.calls - used)
            if granted <= 0:
                raise self.spent_error()
            return {"day": _today(), "calls": used + granted}

        self._document.update(count)
        return granted

    def spent_error(self) -> NotAllowed:
        return NotAllowed(
            f"Today's {self.calls} background calls are spent (SOUL_FLOW_DAILY_CALLS). "
            "The count starts again at midnight UTC; `inquiry` still works."
        )


def stored_number(stored: Json, key: str) -> float:
    """A number from a file that anyone may have edited. Anything else counts as zero."""
    value = stored.get(key)
    return value if isinstance(value, int | float) and 0 <= value < _LARGEST_NUMBER else 0


def _used_today(stored: Json) -> int:
    return int(stored_number(stored, "calls")) if stored.get("day") == _today() else 0


def _today() -> str:
    # The day is in UTC, so that processes in different time zones share it.
    return datetime.now(UTC).date().isoformat()
