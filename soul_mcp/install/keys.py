"""API keys. Each is kept in a private file of our own, which the host's entry names, and never in a host's files."""

import re
from collections.abc import Iterable
from pathlib import Path

from soul_mcp import config
from soul_mcp.install.hostfile import Json
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.text import storage_errors

KEY = "SOUL_API_KEY"
KEY_FILE = "SOUL_API_KEY_FILE"
KEY_VARIABLES = (KEY, *config.VENDOR_KEYS.values())

# Our variable with a value that is no placeholder, in JSON or TOML.
_ASSIGNED_KEY = re.compile(rb"""(\b%s["']?\s*[:=]\s*)(?:"(?!\$)(?:\\.|[^"\\\n])*"|'(?!\$)[^'\n]*')""" % KEY.encode())
# A shorter value is a dummy for a local model, and could be part of any other setting.
_SHORTEST_KEY = 8


def written_in(env: Json) -> dict[str, str]:
    """The variables of an entry that hold a key itself, and not a placeholder for one."""
    values = {name: str(env.get(name) or "").strip() for name in KEY_VARIABLES}
    return {name: value for name, value in values.items() if value and not value.startswith("$")}


def without_keys(data: bytes, known_keys: Iterable[str]) -> bytes:
    """A host's file with the value of SOUL_API_KEY and each of `known_keys` left empty."""
    for key in known_keys:
        if len(key) >= _SHORTEST_KEY:
            data = data.replace(key.encode(errors="replace"), b"")
    return _ASSIGNED_KEY.sub(rb'\1""', data)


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
