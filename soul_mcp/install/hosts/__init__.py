"""One file for each host. A new one is a `Host`, listed here."""

from soul_mcp.install.host import Host
from soul_mcp.install.hosts.claude_code import ClaudeCode
from soul_mcp.install.hosts.claude_desktop import ClaudeDesktop
from soul_mcp.install.hosts.codex import Codex
from soul_mcp.install.hosts.cursor import Cursor
from soul_mcp.install.hosts.gemini import Gemini
from soul_mcp.install.hosts.vscode import VSCode

HOSTS: dict[str, Host] = {
    host.name: host for host in (ClaudeDesktop(), ClaudeCode(), Cursor(), VSCode(), Codex(), Gemini())
}
