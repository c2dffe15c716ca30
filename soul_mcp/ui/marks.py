"""Cutting a text into the pieces that are highlighted and those that are not."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Piece:
    text: str
    marked: bool


def pieces(text: str, spans: Iterable[range]) -> list[Piece]:
    """Spans that overlap, or have only spaces between them, become one marked piece."""
    joined: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and not text[joined[-1].stop : span.start].strip(" "):
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    found, end = [], 0
    for span in joined:
        found += [Piece(text[end : span.start], marked=False), Piece(text[span.start : span.stop], marked=True)]
        end = span.stop
    found.append(Piece(text[end:], marked=False))
    return [piece for piece in found if piece.text]
