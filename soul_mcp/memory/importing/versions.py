"""Matching the sections of an edited document with the entries that an earlier import made of it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from soul_mcp.store.entries import Entry
from soul_mcp.store.erased import plain_words
from soul_mcp.store.secrets import masked

_MOST_SECTIONS_PER_LINE = 20


@dataclass
class Match:
    """What one new section means for the earlier entries."""

    replaces: list[Entry] = field(default_factory=list)
    # True if an earlier entry, which is still right, holds this section among others.
    is_held: bool = False


def match_sections(sections: list[Entry], earlier: list[Entry], whole_text: str) -> list[Match]:
    """A match for each section that is new or changed. `earlier` are the entries that no section equals any more.

    An entry is replaced by the section that has most of its lines, or else its date or its heading. One that matches
    no section stays, as nothing is removed because the source no longer has it.
    """
    matches = [Match() for _ in sections]
    if not earlier:
        return matches
    source = _Lines(whole_text)
    section_lines = [_Lines(section.text) for section in sections]
    numbers_by_line = defaultdict(list)
    number_by_heading: dict[object, int] = {}
    for number, section in enumerate(sections):
        for line in section_lines[number].lines:
            numbers_by_line[line].append(number)
        number_by_heading |= dict.fromkeys(_headings(section), number)
    if len(earlier) > 1:
        # A template's line tells no section from another, and comparing by it would take quadratic time.
        for numbers in numbers_by_line.values():
            if len(numbers) > _MOST_SECTIONS_PER_LINE:
                numbers.clear()
    for entry in earlier:
        lines = _Lines(masked(entry.text))
        shared = Counter(number for line in lines.lines for number in numbers_by_line.get(line, ()))
        best, count = shared.most_common(1)[0] if shared else (0, 0)
        held = [number for number in shared if lines.hold(section_lines[number])]
        if held and source.hold(lines):
            # The text is as it was, and is only cut into sections differently.
            for number in held:
                matches[number].is_held = True
        elif count and (2 * count >= len(lines.lines) or held):
            matches[best].replaces.append(entry)
        elif same := [number_by_heading[heading] for heading in _headings(entry) if heading in number_by_heading]:
            matches[same[0]].replaces.append(entry)
    return matches


def lines_not_in(text: str, others: list[Entry]) -> str:
    """The lines of `text` that none of these entries has."""
    known = {line for other in others for line in _Lines(masked(other.text)).lines}
    return "\n".join(line for line in text.split("\n") if (words := plain_words(line)) and words not in known)


def _headings(entry: Entry) -> list[object]:
    first_line = entry.text.partition("\n")[0]
    return [first_line] if first_line.startswith("#") else [entry.when]


class _Lines:
    def __init__(self, text: str) -> None:
        self.lines = set(filter(None, map(plain_words, text.split("\n"))))
        self._joined = "\n".join(self.lines)

    def hold(self, other: "_Lines") -> bool:
        """A section's title is only a part of its heading's line, so one line may be held as a part."""
        missing = other.lines - self.lines
        return len(missing) <= 1 and all(line in self._joined for line in missing)
