"""The context, as a function of the files alone: the same files give the same bytes."""

import contextlib
from dataclasses import dataclass, replace
from datetime import date

from soul_mcp import limits
from soul_mcp.context.catalogues import knowledge, skills, unreadable
from soul_mcp.context.pieces import fenced, read_start, shares
from soul_mcp.context.pins import list_pins, read_pin
from soul_mcp.exceptions import SoulError
from soul_mcp.limits import size
from soul_mcp.search import Problem
from soul_mcp.store import layout, privacy
from soul_mcp.store.home import Home, companions

# The most of the budget for the identity and Pad, for all parts together, and for one catalogue. The rest is for
# problems and for what `wake` adds.
_SELF_SHARE = 0.8
_TOTAL_SHARE = 0.68
_CATALOGUE_SHARE = 0.2
# Less than this of a pin says too little to be worth its heading.
_LEAST_PIN_CHARS = 400
# However much is pinned, a catalogue keeps about this much, to say that there is more.
_LEAST_CATALOGUE_CHARS = 600
_HEADING_CHARS = 40
_UNWRITTEN = ("", layout.STARTERS[layout.IDENTITY].strip())

_TITLES = {
    "identity": "Identity",
    "persona": "Identity",
    "user": "The user",
    "pad": "Pad",
    "pin": "Pinned for reference",
    "knowledge": "Knowledge",
    "skills": "Skills",
}


@dataclass(frozen=True)
class Part:
    """`kind` is one of the keys of `_TITLES`. `text` is what is carried of `path`."""

    kind: str
    path: str
    text: str
    cut: bool = False

    @property
    def markdown(self) -> str:
        body = fenced(self.text) if self.kind == "pin" else self.text or "(empty)"
        note = "\n\n[Cut to fit. The file has the rest.]" if self.cut and self.kind not in _CATALOGUES else ""
        return f"# {_TITLES[self.kind]} ({self.path})\n\n{body}{note}\n"

    @property
    def size(self) -> int:
        """Characters of the context that it takes."""
        return len(self.markdown)


_CATALOGUES = {"knowledge": knowledge, "skills": skills}


@dataclass(frozen=True)
class Composition:
    parts: list[Part]
    problems: list[Problem]
    # None if the Pad is empty. It is not part of `text`.
    pad_written: date | None = None

    @property
    def has_identity(self) -> bool:
        return any(part.kind in ("identity", "persona") for part in self.parts)

    @property
    def text(self) -> str:
        return "\n".join(part.markdown for part in self.parts)

    @property
    def whole_paths(self) -> set[str]:
        """The files that it carries uncut."""
        return {part.path for part in self.parts if not part.cut}


def compose(home: Home, budget: int = limits.BODY_CHARS, catalogues: bool = True) -> Composition:
    """The context of a result of `budget` characters. Writes nothing, and a faulty file is only a problem."""
    problems: list[Problem] = []
    paths = {"identity": layout.IDENTITY, **companions(home.root), **self_paths(home)}
    own = [_read_part(home, kind, path, budget, problems) for kind, path in paths.items()]
    own = [part for part in own if part.kind != "identity" or part.text.strip() not in _UNWRITTEN]
    pad_written = None
    if any(part.kind == "pad" and part.text.strip() for part in own):
        with contextlib.suppress(OSError):
            pad_written = date.fromtimestamp((home.root / paths["pad"]).stat().st_mtime)
    own = _fit_all(own, int(budget * _SELF_SHARE), problems)
    room = int(budget * _TOTAL_SHARE) - sum(map(_cost, own))

    pins: list[Part] = []
    for pin in list_pins(home):
        if isinstance(pin, Problem):
            problems.append(pin)
        elif isinstance(text := read_pin(pin, budget), Problem):
            problems.append(text)
        elif pin.path not in paths.values():
            pins.append(Part("pin", pin.path, text.strip("\n")[: budget + 1]))

    # Someone chose the pins, so they get room before the catalogues do.
    left_for_each = (room - sum(map(_cost, pins))) // len(_CATALOGUES)
    for_each = max(min(int(budget * _CATALOGUE_SHARE), left_for_each), min(_LEAST_CATALOGUE_CHARS, room // 4))
    lists = [part for kind in _CATALOGUES if catalogues and (part := _catalogue(home, kind, for_each, problems))]
    pins = _fit_pins(pins, room - sum(map(_cost, lists)), problems)
    return Composition([*own, *pins, *lists], problems, pad_written)


def self_paths(home: Home) -> dict[str, str]:
    """Where the identity and this project's Pad are, relative to the home."""
    return {"identity": layout.IDENTITY, "pad": home.relative(home.workdir / layout.PAD)}


def _read_part(home: Home, kind: str, path: str, budget: int, problems: list[Problem]) -> Part:
    if privacy.is_private(home.root, path):
        return Part(kind, path, "(This file is private.)")
    try:
        return Part(kind, path, read_start(home.root / path, budget).strip("\n"))
    except SoulError as error:
        problems.append(unreadable(path, error))
        return Part(kind, path, "(This file cannot be read. Do not overwrite it.)")


def _catalogue(home: Home, kind: str, budget: int, problems: list[Problem]) -> Part | None:
    catalogue = _CATALOGUES[kind](home, budget)
    problems += catalogue.problems
    if not catalogue.paths:
        return None
    text, left_out = catalogue.text(budget - _HEADING_CHARS)
    part = Part(kind, f"{kind}/", text, left_out > 0)
    if _cost(part) > budget:
        left_out = len(catalogue.paths)
    if left_out:
        message = f"The catalogue leaves out {left_out:,} of {len(catalogue.paths):,} files. Recall still finds them."
        problems.append(Problem("catalogue_cut", part.path, message))
    return part if _cost(part) <= budget else None


def _fit_pins(pins: list[Part], room: int, problems: list[Problem]) -> list[Part]:
    kept, dropped, spare = [], [], room
    for pin in pins:
        least = min(_cost(pin), _LEAST_PIN_CHARS + size(pin.path))
        if least <= spare:
            kept.append(pin)
            spare -= least
        else:
            dropped.append(Problem("context_cut", pin.path, "There is no room for it. Pin less, or shorten the Pad."))
    kept = _fit_all(kept, room, problems)
    problems += dropped
    return kept


def _fit_all(parts: list[Part], budget: int, problems: list[Problem]) -> list[Part]:
    fitted = []
    for part, share in zip(parts, shares([_cost(part) for part in parts], budget), strict=True):
        if _cost(part) > share:
            part = replace(part, text=limits.fit(part.text, share), cut=True)
            while part.text and (over := _cost(part) - share) > 0:
                # Cut a third of the excess at a time, since a run of backticks also lengthens both fences.
                part = replace(part, text=limits.fit(part.text, size(part.text) - 3 - over // 3))
            message = f"Only its first {len(part.text):,} characters fit. Read the file for the rest, or shorten it."
            problems.append(Problem("context_cut", part.path, message))
        if _cost(part) <= share:
            fitted.append(part)
    return fitted


def _cost(part: Part) -> int:
    return size(part.markdown)
