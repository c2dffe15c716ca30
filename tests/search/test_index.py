"""The index follows outside edits, and heals whatever is done to its files."""

import contextlib
import os
import random
import shutil
import sqlite3
from datetime import UTC, datetime

import pytest
import watchfiles

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.search.index.watcher import Watcher
from soul_mcp.store import entries, layout

from support.harness import UNDER_WINE, embed, eventually, put, serve

posix = pytest.mark.skipif(os.name == "nt", reason="Windows protects open files, and links need a privilege")


def paths(soul, query):
    return sorted(hit["path"] for hit in soul.ok("memory", "recall", query=query)["hits"])


def fill(home, count):
    when = datetime(2024, 5, 1, tzinfo=UTC)
    blocks = (entries.render(entries.Entry(f"{n:012x}", f"Crate {n:04}.", when)) for n in range(count))
    put(home / "MEMORY.md", b"\n".join(blocks).decode())


def opened(home, background=False):
    config = Config.load(str(home))
    return contextlib.closing(App(config, background).services.memory)


@pytest.fixture
def watching(monkeypatch):
    """Waits until a server relies on its watcher, rather than on reading the whole folder at each call."""
    watchers, start = [], Watcher.start
    monkeypatch.setattr(Watcher, "start", lambda self: (watchers.append(self), start(self)))
    return lambda soul: eventually(lambda: (paths(soul, "any"), watchers[-1].watching)[1])


@pytest.mark.skipif(UNDER_WINE, reason="Wine reports changes in a renamed folder under its old name")
def test_recall_follows_an_editor(home, watching):
    note = home / "knowledge" / "birds.md"
    put(note, "Owls hunt.")
    with embed(home, background=True) as soul:
        watching(soul)
        put(home / "copy.tmp", "Larks sing.")
        (home / "copy.tmp").replace(note)
        eventually(lambda: paths(soul, "larks") and not paths(soul, "owls"))
        before = note.stat()
        put(note, "Wrens sing.")
        os.utime(note, ns=(before.st_atime_ns, before.st_mtime_ns + 1000 * (os.name == "nt")))
        eventually(lambda: paths(soul, "wrens") and not paths(soul, "larks"))
        note.parent.rename(home / "field")
        eventually(lambda: paths(soul, "wrens") == ["field/birds.md"])
        put(home / "field" / "new" / "deep" / "bats.md", "Bats roost.")
        (home / "field" / "birds.md").unlink()
        eventually(lambda: paths(soul, "wrens bats") == ["field/new/deep/bats.md"])
        put(home / "MEMORY.md", "## 2024-05-01\nMoles dig.")
        assert paths(soul, "moles") == ["MEMORY.md"]


def test_recall_follows_a_home_that_is_replaced(home, watching):
    put(home / "a.md", "Owls hunt.")
    with embed(home, background=True) as soul:
        watching(soul)
        shutil.rmtree(home)
        put(home / "b.md", "Owls nap.")
        eventually(lambda: paths(soul, "owls") == ["b.md"])
        watching(soul)
        put(home / "c.md", "Larks sing.")
        eventually(lambda: paths(soul, "larks"))


def test_recall_follows_when_the_system_refuses_to_watch(home, monkeypatch):
    def refuse(*_, **__):
        raise OSError("OS file watch limit reached")
        yield

    monkeypatch.setattr(watchfiles, "watch", refuse)
    put(home / "a.md", "Owls hunt.")
    with embed(home, background=True) as soul:
        for word in ("larks", "wrens", "moles"):
            put(home / "a.md", word)
            assert paths(soul, word) == ["a.md"]


def test_an_event_under_another_spelling_of_the_home_is_not_dropped(home, monkeypatch):
    batches = [set(), {(watchfiles.Change.added, str(home.with_name("HOME") / "a.md"))}]
    monkeypatch.setattr(watchfiles, "watch", lambda *_, **__: (batch for batch in batches))
    home.mkdir()
    reports = []
    Watcher(home, reports.append).start()
    eventually(lambda: reports == [{""}, {""}])


def test_a_name_in_another_case_is_not_taken_for_a_second_file(home, monkeypatch):
    put(home / "Notes" / "a.md", "Owls hunt.")
    monkeypatch.setattr(os.path, "lexists", lambda path: path.lower().endswith(("notes", "a.md")))
    names = ["Notes/a.md", "Notes/deleted.md", "notes/a.md", "Notes/A.md"]
    assert [layout.is_walked(home, name) for name in names] == [True, True, False, False]


@posix
def test_nothing_behind_a_link_that_leads_out_is_indexed(home, tmp_path, watching):
    put(tmp_path / "outside" / "diary.md", "Owls hunt.")
    home.mkdir()
    (home / "out").symlink_to(tmp_path / "outside")
    (home / "diary.md").symlink_to(tmp_path / "outside" / "diary.md")
    with embed(home, background=True) as soul:
        watching(soul)
        put(tmp_path / "outside" / "diary.md", "Owls nap.")
        put(home / "a.md", "Owls fly.")
        assert eventually(lambda: paths(soul, "owls")) == ["a.md"]


def overwrite(file, start, length):
    with file.open("r+b") as stream:
        stream.seek(start)
        stream.write(random.Random(1).randbytes(length))


HARMS = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: os.truncate(file, 0),
    "halved": lambda file: os.truncate(file, file.stat().st_size // 2),
    "garbage": lambda file: overwrite(file, 0, file.stat().st_size),
    "garbage after the header": lambda file: overwrite(file, 4096, max(file.stat().st_size - 4096, 0)),
    "a word instead": lambda file: file.write_bytes(b"nonsense"),
}
WORDS = ["walrus", "quartz", "violin", "pepper", "glacier", "lantern"]
FILES = ["*.sqlite", "*-wal", "*-shm", "*"]


def check_healed(soul, word):
    assert paths(soul, "0007") + paths(soul, "owls") == ["MEMORY.md", "a.md"]
    stored = soul.ok("memory", "remember", text=word)
    assert [hit["id"] for hit in soul.ok("memory", "recall", query=word)["hits"]] == [stored["id"]]
    assert soul.ok("memory", "remember", text=word)["duplicate"]


@posix
@pytest.mark.parametrize("pattern", FILES)
def test_an_index_harmed_under_a_running_server(home, tmp_path, pattern):
    fill(home, 300)
    put(home / "a.md", "Owls hunt.")
    with serve(home) as soul:
        check_healed(soul, "start")
        for number, harm in enumerate(HARMS.values()):
            eventually(lambda: soul.ok("memory", "stats")["index_ready"])
            for file in list((tmp_path / "cache" / "index").glob(pattern)):
                # The server may have noticed the first harm, and removed the other files already.
                with contextlib.suppress(FileNotFoundError):
                    harm(file)
            check_healed(soul, WORDS[number])
            assert soul.ok("memory", "stats")["entries"] == 302 + number


@pytest.mark.parametrize("pattern", FILES)
def test_an_index_harmed_after_a_crash(home, tmp_path, pattern):
    fill(home, 300)
    put(home / "a.md", "Owls hunt.")
    folder, crashed = tmp_path / "cache" / "index", tmp_path / "crashed"
    with embed(home) as soul:
        check_healed(soul, "start")
    with serve(home) as soul:
        check_healed(soul, "second")
        shutil.copytree(folder, crashed, ignore=shutil.ignore_patterns("*-shm" * (os.name == "nt")))
    for number, harm in enumerate(HARMS.values()):
        shutil.rmtree(folder)
        shutil.copytree(crashed, folder)
        for file in folder.glob(pattern):
            harm(file)
        with embed(home) as soul:
            check_healed(soul, WORDS[number])
            assert soul.ok("memory", "stats")["entries"] == 303 + number
        with contextlib.closing(sqlite3.connect(next(folder.glob("*.sqlite")))) as db:
            assert db.execute("SELECT count(*) FROM passages").fetchone() == (304 + number,)


def test_a_damaged_text_is_never_shown(home):
    put(home / "MEMORY.md", "## 2024-05-01\nThe dose is 10 mg.")
    with opened(home) as memory:
        index = memory.status().index_path
    index.write_bytes(index.read_bytes().replace(b"10 mg", b"90 mg"))
    with opened(home) as memory:
        assert [hit.text for hit in memory.recall("dose").hits] == ["The dose is 10 mg."]


def test_a_cache_that_cannot_be_written_costs_nothing_but_time(home, tmp_path):
    put(tmp_path / "cache", "a file, not a folder")
    with embed(home, background=True) as soul:
        calls = []
        for number in range(30):
            calls.append(soul.start("memory", "remember", text=f"owl{number}"))
            calls.append(soul.start("memory", "recall", query=f"owl{number}"))
        assert {call.result()["status"] for call in calls} == {"ok"}
        assert soul.ok("memory", "stats")["entries"] == 30 and paths(soul, "owl29")


def test_the_handshake_does_not_wait_for_the_index(home, tmp_path):
    fill(home, 1000)
    model = {"SOUL_EMBEDDING_MODEL": str(tmp_path / "no-model")}
    with serve(home, env=model) as soul:
        assert soul.run("list_tools").tools
        assert not (tmp_path / "cache" / "index").exists()
        found = soul.ok("memory", "recall", query="0999")
        assert (found["mode"], found["hits"][0]["text"]) == ("lexical", "Crate 0999.")


def test_remember_does_not_read_a_file_that_is_indexed(home, monkeypatch):
    fill(home, 100)
    with opened(home) as memory:
        memory.remember("First.")
        read = []
        monkeypatch.setattr(type(home), "read_bytes", lambda file: read.append(file) or b"")
        assert [memory.remember(text).duplicate for text in ("Second.", "Third.", "Second.")] == [False, False, True]
        assert not read


def test_entries_added_outside_are_indexed_without_parsing_the_rest(home, monkeypatch):
    fill(home, 100)
    file, parsed, spans = home / "MEMORY.md", [], entries.spans
    with opened(home) as memory:
        memory.remember("First.")
        monkeypatch.setattr(entries, "spans", lambda data: parsed.append(len(data)) or spans(data))
        file.write_bytes(file.read_bytes() + b"## 2024-05-02\nOwls hunt")
        assert [hit.text for hit in memory.recall("owls").hits] == ["Owls hunt"] and max(parsed) < 100
        file.write_bytes(file.read_bytes() + b" at night.")
        assert [hit.text for hit in memory.recall("owls").hits] == ["Owls hunt at night."]
        file.write_bytes(file.read_bytes().replace(b"Owls", b"Bats") + b"\n## 2024-05-03\nLarks sing.")
        assert not memory.recall("owls").hits and memory.recall("bats").hits and memory.recall("larks").hits


def test_a_large_file_takes_entries_while_its_index_is_held(home):
    fill(home, 15_000)
    with opened(home) as memory, opened(home) as other:
        first = memory.remember("Owls hunt.")
        other.remember("Larks sing.")
        with contextlib.closing(sqlite3.connect(next((home.parent / "cache").rglob("*.sqlite")))) as db:
            db.execute("BEGIN IMMEDIATE")
            assert memory.remember("Owls hunt.").id == first.id
            assert not memory.remember("Bats roost.").duplicate
    assert (home / "MEMORY.md").read_bytes().count(b"Bats roost.") == 1
