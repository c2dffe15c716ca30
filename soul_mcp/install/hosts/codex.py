"""The settings of Codex."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from soul_mcp.config import absolute, folder_setting
from soul_mcp.hooks.event import Kind
from soul_mcp.hooks.hosts import PROTOCOLS
from soul_mcp.install.host import HookSettings, Host, Variables
from soul_mcp.install.hostfile import HostFile, Json


def _user_file() -> Path:
    return folder_setting("CODEX_HOME", "~/.codex") / "config.toml"


class _Hooks(HookSettings):
    protocol = PROTOCOLS["codex"]
    approval_advice = "Codex runs a new or changed hook only once you have approved it. Type /hooks in Codex."

    def file(self, scope: str) -> Path:
        folder = _user_file().parent if scope == "user" else Path.cwd() / ".codex"
        return folder / "hooks.json"

    def fields(self, kind: Kind) -> Json:
        # Codex shows the model only the start of a text over 2,500 tokens. The hook keeps to its own limit.
        return super().fields(kind) | ({"additionalContextLimit": 0} if kind is Kind.START else {})

    def faults(self, settings: Json) -> Iterator[str]:
        if HostFile(_user_file()).section("features").get("hooks") is False:
            yield f"no hook runs. Remove `hooks = false` from [features] in {_user_file()}."

    def await_approval(self, scope: str) -> bool:
        # An approval is kept under the name FILE:EVENT:GROUP:POSITION.
        approvals = HostFile(_user_file()).section("hooks", "state")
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
    hooks = _Hooks()

    def user_file(self) -> Path:
        return _user_file()
