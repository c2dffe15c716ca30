"""The hosts, and where each keeps its list of servers."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from soul_mcp.config import folder_setting
from soul_mcp.exceptions import InvalidArgument


@dataclass(frozen=True)
class Host:
    title: str
    user_file: Callable[[], Path]
    project_file: str | None
    next_step: str
    servers_key: str = "mcpServers"
    default_scope: str = "user"
    # Fields of a new entry, beside its command.
    fields: dict[str, object] = field(default_factory=dict)
    # How a variable of the host's own environment reaches the server: "inherited", "listed" in `env_vars`,
    # by a placeholder with %s for its name, or not at all.
    variables: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    hooks: bool = False

    @property
    def scopes(self) -> tuple[str, ...]:
        return ("user", "project") if self.project_file else ("user",)

    def servers_file(self, scope: str) -> Path:
        if scope == "user":
            return self.user_file()
        if self.project_file is None:
            raise InvalidArgument(f"{self.title} has no settings per project. Leave out --scope.")
        return Path.cwd() / self.project_file


def hooks_file(scope: str) -> Path:
    if scope == "user":
        return folder_setting("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json"
    # The commands hold this machine's paths, so they go in the file that a team does not share.
    return Path.cwd() / ".claude" / "settings.local.json"


def _applications() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    if sys.platform == "win32":
        return folder_setting("APPDATA", "~/AppData/Roaming")
    return folder_setting("XDG_CONFIG_HOME", "~/.config")


def _desktop_file() -> Path:
    folder = _applications() / "Claude"
    if sys.platform == "win32":
        # The Microsoft Store build reads a private copy of the folder.
        packages = folder_setting("LOCALAPPDATA", "~/AppData/Local") / "Packages"
        folder = next(packages.glob("Claude_*/LocalCache/Roaming/Claude"), folder)
    return folder / "claude_desktop_config.json"


HOSTS = {
    "claude-desktop": Host("Claude Desktop", _desktop_file, None, "Quit Claude Desktop and open it again."),
    "claude-code": Host(
        "Claude Code",
        lambda: folder_setting("CLAUDE_CONFIG_DIR", "~") / ".claude.json",
        ".mcp.json",
        "Start Claude Code anew; `claude mcp list` shows the connection.",
        # Without alwaysLoad, the first turn does not wait for a server that a busy machine starts slowly.
        fields={"type": "stdio", "alwaysLoad": True},
        variables="inherited",
        hooks=True,
    ),
    "cursor": Host(
        "Cursor",
        lambda: Path.home() / ".cursor" / "mcp.json",
        ".cursor/mcp.json",
        "Restart Cursor, and see that soul is switched on in its MCP settings.",
        fields={"type": "stdio"},
        variables="${env:%s}",
        # Cursor does not start a server in the open folder.
        env={"SOUL_WORKDIR": "${workspaceFolder}"},
    ),
    "vscode": Host(
        "VS Code",
        lambda: _applications() / "Code" / "User" / "mcp.json",
        ".vscode/mcp.json",
        "In VS Code, run `MCP: List Servers` and start soul.",
        servers_key="servers",
        # The user's file moves with the edition, the profile and remote windows.
        default_scope="project",
        fields={"type": "stdio"},
        variables="${env:%s}",
    ),
    "codex": Host(
        "Codex",
        lambda: folder_setting("CODEX_HOME", "~/.codex") / "config.toml",
        ".codex/config.toml",
        "Start Codex anew; `codex mcp list` shows the entry.",
        servers_key="mcp_servers",
        variables="listed",
    ),
    "gemini": Host(
        "Gemini CLI",
        lambda: folder_setting("GEMINI_CLI_HOME", "~") / ".gemini" / "settings.json",
        ".gemini/settings.json",
        "Start Gemini CLI anew in a trusted folder; `gemini mcp list` shows the connection.",
        variables="${%s}",
    ),
}
