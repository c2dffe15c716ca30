"""The pin lists that load in a conversation, and the files that they name."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from soul_mcp import limits
from soul_mcp.context.pieces import one_line, read_start
from soul_mcp.exceptions import NotText, SoulError
from soul_mcp.search import Problem
from soul_mcp.store import layout, privacy
from soul_mcp.store.home import Home
from soul_mcp.store.pins import ADVICE, split_pins
from soul_mcp.store.text import read_text

# These hold forgotten entries and the voice's private prompt.
_NEVER_PINNED = {".history", ".state"}
_MESSAGE_CHARS = 400


@dataclass(frozen=True)
class Pin:
    """`path` is as the list spells it. `size` is in bytes, and 0 if a `problem` keeps the file from loading."""

    path: str
    listed_in: str
    file: Path
    size: int = 0
    problem: Problem | None = None


def list_pins(home: Home) -> Iterator[Pin | Problem]:
    """The project's pins and then the shared ones, each file once, and any fault of the lists themselves."""
    seen: set[Path] = set()
    for project in dict.fromkeys([home.project_name, ""]):
        listed_in = layout.in_project(project, layout.PINS)
        paths, problems = _load_list(home, listed_in)
        yield from problems
        for path in paths:
            pin = _describe(home, path, project)
            if pin.file not in seen:
                seen.add(pin.file)
                yield pin


def spelling_of(home: Home, path: str) -> str:
    """How the project's own list must name a file of the home, so that no file of the checkout is taken for it."""
    is_plain = not home.project or home.checkout or layout.split_project(path)[0]
    if is_plain and _locate(home, path, home.project_name) == Path(os.path.realpath(home.root / path)):
        return path
    return Path(os.path.relpath(home.root / path, home.workdir)).as_posix()


def _load_list(home: Home, listed_in: str) -> tuple[list[str], list[Problem]]:
    try:
        paths, faults = split_pins(read_text(home.root / listed_in, limits.PIN_BYTES))
    except SoulError as error:
        message = str(error) if ADVICE in str(error) else f"{error} {ADVICE}"
        return [], [Problem("append_invalid", listed_in, message)]
    problems = [Problem("append_invalid", listed_in, fault) for fault in faults]
    if len(paths) > limits.PINS:
        message = f"Only the first {limits.PINS} of {len(paths)} pins count. Drop some."
        problems.append(Problem("append_too_large", listed_in, message))
    return paths[: limits.PINS], problems


def _describe(home: Home, path: str, project: str) -> Pin:
    file = _locate(home, path, project)
    size = os.path.getsize(file) if os.path.exists(file) else None
    if not _is_allowed(home, file):
        code = "append_not_allowed"
        message = (
            "It is not among the files of the home, the project's checkout or an --allow folder. "
            "Unpin it, or start the server with --allow and its folder."
        )
    elif _is_private(home, file):
        code, message = "append_not_allowed", "It is a private file, so it is not loaded. Unpin it."
    elif size is None:
        code, message = "append_not_found", "There is no such file. Correct the path or unpin it."
    elif size > limits.PIN_BYTES:
        code = "append_too_large"
        message = f"It has {size:,} bytes; the limit is {limits.PIN_BYTES:,}. Pin a shorter file."
    else:
        return Pin(path, layout.in_project(project, layout.PINS), file, size)
    return Pin(path, layout.in_project(project, layout.PINS), file, problem=Problem(code, path, message))


def _locate(home: Home, pin: str, project: str) -> Path:
    """A shared pin means the same file in every project. A project's pin is first looked for in the project."""
    bases = [home.workdir, home.checkout or home.root, home.root] if project else [home.root]
    # A list written on Windows or macOS must hold on the other machines that sync the home.
    path = os.path.expanduser(pin.strip().replace("\\", "/"))
    spellings = dict.fromkeys([path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)])
    places = [Path(os.path.realpath(base / spelling)) for base in bases for spelling in spellings]
    allowed = [place for place in places if _is_allowed(home, place)]
    return next((place for place in (*allowed, *places) if os.path.exists(place)), places[0])


def _is_allowed(home: Home, file: Path) -> bool:
    if file.is_relative_to(home.root) and _NEVER_PINNED & {part.lower() for part in file.relative_to(home.root).parts}:
        return False
    return any(file.is_relative_to(folder) for folder in home.allowed)


def _is_private(home: Home, file: Path) -> bool:
    """The rules of a checkout or an allowed folder count as those of the home do."""
    folders = [folder for folder in home.allowed if folder in file.parents]
    return any(privacy.is_private(folder, file.relative_to(folder).as_posix()) for folder in folders)


def read_pin(pin: Pin, characters: int) -> str | Problem:
    """The start of its text, or the reason why it does not load."""
    try:
        return pin.problem or read_start(pin.file, characters)
    except NotText:
        return Problem("append_not_text", pin.path, "It is not a UTF-8 text file. Save it as one, or unpin it.")
    except (SoulError, OSError) as error:
        return Problem("append_unreadable", pin.path, one_line(str(error), _MESSAGE_CHARS))
