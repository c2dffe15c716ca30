"""Our hooks in a host's settings: finding them, and merging them with everyone else's."""

from typing import Any

from soul_mcp.hooks.event import Kind
from soul_mcp.hooks.options import VARIABLE_OF
from soul_mcp.install import commands, server_entry
from soul_mcp.install.choices import Choices
from soul_mcp.install.host import HookSettings
from soul_mcp.install.hostfile import HostFile, Json


def installed(file: HostFile, settings: HookSettings) -> dict[str, list[str]]:
    """Our command line for each event that has one."""
    lines = {}
    for event in settings.protocol.events:
        hooks = file.section("hooks", event, kind=list)
        if settings.grouped:
            hooks = [hook for group in hooks for hook in _hooks_in(group)]
        for hook in hooks:
            if line := _line_if_ours(hook):
                lines[event] = line
    return lines


def storing_options(old_lines: list[list[str]], server: Json, choices: Choices) -> list[str]:
    """Which of --record and --capture the hooks get."""
    if "--read-only" in server_entry.arguments_of(server):
        return []
    # Hooks without --host are from before there was a record, so their lack of --record was nobody's choice.
    declined_record = any("--host" in line and "--record" not in line for line in old_lines)
    record = not declined_record if choices.record is None else choices.record
    capture = any("--capture" in line for line in old_lines) if choices.capture is None else choices.capture
    return [option for option, chosen in (("--record", record), ("--capture", capture)) if chosen]


def command_line(settings: HookSettings, launch: list[str], server: Json, storing: list[str]) -> list[str]:
    """A hook that sees the same home, project and index as the server."""
    line = [*launch, "hook", "--host", settings.protocol.name, *server_entry.arguments_of(server), *storing]
    return line + index_options(server)


def index_options(server: Json) -> list[str]:
    """The server's variables for the index, as options: a host gives a hook none of them."""
    env = server_entry.env_of(server)
    options = []
    for option, variable in VARIABLE_OF.items():
        if option != "--home" and env.get(variable):
            options += [option, str(env[variable])]
    return options


def wanted_events(settings: HookSettings, line: list[str]) -> list[str]:
    """A hook that stores no turns has nothing to do with the agent's answer."""
    stores_turns = "--record" in line or "--capture" in line
    return [event for event, kind in settings.protocol.events.items() if stores_turns or kind is not Kind.ANSWER]


def with_hooks(value: Json, settings: HookSettings, line: list[str] | None) -> Json:
    """The file's value with `line` as our hook, or with none of ours for None. Other hooks stay as they were."""
    events = dict(value.get("hooks") or {})
    for event, kind in settings.protocol.events.items():
        ours = _hook(settings, kind, line) if line and event in wanted_events(settings, line) else None
        old = events.get(event) or []
        new = _with_hook_in_groups(old, ours) if settings.grouped else _with_hook(old, ours)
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


def _line_if_ours(hook: Any) -> list[str] | None:
    if not isinstance(hook, dict):
        return None
    line = commands.line_of(hook) if "args" in hook else commands.from_shell(str(hook.get("command")))
    return None if commands.arguments_of(line, "hook") is None else line


def _hooks_in(group: Any) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _with_hook(hooks: list[Any], ours: Json | None) -> list[Any]:
    """Our old hook is updated where it stands, and keeps what the person changed in it, such as its timeout."""
    result = []
    for hook in hooks:
        if not _line_if_ours(hook):
            result.append(hook)
        elif ours:
            kept = {name: value for name, value in hook.items() if name not in ("command", "args", "shell")}
            result.append(ours | kept)
    if ours and not any(map(_line_if_ours, hooks)):
        result.append(ours)
    return result


def _with_hook_in_groups(groups: list[Any], ours: Json | None) -> list[Any]:
    result = []
    found = False
    for group in groups:
        if not any(map(_line_if_ours, _hooks_in(group))):
            result.append(group)
            continue
        found = True
        if hooks := _with_hook(_hooks_in(group), ours):
            result.append(group | {"hooks": hooks})
    if ours and not found:
        result.append({"hooks": [ours]})
    return result
