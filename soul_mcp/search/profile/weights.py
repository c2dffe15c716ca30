"""How much an entry matters whatever the prompt is. The index stores this weight, and the profile reads by it."""

from typing import Any

from soul_mcp.search.text import cues
from soul_mcp.store import layout
from soul_mcp.store.entries import Entry

NONE, RULE, MARKED = 0, 100, 200


def is_judged(entry: Entry, path: str) -> bool:
    """Whether the entry's weight is left to us. Imports and the turns of conversations never are."""
    return entry.always is None and not entry.origin and layout.is_memory(path)


def of_entry(entry: Entry, path: str) -> int:
    if entry.always:
        return MARKED
    return _of_text(entry.text) if is_judged(entry, path) else NONE


def with_meaning(text: str, vector: Any, model_family: str) -> int:
    """The weight of a judged entry, once its vector is known."""
    return _of_text(text)


def _of_text(text: str) -> int:
    return RULE if cues.traits(text, True, "", "") & cues.RULE else NONE
