"""Our hooks in a host's settings: finding them, and merging them with everyone else's.

Ours are those for the home that the server has, or is about to get. A hook for any other home is the person's own.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from soul_mcp import config
from soul_mcp.hooks.event import Kind
from soul_mcp.hooks.options import VARIABLE_OF
from soul_mcp.install import commands, server_entry
from soul_mcp.install.choices import Keep
from soul_mcp.install.hostfile import HostFile, Json
from soul_mcp.install.hosts import Host


class OurHooks:
    def __init__(self, file: HostFile, host: Host, homes: Collection[Path], follow: bool) -> None:
        """With `follow`, the hooks that `install` wrote are ours even if the person has since moved the server."""
        found = [(event, line) for event in host.events for line in _lines(file, event)]
        self.homes = set(homes)
        # Every version of `install` has written a hook of this form for the prompt.
        prompts = [line for event, line in found if host.events[event] is Kind.PROMPT]
        written = {_home_of(line) for line in prompts if line[1:4] == commands.MODULE}
        if follow and len(written) == 1 and not any(_home_of(line) in homes for _, line in found):
            self.homes |= written
        # Our command line for each event that has one.
        self.lines = {event: line for event, line in found if _home_of(line) in self.homes}
        # What they keep now. None if there are none.
        self.keep = kept_by([word for line in self.lines.values() for word in line]) if self.lines else None


def kept_by(line: list[str]) -> Keep:
    if "SOUL_RECORD=off" in line:
        return "nothing"
    return "capture" if "--capture" in line else "record" if "--record" in line else "nothing"


def command_line(host: Host, program: list[str], server: Json, keep: Keep) -> list[str]:
    """A hook that sees the same home, project and index as the server."""
    arguments = server_entry.arguments_of(server)
    keeping = [] if keep == "nothing" or "--read-only" in arguments else [f"--{keep}"]
    return [*program, "hook", "--host", host.name, *arguments, *keeping, *index_options(server)]


def index_options(server: Json) -> list[str]:
    """The server's variables for the index, as options: a host gives a hook none of them."""
    env = server_entry.env_of(server)
    options = []
    for option, variable in VARIABLE_OF.items():
        if option != "--home" and env.get(variable):
            options += [option, str(env[variable])]
    return options


def wanted_events(host: Host, line: list[str]) -> list[str]:
    """A hook that keeps no turns has nothing to do with the agent's answer, or with a cleared conversation."""
    unwanted = (Kind.ANSWER, Kind.CLEAR) if kept_by(line) == "nothing" else ()
    return [event for event, kind in host.events.items() if kind not in unwanted]


def with_hooks(value: Json, host: Host, line: list[str] | None, homes: Collection[Path] = ()) -> Json:
    """A file's value with `line`, or nothing, in place of the hooks for these homes. Other hooks stay as they were."""
    if not host.events:
        return value
    events = dict(value.get("hooks") or {})
    for event, kind in host.events.items():
        ours = _hook(host, kind, line) if line and event in wanted_events(host, line) else None
        old = events.get(event) or []
        new = _updated(old, ours, homes)
        if ours and not any(_is_for(hook, homes) for hook in _hooks_in(old)):
            # Of the many ways in which a conversation can end, only one concerns us.
            group = {"matcher": "clear"} if kind is Kind.CLEAR else {}
            new.append(group | {"hooks": [ours]} if host.hooks_are_grouped else ours)
        if new:
            events[event] = new
        elif old:
            del events[event]
    if events == (value.get("hooks") or {}):
        return value
    # A file made for hooks alone is invalid without its list.
    if events or host.hooks_file_fields:
        return host.hooks_file_fields | value | {"hooks": events}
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


def _hook(host: Host, kind: Kind, line: list[str]) -> Json:
    command = commands.for_shell(line)
    fields = host.hook_fields | (host.start_hook_fields if kind is Kind.START else {})
    return fields | {"command": command} | (host.powershell_fields if commands.is_for_powershell(command) else {})


def _updated(items: list[Any], ours: Json | None, homes: Collection[Path]) -> list[Any]:
    """Hooks or groups of them, with `ours` where our old hook stood. What the person changed in it stays."""
    result = []
    for item in items:
        if _is_for(item, homes):
            kept = {name: value for name, value in item.items() if name not in ("command", "args", "shell")}
            result += [ours | kept] if ours else []
        elif not _members(item):
            result.append(item)
        elif hooks := _updated(_members(item), ours, homes):
            result.append(item | {"hooks": hooks})
    return result


def _members(group: Any) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _hooks_in(items: list[Any]) -> list[Any]:
    return [hook for item in items for hook in _members(item) or [item]]


def _lines(file: HostFile, event: str) -> list[list[str]]:
    return [line for hook in _hooks_in(file.section("hooks", event, kind=list)) if (line := _line_of(hook))]


def _is_for(hook: Any, homes: Collection[Path]) -> bool:
    line = _line_of(hook)
    return line is not None and _home_of(line) in homes


def _home_of(line: list[str]) -> Path:
    variable = next((word.removeprefix("SOUL_HOME=") for word in line if word.startswith("SOUL_HOME=")), None)
    return commands.home_in(line) or config.absolute(variable or config.DEFAULT_HOME)


def _line_of(hook: Any) -> list[str] | None:
    """The command line of a hook that runs soul-mcp."""
    if not isinstance(hook, dict):
        return None
    line = commands.line_of(hook) if "args" in hook else commands.from_shell(str(hook.get("command")))
    return None if commands.arguments_of(line, "hook") is None else line
