"""Names that a disk cannot store, or cannot tell apart. Paths are relative to the home, with forward slashes."""

import contextlib
import functools
import os
import re
import sys
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Set
from pathlib import Path

from soul_mcp.store import disk, layout

_PLAIN_PATH = re.compile(r"[\w ./()-]{1,120}", re.A)


class Disk:
    """The disk of a home. What it can do is found by trying it in `scratch`, an empty folder on the same disk."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root, self._probe = root, scratch / "probe"
        self.ignores_case = self._finds_any_case()

    def refuses(self, path: str) -> bool:
        is_storable_on_windows = all(map(layout.is_storable_on_windows, path.split("/")))
        if is_storable_on_windows and _PLAIN_PATH.fullmatch(path):
            return False
        # Windows would take such a name for that of another file, or of a device.
        if sys.platform == "win32" and not is_storable_on_windows:
            return True
        try:
            (self._probe / path).mkdir(parents=True)
        except (OSError, UnicodeError):
            return True
        finally:
            disk.delete(self._probe)
        return False

    def without_room(self, arriving: Iterable[str], present: Iterable[str]) -> set[str]:
        """Those of the arriving files that this disk cannot hold beside the present ones and those before them."""
        taken = set(map(_folded, present)) if self.ignores_case else set()
        left_out = set()
        for path in arriving:
            if _folded(path) in taken or self.refuses(path):
                left_out.add(path)
            elif self.ignores_case:
                taken.add(_folded(path))
        return left_out

    def spelled_otherwise(self, known: Collection[str]) -> dict[str, str]:
        """The files that the disk finds by these paths but has in another case, each with the path that it has."""
        if not self.ignores_case:
            return {}
        folders = folders_among(known)

        @functools.cache
        def listing(folder: str) -> dict[str, str]:
            return {_folded(name): _composed(name) for name in disk.names_in(self._root / folder)}

        @functools.cache
        def spelling(path: str) -> str:
            above, slash, name = path.rpartition("/")
            above = above and spelling(above)
            on_disk = listing(above).get(_folded(name), name)
            spelled = above + slash + (name if on_disk == _composed(name) else on_disk)
            # Two folders whose names differ only in case share one folder here, and neither was renamed.
            return above + slash + name if spelled in folders else spelled

        return {path: spelling(path) for path in known if spelling(path) != path}

    def respell(self, old: str, new: str, staying: Set[str]) -> None:
        """Rename a file whose path changes only in case. `staying` are the folders that keep their spelling."""
        if not self.ignores_case:
            disk.make_folder((self._root / new).parent)
            disk.rename(self._root / old, self._root / new)
            return
        for before, after in zip([*_folders_of(old), old], [*_folders_of(new), new], strict=True):
            if Path(before).name != Path(after).name and before not in staying:
                with contextlib.suppress(FileNotFoundError):
                    disk.rename(self._root / before, self._root / after)

    def _finds_any_case(self) -> bool:
        self._probe.mkdir()
        is_same = os.path.exists(self._probe.with_name(self._probe.name.upper()))
        disk.delete(self._probe)
        return is_same


def renames_of_case(before: Mapping[str, object], after: Mapping[str, object]) -> dict[str, str]:
    """Each path that is gone, with the new path that differs from it only in case."""
    gone = {_folded(path): path for path in sorted(before.keys() - after.keys())}
    return {gone[key]: path for path in sorted(after.keys() - before.keys()) if (key := _folded(path)) in gone}


def folders_among(paths: Iterable[str]) -> set[str]:
    return {folder for path in paths for folder in _folders_of(path)}


def _folders_of(path: str) -> list[str]:
    return [path[: slash.start()] for slash in re.finditer("/", path)]


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _folded(path: str) -> str:
    return _composed(path).lower()
