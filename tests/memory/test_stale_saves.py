"""An editor saves a copy of MEMORY.md that it read before the agent's latest changes."""

import time

import pytest

from soul_mcp.store import blocks, entries, recent

from support.harness import embed, put, texts
from support.keeping import edit, holding, live, opened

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


def without(data, entry_id):
    start = data.rindex(b"## ", 0, data.index(f"id={entry_id}".encode()))
    closing = f"<!-- end {entry_id} -->\n".encode()
    return data[:start] + data[data.index(closing) + len(closing) :]


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("restart", [False, True])
def test_the_word_stands_and_the_rest_is_repaired(home, file, save, restart):
    with embed(home) as soul:
        _, bats = (soul.ok("memory", "remember", text=text)["id"] for text in ("Owls hunt.", "Bats roost."))
        read = file.read_bytes()
        larks = soul.ok("memory", "remember", text="Larks sing.", tags=["birds"])["id"]
        soul.ok("memory", "forget", id=bats)
        file.write_bytes(SAVES[save](read.replace(b"hunt", b"hoot")))
        if not restart:
            assert sorted(texts(soul, "owls bats larks")) == ["Larks sing.", "Owls hoot."]
    with embed(home) as soul:
        (problem,) = soul.ok("context", "wake")["problems"]
        assert problem["code"] == "stale_save_repaired"
        assert f"Put back: {larks}" in problem["message"] and f"Taken out again: {bats}" in problem["message"]
        assert not soul.ok("context", "wake").get("problems")
        assert sorted(texts(soul, "owls bats larks")) == ["Larks sing.", "Owls hoot."]
        soul.ok("memory", "restore", id=bats)
    data = file.read_bytes()
    assert data.count(b"\r\n") in (0, data.count(b"\n"))


def test_a_write_repairs_first(shared, file):
    store(shared, "Owls hunt.")
    read = file.read_bytes()
    store(shared, "Larks sing.")
    file.write_bytes(read.replace(b"hunt", b"hoot"))
    store(shared, "Bats roost.")
    assert [entry.text for entry in entries.parse(file.read_bytes())] == ["Owls hoot.", "Larks sing.", "Bats roost."]


def test_an_editor_that_saves_its_old_copy_again_is_repaired_again(shared, file):
    store(shared, "Owls hunt.")
    read = file.read_bytes()
    store(shared, "Larks sing.")
    for word in ("hoot", "nap"):
        file.write_bytes(read.replace(b"hunt", word.encode()))
        assert live(shared) == [f"Owls {word}.", "Larks sing."]


def test_a_save_that_only_deletes_is_deliberate_and_stays_so(shared, file):
    _, larks = store(shared, "Owls hunt.", "Larks sing.")
    file.write_bytes(without(file.read_bytes(), larks))
    assert live(shared) == ["Owls hunt."]
    edit(file, "hunt", "hoot")
    assert live(shared) == ["Owls hoot."] and not shared.memory.forgetting.notices()
    assert [(gone.id, gone.by_hand) for gone in shared.memory.forgetting.forgotten()] == [(larks, True)]
    shared.memory.forgetting.restore(larks)
    assert live(shared) == ["Owls hoot.", "Larks sing."]


@pytest.mark.parametrize("later", ["an entry", "a forget"])
def test_a_deletion_is_deliberate_if_the_editor_saw_a_later_change(shared, file, later):
    bats, _, larks = store(shared, "Bats roost.", "Owls hunt.", "Larks sing.")
    store(shared, "Wrens hop.") if later == "an entry" else shared.memory.forgetting.forget(bats)
    file.write_bytes(without(file.read_bytes(), larks).replace(b"hunt", b"hoot"))
    assert "Larks sing." not in live(shared)


def test_changes_in_place_are_made_again(shared, file):
    owls, *_ = store(shared, "Owls hunt.", "Bats roost.", "Wrens hop.")
    read = file.read_bytes()
    shared.memory.forgetting.set_always(owls, True)
    shared.notes.replace("MEMORY.md", "Bats roost", "Bats fly")
    shared.notes.replace("MEMORY.md", "Wrens hop", "Wrens fly")
    file.write_bytes(read.replace(b"hop", b"sing"))
    assert live(shared) == ["Owls hunt.", "Bats fly.", "Wrens sing."]
    assert entries.parse(file.read_bytes())[0].always is True


def test_the_person_may_change_back_an_edit_of_the_agent(shared, file):
    store(shared, "Owls hunt.", "Bats roost.")
    shared.notes.replace("MEMORY.md", "roost", "fly")
    edit(file, "fly", "roost")
    assert live(shared) == ["Owls hunt.", "Bats roost."]
    edit(file, "hunt", "hoot")
    assert live(shared) == ["Owls hoot.", "Bats roost."]


def test_an_edit_of_an_entry_that_was_forgotten_meanwhile_comes_back_with_it(shared, file):
    _, bats = store(shared, "Owls hunt.", "Bats roost.")
    read = file.read_bytes()
    shared.memory.forgetting.forget(bats)
    file.write_bytes(read.replace(b"roost", b"fly"))
    assert live(shared) == ["Owls hunt."]
    assert shared.memory.forgetting.restore(bats).entry.text == "Bats fly."


def test_an_entry_that_was_moved_or_retyped_by_hand_is_not_doubled(shared, garden, file):
    store(garden, "Wrens hop.")
    store(shared, "Owls hunt.")
    read = file.read_bytes()
    store(shared, "Larks sing.")
    moved = file.read_bytes()[len(read) :]
    store(shared, "Bats roost.")
    garden.memory.file.write_bytes(garden.memory.file.read_bytes() + moved)
    file.write_bytes(read + b"\n## 2030-01-01\nBats roost.\n")
    live(garden)
    assert [entry.text for entry in entries.parse(file.read_bytes())] == ["Owls hunt.", "Bats roost."]


def test_a_rewrite_of_the_whole_file_is_deliberate(shared, file):
    file.parent.mkdir()
    file.write_bytes(b"# Memory\n" + b"".join(b"\n## 2020-01-%02d\nFact %d.\n" % (day, day) for day in range(1, 20)))
    store(shared, "Larks sing.")
    file.write_bytes(b"# Memory\n\nAll of it in short.\n")
    assert len(live(shared)) == 1 and b"Larks" not in file.read_bytes()


def test_no_copy_in_an_editor_is_taken_to_be_older_than_a_week(shared, file, monkeypatch):
    _, larks = store(shared, "Owls hunt.", "Larks sing.")
    later = time.time() + (recent.REPAIR_DAYS + 1) * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    file.write_bytes(without(file.read_bytes(), larks).replace(b"hunt", b"hoot"))
    assert live(shared) == ["Owls hoot."]
    assert shared.memory.forgetting.restore(larks).entry.text == "Larks sing."


def test_half_an_entry_that_an_editor_read_is_made_whole(shared, file):
    long = "Larks sing. " * 1000 + "End."
    store(shared, "Owls hunt.", long)
    file.write_bytes(file.read_bytes()[:8192])
    live(shared)
    assert [entry.text for entry in entries.parse(file.read_bytes())] == ["Owls hunt.", long]


def test_repairs_go_on_when_the_log_has_turned_over(shared, file, monkeypatch):
    monkeypatch.setattr(recent, "LOG_BYTES", 2000)
    store(shared, *(f"Fact {number}." for number in range(20)))
    read = file.read_bytes()
    store(shared, *(f"Fact {number}." for number in range(20, 27)))
    file.write_bytes(read.replace(b"Fact 0.", b"Fact zero."))
    assert live(shared) == ["Fact zero.", *(f"Fact {number}." for number in range(1, 27))]


@pytest.mark.parametrize("purged", [0, 1])
def test_a_purge_in_between_keeps_the_safety_net(shared, file, tmp_path, purged):
    _, heron = store(shared, "Owls hunt.", "The code is heron.")
    read = file.read_bytes()
    _, wrens = store(shared, "Larks sing.", "Wrens hop.")
    if purged:
        shared.memory.forgetting.forget([heron, wrens])
    assert shared.memory.forgetting.purge() == 2 * purged
    file.write_bytes(read.replace(b"hunt", b"hoot"))
    if purged:
        assert live(shared) == ["Owls hoot.", "Larks sing."] and not holding(tmp_path, "heron")
    else:
        assert live(shared) == ["Owls hoot.", "The code is heron.", "Larks sing.", "Wrens hop."]


def test_a_projects_file_is_repaired_for_a_reader_elsewhere(home, garden):
    store(garden, "Owls hunt.")
    read = garden.memory.file.read_bytes()
    store(garden, "Larks sing.")
    garden.memory.file.write_bytes(read.replace(b"hunt", b"hoot"))
    with opened(home) as shared:
        assert [hit.text for hit in shared.memory.recall("larks", project="*").hits] == ["Larks sing."]


def test_a_note_that_an_editor_saved_over_is_in_the_history(shared, home):
    shared.notes.write("system/pad.md", "Goal: start")
    shared.notes.replace("system/pad.md", "start", "finish")
    (home / "system" / "pad.md").write_bytes(b"Goal: start now")
    newest = shared.notes.history("system/pad.md")[0]
    assert (newest.read(), newest.by_hand, newest.read_next()) == (b"Goal: finish", True, b"Goal: start now")


@pytest.mark.parametrize("action", ["get", "forget", "replace"])
def test_a_stale_save_in_the_middle_of_a_lookup_hides_no_entry(shared, home, monkeypatch, action):
    memory, file = shared.memory, home / "MEMORY.md"
    for text in ("Cats purr.", "Dogs bark."):
        memory.remember(text)
    stale = [file.read_bytes().replace(b"purr", b"meow")]
    owls = memory.remember("Owls hunt.").id
    recover = shared.place.recover

    def recover_then_save():
        recover()
        if stale:
            file.write_bytes(stale.pop())

    monkeypatch.setattr(shared.place, "recover", recover_then_save)
    if action == "get":
        assert memory.get(owls).hit.text == "Owls hunt."
    elif action == "forget":
        memory.forgetting.forget(owls)
    else:
        memory.remember("Owls sleep.", replaces=owls)
    last = {"get": ["Owls hunt."], "forget": [], "replace": ["Owls sleep."]}[action]
    assert live(shared) == ["Cats meow.", "Dogs bark.", *last]


@pytest.mark.parametrize("written", ["## Likes\n- tea\n", "## 2024-01-01\nI drink tea.\n", "I always drink tea.\n"])
def test_editing_a_hand_written_entry_that_we_put_back_is_no_stale_save(shared, home, written):
    file = put(home / "MEMORY.md", written)
    shared.memory.remember("Owls hunt.")
    entry_id = blocks.id_of(written.encode())
    shared.memory.forgetting.forget(entry_id)
    shared.memory.forgetting.restore(entry_id)
    edit(file, "tea", "coffee")
    assert shared.memory.forgetting.notices() == [] and b"tea" not in file.read_bytes()
