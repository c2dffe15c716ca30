"""Adding the server and its hooks to a host, and taking them out."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.install import advice, hook_entries, host_memory, keys, launch, server_entry
from soul_mcp.install.choices import Choices, Remembered
from soul_mcp.install.edits import Edit, Edits, FileReport, as_text
from soul_mcp.install.hook_entries import OurHooks
from soul_mcp.install.hostfile import HostFile, Json, in_repository
from soul_mcp.install.hosts import SERVER_NAME, Host
from soul_mcp.install.keys import KEY, KEY_FILE, KeyFiles
from soul_mcp.providers.model import fault
from soul_mcp.store import disk
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import storage_errors

_PASSWORD_IN_ADDRESS = re.compile(r"\w+://[^/@]*:[^/]*@")


@dataclass
class Report:
    files: list[FileReport]
    notes: list[str] = field(default_factory=list)


def install(host: Host, scope: str, choices: Choices, dry_run: bool, ask: host_memory.Ask | None) -> Report:
    path = host.servers_file(scope)
    _refuse_credential_in_address(path, scope, choices)
    command, key_files, earlier = launch.command(), KeyFiles(host.name, path), Remembered.read(path)
    choices = replace(choices, store_key=earlier.store_key) if choices.store_key is None else choices
    edits = Edits()
    try:
        servers = edits[path]
        server_entry.require_free_name(servers.file, host)
        old = server_entry.installed(servers.file, host)
        server = server_entry.merged(host, old, command, choices, key_files)
        others = servers.file.section(host.servers_key)
        servers.value = servers.value | {host.servers_key: others | {SERVER_NAME: server.entry}}
        servers.shown = _shown_server(host, server.entry)

        settings, home = edits[host.hooks_file(scope)], server_entry.home_of(server.entry)
        homes = [home, server_entry.home_of(old)] if old else [home]
        ours = OurHooks(settings.file, host, homes, follow=bool(old) and earlier.hooks)
        # A server that has no hooks gets none unasked.
        has_hooks = bool(ours.lines) or (earlier.hooks and not (old and host.events))
        chosen = replace(earlier, hooks=has_hooks, keep=ours.keep or earlier.keep).updated_by(choices)
        line = hook_entries.command_line(host, command, server.entry, chosen.keep) if chosen.hooks else None
        _set_hooks(settings, host, ours, line)
        has_rule = _set_approval(settings, host, choices.approve)
        hooks_changed = settings.value.get("hooks") != settings.file.value.get("hooks")
        hooks_need_approval = bool(line) and (hooks_changed or host.hooks_await_approval(scope))
        files = edits.plan()
    except SoulError as error:
        raise type(error)(f"{error}\n{_by_hand(host, scope, command, choices, earlier.updated_by(choices))}") from None
    _require_complete_model(server.entry)

    notes = [
        *advice.about_the_model(host, server, choices),
        *advice.about_kept_turns(host, home, line),
        *advice.about_approval(host, scope, server.entry, has_rule, hooks_need_approval),
    ]
    if launch.is_temporary():
        notes.append(f"This copy of soul-mcp is temporary; `uv tool install` makes the lasting one at {command[0]}.")
        if not dry_run:
            launch.make_lasting()
    if not dry_run:
        env = server_entry.env_of(server.entry)
        if server.key:
            key_files.store(Path(env[KEY_FILE]), server.key)
        # This comes first, since the hooks that are about to go may be the only trace of a choice.
        chosen.save(path)
        edits.write(files, _keys_in(old))
        _remove(key_files.unused(env))
    return Report(files, notes + host_memory.offer(host, scope, home, choices.import_memory, ask, dry_run))


def uninstall(host: Host, scope: str, dry_run: bool) -> Report:
    edits, path = Edits(), host.servers_file(scope)
    servers, settings = edits[path], edits[host.hooks_file(scope)]
    old = server_entry.installed(servers.file, host)
    if old:
        servers.value = _without_server(servers.file, host.servers_key)
        _set_approval(settings, host, approve=False)
    ours = OurHooks(settings.file, host, [server_entry.home_of(old)], follow=Remembered.read(path).hooks)
    if ours.lines:
        _set_hooks(settings, host, ours, None)
    files = edits.plan()
    unused_keys = KeyFiles(host.name, path).unused({})
    if not dry_run:
        edits.write(files, _keys_in(old))
        _remove(unused_keys)
        Remembered().save(path)
    return Report(files + [FileReport(file, changed=True, removed=True) for file in unused_keys])


def _set_hooks(settings: Edit, host: Host, ours: OurHooks, line: list[str] | None) -> None:
    settings.value = hook_entries.with_hooks(settings.value, host, line, ours.homes)
    settings.shown = hook_entries.with_hooks(settings.shown, host, line)
    settings.remove_file = host.hooks_file_is_ours and settings.value == host.hooks_file_fields | {"hooks": {}}


def _set_approval(settings: Edit, host: Host, approve: bool | None) -> bool:
    """For a host that keeps the approval beside its hooks. Gives whether the tools are approved there afterwards."""
    if host.approval_rule is None:
        return False
    rules = settings.file.section("permissions", "allow", kind=list)
    approve = host.approval_rule in rules if approve is None else approve
    settings.value = hook_entries.with_approval(settings.value, host.approval_rule, approve)
    settings.shown = hook_entries.with_approval(settings.shown, host.approval_rule, approve)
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


def _by_hand(host: Host, scope: str, command: list[str], choices: Choices, chosen: Remembered) -> str:
    """What to add to each file, for when one of them cannot be edited."""
    path = host.servers_file(scope)
    # Nothing is written, so the entry must not name a key file.
    entry = server_entry.merged(host, {}, command, replace(choices, store_key=False), KeyFiles(host.name, path)).entry
    values = {path: _shown_server(host, entry)}
    line = hook_entries.command_line(host, command, entry, chosen.keep) if chosen.hooks else None
    if line:
        values[host.hooks_file(scope)] = hook_entries.with_hooks(values.get(host.hooks_file(scope), {}), host, line)
    additions = "\nand ".join(f"to {file}:\n\n{as_text(file, value)}" for file, value in values.items())
    kept = advice.about_kept_turns(host, server_entry.home_of(entry), line)
    text = "\n".join([*kept, f"No file was changed. To do it by hand, add {additions}"])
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
