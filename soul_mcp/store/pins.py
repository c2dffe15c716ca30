"""The text of a pin list: a JSON array of paths, read as forgivingly as people type it."""

import contextlib
import json
import re
from collections.abc import Iterable

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.text import is_unicode

ADVICE = 'Write a JSON array of paths, such as ["knowledge/plan.md"], or [] for none.'

# Twice what the longest allowed list takes. YAML is too slow for more.
_TYPED_CHARS = 2 * limits.PINS * limits.PATH_CHARS
_STRING_OR_COMMENT = r"""(?x) ["“„] (?P<double>[^"“”\n]*+) ["”“] | (?<![\w]) ['‘] (?P<single>[^'’\n]*+) ['’]
    | (?: // | (?<!\S)\# ) [^\n]*+ | /\* (?s:.*?) (?:\*/|\Z)"""


def parse_pins(text: str) -> list[str]:
    """The paths of a list that loads whole. Otherwise raises InvalidArgument, which says what is wrong."""
    paths, faults = split_pins(text)
    if faults:
        raise InvalidArgument(faults[0])
    if len(paths) > limits.PINS:
        raise InvalidArgument(f"The pin list has {len(paths):,} paths; the limit is {limits.PINS}. Drop some.")
    return paths


def split_pins(text: str) -> tuple[list[str], list[str]]:
    """The paths, and a message for each item that is not one. Raises InvalidArgument if the text is no list."""
    paths: list[str] = []
    faults: list[str] = []
    for number, item in enumerate(_items(text), 1):
        if _is_path(item):
            paths.append(str(item))
        elif len(faults) < limits.PINS:
            faults.append(f"Item {number} of the pin list is not a path. {ADVICE}")
    return paths, faults


def render_pins(paths: Iterable[str]) -> str:
    return json.dumps(list(paths), ensure_ascii=False, indent=2) + "\n"


def _is_path(item: object) -> bool:
    if not isinstance(item, str) or len(item) > limits.PATH_CHARS:
        return False
    return bool(item.strip()) and is_unicode(item) and min(item) >= " "


def _items(text: str) -> list[object]:
    # In "notes\todo.md" the person means a folder, though JSON reads a tab.
    text = re.sub(r'(\\[\\"/]|\\u[0-9a-fA-F]{4})|\\', lambda found: found[1] or r"\\", text.removeprefix("\ufeff"))
    try:
        items = json.loads(text)
    except (ValueError, RecursionError):
        items = _typed_items(text)
    if not isinstance(items, list):
        raise InvalidArgument(f"The pin list is not an array. {ADVICE}")
    return items


def _typed_items(text: str) -> object:
    """YAML reads JSON too, and allows trailing commas, bare paths and a list of lines that start with a dash."""
    import yaml

    limits.check("A pin list that is not plain JSON", len(text), _TYPED_CHARS)
    plain = re.sub(_STRING_OR_COMMENT, _plainly, text).replace("\t", " ")
    # A comma that was left out between two lines.
    plain = re.sub(r'"(?=[ ]*+\n\s*+")', '",', plain)
    line = 0
    with contextlib.suppress(RecursionError, ValueError):
        try:
            return yaml.load(plain, yaml.BaseLoader) or []
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            line = mark.line + 1 if mark else 0
    raise InvalidArgument(f"The pin list cannot be read{f' at line {line}' if line else ''}. {ADVICE}")


def _plainly(found: re.Match[str]) -> str:
    """A string in straight double quotes; of a comment only its line ends, so that line numbers stay right."""
    string = found["double"] if found["double"] is not None else found["single"]
    return "\n" * found[0].count("\n") if string is None else f'"{string}"'
