"""Which project a folder belongs to."""

import re
from dataclasses import dataclass
from pathlib import Path

from soul_mcp.config import Config, absolute
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.entries import stable_id


@dataclass(frozen=True)
class Project:
    name: str
    # None if the project was asked for by name, from somewhere else.
    checkout: Path | None


def find_project(config: Config) -> Project | None:
    if config.project is not None:
        if config.project.lower() == "none":
            return None
        folder = absolute(config.project)
        if not folder.is_dir():
            raise InvalidArgument(f"--project {config.project} is not a folder. Name an existing one, or 'none'.")
        return _named(folder, config.home)
    start = absolute(config.cwd)
    checkout = next((folder for folder in (start, *start.parents) if _read(folder / ".git") is not None), None)
    if checkout is None or checkout in (absolute("~"), config.home) or start.is_relative_to(config.home):
        return None
    return _named(_superproject(checkout, config.home), config.home)


def _superproject(checkout: Path, home: Path) -> Path:
    """The outermost checkout that has this one as a submodule, or else this one."""
    for folder in checkout.parents:
        listed = re.findall(r"^\s*path *= *\"?(.+?)[\"/\s]*$", _read(folder / ".gitmodules") or "", re.M)
        if checkout.relative_to(folder).as_posix() in listed and folder not in (absolute("~"), home):
            checkout = folder
    return checkout


def _named(checkout: Path, home: Path) -> Project:
    """Named by its remote, so that clones agree; by its place if it has none, or had none when first used."""
    git = checkout / ".git"
    if link := re.match(r"gitdir: *(.+)", _read(git) or ""):
        git = checkout / link[1].strip()
        git = absolute(git / (_read(git / "commondir") or "").strip())
    place = git.parent if git.name == ".git" else git
    name = _name(place.name, place.as_posix())
    remote = re.search(r'^\[remote "origin"\][^\[]*?^\s*url *= *(.+)', _read(git / "config") or "", re.M)
    if remote and not remote[1].startswith(".") and not (home / "projects" / name).is_dir():
        address = re.sub(r"^(\w+://)?([^/]*@)?|(\.git)?/*$", "", remote[1].strip()).replace(":", "/").lower()
        name = _name(address.rpartition("/")[2], address)
    return Project(name, checkout)


def _name(label: str, identity: str) -> str:
    slug = re.sub(r"[\W_]+", "-", label.lower()).strip("-")[:40] or "project"
    return f"{slug}-{stable_id(identity)[:6]}"


def _read(path: Path) -> str | None:
    """A small git file's text; empty for a folder, None if it cannot be had."""
    try:
        return "" if path.is_dir() else path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
