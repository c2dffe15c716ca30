"""The events of Cursor."""

import re
from typing import Any, ClassVar

from soul_mcp.hooks.event import HostProtocol, Kind, Payload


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
