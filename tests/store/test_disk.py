"""The steps that differ between systems: renaming, deleting, flushing and finding git."""

import json
import os
import subprocess
import sys
import threading

import pytest

from soul_mcp.store import disk, git

from support.harness import PATIENCE, envelope, put

GIT = "git.exe" if os.name == "nt" else "git"


def test_delete_takes_a_folder_with_its_read_only_files(tmp_path):
    put(tmp_path / "old" / "deep" / "note.md", "x").chmod(0o400)
    disk.delete(tmp_path / "old")
    disk.delete(tmp_path / "old" / "missing")
    assert not (tmp_path / "old").exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows lets few users make a symbolic link")
def test_delete_never_follows_a_link(tmp_path):
    kept = put(tmp_path / "elsewhere" / "note.md", "x")
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "link").symlink_to(kept.parent)
    disk.delete(tmp_path / "old")
    assert kept.exists() and not (tmp_path / "old").exists()


@pytest.mark.parametrize("step", [disk.delete, lambda file: disk.rename(file, file.with_name("new.md"))])
def test_a_file_that_another_program_has_open_is_waited_for(tmp_path, step):
    file = put(tmp_path / "note.md", "x")
    with file.open() as held:
        threading.Timer(0.1, held.close).start()
        step(file)
    assert not file.exists()


def test_git_is_never_taken_from_the_working_folder(tmp_path, monkeypatch):
    for folder in ("user", "user/bin", "programs"):
        put(tmp_path / folder / GIT, "").chmod(0o700)
    monkeypatch.setenv("PATH", os.pathsep.join(["", ".", "bin"]))
    assert git.program() is None
    monkeypatch.setenv("PATH", os.pathsep.join([".", str(tmp_path / "programs")]))
    assert git.program() == str(tmp_path / "programs" / GIT)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot open a folder, and needs no such flush")
@pytest.mark.parametrize("way_in", ["serve", "hook"])
def test_the_drive_is_flushed_before_a_process_ends(home, way_in):
    as_on_macos = (
        "import os, soul_mcp.__main__, soul_mcp.store.disk as disk\n"
        "disk.drive_flusher = disk.DriveFlusher(lambda _: os.write(2, b'flushed'), delay_seconds=3600)\n"
        "soul_mcp.__main__.main()"
    )
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    remember = {"name": "memory", "arguments": envelope("remember", text="I keep bees.")}
    if way_in == "serve":
        options = []
        lines = [
            {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello},
            {"jsonrpc": "2.0", "method": "notifications/initialized"},
            {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": remember},
        ]
    else:
        options = ["--host", "claude-code", "--record"]
        lines = [{"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": "I keep bees at home."}]
    done = subprocess.run(
        [sys.executable, "-c", as_on_macos, way_in, "--home", str(home), *options],
        input="".join(json.dumps(line) + "\n" for line in lines).encode(),
        capture_output=True,
        timeout=PATIENCE,
    )
    assert any(b"I keep bees" in file.read_bytes() for file in home.rglob("*.md")), done
    assert b"flushed" in done.stderr
