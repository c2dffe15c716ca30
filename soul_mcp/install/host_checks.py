"""The checks of one host's entry and hooks."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from shutil import which
from typing import Literal

from soul_mcp.config import DEFAULT_HOME, VENDOR_KEYS, absolute, bare_environment, index_settings
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.hooks.event import Kind
from soul_mcp.hooks.options import VARIABLE_OF, Options
from soul_mcp.install import commands, hook_entries, server_entry
from soul_mcp.install.choices import Remembered
from soul_mcp.install.hostfile import HostFile, Json, in_repository
from soul_mcp.install.hosts import Host, Variables
from soul_mcp.install.server_entry import KEY, KEY_FILE
from soul_mcp.providers.model import fault

Level = Literal["ok", "note", "fault"]
# What a check yields: a level and a message.
Result = tuple[Level, str]

_START_SECONDS = 60


class HostCheck:
    def __init__(self, host: Host, scope: str) -> None:
        self.host = host
        self._scope = scope
        self._path = host.servers_file(scope)
        scope_option = "" if scope == host.default_scope else f" --scope {scope}"
        self._install = f"`soul-mcp install {host.name}{scope_option}`"

    def server(self) -> Json:
        return server_entry.installed(HostFile(self._path), self.host)

    def run(self) -> Iterator[Result]:
        server = self.server()
        if server:
            faults = [*self._program_faults(server), *self._key_faults(server), *self._model_faults(server)]
            for message in faults:
                yield "fault", f"{self._path}: {message}"
            if not faults:
                yield "ok", f"{self._path}: {_summary(server)}"
        if self.host.events:
            yield from self._check_hooks(server)

    def _program_faults(self, server: Json) -> Iterator[str]:
        line = commands.line_of(server)
        if not which(line[0]):
            yield f"the program {line[0]} does not exist. Run {self._install}."
        elif not os.path.isabs(line[0]) and self.host.variables is Variables.NEVER:
            yield f"{line[0]} may not be on a desktop program's PATH. Run {self._install}."
        # A project's file may have come with a clone, so what it names is never run.
        elif self._scope == "user" and (failure := _failure_to_start(line)):
            yield f"the server does not start ({failure}). Correct its arguments, or run {self._install}."
        if server.get("enabled") is False or server.get("disabled") is True:
            yield "the server is switched off. Remove `enabled` or `disabled` from its entry."

    def _key_faults(self, server: Json) -> Iterator[str]:
        env = server_entry.env_of(server)
        written = server_entry.keys_in(env)
        if written and in_repository(self._path):
            yield "it holds an API key and lies in a repository. Take the key out, and revoke it if it was pushed."
        elif KEY in written:
            yield f"it holds an API key. Run {self._install}, which moves the key to a private file."
        key_file = env.get(KEY_FILE)
        if key_file and not os.path.isfile(absolute(str(key_file))):
            yield f"the key file {key_file} is missing. Set {KEY}, and run {self._install} with --provider."

    def _model_faults(self, server: Json) -> Iterator[str]:
        model, is_isolated = server_entry.model_of(server), self.host.variables is Variables.NEVER
        if model is None:
            for gate, option in server_entry.GATES.items():
                # A server that inherits the host's environment may find a provider there.
                if server_entry.env_of(server).get(gate) and self.host.variables is not Variables.INHERITED:
                    yield f"--{option} is on but has no model. Run {self._install} with --provider or --no-{option}."
        elif problem := fault(model):
            yield problem
        elif model.provider in VENDOR_KEYS and is_isolated and not server_entry.has_key(server):
            yield f"{model.provider} has no API key. Set {KEY}, and run {self._install} with --provider."

    def _check_hooks(self, server: Json) -> Iterator[Result]:
        host, file = self.host, HostFile(self.host.hooks_file(self._scope))
        follow = Remembered.read(self._path).hooks
        lines = hook_entries.OurHooks(file, host, [server_entry.home_of(server)], follow).lines
        if not lines:
            if server:
                yield "note", f"With no hooks, memories come only when asked for. Run {self._install} with --hooks."
            return
        mendable = [fault for line in lines.values() for fault in _hook_faults(host, line, server)]
        wanted = {event for line in lines.values() for event in hook_entries.wanted_events(host, line)}
        # Earlier versions wrote no hooks for these, and theirs still work.
        newer = {event for event, kind in host.events.items() if kind in (Kind.SUBAGENT, Kind.CLEAR)}
        if missing := sorted(wanted - lines.keys() - newer):
            mendable.append(f"there is no hook for {', '.join(missing)}.")
        faults = [*host.hook_faults(file.value), *(f"{fault} Run {self._install}." for fault in mendable[:1])]
        for message in faults:
            yield "fault", f"{file.path}: {message}"
        if not faults:
            yield "ok", f"{file.path}: hooks for {', '.join(lines)}"
        if missing := sorted((newer & wanted) - lines.keys()):
            yield "note", f"There is no hook for {' or '.join(missing)} yet. {self._install} adds what is missing."
        if host.hooks_await_approval(self._scope):
            yield "note", host.hooks_approval_advice


def _summary(server: Json) -> str:
    model = server_entry.model_of(server)
    summary = f"home {server_entry.home_of(server)}, provider {model.provider if model else 'none'}"
    embedding_model = server_entry.env_of(server).get("SOUL_EMBEDDING_MODEL")
    return f"{summary}, embedding model {embedding_model} as the entry sets" if embedding_model else summary


def _hook_faults(host: Host, line: list[str], server: Json) -> Iterator[str]:
    if not which(line[0]):
        yield f"the hooks' program {line[0]} does not exist."
    try:
        options = Options(commands.arguments_of(line, "hook") or [], {}, str(Path.cwd()))
    except InvalidArgument as error:
        yield str(error)
        return
    if options.host != host.name:
        yield f"the hooks expect the events of {options.host}."
    if not server:
        return
    if absolute(options.home or DEFAULT_HOME) != server_entry.home_of(server):
        yield "the hooks use another home than the server."
    servers_options = Options(hook_entries.index_options(server), {}, options.cwd)
    for option, variable in VARIABLE_OF.items():
        # They are compared as paths, since on Windows a hook's are written with forward slashes.
        if option != "--home" and Path(options.value(option)) != Path(servers_options.value(option)):
            yield f"the hooks use another {variable} than the server."


def _failure_to_start(line: list[str]) -> str | None:
    """Why the server fails to start. With its input closed, one that does start ends at once."""
    command = [which(line[0]) or line[0], *line[1:]]
    env = bare_environment() | index_settings()
    try:
        done = subprocess.run(command, input=b"", capture_output=True, env=env, timeout=_START_SECONDS)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return type(error).__name__
    if done.returncode == 0:
        return None
    last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return last_line or f"exit code {done.returncode}"
