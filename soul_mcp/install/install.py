"""Adding the server to a host and taking it out. Every file is planned before any is written."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from soul_mcp.config import VENDOR_KEYS, ModelConfig
from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.install import entry, launch
from soul_mcp.install.catalogue import Host, hooks_file
from soul_mcp.install.entry import NAME, Wishes
from soul_mcp.install.hostfile import HostFile, Json, in_repository, syntax_of
from soul_mcp.providers.model import fault
from soul_mcp.store.secrets import masked


@dataclass
class FileReport:
    path: Path
    changed: bool
    # Our part of the file, fit to be shown.
    lines: str = ""
    backup: Path | None = None


@dataclass
class Report:
    files: list[FileReport]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Plan:
    file: HostFile
    data: bytes | None
    lines: str = ""
    private: bool = False


def install(host: Host, scope: str, wishes: Wishes, dry_run: bool = False) -> Report:
    path = host.servers_file(scope)
    shared = scope == "project" or in_repository(path)
    wishes = replace(wishes, store_key=wishes.store_key and not shared)
    if shared and wishes.model and masked(url := wishes.model.base_url or "") != url:
        raise InvalidArgument(f"The base URL holds a credential, and {path} may be committed. Use {entry.KEY}.")
    command = launch.command()
    try:
        file = HostFile(path)
        entry.require_free_name(file, host)
        server = entry.server_entry(host, entry.installed_server(file, host) or {}, command, wishes)
        data = file.holding(file.value | {host.servers_key: file.section(host.servers_key) | {NAME: server}})
        plans = [_Plan(file, data, _server_lines(host, path, server), entry.holds_key(server) and not shared)]
        if host.hooks:
            plans.append(_plan_hooks(HostFile(hooks_file(scope)), command, server, wishes))
    except SoulError as error:
        raise type(error)(f"{error}\n{_by_hand(host, scope, command, wishes)}") from None

    _check_model(server)
    notes = _model_notes(host, server, wishes)
    if launch.is_temporary():
        notes.append(f"This copy of soul-mcp is temporary; `uv tool install` makes the lasting one at {command[0]}.")
        if not dry_run:
            launch.make_lasting()
    return Report(_carry_out(plans, dry_run), notes)


def uninstall(host: Host, scope: str, dry_run: bool = False) -> Report:
    file = HostFile(host.servers_file(scope))
    plans = [_Plan(file, _without_server(file, host.servers_key) if entry.installed_server(file, host) else None)]
    if host.hooks:
        settings = HostFile(hooks_file(scope))
        value = entry.with_hooks(settings.value, {}, ()) if entry.installed_hooks(settings) else settings.value
        plans.append(_Plan(settings, settings.holding(value)))
    return Report(_carry_out(plans, dry_run))


def _without_server(file: HostFile, key: str) -> bytes | None:
    others = {name: server for name, server in file.section(key).items() if name != NAME}
    emptied = file.holding(file.value | {key: others})
    # A file made for servers alone is invalid without its list. In TOML an empty table has no lines anyway.
    if others or file.path.name.endswith(("mcp.json", ".toml")):
        return emptied
    removed = file.holding({name: value for name, value in file.value.items() if name != key})
    # A slash in the emptied list is a comment, such as a server that is commented out.
    return removed if removed and emptied and removed.count(b"/") == emptied.count(b"/") else emptied


def model_of(server: Json) -> ModelConfig | None:
    """The model that an entry names. Whether it will have a key is a matter of the host's environment too."""
    env = {name: str(value) for name, value in (server.get("env") or {}).items()}
    if not env.get("SOUL_PROVIDER"):
        return None
    return ModelConfig(env["SOUL_PROVIDER"].lower(), env.get("SOUL_MODEL"), env.get("SOUL_BASE_URL"), "assumed", 1)


def _carry_out(plans: list[_Plan], dry_run: bool) -> list[FileReport]:
    reports = [FileReport(plan.file.path, plan.data is not None, plan.lines) for plan in plans]
    for plan, report in zip(plans, reports, strict=True):
        if plan.data is not None and not dry_run:
            try:
                report.backup = plan.file.save(plan.data, plan.private)
            except SoulError as error:
                if plan is plans[0] or not reports[0].changed:
                    raise
                raise type(error)(f"{reports[0].path} is done, but not the hooks. {error}") from None
    return reports


def _plan_hooks(file: HostFile, command: list[str], server: Json, wishes: Wishes) -> _Plan:
    captured = any("--capture" in line for line in entry.installed_hooks(file).values())
    hook, events = _hook(command, server, wishes, captured)
    lines = syntax_of(file.path).dumps(entry.with_hooks({}, hook, events)) if events else ""
    return _Plan(file, file.holding(entry.with_hooks(file.value, hook, events)), lines)


def _hook(command: list[str], server: Json, wishes: Wishes, captured: bool) -> tuple[Json, tuple[str, ...]]:
    capture = captured if wishes.capture is None else wishes.capture
    events = (*entry.EVENTS, entry.CAPTURE_EVENT) if capture else entry.EVENTS
    return entry.hook_command(command, server, capture), events if wishes.hooks else ()


def _server_lines(host: Host, path: Path, server: Json) -> str:
    lines: str = syntax_of(path).dumps({host.servers_key: {NAME: entry.presentable(host, server)}})
    return masked(lines)


def _by_hand(host: Host, scope: str, command: list[str], wishes: Wishes) -> str:
    path, server = host.servers_file(scope), entry.server_entry(host, {}, command, wishes)
    text = f"No file was changed. To do it by hand, add to {path}:\n\n{_server_lines(host, path, server)}"
    if host.hooks and wishes.hooks:
        hooks = entry.with_hooks({}, *_hook(command, server, wishes, captured=False))
        text += f"\nand to {hooks_file(scope)}:\n\n{syntax_of(hooks_file(scope)).dumps(hooks)}"
    if launch.is_temporary():
        text += f"\nThese paths exist once you have run: uv tool install '{launch.requirement()}'"
    return text.rstrip()


def _check_model(server: Json) -> None:
    if (model := model_of(server)) and fault(model):
        raise InvalidArgument(
            f"The provider {model.provider} is unknown or incomplete. Give --provider; "
            "openai-compatible also needs --base-url, such as http://localhost:11434/v1, and --model."
        )


def _model_notes(host: Host, server: Json, wishes: Wishes) -> list[str]:
    model = model_of(server)
    if model is None:
        return ["Flow needs a model, and none is set. Add --provider."] if wishes.flow else []
    if wishes.model is None:
        return []
    if wishes.store_key and wishes.model.api_key:
        return ["The API key is stored in the host's file, which only you can read."]
    if entry.holds_key(server) or not (wishes.model.api_key or model.provider in VENDOR_KEYS):
        return []
    names = " or ".join(filter(None, [entry.KEY, VENDOR_KEYS.get(model.provider)]))
    if host.variables:
        return [f"No API key is written to the file. Set {names} in the environment that {host.title} starts in."]
    return [
        f"No API key is written to the file, and {host.title} passes none on. Install again with {names} set, "
        "or use the Desktop bundle, which keeps the key in the system's keychain."
    ]
