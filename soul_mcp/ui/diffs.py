"""The lines and words that differ between two texts, and the highlighted pieces of a text."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from diff_match_patch import diff_match_patch

from soul_mcp import limits
from soul_mcp.wording import counted

COMPARED_CHARS = 2 * limits.MIB
# When this time is up, what is still unmatched is shown as removed and added.
_SECONDS = 1.0
_CONTEXT_LINES = 2
# One change shows this many removed lines and as many added ones, so the old text never crowds out the new.
_LINES_PER_SIDE = 60
_SHOWN_LINES = 300
_PIECE_CHARS = 1_000
# A run of letters, or any other single character. Chinese and Japanese are compared by the character.
_WORD = re.compile(r"[^\W\u2e80-\U0010ffff]+|\S")

Kind = Literal["same", "removed", "added", "gap"]


@dataclass(frozen=True)
class Piece:
    text: str
    marked: bool


@dataclass(frozen=True)
class Line:
    """The marked pieces are the words that changed. A gap stands for lines that are not shown."""

    kind: Kind
    pieces: list[Piece]


@dataclass(frozen=True)
class Difference:
    """`added` and `removed` count every line, also those that are not shown."""

    lines: list[Line]
    added: int
    removed: int


@dataclass(frozen=True)
class _Change:
    """The positions in the old sequence that gave way to those in the new one."""

    old: range
    new: range


def pieces(text: str, spans: Iterable[range]) -> list[Piece]:
    """Spans that overlap, or have only spaces between them, become one marked piece."""
    joined: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and not text[joined[-1].stop : span.start].strip(" "):
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    found, end = [], 0
    for span in joined:
        found += [Piece(text[end : span.start], marked=False), Piece(text[span.start : span.stop], marked=True)]
        end = span.stop
    found.append(Piece(text[end:], marked=False))
    return [piece for piece in found if piece.text]


def difference(before: str, after: str) -> Difference | None:
    """None if a text is too long to compare."""
    if max(len(before), len(after)) > COMPARED_CHARS:
        return None
    deadline = time.time() + _SECONDS
    old, new = before.splitlines(), after.splitlines()
    changes = list(_changes(old, new, deadline))
    lines: list[Line] = []
    shown_until = 0
    for number, change in enumerate(changes):
        if len(lines) > _SHOWN_LINES:
            lines.append(_gap(counted(len(changes) - number, "more change")))
            break
        start = max(change.old.start - _CONTEXT_LINES, shown_until)
        if lines and start > shown_until:
            lines.append(_gap(""))
        next_change = changes[number + 1].old.start if number + 1 < len(changes) else len(old)
        shown_until = min(change.old.stop + _CONTEXT_LINES, next_change)
        lines += _unchanged(old[start : change.old.start])
        lines += _changed([old[at] for at in change.old], [new[at] for at in change.new], deadline)
        lines += _unchanged(old[change.old.stop : shown_until])
    added = sum(len(change.new) for change in changes)
    removed = sum(len(change.old) for change in changes)
    return Difference(lines, added, removed)


def _changes(old: Sequence[str], new: Sequence[str], deadline: float) -> Iterator[_Change]:
    old_start = new_start = 0
    for old_at, new_at in [*_matches(old, new, deadline), (len(old), len(new))]:
        if old_at > old_start or new_at > new_start:
            yield _Change(range(old_start, old_at), range(new_start, new_at))
        old_start, new_start = old_at + 1, new_at + 1


def _matches(old: Sequence[str], new: Sequence[str], deadline: float) -> Iterator[tuple[int, int]]:
    """The position on each side of every item that stayed."""
    # The library compares characters, so each item becomes one. An item that only one side has cannot match, and
    # leaving those out makes most edits quick to compare.
    in_new = set(new)
    on_both_sides = dict.fromkeys(item for item in old if item in in_new)
    characters = {item: chr(number) for number, item in enumerate(on_both_sides)}
    old_positions = [at for at, item in enumerate(old) if item in characters]
    new_positions = [at for at, item in enumerate(new) if item in characters]
    old_text = "".join(characters[old[at]] for at in old_positions)
    new_text = "".join(characters[new[at]] for at in new_positions)

    library = diff_match_patch()
    # This turns off a shortcut that ignores the deadline.
    library.Diff_Timeout = 0
    old_left, new_left = iter(old_positions), iter(new_positions)
    for operation, run in library.diff_main(old_text, new_text, checklines=False, deadline=deadline):
        for _ in run:
            if operation == library.DIFF_EQUAL:
                yield next(old_left), next(new_left)
            else:
                next(old_left if operation == library.DIFF_DELETE else new_left)


def _unchanged(texts: list[str]) -> list[Line]:
    return [Line("same", [_shortened(Piece(text, marked=False))]) for text in texts]


def _changed(removed: list[str], added: list[str], deadline: float) -> list[Line]:
    old_words, new_words = _words(removed[:_LINES_PER_SIDE]), _words(added[:_LINES_PER_SIDE])
    changes = list(_changes([word.text for word in old_words], [word.text for word in new_words], deadline))
    old_changed = [old_words[at] for change in changes for at in change.old]
    new_changed = [new_words[at] for change in changes for at in change.new]
    if len(old_changed) == len(old_words):
        # Nothing stayed, so marks would say no more than the lines' colour does.
        old_changed = new_changed = []
    return [*_side("removed", removed, old_changed), *_side("added", added, new_changed)]


@dataclass(frozen=True)
class _Word:
    text: str
    line: int
    span: range


def _words(lines: list[str]) -> list[_Word]:
    return [
        _Word(match[0], number, range(*match.span()))
        for number, line in enumerate(lines)
        for match in _WORD.finditer(line)
    ]


def _side(kind: Kind, texts: list[str], changed: list[_Word]) -> list[Line]:
    spans: list[list[range]] = [[] for _ in texts[:_LINES_PER_SIDE]]
    for word in changed:
        spans[word.line].append(word.span)
    lines = [Line(kind, list(map(_shortened, pieces(texts[at], marked)))) for at, marked in enumerate(spans)]
    if len(texts) > _LINES_PER_SIDE:
        lines.append(_gap(f"{counted(len(texts) - _LINES_PER_SIDE, 'more line')} {kind}"))
    return lines


def _shortened(piece: Piece) -> Piece:
    """A long piece loses its middle, so that a change at the end of a long line is still seen."""
    if len(piece.text) <= _PIECE_CHARS:
        return piece
    half = _PIECE_CHARS // 2
    return Piece(f"{piece.text[:half]} … {piece.text[-half:]}", piece.marked)


def _gap(text: str) -> Line:
    return Line("gap", [Piece(text, marked=False)])
