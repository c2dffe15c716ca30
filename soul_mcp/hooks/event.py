"""A hook's event in the one form that all hosts are translated to."""

import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument

_TRANSCRIPT_TAIL_BYTES = 2 * limits.MIB


class Kind(Enum):
    # A conversation begins, or goes on without anything that we gave it before.
    START = auto()
    # An earlier conversation goes on, and still holds what we gave it.
    RESUME = auto()
    # A conversation goes on from the host's summary of it.
    RESTART = auto()
    PROMPT = auto()
    # The agent has given its final answer to a prompt.
    ANSWER = auto()
    # The host shortens the conversation, and a RESTART follows.
    COMPACTION = auto()
    # The host shortens the conversation, and the next event that we get is a PROMPT.
    SILENT_COMPACTION = auto()
    # The person ends the conversation with /clear, and a START with another key follows.
    CLEAR = auto()
    # The agent hands a task to a subagent, which knows nothing of the conversation.
    SUBAGENT = auto()


@dataclass(frozen=True)
class Event:
    """A field is empty if the host does not give it."""

    kind: Kind
    host: str
    conversation: str = ""
    # The folder that the host was opened in.
    folder: str = ""
    # The prompt, the answer, or the summary of a compaction.
    text: str = ""
    # Whether the host says that no person takes part, as in a script.
    unattended: bool = False
    # For a PROMPT: the person wants some or all of it not to be kept.
    is_withheld: bool = False
    # For a START after /clear, the key of the cleared conversation, or "" if that is not known. Else None.
    cleared: str | None = None
    # What tells this window of the host from its others.
    window: str = ""
    # Some hosts send no event when they compact a conversation. For those, this value changes with each compaction.
    last_compaction: str = ""
    # Whether the host may send the same event to two of our hooks.
    may_come_twice: bool = False
    # What tells such an event from a new one with the same text.
    stamp: str = ""
    # For a SUBAGENT: its task will come as a PROMPT that looks like the person's.
    task_follows: bool = False


class Payload:
    """The JSON object that a host sent, and the variables that it set for the hook."""

    def __init__(self, fields: dict[str, Any], variables: Mapping[str, str]) -> None:
        self.fields = fields
        self.variables = variables
        self.event_name = self.text("hook_event_name", "hookEventName")

    @classmethod
    def parse(cls, data: bytes, variables: Mapping[str, str]) -> "Payload":
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(fields := json.loads(data), dict):
                return cls(fields, variables)
        raise InvalidArgument("Standard input is not a host's event. Send one JSON object.")

    def text(self, *names: str) -> str:
        """The first of these fields that holds text."""
        for name in names:
            value = self.fields.get(name)
            if isinstance(value, str) and value:
                # A host that cuts a text may split an emoji in half.
                return value.encode(errors="replace").decode().strip()
        return ""

    def transcript_tail(self) -> bytes:
        """The end of the conversation's transcript, which may begin in the middle of a line."""
        try:
            with open(self.text("transcript_path"), "rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _TRANSCRIPT_TAIL_BYTES, 0))
                return file.read()
        except OSError:
            return b""
