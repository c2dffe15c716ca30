"""JSON-RPC messages as lines of bytes, with an answer for each request that cannot be read."""

import json
import re
from collections.abc import Iterator
from typing import BinaryIO

import mcp.types as types

from soul_mcp import limits

_EDGE = 512
_ID = rb'"id"\s*:\s*(-?[1-9]\d{0,30}|0|"[ !#-\[\]-~]*")'
_MEMBER = rb'"\w+"\s*:\s*"[^"\\]*"'
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%s\s*,\s*)*?%s" % (_MEMBER, _ID))
_ID_LAST = re.compile(rb"%s(?:\s*,\s*%s)*\s*\}\s*\Z" % (_ID, _MEMBER))


class Refusal(types.JSONRPCError):
    """The answer to a line that was not passed on."""


def read(wire: BinaryIO) -> Iterator[types.JSONRPCMessage]:
    while line := wire.readline(limits.REQUEST_BYTES + 1):
        if len(line) > limits.REQUEST_BYTES:
            head, tail = line[:_EDGE], line[-_EDGE:]
            while not tail.endswith(b"\n") and (line := wire.readline(limits.MIB)):
                tail = (tail + line)[-_EDGE:]
            reason = f"TOO_LARGE: the request has more than {limits.REQUEST_BYTES:,} bytes. Split or shorten it."
            yield _refusal(types.INVALID_REQUEST, reason, head, tail)
        elif not line.isspace():
            yield _parse(line)


def _parse(line: bytes) -> types.JSONRPCMessage:
    code = types.PARSE_ERROR
    try:
        # The standard parser lets broken characters through, so that the envelope can name the field holding them.
        value = json.loads(line.decode("utf-8-sig", "surrogateescape"))
        code = types.INVALID_REQUEST
        if isinstance(value, dict) and "method" in value and value.get("id") is not None:
            return types.JSONRPCRequest.model_validate(value)
        return types.jsonrpc_message_adapter.validate_python(value)
    except RecursionError:
        reason = "TOO_LARGE: the request is nested too deeply. Send the fields of `input` as plain values."
    except ValueError:
        reason = "INVALID_ARGUMENT: the line is not a JSON-RPC 2.0 message. Send one JSON object per line."
    return _refusal(code, reason, line[:_EDGE], line[-_EDGE:])


def _refusal(code: int, reason: str, head: bytes, tail: bytes) -> Refusal:
    # Clients put the id before or after the parameters. Without it, the caller would wait for its timeout.
    found = _ID_FIRST.match(head) or _ID_LAST.search(tail)
    error = types.ErrorData(code=code, message=reason)
    return Refusal(jsonrpc="2.0", id=json.loads(found[1]) if found else None, error=error)


def render(message: types.JSONRPCMessage) -> bytes:
    try:
        return message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
    except ValueError:
        # An id or a method name with a lone surrogate can only be echoed as an escape.
        return json.dumps(message.model_dump(by_alias=True, exclude_unset=True)).encode() + b"\n"
