"""The settings of VS Code."""

from pathlib import Path
from typing import ClassVar

from soul_mcp.hooks.hosts import PROTOCOLS
from soul_mcp.install.host import SERVER_NAME, HookSettings, Host, Variables, applications_folder


class _Hooks(HookSettings):
    protocol = PROTOCOLS["vscode"]
    grouped = False
    # Copilot's command line reads the same folders, and needs the version.
    file_fields: ClassVar = {"version": 1}
    is_own_file = True

    def file(self, scope: str) -> Path:
        folder = Path.home() / ".copilot" if scope == "user" else Path.cwd() / ".github"
        return folder / "hooks" / f"{SERVER_NAME}.json"


class VSCode(Host):
    name = "vscode"
    title = "VS Code"
    program = "code"
    next_step = "In VS Code, run `MCP: List Servers` and start soul."
    project_file = ".vscode/mcp.json"
    # The user's file moves with the edition, the profile and remote windows.
    default_scope = "project"
    servers_key = "servers"
    fields: ClassVar = {"type": "stdio"}
    variables = Variables.PLACEHOLDER
    approval_advice = "VS Code asks whether you trust the server, and before it calls a tool. Allow ours there."
    hooks = _Hooks()

    def user_file(self) -> Path:
        return applications_folder() / "Code" / "User" / "mcp.json"
