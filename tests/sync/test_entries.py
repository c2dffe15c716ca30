"""Two machines change the same entries, and then sync."""

import contextlib
import itertools
import json
import shutil
from datetime import date, datetime, timedelta

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.store import blocks, entries, layout
from soul_mcp.sync.merging import Merger

from support.exports import chatgpt_chat
from support.harness import embed, put
from support.hooks import soul_mcp
from support.keeping import holding
from support.syncing import both_ways, live, sync

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

SHOP, BLOG = "shop-aaaaaa", "blog-bbbbbb"


@contextlib.contextmanager
def memory_of(home):
    with App(Config.load(str(home), "none")) as app:
        yield app.services.memory


def edit(home, old, new, path="MEMORY.md"):
    put(home / path, (home / path).read_bytes().replace(old.encode(), new.encode()))


def stored(home):
    """Every copy of every entry, with its project."""
    paths = {project: home / layout.memory_path(project) for project in ("", SHOP, BLOG)}
    return [(project, entry) for project, path in paths.items() for entry in entries.parse(path.read_bytes())]


@pytest.fixture
def gates(home, other):
    """Stores an entry for each name on both machines, and gives their ids."""

    def store(names):
        for project in (SHOP, BLOG):
            put(home / layout.memory_path(project), "# Memory\n")
        with memory_of(home) as memory:
            ids = [memory.remember(f"Gate {name} is red.").id for name in names]
        both_ways(home, other)
        return ids

    return store


def act(home, action, entry_id, name):
    with memory_of(home) as memory:
        if action == "edit":
            edit(home, f"Gate {name} is red", f"Gate {name} is green")
        elif action == "always":
            memory.about.set_always([entry_id], True)
        elif action == "forget":
            memory.forgetting.forget(entry_id)
        elif action in (SHOP, BLOG):
            memory.forgetting.move(entry_id, action)


def test_every_pair_of_changes_to_one_entry(home, other, gates):
    pairs = list(itertools.product(["nothing", "edit", "always", "forget", SHOP, BLOG], repeat=2))
    ids = gates(range(len(pairs)))
    expected = {}
    for number, (entry_id, pair) in enumerate(zip(ids, pairs, strict=True)):
        for folder, action in zip((home, other), pair, strict=True):
            act(folder, action, entry_id, number)
        if "forget" not in pair:
            project = next((action for action in pair if action in (SHOP, BLOG)), "")
            text = f"Gate {number} is {'green' if 'edit' in pair else 'red'}."
            expected[entry_id] = (project, text, "always" in pair or None)
    assert both_ways(home, other) == []
    found = stored(home)
    assert {entry.id: (project, entry.text, entry.always) for project, entry in found} == expected
    assert len(found) == len(expected)


def test_two_edits_or_corrections_of_one_entry_are_kept_and_named(home, other, gates):
    edited, corrected = gates(["one", "two"])
    for folder, colour in ((home, "blue"), (other, "green")):
        edit(folder, "one is red", f"one is {colour}")
        with memory_of(folder) as memory:
            memory.remember(f"Gate two is {colour}.", replaces=[corrected])
    sync(home)
    first, second = sync(other)["conflicts"]
    assert edited in first["message"] and corrected in second["message"]
    texts = "\n".join(entry.text for _, entry in stored(other))
    assert all(f"{name} is {colour}" in texts for name in ("one", "two") for colour in ("blue", "green"))


def test_a_restored_entry_stays_beside_one_that_the_other_machine_forgot(home, other, gates):
    first, second = gates(["one", "two"])
    act(home, "forget", first, "one")
    both_ways(home, other)
    with memory_of(home) as memory:
        memory.forgetting.restore(first)
    act(other, "forget", second, "two")
    both_ways(home, other)
    assert [entry.id for _, entry in stored(home)] == [first]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_hand_written_entries_are_merged_one_by_one(home, other, newline):
    start = "# Memory\n\n## Likes\n- tea\n- rain\n- owls\n\n## 2024-01-01\nThe gate is red.\n"
    put(home / "MEMORY.md", start)
    both_ways(home, other)
    put(home / "MEMORY.md", start.replace("tea", "coffee") + "\n## 2024-02-01\nSwam.\n")
    changed = start.replace("owls", "bats").replace("red", "blue") + "\n## 2024-03-01\nSwam.\n"
    put(other / "MEMORY.md", changed.replace("\n", newline).encode())
    with memory_of(home) as memory:
        memory.forgetting.forget(blocks.id_of(b"## 2024-01-01\nThe gate is red.\n"))
    assert both_ways(home, other) == []
    data = (other / "MEMORY.md").read_bytes()
    assert b"- coffee\n- rain\n- bats".replace(b"\n", newline.encode()) in data and b"gate" not in data
    assert [entry.text for entry in entries.parse(data)][1:] == ["Swam.", "Swam."]


@pytest.mark.parametrize("eraser_first", [True, False])
def test_erased_words_do_not_return_beside_an_edit(home, other, eraser_first):
    put(home / "people.md", "Romeo has asthma.\nBuy milk.\n")
    both_ways(home, other)
    with memory_of(home) as memory:
        memory.forgetting.erasing("Romeo").carry_out()
    edit(other, "milk", "bread", "people.md")
    both_ways(*((home, other) if eraser_first else (other, home)))
    text = (home / "people.md").read_bytes()
    assert b"bread" in text and b"Romeo" not in text


@pytest.mark.parametrize("files_merged", [1, 2])
def test_a_sync_that_is_cut_short_loses_no_moved_entry(home, other, gates, monkeypatch, files_merged):
    ids = gates(["one", "two"])
    act(home, SHOP, ids[0], "one"), act(home, BLOG, ids[1], "two"), act(other, "edit", ids[0], "one")
    sync(home)
    merge_file, counter = Merger._merge_file, itertools.count()

    def die_midway(merger, path):
        if next(counter) == files_merged:
            raise ZeroDivisionError
        merge_file(merger, path)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Merger, "_merge_file", die_midway)
        sync(other)
    both_ways(home, other)
    found = [(project, entry.text) for project, entry in stored(home)]
    assert found == [(SHOP, "Gate one is green."), (BLOG, "Gate two is red.")]


@pytest.mark.parametrize("forgetter_first", [True, False])
@pytest.mark.parametrize("folders", [("same", "same"), ("one", "two")])
def test_a_forgotten_turn_stays_out_when_both_import_the_export(home, remote, tmp_path, folders, forgetter_first):
    other = home.with_name("other")
    for machine, folder, extra in zip((home, other), folders, ("Owls hoot.", "Bees hum."), strict=True):
        chats = [chatgpt_chat("both", "The gate is red.", "Noted."), chatgpt_chat(extra, extra)]
        soul_mcp("import", put(tmp_path / folder / "conversations.json", json.dumps(chats)), "--home", machine)
    with embed(home) as one, embed(other) as two:
        one.ok("memory", "forget", id=next(key for key, text in live(one).items() if "gate" in text))
        first, second = (home, other) if forgetter_first else (other, home)
        sync(first, "--remote", remote)
        assert sync(second, "--remote", remote)["conflicts"] == []
        both_ways(first, second)
        assert live(one) == live(two)
        assert sorted(live(one).values()) == ["Assistant: Noted.", "User: Bees hum.", "User: Owls hoot."]


@pytest.mark.parametrize("settled_by", ["forget", "replace"])
def test_wake_on_both_machines_tells_of_two_corrections_until_one_is_left(home, other, gates, settled_by):
    (gate,) = gates(["one"])
    with embed(home) as one, embed(other) as two:
        blue = one.ok("memory", "remember", text="Gate one is blue.", replaces=gate)["id"]
        green = two.ok("memory", "remember", text="Gate one is green.", replaces=gate)["id"]
        green = two.ok("memory", "remember", text="Gate one is dark green.", replaces=green)["id"]
        both_ways(home, other)
        for soul in (one, two) * 3:
            (problem,) = soul.ok("context", "wake")["problems"]
            assert problem["code"] == "sync_conflict" and blue in problem["message"] and green in problem["message"]
        if settled_by == "forget":
            one.ok("memory", "forget", id=blue)
        else:
            one.ok("memory", "remember", text="Gate one is dark green.", replaces=[blue, green])
        both_ways(home, other)
        for soul in (one, two):
            assert not soul.ok("context", "wake").get("problems")
            assert list(live(soul).values()) == ["Gate one is dark green."]


def test_wake_tells_of_two_edits_of_one_entry_until_the_marks_are_gone(home, other, gates):
    gates(["one"])
    edit(home, "is red", "is blue"), edit(other, "is red", "is green")
    both_ways(home, other)
    with embed(home) as soul:
        assert [problem["code"] for problem in soul.ok("context", "wake")["problems"]] == ["sync_conflict"]
        (entry_id,) = live(soul)
        soul.ok("memory", "remember", text="Gate one is blue.", replaces=entry_id)
        assert not soul.ok("context", "wake").get("problems")


def test_an_entry_that_is_pasted_back_beside_its_tombstone_stays(home, other, gates):
    (gate,) = gates(["one"])
    lines = blocks.lines_of((home / "MEMORY.md").read_bytes(), gate)
    act(home, "forget", gate, "one")
    both_ways(home, other)
    put(home / "MEMORY.md", (home / "MEMORY.md").read_bytes() + lines + b"\n")
    both_ways(home, other)
    assert [entry.id for _, entry in stored(other)] == [gate]


def test_fields_without_a_value_outlast_two_changes_of_a_heading(home, other, gates):
    gates(["one"])
    edit(home, " tz=", " open tz="), edit(other, " tz=", " always=yes tz=")
    both_ways(home, other)
    assert [(entry.open, entry.always) for _, entry in stored(home)] == [(True, True)]


def test_done_and_a_changed_date_merge_field_by_field(home, other, gates):
    paint, oil, move = gates("abc")
    day = date(2030, 3, 14)
    with memory_of(home) as one, memory_of(other) as two:
        one.agenda.done([paint, move], "Two coats")
        one.agenda.set_due(oil, None)
        two.agenda.set_due(paint, day), two.agenda.set_until(oil, day), two.forgetting.move(move, SHOP)
        assert not both_ways(home, other)
        for memory in (one, two):
            painted, oiled, moved = (memory.get(key).hit for key in (paint, oil, move))
            assert (painted.due, painted.done_note, painted.is_open) == (day, "Two coats", False)
            assert (oiled.until, oiled.is_open) == (day, True) and (moved.project, moved.done_note) == (
                SHOP,
                "Two coats",
            )
            assert not memory.outside.problems()


@pytest.mark.parametrize("finisher_syncs_first", [True, False])
def test_a_to_do_that_one_machine_changes_while_the_other_replaces_it(home, other, finisher_syncs_first):
    day, later, last_week = date(2030, 3, 14), date(2030, 4, 1), datetime.now() - timedelta(7)
    with memory_of(home) as one, memory_of(other) as two:
        names = ("paint", "oil", "sand", "hang", "latch", "prime", "wash")
        paint, oil, sand, hang, latch, prime, wash = (one.remember(f"To {name}.", due=day).id for name in names)
        one.agenda.done(latch)
        both_ways(home, other)

        one.agenda.done([paint, oil, sand, hang, wash], "By hand")
        one.agenda.done(latch, reopen=True), one.agenda.set_due(prime, later)
        one.remember("Wash it again.", replaces=wash, open=True)
        two.remember("Paint it green.", replaces=two.remember("Paint it red.", replaces=paint).id)
        two.remember("Oil it in April.", replaces=oil, due=later)
        two.remember("Sand it in April.", last_week, replaces=sand, due=later)
        two.remember("It hangs well.", replaces=hang, open=False)
        two.remember("Fit a new latch.", replaces=latch), two.remember("Prime both sides.", replaces=prime)
        both_ways(*((home, other) if finisher_syncs_first else (other, home)))

        for memory in (one, two):
            assert {hit.text: (hit.is_open, hit.due, hit.done_note) for hit in memory.list().entries} == {
                "Paint it green.": (False, day, "By hand"),
                "Oil it in April.": (True, later, ""),
                "Sand it in April.": (False, later, "By hand"),
                "It hangs well.": (False, None, ""),
                "Fit a new latch.": (True, day, ""),
                "Prime both sides.": (True, later, ""),
                "Wash it again.": (True, None, ""),
            }


def test_a_to_do_that_was_done_on_both_machines_keeps_both_notes(home, other, gates):
    (paint,) = gates("a")
    with memory_of(home) as one, memory_of(other) as two:
        one.agenda.done(paint, "Two coats"), two.agenda.done(paint, "Paid in cash")
        both_ways(home, other)
        assert one.get(paint).hit.done_note == "Two coats / Paid in cash"


def test_a_word_erased_from_a_note_returns_neither_by_a_changed_note_nor_from_the_trash(home, other, gates):
    paint, oil = gates("ab")
    with memory_of(home) as one, memory_of(other) as two:
        one.agenda.done([paint, oil], "Luca helped.")
        both_ways(home, other)
        two.agenda.done(paint, "Luca helped twice.")
        sync(other)
        two.forget([oil])
        one.forgetting.erasing("Luca").carry_out()
        both_ways(home, other)
        assert holding(home, "luca") == holding(other, "luca") == []
        assert two.restore([oil]).entry.done_note == "[erased] helped."


def test_a_new_machine_is_told_of_earlier_erases_only_if_it_held_something(home, other, remote, gates):
    gates(["Luca"])
    soul_mcp("erase", "Luca", "--yes", "--home", home)
    sync(home)
    assert sync(home.with_name("empty"), "--remote", remote)["notes"] == []
    put(home.with_name("used") / "knowledge/people.md", "Luca is tall.")
    assert "Another machine" in sync(home.with_name("used"), "--remote", remote)["notes"][0]
