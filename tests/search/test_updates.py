"""The pairs that the detector of updates finds, and how they follow changes to the files."""

from datetime import datetime

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config

from support.searching import english_model, entry, put_entries

OLD, NEW = "The staging server is on port 5544.", "The staging server is on port 6001 now."


@pytest.fixture
def memory(home, monkeypatch):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()))
    with App(Config.load(str(home))) as app:
        yield app.services.memory


def contradictions(memory):
    memory.catch_up()
    return [(pair.older.text, pair.newer.text) for pair in memory.tidying.contradictions()]


def test_of_many_entries_about_one_person_the_one_that_is_updated_is_shown(memory):
    for text in ("Dana works at the library.", "Dana is pregnant", "Dana's birthday is in May.", "Dana likes jazz."):
        memory.remember(text)
    memory.catch_up()
    assert memory.remember("Dana recommended a plumber.").similar == []
    assert [hit.text for hit in memory.remember("Dana had a daughter").similar] == ["Dana is pregnant"]


def test_a_pair_is_found_whichever_of_the_two_was_stored_first(memory):
    memory.remember(NEW, datetime(2025, 6, 1))
    memory.catch_up()
    assert [hit.text for hit in memory.remember(OLD, datetime(2025, 1, 1)).similar] == [NEW]
    assert contradictions(memory) == [(OLD, NEW)]


def test_a_pair_outlasts_an_edit_and_goes_with_either_entry(home, memory):
    put_entries(home / "MEMORY.md", entry("old", OLD), entry("new", NEW, 5))
    assert contradictions(memory) == [(OLD, NEW)]
    put_entries(home / "MEMORY.md", entry("old", OLD, tags=("ops",)), entry("new", NEW, 5))
    assert contradictions(memory) == [(OLD, NEW)]
    memory.forget(["new"])
    assert contradictions(memory) == [] and memory.recall("staging port").hits[0].later is None
    memory.restore(["new"])
    assert contradictions(memory) == [(OLD, NEW)]
    memory.tidying.mark_distinct(["old", "new"])
    assert contradictions(memory) == []


def test_a_repeat_is_similar_but_no_contradiction(memory):
    memory.remember("I am allergic to peanuts.", datetime(2025, 1, 1))
    memory.catch_up()
    assert memory.remember("The user is allergic to peanuts.").similar
    assert contradictions(memory) == []


def test_a_turn_comes_with_its_retraction(home, memory):
    said = ["I really love Ken Loach films.", "I like hiking too.", "I don't enjoy Ken Loach films any more."]
    turns = [entry(f"t{n}", f"User: {text}", n * 5000, conversation=f"c{n}") for n, text in enumerate(said)]
    put_entries(home / "imports/chats.md", *turns)
    memory.catch_up()
    later = {hit.id: hit.later and hit.later.id for hit in memory.recall("which films do I love").hits}
    assert later["t0"] == "t2"
