"""A JSON file as a stream of records, so that memory follows the largest record and not the file."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument, TooLarge
from soul_mcp.importers.base import Record, mapping, sequence
from soul_mcp.importers.formats import reader_of

_CHUNK = limits.MIB
# An error this near the end of what has been read may only mean that a token is not complete yet.
_LONGEST_TOKEN = 20
# The keys under which a document may list its records.
_LISTS = ("conversations", "results", "memories")
_VALUE = re.compile(r"[^\s,\ufeff]")
_DECODER = json.JSONDecoder(strict=False)


def records(stream: IO[bytes], name: str) -> Iterator[Record | int]:
    """The objects of a JSON array, of JSON lines or of one document. For a broken line, its number."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig")
    try:
        head = text.read(_CHUNK)
        start = head.lstrip()
        if start.startswith("["):
            yield from map(mapping, _array(text, start[1:], name))
        elif re.match(r'\{\s*\n\s*"', start):
            yield from _unwrapped(_DECODER.decode(_bounded(head + text.read(limits.IMPORT_RECORD_CHARS), name)))
        else:
            yield from _lines(text, head, name)
    except UnicodeDecodeError:
        raise InvalidArgument(f"{name} is not UTF-8 text. Save it as UTF-8, or export it again.") from None
    except RecursionError:
        raise TooLarge(f"{name} is nested far deeper than any export. Export it again.") from None
    except ValueError as error:
        cause = re.sub(" (starting )?at$", "", getattr(error, "msg", str(error)))
        raise InvalidArgument(f"{name} is cut off or is not valid JSON ({cause}). Export it again.") from None


def _bounded(record: str, name: str) -> str:
    limits.check(f"One record of {name}", len(record), limits.IMPORT_RECORD_CHARS, "characters or more")
    return record


def _array(text: IO[str], buffer: str, name: str) -> Iterator[object]:
    """The elements of an array, of which `buffer` holds the start, after the opening bracket."""
    position = 0
    while True:
        position = _next_value(buffer, position)
        if buffer.startswith("]", position):
            if (buffer[position + 1 :] + text.read(_CHUNK)).strip():
                raise ValueError("more follows the closing bracket")
            return
        try:
            value, position = _DECODER.raw_decode(buffer, position)
        except json.JSONDecodeError as error:
            # Reading on helps only where the buffer ends inside a string or a short token.
            if error.pos < len(buffer) - _LONGEST_TOKEN and not error.msg.startswith("Unterminated"):
                raise
            rest = _bounded(buffer[position:], name)
            # Doubling keeps the total work on a long element linear.
            more = text.read(max(_CHUNK, min(len(rest), limits.IMPORT_RECORD_CHARS + 1 - len(rest))))
            if not more:
                raise
            buffer, position = rest + more, 0
        else:
            yield value


def _lines(text: IO[str], head: str, name: str) -> Iterator[Record | int]:
    first = io.StringIO(head + text.readline(limits.IMPORT_RECORD_CHARS))
    number = 0
    while line := first.readline() or text.readline(limits.IMPORT_RECORD_CHARS + 1):
        number += 1
        # server-memory ends without a newline, so two of its files joined have two records on one line.
        position = _next_value(_bounded(line, name), 0)
        while position < len(line):
            try:
                value, end = _DECODER.raw_decode(line, position)
            except ValueError:
                yield number
                break
            yield from _unwrapped(value)
            position = _next_value(line, end)


def _next_value(text: str, position: int) -> int:
    found = _VALUE.search(text, position)
    return found.start() if found else len(text)


def _unwrapped(value: object) -> Iterator[Record]:
    """The records in a document: itself, unless it is a whole graph or wraps a list of records."""
    record = mapping(value)
    inner = [
        *({**mapping(row), "type": "entity"} for row in sequence(record.get("entities")) if "name" in mapping(row)),
        *({**mapping(row), "type": "relation"} for row in sequence(record.get("relations")) if "to" in mapping(row)),
        *(mapping(row) for key in _LISTS for row in sequence(record.get(key))),
    ]
    yield from inner if inner and not reader_of(record) else [record]
