"""Adding the server and its hooks to a host, and taking them out."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from soul_mcp.exceptions import Conflict, InvalidArgument, SoulError
from soul_mcp.install import advice, commands, hook_entries, host_memory, server_entry
from soul_mcp.install.choices import Choices, Remembered
from soul_mcp.install.hook_entries import OurHooks
from soul_mcp.install.hostfile import HostFile, Json, in_repository, syntax_of
from soul_mcp.install.hosts import SERVER_NAME, Host
from soul_mcp.install.server_entry import KEY, KEY_FILE, KeyFiles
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


class _Edits:
    """A host's files of servers and of hooks, which may be one. All changes are worked out before any is written."""

    def __init__(self, host: Host, scope: str) -> None:
        paths = host.servers_file(scope), host.hooks_file(scope)
        files = {path: HostFile(path) for path in dict.fromkeys(paths)}
        self._host, self.servers, self.settings = host, files[paths[0]], files[paths[1]]
        # What each file is to hold.
        self.values = {file: file.value for file in files.values()}

    def set_approval(self, approve: bool | None) -> bool:
        """For a host that keeps the approval beside its hooks. Gives whether the tools are approved there now."""
        if (rule := self._host.approval_rule) is None:
            return False
        rules = self.settings.section("permissions", "allow", kind=list)
        approve = rule in rules if approve is None else approve
        self.values[self.settings] = hook_entries.with_approval(self.values[self.settings], rule, approve)
        return approve

    def set_hooks(self, ours: OurHooks, line: list[str] | None) -> None:
        self.values[self.settings] = hook_entries.with_hooks(self.values[self.settings], self._host, line, ours.homes)

    def plan(self, shown: dict[Path, str]) -> list[FileReport]:
        """This raises if any file cannot be changed."""
        return [
            FileReport(file.path, (data := self._data(file)) != file.data, shown.get(file.path, ""), None, data is None)
            for file in self.values
        ]

    def write(self, reports: list[FileReport], old_entry: Json) -> None:
        """Each file is backed up first. No backup holds an API key of the old entry afterwards."""
        keys = server_entry.keys_in(server_entry.env_of(old_entry)).values()
        for file, report in zip(self.values, reports, strict=True):
            try:
                file.remove_keys_from_backups(keys)
                if report.changed:
                    report.backup = file.back_up(keys) if file.data else None
                    file.save(self._data(file))
            except SoulError as error:
                if file is self.servers or not reports[0].changed:
                    raise
                raise type(error)(f"{self.servers.path} is done, but not the hooks. {error}") from None

    def _data(self, file: HostFile) -> bytes | None:
        """None if the file is ours alone, and this takes the last hook out of it."""
        value, host = self.values[file], self._host
        is_emptied = value != file.value and value == host.hooks_file_fields | {"hooks": {}}
        return None if host.hooks_file_is_ours and is_emptied else file.edited(value)


def install(host: Host, scope: str, choices: Choices, dry_run: bool, ask: host_memory.Ask | None) -> Report:
    path = host.servers_file(scope)
    _refuse_credential_in_address(path, scope, choices)
    command, key_files, earlier = commands.our_program(), KeyFiles(host.name, path), Remembered.read(path)
    choices = replace(choices, store_key=earlier.store_key) if choices.store_key is None else choices
    try:
        edits = _Edits(host, scope)
        servers, settings = edits.servers, edits.settings
        old, others = server_entry.installed(servers, host), servers.section(host.servers_key)
        if others.get(SERVER_NAME) and not old:
            raise Conflict(f"{path} has another server named {SERVER_NAME}. Rename or remove it and try again.")
        server = server_entry.merged(host, old, command, choices, key_files)
        edits.values[servers] = servers.value | {host.servers_key: others | {SERVER_NAME: server.entry}}

        home = server_entry.home_of(server.entry)
        homes = [home, server_entry.home_of(old)] if old else [home]
        ours = OurHooks(settings, host, homes, follow=bool(old) and earlier.hooks)
        # A server that has no hooks gets none unasked.
        has_hooks = bool(ours.lines) or (earlier.hooks and not (old and host.events))
        chosen = replace(earlier, hooks=has_hooks, keep=ours.keep or earlier.keep).updated_by(choices)
        line = hook_entries.command_line(host, command, server.entry, chosen.keep) if chosen.hooks else None
        edits.set_hooks(ours, line)
        has_rule = edits.set_approval(choices.approve)
        hooks_changed = edits.values[settings].get("hooks") != settings.value.get("hooks")
        hooks_need_approval = bool(line) and (hooks_changed or host.hooks_await_approval(scope))
        files = edits.plan(_our_parts(host, scope, server.entry, line, has_rule))
    except SoulError as error:
        raise type(error)(f"{error}\n{_by_hand(host, scope, command, choices, earlier.updated_by(choices))}") from None
    _require_complete_model(server.entry)

    notes = [
        *advice.about_the_model(host, server, choices),
        *advice.about_kept_turns(host, home, line),
        *advice.about_approval(host, scope, server.entry, has_rule, hooks_need_approval),
    ]
    if commands.is_temporary():
        notes.append(f"This copy of soul-mcp is temporary; `uv tool install` makes the lasting one at {command[0]}.")
        if not dry_run:
            commands.make_lasting()
    if not dry_run:
        env = server_entry.env_of(server.entry)
        if server.key:
            key_files.store(Path(env[KEY_FILE]), server.key)
        # This comes first, since the hooks that are about to go may be the only trace of a choice.
        chosen.save(path)
        edits.write(files, old)
        _remove(key_files.unused(env))
    return Report(files, notes + host_memory.offer(host, scope, home, choices.import_memory, ask, dry_run))


def uninstall(host: Host, scope: str, dry_run: bool) -> Report:
    edits, path = _Edits(host, scope), host.servers_file(scope)
    old = server_entry.installed(edits.servers, host)
    if old:
        edits.values[edits.servers] = _without_server(edits.servers, host.servers_key)
        edits.set_approval(False)
    ours = OurHooks(edits.settings, host, [server_entry.home_of(old)], follow=Remembered.read(path).hooks)
    if ours.lines:
        edits.set_hooks(ours, None)
    files = edits.plan({})
    unused_keys = KeyFiles(host.name, path).unused({})
    if not dry_run:
        edits.write(files, old)
        _remove(unused_keys)
        Remembered().save(path)
    return Report(files + [FileReport(file, changed=True, removed=True) for file in unused_keys])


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


def _remove(paths: list[Path]) -> None:
    for path in paths:
        with storage_errors("remove", path):
            disk.delete(path)


def _our_parts(host: Host, scope: str, entry: Json, line: list[str] | None, has_rule: bool = False) -> dict[Path, str]:
    """Our part of each of the host's files that has one, fit to be shown."""
    values = {host.servers_file(scope): {host.servers_key: {SERVER_NAME: server_entry.presentable(host, entry)}}}
    settings = hook_entries.with_hooks(values.get(host.hooks_file(scope), {}), host, line)
    if host.approval_rule:
        settings = hook_entries.with_approval(settings, host.approval_rule, has_rule)
    values[host.hooks_file(scope)] = settings
    return {path: masked(syntax_of(path).dumps(value)) for path, value in values.items() if value}


def _by_hand(host: Host, scope: str, command: list[str], choices: Choices, chosen: Remembered) -> str:
    """What to add to each file, for when one of them cannot be edited."""
    path = host.servers_file(scope)
    # Nothing is written, so the entry must not name a key file.
    entry = server_entry.merged(host, {}, command, replace(choices, store_key=False), KeyFiles(host.name, path)).entry
    line = hook_entries.command_line(host, command, entry, chosen.keep) if chosen.hooks else None
    additions = "\nand ".join(f"to {file}:\n\n{part}" for file, part in _our_parts(host, scope, entry, line).items())
    kept = advice.about_kept_turns(host, server_entry.home_of(entry), line)
    text = "\n".join([*kept, f"No file was changed. To do it by hand, add {additions}"])
    if commands.is_temporary():
        text += f"\nThese paths exist once you have run: {commands.lasting_command()}"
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
