"""What lies where in a home, and which paths a model may name. Paths are relative to the home, with forward slashes."""

import contextlib
import functools
import os
import platform
import re
import stat
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import NotAllowed
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.secrets import masked

IDENTITY = "SOUL.md"
MEMORY = "MEMORY.md"
PAD = "system/pad.md"
PINS = "system/pad_append.json"
CONVERSATIONS = "conversations"
EXPIRING = ".state/record"
# In a molt's file, what follows this line is the identity and Pad of that time. Only what precedes it is searched.
JOURNAL_SELF = "<!-- the self at this molt -->"
# This starts the comment that sync puts above two texts that it could not merge.
SYNC_CONFLICT = "<!-- Sync conflict:"


STARTERS = {
    IDENTITY: "# Identity\n\nNot written yet. Say here who you are, what you value, and whom you work with.\n",
    MEMORY: "# Memory\n",
    PAD: "",
    PINS: "[]\n",
    ".gitignore": ".history/\n.state/\n.soul-*.tmp\n",
}

_SHARED_FOLDER = "shared"
_DEPENDENCY_FOLDERS = {"node_modules", "bower_components", "site-packages", "__pycache__", "venv"}
# A vault may have a projects/ folder of its own. The names of our projects end in six hex digits.
_PROJECT_NAME = re.compile(r"-[0-9a-f]{6}$")
# Any other file in conversations/ is a person's note. A copy that a sync tool has made has more after the name.
_KEPT_PATH = re.compile(rf"{CONVERSATIONS}/(\d{{4}})/\1-W\d\d-[0-9a-f]{{6}}(?:[^/\w][^/]*)?\.md")
_MOLT_PATH = r"journal/\d{4}-\d\d-\d\dT\d{6}-\d{6}Z-[0-9a-f]{4}\.md"
_NOT_ON_WINDOWS = r'(?i)[<>:"|?*\\\0-\x1f]|[. ]$|^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|$)'

# What sync tools add to the name of the version that lost a conflict.
_CONFLICT_MARK = r"""(?ix)
    [(\[] [^()\[\]]* (?: conflicted | conflict\ copy | sfconflict | case\ conflict    # Dropbox, Nextcloud, Seafile
                       | konflikt\ stehende | en\ conflit | en\ conflicto | em\ conflito | in\ conflitto )
    | [._] (?:sync-)? conflict- \d{8} - \d{6}                                         # Syncthing, ownCloud
    | \.conflict\d* \.                                                                # Resilio, rclone
    | _ (?:backup|base|local|remote) _ \d+ \.md$                                      # git mergetool
"""
# Other tools add only a number, the word "copy" or a computer's name. People name notes like that too, so these
# count only for the files that we write ourselves.
_COPY_OF_OURS = r"""(?x)
    (?: MEMORY | SOUL | system/pad | imports/.*/\d{5}-[a-z-]+? | journal/[\dT-]+Z-[0-9a-f]{4}
      | conversations/\d{4}/\d{4}-W\d\d-[0-9a-f]{6} )
    (?: \ \d\d? | \ ?\(\d\d?\) | (?:\ -)?\ [Cc]opy (?:\ \(?\d+\)?)?                   # iCloud, Google Drive, by hand
      | - (?:DESKTOP|LAPTOP) - [\w-]+ | - [^/]* (?:MacBook|iMac|Mac[ -]mini|-PC) [^/]*  # OneDrive
    ) \.md
"""


def is_skipped(name: str) -> bool:
    """Whether a file or folder of this name is left out of every listing."""
    return name.startswith(".") or name in _DEPENDENCY_FOLDERS


def is_storable_on_windows(name: str) -> bool:
    return not re.search(_NOT_ON_WINDOWS, name)


def is_markdown(name: str) -> bool:
    return name.lower().endswith((".md", ".markdown"))


def split_project(path: str) -> tuple[str, str]:
    """The project that a path belongs to ("" if shared), and the path inside that project."""
    if is_expiring(path):
        folder, _, name = path.removeprefix(f"{EXPIRING}/").partition("/")
        return "" if folder == _SHARED_FOLDER else folder, f"{EXPIRING}/{name}"
    parts = path.split("/", 2)
    if len(parts) == 3 and parts[0] == "projects" and _PROJECT_NAME.search(parts[1]):
        return parts[1], parts[2]
    return "", path


def in_project(project: str, path: str) -> str:
    """The path of a project's own file or folder. The project "" is the shared files."""
    return f"projects/{project}/{path}" if project else path


def memory_path(project: str) -> str:
    return in_project(project, MEMORY)


def turns_path(project: str, day: date, for_good: bool, root: Path) -> str:
    """The file for a turn of that day.

    Turns that are kept for good have a file for each week and each copy of the home, so no two machines write to one.
    """
    if not for_good:
        return f"{EXPIRING}/{project or _SHARED_FOLDER}/{day:%Y-%m-%d}.md"
    year, week, _ = day.isocalendar()
    return in_project(project, f"{CONVERSATIONS}/{year}/{year}-W{week:02}-{_name_of_copy(root)}.md")


@functools.cache
def _name_of_copy(root: Path) -> str:
    return stable_id(platform.node(), str(root))[:6]


def is_memory(path: str) -> bool:
    return path.rpartition("/")[2].lower() == MEMORY.lower()


def is_expiring(path: str) -> bool:
    """Whether this is a file of turns that stay on this machine, and only for a time."""
    return path.startswith(f"{EXPIRING}/")


def is_kept(path: str) -> bool:
    """Whether this is a file of turns that are kept for good."""
    return f"{CONVERSATIONS}/" in path and bool(_KEPT_PATH.fullmatch(split_project(path)[1]))


def holds_turns(path: str) -> bool:
    """Whether this file belongs to the record: the turns that the hooks keep, for good or until they expire."""
    return is_expiring(path) or is_kept(path)


def is_import(path: str) -> bool:
    return split_project(path)[1].startswith("imports/")


def is_molt(path: str) -> bool:
    """Whether `molt` wrote this file. Any other file in journal/, such as a person's diary, is a note."""
    return bool(re.fullmatch(_MOLT_PATH, split_project(path)[1]))


def is_own_file(path: str) -> bool:
    """Whether this is one of the files that we write, as opposed to a person's note. Case is ignored."""
    inside = split_project(path)[1].lower()
    return holds_entries(path) or inside in (IDENTITY.lower(), PAD, PINS)


def is_conflict_copy(path: str) -> bool:
    """Whether a sync tool left this file beside the real one."""
    name = path.rpartition("/")[2]
    return bool(re.search(_CONFLICT_MARK, name) or re.fullmatch(_COPY_OF_OURS, split_project(path)[1]))


def original_of(path: str) -> str:
    """The file that a conflicted copy was made from. Any other path is its own original."""
    if "conflict" not in path.lower():
        return path
    return re.sub(r"(?i)(?: ?\([^()/]*conflict[^()/]*\)|[._](?:sync-)?conflict[\w-]*)(?=(?:\.[^./]*)?$)", "", path)


def holds_entries(path: str) -> bool:
    return is_memory(path) or holds_turns(path) or is_import(path)


def is_under_git(folder: Path) -> bool:
    return any(os.path.exists(os.path.join(above, ".git")) for above in (folder, *folder.parents))


def walk(
    root: Path, under: str = "", excludes: Callable[[str], bool] = lambda path: False
) -> Iterator[tuple[str, disk.Signature]]:
    """Each markdown file at or below `under`, with its signature. Links that lead out of `root` are left out.

    `excludes` is asked about each file, and about each folder with a slash at its end.
    """
    waiting = [under]
    while waiting:
        path = waiting.pop()
        place = os.path.join(root, path)
        with contextlib.suppress(OSError):
            info = os.lstat(place)
            if path and disk.is_junction(info):
                continue
            if stat.S_ISDIR(info.st_mode):
                folder = f"{path}/" if path else ""
                if path.count("/") < limits.PATH_DEPTH and not excludes(folder):
                    waiting += [folder + name for name in os.listdir(place) if _is_listed(name)]
            elif is_markdown(path) and not excludes(path):
                if stat.S_ISLNK(info.st_mode) and _is_followed(root, path) and not excludes(link_target(root, path)):
                    info = os.stat(place)
                if stat.S_ISREG(info.st_mode):
                    yield path, disk.signature(info)


def walk_expiring(root: Path) -> Iterator[tuple[str, disk.Signature]]:
    """Each file of expiring turns. A walk of the whole home leaves these out, as they lie in a hidden folder."""
    return walk(root, EXPIRING)


def link_target(root: Path, path: str) -> str:
    """The path that this one leads to through any links; the path itself if it leads out of `root`."""
    real = Path(os.path.realpath(root / path))
    return real.relative_to(root).as_posix() if real.is_relative_to(root) else path


def _is_listed(name: str) -> bool:
    # Python spells the bytes of a name that is not UTF-8 as surrogates, which no reply could carry.
    return not is_skipped(name) and (name.isascii() or not re.search("[\ud800-\udfff]", name))


def _is_followed(root: Path, link: str) -> bool:
    """A MEMORY.md may be a link to markdown anywhere. Any other link must stay inside."""
    return is_markdown(os.path.realpath(root / link)) and (is_memory(link) or is_inside(root, root / link))


def linked_folder(root: Path, path: str) -> str | None:
    """The first folder on the way to `path` that is a link, if any. No walk reaches the files behind it."""
    if is_expiring(path):
        return None
    for slash in re.finditer("/", path):
        folder = path[: slash.start()]
        with contextlib.suppress(OSError):
            info = os.lstat(os.path.join(root, folder))
            if stat.S_ISLNK(info.st_mode) or disk.is_junction(info):
                return folder
    return None


def require_unlinked(root: Path, path: str) -> None:
    """Refuse to store at a path that search would never reach."""
    if folder := linked_folder(root, path):
        raise NotAllowed(
            f"{root / folder} is a link, and search does not follow links to folders, so nothing was stored. "
            "Put the folder itself there, or link the whole home instead."
        )


def is_walked(root: Path, path: str) -> bool:
    """False if a walk from `root` would not reach `path` by this name: it is behind a link, or spelled otherwise."""
    folder = os.fspath(root)
    for name in path.split("/"):
        # macOS and Windows find a file under any case of its name, and macOS under any form of its accents.
        may_be_misspelled = not name.isascii() or os.path.lexists(os.path.join(folder, name.swapcase()))
        step = os.path.join(folder, name)
        with contextlib.suppress(OSError):
            if os.path.islink(folder):
                return False
            if may_be_misspelled and os.path.lexists(step) and name not in os.listdir(folder):
                return False
        folder = step
    return True


def is_inside(root: Path, path: Path) -> bool:
    """Whether `path` leads to a place in `root` that is not hidden."""
    real = Path(os.path.realpath(path))
    return real.is_relative_to(root) and not any(part.startswith(".") for part in real.relative_to(root).parts)


def confine(root: Path, path: str, folder: bool = False) -> Path:
    """The real place of a path that a model named, if it is markdown or a pin list inside the home."""
    limits.check("path", len(path), limits.PATH_CHARS)
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
    limits.check("path", len(parts), limits.PATH_DEPTH, "levels")
    if path.startswith(("/", "\\", "~")) or any(part.startswith(".") for part in parts):
        raise NotAllowed(f"path {path!r} is outside the home or hidden. Give one like knowledge/topic.md.")
    if masked(path) != path:
        raise NotAllowed("path holds what looks like a credential. Choose another name.")
    if not all(map(is_storable_on_windows, parts)):
        raise NotAllowed(f"path {path!r} has a name that Windows cannot store. Use letters, digits and hyphens.")
    if not is_inside(root, root.joinpath(*parts)):
        raise NotAllowed(f"path {path!r} is a link that leads out of the home. Name a file inside it.")
    real = Path(os.path.realpath(root.joinpath(*parts)))
    if not folder and not is_markdown(real.name) and split_project(real.relative_to(root).as_posix())[1] != PINS:
        raise NotAllowed(f"path {path!r} is neither markdown nor the pin list. Name a .md file or {PINS}.")
    return real
