"""One text described by its differences from another."""

import json
import re

# A sentence or a line. Texts are compared in these pieces.
_PIECE = re.compile(rb"[^\n.]+[\n.]?|[\n.]")
# Copying less than this takes more room than spelling it out.
_SHORTEST_COPY = 16


def common_ends(one: bytes, other: bytes) -> tuple[int, int]:
    """How many bytes the two share at their start, and how many of the rest at their end."""
    view, shorter = memoryview(other), min(len(one), len(other))
    start = end = 0
    for step in (1 << 16, 1 << 8, 1):
        while start + step <= shorter and one.startswith(view[start : start + step], start):
            start += step
    for step in (1 << 16, 1 << 8, 1):
        while start + end + step <= shorter and one.endswith(view[-end - step : len(other) - end], 0, len(one) - end):
            end += step
    return start, end


def make(base: bytes, wanted: bytes) -> bytes:
    """A JSON list that `apply` turns into `wanted`. Each item is a range to copy from `base`, or a text."""
    start, end = common_ends(base, wanted)
    places = {piece[0]: piece.start() for piece in _PIECE.finditer(base, start, len(base) - end)}
    items: list[list[int] | bytearray] = [[0, start]]
    for piece in _PIECE.findall(wanted, start, len(wanted) - end):
        last = items[-1]
        if isinstance(last, list) and base.startswith(piece, last[1]):
            last[1] += len(piece)
        elif len(piece) >= _SHORTEST_COPY and piece in places:
            items.append([places[piece], places[piece] + len(piece)])
        elif isinstance(last, bytearray):
            last += piece
        else:
            items.append(bytearray(piece))
    items.append([len(base) - end, len(base)])
    spelled = [item if isinstance(item, list) else item.decode(errors="surrogateescape") for item in items]
    return json.dumps(spelled, separators=(",", ":")).encode()


def apply(base: bytes, delta: bytes) -> bytes:
    """Raises ValueError or TypeError if the delta is damaged."""
    return b"".join(
        item.encode(errors="surrogateescape") if isinstance(item, str) else base[slice(*item)]
        for item in json.loads(delta)
    )
