"""Which projects a recall or a listing covers."""

import re

from soul_mcp.memory.place import Place

ALL_PROJECTS = "*"
SHARED_ONLY = ""


def covered_projects(place: Place, named: str | None, query: str = "") -> tuple[str, ...] | None:
    """The projects to look in, or None for all. The shared files are the project named "".

    Unless the caller names one, that is every project from outside any. From inside one, it is that project,
    the shared files and each project that the query names.
    """
    if named == ALL_PROJECTS:
        return None
    if place.home is None or named == SHARED_ONLY:
        return ("",)
    if named is not None:
        return ("", place.home.project_called(named))
    if not place.project:
        return None
    return (*place.projects, *(name for name in other_projects(place) if _is_named(name, query)))


def other_projects(place: Place) -> list[str]:
    return [name for name in place.home.projects() if name != place.project] if place.home else []


def _is_named(project: str, query: str) -> bool:
    """A project's full name is its repository's name and a hash. People type the former, with any separators."""
    parts = re.findall(r"[^\W_]+", project.rpartition("-")[0])
    spelling = r"[\W_]?".join(parts)
    return bool(parts and re.search(rf"(?<![a-z0-9]){spelling}(?![a-z0-9])", query, re.IGNORECASE))
