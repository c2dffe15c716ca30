"""Which files the person keeps from the agent: by `.soulignore`, by Obsidian's exclusions, or by `private: true`.

Paths are relative to the home, with forward slashes. Rules ignore case, as macOS and Windows do.
"""

import contextlib
import functools
import json
import os
import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from soul_mcp import limits
from soul_mcp.exceptions import NotAllowed, SoulError
from soul_mcp.store import blocks, disk, layout
from soul_mcp.store.entries import BOM
from soul_mcp.store.text import ascii_of, read_text

if TYPE_CHECKING:
    from soul_mcp.store.writer import Writer

SOULIGNORE = ".soulignore"
OBSIDIAN_SETTINGS = ".obsidian/app.json"
RULE_FILES = (SOULIGNORE, OBSIDIAN_SETTINGS)

# Given a path below the rule's folder: True if it is excluded, False if it is let in again, None if it is not named.
Rule = Callable[[str], bool | None]

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*+---[ \t]*[\r\n]")
_CLOSING_OR_MARK = rb"""(?ix) [\r\n] (?: (?:---|\.\.\.) [ \t]* (?:[\r\n]|\Z)
    | (?P<mark> [ \t]*+ ["']?private["']? [ \t]*+ : [ \t]*+ ["']? (?:true|yes|on|1) \b ) )"""
_START_BYTES = 4096


def is_private(root: Path, path: str) -> bool:
    """Whether the file is private in any of the three ways. To ask about many files, keep one `Exclusions`."""
    return Exclusions(root).is_private(path)


def require_public(root: Path, path: str) -> None:
    if is_private(root, path):
        raise NotAllowed(
            f"{path} is private, by {SOULIGNORE}, Obsidian's excluded files or its own front matter. "
            "Only the person can change that, in an editor."
        )


def is_marked_private(data: bytes) -> bool:
    """Whether a file that starts with these bytes has `private: true` in its front matter."""
    data = ascii_of(data)
    opening = _OPENING.match(data)
    found = opening and re.compile(_CLOSING_OR_MARK).search(data, opening.end() - 1)
    return bool(found and found["mark"])


def marked_private(data: bytes) -> bytes:
    """A note's content with `private: true` as the first line of its front matter."""
    newline = blocks.newline_of(data)
    if opening := _OPENING.match(data):
        return data[: opening.end() - 1] + newline + b"private: true" + data[opening.end() - 1 :]
    return newline.join([b"---", b"private: true", b"---", data.removeprefix(BOM)])


def keep_private(writer: "Writer", paths: Iterable[str]) -> None:
    """List these files or folders in the home's .soulignore."""
    # A line cannot hold every character of a name, and a question mark matches any.
    if rules := "".join("/" + re.sub(r"[][*\\\r\n]", "?", path) + "\n" for path in sorted(paths)).encode():
        writer.change(
            writer.root / SOULIGNORE, lambda old: (old.rstrip() + b"\n" if old else b"") + rules, history=False
        )


def is_rule_file(path: str) -> bool:
    """Whether a change to this path can change what is excluded."""
    return f"/{path}".endswith(tuple(f"/{name}" for name in (*RULE_FILES, ".obsidian")))


class Exclusions:
    """The rules of `root` and of the folders below it. Each folder's rules are read once, when first needed.

    `faults` names each rule file that cannot be read, with what to do. Until then it excludes all notes below it.
    """

    def __init__(self, root: Path, rule_text: Callable[[str], str | None] | None = None) -> None:
        """For files that are not on disk, `rule_text` gives the text of a rule file, or None if there is none."""
        self._root, self._rule_text = root, rule_text or self._text_on_disk
        self._rules: dict[str, list[Rule]] = {}
        self._excluded_folders: dict[str, bool] = {"": False}
        self._signatures: dict[str, disk.Signature | None] = {}
        # The files that others are as private as, each with whether it is private, and whether by its front matter.
        self._followed: dict[str, bool] = {}
        self._marked: dict[str, bool] = {}
        self.faults: dict[str, str] = {}

    def is_private(self, path: str) -> bool:
        """Whether the rules exclude the file, or its front matter says that it is private."""
        target = layout.link_target(self._root, path)
        return self.excludes(path) or self.excludes(target) or _starts_private(self._root / path)

    def excludes(self, path: str) -> bool:
        """Whether the rules exclude this path. The file is not opened. A folder's path ends in a slash.

        A file is also excluded if it is as private as another file, and that one is private in any way.
        """
        if any(map(self._is_followed_and_private, _as_private_as(path))):
            return True
        if not path or layout.is_expiring(path):
            return False
        folder, slash, _name = path.rstrip("/").rpartition("/")
        folder += slash
        if folder not in self._excluded_folders:
            self._excluded_folders[folder] = self.excludes(folder)
        if self._excluded_folders[folder]:
            return True
        # As in git, the rules of the nearest folder win.
        for start in reversed([0, *(slash.end() for slash in re.finditer("/", folder))]):
            for rule in self._rules_of(folder[:start]):
                if (verdict := rule(_comparable(path[start:]))) is not None:
                    return verdict
        return False

    def walk(self, under: str = "") -> Iterator[tuple[str, disk.Signature]]:
        """As `layout.walk`, without what the rules exclude. No file is opened, so `private: true` is not seen."""
        self._rules_of("")
        return layout.walk(self._root, under, self.excludes)

    def public_files(self, under: str = "") -> Iterator[str]:
        """The paths of `walk` that are not private. A file that is unchanged since the last call is not opened."""
        now = time.time_ns()
        for path, signature in self.walk(under):
            file = os.path.join(self._root, path)
            if os.path.islink(file) or not disk.is_past_clock_tick(signature, now):
                private = self.is_private(path)
            else:
                private = _version_starts_private(file, signature)
            if not private:
                yield path

    def changed(self) -> bool:
        """Whether the root's rules, or any others that were read, have changed since. This costs a few stat calls."""
        if any(_signature(self._root / name) != known for name, known in list(self._signatures.items())):
            return True
        return any(self._is_marked(path) != was for path, was in list(self._marked.items()))

    def _is_followed_and_private(self, path: str) -> bool:
        if path not in self._followed:
            self._marked[path] = self._is_marked(path)
            self._followed[path] = self._marked[path] or self.excludes(path)
        return self._followed[path]

    def _is_marked(self, path: str) -> bool:
        signature = _signature(file := f"{self._root}/{path}")
        return bool(signature and _version_starts_private(file, signature))

    def _rules_of(self, folder: str) -> list[Rule]:
        if folder not in self._rules:
            # Obsidian's come first, so that a negation in .soulignore cannot let in what Obsidian excludes.
            found = (self._read_rule(folder, name) for name in (OBSIDIAN_SETTINGS, SOULIGNORE))
            self._rules[folder] = [rule for rule in found if rule]
        return self._rules[folder]

    def _read_rule(self, folder: str, name: str) -> Rule | None:
        path = folder + name
        try:
            text = self._rule_text(path)
            if text is None:
                return None
            return _gitignore_rule(text) if name == SOULIGNORE else _obsidian_rule(text)
        except (SoulError, ValueError, RecursionError, re.error) as error:
            self.faults[path] = (
                f"{path} cannot be read, so every note below it counts as private until it is fixed: {error}"
            )
            return lambda below: None if below.endswith("/") or layout.is_own_file(folder + below) else True

    def _text_on_disk(self, path: str) -> str | None:
        signature = _signature(self._root / path)
        if signature or path in RULE_FILES:
            self._signatures[path] = signature
        return read_text(self._root / path, limits.MIB) if signature else None


def _as_private_as(path: str) -> list[str]:
    """A conflicted copy follows its original. Turns, and a project's imports and molts, follow their memory."""
    project, original = layout.split_project(path)[0], layout.original_of(path)
    follows_memory = layout.holds_turns(path) or (project and (layout.is_import(path) or layout.is_molt(path)))
    if original != path:
        return [original]
    is_file = layout.is_markdown(path)
    return [layout.memory_path(project)] if follows_memory and is_file else []


def _gitignore_rule(text: str) -> Rule:
    from pathspec import GitIgnoreSpec

    # On Windows people write Private\Diary.md. A backslash before a letter escapes nothing in git's syntax.
    lines = [re.sub(r"\\(?=\w|$)", "/", line.strip()) for line in _comparable(text).splitlines()]
    patterns = GitIgnoreSpec.from_lines(re.sub(r"^(!?)\./", r"\1/", line) for line in lines)
    return lambda path: patterns.check_file(path).include


def _obsidian_rule(text: str) -> Rule:
    """Each of Obsidian's filters is the start of a path, or a regular expression between slashes."""
    settings = json.loads(text.strip() or "{}")
    filters = settings.get("userIgnoreFilters") if isinstance(settings, dict) else None
    patterns = []
    for written in filters if isinstance(filters, list) else ():
        written = unicodedata.normalize("NFC", str(written).strip())
        is_regex = len(written) > 2 and written[0] == written[-1] == "/"
        if written:
            patterns.append(re.compile(_from_javascript(written[1:-1]) if is_regex else "^" + re.escape(written), re.I))
    return lambda path: any(pattern.search(path) for pattern in patterns) or None


def _from_javascript(pattern: str) -> str:
    """Python spells named groups, the references to them and "any character" in another way."""

    def respell(found: re.Match[str]) -> str:
        if name := found["group"] or found["reference"]:
            return f"(?P<{name}>" if found["group"] else f"(?P={name})"
        return "(?s:.)" if found[0] == "[^]" else found[0]

    # Escapes and classes are matched too, so that nothing inside them is taken for a group.
    return re.sub(r"\(\?<(?P<group>\w+)>|\\k<(?P<reference>\w+)>|\\.|\[(?:\\.|[^]\\])*]", respell, pattern)


def _comparable(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _signature(file: str | Path) -> disk.Signature | None:
    with contextlib.suppress(OSError):
        return disk.signature_of(file)
    return None


@functools.lru_cache(maxsize=1 << 16)
def _version_starts_private(file: str, _version: disk.Signature) -> bool:
    return _starts_private(Path(file))


def _starts_private(file: Path) -> bool:
    """A file that cannot be opened is not private. Whoever reads it reports that."""
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                start = stream.read(_START_BYTES)
                return bool(_OPENING.match(ascii_of(start))) and is_marked_private(start + stream.read(limits.MIB))
    return False
