"""About you and Learned, over HTTP."""

from datetime import datetime, timedelta

from soul_mcp.store.entries import Entry

from support.harness import embed
from support.learning import facts, keep_everything, learn_command, record
from support.page import fill, opened, stored, write_entries


def profile_at_wake(home, **flags):
    with embed(home, **flags) as soul:
        return [entry["id"] for entry in soul.ok("context", "wake").get("profile", ())]


def test_about_you_comes_first_once_it_has_content(home):
    fill(home, "The build took nine minutes.")
    with opened(home) as site:
        assert site.get(site.link).url.endswith("/memory")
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
        assert one.notice == "1 fact taken back. 1 earlier memory counts again."
        site.press(one, "Undo", -1)
        assert facts(home) == ["Is allergic to peanuts.", "Lives in Lisbon."]

        assert "Undone" in site.press(page, "Undo all").words
        assert facts(home) == ["Lives in Porto."]
        assert site.press(page, "Undo all").status == 409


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
        assert not site.press(undone, "Both are right").forms("Keep only this")
        assert len(facts(home)) == 3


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
