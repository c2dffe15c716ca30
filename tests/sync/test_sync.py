"""`soul-mcp sync` between homes, through the real git and a bare repository."""

import json
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from soul_mcp.app import App
from soul_mcp.cli.main import cli
from soul_mcp.config import Config

from support.harness import embed, git, put, put_all

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def sync(home, *options, code=0):
    done = CliRunner().invoke(cli, ["sync", "--home", str(home), "--json", *map(str, options)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout)


def live(soul):
    found = {}
    while True:
        page = soul.ok("memory", "list", project="*", limit=100, offset=len(found))
        facts = {entry["id"]: entry["text"] for entry in page["entries"]}
        assert len(facts) == len(page["entries"]) and not facts.keys() & found.keys()
        found |= facts
        if len(found) >= page["total"]:
            return found


def files(home):
    names = git(home, "ls-files", "-z").decode().split("\0")[:-1]
    assert not git(home, "status", "--porcelain")
    return {name: (home / name).read_bytes() for name in names}


@pytest.fixture
def remote(tmp_path):
    git(tmp_path, "init", "--bare", "remote.git")
    return tmp_path / "remote.git"


@pytest.fixture
def other(home, remote):
    """A second machine's home, in step with the first."""
    put_all(home, {"knowledge/plan.md": "one\ntwo\nthree\nfour\nfive\nsix\n", "system/pad_append.json": '["a.md"]'})
    sync(home, "--remote", remote)
    sync(other := home.with_name("other"), "--remote", remote)
    return other


def both_ways(home, other):
    """The conflicts that the second machine met."""
    sync(home)
    conflicts = sync(other)["conflicts"]
    sync(home)
    assert files(home) == files(other)
    return [conflict["path"] for conflict in conflicts]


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
