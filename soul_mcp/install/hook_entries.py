"""Our hooks in a host's settings: finding them, and merging them with everyone else's."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from soul_mcp import config
from soul_mcp.hooks.event import Kind
from soul_mcp.hooks.options import VARIABLE_OF
from soul_mcp.install import commands, launch, server_entry
from soul_mcp.install.choices import Keep
from soul_mcp.install.host import HookSettings
from soul_mcp.install.hostfile import HostFile, Json

_Test = Callable[[Any], bool]


class OurHooks:
    """The hooks in one file that `install` looks after: those for the home that the server has, or is about to get.

    A hook for any other home is the person's own, and stays as it is.
    """

    def __init__(self, file: HostFile, settings: HookSettings, homes: Iterable[Path], follow: bool) -> None:
        """With `follow`, the hooks that `install` wrote are ours even if the person has since moved the server."""
        self._settings = settings
        found = [(event, line) for event in settings.protocol.events for line in _lines(file, settings, event)]
        self._homes = set(homes)
        # Every version of `install` has written a hook of this form for the prompt.
        prompts = [line for event, line in found if settings.protocol.events[event] is Kind.PROMPT]
        written = {_home_of(line) for line in prompts if line[1:4] == launch.MODULE}
        if follow and len(written) == 1 and not any(_home_of(line) in self._homes for _, line in found):
            self._homes |= written
        # Our command line for each event that has one.
        self.lines = {event: line for event, line in found if _home_of(line) in self._homes}

    @property
    def keep(self) -> Keep | None:
        """What they keep now. None if there are none."""
        words = {word for line in self.lines.values() for word in line}
        if not words:
            return None
        return "capture" if "--capture" in words else "record" if "--record" in words else "nothing"

    def replaced(self, value: Json, line: list[str] | None) -> Json:
        """The file's value with `line` as our hook, or with none of ours for None."""
        return with_hooks(value, self._settings, line, self._is_ours)

    def _is_ours(self, hook: Any) -> bool:
        line = _line_of(hook)
        return line is not None and _home_of(line) in self._homes


def command_line(settings: HookSettings, program: list[str], server: Json, keep: Keep) -> list[str]:
    """A hook that sees the same home, project and index as the server."""
    arguments = server_entry.arguments_of(server)
    keeping = [] if keep == "nothing" or "--read-only" in arguments else [f"--{keep}"]
    return [*program, "hook", "--host", settings.protocol.name, *arguments, *keeping, *index_options(server)]


def index_options(server: Json) -> list[str]:
    """The server's variables for the index, as options: a host gives a hook none of them."""
    env = server_entry.env_of(server)
    options = []
    for option, variable in VARIABLE_OF.items():
        if option != "--home" and env.get(variable):
            options += [option, str(env[variable])]
    return options


def wanted_events(settings: HookSettings, line: list[str]) -> list[str]:
    """A hook that stores no turns has nothing to do with the agent's answer, or with a cleared conversation."""
    stores_turns = "--record" in line or "--capture" in line
    unwanted = () if stores_turns else (Kind.ANSWER, Kind.CLEAR)
    return [event for event, kind in settings.protocol.events.items() if kind not in unwanted]


def with_hooks(
    value: Json, settings: HookSettings, line: list[str] | None, is_ours: _Test = lambda hook: False
) -> Json:
    """`value` with `line` in place of the hooks that are ours. Other hooks stay as they were."""
    events = dict(value.get("hooks") or {})
    for event, kind in settings.protocol.events.items():
        ours = _hook(settings, kind, line) if line and event in wanted_events(settings, line) else None
        old = events.get(event) or []
        new = _with_hook_in_groups(old, ours, is_ours, kind) if settings.grouped else _with_hook(old, ours, is_ours)
        if new:
            events[event] = new
        elif old:
            del events[event]
    if events == (value.get("hooks") or {}):
        return value
    # A file made for hooks alone is invalid without its list.
    if events or settings.file_fields:
        return settings.file_fields | value | {"hooks": events}
    return {name: item for name, item in value.items() if name != "hooks"}


def with_approval(value: Json, rule: str, approve: bool) -> Json:
    """The file's value with or without `rule` in `permissions.allow`."""
    permissions = dict(value.get("permissions") or {})
    rules = permissions.get("allow") or []
    if approve == (rule in rules):
        return value
    permissions["allow"] = [*rules, rule] if approve else [other for other in rules if other != rule]
    if not permissions["allow"]:
        del permissions["allow"]
    if not permissions:
        return {name: item for name, item in value.items() if name != "permissions"}
    return value | {"permissions": permissions}


def _hook(settings: HookSettings, kind: Kind, line: list[str]) -> Json:
    command = commands.for_shell(line)
    shell = settings.powershell_fields if commands.is_for_powershell(command) else {}
    return settings.fields(kind) | {"command": command} | shell


def _lines(file: HostFile, settings: HookSettings, event: str) -> list[list[str]]:
    hooks = file.section("hooks", event, kind=list)
    if settings.grouped:
        hooks = [hook for group in hooks for hook in _hooks_in(group)]
    return [line for hook in hooks if (line := _line_of(hook))]


def _home_of(line: list[str]) -> Path:
    variable = next((word.removeprefix("SOUL_HOME=") for word in line if word.startswith("SOUL_HOME=")), None)
    return commands.home_in(line) or config.absolute(variable or config.DEFAULT_HOME)


def _line_of(hook: Any) -> list[str] | None:
    """The command line of a hook that runs soul-mcp."""
    if not isinstance(hook, dict):
        return None
    line = commands.line_of(hook) if "args" in hook else commands.from_shell(str(hook.get("command")))
    return None if commands.arguments_of(line, "hook") is None else line


def _hooks_in(group: Any) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _with_hook(hooks: list[Any], ours: Json | None, is_ours: _Test) -> list[Any]:
    """Our old hook is updated where it stands, and keeps what the person changed in it, such as its timeout."""
    result = []
    for hook in hooks:
        if not is_ours(hook):
            result.append(hook)
        elif ours:
            kept = {name: value for name, value in hook.items() if name not in ("command", "args", "shell")}
            result.append(ours | kept)
    if ours and not any(map(is_ours, hooks)):
        result.append(ours)
    return result


def _with_hook_in_groups(groups: list[Any], ours: Json | None, is_ours: _Test, kind: Kind) -> list[Any]:
    result = []
    found = False
    for group in groups:
        if not any(map(is_ours, _hooks_in(group))):
            result.append(group)
            continue
        found = True
        if hooks := _with_hook(_hooks_in(group), ours, is_ours):
            result.append(group | {"hooks": hooks})
    if ours and not found:
        # Of the many ways in which a conversation can end, only one concerns us.
        result.append(({"matcher": "clear"} if kind is Kind.CLEAR else {}) | {"hooks": [ours]})
    return result
