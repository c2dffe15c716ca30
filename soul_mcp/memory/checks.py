"""Checks of the texts, tags and ids that callers give."""

from collections.abc import Sequence

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import is_unicode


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
