"""Reading requests line by line, with a cap on their size and a reason for each line that is refused."""

import json
import re
from collections.abc import Iterator
from typing import BinaryIO

import mcp.types as types
import pydantic_core

from soul_mcp import limits

# A refused line is never parsed, so its id is looked for in this many bytes at either end.
_EDGE_BYTES = 512
_ID = rb'"id"\s*:\s*(-?[1-9]\d{0,30}|0|"[ !#-\[\]-~]*")'
_TEXT_MEMBER = rb'"\w+"\s*:\s*"[^"\\]*"'
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%s\s*,\s*)*?%s" % (_TEXT_MEMBER, _ID))
_ID_LAST = re.compile(rb"%s(?:\s*,\s*%s)*\s*\}\s*\Z" % (_ID, _TEXT_MEMBER))

_TOO_LONG = f"TOO_LARGE: the request has more than {limits.REQUEST_BYTES:,} bytes. Split or shorten it."
_TOO_DEEP = "TOO_LARGE: the request is nested too deeply. Send the fields of `input` as plain values."
_BROKEN_TEXT = "INVALID_ARGUMENT: the request has a lone surrogate or a byte that is not UTF-8. Send whole characters."
_NOT_JSON = "INVALID_ARGUMENT: the line is not a JSON-RPC 2.0 message. Send one JSON object per line."


def read(source: BinaryIO) -> Iterator[str | types.JSONRPCError]:
    """Each line that the SDK can parse. In place of any other line comes the error that answers it."""
    while line := source.readline(limits.REQUEST_BYTES + 1):
        start, end = line[:_EDGE_BYTES], line[-_EDGE_BYTES:]
        if len(line) > limits.REQUEST_BYTES:
            while not end.endswith(b"\n") and (more := source.readline(limits.MIB)):
                end = (end + more)[-_EDGE_BYTES:]
            yield _refusal(types.INVALID_REQUEST, _TOO_LONG, start, end)
        elif not line.isspace():
            line = line.removeprefix(b"\xef\xbb\xbf")
            fault = _fault(line)
            yield _refusal(types.PARSE_ERROR, fault, start, end) if fault else line.decode()


def _fault(line: bytes) -> str | None:
    """Why the line is no JSON object. The SDK would drop it in silence, or answer without naming the cause."""
    try:
        return None if isinstance(pydantic_core.from_json(line), dict) else _NOT_JSON
    except ValueError as error:
        if "recursion" in str(error):
            return _TOO_DEEP
        return _BROKEN_TEXT if re.search("surrogate|unicode|hex escape", str(error)) else _NOT_JSON


def _refusal(code: int, reason: str, start: bytes, end: bytes) -> types.JSONRPCError:
    # Clients put the id before or after the parameters. Without it, the caller would wait for its timeout.
    found = _ID_FIRST.match(start) or _ID_LAST.search(end)
    error = types.ErrorData(code=code, message=reason)
    return types.JSONRPCError(jsonrpc="2.0", id=json.loads(found[1]) if found else None, error=error)
