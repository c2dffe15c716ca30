"""`soul-mcp sync` between homes, through the real git and a bare repository."""

import json
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config

from support.harness import embed, git, put, put_all
from support.syncing import both_ways, files, live, sync

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def test_the_first_call_sets_up_or_clones_and_a_repeat_changes_nothing(home, other):
    assert files(other) == files(home) and "knowledge/plan.md" in files(other)
    both_ways(home, other)
    commits = git(home, "rev-list", "HEAD")
    for folder in (home, other):
        again = sync(folder)
        assert (again["sent"], again["received"], git(folder, "rev-list", "HEAD")) == ([], [], commits)


def test_two_homes_that_grew_apart_are_joined(home, remote):
    other, steps = home.with_name("other"), "\n".join(f"step {number}" for number in range(8))
    with embed(home) as one, embed(other) as two:
        expected = {
            soul.ok("memory", "remember", text=text)["id"]: text
            for soul, name in ((one, "left"), (two, "right"))
            for text in (f"A bird on the {name}.", f"{name}\n{steps}\n{name} again")
        }
        put(other / "SOUL.md", "I keep the garden.\n")
        sync(home, "--remote", remote)
        assert sync(other, "--remote", remote)["conflicts"] == []
        sync(home)
        assert live(one) == live(two) == expected
    assert (home / "SOUL.md").read_bytes() == b"I keep the garden.\n"
    assert not [name for name in files(home) if ".state" in name or ".history" in name]


def test_edits_of_different_lines_merge_whatever_the_line_ends(home, other):
    put(home / "knowledge/plan.md", "ONE\ntwo\nthree\nfour\nfive\nsix\n")
    put(other / "knowledge/plan.md", "one\r\ntwo\r\nthree\r\nfour\r\nfive\r\nSIX\r\n")
    assert both_ways(home, other) == []
    assert (home / "knowledge/plan.md").read_bytes().split() == b"ONE two three four five SIX".split()


def test_every_kind_of_conflict_keeps_both_sides(home, other):
    put_all(home, {"gone.md": "Old.\n", "photo.png": b"\0old"})
    both_ways(home, other)
    (home / "gone.md").unlink()
    put(other / "gone.md", "Changed.\n")
    for folder, name in ((home, "left"), (other, "right")):
        put_all(folder, {"knowledge/plan.md": f"one\n{name}\n", "photo.png": b"\0" + name.encode()})
        put_all(folder, {"system/pad_append.json": [f"{name}.md"], "wide.md": name.encode("utf-16")})
    assert sorted(both_ways(home, other)) == ["gone.md", "knowledge/plan.md", "photo.png", "wide.md"]
    kept = files(home)
    assert all(word in kept["knowledge/plan.md"] for word in (b"left", b"right", b"conflict"))
    assert kept["gone.md"] == b"Changed.\n"
    assert {b"\0left", b"\0right", "left".encode("utf-16"), "right".encode("utf-16")} <= set(kept.values())
    assert sorted(json.loads(kept["system/pad_append.json"])) == ["left.md", "right.md"]


def test_deletions_and_attachments_travel(home, other):
    (home / "knowledge/plan.md").unlink()
    put(home / "Bilder/größe 1.png", b"\0\1")
    assert both_ways(home, other) == []
    assert "knowledge/plan.md" not in files(other) and files(other)["Bilder/größe 1.png"] == b"\0\1"


@pytest.mark.parametrize("forgetter_first", [True, False])
def test_a_forgotten_entry_stays_forgotten_though_the_other_machine_edited_it(home, other, forgetter_first):
    with embed(home) as one, embed(other) as two:
        gone, kept = (one.ok("memory", "remember", text=text)["id"] for text in ("The gate is red.", "Owls hoot."))
        both_ways(home, other)
        one.ok("memory", "forget", id=gone)
        two.ok("files", "replace", path="MEMORY.md", old="is red", new="is blue")
        both_ways(*((home, other) if forgetter_first else (other, home)))
        assert live(one) == live(two) == {kept: "Owls hoot."}
        one.ok("memory", "restore", id=gone)
        both_ways(home, other)
        assert live(two).keys() == {gone, kept}


def test_what_is_refused(home, other, tmp_path):
    new = home.with_name("new")
    assert "--remote" in sync(new, code=2)["message"] and not new.exists()
    assert "nowhere" in sync(new, "--remote", tmp_path / "nowhere", code=7)["message"]
    assert not (new / ".git").exists()

    code = put(tmp_path / "code" / "main.py", "print()").parent
    git(code, "init", "-b", git(home, "branch", "--show-current").decode().strip())
    git(code, "add", "-A"), git(code, "commit", "-m", "Code")
    assert "other than a home" in sync(home, "--remote", code, code=2)["message"]
    assert sync(home)["remote"].endswith("remote.git") and not (home / "main.py").exists()

    git(home, "checkout", "--detach")
    assert "git status" in sync(home, code=4)["message"]


def test_a_clone_on_another_branch_joins_the_remotes_branch(home, remote, tmp_path):
    put(home / "plan.md", "Plant beans.\n")
    sync(home, "--remote", remote)
    git(tmp_path, "init", "-b", "trunk", clone := tmp_path / "clone"), git(clone, "remote", "add", "origin", remote)
    assert "plan.md" in sync(clone)["received"]
    put(clone / "plan.md", "Plant peas.\n")
    both_ways(clone, home)
    assert len(git(remote, "branch").splitlines()) == 1


def test_nothing_is_sent_to_a_repository_of_code_on_another_branch(home, other, tmp_path):
    code = put(tmp_path / "code" / "main.py", "print()").parent
    git(code, "init", "-b", "develop"), git(code, "add", "-A"), git(code, "commit", "-m", "Code")
    assert "other than a home" in sync(home, "--remote", code, code=2)["message"]


def test_an_ignored_file_stays_here_even_if_it_was_synced_before_or_arrives(home, other, remote):
    put(other / ".git/info/exclude", "plan.md\ndiary.md\n")
    put_all(other, {"knowledge/plan.md": "secret\n", "diary.md": "secret\n"})
    put_all(home, {"knowledge/plan.md": "open\n", "diary.md": "open\n"})
    for folder in (other, home, other, other, home):
        assert sync(folder)["conflicts"] == []
    assert b"secret" not in git(remote, "log", "--all", "--patch")
    for name in ("knowledge/plan.md", "diary.md"):
        assert ((home / name).read_bytes(), (other / name).read_bytes()) == (b"open\n", b"secret\n")


def test_keys_and_window_layouts_stay_and_a_repository_inside_is_named(home, other):
    put_all(home, {".env": "KEY=1", ".obsidian/workspace.json": "{}", ".obsidian/app.json": "{}", "code/a.md": "A"})
    git(home / "code", "init")
    synced = sync(home)
    assert (synced["sent"], synced["not_synced"]) == ([".obsidian/app.json"], ["code/"])


@pytest.mark.parametrize("file_first", [True, False])
def test_a_file_and_a_folder_of_one_name_are_both_kept(home, other, file_first):
    put(home / "trip", "A file."), put(other / "trip/day.md", "In a folder.")
    assert both_ways(*((home, other) if file_first else (other, home))) == ["trip"]
    assert {b"A file.", b"In a folder."} <= set(files(home).values())


def test_files_past_the_size_limits_travel(home, other, monkeypatch):
    monkeypatch.setattr("soul_mcp.limits.NOTE_BYTES", 2_000)
    monkeypatch.setattr("soul_mcp.limits.ENTRY_FILE_BYTES", 2_000)
    for size in (3_000, 4_000):
        put_all(home, {"film.mp4": b"\0" * size, "book.md": "a" * size})
        assert both_ways(home, other) == []


def test_a_home_that_was_emptied_empties_no_other(home, other):
    kept = files(home)
    for name in kept:
        (other / name).unlink()
    assert "git restore" in sync(other, code=4)["message"]
    sync(home)
    assert files(home) == kept


def test_two_machines_that_work_and_sync_at_random_end_the_same(home, other):
    stored, forgotten, replaced, working = {}, set(), set(), threading.Event()

    def work(soul, folder, seed):
        """Each changes only its own entries, so that the right result is known."""
        chance, own = random.Random(seed), []
        with App(Config.load(str(folder), "none")) as app:
            for step in range(40):
                action = chance.choice(["remember", "remember", "correct", "forget", "learn"] if own else ["remember"])
                # Unlike each other, since a fact that is much like a forgotten one is not learned.
                birds = " ".join("".join(chance.choices("bdfgklmnprt", k=6)) for _ in range(8))
                text = f"Saw {birds}." + "\nIt sang." * chance.choice([0, 0, 6])
                if action == "forget":
                    forgotten.add(gone := own.pop(chance.randrange(len(own))))
                    soul.ok("memory", "forget", id=gone)
                    continue
                if action == "learn":
                    app.services.memory.record.add(f"chat-{seed}", "User", said := f"I saw {birds} on day {step}.")
                    review = soul.ok("learn", "review")
                    turn = next(turn for turn in review["turns"] if said in turn["text"])
                    change = {"text": text, "source": turn["id"], "quote": said}
                    applied = soul.ok("learn", "apply", batch=review["batch"], changes=[change])
                    assert applied["ids"], applied
                    new = applied["ids"][0]
                else:
                    old = [own.pop(chance.randrange(len(own)))] if action == "correct" else None
                    replaced.update(old or ())
                    new = soul.ok("memory", "remember", text=text, replaces=old)["id"]
                own.append(new)
                stored[new] = text

    def keep_syncing(folder):
        while working.is_set():
            with App(Config.load(str(folder), "none")) as app:
                app.services.sync.run()

    with embed(home) as one, embed(other) as two, ThreadPoolExecutor(4) as pool:
        working.set()
        syncing = [pool.submit(keep_syncing, folder) for folder in (home, other)]
        try:
            for job in [pool.submit(work, one, home, 1), pool.submit(work, two, other, 2)]:
                job.result()
        finally:
            working.clear()
        for job in syncing:
            job.result()
        both_ways(home, other)
        expected = {id: text for id, text in stored.items() if id not in forgotten | replaced}
        for soul in (one, two):
            assert {id: text for id, text in live(soul).items() if not text.startswith("User: ")} == expected
    assert forgotten and replaced
