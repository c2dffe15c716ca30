"""Checks of a home, its index, the models and every installed host. None sends text anywhere or writes in the home."""

import os
import subprocess
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from shutil import which
from typing import Literal

from soul_mcp.app import App
from soul_mcp.config import DEFAULT_HOME, VENDOR_KEYS, Config, absolute, bare_environment, index_settings
from soul_mcp.context import notification
from soul_mcp.context.compose import compose
from soul_mcp.exceptions import SoulError
from soul_mcp.install import entry
from soul_mcp.install.catalogue import HOSTS, hooks_file
from soul_mcp.install.hostfile import HostFile, Json, in_repository
from soul_mcp.install.install import model_of
from soul_mcp.providers.model import fault, require_sdk
from soul_mcp.search import Problem
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import masked

_INDEX_SECONDS = 20
_START_SECONDS = 60

Level = Literal["ok", "note", "fault"]
_Row = tuple[Level, str]


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    # That of a fault ends with its fix.
    message: str


def examine(config: Config) -> list[Finding]:
    home = Home.open(replace(config, read_only=True))
    checks: dict[str, Callable[[], Iterable[_Row]]] = {"home": partial(_home, home)}
    if os.path.isdir(home.root):
        checks |= {"context": partial(_context, home), "memory": partial(_memory, config)}
    checks["provider"] = partial(_provider, config)
    findings = [finding for name, check in checks.items() for finding in _run(name, check)]
    hosts = [
        finding for name in HOSTS for scope in _scopes(name) for finding in _run(name, partial(_host, name, scope))
    ]
    return findings + (hosts or [Finding("hosts", "note", "None is set up. Run `soul-mcp install HOST`.")])


def _run(name: str, check: Callable[[], Iterable[_Row]]) -> Iterator[Finding]:
    try:
        for level, message in check():
            yield Finding(name, level, masked(message))
    except SoulError as error:
        yield Finding(name, "fault", masked(str(error)))
    except OSError as error:
        yield Finding(name, "fault", f"{error}. Check the path and its permissions.")


def _home(home: Home) -> Iterator[_Row]:
    existing = next(folder for folder in (home.root, *home.root.parents) if os.path.lexists(folder))
    if not existing.is_dir():
        yield "fault", f"{existing} is not a folder. Move it away, or name another home with --home."
    elif not os.access(existing, os.R_OK | os.W_OK | os.X_OK):
        yield "fault", f"{existing} is not yours to read and write. Change its permissions, or name another home."
    elif existing != home.root:
        yield "note", f"{home.root} does not exist yet. `soul-mcp init` or the first memory creates it."
    else:
        yield "ok", f"{home.root}, project {home.project_name or 'none'}"
        for read in (home.settings.read, home.flow_state.read, home.flow_budget.read, partial(notification.read, home)):
            try:
                read()
            except SoulError as error:
                yield "fault", str(error)


def _problem(problem: Problem) -> str:
    return problem.message if problem.path in problem.message else f"{problem.path}: {problem.message}"


def _context(home: Home) -> Iterator[_Row]:
    composed = compose(home)
    for problem in composed.problems:
        # Any large collection of notes outgrows its catalogue, and nothing needs mending.
        yield "note" if problem.code == "catalogue_cut" else "fault", _problem(problem)
    if not composed.problems:
        yield "ok", f"Identity, Pad and pins come to {len(composed.text):,} characters."


def _memory(config: Config) -> Iterator[_Row]:
    memory = App(replace(config, read_only=True)).services.memory
    try:
        memory.catch_up(_INDEX_SECONDS)
        status = memory.status()
    finally:
        memory.close()
    for problem in status.problems:
        yield "fault", _problem(problem)
    yield "ok", f"Entries: {status.entries:,}. Notes: {status.notes:,}. Index: {status.index_path}"
    if config.embedding_model is None:
        yield "note", "Recall matches words only, since SOUL_EMBEDDING_MODEL is off."
    elif status.model_problem:
        yield "fault", status.model_problem
    elif status.index_ready:
        yield "ok", f"Recall also matches meaning, with {config.embedding_model}."
    else:
        yield "note", "Indexing is still under way. A running server finishes it."


def _provider(config: Config) -> Iterator[_Row]:
    if config.model is None and config.flow_enabled:
        yield "fault", "Flow is on but has no model. Set SOUL_PROVIDER, or unset SOUL_FLOW_ENABLED."
    elif config.model is None:
        yield "note", "SOUL_PROVIDER is not set in this shell, so its commands send no text anywhere."
    elif problem := fault(config.model):
        yield "fault", problem
    else:
        require_sdk(config.model.provider)
        yield "ok", f"The settings for {config.model.provider} are complete. No request was made."


def _scopes(name: str) -> Iterable[str]:
    """In the user's own folder, a host's project file can be its user file."""
    host = HOSTS[name]
    return {absolute(host.servers_file(scope)): scope for scope in reversed(host.scopes)}.values()


def _host(name: str, scope: str) -> Iterator[_Row]:
    host = HOSTS[name]
    file = HostFile(host.servers_file(scope))
    server = entry.installed_server(file, host)
    again = f"`soul-mcp install {name}" + ("`" if scope == host.default_scope else f" --scope {scope}`")
    if server:
        faults = [f"{file.path}: {message}" for message in _server_faults(name, scope, file.path, server, again)]
        yield from (("fault", message) for message in faults)
        if not faults:
            model = model_of(server)
            home = entry.home_of(server) or absolute(DEFAULT_HOME)
            yield "ok", f"{file.path}: home {home}, provider {model.provider if model else 'none'}"
    if host.hooks:
        yield from _hooks(HostFile(hooks_file(scope)), server, again)


def _server_faults(name: str, scope: str, path: Path, server: Json, again: str) -> Iterator[str]:
    line, env = entry.words(server), server.get("env") or {}
    if not which(line[0]):
        yield f"the program {line[0]} does not exist. Run {again}."
    elif not os.path.isabs(line[0]) and name == "claude-desktop":
        yield f"{line[0]} may not be on a desktop program's PATH. Run {again}."
    # A project's file may have come with a clone, so what it names is never run.
    elif scope == "user" and (failure := _start(line)):
        yield f"the server does not start ({failure}). Correct its arguments, or run {again}."
    if server.get("enabled") is False or server.get("disabled") is True:
        yield "the server is switched off. Remove `enabled` or `disabled` from its entry."
    if entry.holds_key(server) and in_repository(path):
        yield "it holds an API key and lies in a repository. Take the key out, and revoke it if it was pushed."
    model = model_of(server)
    if model and (problem := fault(model)):
        yield problem
    elif model and model.provider in VENDOR_KEYS and not HOSTS[name].variables and not entry.holds_key(server):
        yield f"{model.provider} has no API key. Set {entry.KEY}, and run {again} with --provider."
    elif not model and env.get("SOUL_FLOW_ENABLED") and HOSTS[name].variables != "inherited":
        yield f"flow is on but has no model. Run {again} with --provider or --no-flow."


def _start(line: list[str]) -> str | None:
    """Why the server fails to start. With its input closed, one that does start ends at once."""
    env = bare_environment() | index_settings()
    try:
        done = subprocess.run(
            [which(line[0]) or line[0], *line[1:]], input=b"", capture_output=True, env=env, timeout=_START_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return type(error).__name__
    last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return (last or f"exit code {done.returncode}") if done.returncode else None


def _hooks(file: HostFile, server: Json | None, again: str) -> Iterator[_Row]:
    hooks = entry.installed_hooks(file)
    if not hooks:
        if server:
            yield "note", f"There are no hooks, so memories come only when the model asks. {again} adds them."
    elif missing := next((line[0] for line in hooks.values() if not which(line[0])), None):
        yield "fault", f"{file.path}: the hooks' program {missing} does not exist. Run {again}."
    elif file.value.get("disableAllHooks"):
        yield "fault", f"{file.path}: disableAllHooks is set, so no hook runs. Remove it."
    elif server and any(entry.split_home(line, "hook")[0] != entry.home_of(server) for line in hooks.values()):
        yield "fault", f"{file.path}: the hooks use another home than the server. Run {again}."
    else:
        yield "ok", f"{file.path}: hooks for {', '.join(hooks)}"
