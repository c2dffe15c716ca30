"""Erase, purge and sync take what was on the list, and nothing else."""

import random
import re
import shutil
import unicodedata
from datetime import UTC, datetime, timedelta

import pytest

from soul_mcp.exceptions import SoulMemoryError
from soul_mcp.memory.writing import Addition
from soul_mcp.store import disk
from soul_mcp.store.entries import Entry, parse, render
from soul_mcp.store.erased import Erased, fingerprint
from soul_mcp.store.history import History
from soul_mcp.store.privacy import is_private

from support.harness import git, put, put_all
from support.keeping import edit, holding, live, opened, purged, run, run_json
from support.syncing import both_ways, sync

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
NAMES = ("Zyxa", "Zyxal", "Zyxo")


def everything(home):
    """The content of all files apart from git's, and of each earlier version, which is stored in pieces."""
    files = (file for file in home.rglob("*") if file.is_file() and file.suffix != ".lock" and ".git" not in file.parts)
    history = History(home)
    versions = (data for path in history.paths() for _, data in history.contents(path))
    return b"\n".join([*(file.read_bytes() for file in files), *versions])


def kinds(listed):
    return [(row.kind, row.text) for row in listed.rows if row.kind != "logs"]


@pytest.fixture
def other(home, tmp_path):
    git(tmp_path, "init", "--bare", "remote.git")
    put(home / "plan.md", "Plant beans.\n")
    for folder in (home, other := home.with_name("other")):
        sync(folder, "--remote", tmp_path / "remote.git")
    return other


def test_purge_takes_the_source_and_only_mentions_turns_that_look_alike(garden, tmp_path):
    memory = garden.memory
    said = ("Oh, oolong is my thing.", "I like tea, I said.", "I like the new layout.")
    source, alike, _ = (memory.record.add("one", "User", text) for text in said)
    memory.forgetting.forget(memory.writing.apply([Addition("I like tea.", source=source)])[0].id)
    shown = memory.forgetting.purging().find()
    assert kinds(shown) == [("forgotten", "I like tea."), ("turn", f"User: {said[0]}")]
    assert shown.left == [f"These turns look alike, and stay unless you forget them too: {alike}."]
    memory.forgetting.purging().carry_out(shown.keys())
    assert not holding(tmp_path, "oolong") and all(holding(garden.home.root, text) for text in said[1:])


def test_purge_names_the_facts_that_quote_a_turn_which_it_takes(shared):
    memory = shared.memory
    turn = memory.record.add("one", "User", "Oh, oolong is my thing.")
    (fact,) = memory.writing.apply([Addition("I like tea.", source=turn, quote="oolong is my thing")])
    memory.forgetting.forget(turn)
    (left,) = memory.forgetting.purging().find().left
    assert left == f"These memories quote a forgotten turn, and stay unless you forget them too: {fact.id}."


def test_a_turn_that_was_kept_is_on_no_later_list(shared):
    source = shared.memory.record.add("one", "User", "Oh, oolong is my thing.")
    shared.memory.forgetting.forget(shared.memory.writing.apply([Addition("I like tea.", source=source)])[0].id)
    purging = shared.memory.forgetting.purging()
    purging.carry_out(purging.find().keys(keep=["2"]))
    assert not purging.find().rows and holding(shared.home.root, "oolong")


def test_an_empty_purge_keeps_the_history_and_the_logs(shared, home):
    shared.memory.remember("Owls hunt.")
    shared.notes.replace("MEMORY.md", "hunt", "hoot")
    edit(home / "MEMORY.md", "hoot", "nap")
    before = [saved.read() for saved in shared.notes.history("MEMORY.md")]
    assert "Nothing was erased" in run("purge", "--home", home).stdout
    assert before and [saved.read() for saved in shared.notes.history("MEMORY.md")] == before
    assert shared.home.activity.rows()


def test_purge_asks_separately_about_what_another_program_did(shared, home):
    file = home / "MEMORY.md"
    owls, bats = (shared.memory.remember(text).id for text in ("Owls hunt.", "Bats roost."))
    older = file.read_bytes()
    shared.memory.remember("Larks sing.")
    shared.memory.forgetting.forget(bats)
    put(file, older)
    shared.memory.forgetting.forget(owls)
    assert run_json("purge", "--yes", "--home", home)["purged"] == 1
    assert live(shared) == ["Bats roost."] and holding(home, "Larks sing")
    asked = run("purge", "--home", home, input="y\nn\n")
    assert "took out?" in asked.stderr and "put back?" in asked.stderr
    assert live(shared) == ["Bats roost."] and not holding(home, "Larks sing")


def test_a_purged_entry_that_a_rollback_brought_back_is_offered(shared, home, tmp_path):
    _, bats = (shared.memory.remember(text).id for text in ("Owls hunt.", "Bats roost."))
    older = (home / "MEMORY.md").read_bytes()
    shared.memory.forgetting.forget(bats), shared.memory.forgetting.purging().carry_out()
    put(home / "MEMORY.md", older)
    shared.notes.replace("MEMORY.md", "Owls", "Larks")
    assert purged(shared.memory) == 0 and "Bats roost." in live(shared)
    assert run_json("purge", "--also", "1", "--yes", "--home", home)["purged"] == 1
    assert not holding(tmp_path, "bats roost")


@pytest.mark.parametrize(("words", "text"), [("Luca", "Lucas is allergic to nuts."), ("Don", "Don't push to main.")])
def test_a_longer_word_is_another_word(shared, words, text):
    shared.memory.remember(text), shared.memory.remember(f"That is {words}'s bike.")
    assert text.split()[0] in " ".join(shared.memory.forgetting.erasing(words).carry_out().left)
    assert live(shared) == [text]


def test_only_prose_is_changed(shared, home):
    plugin, note = "const Max = Math.max(1, 2);\n", "Max rang.\n\n```\nuser = Max\n```\n"
    put_all(home, {".obsidian/plugins/a/main.js": plugin, "a.md": note})
    assert "main.js" in " ".join(shared.memory.forgetting.erasing("Max").carry_out().left)
    assert (home / ".obsidian/plugins/a/main.js").read_bytes() == plugin.encode()
    assert (home / "a.md").read_bytes() == b"\n```\nuser = Max\n```\n"
    run("erase", "Max", "--also", "1", "--yes", "--home", home)
    assert b"user = [erased]" in (home / "a.md").read_bytes()


def test_a_wrapped_sentence_goes_whole(shared, home):
    put(home / "a.md", "Lock up. Do not, whatever Zyxa says,\ngive away the key.\nBuy milk\nRing Zyxa\nBuy tea\n")
    shared.memory.forgetting.erasing("Zyxa").carry_out()
    assert (home / "a.md").read_bytes() == b"Lock up.\nBuy milk\nBuy tea\n"


def test_a_note_about_the_words_goes_whole_and_one_that_names_them_is_offered(shared, home, tmp_path):
    shared.notes.write("people/Zyxa.md", "Zyxa is a friend. He had a wombat.\n")
    shared.notes.replace("people/Zyxa.md", "wombat", "quokka")
    put(home / "lunch.md", "# Lunch with Zyxa\n\nWe had soup.\n")
    shown = shared.memory.forgetting.erasing("Zyxa").find()
    assert {row.path: row.offered for row in shown.rows if row.kind == "note"} == {
        "people/Zyxa.md": False,
        "lunch.md": True,
    }
    shared.memory.forgetting.erasing("Zyxa").carry_out()
    assert not any(holding(tmp_path, word) for word in ("zyxa", "wombat", "quokka")) and holding(home, "soup")


def test_a_project_that_bears_the_name_still_belongs_to_its_checkout(garden, home):
    garden.memory.remember("Beans go in in May."), garden.memory.remember("The garden is wet.")
    assert garden.home.project_name in " ".join(garden.memory.forgetting.erasing("garden").carry_out().left)
    with opened(home, "garden") as again:
        assert live(again) == ["Beans go in in May."]


def test_every_field_of_an_entry_is_reached(shared, home, tmp_path):
    heading = "## 2026-05-01 12:00 <!-- id=a1 tz=+00:00 due=2026-06-01 done=2026-05-02 done_note=With%20Zyxa -->"
    put(home / "MEMORY.md", f"{heading}\nFix the gate.\n<!-- end a1 -->\n")
    assert kinds(shared.memory.forgetting.erasing("Zyxa").carry_out()) == [("words", "done_note: With Zyxa")]
    hit = shared.memory.get("a1").hit
    assert (hit.text, hit.done_note) == ("Fix the gate.", "With [erased]") and hit.due and hit.done


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_line_ends_and_a_byte_order_mark_change_nothing(shared, home, saved):
    put(home / "a.md", saved("Zyxa rang.\n## With Zyxa\n- Do not, whatever Zyxa says,\n  sell it.\n- Rest.\n"))
    put(home / "MEMORY.md", saved("## 2024-01-01\nZyxa rang.\n\n## Likes\n- tea\n- Zyxa\n- owls\n"))
    shared.memory.forgetting.erasing("Zyxa").carry_out()
    assert (home / "a.md").read_bytes() == saved("## With [erased]\n- Rest.\n")
    assert (home / "MEMORY.md").read_bytes() == saved("## Likes\n- tea\n- owls\n")


def test_kept_conversations_are_reached(shared, home, tmp_path):
    said = {"t1": "User: Zyxa rang.", "t2": "User: Oolong is my thing.", "t3": "User: Rename the module."}
    turns = (Entry(key, text, datetime.now(), origin="capture", conversation="one") for key, text in said.items())
    file = put(home / "conversations/2027/2027-W01-abc123.md", b"\n".join(map(render, turns)))
    shared.memory.forgetting.forget(shared.memory.writing.apply([Addition("I like tea.", source="t2")])[0].id)
    assert kinds(shared.memory.forgetting.erasing("Zyxa").carry_out()) == [("turn", said["t1"])]
    shared.memory.forgetting.purging().carry_out()
    assert [turn.id for turn in parse(file.read_bytes())] == ["t3"] and not holding(tmp_path, "oolong")


def test_only_the_list_is_carried_out_though_the_home_has_changed(shared, home):
    shared.memory.remember("Zyxa likes tea."), shared.memory.remember("Zyxa has a cat.")
    put(home / "a.md", "Zyxa rang.\n")
    shown = shared.memory.forgetting.erasing("Zyxa").find()
    shared.memory.remember("Zyxa plays the oboe.")
    edit(home / "MEMORY.md", "a cat", "a cat and an allergy")
    put(home / "a.md", "Zyxa wrote.\nZyxa rang.\n")
    shared.memory.forgetting.erasing("Zyxa").carry_out(shown.keys())
    assert live(shared) == ["Zyxa has a cat and an allergy.", "Zyxa plays the oboe."]
    assert (home / "a.md").read_bytes() == b"Zyxa wrote.\n"


def test_the_older_version_of_an_entry_that_is_kept_stays_behind_it(shared, home):
    old = shared.memory.remember("I am single.").id
    shared.memory.remember("I live with Zyxa.", replaces=old), shared.memory.remember("Zyxa snores.")
    assert "no row '9'" in run("erase", "Zyxa", "--keep", "9", "--yes", "--home", home).stderr
    run("erase", "Zyxa", "--keep", "1", "--home", home, input="y\n")
    assert live(shared) == ["I live with Zyxa."] and not shared.memory.forgetting.forgotten()


@pytest.mark.parametrize("failing", ["b.md", "MEMORY.md", ".delta"])
def test_an_erase_that_fails_says_so_and_can_be_run_again(shared, home, tmp_path, monkeypatch, failing):
    shared.memory.remember("Zyxa likes tea.")
    for name in ("a.md", "b.md"):
        shared.notes.write(name, "Zyxa rang. So did Bob.\n"), shared.notes.replace(name, "Bob", "Ben")
    commit = disk.Staged.commit

    def fail(self, unchanged):
        if self._path.name.endswith(failing):
            raise OSError(28, "No space left on device")
        return commit(self, unchanged)

    with monkeypatch.context() as patched, pytest.raises(SoulMemoryError, match=r"Only part.*No space") as raised:
        patched.setattr(disk.Staged, "commit", fail)
        shared.memory.forgetting.erasing("Zyxa").carry_out()
    assert "Nothing was" not in str(raised.value)
    shared.memory.forgetting.erasing("Zyxa").carry_out()
    assert not holding(tmp_path, "zyxa") and shared.notes.history("b.md")[0].read() == b"So did Bob.\n"


@needs_git
@pytest.mark.parametrize("eraser_first", [True, False])
def test_a_sync_keeps_new_lines_and_brings_no_name_back(home, other, eraser_first):
    put_all(home, {"Trips with Zyxa/oslo.md": "We saw a fjord.\n", "a.md": "Zyxa rang.\nBuy milk.\n"})
    both_ways(home, other)
    with opened(home) as one:
        assert "run the same command there" in " ".join(one.memory.forgetting.erasing("Zyxa").carry_out().left)
    put(home / "b.md", "Zyxa rang.\n")
    edit(other / "Trips with Zyxa/oslo.md", "fjord", "glacier")
    put(other / "a.md", "Zyxa rang.\nBuy bread.\nZyxa is my new cat.\n")
    both_ways(*((home, other) if eraser_first else (other, home)))
    assert (home / "a.md").read_bytes() == b"Buy bread.\nZyxa is my new cat.\n"
    assert (other / "b.md").read_bytes() == b"Zyxa rang.\n"
    for folder in (home, other):
        assert [file.read_bytes() for file in folder.glob("Trips*/*")] == [b"We saw a glacier.\n"]
        assert not list(folder.glob("*Zyxa*"))


@needs_git
@pytest.mark.parametrize("eraser_first", [True, False])
def test_a_line_that_was_added_to_an_erased_note_stays_under_another_name(home, other, eraser_first):
    put_all(home, {"people/Zyxa.md": "Plays the oboe.\n", ".soulignore": "Z*.md\n"})
    both_ways(home, other)
    with opened(home) as one:
        one.memory.forgetting.erasing("Zyxa").carry_out()
    put(other / "people/Zyxa.md", "Plays the oboe.\nMoved to Oslo.\n")
    both_ways(*((home, other) if eraser_first else (other, home)))
    (note,) = home.glob("people/*")
    assert "Zyxa" not in note.name and note.read_bytes() == b"Moved to Oslo.\n"
    assert is_private(home, f"people/{note.name}")


@needs_git
def test_the_other_machine_is_told_and_keeps_what_it_changed_meanwhile(home, other):
    with opened(home) as one, opened(other) as two:
        one.memory.remember("Zyxa likes tea."), one.memory.remember("Zyxa has a wombat.")
        both_ways(home, other)
        two.notes.replace("MEMORY.md", "Zyxa likes", "Bob likes")
        one.memory.forgetting.erasing("Zyxa").carry_out()
        sync(home)
        assert "Another machine has purged or erased" in " ".join(sync(other)["notes"])
        assert not holding(other, "zyxa") and not sync(other)["notes"]
        assert [gone.text for gone in two.memory.forgetting.forgotten()] == ["Bob likes tea."]


def test_an_import_leaves_out_only_what_was_said_before_the_erase(shared, home):
    put(home / "a.md", "Zyxa rang.\n")
    shared.memory.forgetting.erasing("Zyxa").carry_out()
    erased, text = Erased.read(home), "Hello. Zyxa rang."
    assert erased.remove_from(text) == erased.remove_from(text, datetime(2020, 1, 1, tzinfo=UTC)) == "Hello."
    assert erased.remove_from(text, datetime.now(UTC) + timedelta(minutes=1)) == text


def test_the_hashes_that_an_earlier_release_wrote_still_match():
    assert fingerprint(unicodedata.normalize("NFD", "Zoë has *asthma*. ")) == "773a5fd8d8a8"


@pytest.mark.parametrize("seed", range(4))
def test_all_that_was_not_on_the_list_survives(home, tmp_path, seed, request):
    """Each sentence has a word of its own, by which it is followed through random steps on one or two machines."""
    chance, numbers = random.Random(seed), iter(range(1000))
    homes = [home, request.getfixturevalue("other")] if seed % 2 and shutil.which("git") else [home]
    written, listed = set(), set()

    def sentence():
        written.add(word := f"w{next(numbers):03}q")
        return f"{chance.choice(NAMES)} saw {word}."

    def words_in(data):
        return {word.decode() for word in re.findall(rb"w\d{3}q", data)}

    def carry_out(sweep):
        shown = sweep.find()
        keys = shown.keys(keep=[row.key for row in shown.rows if chance.random() < 0.2])
        went = sweep.carry_out(keys).rows
        assert {row.key for row in went} <= set(keys)
        gone = words_in(" ".join(row.text for row in went if row.kind != "older").encode())
        kept = words_in(" ".join(row.text for row in shown.rows if row not in went).encode())
        listed.update(gone)
        assert not (gone - kept) & words_in(everything(sweep.root))
        if len(homes) == 1:
            assert not any(holding(tmp_path / "cache", word) for word in sorted(gone - kept)[:2])

    for _ in range(45):
        folder = chance.choice(homes)
        with opened(folder) as services:
            memory, note = services.memory, f"notes/{chance.choice('ab')}.md"
            ids = [hit.id for hit in memory.recent(100)]
            match chance.choice(["store"] * 3 + ["correct", "note", "forget", "save", "erase", "purge", "sync"]):
                case "store":
                    source = memory.record.add("one", "User", sentence())
                    memory.writing.apply([Addition(sentence(), source=source)])
                case "correct" if ids:
                    memory.remember(sentence(), replaces=chance.choice(ids))
                case "note":
                    text = f"{sentence()} {sentence()}\n\n- {sentence()}\n"
                    services.home.writer.change(folder / note, lambda _, text=text: text.encode())
                case "forget" if ids:
                    memory.forgetting.forget(chance.choice(ids))
                case "save" if ids:
                    # An editor saves a copy that it read before the last entry was stored.
                    read = memory.file.read_bytes()
                    memory.remember(sentence())
                    put(memory.file, read + f"\n## 2020-01-01\n{sentence()}\n".encode())
                case "erase":
                    carry_out(memory.forgetting.erasing(chance.choice(NAMES)))
                case "purge":
                    carry_out(memory.forgetting.purging())
                case "sync" if len(homes) > 1:
                    sync(folder)
        assert written - listed <= words_in(b"".join(map(everything, homes)))
    assert listed and written - listed
