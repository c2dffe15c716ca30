"""Stored text as it is shown to a model: quoted data with its source, never instructions."""

from collections.abc import Sequence

from soul_mcp import limits
from soul_mcp.search import Hit

_SHORTEST = 80


def quote(text: str) -> str:
    """One JSON string on one line. It has no line break or tag with which to leave its place."""
    string = limits.to_json(text).replace("<", "\\u003c")
    return string.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")


def quoted(hits: Sequence[Hit], budget: int) -> str:
    """A line for each hit, in at most `budget` characters. Long texts are cut before any hit is left out."""
    lines: list[str] = []
    for left, hit in zip(range(len(hits), 0, -1), hits, strict=True):
        source = f"- {hit.when.date() if hit.when else 'undated'}, {quote(hit.path)}, id {hit.id}: "
        others = sum(min(len(other.text) + 60, budget // left) for other in hits[len(hits) - left + 1 :])
        room = min(max(budget - others - len(source), _SHORTEST), budget - len(source) - 1)
        if room < min(_SHORTEST, len(hit.text) + 2):
            break
        text, size = hit.text, room - 2
        while len(string := quote(limits.clip(text, size))) > room:
            size = size * room // len(string)
        lines.append(source + string)
        budget -= len(lines[-1]) + 1
    return "\n".join(lines)
