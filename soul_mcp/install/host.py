"""What `install` and `doctor` need to know about a host. The defaults are what most hosts do."""

import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar

from soul_mcp.config import folder_setting
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.hooks.event import Kind
from soul_mcp.hooks.protocols import HostProtocol
from soul_mcp.install.hostfile import Json

# The server's name in every host's settings.
SERVER_NAME = "soul"
HOOK_SECONDS = 15


class Variables(Enum):
    """How a variable of the host's own environment reaches the server."""

    NEVER = auto()
    INHERITED = auto()
    # The entry lists its name in `env_vars`.
    LISTED = auto()
    # The entry's `env` gives it a placeholder, which the host fills in.
    PLACEHOLDER = auto()


class HookSettings(ABC):
    """Where and how a host keeps its hooks."""

    protocol: ClassVar[HostProtocol]
    # Whether an event's hooks stand in groups, each with a `hooks` list of its own.
    grouped: ClassVar[bool] = True
    # What the file must hold beside `hooks`.
    file_fields: ClassVar[Json] = {}
    # Whether the file is ours alone, so that it goes when our hooks go.
    is_own_file: ClassVar[bool] = False
    # What a hook must hold if its command is written for PowerShell.
    powershell_fields: ClassVar[Json] = {}
    # The rule in the file's `permissions.allow` that lets the agent call our tools without asking.
    approval_rule: ClassVar[str | None] = None
    # What the person must do before a new or changed hook runs.
    approval_advice: ClassVar[str] = ""

    @abstractmethod
    def file(self, scope: str) -> Path: ...

    def fields(self, kind: Kind) -> Json:
        """What a new hook holds beside its command."""
        return {"type": "command", "timeout": HOOK_SECONDS}

    def faults(self, settings: Json) -> Iterator[str]:
        """Why hooks that are written correctly will not work, each with its fix. `settings` is their file's value."""
        yield from ()

    def await_approval(self, scope: str) -> bool:
        """Whether the host's files show that the person has yet to follow `approval_advice`."""
        return False


class Host(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    # The host's command, whose presence shows that it is installed.
    program: ClassVar[str | None] = None
    next_step: ClassVar[str]

    project_file: ClassVar[str | None] = None
    default_scope: ClassVar[str] = "user"
    servers_key: ClassVar[str] = "mcpServers"
    # What a new entry holds beside its command, and in its `env`.
    fields: ClassVar[Json] = {}
    env: ClassVar[dict[str, str]] = {}
    variables: ClassVar[Variables] = Variables.NEVER
    placeholder: ClassVar[str] = "${env:%s}"

    # Fields of the entry that let the agent call our tools without asking.
    approval_fields: ClassVar[Json] = {}
    # What the person has to do for the tools, unless they are approved in the settings.
    approval_advice: ClassVar[str]

    hooks: ClassVar[HookSettings | None] = None

    @abstractmethod
    def user_file(self) -> Path:
        """The file with the user's own list of servers."""

    @property
    def scopes(self) -> tuple[str, ...]:
        return ("user", "project") if self.project_file else ("user",)

    def servers_file(self, scope: str) -> Path:
        if scope == "user":
            return self.user_file()
        if self.project_file is None:
            raise InvalidArgument(f"{self.title} has no settings per project. Leave out --scope.")
        return Path.cwd() / self.project_file

    def settings_folder(self) -> Path:
        return self.user_file().parent

    def memory_places(self) -> list[Path]:
        """The files and folders in which the host's agent may keep a memory of its own."""
        return []

    def is_on_this_machine(self) -> bool:
        return self.settings_folder().is_dir() or bool(self.program and shutil.which(self.program))


def applications_folder() -> Path:
    """Where desktop programs keep their settings."""
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    if sys.platform == "win32":
        return folder_setting("APPDATA", "~/AppData/Roaming")
    return folder_setting("XDG_CONFIG_HOME", "~/.config")
