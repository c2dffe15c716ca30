"""The bounds of a request to the memory. The tools check a call with these before any file is touched."""

from collections.abc import Sequence
from datetime import datetime

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.memory.checks import require_text

DEFAULT_HITS = limits.DEFAULT_HITS
DEFAULT_LISTED = 50
MOST_LISTED = 1_000
MOST_PHRASINGS = 5
MOST_AROUND = 50
MOST_IDS = 1_000
# The most that SQLite takes as a number.
LARGEST = 2**62


def check_count(field: str, count: int, least: int = 1, most: int = LARGEST) -> None:
    if isinstance(count, bool) or not isinstance(count, int) or not least <= count <= most:
        bounds = f"of {least} or more" if most == LARGEST else f"from {least} to {most:,}"
        raise InvalidArgument(f"{field} is {str(count)[:40]}. Give a whole number {bounds}.")


def check_period(since: datetime | None, until: datetime | None) -> None:
    if since and until and since > until:
        raise InvalidArgument("`since` is later than `until`, so nothing can match. Swap them.")


def check_phrasings(field: str, phrasings: Sequence[str]) -> None:
    if len(phrasings) > MOST_PHRASINGS:
        raise InvalidArgument(f"{field} has {len(phrasings):,} phrasings. Give at most {MOST_PHRASINGS}.")
    for phrasing in phrasings:
        require_text(field, phrasing, limits.QUERY_CHARS)
