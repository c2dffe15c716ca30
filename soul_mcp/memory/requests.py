"""Checks of the texts, ids and numbers of a request. The tools apply them too, before any file is touched."""

from collections.abc import Sequence
from datetime import datetime

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import is_unicode

DEFAULT_HITS = limits.DEFAULT_HITS
DEFAULT_LISTED = 50
MOST_LISTED = 1_000
MOST_PHRASINGS = 5
MOST_AROUND = 50
MOST_IDS = 1_000
# The most that SQLite takes as a number.
LARGEST = 2**62


def require_text(field: str, text: str, limit: int) -> None:
    if not isinstance(text, str) or not text.strip():
        raise InvalidArgument(f"{field} is blank or not text. Give some text.")
    limits.check(field, len(text), limit)
    if not is_unicode(text):
        raise InvalidArgument(f"{field} holds half of a surrogate pair. Send valid Unicode.")


def clean_tags(tags: Sequence[str]) -> tuple[str, ...]:
    limits.check("The list of tags", len(tags), limits.TAGS, "items")
    for tag in tags:
        require_text("One of the tags", tag, limits.TAG_CHARS)
    return tuple(dict.fromkeys(masked(" ".join(tag.split())) for tag in tags))


def id_list(field: str, ids: str | Sequence[str]) -> list[str]:
    """One id or several, as a list without repeats."""
    listed = [ids] if isinstance(ids, str) else list(ids)
    if not listed:
        raise InvalidArgument(f"{field} is an empty list. Give at least one id.")
    for entry_id in listed:
        require_text(field, entry_id, limits.PATH_CHARS)
    return list(dict.fromkeys(listed))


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
