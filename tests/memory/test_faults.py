"""A failure at any step of a write leaves the old state or the new one, and the reply says which."""

import contextlib
import errno
import itertools
import os
import shutil
import threading
from pathlib import Path

import pytest

from soul_mcp.store import disk, entries
from soul_mcp.store.writer import Writer

from support.harness import embed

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

    def edit(old):
        with contextlib.suppress(IndexError):
            file.write_bytes(saves.pop())
        return old + b" and ours"

    Writer(home).change(file, edit)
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
