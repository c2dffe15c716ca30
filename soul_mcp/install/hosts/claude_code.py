"""The settings of Claude Code."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from soul_mcp.config import folder_setting
from soul_mcp.hooks.hosts import PROTOCOLS
from soul_mcp.install.host import SERVER_NAME, HookSettings, Host, Variables
from soul_mcp.install.hostfile import Json

_PLUGIN = "soul@soul-mcp"


def _settings_folder() -> Path:
    return folder_setting("CLAUDE_CONFIG_DIR", "~/.claude")


class _Hooks(HookSettings):
    protocol = PROTOCOLS["claude-code"]
    # Without this, Claude Code on Windows runs a command in Git Bash if that is installed.
    powershell_fields: ClassVar = {"shell": "powershell"}
    approval_rule = f"mcp__{SERVER_NAME}"

    def file(self, scope: str) -> Path:
        if scope == "user":
            return _settings_folder() / "settings.json"
        # The commands hold this machine's paths, so they go in the file that a team does not share.
        return Path.cwd() / ".claude" / "settings.local.json"

    def faults(self, settings: Json) -> Iterator[str]:
        if settings.get("disableAllHooks"):
            yield "disableAllHooks is set, so no hook runs. Remove it."
        plugins = settings.get("enabledPlugins")
        if isinstance(plugins, dict) and plugins.get(_PLUGIN):
            yield f"the plugin runs the same hooks a second time. Run `claude plugin uninstall {_PLUGIN}`."


class ClaudeCode(Host):
    name = "claude-code"
    title = "Claude Code"
    program = "claude"
    next_step = "Start Claude Code anew; `claude mcp list` shows the connection."
    project_file = ".mcp.json"
    # Without alwaysLoad, the first turn does not wait for a server that a busy machine starts slowly.
    fields: ClassVar = {"type": "stdio", "alwaysLoad": True}
    variables = Variables.INHERITED
    approval_advice = "Claude Code asks before it calls a tool, and `claude -p` refuses. --approve allows ours."
    hooks = _Hooks()

    def user_file(self) -> Path:
        return folder_setting("CLAUDE_CONFIG_DIR", "~") / ".claude.json"

    def settings_folder(self) -> Path:
        return _settings_folder()

    def is_on_this_machine(self) -> bool:
        return super().is_on_this_machine() or self.user_file().exists()
