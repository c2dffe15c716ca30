"""The settings of Gemini CLI, which keeps its servers and its hooks in one file."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from soul_mcp.config import folder_setting
from soul_mcp.hooks.event import Kind
from soul_mcp.hooks.hosts import PROTOCOLS
from soul_mcp.install.host import HOOK_SECONDS, SERVER_NAME, HookSettings, Host, Variables
from soul_mcp.install.hostfile import Json


def _settings_folder() -> Path:
    return folder_setting("GEMINI_CLI_HOME", "~") / ".gemini"


class _Hooks(HookSettings):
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
        if (_settings_folder() / "extensions" / SERVER_NAME).exists():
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
    hooks = _Hooks()

    def user_file(self) -> Path:
        return _settings_folder() / "settings.json"
