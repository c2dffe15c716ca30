"""Shaping results: pages, failures, and the cap on their size."""

import json
import logging
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

from soul_mcp import limits
from soul_mcp.context.pieces import leading
from soul_mcp.exceptions import InvalidArgument, SoulError, SoulMemoryError
from soul_mcp.store.secrets import masked
from soul_mcp.store.state import Json
from soul_mcp.store.text import is_unicode

# A list longer than this loses items when a result is too large. A shorter one has its texts cut instead.
_LONG_LIST = 20
_CUT = "Text that ends in … was cut to fit. Ask for less, or read its source with memory get or files read."


def present(**fields: object) -> Json:
    """The fields that are not empty, zero, false or None."""
    return {name: value for name, value in fields.items() if value}


def text_page(text: str, offset: int | None, budget: int = limits.BODY_CHARS) -> Json:
    start = offset or 0
    if start > len(text):
        raise InvalidArgument(f"`input.offset` is past the end, which is at {len(text)}. Read again from 0.")
    page = limits.fit(text[start : start + budget], budget)
    return {"text": page, **next_page(start + len(page), len(text))}


def list_page(name: str, items: Sequence[object], offset: int | None, room: int = limits.BODY_CHARS) -> Json:
    """A page has at least one item, however large."""
    start = min(offset or 0, len(items))
    page = list(items[start:])
    # Most lists fit, and are measured in one go.
    if len(page) > limits.HITS or limits.size(page) > room:
        page = leading(page, room) or page[:1]
    return {name: page, **next_page(start + len(page), len(items))}


def next_page(end: int, total: int) -> Json:
    """How to read on, if a page ends before the total."""
    more = f"Cut at {end} of {total}. Repeat the call with offset={end} to read on."
    return {"next_offset": end, "message": more} if end < total else {}


def failure(error: Exception) -> Json:
    if not isinstance(error, SoulError):
        logging.getLogger(__name__).error("%s", masked("".join(traceback.format_exception(error))))
        error = SoulMemoryError(
            f"Unexpected {type(error).__name__}: {limits.clip(masked(str(error)), 500)}. "
            "Check whether the call took effect before you repeat it; `soul-mcp doctor` may name the cause."
        )
    return capped({"status": "failed", "error_code": error.code, "message": limits.clip(masked(str(error)), 3000)})


def capped(result: Json) -> Json:
    """`result` as it can be sent. If a handler returned too much, its largest parts are cut until it fits."""
    text = limits.to_json(result)
    if len(text) <= limits.RESULT_CHARS and is_unicode(text):
        return result
    result = dict(json.loads(text.encode(errors="replace")))
    while (excess := limits.size(result) - limits.RESULT_CHARS) > 0:
        result["truncated"] = _CUT
        size, holder, key = max(_parts(result), key=lambda part: part[0])
        if isinstance(holder[key], str):
            holder[key] = limits.clip(holder[key], max(size - excess - len(_CUT) - 20, size // 4))
        else:
            del holder[key][len(holder[key]) * 3 // 4 :]
    return result


def _parts(holder: Any) -> Iterator[tuple[int, Any, Any]]:
    """Each text, and each list of many items, with its size and its place."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, str) or (isinstance(value, list) and len(value) > _LONG_LIST):
            yield limits.size(value), holder, key
        elif isinstance(value, dict | list):
            yield from _parts(value)
