"""Browsing, searching and changing memories, over HTTP."""

import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from soul_mcp.store.entries import Entry

from support.harness import TOKEN, embed, put
from support.learning import record
from support.page import fill, import_overlapping_chats, opened, stored, write_entries

PROJECT = "ledger-abcdef"


def texts_in(folder):
    return [entry.text for entry in stored(folder)]


def test_add_correct_forget_and_their_undo(home):
    fill(home, "Backups run on Monday.")
    with opened(home) as site:
        added = site.post("memory", do="add", text="Đà Nẵng 🎉\nline two", tags="trip, sea side")
        assert (stored(home)[1].text, stored(home)[1].tags) == ("Đà Nẵng 🎉\nline two", ("trip", "sea side"))
        twice = site.post("memory", do="add", text="Đà Nẵng 🎉\nline two", tags="trip, sea side")
        assert len(twice.ids()) == 2 and not twice.forms("Undo")
        assert site.press(added, "Undo").ids() == ["e0"]

        corrected = site.post("entry?id=e0", do="correct", id="e0", text="Backups run on Friday.")
        old, new = stored(home)
        assert (new.replaces, new.when) == (("e0",), old.when)
        assert corrected.ids() == [new.id, "e0"]
        undone = site.press(corrected, "Undo")
        assert undone.ids() == ["e0"] and "counts again" in undone.notice

        assert "on Friday" in site.get("forgotten").words
        assert "<del>Backups run on Friday.</del>" in site.get("history").text
        assert "on Friday" not in site.post("forgotten", do="restore", id=new.id).words
        assert site.get("memory").ids() == [new.id]

        forgotten = site.post("memory", do="forget", id=new.id)
        assert (forgotten.ids(), forgotten.notice) == ([], "Forgotten, with 1 earlier version.")
        assert site.press(forgotten, "Undo").ids() == [new.id]

        assert "1 credential masked" in site.post("memory", do="add", text=f"The key is {TOKEN}").notice
        assert TOKEN not in (home / "MEMORY.md").read_text(encoding="utf-8")


def test_an_old_tab_is_led_to_the_newest_version(home):
    fill(home, "Backups run on Monday.")
    with opened(home) as site:
        [second] = site.post("memory", do="correct", id="e0", text="Backups run on Friday.").ids()
        [third] = site.post("memory", do="correct", id=second, text="Backups run on Sunday.").ids()
        for action in ("forget", "move", "always", "correct"):
            late = site.post("memory", do=action, id="e0", text="Backups run daily.", always="yes")
            assert (late.status, late.draft()) == (409, "Backups run daily.")
            assert site.get(late.link("See the newer one")).ids()[0] == third
            assert not {"e0", second, third} & set(late.words.replace(".", " ").split())
        assert site.get("memory").ids() == [third]


def test_messages_name_no_field_tool_or_id(home):
    put(home / "MEMORY.md", "- Likes tea\n- Dislikes fog\n")
    put(home / "knowledge/plan.md", "Ship the kayak.")
    with opened(home) as site:
        [listed] = site.get("memory").ids()
        assert not site.get("memory").forms("Forget")
        [note] = site.get("memory?q=kayak").ids()
        refusals = [
            site.post("memory", do="forget", id=listed),
            site.post("memory", do="correct", id=listed, text="Likes coffee"),
            site.post("memory", do="forget", id=note),
            site.post("memory", do="forget", id="0123456789ab"),
            site.post("memory", do="restore", id="0123456789ab"),
            site.post("memory", do="undo-batch", batch="0123456789ab"),
            site.post("memory", do="add", text=" "),
            site.post("memory", do="add", text="x", tags="x" * 200),
            site.post("memory", do="add", text="x", tags=",".join(map(str, range(40)))),
        ]
        for reply in refusals:
            message = reply.error
            assert reply.status >= 400 and message[0].isupper(), message
            assert not any(word in message for word in (listed, note, "0123456789ab", " tool", "`", "in tags")), message
    assert (home / "MEMORY.md").read_text(encoding="utf-8") == "- Likes tea\n- Dislikes fog\n"


def test_paging_and_search(home):
    fill(home, "The Postgres deployment failed.", "long " * 900 + "ending", *(f"build {n} passed" for n in range(60)))
    with opened(home) as site:
        for path, onward, wanted in (("memory", "Older", range(62)), ("memory?q=build", "More matches", range(2, 62))):
            seen = []
            while path:
                reply = site.get(path)
                assert len(reply.ids()) <= 25
                seen, path = seen + reply.ids(), reply.link(onward)
            assert sorted(seen) == sorted(f"e{n}" for n in wanted)
        assert "<mark>failed</mark>" in site.get("memory?q=what+fails").text
        for typed in ("postg", "deploym"):
            assert site.get(f"memory?q={typed}").ids() == ["e0"]
        assert "Nothing matches" in site.get("memory?q=zebra").words

        # An excerpt is corrected only where the whole text is, and its link opens that form.
        last = site.get("memory?page=3")
        assert "e1" in last.ids() and 'id="text-e1"' not in last.text
        whole = site.get(last.link("Correct")).text
        assert "long " * 900 + "ending</textarea>" in whole and '<details class="correct" open>' in whole


def test_a_cap_is_not_shown_as_a_count(home):
    fill(home, *(f"build {n} passed" for n in range(120)))
    with opened(home) as site:
        assert "The best 100 matches" in site.get("memory?q=build").words


def test_any_day_is_one_step_away_and_pages_go_both_ways(home):
    first = datetime(2024, 1, 1, 12)
    days = [first + timedelta(days=n) for n in range(366)]
    write_entries(home / "MEMORY.md", *(Entry(f"d{day:%m%d}", f"Noted on {day:%B} {day.day}", day) for day in days))
    with opened(home) as site:
        timeline = site.get("memory")
        february = site.get(timeline.link("Feb", exactly=True))
        assert february.ids()[0] == "d0229"
        assert site.get(february.link("Older")).ids()[0] == "d0204"
        assert site.get(february.link("Newer")).ids()[-1] == "d0301"
        assert site.get("memory?on=2024-12-28&page=0").ids() == ["d1231", "d1230", "d1229"]
        assert site.get("memory?on=2020-01-01").ids()[-1] == "d0101"

        bar = site.get(timeline.link("memories"))
        assert "d0101" in bar.ids() + site.get(bar.link("Older") or bar.url).ids()
        hit = site.get("memory?q=July+14")
        assert site.get(hit.link("14 Jul 2024")).ids()[0] == "d0714"

        # Forgetting leaves the person where they were, and breaks no address.
        assert site.post("entry?id=d0714", do="forget", id="d0714").ids()[0] == "d0713"
        older = february.link("Older")
        site.post("memory", do="forget", id=february.ids())
        assert site.get(older).ids()


def test_memories_dated_in_the_future_are_a_list_of_their_own(home):
    now = datetime.now()
    write_entries(home / "MEMORY.md", Entry("now", "Rents.", now), Entry("then", "Owns.", now + timedelta(days=400)))
    with opened(home) as site:
        timeline = site.get("memory")
        assert timeline.ids() == ["now"]
        assert site.get(timeline.link("1 memory is dated in the future")).ids() == ["then"]


def test_filters_narrow_the_timeline_and_the_search(home):
    now = datetime.now()
    write_entries(
        home / "MEMORY.md",
        Entry("a", "Deploys need a review.", now, ("ops",), via="codex"),
        Entry("b", "Deploys go out on Tuesday.", now, via="claude-code"),
        Entry("c", "Deploys are dull.", now, batch="b1", source="gone", quote="so dull"),
    )
    [turn] = record(home, "When do deploys go out?")
    with opened(home) as site:
        assert site.get("memory").ids() == ["c", "b", "a"]
        for narrowed, wanted in (
            ("tag=ops", "a"),
            ("host=codex", "a"),
            ("source=learned", "c"),
            ("source=record", turn),
        ):
            assert site.get(f"memory?{narrowed}").ids() == [wanted]
            assert site.get(f"memory?q=deploys&{narrowed}").ids() == [wanted]
        assert site.get(site.get("memory").link("ops")).ids() == ["a"]
        assert "Nothing under these filters" in site.get("memory?tag=none").words


def test_projects_are_apart_and_also_seen_together(home, tmp_path):
    (checkout := tmp_path / "my app").mkdir()
    put(home / "projects/a b#c-abcdef/MEMORY.md", "## 2024-01-01 10:00\nelsewhere\n")
    put(home / "projects/a b#c-abcdef/system/pad_append.json", '["src/api.py"]')
    with opened(home, project=str(checkout)) as site:
        assert site.post("memory", do="add", text="only here").notice == "Remembered for my-app."
        page = site.post("memory", do="add", text="for all", shared="on")
        assert page.notice == "Remembered for every project." and texts_in(home) == ["for all"]
        assert "only here" in page.words and "elsewhere" not in page.words
        other = page.link("a b#c").removesuffix("memory")
        there = site.get(other + "memory").words
        assert "elsewhere" in there and "for all" in there and "only here" not in there
        assert "outside the project" in site.get(other + "context").words
        site.post("memory", do="forget", id=site.post("memory", do="add", text="a slip").ids()[0])
        assert "a slip" in site.get("history").words
        assert "a slip" not in site.get(other + "history").words
    with opened(home) as site:
        assert all(text in site.get("memory").words for text in ("only here", "for all", "elsewhere", "my-app"))
        assert "a slip" in site.get("history").words and "a slip" in site.get("forgotten").words
        assert len(site.get("../shared/memory").ids()) == 1
        assert site.post("memory", do="add", text="sent", to="a b#c-abcdef").notice == "Remembered for a b#c."


def test_many_are_forgotten_or_moved_in_one_step(home):
    fill(home, "one", "two", "three")
    write_entries(home / "projects" / PROJECT / "MEMORY.md", Entry("p", "four", datetime.now()))
    with opened(home) as site:
        forgotten = site.post("memory", do="forget", id=["e0", "e2", "p"])
        assert (forgotten.ids(), forgotten.notice) == (["e1"], "3 memories forgotten.")
        assert len(site.get("history").forms("Restore")) == 1
        assert site.press(forgotten, "Undo").ids() == ["p", "e2", "e1", "e0"]

        moved = site.post("memory", do="move", id=["e0", "e1", "p"], to=PROJECT)
        assert moved.notice == "2 memories now kept for ledger."
        assert (texts_in(home), sorted(texts_in(home / "projects" / PROJECT))) == (["three"], ["four", "one", "two"])
        site.press(moved, "Undo")
        assert (texts_in(home), texts_in(home / "projects" / PROJECT)) == (["one", "two", "three"], ["four"])

        assert site.post("memory", do="forget", id=["e0", "missing"]).status == 404
        assert len(stored(home)) == 3


def test_forgotten_has_dates_and_a_search(home):
    write_entries(
        home / "MEMORY.md", *(Entry(word, f"A {word}.", datetime(2024, 3, 5, 9)) for word in ("kayak", "tent"))
    )
    with opened(home) as site:
        site.post("memory", do="forget", id=["kayak", "tent"])
        found = site.get("forgotten?q=KAYAK")
        assert "5 Mar 2024, 09:00" in found.words and "Forgotten: Today" in found.words and "tent" not in found.words
        site.press(found, "Restore")
        assert texts_in(home) == ["A kayak."]


def test_a_conversation_is_read_in_order_and_alone(home, tmp_path):
    import_overlapping_chats(home, tmp_path, turns=80)
    with opened(home) as site:
        [hit] = site.get("memory?q=Bread+40").ids()[:1]
        middle = site.get(f"entry?id={hit}")
        assert middle.turn_numbers("Bread") == list(range(10, 71)) and "Boats" not in middle.words
        assert f'chosen" id="m-{hit}"' in middle.text
        assert site.get(middle.link("Earlier in")).turn_numbers("Bread") == list(range(40))
        end = site.get(middle.link("Later in"))
        assert end.turn_numbers("Bread") == list(range(41, 80)) and not end.link("Later in")

        corrected = site.post(middle.url, do="correct", id=hit, text="User: Bread 40, but rye.")
        assert corrected.turn_numbers("Bread") == list(range(10, 71)) and "but rye" in corrected.words
        after = site.post(corrected.url, do="forget", id=corrected.ids()[30])
        assert 40 not in after.turn_numbers("Bread") and 41 in after.turn_numbers("Bread")

        row = site.get("memory")
        assert row.link("About Bread") and "imports/" not in row.words


def test_recent_conversations(home):
    record(home, "How do I rotate the logs?", "Assistant: With logrotate.", conversation="first", days_ago=2)
    record(home, "Plan the trip.", conversation="second", host="codex")
    with opened(home) as site:
        listed = site.get("conversations")
        assert listed.words.index("Plan the trip.") < listed.words.index("rotate the logs")
        read = site.get(listed.link("rotate the logs"))
        assert "You How do I rotate the logs?" in read.words and "With logrotate." in read.words
        assert "trip" not in read.words
        assert len(site.press(read, "Forget").ids()) == 1


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="this system cannot change a running process's zone")
def test_times_are_in_the_readers_zone(home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "WEST+11")
        time.tzset()
        try:
            now = datetime.now(UTC).replace(second=0, microsecond=0)
            far_east = now.astimezone(timezone(timedelta(hours=14)))
            write_entries(home / "MEMORY.md", Entry("east", "Written far east.", far_east))
            with opened(home) as site:
                page = site.get("memory")
            assert f"Today {now.astimezone():%A} Written far east. {now.astimezone():%H:%M}" in page.words
            assert "Today: 1 memory" in page.text
        finally:
            patch.undo()
            time.tzset()


def test_erase_shows_every_copy_and_then_leaves_none(home):
    record(home, "My locker code is marmot-4471.")
    with embed(home) as soul:
        soul.ok("memory", "remember", text="The locker code is marmot-4471.")
        soul.ok("files", "write", path="knowledge/gym.md", text="Opens at six.\nCode: marmot-4471\n")

    def holders():
        return [path for path in home.rglob("*") if path.is_file() and b"marmot-4471" in path.read_bytes()]

    with opened(home) as site:
        preview = site.post("erase", do="find-copies", text="marmot-4471")
        assert all(place in preview.words for place in ("MEMORY.md", "knowledge/gym.md", "My locker code"))
        assert "marmot" not in preview.url and holders()

        put(home / "knowledge/new.md", "Also marmot-4471\n")
        assert "1 copy stayed" in site.press(preview, "Erase for good").notice
        assert holders() == [home / "knowledge/new.md"]

        again = site.post("erase", do="find-copies", text="marmot-4471")
        assert "erased for good" in site.press(again, "Erase for good").notice
        assert not holders()
        assert "Opens at six." in (home / "knowledge/gym.md").read_text(encoding="utf-8")
