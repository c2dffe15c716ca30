"""The events of Claude Code."""

import re
from typing import ClassVar

from soul_mcp.hooks.event import Event, HostProtocol, Kind, Payload
from soul_mcp.hooks.hosts import vscode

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
        if vscode.is_sender_of(payload):
            return vscode.VSCode().read(payload)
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
