"""What lies where in a home, and which paths a model may name."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import NotAllowed
from soul_mcp.store import disk
from soul_mcp.store.secrets import masked

IDENTITY = "SOUL.md"
MEMORY = "MEMORY.md"
PAD = "system/pad.md"
PINS = "system/pad_append.json"
# In a journal entry, what follows this line is the self of that time; only what precedes it is searched.
JOURNAL_SELF = "<!-- the self at this molt -->"

STARTERS = {
    IDENTITY: "# Identity\n\nNot written yet. Say here who you are, what you value, and whom you work with.\n",
    MEMORY: "# Memory\n",
    PAD: "",
    PINS: "[]\n",
    ".gitignore": ".history/\n.state/\n.soul-*.tmp\n",
    ".gitattributes": "MEMORY.md merge=union\nimports/**/*.md merge=union\n",
}

_DEPENDENCIES = {"node_modules", "bower_components", "site-packages", "__pycache__", "venv"}
# A link to a folder on Windows, which lstat reports as a folder.
_JUNCTION = 0xA0000003
_UNPORTABLE = re.compile(r'[<>:"|?*\0-\x1f]|[. ]$|^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|$)', re.I)


def is_skipped(name: str) -> bool:
    return name.startswith(".") or name in _DEPENDENCIES


def is_markdown(name: str) -> bool:
    return name.lower().endswith((".md", ".markdown"))


def split_project(path: str) -> tuple[str, str]:
    """The project that a home-relative path belongs to ("" if shared), and the path inside it."""
    parts = path.split("/", 2)
    # A vault may have a projects/ folder of its own; ours end in six hex digits.
    if len(parts) == 3 and parts[0] == "projects" and re.search(r"-[0-9a-f]{6}$", parts[1]):
        return parts[1], parts[2]
    return "", path


def memory_path(project: str) -> str:
    return f"projects/{project}/{MEMORY}" if project else MEMORY


def is_memory(path: str) -> bool:
    return path.rpartition("/")[2].lower() == MEMORY.lower()


def holds_entries(path: str) -> bool:
    return is_memory(path) or split_project(path)[1].startswith("imports/")


def is_under_git(folder: Path) -> bool:
    return any(os.path.exists(os.path.join(above, ".git")) for above in (folder, *folder.parents))


def walk(root: Path, under: str = "") -> Iterator[tuple[str, disk.Signature]]:
    """Each markdown file at or below `under`, relative to `root`. Links that lead out are left out."""
    stack = [under]
    while stack:
        name = stack.pop()
        path = os.path.join(root, name)
        with contextlib.suppress(OSError):
            info = os.lstat(path)
            if getattr(info, "st_reparse_tag", 0) == _JUNCTION and name:
                continue
            if stat.S_ISDIR(info.st_mode) and name.count("/") < limits.PATH_DEPTH:
                prefix = name and name + "/"
                stack += [prefix + child for child in os.listdir(path) if not is_skipped(child) and _nameable(child)]
            elif is_markdown(name):
                if stat.S_ISLNK(info.st_mode) and _is_followed(root, name):
                    info = os.stat(path)
                if stat.S_ISREG(info.st_mode):
                    yield name, disk.signature(info)


def _is_followed(root: Path, link: str) -> bool:
    """A MEMORY.md may be a link to markdown anywhere; another link must stay inside."""
    return is_markdown(os.path.realpath(root / link)) and (is_memory(link) or is_inside(root, root / link))


def is_walked(root: Path, path: str) -> bool:
    """False if a walk from `root` would not reach `path` by this name: it is behind a link, or spelled otherwise."""
    folder = os.fspath(root)
    for name in path.split("/"):
        # macOS and Windows find a file under any case of its name, and macOS under any form of its accents.
        alike = not name.isascii() or os.path.lexists(os.path.join(folder, name.swapcase()))
        step = os.path.join(folder, name)
        with contextlib.suppress(OSError):
            if os.path.islink(folder) or (alike and os.path.lexists(step) and name not in os.listdir(folder)):
                return False
        folder = step
    return True


def _nameable(name: str) -> bool:
    return name.isascii() or not re.search("[\ud800-\udfff]", name)


def is_inside(root: Path, path: Path) -> bool:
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
    if any(_UNPORTABLE.search(part) for part in parts):
        raise NotAllowed(f"path {path!r} has a name that Windows cannot store. Use letters, digits and hyphens.")
    if not is_inside(root, root.joinpath(*parts)):
        raise NotAllowed(f"path {path!r} is a link that leads out of the home. Name a file inside it.")
    real = Path(os.path.realpath(root.joinpath(*parts)))
    if not folder and not is_markdown(real.name) and split_project(real.relative_to(root).as_posix())[1] != PINS:
        raise NotAllowed(f"path {path!r} is neither markdown nor the pin list. Name a .md file or {PINS}.")
    return real
