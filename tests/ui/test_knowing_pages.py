"""Today, About you and Learned, over HTTP."""

from dataclasses import replace
from datetime import date, datetime, timedelta

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.store.entries import Entry

from support.harness import embed, put
from support.learning import facts, keep_everything, learn_command, record
from support.page import fill, opened, stored, write_entries


def profile_at_wake(home, **flags):
    with embed(home, **flags) as soul:
        return [entry["id"] for entry in soul.ok("context", "wake").get("profile", ())]


def test_about_you_comes_first_and_has_what_wake_gives(home):
    fill(home, "The build took nine minutes.")
    with opened(home) as site:
        put_in = site.press(site.get("about"), "Put in")
        assert put_in.ids("profile") == profile_at_wake(home) == ["e0"]
        assert "of 4,000 characters" in put_in.words
        assert site.get(site.link).url.endswith("/about")

        taken_out = site.press(put_in, "Take out")
        assert taken_out.ids("profile") == profile_at_wake(home) == []
        assert site.press(taken_out, "Undo").ids("profile") == ["e0"]


def test_a_projects_entry_is_shared_with_one_click(home, tmp_path):
    (checkout := tmp_path / "ledger").mkdir()
    with opened(home, project=str(checkout)) as site:
        added = site.post("about", do="add", text="I read on a small screen.", always="yes")
        assert profile_at_wake(home) == []
        assert not site.press(added, "Share").forms("Share")
    assert profile_at_wake(home) == added.ids("profile") == [stored(home)[0].id]


def test_what_does_not_fit_is_set_apart(home):
    made = [
        Entry(f"e{n}", " ".join(f"w{n}x{word}" for word in range(60)), datetime.now(), always=True) for n in range(20)
    ]
    write_entries(home / "MEMORY.md", *made)
    with opened(home) as site:
        about = site.get("about")
        assert "no room for all" in site.get("context").words
    assert about.ids("profile") == profile_at_wake(home)
    assert about.ids("cut") and len({*about.ids("profile"), *about.ids("cut")}) == 20


def test_learned_facts_show_their_evidence_and_can_be_undone(home):
    write_entries(home / "MEMORY.md", Entry("old", "Lives in Porto.", datetime.now() - timedelta(days=90)))
    moved, allergy = record(home, "I have moved from Porto to Lisbon.", "I am allergic to peanuts, so skip those.")
    with opened(home) as site, embed(home) as soul:
        assert "2 turns of conversation" in site.get("learned").words
        changes = [
            {"text": "Lives in Lisbon.", "source": moved, "quote": "moved from Porto to Lisbon", "replaces": ["old"]},
            {"text": "Is allergic to peanuts.", "source": allergy, "quote": "I am allergic to peanuts"},
        ]
        soul.ok("learn", "apply", batch=soul.ok("learn", "review")["batch"], changes=changes)
        page = site.get("learned")
        assert all(shown in page.words for shown in ("moved from Porto to Lisbon", "Replaces Lives in Porto."))
        assert "turns of conversation" not in page.words
        assert moved in site.get(page.link("You, Today")).ids()

        one = site.press(page, "Undo")
        assert facts(home) == ["Is allergic to peanuts.", "Lives in Porto."]
        assert one.notice == "Taken back: “Lives in Lisbon”. “Lives in Porto” counts again."
        site.press(one, "Undo")
        assert facts(home) == ["Is allergic to peanuts.", "Lives in Lisbon."]

        assert "Nothing learned yet" in site.press(page, "Undo all").words
        assert facts(home) == ["Lives in Porto."]
        assert site.press(page, "Undo all").notice == "Nothing was undone."


def test_what_was_spent_is_shown(home, endpoint):
    record(home, "I keep bees on the roof.")
    endpoint.default = keep_everything
    assert learn_command(home, "--yes", env=endpoint.env()).exit_code == 0
    with opened(home) as site:
        assert "1 call: 11 tokens in, 7 tokens out" in site.get("learned").words


def test_a_contradiction_is_settled_with_a_click(home):
    fill(home, "The staging database runs Postgres 15.", "Tea is best green.", "The staging database runs Postgres 16.")
    with opened(home) as site:
        settled = site.press(site.get("learned"), "Keep only this")
        assert facts(home) == ["Tea is best green.", "The staging database runs Postgres 16."]
        assert not settled.forms("Keep only this")

        undone = site.press(settled, "Undo")
        assert len(undone.forms("Keep only this")) == 2
        both = site.press(undone, "Both are right")
        assert not both.forms("Keep only this") and len(facts(home)) == 3
        assert site.press(both, "Undo").forms("Keep only this")


def test_a_later_memory_is_shown_under_the_hit_that_it_updates(home):
    write_entries(
        home / "MEMORY.md",
        Entry("old", "Our staging database runs on Postgres 15.", datetime.now() - timedelta(days=90)),
        Entry("new", "We moved the staging database to MariaDB.", datetime.now()),
    )
    with opened(home) as site:
        assert "Later, Today: We moved the staging database" in site.get("memory?q=staging+database+Postgres").words


def test_weak_hits_are_set_apart(home):
    fill(home, "The staging database runs Postgres 16.", "The staging of the school play is next week.")
    with opened(home) as site, embed(home) as soul:
        question = "which Postgres version does the staging database run"
        hits = soul.ok("memory", "recall", query=question)["hits"]
        assert [hit.get("weak", False) for hit in hits] == [False, True]
        likely, unlikely = site.get(f"memory?q={question}").words.split("Less likely to be what you mean")
    assert "1 match," in likely and "Postgres 16" in likely and "school play" in unlikely


def wake_of(home, **flags):
    with embed(home, **flags) as soul:
        return soul.ok("context", "wake")


def test_every_fact_can_be_seen_and_found_with_its_reason(home):
    now = datetime.now()
    rules = [Entry(f"r{n}", f"Rule {n}: " + f"keep{n} " * 12, now, always=True) for n in range(110)]
    plain = [Entry(f"p{n}", f"Build {n} took nine minutes.", now) for n in range(40)]
    write_entries(home / "MEMORY.md", *rules, *plain)
    with App(Config.load(str(home))) as app:
        app.services.memory.catch_up()
    with opened(home) as site:
        page = site.get("about")
        assert page.ids("profile") == profile_at_wake(home)
        seen = page.ids()
        while link := page.link("More →"):
            page = site.get(link)
            seen += page.ids()
        assert sorted(seen) == sorted(entry.id for entry in (*rules, *plain))
        assert "Does not load. There is no room for it." in site.get("about?q=keep3").row("r3")
        assert "does not seem to matter" in site.get("about?q=Build+7").row("p7")

        before = profile_at_wake(home)
        put_in = site.post("about", do="always", id=["p1", "p2", "p3"], always="yes")
        after = profile_at_wake(home)
        assert put_in.ids("profile") == after
        assert ("Loads in every conversation" in put_in.notice) == bool({"p1", "p2", "p3"} & set(after))
        assert all(f"Rule {key[1:]}:" in put_in.notice for key in set(before) - set(after))
        site.press(put_in, "Undo")

        added = site.post("about", do="add", text="Answer in French. " * 30, always="yes")
        pushed_out = set(before) - set(profile_at_wake(home))
        assert pushed_out and all(f"Rule {key[1:]}:" in added.notice for key in pushed_out)
        too_long = site.post("about", do="add", text="Use long words. " * 400, always="yes")
        assert "Does not load. There is no room" in too_long.notice


def test_a_line_or_a_repeated_fact_that_is_taken_out_stays_out(home):
    twice = [Entry(f"t{n}", "I am vegetarian.", datetime.now() - timedelta(days=n), always=True) for n in (1, 2)]
    write_entries(home / "MEMORY.md", *twice)
    listed = b"# Me\n\n- I am allergic to peanuts.\n- Always answer in British English.\n\n"
    put(home / "MEMORY.md", listed + (home / "MEMORY.md").read_bytes())
    with opened(home) as site:
        [line] = site.get("about?q=British").ids()
        taken_out = site.post("about", do="always", id=[line, "t1"], always="no")
        given = str(wake_of(home))
        assert "peanuts" in given and "British" not in given and "vegetarian" not in given
        assert "It was taken out" in taken_out.row(line)
        site.press(taken_out, "Undo")
    assert all(words in str(wake_of(home)["profile"]) for words in ("peanuts", "British", "vegetarian"))
    assert [entry.always for entry in stored(home)[1:]] == [True, True]


def test_each_row_says_where_it_loads(home, tmp_path):
    checkouts = {name: str(put(tmp_path / name / "README.md", "").parent) for name in ("ledger", "garden")}
    with embed(home, project=checkouts["garden"]) as soul:
        rule = soul.ok("memory", "remember", text="Always indent with tabs.", always=True, shared=False)["id"]
    with embed(home, project=checkouts["ledger"]) as soul:
        allergy = soul.ok("memory", "remember", text="I am allergic to peanuts.", shared=False)["id"]
    with opened(home) as site:
        page = site.get("about")
        assert "Loads only outside any project, in ledger." in page.row(allergy)
        assert "Loads only in garden." in page.row(rule) and rule in site.get("about?q=tabs").ids()
        assert (profile_at_wake(home), profile_at_wake(home, project=checkouts["garden"])) == ([allergy], [rule])
        assert "Loads in every conversation" in site.post("about", do="move", id=allergy, to="shared").row(allergy)


def test_keeping_one_changes_nothing_about_it(home, tmp_path):
    (checkout := tmp_path / "ledger").mkdir()
    write_entries(home / "MEMORY.md", Entry("shared", "Indent with spaces.", datetime.now(), always=True))
    with embed(home, project=str(checkout)) as soul, opened(home, project=str(checkout)) as site:
        own = soul.ok("memory", "remember", text="Indent with tabs.", always=True, shared=False, when="2024-03-05")
        [folder] = (home / "projects").iterdir()
        [before] = stored(folder)
        kept = site.post("learned", do="keep-one", keep=own["id"], id=[own["id"], "shared"])
        assert kept.notice == "Only “Indent with tabs” counts now in ledger."
        assert stored(folder) == [replace(before, replaces=("shared",))]
        assert (profile_at_wake(home), profile_at_wake(home, project=str(checkout))) == (["shared"], [own["id"]])
        site.press(kept, "Undo")
        assert stored(folder) == [before]


def test_undo_all_takes_back_what_is_shown_and_says_what_it_could_not(home):
    def learned(key, text, **fields):
        return Entry(key, text, datetime.now(), batch="b1", quote=text, **fields)

    write_entries(home / "projects/ledger-abcdef/MEMORY.md", learned("own", "Port 80 was taken.", finding=True))
    write_entries(home / "MEMORY.md", learned("bees", "Keeps bees."), learned("oslo", "Lives in Oslo."))
    with opened(home) as site:
        findings = site.get(site.get("learned").link("Only findings"))
        assert findings.ids() == ["own"] and "Finding" in findings.row("own")
        site.post("memory", do="correct", id="oslo", text="Lives in Bergen.")
        undone = site.post("../shared/learned", do="undo-facts", id=["bees", "oslo"])
        assert undone.notice == "Taken back: “Keeps bees”. Corrected since, and so not taken back: “Lives in Oslo”."
        assert site.get("learned").ids() == ["own"]


def test_today_has_the_agenda_which_can_be_ticked_off_and_moved(home):
    today = date.today()
    with embed(home) as soul, opened(home) as site:

        def agenda():
            return {row["text"]: row.get("due") or row["when"] for row in soul.ok("context", "wake").get("agenda", ())}

        assert 'id="today"' not in site.get("about").text
        tax = soul.ok("memory", "remember", text="File the tax.", due=str(today - timedelta(1)))["id"]
        party = soul.ok("memory", "remember", text="The party.", when=str(today + timedelta(3)))["id"]
        site.post("agenda", do="add", text="Paint the shed.", open="yes", day="")
        page = site.get("about")
        assert "Overdue since Yesterday" in page.row(tax) and "Agenda: 1 more" in page.words
        assert "Paint the shed. To do" in site.get("agenda").words

        before, soon = agenda(), str(today + timedelta(2))
        done = site.press(page, "Done")
        assert list(agenda()) == ["The party."] and "Done Today" in site.get("memory").row(tax)
        site.press(done, "Undo")
        for entry_id, field, text in ((tax, "due", "File the tax."), (party, "when", "The party.")):
            moved = site.post("about", do="date", id=entry_id, field=field, day=soon, time="09:30")
            assert len(agenda()) == 2 and agenda()[text].startswith(f"{soon}T09:30")
            site.press(moved, "Undo")
            assert agenda() == before
        assert site.post("about", do="date", id=tax, field="due", day="some day").status == 400


def test_today_shows_what_an_outside_edit_removed_or_brought_back(home):
    with embed(home) as soul, opened(home) as site:
        gate = soul.ok("memory", "remember", text="The gate code is on the fridge.")["id"]
        in_the_editor = (home / "MEMORY.md").read_bytes()
        soul.ok("memory", "remember", text="The boiler was serviced.")
        soul.ok("memory", "forget", id=gate)
        put(home / "MEMORY.md", in_the_editor)
        page = site.get("about")
        assert "removed 1 memory The boiler was serviced." in page.words
        assert "had been forgotten The gate code" in page.words
        assert {row["code"] for row in soul.ok("context", "wake")["problems"]} == {
            "entries_removed",
            "entries_returned",
        }
        settled = site.press(site.press(page, "Restore"), "That was meant")
        assert 'id="today"' not in settled.text and not soul.ok("context", "wake")["problems"]
    assert facts(home) == ["The boiler was serviced.", "The gate code is on the fridge."]


def test_today_has_the_observations_and_looking_uses_none_up(home):
    known = ("I am allergic to peanuts.", "My name is Ines.", "Always use pnpm.", "Never push to main.", "I keep bees.")
    write_entries(home / "MEMORY.md", *(Entry(f"r{n}", t, datetime.now(), always=True) for n, t in enumerate(known)))
    with opened(home) as site:
        assert "write the agent's identity" in site.get("context").words
        assert "write the agent's identity" in wake_of(home)["observations"][0]
        page = site.get("about")
        assert "file=identity" in page.link("Write it") and "`write`" not in page.words
        assert 'id="today"' not in site.press(page, "Dismiss").text
        assert 'id="edit-identity"' in site.get("context").text
