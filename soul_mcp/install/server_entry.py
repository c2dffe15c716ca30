"""The server's entry in a host's settings: reading it, and merging the person's choices into it.

An API key is kept in a private file of our own, which the entry names, and never in a host's files.
"""

from dataclasses import dataclass
from pathlib import Path

from soul_mcp import config
from soul_mcp.install import commands
from soul_mcp.install.choices import Choices
from soul_mcp.install.hostfile import HostFile, Json
from soul_mcp.install.hosts import SERVER_NAME, Host, Variables
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import storage_errors

KEY = "SOUL_API_KEY"
KEY_FILE = "SOUL_API_KEY_FILE"
_KEY_VARIABLES = (KEY, *config.VENDOR_KEYS.values())
# Each variable lets the server call the model by itself. The value is the option of `install` that sets it.
GATES = {"SOUL_FLOW_ENABLED": "flow", "SOUL_LEARN_ENABLED": "learn"}
_MODEL_VARIABLES = ("SOUL_PROVIDER", "SOUL_BASE_URL", "SOUL_MODEL", KEY_FILE, *_KEY_VARIABLES)


@dataclass(frozen=True)
class Merged:
    entry: Json
    # The key to write to the file that the entry names, if that needs writing.
    key: str | None


class KeyFiles:
    """The key files of the entry in one host's file."""

    def __init__(self, host_name: str, host_file: Path) -> None:
        self._folder = config.config_folder() / "keys"
        self._prefix = f"{host_name}-{stable_id(str(config.absolute(host_file)))}-"

    def path_for(self, env: Json) -> Path:
        """Each endpoint has its own file, so that an entry that is out of date never sends a new key to an old one."""
        return self._folder / (self._prefix + stable_id(str(env.get("SOUL_PROVIDER")), str(env.get("SOUL_BASE_URL"))))

    def store(self, path: Path, key: str) -> None:
        with storage_errors("write", path):
            # This keeps the keys out of a repository that holds the user's whole folder.
            disk.replace(self._folder / ".gitignore", b"*\n")
            disk.replace(path, f"{key}\n".encode())
            path.chmod(0o600)

    def unused(self, env: Json) -> list[Path]:
        """The files that an entry with this `env` no longer names."""
        return [path for path in self._folder.glob(self._prefix + "*") if str(path) != env.get(KEY_FILE)]


def installed(file: HostFile, host: Host) -> Json:
    """Our entry. Empty if there is none, or if its name is taken by another server."""
    entry: Json = file.section(host.servers_key, SERVER_NAME)
    if commands.arguments_of(commands.line_of(entry), "serve") is None:
        return {}
    # These raise if a field that we read has the wrong form.
    file.section(host.servers_key, SERVER_NAME, "env")
    file.section(host.servers_key, SERVER_NAME, "env_vars", kind=list)
    return entry


def arguments_of(entry: Json) -> list[str]:
    """The options of `serve`."""
    return commands.arguments_of(commands.line_of(entry), "serve") or []


def env_of(entry: Json) -> Json:
    return entry.get("env") or {}


def home_of(entry: Json) -> Path:
    variable = config.given(str(env_of(entry).get("SOUL_HOME", "")))
    return commands.home_in(arguments_of(entry)) or config.absolute(variable or config.DEFAULT_HOME)


def model_of(entry: Json) -> config.ModelConfig | None:
    """The model that an entry names. Its key is taken for granted, as the host's environment may hold one."""
    env = {name: str(value) for name, value in env_of(entry).items()}
    if not env.get("SOUL_PROVIDER"):
        return None
    provider = env["SOUL_PROVIDER"].lower()
    return config.ModelConfig(provider, env.get("SOUL_MODEL"), env.get("SOUL_BASE_URL"), api_key="assumed", timeout=1)


def keys_in(env: Json) -> dict[str, str]:
    """The variables of an entry that hold a key itself, and not a placeholder for one."""
    values = {name: str(env.get(name) or "").strip() for name in _KEY_VARIABLES}
    return {name: value for name, value in values.items() if value and not value.startswith("$")}


def has_key(entry: Json) -> bool:
    return bool(env_of(entry).get(KEY_FILE) or keys_in(env_of(entry)))


def key_variables(provider: str) -> list[str]:
    """The variables from which a server takes this provider's key."""
    vendors = config.VENDOR_KEYS.get(provider)
    return [KEY, vendors] if vendors else [KEY]


def merged(host: Host, old: Json, launch: list[str], choices: Choices, key_files: KeyFiles) -> Merged:
    """The old entry with these choices. Whatever the person added to it stays."""
    home = choices.home or home_of(old)
    _, other_arguments = commands.split_option(arguments_of(old), "--home")
    entry = host.fields | old
    entry |= {"command": launch[0], "args": [*launch[1:], "serve", "--home", str(home), *other_arguments]}
    if choices.approve:
        entry |= host.approval_fields
    elif choices.approve is not None:
        entry = {name: value for name, value in entry.items() if name not in host.approval_fields}

    env = _with_model(host.env | env_of(old) | choices.index, choices)
    for variable, is_open in zip(GATES, (choices.flow, choices.learn), strict=True):
        if is_open:
            env[variable] = "1"
        elif is_open is not None:
            env.pop(variable, None)

    # A key that stands in the entry, as version 0.1.0 left it, moves to a file too.
    key = keys_in(env).get(KEY)
    if choices.model and choices.store_key:
        key = choices.model.api_key or key
    if key:
        env.pop(KEY, None)
        env[KEY_FILE] = str(key_files.path_for(env))
    if env or "env" in old:
        entry["env"] = env
    if choices.model and not has_key(entry):
        entry |= _key_from_the_hosts_environment(host, entry, choices.model.provider)
    return Merged(entry, key)


def _with_model(env: Json, choices: Choices) -> Json:
    model = choices.model
    if model is None:
        return _without(env, _MODEL_VARIABLES) if choices.no_model else env
    # A key or a model's name belongs to one endpoint, and must not follow a change to another.
    if env.get("SOUL_PROVIDER") != model.provider or model.base_url not in (None, env.get("SOUL_BASE_URL")):
        env = _without(env, _MODEL_VARIABLES)
    if not choices.store_key:
        env = _without(env, (KEY_FILE, *keys_in(env)))
    chosen = {"SOUL_PROVIDER": model.provider, "SOUL_BASE_URL": model.base_url, "SOUL_MODEL": model.model}
    return env | {name: value for name, value in chosen.items() if value}


def _without(env: Json, names: tuple[str, ...]) -> Json:
    return {name: value for name, value in env.items() if name not in names}


def _key_from_the_hosts_environment(host: Host, entry: Json, provider: str) -> Json:
    """The fields that make the host pass the key's variables on to the server."""
    names = key_variables(provider)
    if host.variables is Variables.LISTED:
        listed = entry.get("env_vars") or []
        return {"env_vars": listed + [name for name in names if name not in listed]}
    if host.variables is Variables.PLACEHOLDER:
        return {"env": {name: host.placeholder % name for name in names} | env_of(entry)}
    return {}


def presentable(host: Host, entry: Json) -> Json:
    """The parts of an entry that we write, without anything that may be a credential."""
    ours = (*host.fields, *host.approval_fields, "command", "args", "env", "env_vars")
    shown = {name: value for name, value in entry.items() if name in ours}
    if shown.get("env"):
        shown["env"] = {name: _presentable_value(name, str(value)) for name, value in shown["env"].items()}
    return shown


def _presentable_value(name: str, value: str) -> str:
    is_setting = name.startswith("SOUL_") and name not in (KEY, "SOUL_TOKEN")
    is_placeholder = config.given(value) is None
    return masked(value) if is_setting or is_placeholder else "<hidden>"
