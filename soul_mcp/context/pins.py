"""The pin list, and the files that it names."""

import json
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from soul_mcp import limits
from soul_mcp.context.pieces import one_line, read_start
from soul_mcp.exceptions import NotText, SoulError
from soul_mcp.search import Problem
from soul_mcp.store import layout
from soul_mcp.store.home import Home
from soul_mcp.store.text import read_text

_SHAPE = 'Write a JSON array of paths, such as ["knowledge/plan.md"], or [] for none.'


def pinned(home: Home, characters: int) -> Iterator[tuple[str, str] | Problem]:
    """Each pin as its name and text, or as its fault."""
    where = home.relative(home.workdir / layout.PINS)
    try:
        pins = json.loads(read_text(home.root / where, limits.PIN_BYTES).strip() or "[]")
    except (SoulError, ValueError, RecursionError) as error:
        yield Problem("append_invalid", where, f"The pin list cannot be read ({error}). {_SHAPE}")
        return
    if not isinstance(pins, list):
        yield Problem("append_invalid", where, f"The pin list is not an array. {_SHAPE}")
        return
    if len(pins) > limits.PINS:
        yield Problem("append_too_large", where, f"Only the first {limits.PINS} of {len(pins)} pins count. Drop some.")
    seen: set[Path] = set()
    for number, pin in enumerate(pins[: limits.PINS], 1):
        if not (isinstance(pin, str) and pin.strip() and len(pin) <= limits.PATH_CHARS and _nameable(pin)):
            yield Problem("append_invalid", where, f"Item {number} of the pin list is not a path. {_SHAPE}")
        elif (file := _locate(home, pin)) not in seen:
            seen.add(file)
            yield _read(home, pin, file, characters)


def _nameable(pin: str) -> bool:
    return not any(char < " " or "\ud800" <= char <= "\udfff" for char in pin)


def _locate(home: Home, pin: str) -> Path:
    # A list written on Windows or macOS must hold on the other machines that sync the home.
    path = os.path.expanduser(pin.replace("\\", "/"))
    bases = dict.fromkeys([home.workdir, home.checkout or home.root, home.root])
    spellings = dict.fromkeys([path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)])
    places = [Path(os.path.realpath(base / spelling)) for base in bases for spelling in spellings]
    allowed = [place for place in places if _allowed(home, place)]
    return next((place for place in (*allowed, *places) if os.path.exists(place)), places[0])


def _allowed(home: Home, file: Path) -> bool:
    # These hold forgotten entries and the voice's private prompt.
    if file.is_relative_to(home.root) and {".history", ".state"} & {
        part.lower() for part in file.relative_to(home.root).parts
    }:
        return False
    return any(file.is_relative_to(folder) for folder in home.allowed)


def _read(home: Home, pin: str, file: Path, characters: int) -> tuple[str, str] | Problem:
    if not _allowed(home, file):
        return Problem(
            "append_not_allowed",
            pin,
            "It is not among the files of the home, the project's checkout or an --allow folder. "
            "Unpin it, or start the server with --allow and its folder.",
        )
    if not os.path.exists(file):
        return Problem("append_not_found", pin, "There is no such file. Correct the path or unpin it.")
    try:
        if (length := file.stat().st_size) > limits.PIN_BYTES:
            return Problem(
                "append_too_large",
                pin,
                f"It has {length:,} bytes; the limit is {limits.PIN_BYTES:,}. Pin a shorter file.",
            )
        return pin, read_start(file, characters)
    except NotText:
        return Problem("append_not_text", pin, "It is not a UTF-8 text file. Save it as one, or unpin it.")
    except (SoulError, OSError) as error:
        return Problem("append_unreadable", pin, one_line(str(error), 400))
