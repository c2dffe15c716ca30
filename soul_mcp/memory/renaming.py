"""Taking erased words out of the names of files and folders."""

import os
import re
from pathlib import Path

from soul_mcp.memory.phrase import Phrase
from soul_mcp.store import layout
from soul_mcp.store.privacy import SOULIGNORE, Exclusions
from soul_mcp.store.writer import Writer

# The home would stop working if these were renamed.
_OWN_NAMES = {"projects", "imports", "journal", "system", "knowledge", "skills", "record", "shared", "SKILL.md"}
_OWN_NAMES |= {Path(name).name for name in layout.STARTERS}


class Renaming:
    def __init__(self, writer: Writer, phrase: Phrase) -> None:
        self._writer, self._root, self._phrase = writer, writer.root, phrase
        # This replaces the words in names, and in the pin lists and rules that refer to those.
        self.stand_in = f"erased-{os.urandom(2).hex()}"

    def new_name(self, path: str) -> str:
        """What the last part of the path becomes."""
        folder, _, name = path.rpartition("/")
        suffix = os.path.splitext(name)[1]
        # In .state/, only the folder of a project's recorded turns has a name that the person chose.
        is_own_state = ".state" in path.split("/") and folder != layout.RECORDS
        if name in _OWN_NAMES or name.startswith(".") or is_own_state or layout.is_molt(path):
            return name
        new_name = self._phrase.replaced(name, self.stand_in)
        return new_name + suffix if layout.is_markdown(name) and not layout.is_markdown(new_name) else new_name

    def new_path(self, path: str) -> str:
        parts = path.split("/")
        return "/".join(self.new_name("/".join(parts[: depth + 1])) for depth in range(len(parts)))

    def excluded_files(self) -> list[str]:
        exclusions = Exclusions(self._root)
        return [path for path, _ in layout.walk(self._root) if exclusions.excludes(path)]

    def rename(self, paths: list[str], excluded: list[str]) -> None:
        """Rename these, and their history. The files that were `excluded` stay private under their new names."""
        # A folder's files are renamed before the folder.
        for path in sorted(paths, key=lambda path: -path.count("/")):
            new = (self._root / path).with_name(self.new_name(path))
            while os.path.lexists(new):
                new = new.with_stem(new.stem + "-")
            (self._root / path).rename(new)
        self._rename_history()

        exclusions = Exclusions(self._root)
        exposed = [path for path in map(self.new_path, excluded) if not exclusions.excludes(path)]
        if exposed:
            rules = "".join("\n/" + re.sub(r"([][*?])", r"\\\1", path) for path in exposed) + "\n"
            self._writer.change(self._root / SOULIGNORE, lambda old: (old or b"") + rules.encode(), history=False)

    def _rename_history(self) -> None:
        history = self._writer.history
        for path in history.paths():
            new_path = self.new_path(path)
            if new_path == path:
                continue
            if new_path in history.paths():
                history.drop(path)
            else:
                history.rewrite(path, lambda data: data, new_path)
        self._writer.trash.rename(self.new_path)
