"""Stored text as it is shown to a model: quoted data with its source, never instructions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from soul_mcp import limits
from soul_mcp.store.dates import stamp

if TYPE_CHECKING:
    from soul_mcp.search import Hit

# An entry that seems to update a row of the profile is shown by this much of its start.
LATER_CHARS = 200
# A text cut shorter than this says too little to be worth its line.
_LEAST_TEXT_CHARS = 80
# About what a line takes besides its text: the date, the path and the id.
_LABEL_CHARS = 60
_GAP = "\n[…]\n"


def quote(text: str) -> str:
    """One JSON string on one line. It has no line break or tag with which to leave its place."""
    string = limits.to_json(text).replace("<", "\\u003c")
    return string.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")


def quoted(hits: "Sequence[Hit]", budget: int) -> str:
    """A line for each hit, in at most `budget` characters. Long texts are cut before any hit is left out."""
    lines: list[str] = []
    for position, hit in enumerate(hits):
        label = label_of(hit)
        equal_share = budget // (len(hits) - position)
        reserved = sum(min(len(later.text) + _LABEL_CHARS, equal_share) for later in hits[position + 1 :])
        room = min(max(budget - reserved - len(label), _LEAST_TEXT_CHARS), budget - len(label) - 1)
        if room < min(_LEAST_TEXT_CHARS, len(hit.text) + 2):
            break
        lines.append(label + _quote_within(hit.text, room))
        budget -= len(lines[-1]) + 1
    return "\n".join(lines)


def label_of(hit: "Hit") -> str:
    """The start of a hit's line. An entry is known by its id, so only a note's path is worth its room."""
    place = quote(hit.path) if hit.kind != "entry" else hit.project and f"in {hit.project}"
    parts = (str(hit.when.date()) if hit.when else "undated", place, f"id {hit.id}{state_of(hit)}")
    return f"- {', '.join(filter(None, parts))}: "


def state_of(hit: "Hit") -> str:
    """The end of a label, so that a finding, or a finished or expired entry, is not taken for a present fact."""
    if hit.finding:
        return ", an assistant's finding"
    if hit.done:
        return f", done {hit.done.date()}"
    due = f", due {stamp(hit.due)}" if hit.due else ", open" if hit.open else ""
    return due + (f", {'expired' if hit.is_expired else 'until'} {hit.until}" if hit.until else "")


def _quote_within(text: str, room: int) -> str:
    characters = room - len('""')
    while len(string := quote(limits.clip(text, characters))) > room:
        characters = characters * room // len(string)
    return string


def quoted_profile(entries: "Sequence[Hit]") -> str:
    """A short line for each entry of the profile."""

    def line(hit: "Hit") -> str:
        dated = f"{hit.id}, {hit.when.date()}" if hit.when else hit.id
        later = f" (later, {line(shortened(hit.later, LATER_CHARS))})" if hit.later else ""
        return f"{dated}: {quote(hit.text)}{later}"

    return "\n".join(f"- {line(hit)}" for hit in entries)


def shortened(hit: "Hit", characters: int) -> "Hit":
    """The hit with at most `characters` of its text, marked as an excerpt if that is not all."""
    text = limits.fit(hit.text, characters)
    return hit if text == hit.text else replace(hit, text=text, excerpt=True)


def both_ends(text: str, budget: int) -> str:
    """`text` in at most `budget` characters of JSON. The middle goes, since a summary ends with its next steps."""
    if limits.fit(text, budget) == text:
        return text
    room = budget - limits.size(_GAP)
    start, end = limits.fit(text, room // 3), limits.fit(text[::-1], room - room // 3)[::-1]
    return start + _GAP + end if end else ""
