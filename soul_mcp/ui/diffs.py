"""The lines that differ between two texts, at a bounded cost."""

from dataclasses import dataclass
from difflib import SequenceMatcher

_AROUND = 2
_SHOWN_LINES = 200
_LINE_CHARS = 4_000
# Matching lines can take cubic time. A longer changed stretch is shown as removed, then added.
_MATCHED_LINES = 400


@dataclass(frozen=True)
class Difference:
    """Each line is its kind (same, del, ins or gap) and its text. `more` lines are not shown."""

    lines: list[tuple[str, str]]
    added: int
    removed: int
    more: int


def difference(before: str, after: str) -> Difference:
    old, new = before.splitlines(), after.splitlines()
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
    lines = [("same", line) for line in old[max(head - _AROUND, 0) : head]]
    if max(len(gone), len(come)) > _MATCHED_LINES:
        lines += _changed(gone, come)
    else:
        for kind, start, end, begin, stop in SequenceMatcher(None, gone, come).get_opcodes():
            if kind != "equal":
                lines += _changed(gone[start:end], come[begin:stop])
                continue
            same = [("same", line) for line in gone[start:end]]
            lines += same if len(same) <= 2 * _AROUND + 1 else [*same[:_AROUND], ("gap", ""), *same[-_AROUND:]]
    lines += [("same", line) for line in old[len(old) - tail :][:_AROUND]]
    kinds = [kind for kind, _ in lines]
    shown = [(kind, line[:_LINE_CHARS] + "…" * (len(line) > _LINE_CHARS)) for kind, line in lines[:_SHOWN_LINES]]
    return Difference(shown, kinds.count("ins"), kinds.count("del"), len(lines) - len(shown))


def _common(old: list[str], new: list[str]) -> int:
    unequal = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(unequal, min(len(old), len(new)))


def _changed(gone: list[str], come: list[str]) -> list[tuple[str, str]]:
    return [*(("del", line) for line in gone), *(("ins", line) for line in come)]
