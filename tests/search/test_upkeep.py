"""What the index keeps, what it lets go of, and how it copes with faults and with other processes."""

import contextlib
import json
import logging
import shutil
import sqlite3
import sys
import threading

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.exceptions import Busy
from soul_mcp.search import Scope, finding
from soul_mcp.search.index import postings, rows
from soul_mcp.search.index.cache import IndexFiles
from soul_mcp.search.index.watcher import Watcher
from soul_mcp.store.entries import stable_id

from support.harness import eventually, put
from support.searching import entry, files_holding, index_rows, put_entries


def opened(home, background=False):
    return App(Config.load(str(home)), background)


def paths(app, query):
    return sorted(hit.path for hit in app.search.find(query, Scope(), 10).hits)


@pytest.fixture
def cache(tmp_path):
    return tmp_path.resolve() / "cache"


@pytest.fixture
def deaf(home, monkeypatch):
    """A server whose watcher has yet to report anything."""
    monkeypatch.setattr(Watcher, "start", lambda self: setattr(self, "watching", True))
    with opened(home, background=True) as app:
        yield app


@pytest.mark.parametrize("leave", [shutil.rmtree, lambda home: home.rename(home.with_name("moved"))])
def test_an_index_does_not_outlive_its_home(home, tmp_path, cache, leave):
    put(home / "a.md", "A quokka.")
    put(tmp_path / "other" / "a.md", "A wombat.")
    for folder in (home, tmp_path / "other"):
        with opened(folder) as app:
            paths(app, "any")
    assert files_holding(cache, "quokka")
    leave(home)
    with opened(tmp_path / "third") as app:
        paths(app, "any")
    assert not files_holding(cache, "quokka") and files_holding(cache, "wombat")


def test_the_files_of_older_versions_go_and_those_of_other_programs_stay(home, cache):
    put(home / "a.md", "Owls hunt.")
    old = [f"{key}-1.{end}" for key in (stable_id(str(home), ""), "0" * 12) for end in ("sqlite", "sqlite-wal", "lock")]
    for name in [*old, "thesis.sqlite"]:
        put(cache / "index" / name, "A quokka.")
    with opened(home) as app:
        assert paths(app, "owls") == ["a.md"]
    assert files_holding(cache, "quokka") == ["thesis.sqlite"]


@pytest.mark.parametrize("error", [ValueError, KeyError, sqlite3.OperationalError])
def test_a_bug_is_raised_and_costs_one_rebuild_at_most(home, monkeypatch, caplog, error):
    def fail(*_):
        raise error("a bug")

    put(home / "a.md", "Owls hunt.")
    with opened(home) as app:
        paths(app, "owls")
        put(home / "b.md", "Larks sing.")
        monkeypatch.setattr(finding, "rank", fail)
        for _ in range(3):
            with pytest.raises(error, match="a bug"):
                paths(app, "owls")
        assert caplog.text.count("is rebuilt") == 1
        assert index_rows(app, "SELECT path FROM files ORDER BY id") == [("a.md",), ("b.md",)]


@pytest.mark.parametrize(
    "harm",
    [
        "UPDATE passages SET previous = 999999",
        "UPDATE passages SET day = 'x'",
        "UPDATE passages SET stamp = 'x'",
        "UPDATE passages SET tags = CAST(x'ff' AS TEXT)",
        "UPDATE postings SET data = x'ffffffff'",
        "UPDATE postings SET data = x'ff'",
        "DROP TABLE postings",
    ],
)
def test_a_value_that_we_never_wrote_is_damage(home, caplog, harm):
    put(home / "a.md", "Owls hunt.")
    with opened(home) as app, contextlib.closing(sqlite3.connect(app.search.status(None).index_path)) as db, db:
        db.execute(harm)
    with opened(home) as app:
        assert paths(app, "owls") == ["a.md"]
    assert "is rebuilt" in caplog.text


def test_a_fault_of_the_worker_is_logged_and_does_not_end_it(home, monkeypatch, caplog):
    with opened(home, background=True) as app:
        with monkeypatch.context() as patched, caplog.at_level(logging.ERROR):
            patched.setattr(postings, "is_behind", lambda db: 1 / 0)
            app.services.memory.remember("User: Owls hunt.", origin="capture")
            eventually(lambda: "ZeroDivisionError" in caplog.text)
        app.services.memory.remember("User: Larks sing.", origin="capture")
        with contextlib.closing(sqlite3.connect(IndexFiles(app.config.cache, home).database)) as db:
            eventually(lambda: db.execute("SELECT * FROM postings WHERE term = 'lark'").fetchall())


def test_no_file_costs_more_than_a_problem(home, monkeypatch):
    rows_of = rows.rows_of
    monkeypatch.setattr(
        rows, "rows_of", lambda record, path: 1 / ("trap" not in record.entry.text) and rows_of(record, path)
    )
    put(home / "a.md", "Owls and a trap.")
    put(home / "b.md", "Owls hunt.")
    put_entries(home / "MEMORY.md", entry("one", "Owls and a trap."), entry("two", "Owls nap."))
    with opened(home) as app:
        found = app.search.find("owls", Scope(), 10)
        assert sorted(hit.text for hit in found.hits) == ["Owls hunt.", "Owls nap."]
        assert [(problem.code, problem.path) for problem in found.problems] == [
            ("unreadable", "MEMORY.md"),
            ("unreadable", "a.md"),
        ]
        put(home / "a.md", "Owls fly.")
        assert [problem.path for problem in app.search.status(None).problems] == ["MEMORY.md"]


def test_edits_do_not_pile_up(home):
    with opened(home) as app:
        for save in range(40):
            put(home / "a.md", "".join(f"Line {line} of draft{save}.\n" for line in range(500 + 5 * save)))
            assert paths(app, f"draft{save}") == ["a.md"]
        [(passages, ids, touched)] = index_rows(
            app, "SELECT (SELECT count(*) FROM passages), next_id, (SELECT count(*) FROM touched) FROM state"
        )
        assert passages > 20 and touched < ids < 4 * passages


def test_recall_and_writes_go_on_while_a_stopped_process_holds_the_index(home, cache):
    with opened(home) as app:
        memory = app.services.memory
        first = memory.remember("Owls hunt.")
        with contextlib.closing(sqlite3.connect(memory.status().index_path)) as stopped:
            stopped.execute("BEGIN IMMEDIATE")
            second = memory.remember("Owls nap.")
            memory.forgetting.forget(first.id)
            found = memory.recall("owls")
            assert found.complete and [hit.id for hit in found.hits] == [second.id]
        assert [hit.id for hit in memory.recall("owls").hits] == [second.id]
        assert index_rows(app, "SELECT text FROM passages") == [("Owls nap.",)]


@pytest.mark.parametrize("held_by", ["nobody", "BEGIN IMMEDIATE", "BEGIN"])
def test_scrub_leaves_no_trace_in_any_index_of_the_home(home, cache, held_by):
    put(home / "inner" / "a.md", "A quokka.")
    put(home / "inner" / "b.md", "Owls hunt.")
    with opened(home / "inner") as inner, opened(home) as app:
        assert paths(inner, "quokka") and paths(app, "quokka")
        put(cache / "index" / f"{stable_id(str(home), '')}-99.sqlite", "A quokka.")
        with contextlib.closing(sqlite3.connect(app.search.status(None).index_path)) as stopped:
            if held_by != "nobody":
                stopped.execute(held_by)
                stopped.execute("SELECT * FROM passages").fetchall()
            (home / "inner" / "a.md").unlink()
            if held_by != "nobody" and sys.platform == "win32":
                with pytest.raises(Busy, match="End that program"):
                    app.search.scrub()
                stopped.close()
            app.search.scrub()
            assert not files_holding(cache, "quokka")
        assert paths(inner, "owls quokka") == ["b.md"] and paths(app, "owls quokka") == ["inner/b.md"]


def test_scrub_succeeds_beside_writers(home, cache):
    done = threading.Event()

    def write(name):
        with opened(home) as app:
            count = 0
            while not done.is_set():
                app.services.memory.remember(f"{name} number {(count := count + 1)}")

    writers = [threading.Thread(target=write, args=(name,)) for name in ("first", "second")]
    with opened(home) as app:
        app.services.memory.remember("Owls hunt.")
        for writer in writers:
            writer.start()
        try:
            for _ in range(6):
                note = put(home / "a.md", "A quokka.")
                assert paths(app, "quokka") == ["a.md"]
                note.unlink()
                app.search.scrub()
        finally:
            done.set()
            for writer in writers:
                writer.join()
        assert not files_holding(cache, "quokka")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".soulignore", "private/\n"),
        (".obsidian/app.json", json.dumps({"userIgnoreFilters": ["Private/"]})),
        ("Private/Diary.md", "---\nprivate: true\n---\nOwls and a quokka."),
    ],
)
def test_a_private_file_leaves_the_index_at_once(home, cache, deaf, name, content):
    diary = put(home / "Private" / "Diary.md", "Owls and a quokka.")
    put(home / "a.md", "Owls hunt.")
    assert paths(deaf, "owls") == ["Private/Diary.md", "a.md"]
    put(home / name, content)
    assert paths(deaf, "owls") == ["a.md"]
    assert not files_holding(cache, "quokka")
    (home / name).unlink()
    put(diary, "Owls and a quokka.")
    with opened(home) as app:
        assert paths(app, "quokka") == ["Private/Diary.md"]


def test_the_watcher_follows_the_rules_of_a_subfolder(home):
    put(home / "vault" / "Diary.md", "A quokka.")
    with opened(home, background=True) as app:
        assert paths(app, "quokka")
        put(home / "vault" / ".soulignore", "Diary.md\n")
        eventually(lambda: not paths(app, "quokka"))


def test_a_home_that_is_moved_and_begun_again_is_followed_at_once(home, deaf):
    put(home / "a.md", "Owls hunt.")
    assert paths(deaf, "owls") == ["a.md"]
    home.rename(home.with_name("moved"))
    put(home / "b.md", "Larks sing.")
    assert paths(deaf, "larks") == ["b.md"] and not paths(deaf, "owls")
