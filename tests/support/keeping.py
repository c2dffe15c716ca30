"""Helpers for tests of what a home keeps, and of what it no longer holds."""

import contextlib
import json
import subprocess
import sys

from soul_mcp.app import App
from soul_mcp.config import Config

_SEARCH = """
import pathlib, sys
folder, word = pathlib.Path(sys.argv[1]), sys.argv[2].lower()
for file in folder.rglob("*"):
    is_read = file.is_file() and not file.name.endswith("-shm")
    content = file.read_bytes().lower() if is_read else b""
    if ".git" not in file.parts and (word in file.name.lower() or word.encode() in content):
        print(file.relative_to(folder).as_posix())
"""


@contextlib.contextmanager
def opened(home, project=None):
    """The services of a home. `project` is a folder's name beside the home, which is made if need be."""
    folder = project and home.parent / project
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    with App(Config.load(str(home), str(folder or "none"))) as app:
        yield app.services


def live(services):
    """The texts of the entries that count in this project, oldest first."""
    return [hit.text for hit in reversed(services.memory.recent(1000))]


def holding(folder, word):
    """The files with the word in their name or content, in any case.

    Another process looks, as closing a file of an index would drop the locks that this one has on it.
    """
    return subprocess.check_output([sys.executable, "-c", _SEARCH, folder, word], text=True).splitlines()


def contents(home):
    return {file: file.read_bytes() for file in home.rglob("*.md")}


def edit(file, old, new):
    """Change a file as an editor would."""
    data = file.read_bytes()
    assert old.encode() in data
    file.write_bytes(data.replace(old.encode(), new.encode()))


def run(*arguments, input=""):
    line = [sys.executable, "-m", "soul_mcp", *map(str, arguments)]
    return subprocess.run(line, input=input, capture_output=True, encoding="utf-8", check=False)


def run_json(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def purged(memory):
    """Purges without showing the list, and gives the number of forgotten entries that went."""
    return len({row.id for row in memory.forgetting.purging().carry_out().rows if row.kind == "forgotten"})
