"""TOML files of named tables, edited so that every byte outside a change stays."""

import contextlib
import re
import tomllib
from collections.abc import MutableMapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

loads = tomllib.loads


def dumps(value: dict[str, Any]) -> str:
    """A `[group.name]` table for each second-level key, with anything deeper written inline."""
    return "\n".join(
        f"[{group}.{name}]\n" + tomlkit.dumps({key: _item(item) for key, item in table.items()})
        for group, tables in value.items()
        for name, table in tables.items()
    )


def edited(text: str, value: dict[str, Any]) -> str:
    """`text`, changed as little as it takes to hold `value`. Raises ValueError if its layout does not allow that."""
    crlf = 0 < text.count("\r\n") == text.count("\n")
    text = text.replace("\r\n", "\n") if crlf else text
    # The first way keeps comments in place better. A result counts only if it reads back as `value`.
    for edit in (_by_lines, _by_keys):
        with contextlib.suppress(ValueError, TOMLKitError):
            result = edit(text, value)
            if _without_empty_tables(loads(result)) == _without_empty_tables(value):
                return result.replace("\n", "\r\n") if crlf else result
    raise ValueError("its tables are laid out in a way that cannot be edited safely")


def _without_empty_tables(value: dict[str, Any]) -> dict[str, Any]:
    return {key: item for key, item in value.items() if item != {}}


def _by_lines(text: str, value: dict[str, Any]) -> str:
    """Edit each changed table by itself, since tomlkit takes the comments above a table for part of the one before."""
    old = loads(text)
    for group, tables in value.items():
        if tables == (before := old.get(group, {})):
            continue
        for name in before | tables:
            if name not in before:
                text += ("\n" if text else "") + dumps({group: {name: tables[name]}})
            elif name not in tables:
                text = _sections(group, name).sub("", text)
            elif tables[name] != before[name] and (found := list(_sections(group, name).finditer(text))):
                start, end = found[0].start(), found[-1].end()
                text = text[:start] + _by_keys(text[start:end], {group: {name: tables[name]}}) + text[end:]
    return text


def _sections(*keys: str) -> re.Pattern[str]:
    """Matches this table or one inside it, from the blank line before its header to its last value."""
    path = r"[ \t]*\.[ \t]*".join(f"[\"']?{re.escape(key)}[\"']?" for key in keys)
    header = rf"(?:^\r?\n)?^[ \t]*\[[ \t]*{path}[ \t]*[.\]].*\n?"
    return re.compile(header + r"(?:(?:[ \t]*(?:#.*)?\r?\n)*+[ \t]*[^\s\[#].*\n?)*", re.M)


def _by_keys(text: str, value: dict[str, Any]) -> str:
    """Let tomlkit edit the whole text, which also copes with inline tables and dotted keys."""
    document = tomlkit.parse(text)
    _update(document, loads(text), value)
    return tomlkit.dumps(document)


def _update(table: MutableMapping[str, Any], old: dict[str, Any], new: dict[str, Any]) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, item in new.items():
        if isinstance(item, dict) and isinstance(old.get(key), dict):
            _update(table[key], old[key], item)
        elif item != old.get(key):
            table[key] = _item(item)


def _item(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _item(item) for key, item in value.items()})
    return table
