"""Adding the server and its hooks to a host, and taking them out. Every file is planned before any is written."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.install import advice, backups, hook_entries, host_memory, keys, launch, server_entry
from soul_mcp.install.choices import Choices, Keep, Remembered
from soul_mcp.install.hook_entries import OurHooks
from soul_mcp.install.host import SERVER_NAME, HookSettings, Host
from soul_mcp.install.host_memory import Ask
from soul_mcp.install.hostfile import HostFile, Json, in_repository, syntax_of
from soul_mcp.install.keys import KEY, KEY_FILE, KeyFiles
from soul_mcp.providers.model import fault
from soul_mcp.store import disk
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import storage_errors

_PASSWORD_IN_ADDRESS = re.compile(r"\w+://[^/@]*:[^/]*@")


@dataclass
class FileReport:
    path: Path
    changed: bool
    # Our part of the file, fit to be shown.
    lines: str = ""
    backup: Path | None = None
    removed: bool = False


@dataclass
class Report:
    files: list[FileReport]
    notes: list[str] = field(default_factory=list)


@dataclass
class _Edit:
    """One file, and what it is to hold."""

    file: HostFile
    value: Json
    # Our part of `value`, fit to be shown.
    shown: Json = field(default_factory=dict)
    remove_file: bool = False

    def data(self) -> bytes | None:
        return None if self.remove_file else self.file.edited(self.value)


class _Edits:
    """The files that one command edits. A host may keep its servers and its hooks in the same one."""

    def __init__(self) -> None:
        self._edits: dict[Path, _Edit] = {}
        self._planned: dict[Path, bytes | None] = {}

    def of(self, path: Path) -> _Edit:
        if path not in self._edits:
            file = HostFile(path)
            self._edits[path] = _Edit(file, file.value)
        return self._edits[path]

    def plan(self) -> list[FileReport]:
        """Work out every file's new bytes. This raises if any of them cannot be changed."""
        self._planned = {path: edit.data() for path, edit in self._edits.items()}
        return [
            FileReport(
                path, self._planned[path] != edit.file.data, _as_text(path, edit.shown), removed=edit.remove_file
            )
            for path, edit in self._edits.items()
        ]

    def write(self, reports: list[FileReport], known_keys: Collection[str]) -> None:
        done: list[str] = []
        for report in reports:
            file = self._edits[report.path].file
            try:
                backups.remove_keys_from_backups(file.path, known_keys)
                if report.changed:
                    report.backup = backups.back_up(file, known_keys) if file.data else None
                    file.save(self._planned[report.path])
                    done.append(str(file.path))
            except SoulError as error:
                if not done:
                    raise
                raise type(error)(f"{' and '.join(done)} is done, but not the hooks. {error}") from None


def install(host: Host, scope: str, choices: Choices, dry_run: bool = False, ask: Ask | None = None) -> Report:
    path = host.servers_file(scope)
    _refuse_credential_in_address(path, scope, choices)
    command = launch.command()
    key_files = KeyFiles(host.name, path)
    remembered = Remembered.read(path)
    if choices.store_key is None:
        choices = replace(choices, store_key=remembered.store_key)
    remembered = replace(remembered, store_key=bool(choices.store_key))
    edits = _Edits()
    try:
        servers = edits.of(path)
        server_entry.require_free_name(servers.file, host)
        old = server_entry.installed(servers.file, host)
        server = server_entry.merged(host, old, command, choices, key_files)
        servers.value = servers.value | {
            host.servers_key: servers.file.section(host.servers_key) | {SERVER_NAME: server.entry}
        }
        servers.shown = _shown_server(host, server.entry)
        notes = list(advice.about_the_model(host, server, choices))
        hooks = None
        if host.hooks:
            hooks = _our_hooks(edits.of(host.hooks.file(scope)), host.hooks, old, remembered, server.entry)
            remembered = _hook_choices(choices, remembered, hooks.keep, is_new=not old)
        line = _hook_line(host, command, server.entry, remembered.keep) if remembered.hooks else None
        notes += _plan_hooks_and_approval(edits, host, scope, hooks, line, server.entry, choices.approve)
        files = edits.plan()
    except SoulError as error:
        raise type(error)(f"{error}\n{_by_hand(host, scope, command, choices, remembered)}") from None
    _require_complete_model(server.entry)

    if launch.is_temporary():
        notes.append(f"This copy of soul-mcp is temporary; `uv tool install` makes the lasting one at {command[0]}.")
        if not dry_run:
            launch.make_lasting()
    if not dry_run:
        env = server_entry.env_of(server.entry)
        if server.key:
            key_files.store(Path(env[KEY_FILE]), server.key)
        # This comes first, since the hooks that are about to go may be the only trace of a choice.
        remembered.save(path)
        edits.write(files, _keys_in(old))
        _remove(key_files.unused(env))
    notes += host_memory.offer(host, scope, server_entry.home_of(server.entry), choices.import_memory, ask, dry_run)
    return Report(files, notes)


def uninstall(host: Host, scope: str, dry_run: bool = False) -> Report:
    edits = _Edits()
    servers = edits.of(host.servers_file(scope))
    old = server_entry.installed(servers.file, host)
    if old:
        servers.value = _without_server(servers.file, host.servers_key)
    if host.hooks:
        settings = edits.of(host.hooks.file(scope))
        hooks = _our_hooks(settings, host.hooks, old, Remembered.read(servers.file.path), old)
        if hooks.lines:
            _set_hooks(settings, host.hooks, hooks, None)
        if old:
            _set_approval(settings, host.hooks, approve=False)
    files = edits.plan()
    unused_keys = KeyFiles(host.name, servers.file.path).unused({})
    if not dry_run:
        edits.write(files, _keys_in(old))
        _remove(unused_keys)
        Remembered().save(servers.file.path)
    return Report(files + [FileReport(path, changed=True, removed=True) for path in unused_keys])


def _our_hooks(settings: _Edit, hooks: HookSettings, old: Json, remembered: Remembered, new: Json) -> OurHooks:
    """`old` and `new` are the server's entry before and after. Either is empty if there is none."""
    homes = [server_entry.home_of(entry) for entry in (old, new) if entry] or [server_entry.home_of({})]
    return OurHooks(settings.file, hooks, homes, follow=remembered.hooks and bool(old or not new))


def _hook_choices(choices: Choices, remembered: Remembered, kept_now: Keep | None, is_new: bool) -> Remembered:
    """A server that has no hooks gets none unasked."""
    had_hooks = kept_now is not None or (is_new and remembered.hooks)
    hooks = bool(had_hooks or choices.record or choices.capture) if choices.hooks is None else choices.hooks
    return replace(remembered, hooks=hooks, keep=choices.keep(kept_now or remembered.keep))


def _hook_line(host: Host, command: list[str], server: Json, keep: Keep) -> list[str] | None:
    return hook_entries.command_line(host.hooks, command, server, keep) if host.hooks else None


def _plan_hooks_and_approval(
    edits: _Edits,
    host: Host,
    scope: str,
    ours: OurHooks | None,
    line: list[str] | None,
    server: Json,
    approve: bool | None,
) -> list[str]:
    """Gives what the person should be told about them."""
    tools_approved = bool(host.approval_fields) and server.items() >= host.approval_fields.items()
    if host.hooks is None or ours is None:
        return list(advice.about_approval(host, scope, tools_approved, hooks_need_approval=False))
    settings = edits.of(host.hooks.file(scope))
    _set_hooks(settings, host.hooks, ours, line)
    hooks_changed = settings.value.get("hooks") != settings.file.value.get("hooks")
    tools_approved |= _set_approval(settings, host.hooks, approve)
    hooks_need_approval = bool(line) and (hooks_changed or host.hooks.await_approval(scope))
    return [
        advice.about_kept_turns(server, line),
        *advice.about_approval(host, scope, tools_approved, hooks_need_approval),
    ]


def _set_hooks(settings: _Edit, hooks: HookSettings, ours: OurHooks, line: list[str] | None) -> None:
    settings.value = ours.replaced(settings.value, line)
    settings.shown |= hook_entries.with_hooks({}, hooks, line)
    settings.remove_file = hooks.is_own_file and settings.value == hooks.file_fields | {"hooks": {}}


def _set_approval(settings: _Edit, hooks: HookSettings, approve: bool | None) -> bool:
    """For a host that keeps the approval beside its hooks. Gives whether the tools are approved there afterwards."""
    if hooks.approval_rule is None:
        return False
    rules = settings.file.section("permissions", "allow", kind=list)
    approve = hooks.approval_rule in rules if approve is None else approve
    settings.value = hook_entries.with_approval(settings.value, hooks.approval_rule, approve)
    settings.shown = hook_entries.with_approval(settings.shown, hooks.approval_rule, approve)
    return approve


def _without_server(file: HostFile, servers_key: str) -> Json:
    others = {name: server for name, server in file.section(servers_key).items() if name != SERVER_NAME}
    emptied = file.value | {servers_key: others}
    # A file made for servers alone is invalid without its list. In TOML an empty table has no lines anyway.
    if others or file.path.name.endswith(("mcp.json", ".toml")):
        return emptied
    removed = {name: value for name, value in file.value.items() if name != servers_key}
    # A slash in the emptied list is a comment, such as a server that is commented out, and the list stays for it.
    has_comment = file.edited(removed).count(b"/") != file.edited(emptied).count(b"/")
    return emptied if has_comment else removed


def _keys_in(entry: Json) -> list[str]:
    return list(keys.written_in(server_entry.env_of(entry)).values())


def _remove(paths: list[Path]) -> None:
    for path in paths:
        with storage_errors("remove", path):
            disk.delete(path)


def _shown_server(host: Host, entry: Json) -> Json:
    return {host.servers_key: {SERVER_NAME: server_entry.presentable(host, entry)}}


def _as_text(path: Path, value: Json) -> str:
    return masked(syntax_of(path).dumps(value)) if value else ""


def _by_hand(host: Host, scope: str, command: list[str], choices: Choices, remembered: Remembered) -> str:
    """What to add to each file, for when one of them cannot be edited."""
    path = host.servers_file(scope)
    # Nothing is written, so the entry must not name a key file.
    entry = server_entry.merged(host, {}, command, replace(choices, store_key=False), KeyFiles(host.name, path)).entry
    values = {path: _shown_server(host, entry)}
    if host.hooks and (remembered.hooks if choices.hooks is None else choices.hooks):
        line = _hook_line(host, command, entry, choices.keep(remembered.keep))
        hooks_path = host.hooks.file(scope)
        values[hooks_path] = hook_entries.with_hooks(values.get(hooks_path, {}), host.hooks, line)
    additions = "\nand ".join(f"to {file}:\n\n{_as_text(file, value)}" for file, value in values.items())
    text = f"No file was changed. To do it by hand, add {additions}"
    if launch.is_temporary():
        text += f"\nThese paths exist once you have run: {launch.lasting_command()}"
    return text.rstrip()


def _refuse_credential_in_address(path: Path, scope: str, choices: Choices) -> None:
    address = (choices.model and choices.model.base_url) or ""
    has_credential = masked(address) != address or _PASSWORD_IN_ADDRESS.match(address)
    if has_credential and (scope == "project" or in_repository(path)):
        raise InvalidArgument(f"The base URL holds a credential, and {path} may be committed. Use {KEY}.")


def _require_complete_model(entry: Json) -> None:
    model = server_entry.model_of(entry)
    if model and fault(model):
        raise InvalidArgument(
            f"The provider {model.provider} is unknown or incomplete. Give --provider; "
            "openai-compatible also needs --base-url, such as http://localhost:11434/v1, and --model."
        )
