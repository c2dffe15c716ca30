"""Earlier versions of files, and homes that earlier releases wrote."""

import json
import shutil
import time
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soul_mcp.store import blocks, history
from soul_mcp.store.author import Author, acting_as

from support.harness import ROOT, embed, git, put, put_all, texts
from support.keeping import holding, live, purged

PIECES = st.lists(st.sampled_from([b"A line that is long enough.\n", b"\xff", b".", b"\r\n", b"x" * 300, b"word"]))


@given(PIECES, PIECES)
def test_a_delta_gives_back_any_bytes(base, wanted):
    base, wanted = b"".join(base), b"".join(wanted)
    assert history.apply_delta(base, history.make_delta(base, wanted)) == wanted


def test_history_grows_with_the_changes(shared, home):
    entry = "## 2024-05-01 12:00 <!-- id=e{0} tz=+00:00 -->\nFact {0} is old. {1}\n<!-- end e{0} -->\n\n"
    file = put(home / "MEMORY.md", "".join(entry.format(number, "Filler. " * 40) for number in range(500)))
    held = []
    for number in range(30):
        held.append(file.read_bytes())
        shared.notes.replace("MEMORY.md", f"Fact {number * 16} is old", f"Fact {number * 16} is new")
    assert sum(kept.stat().st_size for kept in home.glob(".history/**/*") if kept.is_file()) < 1.3 * len(held[0])
    assert [saved.read() for saved in shared.notes.history("MEMORY.md")] == held[::-1]


def test_old_versions_are_dropped_but_the_newest_stay(shared, monkeypatch):
    shared.notes.write("a.md", "<0>")
    for number in range(30):
        shared.notes.replace("a.md", f"<{number}>", f"<{number + 1}>")
    assert len(shared.notes.history("a.md")) == 30
    later = time.time_ns() + (history.KEEP_DAYS + 1) * 24 * 3600 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    shared.notes.replace("a.md", "<30>", "<31>")
    kept = [saved.read().decode() for saved in shared.notes.history("a.md")]
    assert kept == [f"<{30 - age}>" for age in range(history.KEEP_NEWEST)]


def test_each_change_is_listed_with_its_author(shared, home):
    with acting_as(Author("a-host")):
        first = shared.notes.write("a.md", "first").version
        shared.notes.delete("a.md")
    with acting_as(Author("page")):
        shared.notes.restore("a.md", first)
    put(home / "a.md", "mine")
    changes = [(row.via, row.by_hand, row.missing, row.read_next()) for row in shared.home.writer.history.changes()]
    assert changes == [
        ("", True, False, b"mine"),
        ("page", False, True, b"first"),
        ("a-host", False, False, None),
        ("a-host", False, True, b"first"),
    ]


def test_a_home_of_the_first_release_opens_whole(shared, home, tmp_path):
    """The data file maps each path to its text, as release 0.1.0 left it. Then one entry was retyped by hand."""
    put_all(home, json.loads((ROOT / "tests" / "data" / "home-0.1.0.json").read_bytes()))
    escaped = " Minutes\n## 2020-01-01 10:00\nA heading &#1; inside,\r\nand a space at the end "
    assert live(shared) == [
        "User: When is a quince pruned?",
        "Assistant: A quince is pruned in late winter.",
        "---\ndate: 2025-04-02\n---\nThe compost is turned every second week.",
        "I am allergic to walnuts.",
        "The shed key lies under the blue pot.",
        escaped,
        "Larks nest behind the barn.",
        "Written by hand\nThe rain barrel leaks.",
    ]
    forgotten = {gone.text: gone.id for gone in shared.memory.forgetting.forgotten()}
    assert set(forgotten) == {
        "The gate code is heron.",
        "The planner's port is 8123.",
        "The pond was drained in March.",
    }

    with embed(home) as soul:
        wake = soul.ok("context", "wake")
        assert not wake.get("problems") and "lime the brassica bed" in wake["last_molt"]["summary"]
        assert all(text in json.dumps(wake) for text in ("kitchen garden", "spring beds", "Bed two: peas"))
        assert texts(soul, "planner", project="garden") == ["The planner stores plots in SQLite."]
        assert texts(soul, "walnuts", tags=["tree nuts"]) == ["I am allergic to walnuts."]
        assert "120" in json.dumps(soul.ok("soul", "settings"))

        soul.ok("memory", "restore", id=forgotten["The planner's port is 8123."])
        soul.ok("memory", "restore", id=forgotten["The pond was drained in March."])
        assert len(texts(soul, "port pond", project="*")) == 2
        for path, oldest in (
            ("knowledge/beds.md", b"Bed one: leeks.\n"),
            ("knowledge/old.md", b"Marrows failed twice.\n"),
        ):
            soul.ok(
                "files", "restore", path=path, version=soul.ok("files", "history", path=path)["versions"][-1]["version"]
            )
            assert (home / path).read_bytes() == oldest
    beds = [saved.read().decode().split()[-1] for saved in shared.notes.history("knowledge/beds.md")]
    assert beds == ["peas.", "beans.", "leeks."]
    assert purged(shared.memory) == 1 and not holding(tmp_path, "heron")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_home_of_the_second_release_opens_whole(shared, home):
    """Release 0.2.0 wrote these files, under git. The day of that becomes yesterday, since recorded turns expire."""
    written = (ROOT / "tests" / "data" / "home-0.2.0.json").read_text("utf-8")
    files = json.loads(written.replace("2027-01-02", str(date.today() - timedelta(1))))
    put_all(home, {path: text.encode(errors="surrogateescape") for path, text in files.items()})
    git(home, "init"), git(home, "add", "."), git(home, "commit", "-m", "As it was")
    with embed(home) as soul:
        wake = soul.ok("context", "wake")
        assert not wake["problems"] and "spring beds" in wake["context"] and "walnuts" in json.dumps(wake["profile"])
        assert texts(soul, "walnuts", tags=["tree nuts"]) == ["I am allergic to walnuts."]
        assert texts(soul, "shed key") == ["The shed key lies under the blue pot."]
        assert texts(soul, "sowing") == ["Sowing order:\nbeans\npeas\nleeks\nkale\nsquash"]
        assert texts(soul, "planner", project="garden") == ["The planner stores plots in SQLite."]
        assert "Assistant: A quince is pruned in late winter." in texts(soul, "quince")
        assert texts(soul, "brassica") and not texts(soul, "zyxdana ladder heron")
        learned = soul.ok("memory", "get", id="6130479809c4")
        assert (learned["text"], learned["quote"]) == ("Keeps three hives of bees.", "I keep three hives of bees")
        assert soul.ok("memory", "get", id=learned["source"])["text"].endswith("behind the barn.")
        assert [saved.read().decode().split()[-1] for saved in shared.notes.history("knowledge/beds.md")] == [
            "beans.",
            "onions.",
        ]
        assert shared.memory.forgetting.was_forgotten("Zyxdana lends us her ladder.")
        assert not git(home, "status", "--porcelain")

        forgotten = {gone.text: gone.id for gone in shared.memory.forgetting.forgotten()}
        assert set(forgotten) == {"The gate code is heron.", "The planner's port is 8123."}
        soul.ok("memory", "restore", id=list(forgotten.values()))
        assert len(texts(soul, "gate port", project="*")) == 2
        soul.ok("files", "replace", path="knowledge/beds.md", old="peas", new="kale")
        assert shared.notes.history("knowledge/beds.md")[-1].read().endswith(b"onions.\n")

        put(home / "MEMORY.md", blocks.take((home / "MEMORY.md").read_bytes(), "1ff6176920b0").data)
        assert soul.ok("memory", "restore", id="entries_removed")["text"] == "The pond was drained in March."
