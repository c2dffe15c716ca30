"""The settings of Cursor."""

from pathlib import Path
from typing import ClassVar

from soul_mcp.hooks.event import Kind
from soul_mcp.hooks.hosts import PROTOCOLS
from soul_mcp.install.host import HOOK_SECONDS, HookSettings, Host, Variables
from soul_mcp.install.hostfile import Json


class _Hooks(HookSettings):
    protocol = PROTOCOLS["cursor"]
    grouped = False
    file_fields: ClassVar = {"version": 1}

    def file(self, scope: str) -> Path:
        return Cursor().servers_file(scope).with_name("hooks.json")

    def fields(self, kind: Kind) -> Json:
        return {"timeout": HOOK_SECONDS}


class Cursor(Host):
    name = "cursor"
    title = "Cursor"
    program = "cursor"
    next_step = "Restart Cursor, and see that soul is switched on in its MCP settings."
    project_file = ".cursor/mcp.json"
    fields: ClassVar = {"type": "stdio"}
    # Cursor does not start a server in the open folder.
    env: ClassVar = {"SOUL_WORKDIR": "${workspaceFolder}"}
    variables = Variables.PLACEHOLDER
    approval_advice = "Cursor asks before it calls a tool. Only its own settings can allow ours."
    hooks = _Hooks()

    def user_file(self) -> Path:
        return Path.home() / ".cursor" / "mcp.json"
