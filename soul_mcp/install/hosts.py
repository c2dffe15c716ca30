"""Where each host keeps its settings, and in what form. A new host is a `Host`, listed in `HOSTS`."""

import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar

from soul_mcp.config import absolute, folder_setting
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.hooks.event import Kind
from soul_mcp.hooks.protocols import PROTOCOLS
from soul_mcp.install.hostfile import HostFile, Json

# The server's name in every host's settings.
SERVER_NAME = "soul"
_HOOK_SECONDS = 15


class Variables(Enum):
    """How a variable of the host's own environment reaches the server."""

    NEVER = auto()
    INHERITED = auto()
    # The entry lists its name in `env_vars`.
    LISTED = auto()
    # The entry's `env` gives it a placeholder, which the host fills in.
    PLACEHOLDER = auto()


class Host(ABC):
    """What `install` and `doctor` need to know about a host. The defaults are what most hosts do."""

    name: ClassVar[str]
    title: ClassVar[str]
    # The host's command, whose presence shows that it is installed.
    program: ClassVar[str | None] = None
    next_step: ClassVar[str]
    # Where the host's agent may keep a memory of its own, relative to the folder of the host's settings.
    memory_places: ClassVar[tuple[str, ...]] = ()

    project_file: ClassVar[str | None] = None
    default_scope: ClassVar[str] = "user"
    servers_key: ClassVar[str] = "mcpServers"
    # What a new entry holds beside its command, and in its `env`.
    fields: ClassVar[Json] = {}
    env: ClassVar[dict[str, str]] = {}
    variables: ClassVar[Variables] = Variables.NEVER
    placeholder: ClassVar[str] = "${env:%s}"

    # What lets the agent call our tools without asking: fields of the entry, or a rule beside the hooks.
    approval_fields: ClassVar[Json] = {}
    approval_rule: ClassVar[str | None] = None
    # What the person has to do for the tools, unless they are approved in the settings, and for a changed hook.
    approval_advice: ClassVar[str]
    hooks_approval_advice: ClassVar[str] = ""

    # Whether an event's hooks stand in groups, each with a `hooks` list of its own.
    hooks_are_grouped: ClassVar[bool] = True
    # What their file must hold beside `hooks`, and whether it is ours alone, so that it goes when they go.
    hooks_file_fields: ClassVar[Json] = {}
    hooks_file_is_ours: ClassVar[bool] = False
    # What a hook holds beside its command, and what more if the command is written for PowerShell.
    hook_fields: ClassVar[Json] = {"type": "command", "timeout": _HOOK_SECONDS}
    start_hook_fields: ClassVar[Json] = {}
    powershell_fields: ClassVar[Json] = {}

    @abstractmethod
    def user_file(self) -> Path:
        """The file with the user's own list of servers."""

    @property
    def scopes(self) -> tuple[str, ...]:
        return ("user", "project") if self.project_file else ("user",)

    @property
    def events(self) -> dict[str, Kind]:
        """The events that we ask for. Empty if the host has no hooks."""
        return PROTOCOLS[self.name].events if self.name in PROTOCOLS else {}

    def servers_file(self, scope: str) -> Path:
        if scope == "user":
            return self.user_file()
        if self.project_file is None:
            raise InvalidArgument(f"{self.title} has no settings per project. Leave out --scope.")
        return Path.cwd() / self.project_file

    def hooks_file(self, scope: str) -> Path:
        return self.servers_file(scope)

    def settings_folder(self) -> Path:
        return self.user_file().parent

    def is_on_this_machine(self) -> bool:
        has_settings = self.settings_folder().is_dir() or self.user_file().exists()
        return has_settings or bool(self.program and shutil.which(self.program))

    def hook_faults(self, settings: Json) -> Iterator[str]:
        """Why hooks that are written correctly will not work, each with its fix. `settings` is their file's value."""
        yield from ()

    def hooks_await_approval(self, scope: str) -> bool:
        """Whether the host's files show that the person has yet to follow `hooks_approval_advice`."""
        return False


class ClaudeDesktop(Host):
    name = "claude-desktop"
    title = "Claude Desktop"
    next_step = "Quit Claude Desktop and open it again."
    approval_advice = "Claude Desktop asks before the first call of each tool. Only its own settings can allow them."

    def user_file(self) -> Path:
        folder = _applications_folder() / "Claude"
        if sys.platform == "win32":
            # The Microsoft Store build reads a private copy of the folder.
            packages = folder_setting("LOCALAPPDATA", "~/AppData/Local") / "Packages"
            folder = next(packages.glob("Claude_*/LocalCache/Roaming/Claude"), folder)
        return folder / "claude_desktop_config.json"


class ClaudeCode(Host):
    name = "claude-code"
    title = "Claude Code"
    program = "claude"
    next_step = "Start Claude Code anew; `claude mcp list` shows the connection."
    memory_places = ("projects",)
    project_file = ".mcp.json"
    # Without alwaysLoad, the first turn does not wait for a server that a busy machine starts slowly.
    fields: ClassVar = {"type": "stdio", "alwaysLoad": True}
    variables = Variables.INHERITED
    approval_rule = f"mcp__{SERVER_NAME}"
    approval_advice = "Claude Code asks before it calls a tool, and `claude -p` refuses. --approve allows ours."
    # Without this, Claude Code on Windows runs a command in Git Bash if that is installed.
    powershell_fields: ClassVar = {"shell": "powershell"}

    def user_file(self) -> Path:
        return folder_setting("CLAUDE_CONFIG_DIR", "~") / ".claude.json"

    def settings_folder(self) -> Path:
        return folder_setting("CLAUDE_CONFIG_DIR", "~/.claude")

    def hooks_file(self, scope: str) -> Path:
        if scope == "user":
            return self.settings_folder() / "settings.json"
        # The commands hold this machine's paths, so they go in the file that a team does not share.
        return Path.cwd() / ".claude" / "settings.local.json"

    def hook_faults(self, settings: Json) -> Iterator[str]:
        if settings.get("disableAllHooks"):
            yield "disableAllHooks is set, so no hook runs. Remove it."
        plugins, ours = settings.get("enabledPlugins"), "soul@soul-mcp"
        if isinstance(plugins, dict) and plugins.get(ours):
            yield f"the plugin runs the same hooks a second time. Run `claude plugin uninstall {ours}`."


class Codex(Host):
    name = "codex"
    title = "Codex"
    program = "codex"
    next_step = "Start Codex anew; `codex mcp list` shows the entry."
    memory_places = ("memories/memory_summary.md",)
    project_file = ".codex/config.toml"
    servers_key = "mcp_servers"
    # With these, the first turn waits for the server, and the model gets our tools without searching for them.
    fields: ClassVar = {"required": True, "startup_timeout_sec": 60, "omit_tools_from": ["deferred"]}
    variables = Variables.LISTED
    approval_fields: ClassVar = {"default_tools_approval_mode": "approve"}
    approval_advice = "Codex asks before it calls the files tool, and `codex exec` refuses. --approve allows it."
    hooks_approval_advice = "Codex runs a new or changed hook only once you have approved it. Type /hooks in Codex."
    # Codex shows the model only the start of a text over 2,500 tokens. The hook keeps to its own limit.
    start_hook_fields: ClassVar = {"additionalContextLimit": 0}

    def user_file(self) -> Path:
        return folder_setting("CODEX_HOME", "~/.codex") / "config.toml"

    def hooks_file(self, scope: str) -> Path:
        return self.servers_file(scope).with_name("hooks.json")

    def hook_faults(self, settings: Json) -> Iterator[str]:
        if HostFile(self.user_file()).section("features").get("hooks") is False:
            yield f"no hook runs. Remove `hooks = false` from [features] in {self.user_file()}."

    def hooks_await_approval(self, scope: str) -> bool:
        # An approval is kept under the name FILE:EVENT:GROUP:POSITION.
        approvals = HostFile(self.user_file()).section("hooks", "state")
        return absolute(self.hooks_file(scope)) not in {absolute(name.rsplit(":", 3)[0]) for name in approvals}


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
    hooks_are_grouped = False
    hooks_file_fields: ClassVar = {"version": 1}
    hook_fields: ClassVar = {"timeout": _HOOK_SECONDS}

    def user_file(self) -> Path:
        return Path.home() / ".cursor" / "mcp.json"

    def hooks_file(self, scope: str) -> Path:
        return self.servers_file(scope).with_name("hooks.json")


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    program = "gemini"
    next_step = "Start Gemini CLI anew in a trusted folder; `gemini mcp list` shows the connection."
    memory_places = ("GEMINI.md", "tmp")
    project_file = ".gemini/settings.json"
    variables = Variables.PLACEHOLDER
    placeholder = "${%s}"
    approval_fields: ClassVar = {"trust": True}
    approval_advice = "Gemini CLI asks before it calls a tool, and `gemini -p` leaves ours out. --approve allows them."
    # The timeout is in milliseconds.
    hook_fields: ClassVar = {"name": SERVER_NAME, "type": "command", "timeout": _HOOK_SECONDS * 1000}

    def user_file(self) -> Path:
        return folder_setting("GEMINI_CLI_HOME", "~") / ".gemini" / "settings.json"

    def hook_faults(self, settings: Json) -> Iterator[str]:
        switches = settings.get("hooksConfig")
        if isinstance(switches, dict):
            if switches.get("enabled") is False:
                yield "hooksConfig.enabled is false, so no hook runs. Remove it."
            if SERVER_NAME in (switches.get("disabled") or ()):
                yield f"our hooks are switched off. Type `/hooks enable {SERVER_NAME}` in Gemini CLI."
        if (self.settings_folder() / "extensions" / SERVER_NAME).exists():
            yield f"the extension runs the same hooks a second time. Run `gemini extensions uninstall {SERVER_NAME}`."


class VSCode(Host):
    name = "vscode"
    title = "VS Code"
    program = "code"
    next_step = "In VS Code, run `MCP: List Servers` and start soul."
    memory_places = ("globalStorage/github.copilot-chat/memory-tool/memories",)
    project_file = ".vscode/mcp.json"
    # The user's file moves with the edition, the profile and remote windows.
    default_scope = "project"
    servers_key = "servers"
    fields: ClassVar = {"type": "stdio"}
    variables = Variables.PLACEHOLDER
    approval_advice = "VS Code asks whether you trust the server, and before it calls a tool. Allow ours there."
    hooks_are_grouped = False
    # Copilot's command line reads the same folders, and needs the version.
    hooks_file_fields: ClassVar = {"version": 1}
    hooks_file_is_ours = True

    def user_file(self) -> Path:
        return _applications_folder() / "Code" / "User" / "mcp.json"

    def hooks_file(self, scope: str) -> Path:
        folder = Path.home() / ".copilot" if scope == "user" else Path.cwd() / ".github"
        return folder / "hooks" / f"{SERVER_NAME}.json"


def _applications_folder() -> Path:
    """Where desktop programs keep their settings."""
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    if sys.platform == "win32":
        return folder_setting("APPDATA", "~/AppData/Roaming")
    return folder_setting("XDG_CONFIG_HOME", "~/.config")


HOSTS: dict[str, Host] = {
    host.name: host for host in (ClaudeDesktop(), ClaudeCode(), Cursor(), VSCode(), Codex(), Gemini())
}
