"""How each host talks to a hook. A new host is a `HostProtocol`, listed in `PROTOCOLS`."""

import contextlib
import json
import re
from dataclasses import replace
from typing import Any, ClassVar

from soul_mcp.hooks.event import Event, Kind, Payload


class HostProtocol:
    """How one host talks to a hook. The defaults are the conventions that Claude Code set and others follow."""

    name: ClassVar[str]
    # The host's names of the events that we ask for.
    events: ClassVar[dict[str, Kind]]
    # The field of an ANSWER that holds its text.
    answer_field: ClassVar[str] = "last_assistant_message"
    # What a START really is, by its `source`.
    sources: ClassVar[dict[str, Kind]] = {"resume": Kind.RESUME, "compact": Kind.RESTART}
    sends_events_twice: ClassVar[bool] = False

    def read(self, payload: Payload) -> Event | None:
        """None for an event that is nothing to us."""
        kind = self.events.get(payload.event_name)
        # A subagent's prompts are written by another agent, and its answers go to that agent.
        if kind is None or payload.text("agent_id"):
            return None
        if kind is Kind.START:
            kind = self.sources.get(payload.text("source"), kind)
        return Event(
            kind,
            host=self.name,
            conversation=payload.text("conversation_id", "session_id", "sessionId"),
            folder=self.folder(payload),
            text=self.text(kind, payload),
            may_come_twice=self.sends_events_twice,
        )

    def folder(self, payload: Payload) -> str:
        return payload.text("cwd")

    def text(self, kind: Kind, payload: Payload) -> str:
        return payload.text(self.answer_field if kind is Kind.ANSWER else "prompt")

    def reply(self, payload: Payload, context: str) -> dict[str, Any] | None:
        """The JSON that hands `context`, which may be empty, to the host. None to print nothing."""
        if not context:
            return None
        return {"hookSpecificOutput": {"hookEventName": payload.event_name, "additionalContext": context}}


# Claude Code passes on the model's working notes before the summary proper.
_SUMMARY = re.compile(r"(?:\A|</analysis>)\s*<summary>(.*)</summary>\Z", re.DOTALL)


class ClaudeCode(HostProtocol):
    name = "claude-code"
    events: ClassVar = {
        "SessionStart": Kind.START,
        "UserPromptSubmit": Kind.PROMPT,
        "PostCompact": Kind.COMPACTION,
        "Stop": Kind.ANSWER,
    }

    def read(self, payload: Payload) -> Event | None:
        # Cursor and VS Code also run the hooks in Claude Code's settings. Cursor would not understand the reply.
        if "cursor_version" in payload.fields:
            return None
        if _is_from_vscode(payload):
            return VSCode().read(payload)
        return super().read(payload)

    def folder(self, payload: Payload) -> str:
        # `cwd` follows the agent's `cd`, while the server stays in the project where it was started.
        return payload.variables.get("CLAUDE_PROJECT_DIR") or super().folder(payload)

    def text(self, kind: Kind, payload: Payload) -> str:
        if kind is not Kind.COMPACTION:
            return super().text(kind, payload)
        summary = payload.text("compact_summary")
        found = _SUMMARY.search(summary)
        return found[1].strip() if found else summary


class Codex(HostProtocol):
    name = "codex"
    # Codex gives no summary of a compaction, and follows it with a SessionStart whose source is "compact".
    events: ClassVar = {"SessionStart": Kind.START, "UserPromptSubmit": Kind.PROMPT, "Stop": Kind.ANSWER}


class Cursor(HostProtocol):
    name = "cursor"
    events: ClassVar = {
        "sessionStart": Kind.START,
        "beforeSubmitPrompt": Kind.PROMPT,
        "preCompact": Kind.SILENT_COMPACTION,
        "afterAgentResponse": Kind.ANSWER,
    }
    answer_field = "text"

    def folder(self, payload: Payload) -> str:
        roots = payload.fields.get("workspace_roots")
        if isinstance(roots, list) and roots and isinstance(roots[0], str):
            # On Windows a root is written like the path of a URL: /c:/Users/...
            return re.sub(r"^/(?=[A-Za-z]:)", "", roots[0])
        # A user's hooks run in ~/.cursor, so the working directory says nothing. The user's folder is no project.
        return payload.variables.get("CURSOR_PROJECT_DIR") or "~"

    def reply(self, payload: Payload, context: str) -> dict[str, Any] | None:
        reply: dict[str, Any] = {"continue": True} if self.events.get(payload.event_name) is Kind.PROMPT else {}
        if context:
            reply["additional_context"] = context
        return reply or None


# How the summary that takes the place of the older turns begins, in a row of the transcript.
_SUMMARY_START = b"<state_snapshot>"
_SUMMARY_END = b"</state_snapshot>"


class Gemini(HostProtocol):
    name = "gemini"
    # PreCompress is of no use: it fires before every request to the model, whether or not anything is compressed.
    events: ClassVar = {"SessionStart": Kind.START, "BeforeAgent": Kind.PROMPT, "AfterAgent": Kind.ANSWER}
    answer_field = "prompt_response"
    # Gemini CLI drops the hook's opening context when it resumes a conversation, so that is a start like any other.
    sources: ClassVar = {}

    def read(self, payload: Payload) -> Event | None:
        event = super().read(payload)
        if event is None or event.kind is Kind.ANSWER:
            return event
        return replace(event, last_compaction=_last_summary(payload.transcript_tail()))

    def text(self, kind: Kind, payload: Payload) -> str:
        text = super().text(kind, payload)
        return "" if text == "[no response text]" else text


def _last_summary(transcript: bytes) -> str:
    before_end, found, _ = transcript.rpartition(_SUMMARY_END)
    _, started, summary = before_end.rpartition(_SUMMARY_START)
    return summary.decode(errors="replace") if found and started else ""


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


def _is_from_vscode(payload: Payload) -> bool:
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


PROTOCOLS: dict[str, HostProtocol] = {
    protocol.name: protocol for protocol in (ClaudeCode(), Codex(), Cursor(), Gemini(), VSCode())
}
