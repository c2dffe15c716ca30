"""Several hosts, crashes, full disks and editors, and what forget and purge leave behind."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from soul_mcp import SoulAgent
from soul_mcp.store import entries

from support.harness import command, connect, embed, serve, texts
from support.keeping import holding, opened, run_json

posix = pytest.mark.skipif(os.name == "nt", reason="needs fork, links or resource limits")


def store(soul, text, **fields):
    return soul.ok("memory", "remember", text=text, **fields)["id"]


def purge(home):
    return run_json("purge", "--yes", "--home", home)["purged"]


def test_four_hosts_store_at_once(home):
    def host(name):
        with serve(home) as soul:
            stored = {store(soul, f"{name} {number}", when="2024-05-01"): f"{name} {number}" for number in range(200)}
            return stored | {store(soul, "Said by all.", when="2024-05-01"): "Said by all."}

    with ThreadPoolExecutor(4) as pool:
        stored = {key: text for result in pool.map(host, "abcd") for key, text in result.items()}
    read = entries.parse((home / "MEMORY.md").read_bytes())
    assert len(read) == 801 and {entry.id: entry.text for entry in read} == stored
    with embed(home) as soul:
        assert soul.ok("memory", "stats")["entries"] == 801


def test_of_two_replacements_at_once_one_is_a_conflict(home):
    with embed(home) as one, embed(home) as two:
        for number in range(5):
            old = store(one, f"Fact {number}")
            calls = [soul.start("memory", "remember", text=f"{id(soul)}", replaces=old) for soul in (one, two)]
            assert {call.result().get("error_code") for call in calls} == {None, "CONFLICT"}


@posix
def test_writers_that_are_killed_at_random():
    line = [sys.executable, Path(__file__).parents[1] / "stress.py", "--kills", "30", "--seed", "5"]
    counts = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    assert counts["kills"] == 30 and counts["store"]


@posix
def test_a_full_disk_changes_nothing_and_recall_goes_on(home):
    with embed(home) as soul:
        owls = store(soul, "Owls hunt. " * 50)
        soul.ok("files", "write", path="a.md", text="first " + "x" * 2000)
        soul.ok("soul", "config", delay_seconds=60, consultation_past_count=1)
    before = {file: file.read_bytes() for file in [*home.glob("*.md"), home / ".state" / "settings.json"]}
    limited = ["-c", 'ulimit -f 0; exec "$@"', "sh", *command(home)]
    with connect(StdioServerParameters(command="sh", args=limited, env=dict(os.environ))) as soul:
        for tool, action, fields in [
            ("memory", "remember", {"text": "Larks sing."}),
            ("memory", "forget", {"id": owls}),
            ("files", "replace", {"path": "a.md", "old": "first", "new": "second"}),
            ("context", "molt", {"summary": "Done."}),
            ("soul", "config", {"delay_seconds": 99, "consultation_past_count": 5}),
        ]:
            result = soul.call(tool, action, **fields)
            assert result["error_code"] == "STORAGE_ERROR" and "Nothing was changed" in result["message"]
        assert texts(soul, "owls larks") == ["Owls hunt. " * 50]
    assert before == {file: file.read_bytes() for file in before}
    assert not [*home.rglob("*.tmp"), *home.glob("journal/*")]


@pytest.mark.skipif(os.name != "nt" and os.geteuid() == 0, reason="root may write any file")
def test_a_write_protected_file_is_left_alone(home):
    with embed(home) as soul:
        owls = store(soul, "Owls hunt.")
        (home / "MEMORY.md").chmod(0o400)
        assert soul.call("memory", "remember", text="Larks sing.")["error_code"] == "STORAGE_ERROR"
        assert soul.call("memory", "forget", id=owls)["error_code"] == "STORAGE_ERROR"
        assert texts(soul, "owls larks") == ["Owls hunt."]


def test_reading_a_folder_leaves_no_trace_in_it(home):
    home.mkdir()
    (home / "MEMORY.md").write_bytes(b"## 2024-05-01\nOwls hunt.\n")
    for read_only in (True, False):
        with embed(home, read_only=read_only, background=True) as soul:
            soul.ok("memory", "get", id=soul.ok("memory", "recall", query="owls")["hits"][0]["id"])
            soul.ok("context", "wake", topic="owls"), soul.ok("memory", "stats"), soul.ok("soul", "settings")
        assert os.listdir(home) == ["MEMORY.md"]


@pytest.mark.parametrize("saved", [b"## 2024-05-01\nBy hand.", entries.BOM + b"## 2024-05-01\r\nBy hand.\r\n"])
def test_an_editors_rewrite_and_later_entries_both_survive(home, saved):
    file, tricky = home / "MEMORY.md", "Minutes\n## 2020-01-01 10:00\n```python\nopen fence"
    with embed(home, background=True) as soul:
        store(soul, "Dropped by hand.")
        (home / "copy").write_bytes(saved)
        (home / "copy").replace(file)
        heading, _ = store(soul, tricky), store(soul, "Later.")
        assert sorted(texts(soul, "hand minutes later")) == ["By hand.", "Later.", tricky]
        assert soul.ok("memory", "get", id=heading)["text"] == tricky
    data = file.read_bytes()
    assert data.startswith(saved) and data.count(b"\r\n") in (0, data.count(b"\n"))


def test_an_entry_that_was_deleted_by_hand_can_be_restored_and_purged(home, tmp_path):
    file = home / "MEMORY.md"
    with embed(home) as soul:
        store(soul, "Owls hunt.")
        stale = file.read_bytes()
        larks, heron = store(soul, "Larks sing.", tags=["birds"]), store(soul, "The code is heron.")
        file.write_bytes(stale)
        # Enough to push both out of the log of recent entries.
        for letter in "abcd":
            store(soul, letter * 1_200_000)
        assert not texts(soul, "larks heron")
        assert "restore" in soul.call("memory", "get", id=larks)["message"]
        with opened(home) as services:
            assert {entry.id for entry in services.memory.forgetting.forgotten()} == {larks, heron}
        assert soul.ok("memory", "restore", id=larks)["tags"] == ["birds"]
        assert purge(home) == 0
        assert run_json("purge", "--yes", "--also", "1", "--home", home)["purged"] == 1
        assert texts(soul, "larks heron") == ["Larks sing."]
    assert not holding(tmp_path, "heron")


def test_purge_erases_words_that_were_taken_out_by_hand(home, tmp_path):
    with embed(home) as soul:
        store(soul, "The code is heron.")
    (home / "MEMORY.md").write_bytes((home / "MEMORY.md").read_bytes().replace(b"heron", b"private"))
    assert purge(home) == 0 and not holding(tmp_path, "heron")


def test_a_memory_file_that_is_not_utf8_is_named_and_never_rewritten(home):
    home.mkdir()
    file = home / "MEMORY.md"
    with embed(home) as soul:
        file.write_bytes(data := "## 2024-05-01\nCafé\n".encode("utf-16"))
        assert "UTF-8" in soul.call("memory", "remember", text="Owls hunt.")["message"]
        assert file.read_bytes() == data
        data = "## 2024-05-01\nCafé\n".encode("latin-1")
        file.write_bytes(data + b"\n## 2024-05-02\nOwls hunt.\n")
        assert "UTF-8" in soul.call("memory", "remember", text="Larks sing.")["message"]
        found = soul.ok("memory", "recall", query="owls")
        assert found["problems"][0]["path"] == "MEMORY.md"
        soul.ok("memory", "forget", id=found["hits"][0]["id"])
        assert file.read_bytes() == data


def test_forget_and_restore_leave_all_other_bytes(home):
    home.mkdir()
    file = home / "MEMORY.md"
    file.write_bytes(start := entries.BOM + b"# Notes  \r\nLoose\n\r\n## 2024-05-01\r\nOwls hunt. \r\n")
    with embed(home) as soul:
        larks = store(soul, "Larks sing.")
        soul.ok("memory", "forget", id=larks)
        assert file.read_bytes() == start
        soul.ok("memory", "restore", id=larks)
        file.write_bytes(whole := file.read_bytes() + b"## Later\nBats roost.")
        for hit in soul.ok("memory", "recall", query="loose owls larks bats")["hits"]:
            soul.ok("memory", "forget", id=hit["id"])
            assert len(texts(soul, "loose owls larks bats")) == 3
            soul.ok("memory", "restore", id=hit["id"])
            assert file.read_bytes() == whole


def test_a_fact_that_is_changed_back_and_its_chain(home):
    with embed(home) as soul:
        nine = store(soul, "Standup at 9", when="2024-05-01T08:00")
        ten = store(soul, "Standup at 10", when="2024-05-01T11:00", replaces=nine)
        again = store(soul, "Standup at 9", when="2024-05-01T14:00", replaces=ten)

        def found(**fields):
            return [hit["id"] for hit in soul.ok("memory", "recall", query="standup", **fields)["hits"]]

        def history():
            return [found(until="2024-05-01T09:00"), found(until="2024-05-01T12:00"), found()]

        assert history() == [[nine], [ten], [again]]
        soul.ok("memory", "forget", id=ten, revert=True)
        assert history() == [[nine], [nine], [again]]
        soul.ok("memory", "restore", id=ten)
        assert history() == [[nine], [ten], [again]]
        soul.ok("memory", "forget", id=again, revert=True)
        assert found() == [ten]


def test_purge_leaves_the_text_nowhere_while_a_server_and_an_agent_run(home, tmp_path):
    text = "The vault code is zyxheron,\nsaid twice: zyxheron."
    with serve(home) as soul:
        store(soul, "Owls hunt.")
        heron = store(soul, text, tags=["zyxheron"])
        soul.send("memory", {"action": "remember", "input": {"text": "Bats."}, "reasoning": "after zyxheron"})
        soul.ok("files", "replace", path="MEMORY.md", old="Owls", new="Larks")
        soul.ok("files", "write", path="a.md", text=f"Copied: {text}")
        soul.ok("files", "delete", path="a.md")
        agent = SoulAgent(soul_path=str(home / "SOUL.md"), memory_path=str(home / "MEMORY.md"))
        assert texts(soul, "zyxheron") and agent.recall("zyxheron")
        index = min((tmp_path / "cache" / "index").glob("*.sqlite"))
        # An earlier version's index, and what a crash left behind.
        for file in (index.with_name(f"{index.name[:12]}-0.sqlite"), home / ".history" / ".soul-0a.tmp"):
            file.write_bytes(text.encode())
        soul.ok("memory", "forget", id=heron)
        assert purge(home) == 1
        assert not holding(tmp_path, "zyxh")
        assert texts(soul, "larks zyxheron") == ["Larks hunt."] and not agent.recall("zyxheron")
        assert soul.call("memory", "restore", id=heron)["error_code"] == "NOT_FOUND"


def test_an_edited_record_restores_nothing_outside_the_home(home, tmp_path):
    with embed(home) as soul:
        owls = store(soul, "Owls hunt.")
        soul.ok("memory", "forget", id=owls)
        (record,) = home.glob(".history/forgotten/*.json")
        for path in (str(tmp_path / "MEMORY.md"), "../MEMORY.md", "imports/../../a.md", ".git/MEMORY.md", "run.sh", 5):
            record.write_bytes(json.dumps(json.loads(record.read_bytes()) | {"path": path}).encode())
            assert soul.call("memory", "restore", id=owls)["error_code"] == "NOT_FOUND"
    assert not list(tmp_path.glob("*.md"))


@posix
def test_a_linked_memory_file_must_be_markdown(home, tmp_path):
    home.mkdir()
    for name, allowed in (("vault.md", True), ("profile", False)):
        (tmp_path / name).write_bytes(b"Owls hunt.\n")
        (home / "MEMORY.md").unlink(missing_ok=True)
        (home / "MEMORY.md").symlink_to(tmp_path / name)
        with embed(home) as soul:
            assert (soul.call("memory", "remember", text="Larks sing.")["status"] == "ok") == allowed
            assert len(texts(soul, "owls larks")) == 2 * allowed
        assert (b"Larks" in (tmp_path / name).read_bytes()) == allowed and (home / "MEMORY.md").is_symlink()


@posix
def test_what_is_created_is_private(home, tmp_path):
    with embed(home) as soul:
        soul.ok("memory", "forget", id=store(soul, "Owls hunt."))
        soul.ok("context", "molt", summary="Done.")
        created = [home, *home.rglob("*"), *(tmp_path / "cache").rglob("*")]
        assert not [path for path in created if path.stat().st_mode & 0o077]
