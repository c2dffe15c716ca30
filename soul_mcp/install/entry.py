"""What we keep in a host's files: the server's entry and Claude Code's hooks, merged with what is there."""

import re
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from soul_mcp import config
from soul_mcp.exceptions import Conflict
from soul_mcp.install.catalogue import Host
from soul_mcp.install.hostfile import HostFile, Json
from soul_mcp.store.secrets import masked

NAME = "soul"
KEY = "SOUL_API_KEY"
EVENTS = ("SessionStart", "UserPromptSubmit", "PostCompact")
CAPTURE_EVENT = "Stop"
_HOOK_TIMEOUT = 15
_MODEL_VARIABLES = ("SOUL_PROVIDER", "SOUL_BASE_URL", "SOUL_MODEL", KEY, *config.VENDOR_KEYS.values())
_PROGRAM = re.compile(r"(?:^|[/\\])soul[-_]mcp(?:\.exe)?$")


@dataclass(frozen=True)
class Wishes:
    """What was asked for. None keeps what an earlier install chose."""

    home: Path | None = None
    model: config.ModelConfig | None = None
    no_model: bool = False
    flow: bool | None = None
    hooks: bool = True
    capture: bool | None = None
    store_key: bool = True
    # Settings of the index, on which the server and the hooks must agree.
    index: dict[str, str] = field(default_factory=dict)


def words(entry: Json) -> list[str]:
    """The command line of a server, or of a hook with `args`."""
    arguments = entry.get("args")
    return [str(word) for word in (entry.get("command", ""), *(arguments if isinstance(arguments, list) else ()))]


def arguments_of(line: list[str], subcommand: str) -> list[str] | None:
    """What follows `soul-mcp SUBCOMMAND`; None if the line runs something else."""
    for place, word in enumerate(line[:-1]):
        if _PROGRAM.search(word) and line[place + 1] == subcommand:
            return line[place + 2 :]
    return None


def installed_server(file: HostFile, host: Host) -> Json | None:
    entry: Json = file.section(host.servers_key, NAME)
    if arguments_of(words(entry), "serve") is None:
        return None
    file.section(host.servers_key, NAME, "env")
    file.section(host.servers_key, NAME, "env_vars", kind=list)
    return entry


def require_free_name(file: HostFile, host: Host) -> None:
    if file.section(host.servers_key, NAME) and not installed_server(file, host):
        raise Conflict(f"{file.path} has another server named {NAME}. Rename or remove it and try again.")


def split_home(line: list[str], subcommand: str) -> tuple[Path | None, list[str]]:
    """The home that a command line names, and its other options."""
    home, others = None, []
    rest = iter(arguments_of(line, subcommand) or ())
    for word in rest:
        if word.partition("=")[0] == "--home":
            home = config.given(word.partition("=")[2] or next(rest, None))
        else:
            others.append(word)
    return config.absolute(home) if home else None, others


def home_of(entry: Json) -> Path | None:
    variable = config.given(str((entry.get("env") or {}).get("SOUL_HOME", "")))
    return split_home(words(entry), "serve")[0] or (config.absolute(variable) if variable else None)


def server_entry(host: Host, old: Json, launch: list[str], wishes: Wishes) -> Json:
    place = wishes.home or home_of(old) or config.absolute(config.DEFAULT_HOME)
    others = split_home(words(old), "serve")[1]
    entry = host.fields | old
    entry |= {"command": launch[0], "args": [*launch[1:], "serve", "--home", str(place), *others]}
    env = {**host.env, **(old.get("env") or {}), **wishes.index}
    if wishes.flow:
        env["SOUL_FLOW_ENABLED"] = "1"
    elif wishes.flow is not None:
        env.pop("SOUL_FLOW_ENABLED", None)
    if wishes.no_model:
        env = _without_model(env)
    elif model := wishes.model:
        # A key or model name belongs to one endpoint, and must not follow a change to another.
        if env.get("SOUL_PROVIDER") != model.provider or model.base_url not in (None, env.get("SOUL_BASE_URL")):
            env = _without_model(env)
        chosen = {"SOUL_PROVIDER": model.provider, "SOUL_BASE_URL": model.base_url, "SOUL_MODEL": model.model}
        env |= {name: value for name, value in chosen.items() if value}
        if wishes.store_key and model.api_key:
            env[KEY] = model.api_key
        elif not (wishes.store_key and holds_key({"env": env})):
            env.pop(KEY, None)
            names = [KEY, *filter(None, [config.VENDOR_KEYS.get(model.provider)])]
            if host.variables == "listed":
                listed = old.get("env_vars") or []
                entry["env_vars"] = listed + [name for name in names if name not in listed]
            elif host.variables and "%s" in host.variables:
                env = {name: host.variables % name for name in names} | env
    return entry | ({"env": env} if env or "env" in old else {})


def _without_model(env: Json) -> Json:
    return {name: value for name, value in env.items() if name not in _MODEL_VARIABLES}


def holds_key(entry: Json) -> bool:
    env = entry.get("env") or {}
    values = [str(env.get(name, "")) for name in (KEY, *config.VENDOR_KEYS.values())]
    return any(value and not value.startswith("$") for value in values)


def presentable(host: Host, entry: Json) -> Json:
    """The parts of an entry that we write, without anything that may be a credential."""
    ours = (*host.fields, "command", "args", "env", "env_vars")
    shown = {key: value for key, value in entry.items() if key in ours}
    if shown.get("env"):
        shown["env"] = {name: _presentable_value(name, str(value)) for name, value in shown["env"].items()}
    return shown


def _presentable_value(name: str, value: str) -> str:
    harmless = name.startswith("SOUL_") and name not in (KEY, "SOUL_TOKEN")
    return masked(value) if harmless or config.given(value) is None else "<hidden>"


def hook_line(hook: Any) -> list[str] | None:
    """The command line of a hook, if it is one of ours."""
    if not isinstance(hook, dict):
        return None
    try:
        line = words(hook) if "args" in hook else shlex.split(str(hook.get("command")))
    except ValueError:
        return None
    return None if arguments_of(line, "hook") is None else line


def _hooks_in(group: Any) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def installed_hooks(file: HostFile) -> dict[str, list[str]]:
    """Our command line for each event that has one."""
    return {
        event: line
        for event in (*EVENTS, CAPTURE_EVENT)
        for group in file.section("hooks", event, kind=list)
        for hook in _hooks_in(group)
        if (line := hook_line(hook))
    }


def hook_command(launch: list[str], entry: Json, capture: bool) -> Json:
    """A hook that sees the same home, project and index as the server of `entry`."""
    env = entry.get("env") or {}
    line = [*launch, "hook", *(arguments_of(words(entry), "serve") or ()), *(["--capture"] if capture else [])]
    for flag, name in (("--cache", "SOUL_CACHE"), ("--embedding-model", "SOUL_EMBEDDING_MODEL")):
        line += [flag, str(env[name])] if env.get(name) else []
    # On Windows the shell may be Git Bash or PowerShell, which quote differently; with `args` there is none.
    command = {"command": line[0], "args": line[1:]} if sys.platform == "win32" else {"command": shlex.join(line)}
    return {"type": "command", **command}


def with_hooks(settings: Json, command: Json, events: tuple[str, ...]) -> Json:
    """`settings` with our hook on exactly these events, and everyone else's as they were."""
    hooks = dict(settings.get("hooks") or {})
    for event in (*EVENTS, CAPTURE_EVENT):
        old = hooks.get(event) or []
        if groups := _regrouped(old, command if event in events else None):
            hooks[event] = groups
        elif old:
            del hooks[event]
    if not hooks:
        return {key: value for key, value in settings.items() if key != "hooks" or not value}
    return settings | {"hooks": hooks}


def _regrouped(groups: list[Any], command: Json | None) -> list[Any]:
    result, placed = [], False
    for group in groups:
        kept = []
        for hook in _hooks_in(group):
            if not hook_line(hook):
                kept.append(hook)
            elif command:
                kept.append({key: value for key, value in hook.items() if key != "args"} | command)
                placed = True
        if kept == _hooks_in(group):
            result.append(group)
        elif kept:
            result.append(group | {"hooks": kept})
    return result + ([{"hooks": [command | {"timeout": _HOOK_TIMEOUT}]}] if command and not placed else [])
