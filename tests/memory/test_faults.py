"""A failure at any step of a write leaves the old state or the new one, and the reply says which."""

import contextlib
import errno
import itertools
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from soul_mcp.exceptions import SoulMemoryError
from soul_mcp.store import disk, entries
from soul_mcp.store.writer import Writer

from support.harness import embed, put
from support.keeping import contents, edit, live

OLD = "# Memory\n\n## 2024-05-01 12:00 <!-- id=old tz=+00:00 -->\nOwls hunt.\n<!-- end old -->\n"
GONE = "\n## 2024-05-02 12:00 <!-- id=gone tz=+00:00 -->\nBats roost.\n<!-- end gone -->\n"
LONG = "Larks sing. " * 1000
CALLS = {
    "remember": ("memory", "remember", {"text": "Larks sing."}, "Larks sing."),
    "remember at length": ("memory", "remember", {"text": LONG + "End."}, LONG + "End."),
    "replace an entry": ("memory", "remember", {"text": "Owls nap.", "replaces": "old"}, "Owls nap."),
    "forget": ("memory", "forget", {"id": "old"}, None),
    "restore": ("memory", "restore", {"id": "gone"}, "Bats roost."),
    "write": ("files", "write", {"path": "new/b.md", "text": "second"}, "second"),
    "replace": ("files", "replace", {"path": "a.md", "old": "first", "new": "second"}, "second"),
    "delete": ("files", "delete", {"path": "a.md"}, None),
    "molt": ("context", "molt", {"summary": "All done."}, "All done."),
    "config": ("soul", "config", {"delay_seconds": 99, "consultation_past_count": 5}, "99"),
}


class Faults:
    """Fails the system call that is `at` in turn; if `lasting`, as on a full disk, every later write and sync too."""

    def __init__(self, monkeypatch):
        self.at, self.lasting, self.seen = None, False, []
        for name in ("open", "write", "fsync", "replace", "mkdir", "chmod"):
            monkeypatch.setattr(os, name, self._failing(name, getattr(os, name)))

    def _failing(self, name, real):
        def call(*arguments, **options):
            if self.at is not None and threading.current_thread().name.startswith("soul-write"):
                self.seen.append(name)
                late = self.lasting and len(self.seen) > self.at and name in ("write", "fsync")
                if late or len(self.seen) == self.at:
                    if name == "write":
                        real(arguments[0], arguments[1][: len(arguments[1]) // 2])
                    raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments, **options)

        return call


def state(home):
    files = [*home.rglob("*.md"), *home.rglob("*.tmp"), *home.glob(".state/settings.json")]
    return {file: file.read_bytes() for file in files}


@pytest.mark.parametrize("name", CALLS)
def test_a_failure_at_each_step(home, tmp_path, monkeypatch, name):
    tool, action, fields, sign = CALLS[name]
    faults, failed_at = Faults(monkeypatch), set()
    with embed(home) as soul:
        soul.ok("files", "write", path="a.md", text="first")
        (home / "MEMORY.md").write_bytes((OLD + GONE).encode())
        soul.ok("memory", "forget", id="gone")
        shutil.copytree(home, tmp_path / "start")
        for at in itertools.count(1):
            for lasting in (False, True):
                shutil.rmtree(home)
                shutil.copytree(tmp_path / "start", home)
                before = state(home)
                faults.at, faults.lasting, faults.seen = at, lasting, []
                result = soul.call(tool, action, **fields)
                faults.at = None
                if result["status"] == "failed":
                    assert result["error_code"] == "STORAGE_ERROR" and "Nothing was changed" in result["message"]
                    assert state(home) == before, faults.seen
                    assert [hit["id"] for hit in soul.ok("memory", "recall", query="owls larks bats")["hits"]] == [
                        "old"
                    ]
                    failed_at.add(faults.seen[at - 1])
                    assert "duplicate" not in soul.ok(tool, action, **fields)
                after = state(home)
                (changed,) = {file for file, _ in before.items() ^ after.items()}
                assert sign.encode() in after[changed] if sign else after.get(changed, b"# Memory\n") == b"# Memory\n"
                if action == "forget":
                    soul.ok("memory", "restore", id="old")
                    assert state(home) == before
            if len(faults.seen) < at:
                break
    # The text of a deleted note is in the history already, so deleting writes nothing first.
    expected = {"remember": {"write", "fsync"}, "delete": set()}.get(action, {"write", "fsync", "replace"})
    assert failed_at >= {"open", *expected}


def failing(*_):
    raise OSError(errno.EIO, "Input/output error")


def test_an_append_that_cannot_be_undone_says_so(home, monkeypatch):
    with embed(home) as soul:
        soul.ok("memory", "remember", text="Owls hunt.")
        monkeypatch.setattr(os, "fsync", failing)
        monkeypatch.setattr(os, "ftruncate", failing)
        message = soul.call("memory", "remember", text="Larks sing.")["message"]
    assert "may be there" in message and "Nothing was changed" not in message


def test_an_entry_is_synced_before_it_is_acknowledged(home, monkeypatch):
    synced, real = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (real(file), synced.append(disk.signature(os.fstat(file)))))
    with embed(home) as soul:
        for text in ("Owls hunt.", "Larks sing."):
            soul.ok("memory", "remember", text=text)
            size, _, _, inode = disk.signature_of(home / "MEMORY.md")
            assert (size, inode) in [(seen[0], seen[3]) for seen in synced]


def test_half_an_entry_left_by_a_crash_is_never_shown(home, monkeypatch):
    home.mkdir()
    (home / "MEMORY.md").write_bytes(OLD.encode())
    with embed(home) as soul, monkeypatch.context() as crash:
        write_all = disk.write_all
        crash.setattr(disk, "write_all", lambda to, data: write_all(to, data if data[0] == 32 else data[:5000]))
        crash.setattr(os, "fsync", failing)
        crash.setattr(os, "ftruncate", failing)
        assert soul.call("memory", "remember", text=LONG)["status"] == "failed"
    assert b"Larks" in (home / "MEMORY.md").read_bytes()
    with embed(home) as soul:
        assert not soul.ok("memory", "recall", query="larks")["hits"]
    assert (home / "MEMORY.md").read_bytes() == OLD.encode()


def test_an_editor_that_saves_during_a_change_keeps_its_edit(home):
    home.mkdir()
    file, saves = home / "a.md", [b"edited"]
    file.write_bytes(b"first")

    def change(old):
        with contextlib.suppress(IndexError):
            file.write_bytes(saves.pop())
        return old + b" and ours"

    Writer(home).change(file, change)
    assert file.read_bytes() == b"edited and ours"


@pytest.mark.skipif(os.name == "nt", reason="Windows refuses the editor's rename")
def test_an_editor_that_renames_during_an_append_loses_no_entry(home, monkeypatch):
    with embed(home) as soul:
        soul.ok("memory", "remember", text="Bats roost.")
        (home / "copy").write_bytes(OLD.encode())
        monkeypatch.setattr(os, "fsync", lambda _: (home / "copy").exists() and (home / "copy").replace(file))
        file = home / "MEMORY.md"
        soul.ok("memory", "remember", text="Larks sing.")
    assert [entry.text for entry in entries.parse(file.read_bytes())] == ["Owls hunt.", "Larks sing."]


def test_a_file_that_windows_holds_open_is_waited_for(home, monkeypatch):
    def refusing_twice(real):
        refusals = [PermissionError(errno.EACCES, "Access is denied")] * 2

        def call(*arguments):
            if refusals:
                raise refusals.pop()
            return real(*arguments)

        return call

    writer = Writer(home)
    writer.change(home / "a.md", lambda _: b"first")
    monkeypatch.setattr(disk, "BUSY_FILE_SECONDS", 20)
    monkeypatch.setattr(os, "replace", refusing_twice(os.replace))
    monkeypatch.setattr(Path, "read_bytes", refusing_twice(Path.read_bytes))
    assert writer.change(home / "a.md", lambda old: old + b"!", history=False) == b"first!"
    assert (home / "a.md").read_bytes() == b"first!"


KILLED = """
import os, sys
from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.memory.writing import Addition

home, project, action, renames = sys.argv[1:]
memory, left, rename = App(Config.load(home, project)).services.memory, int(renames), os.replace

def counted(source, target):
    global left
    rename(source, target)
    left -= os.path.basename(target) == "MEMORY.md"
    if not left:
        os._exit(9)

os.replace = counted
if action == "forget":
    memory.forgetting.forget(["owls", "bats"])
else:
    memory.writing.apply([Addition("Owls nap.", replaces=["owls"]), Addition("Bats nap.", replaces=["bats"])])
"""


def two_files(home, garden):
    for file, name in ((home / "MEMORY.md", "owls"), (garden.memory.file, "bats")):
        put(file, OLD.replace("old", name).replace("Owls", name.title()))


@pytest.mark.parametrize("action", ["forget", "apply"])
def test_a_change_to_two_files_that_is_killed_between_them_is_finished(home, garden, action):
    two_files(home, garden)
    line = [sys.executable, "-c", KILLED, home, home.parent / "garden", action, "1"]
    assert subprocess.run(line, check=False).returncode == 9
    # The person goes on working in both files before anything has recovered.
    for file in (home / "MEMORY.md", garden.memory.file):
        edit(file, "# Memory", "# Notes")
    assert sorted(live(garden)) == ([] if action == "forget" else ["Bats nap.", "Owls nap."])
    assert not list(home.glob(".state/steps/*"))
    if action == "forget":
        assert len(garden.memory.forgetting.restore("owls").entries) == len(live(garden)) == 2


@pytest.mark.parametrize("failing_file", [0, 1])
def test_a_change_to_two_files_that_fails_at_either_changes_nothing(home, garden, monkeypatch, failing_file):
    two_files(home, garden)
    before, rename = contents(home), os.replace
    refused = (home / "MEMORY.md", garden.memory.file)[failing_file]
    monkeypatch.setattr(
        os, "replace", lambda source, target: (failing if target == refused else rename)(source, target)
    )
    with pytest.raises(SoulMemoryError, match="Nothing was changed"):
        garden.memory.forgetting.forget(["owls", "bats"])
    assert len(live(garden)) == 2 and not garden.memory.forgetting.forgotten()
    assert {file: data for file, data in contents(home).items() if file in before} == before


def test_locks_that_are_asked_for_in_opposite_orders_do_not_block_each_other(home):
    writer, paths = Writer(home), [home / "MEMORY.md", home / "projects" / "a-abc123" / "MEMORY.md"]

    def take_turns(order):
        for _ in range(50):
            with writer.lock_all(paths[::order]):
                time.sleep(0)
        return order

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(take_turns, (1, -1))) == [1, -1]


def test_a_drive_is_flushed_once_after_a_run_of_writes_and_not_during_them(shared, monkeypatch):
    flushed = []
    flusher = disk.DriveFlusher(flushed.append, delay_seconds=3600)
    shared.memory.remember("Owls hunt.")
    monkeypatch.setattr(disk, "drive_flusher", flusher)
    shared.memory.remember("Bats roost."), shared.memory.remember("Larks sing.")
    assert not flushed
    (timer,) = [thread for thread in threading.enumerate() if getattr(thread, "function", None) == flusher.flush]
    timer.cancel(), timer.function()
    assert len(flushed) == (os.name != "nt")
