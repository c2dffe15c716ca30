"""Copies of a host's file from before we changed it. None holds our API key."""

import glob
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from soul_mcp.config import cache_folder
from soul_mcp.install.hostfile import HostFile, in_repository
from soul_mcp.install.keys import without_keys
from soul_mcp.store import disk
from soul_mcp.store.text import storage_errors

_ANY_TIME = "[0-9]" * 8 + "-" + "[0-9]" * 6 + "-" + "[0-9]" * 6


def back_up(file: HostFile, keys: Collection[str]) -> Path:
    # The file may hold other programs' keys, and be ignored by git under its own name only.
    folder = _folder_in_cache() if in_repository(file.path) else file.path.parent
    backup = folder / f"{file.path.name}.{datetime.now():%Y%m%d-%H%M%S-%f}.bak"
    with storage_errors("write", backup):
        disk.replace(backup, without_keys(file.data, keys))
    return backup


def remove_keys_from_backups(path: Path, keys: Collection[str]) -> None:
    """Version 0.1.0 stored the key in the host's file, and so in the backups that it made."""
    for folder in (path.parent, _folder_in_cache()):
        for backup in folder.glob(f"{glob.escape(path.name)}.{_ANY_TIME}.bak"):
            with storage_errors("write", backup):
                data = backup.read_bytes()
                cleaned = without_keys(data, keys)
                if cleaned != data:
                    disk.replace(backup, cleaned)


def _folder_in_cache() -> Path:
    return cache_folder() / "backups"
