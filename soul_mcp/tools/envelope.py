"""Checking a call. Nothing here touches a file, so an invalid call cannot."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import is_unicode
from soul_mcp.tools.inputs import Input
from soul_mcp.tools.table import Action, Tool

_REQUIRED = ("action", "input", "reasoning")
_MOST_FAULTS = 10
_SHAPE = 'Send {"action": "...", "input": {...}, "reasoning": "..."}, and optionally "summarize".'


@dataclass(frozen=True)
class Call:
    action: Action
    input: Input
    reasoning: str
    summarize: bool


def validate(tools: Mapping[str, Tool], name: str, arguments: object) -> Call:
    tool = tools.get(name)
    if tool is None:
        raise InvalidArgument(f"There is no tool `{_shown(name)}`. Use one of: {', '.join(tools)}.")
    if not isinstance(arguments, dict):
        raise InvalidArgument(f"The arguments must be an object with `action`, `input` and `reasoning`. {_SHAPE}")
    fields = _repaired(arguments)
    for key in fields:
        if key not in _REQUIRED and key != "summarize":
            hint = " It belongs inside `input`." if _actions_taking(tool, key) else ""
            raise InvalidArgument(f"`{_shown(key)}` is not a field of the envelope.{hint} {_SHAPE}")
    if missing := [f"`{key}`" for key in _REQUIRED if key not in fields]:
        raise InvalidArgument(f"The call lacks {' and '.join(missing)}. {_SHAPE}")

    action = tool.actions.get(fields["action"]) if isinstance(fields["action"], str) else None
    if action is None:
        raise InvalidArgument(f"`action` must be one of: {', '.join(tool.actions)}.{_other_tool_hint(tools, fields)}")
    reasoning, summarize = fields["reasoning"], fields.get("summarize", False)
    if not isinstance(reasoning, str) or not reasoning.strip() or not is_unicode(reasoning):
        raise InvalidArgument("`reasoning` must be text, not blank. Give one sentence on the purpose of the call.")
    limits.check("reasoning", len(reasoning), limits.QUERY_CHARS)
    if not isinstance(summarize, bool):
        raise InvalidArgument("`summarize` must be true or false. Leave it out for the whole reply.")
    return Call(action, _input(tool, action, fields["input"]), reasoning, summarize)


def _repaired(arguments: dict[Any, Any]) -> dict[Any, Any]:
    """Gemini CLI adds a field of its own, and Claude Desktop and Codex can send `input` as JSON text."""
    fields = {key: value for key, value in arguments.items() if key != "wait_for_previous"}
    if isinstance(fields.get("input"), str):
        with contextlib.suppress(ValueError, RecursionError):
            fields["input"] = json.loads(fields["input"])
    return fields


def _input(tool: Tool, action: Action, fields: object) -> Input:
    if not isinstance(fields, dict):
        raise _invalid_input(action, "`input` must be a JSON object, {} if it has no fields.")
    for key in fields:
        if key not in action.input.__pydantic_fields__:
            owners = ", ".join(_actions_taking(tool, key))
            if key in ("reasoning", "summarize"):
                owners = "the envelope, beside `input`"
            hint = f" It belongs to {owners}." if owners else ""
            raise _invalid_input(action, f"`input.{_shown(key)}` is not a field of {action.name}.{hint}")
    try:
        return action.input.model_validate(fields)
    except ValidationError as error:
        faults = [_fault(row["loc"], row["type"], row["msg"]) for row in error.errors(include_input=False)]
        raise _invalid_input(action, " ".join(faults[:_MOST_FAULTS])) from None
    except InvalidArgument as error:
        raise _invalid_input(action, str(error)) from None


def _fault(place: tuple[int | str, ...], kind: str, message: str) -> str:
    field = ".".join(map(str, ("input", *place)))
    message = "is required" if kind == "missing" else message.removeprefix("Value error, ")
    if kind == "string_unicode":
        message = "holds a lone surrogate; send whole characters"
    return f"`{field}` {message.removeprefix('Input ').removeprefix('String ')}."


def _invalid_input(action: Action, fault: str) -> InvalidArgument:
    return InvalidArgument(f"{fault} Call it as {action.signature}.")


def _actions_taking(tool: Tool, field: object) -> list[str]:
    return [action.name for action in tool.actions.values() if field in action.input.model_fields]


def _other_tool_hint(tools: Mapping[str, Tool], fields: dict[Any, Any]) -> str:
    owners = [tool.name for tool in tools.values() if fields["action"] in list(tool.actions)]
    return f" {fields['action']} belongs to the {' or '.join(owners)} tool." if owners else ""


def _shown(name: object) -> str:
    """A name that the caller sent, safe to repeat in a message."""
    return limits.clip(masked(str(name)[:1000]), 80)
