"""Sync through a disk that ignores case and refuses some names, as those of Windows and macOS do.

The temporary folder's disk is used if it is such a one. So is the folder that PICKY_DISK names, such as a mounted exFAT
image. On any other disk, sync is only told that it is one.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from soul_mcp.sync.names import Disk

from support.harness import git, put, put_all
from support.syncing import sync

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def picky(tmp_path, remote, monkeypatch):
    """A home on such a disk."""
    with tempfile.TemporaryDirectory(dir=os.environ.get("PICKY_DISK", tmp_path), ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        if not put(folder / "case", "").with_name("CASE").exists():
            monkeypatch.setattr(Disk, "_finds_any_case", lambda _: True)
        if "PICKY_DISK" not in os.environ:
            refuses = Disk.refuses
            monkeypatch.setattr(Disk, "refuses", lambda disk, path: "?" in path or refuses(disk, path))
        sync(folder / "home", "--remote", remote)
        yield folder / "home"


def push_from_elsewhere(remote, files):
    """Change the remote as a machine with any names would. None deletes a file."""
    branch = git(remote, "for-each-ref", "--format=%(refname)").decode().strip()
    lines = [f"commit {branch}", "committer T <t@example.com> 0 +0000", "data 0", f"from {branch}^0"]
    for path, text in files.items():
        lines += [f"D {path}"] if text is None else [f"M 644 inline {path}", f"data {len(text)}", text]
    command = ["git", "-c", "core.ignorecase=false", "-c", "core.protectNTFS=false", "fast-import", "--quiet"]
    subprocess.run(command, cwd=remote, input="\n".join([*lines, ""]).encode(), check=True)


def notes_in(remote):
    commit = git(remote, "rev-list", "-1", "--all").decode().strip()
    rows = [row.split("\t") for row in git(remote, "ls-tree", "-rz", commit).decode().split("\0")[:-1]]
    notes = {path: fields.split()[2] for fields, path in rows if path.lower().startswith("notes/")}
    return {path: git(remote, "cat-file", "blob", blob).decode() for path, blob in notes.items()}


def notes_on_disk(home):
    found = {file.relative_to(home).as_posix(): file for file in home.rglob("*") if file.is_file()}
    return {path: file.read_bytes().decode() for path, file in found.items() if path.lower().startswith("notes/")}


def test_what_the_disk_cannot_hold_is_named_and_the_rest_syncs(picky, remote):
    notes = {"notes/what?.md": "Why", "notes/Plan.md": "Upper", "notes/plan.md": "Lower", "notes/a?/b.md": "Deep"}
    push_from_elsewhere(remote, notes)
    put(picky / "notes/own.md", "Mine")
    for _ in range(2):
        assert sync(picky)["not_synced"] == ["notes/a?/b.md", "notes/plan.md", "notes/what?.md"]
    assert notes_on_disk(picky) == {"notes/Plan.md": "Upper", "notes/own.md": "Mine"}

    changes = {"notes/what?.md": "How", "notes/plan.md": "Lower again", "notes/a?/b.md": None}
    push_from_elsewhere(remote, changes)
    put(picky / "notes/Plan.md", "Upper again")
    assert sync(picky)["conflicts"] == []
    del changes["notes/a?/b.md"]
    assert notes_in(remote) == changes | {"notes/Plan.md": "Upper again", "notes/own.md": "Mine"}

    push_from_elsewhere(remote, {"notes/what?.md": None, "notes/what.md": "How"})
    (picky / "notes/Plan.md").rename(picky / "notes/first plan.md")
    assert sync(picky)["not_synced"] == []
    assert notes_on_disk(picky) == notes_in(remote) and len(notes_in(remote)) == 4


def test_a_twin_arrives_when_the_other_is_deleted_elsewhere(picky, remote):
    put(picky / "notes/plan.md", "Lower")
    push_from_elsewhere(remote, {"notes/Plan.md": "Upper"})
    assert sync(picky)["not_synced"] == ["notes/Plan.md"]
    push_from_elsewhere(remote, {"notes/plan.md": None})
    assert sync(picky)["not_synced"] == []
    assert notes_on_disk(picky) == notes_in(remote) == {"notes/Plan.md": "Upper"}


@pytest.mark.parametrize("new", ["notes/Plan.md", "Notes/plan.md"])
@pytest.mark.parametrize("renamed_here", [True, False])
def test_a_rename_of_case_keeps_one_file_with_the_other_machines_edit(picky, remote, new, renamed_here):
    put_all(picky, {"notes/plan.md": "Old"})
    sync(picky)
    if renamed_here:
        old, renamed = ("notes", "Notes") if new.startswith("N") else ("notes/plan.md", new)
        (picky / old).rename(picky / renamed)
        push_from_elsewhere(remote, {"notes/plan.md": "New"})
    else:
        put(picky / "notes/plan.md", "New")
        push_from_elsewhere(remote, {"notes/plan.md": None, new: "Old"})
    for _ in range(2):
        synced = sync(picky)
        assert (synced["conflicts"], synced["not_synced"]) == ([], [])
        assert notes_on_disk(picky) == notes_in(remote) == {new: "New"}


def test_a_clone_that_git_could_not_check_out_deletes_nothing(picky, remote):
    notes = {"notes/what?.md": "Why", "notes/plan.md": "Plan"}
    push_from_elsewhere(remote, notes)
    git(picky.parent, "clone", "--no-checkout", "--branch", "main", remote, clone := picky.with_name("clone"))
    assert sync(clone)["not_synced"] == ["notes/what?.md"]
    assert notes_in(remote) == notes and notes_on_disk(clone) == {"notes/plan.md": "Plan"}
