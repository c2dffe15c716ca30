"""From the name that an MCP client gives itself to the host's name, as `install` and the hooks spell it."""

import functools
import re

from soul_mcp.store.author import Author
from soul_mcp.store.secrets import masked

_LONGEST_NAME = 40
# How each known client's name starts.
_HOSTS = {
    "claude-code": "claude-code",
    "claude-ai": "claude-desktop",
    "codex": "codex",
    "gemini-cli": "gemini",
    "cursor": "cursor",
    "visual-studio-code": "vscode",
}


@functools.lru_cache(64)
def host_called(client_name: str) -> str:
    name = re.sub(r"[\W_]+", "-", masked(client_name[:1000]).lower()).strip("-")[:_LONGEST_NAME]
    host = next((host for start, host in _HOSTS.items() if name.startswith(start)), name)
    # What the person wrote has more standing than what a model wrote, so no client may pass for the person.
    return f"mcp-{host}" if Author(host).is_person else host
