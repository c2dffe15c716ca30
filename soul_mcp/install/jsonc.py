"""JSON with comments and trailing commas, edited so that every byte outside a change stays."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

# White space and comments.
_GAP = re.compile(r"(?:\s+|//[^\r\n]*|/\*.*?\*/)*+", re.S)
_CLOSERS = {"{": "}", "[": "]"}
_read_scalar = json.JSONDecoder().raw_decode


@dataclass(slots=True)
class _Node:
    """A value, and where it stands in the text."""

    start: int
    end: int
    value: Any
    members: list["_Member"] = field(default_factory=list)


@dataclass(slots=True)
class _Member:
    """A field of an object or an item of a list. `comma` is the position of the comma after it."""

    key: str | int
    start: int
    node: _Node
    comma: int | None


def loads(text: str) -> dict[str, Any]:
    """The object in `text`, empty if there is none. A ValueError names the line, and quotes nothing from it."""
    value: dict[str, Any] = _document(text)[1].value
    return value


def dumps(value: dict[str, Any]) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def edited(text: str, value: dict[str, Any]) -> str:
    """`text`, changed as little as it takes to hold `value`."""
    text, root = _document(text)
    indent = re.search(r'^[ \t]+(?=")', text, re.M)
    editor = _Editor(text, indent[0] if indent else "  ", _newline(text))
    return text[: root.start] + editor.rewrite(root, value) + text[root.end :]


def _newline(text: str) -> str:
    return found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"


def _document(text: str) -> tuple[str, _Node]:
    """The text and its object. A text of only white space and comments gets an empty object at its end."""
    if _skip(text, 0) == len(text):
        last_line_is_open = bool(text.rstrip(" \t")[-1:].strip())
        text += (_newline(text) if last_line_is_open else "") + "{}" + _newline(text)
    root = _parse(text, _skip(text, 0))
    if not isinstance(root.value, dict):
        raise json.JSONDecodeError("Expecting an object", text, root.start)
    if (end := _skip(text, root.end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return text, root


def _skip(text: str, at: int) -> int:
    """The first position from `at` on that is outside white space and comments."""
    return gap.end() if (gap := _GAP.match(text, at)) else at


def _parse(text: str, start: int) -> _Node:
    closer = _CLOSERS.get(text[start : start + 1])
    if closer is None:
        value, end = _read_scalar(text, start)
        return _Node(start, end, value)
    members: list[_Member] = []
    at = _skip(text, start + 1)
    while not text.startswith(closer, at):
        if members and members[-1].comma is None:
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, at)
        key, begin = len(members), at
        if closer == "}":
            if not text.startswith('"', at):
                raise json.JSONDecodeError("Expecting a name in double quotes", text, at)
            key, at = _read_scalar(text, at)
            if not text.startswith(":", at := _skip(text, at)):
                raise json.JSONDecodeError("Expecting ':'", text, at)
            at = _skip(text, at + 1)
        node = _parse(text, at)
        at = _skip(text, node.end)
        members.append(_Member(key, begin, node, at if text.startswith(",", at) else None))
        if members[-1].comma is not None:
            at = _skip(text, at + 1)
    values = {member.key: member.node.value for member in members}
    return _Node(start, at + 1, values if closer == "}" else list(values.values()), members)


def _aligned(old: list[Any], new: list[Any]) -> dict[int, Any]:
    """Each new item under the position of the old item that it replaces. Old items without one are removed."""
    if len(new) >= len(old):
        return dict(enumerate(new))
    places: dict[int, Any] = {}
    for place, item in enumerate(old):
        unplaced = len(new) - len(places)
        all_remaining_are_needed = unplaced == len(old) - place
        if unplaced and (item == new[len(places)] or all_remaining_are_needed):
            places[place] = new[len(places)]
    return places


@dataclass(frozen=True)
class _Editor:
    text: str
    # One level of indentation.
    indentation: str
    newline: str

    def rewrite(self, node: _Node, value: Any) -> str:
        """The node's text once it holds `value`."""
        if value is node.value or value == node.value:
            return self.text[node.start : node.end]
        if isinstance(value, dict) and isinstance(node.value, dict):
            return self._container(node, value)
        if isinstance(value, list) and isinstance(node.value, list):
            return self._container(node, _aligned(node.value, value))
        return self._render(value, self._indent(node.start))

    def _container(self, node: _Node, wanted: dict[Any, Any]) -> str:
        """Keep the old members that are wanted, with the text around them, and then add the new ones."""
        text, at = self.text, node.start + 1
        # Of members with one name, the last is the one that counts.
        counting = {member.key: member for member in node.members}
        parts: list[str] = []
        last_comma = None
        for member in node.members:
            lead, tail = text[at : member.start], text[member.node.end : member.comma or member.node.end]
            at = member.comma + 1 if member.comma else member.node.end
            if member.key in wanted:
                value = wanted[member.key] if counting[member.key] is member else member.node.value
                parts += [lead, text[member.start : member.node.start], self.rewrite(member.node, value), tail, ","]
                last_comma = len(parts) - 1
            else:
                # The comments around a removed member stay. One that runs to the end of its line keeps that end.
                gap = lead + tail
                parts.append(gap if "//" in gap and text[at] not in "\r\n" else gap.rstrip())

        closing = text[at : node.end - 1]
        added = [key for key in wanted if key not in counting]
        one_per_line = not node.members or any(end in text[node.start : node.end] for end in "\r\n")
        outer = self._indent(node.start)
        inner = self._indent(node.members[0].start) if node.members else outer
        inner = inner if len(inner) > len(outer) else outer + self.indentation
        if added:
            # A comment after the last member stays beside it.
            before = re.sub(r"[\r\n]\s*\Z", "", closing) if "//" in closing else closing.rstrip()
            parts.append(before)
            closing = closing[len(before) :] if node.members or closing.strip(" ") else self.newline + outer
        for key in added:
            name = json.dumps(key, ensure_ascii=False) + ": " if isinstance(key, str) else ""
            body = self._render(wanted[key], inner) if one_per_line else json.dumps(wanted[key], ensure_ascii=False)
            parts += [self.newline + inner if one_per_line else " ", name, body, ","]
            last_comma = len(parts) - 1
        had_trailing_comma = node.members and node.members[-1].comma
        if last_comma is not None and not had_trailing_comma:
            parts[last_comma] = ""
        inside = "".join(parts) + closing
        return text[node.start] + (inside if inside.strip() else "") + text[node.end - 1]

    def _render(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self.indentation, ensure_ascii=False).replace("\n", self.newline + indent)

    def _indent(self, at: int) -> str:
        """The indentation of the line that holds this position."""
        line = self.text[self.text.rfind(self.newline[-1], 0, at) + 1 : at]
        return line[: len(line) - len(line.lstrip(" \t"))]
