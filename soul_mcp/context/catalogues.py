"""One line for each skill and knowledge note. Only the files that get a line are opened."""

import contextlib
import os
import re
from collections import Counter
from dataclasses import dataclass, field

from soul_mcp import limits
from soul_mcp.context.pieces import leading, one_line, read_start
from soul_mcp.exceptions import NotText, SoulError
from soul_mcp.limits import size
from soul_mcp.search import Problem
from soul_mcp.store import layout
from soul_mcp.store.home import Home
from soul_mcp.store.text import front_matter

_LINES = 100


@dataclass
class Catalogue:
    """`lines` describe the first of `paths`."""

    folder: str
    paths: list[str]
    lines: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def text(self, budget: int) -> tuple[str, int]:
        """The lines that fit, then a count of the rest by folder; and how many files that rest is."""
        if len(self.lines) == len(self.paths) and size(whole := "\n".join(self.lines)) <= budget:
            return whole, 0
        lines = leading(self.lines, budget - 320)
        rest = Counter(path.rpartition("/")[0] for path in self.paths[len(lines) :])
        where = ", ".join(f"{count:,} in {folder}/" for folder, count in rest.most_common(5))
        note = f"{rest.total():,} more are not listed; memory `recall` and files `list` reach them"
        note += "." if self.folder == "skills" else f" ({one_line(where, 200)})."
        return "\n".join([*lines, note]), rest.total()


def skills(home: Home, budget: int) -> Catalogue:
    names = sorted(entry.name for entry in _entries(home, "skills"))
    paths = [path for name in names if os.path.isfile(home.root / (path := f"skills/{name}/SKILL.md"))]
    return _describe(home, Catalogue("skills", paths), budget)


def knowledge(home: Home, budget: int) -> Catalogue:
    """The project's notes before the shared ones, and shallow ones before deep ones."""
    paths: list[str] = []
    for top in dict.fromkeys([home.relative(home.workdir / "knowledge"), "knowledge"]):
        folders = [top]
        for folder in folders:
            files, below = [], []
            for entry in _entries(home, folder):
                if entry.is_dir(follow_symlinks=False):
                    below.append(f"{folder}/{entry.name}")
                elif layout.is_markdown(entry.name):
                    files.append(f"{folder}/{entry.name}")
            paths += sorted(files)
            folders += sorted(below) if folder.count("/") < limits.PATH_DEPTH else []
    return _describe(home, Catalogue("knowledge", paths), budget)


def _entries(home: Home, folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(home.root / folder) as entries:
        return [entry for entry in entries if not layout.is_skipped(entry.name)]
    return []


def _describe(home: Home, catalogue: Catalogue, budget: int) -> Catalogue:
    for path in catalogue.paths[:_LINES]:
        if budget <= 0:
            break
        name = one_line(path, limits.PATH_CHARS)
        try:
            about = _about(read_start(layout.confine(home.root, path), 0), catalogue.folder == "skills")
        except SoulError as error:
            about = ""
            catalogue.problems.append(unreadable(name, error))
        catalogue.lines.append(f"- {name}: {about}" if about else f"- {name}")
        budget -= size(catalogue.lines[-1])
    return catalogue


def _about(text: str, skill: bool) -> str:
    fields, body = front_matter(text)
    title, description = (
        value if isinstance(value := fields.get(key, ""), str) else " ".join(value)
        for key in ("name" if skill else "title", "description")
    )
    first = re.search(r"[^\s#].*", body)
    said = " — ".join(filter(None, (title, description))) or (first[0] if first else "")
    return one_line(said, 400 if skill else 140)


def unreadable(path: str, error: SoulError) -> Problem:
    return Problem("not_text" if isinstance(error, NotText) else "unreadable", path, one_line(str(error), 600))
