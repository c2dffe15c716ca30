"""The events of Codex."""

from typing import ClassVar

from soul_mcp.hooks.event import HostProtocol, Kind


class Codex(HostProtocol):
    name = "codex"
    # Codex gives no summary of a compaction, and follows it with a SessionStart whose source is "compact".
    events: ClassVar = {"SessionStart": Kind.START, "UserPromptSubmit": Kind.PROMPT, "Stop": Kind.ANSWER}
