"""Which project a folder belongs to, and joining two projects that are of one repository.

A project is named after its repository's `origin` address, so that all clones agree. One that is first used without
an origin is named after its place. An origin can change and a place can be reused, so a project also keeps marks of
its repository, as empty files in its `.repository` folder.
"""

import contextlib
import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from soul_mcp.config import Config, absolute
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store import blocks, disk, layout, privacy
from soul_mcp.store.entries import stable_id
from soul_mcp.store.git import ask
from soul_mcp.store.text import is_unicode, read_entry_file, well_formed

if TYPE_CHECKING:
    from soul_mcp.store.home import Home

_MARKS = ".repository"
# The kinds of mark. NAME is the project's name when the marks were made; they are void once its folder is renamed.
_NAME, _COPY, _ORIGIN, _FIRST_COMMIT = "name-", "copy-", "origin-", "commit-"
# This mark is only for people, to tell apart two projects of one name.
_OWNER = "owner-"
_LABEL_CHARS = 40
_GIT_SECONDS = 5
_USERS_FOLDER = r"(?i)(?:[a-z]:)?(?:/root|/(?:home|users)/[^/]+)?"
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


@dataclass(frozen=True)
class Project:
    name: str
    # None if no checkout is known here, as when the project was chosen by name or taken from a transcript.
    checkout: Path | None


def find_project(config: Config) -> Project | None:
    if config.project is None:
        checkout = _checkout_around(absolute(config.cwd), config.home)
    elif config.project.lower() == "none":
        checkout = None
    elif not (checkout := absolute(config.project)).is_dir():
        raise InvalidArgument(f"--project {config.project} is not a folder. Name an existing one, or 'none'.")
    if checkout is None:
        return None
    repository = _Repository(checkout)
    project = Project(_name_of(repository, config.home), checkout)
    # The origin may be new, and other clones must then find the project by it.
    has_marks_or_origin = _marks_of(config.home, project.name) or project.name == repository.origin_name
    if not config.read_only and has_marks_or_origin and (config.home / "projects" / project.name).is_dir():
        mark_project(config.home, project)
    return project


def project_worked_on(folder: str, origin: str, home: Path) -> Project | None:
    """The project of a folder that a transcript names. It may be gone by now, or on another machine.

    `origin` is its repository's address, if the transcript has that too.
    """
    if os.path.isabs(folder) and "\0" not in folder and is_unicode(folder):
        if checkout := _checkout_around(absolute(folder), home):
            repository = _Repository(checkout)
            # Another repository may have taken its place.
            if not origin or repository.origin_name in ("", _origin_name(origin)):
                return Project(_name_of(repository, home), checkout)
        elif os.path.isdir(folder):
            # A folder that is no checkout is a project only if the person has made it one, with --project.
            name = _Repository(absolute(folder)).place_name
            return Project(name, None) if name in disk.names_in(home / "projects") else None
    place = well_formed(folder).replace("\\", "/").rstrip("/")
    if origin:
        return Project(_origin_name(origin), None)
    return None if re.fullmatch(_USERS_FOLDER, place) else Project(_name(place.rpartition("/")[2], place), None)


def mark_project(home: Path, project: Project) -> None:
    """Note which repository a project belongs to. Call it when the project is written to."""
    if project.checkout is None:
        return
    repository = _Repository(project.checkout)
    if not repository.git.is_dir():
        return
    known = _marks_of(home, project.name)
    marks = {_NAME + project.name, _OWNER + repository.owner, *repository.copy_marks, *repository.origin_marks}
    # A cloned repository can be so large that git gives no answer in time, so it is asked only once.
    if not _of_kind(known, _FIRST_COMMIT) and (marks - known or not repository.origin_name):
        marks.update(_FIRST_COMMIT + commit for commit in repository.ask_git("--max-parents=0", "HEAD"))
    # Without its marks a project still works, so a failure here must not fail the caller's write.
    with contextlib.suppress(OSError):
        _add_marks(home, project.name, marks - known)


def relatives_of(home: Path, project: Project) -> list[str]:
    """The other projects that may be of the same repository, from before or after its origin changed."""
    others = {name: _marks_of(home, name) for name in sorted(disk.names_in(home / "projects")) if name != project.name}
    if project.checkout is None or not any(others.values()):
        return []
    repository = _Repository(project.checkout)
    own = _marks_of(home, project.name) | repository.origin_marks
    if same_origin := [name for name, marks in others.items() if _of_kind(marks & own, _ORIGIN)]:
        return same_origin
    # A fork has the same first commit too. Once it has memories of its own, it is taken to be meant as a project.
    is_new = not (home / layout.memory_path(project.name)).exists()
    if not (is_new and repository.has_commit_of(set[str]().union(*others.values()), with_files=True)):
        return []
    return [name for name, marks in others.items() if repository.has_commit_of(marks, with_files=True)]


def join(home: "Home", name: str) -> str:
    """Move all that a project holds into the project of that name, and give its full name."""
    home.writer.require_writable()
    to = home.project_called(name)
    if not home.project or to == home.project_name:
        raise InvalidArgument(f"Run this in the checkout that should use {to}, and does not yet.")
    exclusions = privacy.Exclusions(home.root)
    for project in (to, home.project_name):
        privacy.require_public(home.root, layout.memory_path(project))
    own = [home.relative(file) for file in sorted(home.workdir.rglob("*")) if file.is_file()]
    moves = {path: layout.in_project(to, layout.split_project(path)[1]) for path in own}
    moves = {old: new for old, new in moves.items() if not re.search(r"/\.(state|repository)/", old)}
    recorded = (path for path, _ in layout.walk(home.root, f"{layout.EXPIRING}/{home.project_name}"))
    moves |= {path: path.replace(home.project_name, to, 1) for path in recorded}
    for old, new in moves.items():
        if os.path.lexists(home.root / new) and not layout.holds_entries(new):
            moves[old] = Path(new).with_stem(f"{Path(new).stem} from {home.project_name}").as_posix()
    hidden = (new for old, new in moves.items() if exclusions.excludes(old) and not exclusions.excludes(new))
    privacy.keep_private(home.writer, hidden)
    for old, new in moves.items():
        _move_file(home, home.root / old, home.root / new)
    if home.project_name in home.withheld.paused():
        home.withheld.pause(to)
    # With its marks, its checkouts go to the other project too.
    mark_project(home.root, home.project)
    _add_marks(home.root, to, _marks_of(home.root, home.project_name) - {_NAME + home.project_name} | {_NAME + to})
    disk.delete(home.workdir / _MARKS)
    return to


def carry_pauses(home: "Home") -> None:
    """Call it after a merge. If another machine has joined a paused project to another, that one is paused instead."""
    for old in filter(None, home.withheld.paused()):
        for name in () if _marks_of(home.root, old) else home.projects():
            if _ORIGIN + old in _marks_of(home.root, name):
                home.withheld.pause(name)
                home.withheld.resume(old)


def _move_file(home: "Home", old: Path, new: Path) -> None:
    """If there is a file of entries at the new place, the entries are added to it."""
    with home.writer.lock_all([old, new]):
        if not layout.holds_entries(home.relative(new)):
            disk.make_folder(new.parent)
            disk.rename(old, new)
            return

        def with_moved_entries(present: bytes | None) -> bytes:
            data, there = present or b"", blocks.by_id(present or b"")
            moved = (lines for key, lines in blocks.by_id(read_entry_file(old)).items() if key not in there)
            return data + b"".join(blocks.ending(data or b"\n", lines) for lines in moved)

        home.writer.change(new, with_moved_entries if new.exists() else lambda _: read_entry_file(old), False)
        home.writer.change(old, lambda _: None, history=False)


def labels_of(home: Path, names: list[str]) -> dict[str, str]:
    """What a person calls each project. Two of one name are told apart by their owner or folder, or else their ids."""
    labels = {name: name.rpartition("-")[0] for name in names}
    for name in [name for name in names if list(labels.values()).count(labels[name]) > 1]:
        if owner := max(_of_kind(_marks_of(home, name), _OWNER), default="").removeprefix(_OWNER):
            labels[name] = f"{owner}/{labels[name]}"
    return {name: label if list(labels.values()).count(label) == 1 else name for name, label in labels.items()}


def _add_marks(home: Path, name: str, marks: set[str]) -> None:
    folder = home / "projects" / name / _MARKS
    # The name comes last, as it makes the others count.
    for mark in sorted(marks, key=lambda mark: mark.startswith(_NAME)):
        disk.make_folder(folder)
        (folder / mark).touch(mode=0o600)


def _checkout_around(start: Path, home: Path) -> Path | None:
    """The nearest checkout, or the outermost one that has it as a submodule. Never the home or the user's folder."""
    no_projects = (absolute("~"), home)
    checkout = next((folder for folder in (start, *start.parents) if _read(folder / ".git") is not None), None)
    if checkout is None or checkout in no_projects or start.is_relative_to(home):
        return None
    for folder in checkout.parents:
        submodules = re.findall(r'^\s*path *= *"?(.+?)["/\s]*$', _read(folder / ".gitmodules") or "", re.M)
        if checkout.relative_to(folder).as_posix() in submodules and folder not in no_projects:
            checkout = folder
    return checkout


class _Repository:
    """What tells one repository from another. The worktrees of a repository are one."""

    def __init__(self, checkout: Path) -> None:
        self.git = checkout / ".git"
        if link := re.match(r"gitdir: *(.+)", _read(self.git) or ""):
            own = checkout / link[1].strip()
            self.git = absolute(own / (_read(own / "commondir") or "").strip())
        place = self.git.parent if self.git.name == ".git" else self.git
        self.place_name = _name(place.name, place.as_posix())

        # Git writes this file when it makes a repository, and never again. The marks outlast a move or a backup.
        _size, made, _changed, inode = disk.signature_of(self.git / "description") or (0, 0, 0, 0)
        self.copy_name = _name(place.name, f"{place.as_posix()} {made}")
        self.copy_marks = {_COPY + stable_id(str(part), str(made)) for part in (place.as_posix(), inode) if part}

        self.origin_name, self.origin_marks, self.owner = "", set[str](), _slug(place.parent.name)
        origin = re.search(r'^\[remote "origin"\][^\[]*?^\s*url *= *(.+)', _read(self.git / "config") or "", re.M)
        if origin and not origin[1].startswith("."):
            self.origin_name = _origin_name(origin[1])
            self.origin_marks = {_ORIGIN + self.origin_name}
            self.owner = _slug(posixpath.basename(posixpath.dirname(_address(origin[1]))))
            # Without that file, the next repository at this place would have the same marks.
            self.copy_marks = self.copy_marks if made else set()

    def has_commit_of(self, marks: set[str], with_files: bool = False) -> bool:
        commits = [mark.removeprefix(_FIRST_COMMIT) for mark in _of_kind(marks, _FIRST_COMMIT)]
        commits = [commit for commit in commits if re.fullmatch("[0-9a-f]{40,64}", commit)]
        if not commits:
            return False
        lines = self.ask_git("--no-walk", "--ignore-missing", "--format=%T", *commits)
        return bool(lines) and not (with_files and _EMPTY_TREE in lines)

    def ask_git(self, *arguments: str) -> list[str]:
        """The lines of `git rev-list`; none if git is missing or fails. It never fetches."""
        printed = ask(f"--git-dir={self.git}", "rev-list", *arguments, "--", seconds=_GIT_SECONDS)
        return (printed or b"").decode(errors="replace").splitlines()


def _name_of(repository: _Repository, home: Path) -> str:
    names = disk.names_in(home / "projects")
    marked = {name: marks for name in sorted(names) if (marks := _marks_of(home, name))}
    # A project without marks belongs to whatever lies at its place.
    if repository.place_name in names and repository.place_name not in marked:
        return repository.place_name
    for name, marks in marked.items():
        if marks & repository.copy_marks:
            return name
    if repository.origin_name in marked:
        return repository.origin_name
    # This comes before a folder without marks, which may be what is left of a project that was joined to another.
    for name, marks in marked.items():
        if marks & repository.origin_marks:
            return name
    if repository.origin_name in names:
        return repository.origin_name
    for name, marks in marked.items():
        if _shares_history(repository, name, marks):
            return name
    return repository.origin_name or (repository.copy_name if repository.place_name in names else repository.place_name)


def _shares_history(repository: _Repository, name: str, marks: set[str]) -> bool:
    """Whether this is a clone of the marked repository, or that repository put back from a backup."""
    if repository.origin_name:
        # A fork has the same first commit, and another origin.
        return not _of_kind(marks, _ORIGIN) and repository.has_commit_of(marks)
    return name == repository.place_name and repository.has_commit_of(marks, with_files=True)


def _marks_of(home: Path, name: str) -> set[str]:
    marks = set(disk.names_in(home / "projects" / name / _MARKS))
    return marks if _NAME + name in marks else set()


def _of_kind(marks: set[str], kind: str) -> list[str]:
    return [mark for mark in marks if mark.startswith(kind)]


def _address(origin: str) -> str:
    """The same for every spelling of an address, whatever its protocol, user, case and ending."""
    return re.sub(r"^(\w+://)?([^/]*@)?|(\.git)?/*$", "", origin.strip()).replace(":", "/").lower()


def _origin_name(origin: str) -> str:
    return _name(_address(origin).rpartition("/")[2], _address(origin))


def _name(label: str, identity: str) -> str:
    return f"{_slug(label) or 'project'}-{stable_id(identity)[:6]}"


def _slug(label: str) -> str:
    return re.sub(r"[\W_]+", "-", label.lower()).strip("-")[:_LABEL_CHARS]


def _read(path: Path) -> str | None:
    """The text of a small file of git's. Empty for a folder, and None if it cannot be read."""
    try:
        return "" if path.is_dir() else path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
