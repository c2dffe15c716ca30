"""The events of VS Code."""

import contextlib
import json
from typing import ClassVar

from soul_mcp.hooks.event import HostProtocol, Kind, Payload


class VSCode(HostProtocol):
    name = "vscode"
    events: ClassVar = {
        "SessionStart": Kind.START,
        "UserPromptSubmit": Kind.PROMPT,
        "PreCompact": Kind.SILENT_COMPACTION,
        "Stop": Kind.ANSWER,
    }
    # VS Code runs Claude Code's hooks beside its own.
    sends_events_twice = True

    def text(self, kind: Kind, payload: Payload) -> str:
        return _last_answer(payload.transcript_tail()) if kind is Kind.ANSWER else super().text(kind, payload)


def is_sender_of(payload: Payload) -> bool:
    return "github.copilot-chat" in payload.text("transcript_path").lower()


def _last_answer(transcript: bytes) -> str:
    """What the agent said last, unless a prompt has come since. The Stop event itself has no text."""
    for line in reversed(transcript.splitlines()):
        # The first line may be cut, and the last may be half written.
        with contextlib.suppress(ValueError, LookupError, TypeError):
            row = json.loads(line)
            if row["type"] == "user.message":
                break
            if row["type"] == "assistant.message" and (answer := Payload(dict(row["data"]), {}).text("content")):
                return answer
    return ""
