"""The memory tool's listing, similar entries, conversations and projects."""

import os
import time

import pytest

from support.harness import embed, put_all, texts
from support.searching import entry, put_entries


@pytest.fixture
def soul(home):
    with embed(home) as session:
        yield session


@pytest.fixture
def checkouts(home, tmp_path):
    facts = {"shop-front": "Orders are stored in MongoDB.", "blog": "Posts are drafted on Sundays."}
    for name, fact in facts.items():
        put_all(tmp_path / name, {".git/HEAD": ""})
        with embed(home, cwd=tmp_path / name) as session:
            session.ok("memory", "remember", text=fact)
    return tmp_path


def listed(soul, **fields):
    return [row["text"] for row in soul.ok("memory", "list", **fields)["entries"]]


def test_list_leaves_nothing_out_and_comes_in_pages(soul):
    for day in range(1, 15):
        soul.ok("memory", "remember", text=f"Item {day}", when=f"2025-03-{day:02}", tags=["odd"] * (day % 2))
    assert listed(soul, since="2025-03-07", until="2025-03-09") == ["Item 9", "Item 8", "Item 7"]
    first = soul.ok("memory", "list", tags=["odd"], limit=5)
    assert (first["total"], first["next_offset"], first["entries"][0]["via"]) == (7, 5, "test")
    assert listed(soul, tags=["odd"], offset=5) == ["Item 3", "Item 1"]
    assert listed(soul, offset=99) == []


def test_the_list_of_a_period_counts_its_replaced_entries(soul):
    old = soul.ok("memory", "remember", text="Tea at 4.", when="2025-03-03")["id"]
    soul.ok("memory", "remember", text="Tea at 5.", when="2025-04-04", replaces=old)
    march = soul.ok("memory", "list", since="2025-03-01", until="2025-03-31")
    assert (march["total"], march["replaced"]["count"]) == (0, 1)
    assert "replaced" not in soul.ok("memory", "list", since="2025-04-01")
    assert "replaced" not in soul.ok("memory", "list")


@pytest.mark.parametrize("question", ["What do you know about me?", "who is the user", "Was weißt du über mich?"])
def test_a_question_about_the_person_gets_the_profile_and_then_the_newest_facts(soul, question):
    for text in ("Allergic to peanuts.", "Bought a standing desk.", "Always use pnpm."):
        soul.ok("memory", "remember", text=text)
    assert texts(soul, question) == ["Allergic to peanuts.", "Always use pnpm.", "Bought a standing desk."]


def test_following_the_hint_leaves_one_live_entry(soul):
    old = soul.ok("memory", "remember", text="Shopfront uses MongoDB.")["id"]
    assert "similar" not in soul.ok("memory", "remember", text="The plum tree is pruned in July.")
    stored = soul.ok("memory", "remember", text="Migrated orders to Postgres.")
    assert [row["id"] for row in stored["similar"]] == [old] and "replaces" in stored["hint"]
    again = soul.ok("memory", "remember", text="Migrated orders to Postgres.", replaces=[old])
    assert "similar" not in again and {row["id"] for row in again["replaced"]} == {old, stored["id"]}
    assert listed(soul) == ["Migrated orders to Postgres.", "The plum tree is pruned in July."]


@pytest.mark.parametrize("text", ["Migrated orders to Postgres.", "The shop runs on Postgres and Express."])
def test_the_hint_can_be_followed_with_a_text_that_keeps_the_rest_of_the_old_entry(soul, text):
    old = soul.ok("memory", "remember", text="The shop runs on MongoDB and Express.")["id"]
    first = soul.ok("memory", "remember", text="Migrated orders to Postgres.")
    assert "this id" in first["hint"] and "still true" in first["hint"] and "replaced" not in first
    merged = soul.ok("memory", "remember", text=text, replaces=[old, first["id"]])
    assert {row["id"]: row["text"] for row in merged["replaced"]} == {
        old: "The shop runs on MongoDB and Express.",
        first["id"]: "Migrated orders to Postgres.",
    }
    assert listed(soul) == [text]


def test_the_reply_says_where_an_entry_marked_always_loads(soul, home, checkouts):
    rule = "Never deploy on Fridays."
    with embed(home, cwd=checkouts / "blog") as blog:
        stored = blog.ok("memory", "remember", text=rule, always=True)
        assert "this project" in stored["loads"] and soul.ok("context", "wake")["profile"] == []
        shared = blog.ok("memory", "remember", text=rule, always=True, shared=True, replaces=stored["id"])
        assert "every conversation" in shared["loads"]
        assert [row["text"] for row in soul.ok("context", "wake")["profile"]] == [rule]
        assert "loads" not in blog.ok("memory", "remember", text="A walrus.", always=False)


def test_a_summary_is_marked_once_a_memory_is_stored_after_it(soul, home):
    soul.ok("memory", "remember", text="Gift cards are next.")
    assert "outdated" not in soul.ok("context", "molt", summary="Next: gift cards.")["last_molt"]
    assert "outdated" not in soul.ok("context", "wake")["last_molt"]
    soul.ok("memory", "remember", text="Gift cards are dropped.", when="2025-03-01")
    # A file's time is coarser than the clock, so it is moved clear of the molt's.
    os.utime(home / "MEMORY.md", (time.time() + 1,) * 2)
    assert "after this summary" in soul.ok("context", "wake")["last_molt"]["outdated"]


def test_one_forgotten_or_restored_entry_is_shown_once(soul):
    stored = soul.ok("memory", "remember", text="A walrus.")["id"]
    for action in ("forget", "restore"):
        assert str(soul.ok("memory", action, id=stored)).count("A walrus.") == 1


def test_a_relatives_home_is_not_the_persons(soul):
    soul.ok("memory", "remember", text="My brother lives in Toronto, near the lake.")
    assert "similar" not in soul.ok("memory", "remember", text="We relocated to Porto.")


def test_forget_takes_a_list_and_what_was_replaced_unless_reverted(soul):
    old, other = (soul.ok("memory", "remember", text=text)["id"] for text in ("Tea at 4.", "A walrus."))
    new = soul.ok("memory", "remember", text="Tea at 5.", replaces=[old])["id"]
    assert {row["id"] for row in soul.ok("memory", "forget", id=[new, other])["forgotten"]} == {old, new, other}
    assert listed(soul) == []
    assert len(soul.ok("memory", "restore", id=new)["restored"]) == 3
    assert [row["id"] for row in soul.ok("memory", "forget", id=f'["{new}"]', revert=True)["revived"]] == [old]
    assert soul.call("memory", "forget", id=[])["error_code"] == "INVALID_ARGUMENT"


def test_around_stays_in_one_conversation_and_fits_a_result(soul, home):
    turns = [entry(f"t{n}", f"User: turn {n} " + "word " * 2_000, n, conversation="ab"[n % 2]) for n in range(120)]
    put_entries(home / "imports/chats.md", *turns)
    assert [row["id"] for row in soul.ok("memory", "get", id="t2", around=2)["conversation"]] == [
        f"t{n}" for n in (0, 2, 4, 6)
    ]
    wide = soul.ok("memory", "get", id="t60", around=50)
    assert len(wide["conversation"]) == 60 and "truncated" not in wide


def test_a_host_with_no_checkout_works_on_any_project(soul, checkouts):
    assert len(listed(soul)) == 2
    (hit,) = soul.ok("memory", "recall", query="orders")["hits"]
    project = hit["project"]
    assert soul.ok("memory", "remember", text="Refunds are next.", project="shop-front")["path"] == hit["path"]
    assert soul.ok("context", "molt", summary="Planned refunds.", project=project)["project"] == project
    assert soul.ok("context", "wake", project="shop-front")["last_molt"]["summary"] == "Planned refunds."
    assert soul.ok("context", "wake")["last_molt"] is None
    assert [row["id"] for row in soul.ok("context", "wake", topic="MongoDB orders")["related"]] == [hit["id"]]
    unknown = soul.call("memory", "remember", text="Lost.", project="nowhere")
    assert unknown["error_code"] == "NOT_FOUND" and project in unknown["message"]


def test_inside_a_project_another_is_searched_only_when_named(home, checkouts):
    with embed(home, cwd=checkouts / "blog") as soul:
        assert listed(soul) == ["Posts are drafted on Sundays."]
        assert texts(soul, "where are Shopfront's orders stored") == ["Orders are stored in MongoDB."]
        missed = soul.ok("memory", "recall", query="where are orders stored")
        assert missed["hits"] == [] and missed["elsewhere"]["project"].startswith("shop-front-")
        assert "elsewhere" not in soul.ok("memory", "recall", query="when are posts drafted")
        assert "similar" not in soul.ok("memory", "remember", text="The blog uses Postgres.")


def test_a_personal_fact_stored_in_a_project_comes_with_the_way_to_share_it(home, checkouts):
    with embed(home, cwd=checkouts / "blog") as soul:
        stored = soul.ok("memory", "remember", text="I am allergic to peanuts.")
        assert "`shared`" in stored["message"]
        moved = soul.ok("memory", "remember", text="I am allergic to peanuts.", shared=True, replaces=stored["id"])
        assert (moved["path"], "message" in moved, soul.ok("memory", "list")["total"]) == ("MEMORY.md", False, 2)
