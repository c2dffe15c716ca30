"""Forget, restore and move, and the rules for storing that they depend on."""

import itertools
import os
import random
import shutil
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest

from soul_mcp.exceptions import Conflict, InvalidArgument, NotAllowed, NotFound, NotText
from soul_mcp.memory.writing import Addition
from soul_mcp.store import blocks, entries
from soul_mcp.store.entries import Entry

from support.harness import embed, put, texts
from support.keeping import contents, live, opened, purged, run

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
CHAT = "imports/chats-abc123/00001-chatgpt.md"
TURNS = ["User: When is a pear pruned?", "Assistant: In February.", "User: And a plum?", "Assistant: In June."]


def chain(services, *texts, **fields):
    ids = []
    for text in texts:
        ids.append(services.memory.remember(text, replaces=ids[-1] if ids else None, **fields).id)
    return ids


def texts_of(hits):
    return [hit.text for hit in hits]


def put_chat(home, path=CHAT):
    turns = [Entry(f"turn{number}", text, NOON, conversation="chat") for number, text in enumerate(TURNS)]
    return put(home / path, b"\n".join(map(entries.render, turns)))


def test_forget_takes_what_was_replaced_and_restore_undoes_it(shared, home):
    ids = chain(shared, "My partner is D.", "We are engaged.", "We broke up.")
    before = contents(home)
    outcome = shared.memory.forgetting.forget(ids[2])
    assert ([hit.id for hit in outcome.entries], outcome.revived, live(shared)) == (ids[::-1], [], [])
    assert shared.memory.forgetting.restore(ids[0]).entry.id == ids[0]
    assert contents(home) == before and not shared.memory.forgetting.forgotten()


def test_revert_lets_the_older_entry_count_again(shared):
    _, ten = chain(shared, "Standup at 9.", "Standup at 10.")
    outcome = shared.memory.forgetting.forget(ten, revert=True)
    assert texts_of(outcome.revived) == live(shared) == ["Standup at 9."]
    shared.memory.forgetting.restore(ten)
    assert live(shared) == ["Standup at 10."]


def test_a_list_goes_whole_or_not_at_all(shared, garden, home):
    ids = [shared.memory.remember("Owls hunt.").id, garden.memory.remember("Bats roost.").id]
    before = contents(home)
    for wrong, error in (([*ids, "missing"], NotFound), ([], InvalidArgument)):
        with pytest.raises(error):
            garden.memory.forgetting.forget(wrong)
    assert contents(home) == before
    garden.memory.forgetting.forget([*ids, ids[0]])
    assert live(garden) == []
    assert texts_of(garden.memory.forgetting.restore(ids[1], alone=True).entries) == live(garden) == ["Bats roost."]
    garden.memory.forgetting.restore(ids[0])
    assert contents(home) == before


def test_a_project_overrides_a_shared_entry_only_for_itself(shared, garden, kitchen):
    pnpm = shared.memory.remember("Use pnpm.").id
    npm = garden.memory.remember("Use npm.", replaces=pnpm, shared=False).id
    yarn = kitchen.memory.remember("Use yarn.", replaces=pnpm, shared=False).id
    assert (live(shared), live(garden), live(kitchen)) == (["Use pnpm."], ["Use npm."], ["Use yarn."])
    outcome = garden.memory.forgetting.forget(npm)
    assert (texts_of(outcome.entries), texts_of(outcome.revived)) == (["Use npm."], ["Use pnpm."])
    assert not garden.memory.forgetting.restore(npm).replaced
    assert (live(shared), live(garden), live(kitchen)) == (["Use pnpm."], ["Use npm."], ["Use yarn."])
    assert kitchen.memory.get(yarn).hit.text == "Use yarn."


def test_forgetting_a_change_that_is_yet_to_come_keeps_todays_fact(shared):
    rent = shared.memory.remember("The rent is 900.").id
    rise = shared.memory.remember("The rent is 950.", datetime.now() + timedelta(days=90), replaces=rent).id
    shared.memory.forgetting.forget(rise)
    assert live(shared) == ["The rent is 900."]


def test_restoring_an_undone_correction_replaces_the_one_made_since(shared):
    nine, ten = chain(shared, "Standup at 9.", "Standup at 10.")
    shared.memory.forgetting.forget(ten, revert=True)
    shared.memory.remember("Standup at 11.", replaces=nine)
    assert texts_of(shared.memory.forgetting.restore(ten).replaced) == ["Standup at 11."]
    assert live(shared) == ["Standup at 10."]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_restore_keeps_the_order_within_a_minute(shared, home, order):
    file = put_chat(home)
    for going in itertools.permutations(range(3)):
        for number in going:
            shared.memory.forgetting.forget(f"turn{number}")
        for number in order:
            shared.memory.forgetting.restore(f"turn{number}")
        assert texts_of(entries.parse(file.read_bytes())) == TURNS
    assert live(shared) == TURNS


def test_a_corrected_turn_keeps_its_place(shared, home):
    put_chat(home)
    corrected = shared.memory.remember("User: When is a quince pruned?", NOON, replaces="turn0")
    assert live(shared) == ["User: When is a quince pruned?", *TURNS[1:]]
    assert (corrected.path, shared.memory.get(corrected.id).hit.conversation) == (CHAT, "chat")


def test_every_copy_of_an_entry_goes_and_returns(garden, home):
    put_chat(home), put_chat(home, f"projects/{garden.home.project_name}/{CHAT}")
    owls = garden.memory.remember("Owls hunt.", shared=True).id
    shutil.copy(home / "MEMORY.md", home / "MEMORY (conflicted copy).md")
    before = contents(home)
    garden.memory.forgetting.forget(["turn1", owls])
    assert not [data for data in contents(home).values() if b"February" in data or b"Owls" in data]
    garden.memory.forgetting.restore("turn1")
    assert contents(home) == before


def test_the_service_refuses_to_forget_a_hand_written_list(shared, home):
    put(home / "MEMORY.md", "## Likes\n- Coffee\n- Neovim\n")
    with pytest.raises(NotAllowed, match="list of 2 items"):
        shared.memory.forgetting.forget(shared.memory.recent(1)[0].id)


def test_live_entries_are_not_taken_for_forgotten(shared, garden, home):
    owls = shared.memory.remember("Owls hunt.").id
    garden.memory.remember("Bats roost.")
    larks = garden.memory.remember("Larks sing.").id
    garden.memory.forgetting.forget(larks)
    renamed = garden.home.workdir.rename(garden.home.workdir.with_name("orchard-abc123"))
    file = home / "MEMORY.md"
    file.write_bytes(file.read_bytes().decode().encode("utf-16"))
    assert [gone.id for gone in shared.memory.forgetting.forgotten()] == [larks]
    with pytest.raises(NotFound):
        shared.memory.forgetting.restore(owls)
    shared.memory.forgetting.restore(larks)
    assert texts_of(entries.parse((renamed / "MEMORY.md").read_bytes())) == ["Bats roost.", "Larks sing."]
    assert purged(shared.memory) == 0


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1252"])
def test_nothing_is_written_into_another_encoding(shared, garden, home, encoding):
    shared.memory.remember("Plain. " * 200 + "Café.")
    owls, bats = shared.memory.remember("Owls hunt.").id, garden.memory.remember("Bats roost.").id
    shared.memory.forgetting.forget(owls)
    file = home / "MEMORY.md"
    file.write_bytes(data := file.read_bytes().decode().encode(encoding))
    for write in (
        lambda: shared.memory.remember("Larks sing."),
        lambda: shared.memory.writing.apply([Addition("Larks sing.")]),
        lambda: shared.memory.forgetting.restore(owls),
        lambda: garden.memory.forgetting.move(bats, ""),
    ):
        with pytest.raises(NotText, match="not UTF-8"):
            write()
    assert file.read_bytes() == data and b"Bats" in garden.memory.file.read_bytes()


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_a_write_behind_a_linked_folder_is_refused(garden, home, tmp_path):
    home.mkdir(), (tmp_path / "elsewhere").mkdir()
    (home / "projects").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(NotAllowed, match="is a link"):
        garden.memory.remember("Owls hunt.")
    assert not os.listdir(tmp_path / "elsewhere")


def test_no_second_home_is_begun_where_one_was_moved_away(shared, home):
    shared.memory.remember("Owls hunt.")
    home.rename(home.with_name("moved"))
    with pytest.raises(NotAllowed, match="moved or deleted"):
        shared.memory.remember("Larks sing.")
    assert live(shared) == [] and not home.exists()


@pytest.mark.parametrize("private", [(".soulignore", "MEMORY.md\n"), ("MEMORY.md", "---\nprivate: true\n---\n")])
def test_a_private_memory_file_is_neither_added_to_nor_forgotten_from(shared, home, private):
    owls = shared.memory.remember("Owls hunt.").id
    name, text = private
    put(home / name, text.encode() + ((home / name).read_bytes() if name == "MEMORY.md" else b""))
    with pytest.raises(NotAllowed, match="private"):
        shared.memory.remember("Larks sing.")
    with pytest.raises(NotFound):
        shared.memory.forgetting.forget(owls)


def test_a_fact_that_is_changed_back_is_the_latest(shared):
    first, _, again = (shared.memory.remember(f"The freeze is {state}.") for state in ("on", "off", "on"))
    assert not again.duplicate and again.id != first.id
    assert live(shared) == ["The freeze is off.", "The freeze is on."]
    shared.memory.remember("Owls hunt.")
    assert shared.memory.remember("the FREEZE is on!").id == again.id


def test_storing_again_sets_always_and_a_replacement_inherits_it(shared):
    nuts = shared.memory.remember("No nuts.").id
    assert shared.memory.remember("No nuts.", always=True).id == nuts
    newer = shared.memory.remember("No nuts or seeds.", replaces=nuts).id
    assert shared.memory.get(nuts).hit.always is shared.memory.get(newer).hit.always is True


def test_a_replacement_that_repeats_a_live_entry_leaves_one(shared):
    old = shared.memory.remember("We use MongoDB.").id
    shared.memory.remember("We use Postgres.")
    shared.memory.remember("We use Postgres.", replaces=old)
    assert live(shared) == ["We use Postgres."]


def test_apply_stores_all_or_nothing(garden, home):
    nine, _ = chain(garden, "Standup at 9.", "Standup at 10.", shared=True)
    bats = garden.memory.remember("Bats roost.").id
    good = [Addition("Owls hunt.", shared=True), Addition("Bats fly.", replaces=[bats]), Addition("bats fly")]
    before = contents(home)
    with pytest.raises(Conflict):
        garden.memory.writing.apply([*good, Addition("Standup at 11.", replaces=[nine])])
    assert contents(home) == before
    stored = garden.memory.writing.apply(good)
    assert [row.duplicate for row in stored] == [False, False, True] and stored[1].id == stored[2].id
    assert sorted(live(garden)) == ["Bats fly.", "Owls hunt.", "Standup at 10."]


@pytest.mark.parametrize("text", ["## 2024-05-01 Pets\nA cat.\n", "## May 1, 2024\nA cat.\n", "## Pets\nA cat.\n"])
def test_set_always_keeps_a_hand_written_entrys_id_and_text(shared, home, text):
    put(home / "MEMORY.md", f"{text}\n## Food\nSoup.\n".replace("\n", "\r\n"))
    (cat,) = shared.memory.recall("cat").hits
    for value in (True, False, None):
        shared.place.set_fields({cat: {"always": {True: "yes", False: "no"}.get(value)}}, "memory always")
        hit = shared.memory.get(cat.id).hit
        assert (hit.text, hit.always, shared.memory.list().total) == (cat.text, value, 2)


def test_a_move_takes_older_versions_and_a_whole_chat_along_and_can_be_undone(shared, garden, kitchen, home):
    put_chat(home)
    garden.memory.remember("Bats roost.")
    _, ten = chain(shared, "Standup at 9.", "Standup at 10.")
    shared.memory.remember("Owls hunt.")
    before = contents(home)
    moved = shared.memory.forgetting.move([ten, "turn1"], "garden")
    assert {hit.project for hit in moved} == {garden.home.project_name}
    assert set(live(garden)) - set(live(kitchen)) == {"Bats roost.", "Standup at 10.", *TURNS}
    assert "Standup at 9." not in live(kitchen) and not shared.memory.forgetting.forgotten()
    shared.memory.forgetting.undo_move([ten])
    assert {file: data for file, data in contents(home).items() if file in before} == before


def test_a_forgotten_fact_is_known_as_such_after_a_purge(shared):
    (stored,) = shared.memory.writing.apply([Addition("The code is heron.", source="turn7")])
    forgetting = shared.memory.forgetting
    assert not forgetting.was_forgotten("The code is heron.")
    for step in (lambda: forgetting.forget(stored.id), forgetting.purging().carry_out):
        step()
        assert forgetting.was_forgotten("the code is Heron") and forgetting.was_forgotten(source="turn7")
        assert not forgetting.was_forgotten("The code is egret.", "turn8")


def test_writes_go_on_while_another_process_holds_the_index(home, tmp_path):
    with opened(home) as shared:
        owls, nine = (shared.memory.remember(text).id for text in ("Owls hunt.", "Standup at 9."))
        live(shared)
        (index,) = (tmp_path / "cache" / "index").glob("*.sqlite")
        holder = sqlite3.connect(index, isolation_level=None)
        holder.execute("BEGIN IMMEDIATE")
        try:
            larks = shared.memory.remember("Larks sing.").id
            assert shared.memory.remember("larks sing").id == larks
            shared.memory.remember("Standup at 10.", replaces=nine)
            with pytest.raises(Conflict):
                shared.memory.remember("Standup at 11.", replaces=nine)
            shared.memory.remember("Larks soar.", replaces=larks)
            shared.memory.forgetting.forget(owls)
        finally:
            holder.close()
        assert live(shared) == ["Standup at 10.", "Larks soar."]


def test_the_command_forgets_several_and_reverts(shared, home):
    _, ten = chain(shared, "Standup at 9.", "Standup at 10.")
    owls = shared.memory.remember("Owls hunt.").id
    printed = run("forget", ten, owls, "--revert", "--home", home).stdout
    assert "Forgot 2 memories" in printed and "counts again" in printed
    assert live(shared) == ["Standup at 9."]


def test_an_entry_that_is_pasted_back_is_no_longer_listed_as_forgotten(shared, home):
    shared.memory.remember("Owls hunt.")
    shared.memory.forgetting.forget(shared.memory.remember("Bats roost.").id)
    shared.memory.remember("Larks sing.")
    (gone,) = shared.memory.forgetting.forgotten()
    with (home / "MEMORY.md").open("ab") as stream:
        stream.write(gone.lines + b"\n")
    assert not shared.memory.forgetting.forgotten()
    assert live(shared) == ["Owls hunt.", "Larks sing.", "Bats roost."]


def test_a_fact_that_is_changed_back_in_other_words_is_the_latest(shared):
    for text in ("I live in Oslo.", "I moved to Bergen.", "I live in Oslo."):
        assert not shared.memory.remember(text).duplicate
    assert live(shared) == ["I moved to Bergen.", "I live in Oslo."]


@pytest.mark.parametrize("name", ["MEMORY-backup.md", "MEMORY-WORKBOX.md", "old/copy of memory.md"])
def test_an_entry_is_forgotten_in_a_copy_of_its_file(home, name):
    with embed(home) as soul:
        dose = soul.ok("memory", "remember", text="The dose is 10.")["id"]
        copy = put(home / name, (home / "MEMORY.md").read_bytes())
        soul.ok("memory", "forget", id=dose)
        assert texts(soul, "dose") == [] and b"dose" not in copy.read_bytes()


def test_a_note_about_memory_is_no_copy(home):
    put(home / "MEMORY-notes.md", "## 2026-01-05\nThe cache leaks.\n")
    with embed(home) as soul:
        (hit,) = soul.ok("memory", "recall", query="cache")["hits"]
        assert soul.call("memory", "forget", id=hit["id"])["error_code"] == "NOT_ALLOWED"


@pytest.mark.parametrize("under_git", [False, True])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_hundreds_go_in_any_order_and_come_back_to_the_same_bytes(shared, home, under_git, newline):
    if under_git:
        (home / ".git").mkdir(parents=True)
    written = [entries.render(Entry(f"e{number}", f"Fact {number}.", NOON)) for number in range(400)]
    written[350] = b"## 2024-05-01\nWritten by hand.\n"
    data = b"\n".join(written).replace(b"\n", newline)
    file = put(home / "MEMORY.md", data)
    ids = list(blocks.by_id(data))
    going = [*ids[:150], *ids[150::2], ids[-1]]
    random.Random(1).shuffle(going)
    shared.memory.forgetting.forget(going)
    assert [key for key in blocks.by_id(file.read_bytes()) if key in ids] == [key for key in ids if key not in going]
    shared.memory.forgetting.restore(going[0])
    assert file.read_bytes() == data
