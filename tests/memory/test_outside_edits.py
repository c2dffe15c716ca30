"""The file is the truth, whoever saved it. What left it or came back is told, and can be reversed in one step."""

import json
import shutil

import pytest

from soul_mcp.store import blocks, entries

from support.harness import embed, git, put, texts
from support.keeping import contents, edit, live, opened, run, run_json

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

SAVES = {
    "as read": lambda data: data,
    "with CRLF and a mark": lambda data: entries.BOM + data.replace(b"\n", b"\r\n"),
    "without the last line end": bytes.rstrip,
}


@pytest.fixture
def file(home):
    return home / "MEMORY.md"


def store(services, *texts):
    return [services.memory.remember(text).id for text in texts]


def told(services):
    return {problem.code: problem.ids for problem in services.memory.outside.problems()}


def in_wake(soul):
    return {problem["code"]: problem["ids"] for problem in soul.ok("context", "wake")["problems"]}


@pytest.fixture
def stale(shared, file):
    """An editor has saved a copy from before the larks were stored and the bats forgotten. Gives the ids of the two."""
    _, bats = store(shared, "Owls hunt.", "Bats roost.")
    read = file.read_bytes()
    (larks,) = store(shared, "Larks sing.")
    shared.memory.forgetting.forget(bats)
    file.write_bytes(read.replace(b"hunt", b"hoot"))
    return larks, bats


@pytest.mark.parametrize("save", SAVES)
def test_a_stale_save_stands_until_the_agent_reverses_it(home, file, stale, save):
    larks, bats = stale
    file.write_bytes(saved := SAVES[save](file.read_bytes()))
    with embed(home) as soul:
        assert sorted(texts(soul, "owls bats larks")) == ["Bats roost.", "Owls hoot."]
        problems = soul.ok("context", "wake")["problems"]
        assert {row["code"]: row["ids"] for row in problems} == {"entries_removed": [larks], "entries_returned": [bats]}
        assert "Larks" not in json.dumps(problems) and file.read_bytes() == saved

        soul.ok("memory", "restore", id="entries_removed")
        soul.ok("memory", "forget", id="entries_returned")
        assert sorted(texts(soul, "owls bats larks")) == ["Larks sing.", "Owls hoot."] and not in_wake(soul)
        assert soul.call("memory", "restore", id="entries_removed")["error_code"] == "NOT_FOUND"
        soul.ok("memory", "restore", id=bats)
        assert not in_wake(soul)
    data = file.read_bytes()
    assert data.count(b"\r\n") in (0, data.count(b"\n"))


def test_wake_tells_a_few_times_and_doctor_until_the_person_has_looked(home, stale):
    def doctor():
        return run("doctor", "--home", home).stdout

    assert all(word in doctor() for word in ("entries_removed", "entries_returned", *stale))
    with embed(home) as soul:
        assert [len(in_wake(soul)) for _ in range(5)] == [2, 2, 2, 0, 0]
    assert "entries_removed" in doctor() and "Larks sing." in run("edits", "--home", home).stdout
    before = contents(home)
    run("edits", "--accept", "--home", home)
    assert "entries_re" not in doctor() and contents(home) == before
    assert run("restore", stale[0], "--home", home).returncode == 0


def test_the_command_line_reverses_both_at_once(shared, home, stale):
    undone = run_json("edits", "--undo", "--home", home)
    assert (undone["entries_removed"][0]["id"], undone["entries_returned"][0]["id"]) == stale
    assert live(shared) == ["Owls hoot.", "Larks sing."] and not told(shared)


def test_the_commands_take_a_problems_code_as_the_tool_does(shared, home, stale):
    assert stale[0] in run("restore", "entries_removed", "--home", home).stdout
    assert f"restore {stale[1]}" in run("forget", "entries_returned", "--home", home).stdout
    assert live(shared) == ["Owls hoot.", "Larks sing."] and not told(shared)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_long_runs_of_removed_entries_return_to_their_places(shared, file, newline):
    ids = store(shared, *(f"Bird {number} sings." for number in range(30)))
    whole = file.read_bytes().replace(b"\n", newline)
    kept = blocks.by_id(whole)
    file.write_bytes(
        b"".join(kept[key] for key in kept if key in (ids[0], ids[12], ids[14]) or key not in ids) + newline
    )
    assert len(shared.memory.restore(["entries_removed"]).entries) == 27
    assert file.read_bytes() == whole and not told(shared)


def test_a_stale_save_that_only_deletes_a_line_tells_of_what_it_took(shared, file):
    store(shared, "Owls hunt.\nAt night.")
    read = file.read_bytes()
    unseen = store(shared, "Larks sing.", "Wrens hop.", "Bats roost.")
    file.write_bytes(read.replace(b"At night.\n", b""))
    store(shared, "Moths flutter.")
    assert told(shared) == {"entries_removed": unseen}
    shared.memory.restore(unseen)
    read = [entry.text for entry in entries.parse(file.read_bytes())]
    assert read == ["Owls hunt.", "Larks sing.", "Wrens hop.", "Bats roost.", "Moths flutter."]


@needs_git
def test_a_rollback_with_git_stands(shared, home, file):
    store(shared, "Owls hunt.")
    git(home, "init"), git(home, "add", "."), git(home, "commit", "-m", "One")
    (larks,) = store(shared, "Larks sing.")
    git(home, "commit", "-am", "Two"), git(home, "checkout", "HEAD~1", "--", "MEMORY.md")
    rolled_back = file.read_bytes()
    assert not shared.memory.recall("larks").hits and shared.context.wake().problems[0].ids == [larks]
    assert file.read_bytes() == rolled_back
    git(home, "checkout", "HEAD", "--", "MEMORY.md")
    assert not told(shared) and not shared.memory.forgetting.forgotten()
    git(home, "checkout", "HEAD~1", "--", "MEMORY.md")
    assert told(shared) == {"entries_removed": [larks]}


def test_a_word_that_is_typed_back_stays(shared, file):
    store(shared, "Owls hunt.", "Bats roost.")
    shared.notes.replace("MEMORY.md", "roost", "fly")
    file.write_bytes(file.read_bytes().replace(b"fly", b"roost").replace(b"hunt", b"hoot"))
    assert live(shared) == ["Owls hoot.", "Bats roost."] and not told(shared)


def test_a_file_that_was_deleted_comes_back_in_its_order(shared, file):
    said = [f"Fact {number}." for number in range(25)]
    store(shared, *said)
    file.unlink()
    (problem,) = shared.memory.outside.problems()
    assert (problem.count, len(problem.ids)) == (25, 20)
    shared.memory.restore(["entries_removed"])
    assert [entry.text for entry in entries.parse(file.read_bytes())] == said


def test_an_entry_that_was_moved_by_hand_is_not_told_of(home, shared, garden, file):
    store(garden, "Wrens hop.")
    _, larks = store(shared, "Owls hunt.", "Larks sing.")
    taken = blocks.take(file.read_bytes(), larks)
    garden.memory.file.write_bytes(garden.memory.file.read_bytes() + taken.lines)
    file.write_bytes(taken.data)
    with embed(home, read_only=True) as soul:
        assert not in_wake(soul)
    assert not told(shared)


@needs_git
def test_an_entry_that_is_pasted_back_beside_its_tombstone_counts(shared, home, file):
    (bats,) = store(shared, "Bats roost.")
    lines = blocks.lines_of(file.read_bytes(), bats)
    git(home, "init")
    shared.memory.forgetting.forget(bats)
    file.write_bytes(file.read_bytes() + lines)
    assert live(shared) == ["Bats roost."] and told(shared) == {"entries_returned": [bats]}
    shared.memory.outside.accept([bats])
    assert not blocks.tombstone_ids(file.read_bytes()) and live(shared) == ["Bats roost."] and not told(shared)


def test_a_forgotten_entry_that_returns_to_an_import_is_told_of(shared, home):
    written = "## 2024-05-01 12:00 <!-- id=bats tz=+00:00 -->\nBats roost.\n<!-- end bats -->\n"
    file = put(home / "imports" / "chat-abc123" / "00001-chatgpt.md", written)
    shared.memory.forgetting.forget("bats")
    assert not told(shared)
    put(file, written)
    assert told(shared) == {"entries_returned": ["bats"]}
    shared.memory.outside.accept(["bats"])
    assert not told(shared) and live(shared) == ["Bats roost."]


def test_forgetting_again_takes_only_what_returned(shared, file):
    (nine,) = store(shared, "Standup at 9.")
    ten = shared.memory.remember("Standup at 10.", replaces=nine).id
    read = file.read_bytes()
    shared.memory.forgetting.forget(ten, revert=True)
    file.write_bytes(read)
    shared.memory.forget(["entries_returned"])
    assert live(shared) == ["Standup at 9."]


def test_a_private_file_is_not_told_of(shared, home, stale):
    put(home / ".soulignore", "MEMORY.md\n")
    assert not told(shared)


def test_a_projects_file_is_told_of_elsewhere_too(home, garden):
    store(garden, "Owls hunt.")
    read = garden.memory.file.read_bytes()
    larks = store(garden, "Larks sing.")
    garden.memory.file.write_bytes(read)
    with opened(home) as shared:
        assert told(shared) == {"entries_removed": larks}


def test_a_note_that_an_editor_saved_over_is_in_the_history(shared, home):
    shared.notes.write("system/pad.md", "Goal: start")
    shared.notes.replace("system/pad.md", "start", "finish")
    (home / "system" / "pad.md").write_bytes(b"Goal: start now")
    newest = shared.notes.history("system/pad.md")[0]
    assert (newest.read(), newest.by_hand, newest.read_next()) == (b"Goal: finish", True, b"Goal: start now")


@pytest.mark.parametrize("written", ["## Likes\n- tea\n", "## 2024-01-01\nI drink tea.\n", "I always drink tea.\n"])
def test_editing_a_hand_written_entry_that_we_put_back_removes_nothing(shared, home, written):
    file = put(home / "MEMORY.md", written)
    shared.memory.remember("Owls hunt.")
    entry_id = blocks.id_of(written.encode())
    shared.memory.forgetting.forget(entry_id)
    shared.memory.forgetting.restore(entry_id)
    edit(file, "tea", "coffee")
    assert not told(shared) and b"tea" not in file.read_bytes()
