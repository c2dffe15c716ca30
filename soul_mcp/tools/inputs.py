"""The base of every action's input, and the kinds of field that actions share."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, WithJsonSchema

from soul_mcp import limits
from soul_mcp.store.text import is_unicode


class Input(BaseModel):
    """An input with no fields. Null in an optional field means the same as leaving it out."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, frozen=True)


def string(limit: int, blank: bool = False) -> AfterValidator:
    def check(value: str, info: ValidationInfo) -> str:
        limits.check(f"input.{info.field_name}", len(value), limit)
        if not is_unicode(value):
            raise ValueError("holds a lone surrogate or a byte that is not UTF-8; send whole characters")
        if not blank and not value.strip():
            raise ValueError("must not be blank")
        return value

    return AfterValidator(check)


def moment(end: bool = False) -> BeforeValidator:
    def parse(value: object, info: ValidationInfo) -> datetime:
        from soul_mcp.search.text.dates import parse_when

        if not isinstance(value, str) or not value.isascii() or len(value) > 64:
            raise ValueError("must be an ISO date or time, such as 2026-03-14 or 2026-03-14T09:30")
        return parse_when(value, f"input.{info.field_name}", end)

    return BeforeValidator(parse)


def _few(tags: Any) -> Any:
    if isinstance(tags, list):
        limits.check("input.tags", len(tags), limits.TAGS, "tags")
    return tags


Name = Annotated[str, string(limits.PATH_CHARS)]
Query = Annotated[str, string(limits.QUERY_CHARS)]
Tags = Annotated[list[Annotated[str, string(limits.TAG_CHARS)]], BeforeValidator(_few)]
Offset = Annotated[int, Field(ge=0)]
When = Annotated[datetime, moment(), WithJsonSchema({"type": "string"})]
Until = Annotated[datetime, moment(end=True), WithJsonSchema({"type": "string"})]
