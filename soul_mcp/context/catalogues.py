"""One line for each skill and knowledge note. Only the files that get a line are opened."""

import contextlib
import os
import re
from collections import Counter, deque
from dataclasses import dataclass, field

from soul_mcp import limits
from soul_mcp.context.pieces import leading, one_line, read_start
from soul_mcp.exceptions import NotText, SoulError
from soul_mcp.limits import size
from soul_mcp.search import Problem
from soul_mcp.store import layout, privacy
from soul_mcp.store.home import Home
from soul_mcp.store.text import front_matter

_MOST_LINES = 100
# Kept free for the sentence about the files that have no line.
_REST_CHARS = 320
_FOLDERS_NAMED = 5
_FOLDERS_CHARS = 200
# A skill's description says when to use it, so it gets more room.
_ABOUT_CHARS = {"skills": 400, "knowledge": 140}
_PROBLEM_CHARS = 600


@dataclass
class Catalogue:
    """The files of skills/ or knowledge/. `lines[i]` describes `paths[i]`, and the later paths may have no line."""

    folder: str
    paths: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def text(self, budget: int) -> tuple[str, int]:
        """The lines that fit, then a count of the other files by folder; and how many those are."""
        whole = "\n".join(self.lines)
        if len(self.lines) == len(self.paths) and size(whole) <= budget:
            return whole, 0
        lines = leading(self.lines, budget - _REST_CHARS)
        rest = Counter(path.rpartition("/")[0] for path in self.paths[len(lines) :])
        where = ", ".join(f"{count:,} in {folder}/" for folder, count in rest.most_common(_FOLDERS_NAMED))
        note = f"{rest.total():,} more are not listed; memory `recall` and files `list` reach them"
        note += "." if self.folder == "skills" else f" ({one_line(where, _FOLDERS_CHARS)})."
        return "\n".join([*lines, note]), rest.total()


def skills(home: Home, budget: int) -> Catalogue:
    paths = sorted(f"skills/{child.name}/SKILL.md" for child in _children(home, "skills"))
    return _catalogue(home, "skills", [path for path in paths if os.path.isfile(home.root / path)], budget)


def knowledge(home: Home, budget: int) -> Catalogue:
    """The project's notes before the shared ones, and shallow ones before deep ones."""
    paths: list[str] = []
    for project in dict.fromkeys([home.project_name, ""]):
        folders = deque([layout.in_project(project, "knowledge")])
        while folders:
            folder = folders.popleft()
            for child in sorted(_children(home, folder), key=lambda child: child.name):
                if not child.is_dir(follow_symlinks=False):
                    paths += [f"{folder}/{child.name}"] if layout.is_markdown(child.name) else []
                elif folder.count("/") < limits.PATH_DEPTH:
                    folders.append(f"{folder}/{child.name}")
    return _catalogue(home, "knowledge", paths, budget)


def _children(home: Home, folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(home.root / folder) as children:
        return [child for child in children if not layout.is_skipped(child.name)]
    return []


def _catalogue(home: Home, folder: str, paths: list[str], budget: int) -> Catalogue:
    """Private files and conflict copies are left out."""
    catalogue, exclusions = Catalogue(folder), privacy.Exclusions(home.root)
    for path in paths:
        gets_line = budget > 0 and len(catalogue.lines) < _MOST_LINES
        # A file that is only counted is not opened.
        if exclusions.is_private(path) if gets_line else exclusions.excludes(path):
            continue
        if gets_line and layout.is_conflict_copy(path):
            continue
        catalogue.paths.append(path)
        if gets_line:
            name, about = one_line(path, limits.PATH_CHARS), ""
            try:
                about = _about(read_start(layout.confine(home.root, path), 0), folder)
            except SoulError as error:
                catalogue.problems.append(unreadable(name, error))
            catalogue.lines.append(f"- {name}: {about}" if about else f"- {name}")
            budget -= size(catalogue.lines[-1])
    return catalogue


def _about(text: str, folder: str) -> str:
    """The title and description of the front matter, or else the first line."""
    fields, body = front_matter(text)
    values = [fields.get(name, "") for name in ("name" if folder == "skills" else "title", "description")]
    about = " — ".join(value if isinstance(value, str) else " ".join(value) for value in values if value)
    if not about and (first_line := re.search(r"[^\s#].*", body)):
        about = first_line[0]
    return one_line(about, _ABOUT_CHARS[folder])


def unreadable(path: str, error: SoulError) -> Problem:
    code = "not_text" if isinstance(error, NotText) else "unreadable"
    return Problem(code, path, one_line(str(error), _PROBLEM_CHARS))
