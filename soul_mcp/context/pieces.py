"""Bounded reading, fencing and the sharing of a budget. Sizes are characters inside JSON."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from soul_mcp import limits
from soul_mcp.exceptions import NotText
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import decode, storage_errors

T = TypeVar("T")

_BYTES_PER_CHARACTER = 4
_MARGIN_BYTES = 16_384


def read_start(path: Path, characters: int) -> str:
    """A file's text with credentials masked, or empty if it is missing. A long file gives more than `characters`."""
    # The margin keeps a credential that straddles the caller's cut whole, so that it is recognised.
    wanted = _BYTES_PER_CHARACTER * max(characters, 0) + _MARGIN_BYTES
    with storage_errors("read", path):
        if not path.exists():
            return ""
        if not path.is_file():
            raise NotText(f"{path} is not a regular file. Put a text file in its place.")
        with path.open("rb") as file:
            data = file.read(wanted)
    if len(data) == wanted:
        # The read may have ended inside a character, so the last one goes.
        data = data[:-4] + re.sub(rb"[\xc0-\xff][\x80-\xbf]*\Z", b"", data[-4:])
    return masked(decode(data, path))


def fenced(text: str) -> str:
    """`text` verbatim, in a fence that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text}\n{fence}"


def one_line(text: str, budget: int) -> str:
    return limits.clip(" ".join(text.split()), budget).encode(errors="replace").decode()


def shares(needs: Sequence[int], budget: int) -> list[int]:
    """Small needs are met in full, and large ones split the rest evenly."""
    given = [0] * len(needs)
    for done, place in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        given[place] = min(needs[place], max(budget, 0) // (len(needs) - done))
        budget -= given[place]
    return given


def _listed_size(item: object) -> int:
    return limits.size(item) + len(",")


def leading(items: Sequence[T], budget: int, cost: Callable[[T], int] = _listed_size) -> list[T]:
    """As many of the first items as fit."""
    for count, item in enumerate(items):
        budget -= cost(item)
        if budget < 0:
            return list(items[:count])
    return list(items)
