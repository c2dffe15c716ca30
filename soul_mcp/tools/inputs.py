"""The base of every action's input, and the kinds of field that actions share.

The rules are the services' own. They are applied here too, so that an invalid call touches no file.
"""

import contextlib
import json
from collections.abc import Callable
from datetime import date, datetime
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, WithJsonSchema

from soul_mcp import limits
from soul_mcp.memory import requests
from soul_mcp.memory.requests import require_text
from soul_mcp.store.date_phrases import parse_ahead, parse_event, parse_when

_TEXT = {"type": "string"}


class Input(BaseModel):
    """An input with no fields. Null in an optional field means the same as leaving it out."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, frozen=True)


def _field(info: ValidationInfo) -> str:
    return f"`input.{info.field_name}`"


def string(limit: int, blank: bool = False) -> AfterValidator:
    """Text of at most `limit` characters, which may be empty or all spaces only if `blank`."""

    def check(value: str, info: ValidationInfo) -> str:
        if blank and not value.strip():
            limits.check(_field(info), len(value), limit)
        else:
            require_text(_field(info), value, limit)
        return value

    return AfterValidator(check)


def count(least: int, most: int = requests.LARGEST) -> AfterValidator:
    def check(value: int, info: ValidationInfo) -> int:
        requests.check_count(_field(info), value, least, most)
        return value

    return AfterValidator(check)


def _date(parse: Callable[[str, str], date]) -> BeforeValidator:
    def check(value: object, info: ValidationInfo) -> date:
        if not isinstance(value, str):
            raise ValueError("must be a date or time as text, such as 2026-03-14 or 2026-03-14T09:30")
        return parse(value, _field(info))

    return BeforeValidator(check)


def at_most(most: int) -> BeforeValidator:
    """A huge list is refused before each of its items is looked at."""

    def check(items: Any, info: ValidationInfo) -> Any:
        if isinstance(items, list):
            limits.check(_field(info), len(items), most, "items")
        return items

    return BeforeValidator(check)


def _as_list(value: Any) -> Any:
    """One text stands for a list of one. Claude Desktop can also send a list as JSON text."""
    if isinstance(value, list):
        return value
    if not isinstance(value, str):
        raise ValueError("must be an id or a list of ids")
    if value.startswith('["'):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return [value]


def _phrasings(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, list):
        requests.check_phrasings(_field(info), value)
    return value


Name = Annotated[str, string(limits.PATH_CHARS)]
Query = Annotated[str, string(limits.QUERY_CHARS)]
Phrasings = Annotated[list[str], BeforeValidator(_phrasings)]
Tags = Annotated[list[Annotated[str, string(limits.TAG_CHARS)]], at_most(limits.TAGS)]
IdList = Annotated[list[Name], at_most(requests.MOST_IDS), BeforeValidator(_as_list)]
Ids = Annotated[IdList, WithJsonSchema({"anyOf": [_TEXT, {"type": "array", "items": _TEXT}]})]
Offset = Annotated[int, count(0)]
When = Annotated[datetime, _date(parse_event), WithJsonSchema(_TEXT)]
Since = Annotated[datetime, _date(parse_when), WithJsonSchema(_TEXT)]
Until = Annotated[datetime, _date(partial(parse_when, end=True)), WithJsonSchema(_TEXT)]
Ahead = Annotated[datetime | date, _date(parse_ahead), WithJsonSchema(_TEXT)]
