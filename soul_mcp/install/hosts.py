"""Where each host keeps its settings, and in what form. A new host is a `Host`, listed in `HOSTS`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from soul_mcp.config import absolute, folder_setting
from soul_mcp.hooks.event import Kind
from soul_mcp.hooks.protocols import PROTOCOLS
from soul_mcp.install.host import HOOK_SECONDS, SERVER_NAME, HookSettings, Host, Variables, applications_folder
from soul_mcp.install.hostfile import HostFile, Json

_CLAUDE_PLUGIN = "soul@soul-mcp"


def _claude_code_folder() -> Path:
    return folder_setting("CLAUDE_CONFIG_DIR", "~/.claude")


class _ClaudeCodeHooks(HookSettings):
    protocol = PROTOCOLS["claude-code"]
    # Without this, Claude Code on Windows runs a command in Git Bash if that is installed.
    powershell_fields: ClassVar = {"shell": "powershell"}
    approval_rule = f"mcp__{SERVER_NAME}"

    def file(self, scope: str) -> Path:
        if scope == "user":
            return _claude_code_folder() / "settings.json"
        # The commands hold this machine's paths, so they go in the file that a team does not share.
        return Path.cwd() / ".claude" / "settings.local.json"

    def faults(self, settings: Json) -> Iterator[str]:
        if settings.get("disableAllHooks"):
            yield "disableAllHooks is set, so no hook runs. Remove it."
        plugins = settings.get("enabledPlugins")
        if isinstance(plugins, dict) and plugins.get(_CLAUDE_PLUGIN):
            yield f"the plugin runs the same hooks a second time. Run `claude plugin uninstall {_CLAUDE_PLUGIN}`."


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
    hooks = _ClaudeCodeHooks()

    def user_file(self) -> Path:
        return folder_setting("CLAUDE_CONFIG_DIR", "~") / ".claude.json"

    def settings_folder(self) -> Path:
        return _claude_code_folder()

    def memory_places(self) -> list[Path]:
        return [_claude_code_folder() / "projects"]

    def is_on_this_machine(self) -> bool:
        return super().is_on_this_machine() or self.user_file().exists()


class ClaudeDesktop(Host):
    name = "claude-desktop"
    title = "Claude Desktop"
    next_step = "Quit Claude Desktop and open it again."
    approval_advice = "Claude Desktop asks before the first call of each tool. Only its own settings can allow them."

    def user_file(self) -> Path:
        folder = applications_folder() / "Claude"
        if sys.platform == "win32":
            # The Microsoft Store build reads a private copy of the folder.
            packages = folder_setting("LOCALAPPDATA", "~/AppData/Local") / "Packages"
            folder = next(packages.glob("Claude_*/LocalCache/Roaming/Claude"), folder)
        return folder / "claude_desktop_config.json"


def _codex_file() -> Path:
    return folder_setting("CODEX_HOME", "~/.codex") / "config.toml"


class _CodexHooks(HookSettings):
    protocol = PROTOCOLS["codex"]
    approval_advice = "Codex runs a new or changed hook only once you have approved it. Type /hooks in Codex."

    def file(self, scope: str) -> Path:
        folder = _codex_file().parent if scope == "user" else Path.cwd() / ".codex"
        return folder / "hooks.json"

    def fields(self, kind: Kind) -> Json:
        # Codex shows the model only the start of a text over 2,500 tokens. The hook keeps to its own limit.
        return super().fields(kind) | ({"additionalContextLimit": 0} if kind is Kind.START else {})

    def faults(self, settings: Json) -> Iterator[str]:
        if HostFile(_codex_file()).section("features").get("hooks") is False:
            yield f"no hook runs. Remove `hooks = false` from [features] in {_codex_file()}."

    def await_approval(self, scope: str) -> bool:
        # An approval is kept under the name FILE:EVENT:GROUP:POSITION.
        approvals = HostFile(_codex_file()).section("hooks", "state")
        return absolute(self.file(scope)) not in {absolute(name.rsplit(":", 3)[0]) for name in approvals}


class Codex(Host):
    name = "codex"
    title = "Codex"
    program = "codex"
    next_step = "Start Codex anew; `codex mcp list` shows the entry."
    project_file = ".codex/config.toml"
    servers_key = "mcp_servers"
    # With these, the first turn waits for the server, and the model gets our tools without searching for them.
    fields: ClassVar = {"required": True, "startup_timeout_sec": 60, "omit_tools_from": ["deferred"]}
    variables = Variables.LISTED
    approval_fields: ClassVar = {"default_tools_approval_mode": "approve"}
    approval_advice = "Codex asks before it calls the files tool, and `codex exec` refuses. --approve allows it."
    hooks = _CodexHooks()

    def user_file(self) -> Path:
        return _codex_file()

    def memory_places(self) -> list[Path]:
        return [self.settings_folder() / "memories" / "memory_summary.md"]


class _CursorHooks(HookSettings):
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
    hooks = _CursorHooks()

    def user_file(self) -> Path:
        return Path.home() / ".cursor" / "mcp.json"


def _gemini_folder() -> Path:
    return folder_setting("GEMINI_CLI_HOME", "~") / ".gemini"


class _GeminiHooks(HookSettings):
    protocol = PROTOCOLS["gemini"]

    def file(self, scope: str) -> Path:
        return Gemini().servers_file(scope)

    def fields(self, kind: Kind) -> Json:
        # The timeout is in milliseconds.
        return {"name": SERVER_NAME, "type": "command", "timeout": HOOK_SECONDS * 1000}

    def faults(self, settings: Json) -> Iterator[str]:
        switches = settings.get("hooksConfig")
        if isinstance(switches, dict):
            if switches.get("enabled") is False:
                yield "hooksConfig.enabled is false, so no hook runs. Remove it."
            if SERVER_NAME in (switches.get("disabled") or ()):
                yield f"our hooks are switched off. Type `/hooks enable {SERVER_NAME}` in Gemini CLI."
        if (_gemini_folder() / "extensions" / SERVER_NAME).exists():
            yield f"the extension runs the same hooks a second time. Run `gemini extensions uninstall {SERVER_NAME}`."


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    program = "gemini"
    next_step = "Start Gemini CLI anew in a trusted folder; `gemini mcp list` shows the connection."
    project_file = ".gemini/settings.json"
    variables = Variables.PLACEHOLDER
    placeholder = "${%s}"
    approval_fields: ClassVar = {"trust": True}
    approval_advice = "Gemini CLI asks before it calls a tool, and `gemini -p` leaves ours out. --approve allows them."
    hooks = _GeminiHooks()

    def user_file(self) -> Path:
        return _gemini_folder() / "settings.json"

    def memory_places(self) -> list[Path]:
        return [_gemini_folder() / "GEMINI.md", _gemini_folder() / "tmp"]


class _VSCodeHooks(HookSettings):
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
    hooks = _VSCodeHooks()

    def user_file(self) -> Path:
        return applications_folder() / "Code" / "User" / "mcp.json"

    def memory_places(self) -> list[Path]:
        return [self.settings_folder() / "globalStorage" / "github.copilot-chat" / "memory-tool" / "memories"]


HOSTS: dict[str, Host] = {
    host.name: host for host in (ClaudeDesktop(), ClaudeCode(), Cursor(), VSCode(), Codex(), Gemini())
}
