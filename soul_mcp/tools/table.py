"""What a tool and an action are, and the description and schema that follow from them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from soul_mcp.store.state import Json
from soul_mcp.tools.inputs import Input

_TYPE_HINTS = {"integer": ":int", "number": ":number", "boolean": ":bool", "array": ":list"}


@dataclass(frozen=True)
class Action:
    """`handler(services, input)` gives the result's fields. It is async if it calls a model, else it gets a thread."""

    name: str
    input: type[Input]
    handler: Callable[..., Any]
    help: str = ""
    # It may write, so the server answers it before it exits.
    writes: bool = False
    # It only returns a manual, and leaves the home and the voice alone.
    inert: bool = False
    # The result's fields that `summarize` may shorten; a dot leads into an object.
    prose: tuple[str, ...] = ()

    @cached_property
    def calls_model(self) -> bool:
        return inspect.iscoroutinefunction(self.handler)

    @cached_property
    def schema(self) -> Json:
        """This action's branch of the tool's schema, with only the keywords that hosts keep."""
        schema: Json = {"title": self.name, "type": "object", "properties": {}, "additionalProperties": False}
        if self.input.model_fields:
            full = self.input.model_json_schema()
            schema["properties"] = _properties(full, full.get("$defs", {}))
            if "required" in full:
                schema["required"] = full["required"]
        return schema

    @property
    def signature(self) -> str:
        required = self.schema.get("required", [])
        fields = [
            name + ("" if name in required else "?") + _hint(field) for name, field in self.schema["properties"].items()
        ]
        return f"{self.name}({', '.join(fields)})"


def _properties(model: Json, nested: Json) -> Json:
    required = model.get("required", [])
    return {name: _plain(field, name in required, nested) for name, field in model["properties"].items()}


def _plain(field: Json, required: bool, nested: Json) -> Json:
    field = {key: value for key, value in field.items() if key not in ("title", "default")}
    # Some hosts drop references, so a list of nested models has its fields written out.
    if name := field.get("items", {}).get("$ref", "").rpartition("/")[2]:
        field["items"] = {"type": "object", "properties": _properties(nested[name], nested)}
    # A field that may be left out needs no null beside it.
    kinds = [kind for kind in field.get("anyOf", [field]) if required or kind.get("type") != "null"]
    return kinds[0] if len(kinds) == 1 else {"anyOf": kinds}


def _hint(field: Json) -> str:
    types = [kind["type"] for kind in field.get("anyOf", [field])]
    return ":text|list" if types == ["string", "array"] else _TYPE_HINTS.get(types[0], "")


class Tool:
    def __init__(self, name: str, purpose: str, *actions: Action, destructive: bool = False) -> None:
        self.name = name
        self.purpose = purpose
        self.actions = {action.name: action for action in actions}
        self.destructive = destructive

    @property
    def read_only(self) -> bool:
        return all(action.inert for action in self.actions.values())

    @property
    def description(self) -> str:
        lines = [f"{action.signature}: {action.help}".removesuffix(": ") for action in self.actions.values()]
        return "\n".join([self.purpose, *lines])

    @property
    def schema(self) -> Json:
        return {
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": list(self.actions)},
                "input": {"type": "object", "anyOf": [action.schema for action in self.actions.values()]},
                "reasoning": {"type": "string", "description": "Purpose, briefly"},
                "summarize": {"type": "boolean"},
            },
            "required": ["action", "input", "reasoning"],
            "additionalProperties": False,
        }
