"""Browsing, searching and changing memories, over HTTP."""

import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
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
        assert not forgotten.ids() and forgotten.notice == "Forgotten: “Backups run on Friday”, with 1 earlier version."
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
            site.post("memory", do="always", id="0123456789ab", always="no"),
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


def test_every_match_is_counted(home):
    fill(home, *(f"build {n} passed" for n in range(120)))
    with opened(home) as site:
        assert "120 matches" in site.get("memory?q=build").words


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
        assert "Nothing here is dated 2025-03-01" in site.get("memory?on=2025-03-01").words
        assert "Nothing here is dated" not in february.words + bar.words
        hit = site.get("memory?q=July+14")
        assert site.get(hit.link("14 Jul 2024")).ids()[0] == "d0714"

        # Forgetting leaves the person where they were, and breaks no address.
        assert site.post("entry?id=d0714", do="forget", id="d0714").ids()[0] == "d0713"
        older = february.link("Older")
        site.post("memory", do="forget", id=february.ids())
        assert site.get(older).ids()


def test_memories_dated_in_the_future_are_on_the_agenda(home):
    now = datetime.now()
    write_entries(home / "MEMORY.md", Entry("now", "Rents.", now), Entry("then", "Owns.", now + timedelta(days=400)))
    with opened(home) as site:
        assert site.get("memory").ids() == ["now"]
        assert "Owns." in site.get("memory?at=then").row("then")


def test_filters_narrow_the_timeline_and_the_search(home):
    now = datetime.now()
    write_entries(
        home / "MEMORY.md",
        Entry("a", "Deploys need a review.", now, ("ops",), via="codex"),
        Entry("b", "Deploys go out on Tuesday.", now, via="claude-code"),
        Entry("c", "Deploys are dull.", now, batch="b1", source="gone", quote="so dull"),
    )
    [turn] = record(home, "When do deploys go out?", days_ago=1, host="gemini")
    with opened(home) as site:
        assert site.get("memory").ids() == ["c", "b", "a"]
        for narrowed, wanted in (
            ("tag=ops", "a"),
            ("host=codex", "a"),
            ("source=learned", "c"),
            ("source=record", turn),
            ("host=gemini", turn),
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
        assert site.post("memory", do="add", text="only here").notice == "Remembered for my-app: “only here”."
        page = site.post("memory", do="add", text="for all", shared="on")
        assert page.notice == "Remembered for every project: “for all”." and texts_in(home) == ["for all"]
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
        assert site.post("memory", do="add", text="sent", to="a b#c-abcdef").notice.startswith("Remembered for a b#c:")


def test_many_are_forgotten_or_moved_in_one_step(home):
    fill(home, "one", "two", "three")
    write_entries(home / "projects" / PROJECT / "MEMORY.md", Entry("p", "four", datetime.now()))
    with opened(home) as site:
        forgotten = site.post("memory", do="forget", id=["e0", "e2", "p"])
        assert (forgotten.ids(), forgotten.notice) == (["e1"], "Forgotten: “one”, “three”, “four”.")
        assert len(site.get("history").forms("Restore")) == 1
        assert site.press(forgotten, "Undo").ids() == ["p", "e2", "e1", "e0"]

        moved = site.post("memory", do="move", id=["e0", "e1", "p"], to=PROJECT)
        assert moved.notice == "Now kept for ledger: “one”, “two”."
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

        corrected = site.post(middle.url, do="correct", id=hit, text="Bread 40, but rye.")
        assert "Imported from chatgpt" in corrected.words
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
        assert "1 row stayed" in site.press(preview, "Erase “marmot-4471” from the ticked rows").notice
        assert holders() == [home / "knowledge/new.md"]

        again = site.post("erase", do="find-copies", text="marmot-4471")
        assert "erased for good" in site.press(again, "Erase “marmot-4471” from the ticked rows").notice
        assert not holders()
        assert "Opens at six." in (home / "knowledge/gym.md").read_text(encoding="utf-8")


def test_a_date_leads_to_its_entry_or_says_why_not(home):
    noon = datetime(2024, 3, 5, 12)
    crowd = [Entry(f"e{n}", f"Step {n}.", noon + timedelta(minutes=n)) for n in range(80)]
    write_entries(home / "MEMORY.md", *crowd, Entry("new", "Step two.", datetime.now(), replaces=("e2",)))
    [turn] = record(home, "Plan the trip.", days_ago=3)
    with opened(home) as site:
        for wanted in ("e0", "e40", "e79", turn):
            page = site.get(f"memory?at={wanted}")
            assert "/memory?" in page.url and wanted in page.ids()
        assert "This is out of date" in site.get("memory?at=e2").words


def test_a_search_with_a_poor_match_leads_on(home, tmp_path):
    (checkout := tmp_path / "ledger").mkdir()
    fill(home, "The staging of the school play is next week.")
    with opened(home, project=str(checkout)) as site:
        page = site.get("memory?q=staging+database+Postgres+version+upgrade+replica&source=memory")
    assert page.ids() == ["e0"]
    assert page.link("drop the filters") and page.link("search all projects") and "forgotten?q=" in page.text


def test_a_fact_shows_its_earlier_versions_and_is_forgotten_and_restored_with_them(home):
    doses = [
        Entry(f"d{n}", f"Takes {n}0 mg of lisinopril.", datetime(2024, n, 1), replaces=(f"d{n - 1}",) * (n > 1))
        for n in (1, 2, 3)
    ]
    write_entries(home / "MEMORY.md", *doses, Entry("tent", "Owns a tent.", datetime(2024, 5, 1)))
    with opened(home) as site:
        assert "Earlier, 1 Feb 2024: Takes 20 mg" in site.get("memory?q=lisinopril").row("d3")
        assert site.get(site.get("memory").link("Versions")).ids() == ["d3", "d2", "d1"]
        site.post("memory", do="forget", id=["d3", "tent"])
        forgotten = site.get("forgotten")
        assert sorted(form["id"] for form in forgotten.forms("Restore")) == [["d3"], ["tent"]]
        assert "It replaced Takes 10 mg" in forgotten.words
        assert [form["id"] for form in site.get("forgotten?q=10+mg").forms("Restore")] == [["d3"]]
        restored = site.post("forgotten", do="restore", id=["d3", "tent"])
        assert "30 mg" in restored.notice and "20 mg" not in restored.notice
        assert site.get("memory").ids() == ["tent", "d3"]


def test_a_purge_takes_only_the_ticked_rows(home):
    fill(home, "A kayak.", "A tent.")
    with opened(home) as site:
        site.post("memory", do="forget", id=["e0", "e1"])
        listed = site.get(site.get("forgotten").link("purge them"))
        [form] = listed.forms("Purge the ticked rows")
        assert listed.words.index("A kayak.") < listed.words.index("A tent.")
        assert site.post(listed.url, do="erase").status == 400
        after = site.post(listed.url, do="erase", key=form["key"][0])
        assert "A tent." in after.words and "kayak" not in after.words


def test_kept_conversations_are_paged_paused_and_moved_whole(home):
    put(home / "projects" / PROJECT / "MEMORY.md", "")
    start = datetime.now() - timedelta(days=100)
    with App(Config.load(str(home))) as app:

        def say(chat, text, minutes):
            return app.services.memory.record.add(chat, "User", text, start + timedelta(minutes=minutes), for_good=True)

        first = say("long", "The long one begins.", 0)
        for n in range(30):
            say(f"chat{n}", f"Short {n}.", n + 1)
        say("long", "The long one ends.", 50)
        with opened(home) as site:
            newest = site.get("conversations")
            older = site.get(newest.link("Older"))
            assert "The long one begins. 2 turns" in newest.words and "Kept for good" in newest.words
            assert "long one" not in older.words and (newest.words + older.words).count("Short ") == 30
            assert not site.get("memory").ids()

            site.post("memory", do="move", id=first, to=PROJECT)
            assert "long one" not in site.get("../shared/conversations").words
            assert "The long one begins. 2 turns" in site.get(f"../{PROJECT}/conversations").words

            paused = site.press(newest, "Pause everywhere")
            assert say("new", "Not for keeping.", 60) is None and "not being kept" in site.get("about").words
            site.press(paused, "Resume")
            assert say("newer", "For keeping.", 61)


def test_checkouts_of_one_name_are_told_apart(home, tmp_path):
    for place in ("work", "hobby"):
        (checkout := tmp_path / place / "api").mkdir(parents=True)
        put(checkout / ".git/description", place)
        if place == "work":
            put(checkout / ".git/config", '[remote "origin"]\n url = git@example.org:acme/api.git\n')
        with embed(home, project=str(checkout)) as soul:
            soul.ok("memory", "remember", text=f"The {place} one.")
    with opened(home) as site:
        page = site.get("memory")
    assert page.link("acme/api") and page.link("hobby/api")


def test_a_search_says_when_the_home_is_still_being_indexed(home, monkeypatch):
    fill(home, *(f"build {n} passed" for n in range(60)))
    with monkeypatch.context() as hurried:
        # With no time for it, the terms of the entries cannot be listed.
        hurried.setattr("soul_mcp.search.service._WAIT_SECONDS", -1)
        hurried.setattr("soul_mcp.search.upkeep._SHORT_STEP_SECONDS", -1)
        with opened(home) as site:
            early = site.get("memory?q=build")
            hurried.undo()
            later = site.get(early.link("Search again"))
    assert "still being indexed" in early.words and not early.ids()
    assert "still being indexed" not in later.words and len(later.ids()) == 25
