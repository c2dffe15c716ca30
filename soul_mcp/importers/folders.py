"""Which folder a host meant by a slug: a path with a dash for every character that is no letter or digit."""

import contextlib
import functools
import os
import re
from pathlib import Path

from soul_mcp.importers.base import Workplace
from soul_mcp.importers.sources import File

_CLAUDE_CODE_MEMORY = r"(?:^|/)(?P<slug>(?:-|[A-Za-z]--)[^/]+)/memory/(?P<inside>.+)"
_GEMINI_MEMORY = r"(?:^|/)\.gemini/tmp/(?P<name>[^/]+)/memory/[^/]+$"
_TRANSCRIPTS_TRIED = 5


def workplace_of_note(file: File) -> Workplace | None:
    """Claude Code keeps a project's notes in SLUG/memory/, beside transcripts that spell the folder out.

    Gemini CLI keeps them in tmp/NAME/memory/, beside a file that names the folder.
    """
    if gemini := re.search(_GEMINI_MEMORY, file.place):
        return Workplace(file.read_near("../.project_root").strip() or gemini["name"])
    found = re.search(_CLAUDE_CODE_MEMORY, file.place)
    if not found:
        return None
    up = "../" * (found["inside"].count("/") + 1)
    transcripts = [name for name in file.list_near(up) if name.endswith(".jsonl")]
    for name in transcripts[:_TRANSCRIPTS_TRIED]:
        if cwd := re.search(r'"cwd": ?"((?:[^"\\]|\\.)++)"', file.read_near(up + name)):
            return Workplace(cwd[1].replace("\\\\", "\\"))
    return Workplace(folder_of_slug(found["slug"]))


@functools.lru_cache(256)
def folder_of_slug(slug: str) -> str:
    """The folder on this machine that has this slug, or the slug itself if there is none."""
    drive = re.match(r"-?([A-Za-z])-+(.*)", slug) if os.name == "nt" else None
    top, rest = (Path(f"{drive[1]}:/"), drive[2]) if drive else (Path("/"), slug)
    return str(_find(top, _words(rest)) or slug)


def _find(folder: Path, words: list[str]) -> Path | None:
    if not words:
        return folder
    with contextlib.suppress(OSError):
        for name in sorted(os.listdir(folder)):
            own = _words(name)
            if own and words[: len(own)] == own and (folder / name).is_dir():  # noqa: SIM102
                if found := _find(folder / name, words[len(own) :]):
                    return found
    return None


def _words(text: str) -> list[str]:
    return re.findall("[A-Za-z0-9]+", text)
