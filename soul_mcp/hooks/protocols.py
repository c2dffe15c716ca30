"""How each host talks to a hook. A new host is a `HostProtocol`, listed in `PROTOCOLS`."""

import contextlib
import json
import os
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.hooks.event import Event, Kind

# Claude Code passes on the model's working notes before the summary proper.
_CLAUDE_SUMMARY = re.compile(r"(?:\A|</analysis>)\s*<summary>(.*)</summary>\Z", re.DOTALL)
_CURSOR_IDS = re.compile(rb'"(?:conversation_id|generation_id|hook_event_name)": ?"[\w-]*"')
# Copilot writes its transcript about a tenth of a second late.
_COPILOT_DELAY_SECONDS = 0.7
_TRANSCRIPT_TAIL_BYTES = 2 * limits.MIB


class Payload:
    """The JSON object that a host sent, and the variables that it set for the hook."""

    def __init__(self, fields: dict[str, Any], variables: Mapping[str, str]) -> None:
        self.fields = fields
        self.variables = variables
        self.event_name = self.text("hook_event_name", "hookEventName")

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


class HostProtocol:
    """The defaults are the conventions that Claude Code set and others follow."""

    name: ClassVar[str]
    # The host's names of the events that we ask for.
    events: ClassVar[dict[str, Kind]] = {
        "SessionStart": Kind.START,
        "UserPromptSubmit": Kind.PROMPT,
        "Stop": Kind.ANSWER,
        "SubagentStart": Kind.SUBAGENT,
    }
    # The field of an ANSWER that holds its text.
    answer_field: ClassVar[str] = "last_assistant_message"
    # What a START really is, by its `source`.
    sources: ClassVar[dict[str, Kind]] = {"resume": Kind.RESUME, "compact": Kind.RESTART}

    def payload(self, data: bytes, variables: Mapping[str, str]) -> Payload:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(fields := json.loads(data), dict):
                return Payload(fields, variables)
        raise InvalidArgument("Standard input is not a host's event. Send one JSON object.")

    def sender_of(self, payload: Payload) -> "HostProtocol":
        """The host that sent this to a hook in this host's settings."""
        return self

    def read(self, payload: Payload) -> Event | None:
        """None for an event that is nothing to us."""
        kind = self.kind(payload)
        if kind is None:
            return None
        return Event(
            kind,
            host=self.name,
            conversation=payload.text("conversation_id", "session_id", "sessionId"),
            folder=self.folder(payload),
            text=self.text(kind, payload),
            unattended=self.is_unattended(payload),
            cleared="" if payload.text("source") == "clear" else None,
        )

    def kind(self, payload: Payload) -> Kind | None:
        kind = self.events.get(payload.event_name)
        if kind is Kind.SUBAGENT:
            return kind
        # A subagent's prompts are written by another agent, and its answers go to that agent. A second reply answers
        # some other program's hook, and not the person.
        if payload.text("agent_id") or payload.fields.get("stop_hook_active") is True:
            return None
        if kind is Kind.CLEAR and payload.text("reason") != "clear":
            return None
        return self.sources.get(payload.text("source"), kind) if kind is Kind.START else kind

    def folder(self, payload: Payload) -> str:
        return payload.text("cwd")

    def text(self, kind: Kind, payload: Payload) -> str:
        return payload.text(self.answer_field if kind is Kind.ANSWER else "prompt")

    def is_unattended(self, payload: Payload) -> bool:
        return False

    def reply(self, payload: Payload, context: str) -> dict[str, Any]:
        """The JSON that hands `context`, which may be empty, to the host. If it is empty too, nothing is printed."""
        if not context:
            return {}
        return {"hookSpecificOutput": {"hookEventName": payload.event_name, "additionalContext": context}}


class ClaudeCode(HostProtocol):
    name = "claude-code"
    events: ClassVar = HostProtocol.events | {"PostCompact": Kind.COMPACTION, "SessionEnd": Kind.CLEAR}

    def sender_of(self, payload: Payload) -> HostProtocol:
        is_vscode = "github.copilot-chat" in payload.text("transcript_path").lower()
        return PROTOCOLS["vscode"] if is_vscode or _is_copilots_runtime(payload) else self

    def read(self, payload: Payload) -> Event | None:
        # Cursor also runs the hooks in Claude Code's settings, and would not understand the reply.
        event = None if "cursor_version" in payload.fields else super().read(payload)
        return event and replace(event, window=payload.variables.get("CLAUDE_PID", ""))

    def folder(self, payload: Payload) -> str:
        # `cwd` follows the agent's `cd`, while the server stays in the project where it was started.
        return payload.variables.get("CLAUDE_PROJECT_DIR") or super().folder(payload)

    def text(self, kind: Kind, payload: Payload) -> str:
        if kind is not Kind.COMPACTION:
            return super().text(kind, payload)
        summary = payload.text("compact_summary")
        found = _CLAUDE_SUMMARY.search(summary)
        return found[1].strip() if found else summary

    def is_unattended(self, payload: Payload) -> bool:
        return payload.variables.get("CLAUDE_CODE_SESSION_ATTENDED") == "0"


class Codex(HostProtocol):
    """Codex gives no summary of a compaction, and follows it with a SessionStart whose source is "compact"."""

    name = "codex"

    def is_unattended(self, payload: Payload) -> bool:
        """The transcript's first row says whether `codex exec` began it."""
        faults = OSError, ValueError, LookupError, TypeError
        with contextlib.suppress(*faults), open(payload.text("transcript_path"), "rb") as transcript:
            return bool(json.loads(transcript.readline())["payload"]["source"] == "exec")
        return False


class Cursor(HostProtocol):
    name = "cursor"
    events: ClassVar = {
        "sessionStart": Kind.START,
        "beforeSubmitPrompt": Kind.PROMPT,
        "preCompact": Kind.SILENT_COMPACTION,
        "afterAgentResponse": Kind.ANSWER,
    }
    answer_field = "text"

    def payload(self, data: bytes, variables: Mapping[str, str]) -> Payload:
        """On Windows, Cursor has PowerShell pipe a temporary file to the hook, so that file is read instead.

        PowerShell takes it to be in the system's code page, which spoils all but ASCII, at times beyond repair.
        """
        ids, folder = _CURSOR_IDS.findall(data), variables.get("TEMP")
        originals = []
        for file in Path(folder).glob("cursor-hook-payload-*.json") if folder and ids else ():
            # The file of another event goes when that event's hooks have ended.
            with contextlib.suppress(OSError):
                if _CURSOR_IDS.findall(original := file.read_bytes()) == ids:
                    originals.append(original)
        # Two answers to one prompt have the same ids, and differ in their words.
        words = set(data.split())
        data = min(originals, key=lambda original: len(words ^ set(original.split())), default=data)
        return super().payload(data, variables)

    def folder(self, payload: Payload) -> str:
        roots = payload.fields.get("workspace_roots")
        if isinstance(roots, list) and roots and isinstance(roots[0], str):
            # On Windows a root is written like the path of a URL: /c:/Users/...
            return re.sub(r"^/(?=[A-Za-z]:)", "", roots[0])
        # A user's hooks run in ~/.cursor, so the working directory says nothing. The user's folder is no project.
        return payload.variables.get("CURSOR_PROJECT_DIR") or "~"

    def is_unattended(self, payload: Payload) -> bool:
        return payload.fields.get("is_background_agent") is True

    def reply(self, payload: Payload, context: str) -> dict[str, Any]:
        reply: dict[str, Any] = {"continue": True} if self.kind(payload) is Kind.PROMPT else {}
        return reply | ({"additional_context": context} if context else {})


class Gemini(HostProtocol):
    name = "gemini"
    # PreCompress is of no use: it fires before every request to the model, whether or not anything is compressed.
    events: ClassVar = {
        "SessionStart": Kind.START,
        "BeforeAgent": Kind.PROMPT,
        "AfterAgent": Kind.ANSWER,
        "SessionEnd": Kind.CLEAR,
    }
    answer_field = "prompt_response"
    # Gemini CLI drops the hook's opening context when it resumes a conversation, so that is a start like any other.
    sources: ClassVar = {}

    def read(self, payload: Payload) -> Event | None:
        event = super().read(payload)
        if event is None or event.kind not in (Kind.START, Kind.PROMPT):
            return event
        # In the transcript, these tags hold the summary that takes the place of the older turns.
        before_end, ended, _ = payload.transcript_tail().rpartition(b"</state_snapshot>")
        _, started, summary = before_end.rpartition(b"<state_snapshot>")
        return replace(event, last_compaction=summary.decode(errors="replace") if started and ended else "")

    def text(self, kind: Kind, payload: Payload) -> str:
        text = super().text(kind, payload)
        return "" if text == "[no response text]" else text


class VSCode(HostProtocol):
    """VS Code's own agent, and Copilot's runtime, which VS Code offers too and which is Copilot's command line."""

    name = "vscode"
    events: ClassVar = HostProtocol.events | {"PreCompact": Kind.SILENT_COMPACTION}

    def read(self, payload: Payload) -> Event | None:
        event = super().read(payload)
        if event is None:
            return None
        return replace(
            event,
            # Both run the hooks in Claude Code's settings beside their own.
            may_come_twice=True,
            stamp=payload.text("agent_id", "timestamp"),
            task_follows=event.kind is Kind.SUBAGENT and not _is_copilots_runtime(payload),
        )

    def kind(self, payload: Payload) -> Kind | None:
        # Copilot's runtime sends this one event without its name.
        return Kind.SUBAGENT if not payload.event_name and "agentName" in payload.fields else super().kind(payload)

    def text(self, kind: Kind, payload: Payload) -> str:
        """The Stop event has no text, so the answer is what the transcript ends with."""
        if kind is not Kind.ANSWER:
            return super().text(kind, payload)
        rows = payload.transcript_tail().splitlines()
        give_up = time.monotonic() + _COPILOT_DELAY_SECONDS
        while _is_copilots_runtime(payload) and not any(b'"agentStop"' in row for row in rows[-1:]):
            if time.monotonic() > give_up:
                return ""
            time.sleep(0.02)
            rows = payload.transcript_tail().splitlines()
        return _last_answer(rows)

    def reply(self, payload: Payload, context: str) -> dict[str, Any]:
        # Copilot's runtime reads only the field at the top.
        return super().reply(payload, context) | ({"additionalContext": context} if context else {})


def _is_copilots_runtime(payload: Payload) -> bool:
    return "COPILOT_PROJECT_DIR" in payload.variables


def _last_answer(rows: list[bytes]) -> str:
    """What the main agent said last, unless a prompt has come since."""
    for line in reversed(rows):
        # The first line may be cut, and the last may be half written.
        with contextlib.suppress(ValueError, LookupError, TypeError):
            row = json.loads(line)
            kind = "" if "agentId" in row else row["type"]
            if kind == "user.message":
                break
            if kind == "assistant.message" and (answer := Payload(dict(row["data"]), {}).text("content")):
                return answer
    return ""


PROTOCOLS: dict[str, HostProtocol] = {
    protocol.name: protocol for protocol in (ClaudeCode(), Codex(), Cursor(), Gemini(), VSCode())
}
