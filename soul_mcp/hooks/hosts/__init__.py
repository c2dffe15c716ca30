"""One file for each host that has hooks. A new one is a `HostProtocol`, listed here."""

from soul_mcp.hooks.event import HostProtocol
from soul_mcp.hooks.hosts.claude_code import ClaudeCode
from soul_mcp.hooks.hosts.codex import Codex
from soul_mcp.hooks.hosts.cursor import Cursor
from soul_mcp.hooks.hosts.gemini import Gemini
from soul_mcp.hooks.hosts.vscode import VSCode

PROTOCOLS: dict[str, HostProtocol] = {
    protocol.name: protocol for protocol in (ClaudeCode(), Codex(), Cursor(), Gemini(), VSCode())
}
