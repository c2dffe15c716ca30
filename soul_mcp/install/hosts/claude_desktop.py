"""The settings of Claude Desktop, which has no hooks."""

import sys
from pathlib import Path

from soul_mcp.config import folder_setting
from soul_mcp.install.host import Host, applications_folder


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
