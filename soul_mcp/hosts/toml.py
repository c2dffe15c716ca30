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
    """`text`, changed as little as it takes to hold `value`; ValueError if its layout defeats that."""
    crlf = 0 < text.count("\r\n") == text.count("\n")
    text = text.replace("\r\n", "\n") if crlf else text
    for edit in (_by_lines, _by_keys):
        with contextlib.suppress(ValueError, TOMLKitError):
            result = edit(text, value)
            if _significant(loads(result)) == _significant(value):
                return result.replace("\n", "\r\n") if crlf else result
    raise ValueError("its tables are laid out in a way that cannot be edited safely")


def _significant(value: dict[str, Any]) -> dict[str, Any]:
    return {key: item for key, item in value.items() if item != {}}


def _by_lines(text: str, value: dict[str, Any]) -> str:
    """Add and remove whole tables. tomlkit would take the comments above the next table away with one."""
    old = loads(text)
    for group, tables in value.items():
        if isinstance(tables, dict):
            for name in old.get(group, {}).keys() - tables.keys():
                path = r"[ \t]*\.[ \t]*".join(f"[\"']?{re.escape(part)}[\"']?" for part in (group, name))
                header = rf"(?:^\r?\n)?^[ \t]*\[[ \t]*{path}[ \t]*[.\]].*\n?"
                text = re.sub(header + r"(?:(?:[ \t]*(?:#.*)?\r?\n)*+[ \t]*[^\s\[#].*\n?)*", "", text, flags=re.M)
            for name in tables.keys() - old.get(group, {}).keys():
                text += ("\n" if text else "") + dumps({group: {name: tables[name]}})
    return text


def _by_keys(text: str, value: dict[str, Any]) -> str:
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
