"""The cache folder: which index belongs to which home, and removing those whose home is gone."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from soul_mcp.search.index.schema import VERSION
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id

_OUR_FILE = re.compile(r"(?P<key>[0-9a-f]{12})(?:\.json|-(?P<version>\d+)\.(?:sqlite|sqlite-\w+|lock|embedding))")


class IndexFiles:
    """Where the index of a folder lies. `only` names the one file of that folder to index, for a SoulAgent.

    Beside the index lies its label: a small JSON file that names the home, and lasts when the index is rebuilt.
    """

    def __init__(self, cache: Path, root: Path, only: str = "") -> None:
        self.cache, self.root, self.only = cache, root, only
        self.key = stable_id(str(root), only)
        self.database = cache / "index" / f"{self.key}-{VERSION}.sqlite"
        self.label = cache / "index" / f"{self.key}.json"

    def label_signature(self) -> disk.Signature | None:
        with contextlib.suppress(OSError):
            return disk.signature_of(self.label)
        return None

    def read_label(self) -> dict[str, Any]:
        return _read_label(self.label)

    def write_label(self, **values: object) -> None:
        """Add these values to the label, and create it if it is missing."""
        old = self.read_label()
        new = old | {"root": str(self.root), "only": self.only} | values
        if new != old:
            # It is replaced in one step but not synced, since a search may be waiting and nothing in it is precious.
            temporary = self.label.with_suffix(f".{os.urandom(6).hex()}.tmp")
            with contextlib.suppress(OSError):
                try:
                    with disk.opened(temporary, os.O_WRONLY) as descriptor:
                        disk.write_all(descriptor, json.dumps(new).encode())
                    disk.rename(temporary, self.label)
                finally:
                    disk.delete(temporary)

    def remove_other_than(self, kept: Path | None) -> None:
        """Remove this home's index files of every version, except those of the database `kept`."""
        for file, key, _version in _listing(self.cache):
            if key == self.key and ".sqlite" in file.name and file.with_suffix(".sqlite") != kept:
                disk.delete(file)

    def home_is_gone(self) -> bool:
        try:
            return not os.lstat(self.root / self.only) if self.only else not os.listdir(self.root)
        except (FileNotFoundError, NotADirectoryError):
            return True
        except OSError:
            return False


def labelled(cache: Path) -> list[IndexFiles]:
    """Every index in the cache whose home is known."""
    labels = [_read_label(file) for file, _key, version in _listing(cache) if version is None]
    return [
        IndexFiles(cache, Path(str(label["root"])), str(label.get("only", ""))) for label in labels if "root" in label
    ]


def remove_abandoned(own: IndexFiles) -> None:
    """Remove the indexes that older versions wrote, and those of homes that were deleted or moved.

    An index holds a copy of its home's text, which must not outlast it. A process that still uses one rebuilds it.
    """
    # Listed first: a label is written before its index, so every index in this list that has a label is seen with it.
    files = list(_listing(own.cache))
    in_use = {own.key} | {other.key for other in labelled(own.cache) if not other.home_is_gone()}
    for file, key, version in files:
        if key not in in_use or (version is not None and version < VERSION):
            with contextlib.suppress(OSError):
                disk.delete(file)


def _listing(cache: Path) -> Iterator[tuple[Path, str, int | None]]:
    """Each file of ours, with its home's key and its version. A label has no version."""
    with contextlib.suppress(OSError):
        for name in os.listdir(cache / "index"):
            if match := _OUR_FILE.fullmatch(name):
                yield cache / "index" / name, match["key"], int(match["version"]) if match["version"] else None


def _read_label(file: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        if isinstance(label := json.loads(file.read_bytes()), dict):
            return label
    return {}
