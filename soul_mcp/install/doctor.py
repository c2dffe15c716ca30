"""Checks of a home, its index, the models and every installed host. None sends text anywhere or writes in the home."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from soul_mcp.app import App, Services
from soul_mcp.config import Config, absolute
from soul_mcp.context import notification
from soul_mcp.exceptions import SoulError
from soul_mcp.install import commands, server_entry
from soul_mcp.install.host_checks import HostCheck, Level, Result
from soul_mcp.install.hosts import HOSTS
from soul_mcp.providers.model import fault, require_sdk
from soul_mcp.search import Problem
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import masked

_INDEX_SECONDS = 20
# Problems that need no mending. Any large collection of notes outgrows its catalogue.
_HARMLESS = ("catalogue_cut", "profile_cut", "ambiguous_date")


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    # The message of a fault ends with its fix.
    message: str


def examine(config: Config) -> list[Finding]:
    hosts = list(_host_checks())
    allowed = (*config.allow, *_allowed_by(hosts, config.home))
    with App(replace(config, read_only=True, allow=allowed)) as app:
        findings = list(_run_check("home", partial(_check_home, app.services.home)))
        if os.path.isdir(config.home):
            findings += _run_check("context", partial(_check_context, app.services))
            findings += _run_check("memory", partial(_check_memory, app.services))
        findings += _run_check("background", partial(_check_background, app.services.home))
    findings += _run_check("provider", partial(_check_provider, config))
    of_hosts = [finding for check in hosts for finding in _run_check(check.host.name, check.run)]
    return findings + (of_hosts or [Finding("hosts", "note", "None is set up. Run `soul-mcp install`.")])


def _run_check(name: str, check: Callable[[], Iterable[Result]]) -> Iterator[Finding]:
    """Nothing that a check meets can stop the others."""
    try:
        for level, message in check():
            yield Finding(name, level, masked(message))
    except SoulError as error:
        yield Finding(name, "fault", masked(str(error)))
    except OSError as error:
        yield Finding(name, "fault", masked(f"{error}. Check the path and its permissions."))
    except Exception as error:
        message = f"This check failed with {error!r}. That is a bug in soul-mcp; please report it."
        yield Finding(name, "fault", masked(message))


def _host_checks() -> Iterator[HostCheck]:
    for host in HOSTS.values():
        # In the user's own folder, a host's project file can be its user file.
        seen = set()
        for scope in host.scopes:
            path = absolute(host.servers_file(scope))
            if path not in seen:
                seen.add(path)
                yield HostCheck(host, scope)


def _allowed_by(hosts: list[HostCheck], home: Path) -> Iterator[Path]:
    """The folders that the entries for this home let pins reach into."""
    for check in hosts:
        # The host's own check reports whatever is wrong with its entry.
        with contextlib.suppress(Exception):
            server = check.server()
            if server and server_entry.home_of(server) == home:
                folders, _ = commands.split_option(server_entry.arguments_of(server), "--allow")
                yield from map(absolute, folders)


def _obstacle(folder: Path) -> str | None:
    """What keeps us from making the folder or writing in it."""
    existing = next(one for one in (folder, *folder.parents) if os.path.lexists(one))
    if not existing.is_dir():
        return f"{existing} is not a folder. Move it away"
    if not os.access(existing, os.R_OK | os.W_OK | os.X_OK):
        return f"{existing} is not yours to read and write. Change its permissions"
    return None


def _check_home(home: Home) -> Iterator[Result]:
    if obstacle := _obstacle(home.root):
        yield "fault", f"{obstacle}, or name another home with --home."
    elif not home.root.exists():
        yield "note", f"{home.root} does not exist yet. `soul-mcp init` or the first memory creates it."
    else:
        yield "ok", f"{home.root}, project {home.project_name or 'none'}"
        for read in (home.settings.read, home.flow_state.read, home.flow_budget.read, partial(notification.read, home)):
            try:
                read()
            except SoulError as error:
                yield "fault", str(error)


def _result_of(problem: Problem) -> Result:
    message = problem.message if problem.path in problem.message else f"{problem.path}: {problem.message}"
    return "note" if problem.code in _HARMLESS else "fault", message


def _check_context(services: Services) -> Iterator[Result]:
    composition = services.context.rebuild()
    yield from map(_result_of, composition.problems)
    if not composition.problems:
        yield "ok", f"Identity, Pad and pins come to {len(composition.text):,} characters."


def _check_memory(services: Services) -> Iterator[Result]:
    if obstacle := _obstacle(services.app.config.cache):
        yield "fault", f"{obstacle}, or set SOUL_CACHE. Until then, every process builds the index anew."
    services.memory.catch_up(_INDEX_SECONDS)
    # All projects, since a fault in any of them is worth knowing about.
    status = services.app.search.status(None)
    yield from map(_result_of, status.problems)
    for problem in services.memory.outside.problems():
        ids = ", ".join(problem.ids) + (" and more" if problem.count > len(problem.ids) else "")
        advice = "An edit from outside did that. `soul-mcp edits` shows them, and can undo or accept it."
        yield "fault", f"{problem.code} in {problem.path}: {ids}. {advice}"
    yield "ok", f"Entries: {status.entries:,}. Notes: {status.notes:,}. Index: {status.index_path}"
    if services.app.config.embedding_model is None:
        yield "note", "Recall matches words only, since SOUL_EMBEDDING_MODEL is off."
    elif status.model_problem:
        # The check of background work tells it with its history, unless the cache could not keep that.
        if not any(failure.cause in status.model_problem for failure in services.home.failures()):
            yield "fault", status.model_problem
    else:
        yield "ok", f"Recall also matches meaning, with {status.model}. {status.model_reason}"
        if not status.index_ready:
            yield "note", "Indexing is still under way. A running server finishes it."


def _check_background(home: Home) -> Iterator[Result]:
    for failure in home.failures():
        yield "fault" if failure.is_recent else "note", failure.message


def _check_provider(config: Config) -> Iterator[Result]:
    if config.model is None:
        gates = {"SOUL_FLOW_ENABLED": config.flow_enabled, "SOUL_LEARN_ENABLED": config.learn_enabled}
        open_gates = [gate for gate, is_open in gates.items() if is_open]
        for gate in open_gates:
            yield "fault", f"{gate} is set, but there is no model. Set SOUL_PROVIDER, or unset {gate}."
        if not open_gates:
            yield "note", "SOUL_PROVIDER is not set in this shell, so its commands send no text anywhere."
    elif problem := fault(config.model):
        yield "fault", problem
    else:
        require_sdk(config.model.provider)
        yield "ok", f"The settings for {config.model.provider} are complete. No request was made."
