"""What one recall brings from conversations: whole answers, in short rows, with a way to the rest."""

import json
import random
from datetime import timedelta

import pytest

from soul_mcp import SoulAgent
from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.search import Scope
from soul_mcp.search.index import vectors
from soul_mcp.search.index.catalog import Catalog

from support.harness import embed
from support.hooks import Conversation, soul_mcp
from support.searching import NOON, english_model, entry, put_entries

WALKS = [f"I walked {4000 + 137 * day} steps today." for day in range(12)]
TAXIS = [f"I paid ${10 + day}.50 for a taxi today." for day in range(45)]


def chat(key, day, *said, **fields):
    """Turns that the person and the assistant take, with greetings around them."""
    turns = ["Hi there!", "Hello! How can I help you?", *said, "Thanks, bye!", "You're welcome. Have a nice evening!"]
    return [
        entry(
            f"{key}-{place}",
            f"{'Assistant' if place % 2 else 'User'}: {text}",
            when=NOON + timedelta(days=day, minutes=place),
            conversation=key,
            **fields,
        )
        for place, text in enumerate(turns)
    ]


def write_chats(home, *chats):
    put_entries(home / "imports" / "chatgpt" / "2024.md", *(turn for turns in chats for turn in turns))


@pytest.fixture(params=["lexical", "hybrid"])
def soul(request, home, monkeypatch):
    """A home with a chat for each walk and each taxi. The newest chats come first in the file."""
    if request.param == "hybrid":
        monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()))
    told = list(enumerate([*WALKS, *TAXIS]))[::-1]
    write_chats(home, *(chat(f"c{day}", day, text, f"Got it: {text}", title="Diary") for day, text in told))
    with embed(home) as session:
        yield session


def said(reply):
    return [hit["text"].removeprefix("User: ") for hit in reply["hits"]]


def test_all_gives_every_match_oldest_first_and_nothing_else(soul):
    reply = soul.ok("memory", "recall", query="How much did I spend on taxis?", all=True)
    assert said(reply) == TAXIS and reply["total"] == len(TAXIS) and "more" not in reply
    assert said(soul.ok("memory", "recall", query="steps", all=True)) == WALKS
    assert soul.ok("memory", "recall", query="Why is the sky blue?", all=True)["total"] == 0


def test_a_turn_has_a_short_row(soul):
    hit = soul.ok("memory", "recall", query="4137 steps")["hits"][0]
    assert hit == {"id": "c1-2", "when": "2024-05-02T12:02+00:00", "text": f"User: {WALKS[1]}", "chat": "Diary"}


@pytest.mark.parametrize("fields", [{}, {"limit": 7}, {"all": True, "limit": 20}])
def test_more_counts_what_is_left_and_the_pages_lead_to_it(soul, fields):
    found, reply = [], {"next_offset": 0}
    while "next_offset" in reply:
        reply = soul.ok("memory", "recall", query="taxi fares", offset=reply["next_offset"], **fields)
        found += [hit["text"].removeprefix("User: ") for hit in reply["hits"] if not hit.get("weak")]
        assert reply.get("more", 0) == len(TAXIS) - len(found)
    assert sorted(found) == TAXIS


def test_greetings_and_acknowledgements_take_no_room_but_can_be_found(soul):
    assert set(said(soul.ok("memory", "recall", query="How far have I walked?", limit=100))) <= {*WALKS, *TAXIS}
    assert "nice evening" in said(soul.ok("memory", "recall", query="have a nice evening"))[0]


def test_a_turn_comes_with_what_the_person_went_on_to_tell(home):
    plan = ["We chose Lisbon for our spring offsite.", "Nice! Anything else?", "Our budget is 9,000 euros.", "Noted."]
    plan += ["What is 12 times 12?", "144.", "And 13 times 13?", "169.", "I am allergic to cats.", "Noted."]
    write_chats(home, chat("plan", 0, *plan), chat("other", 0, "I always take the train.", "Noted."))
    with embed(home) as soul:
        (hit,) = soul.ok("memory", "recall", query="Lisbon offsite", limit=1)["hits"]
        assert hit["then"] == ["Our budget is 9,000 euros."]
        assert json.dumps(soul.ok("memory", "recall", query="Lisbon offsite budget")).count("9,000") == 1
        soul.ok("memory", "forget", id="plan-4")
        assert "9,000" not in json.dumps(soul.ok("memory", "recall", query="Lisbon offsite"))


def test_a_liking_comes_with_its_retraction(home, monkeypatch):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()))
    liking, retraction = "I am a big fan of Ken Loach's films.", "I used to like Ken Loach, but now I find him dull."
    write_chats(
        home, chat("a", 0, liking, "Noted."), chat("b", 9, retraction, "Noted."), chat("c", 3, WALKS[0], "Good.")
    )
    with App(Config.load(str(home), "none")) as app:
        app.services.memory.catch_up()
        (hit,) = app.services.memory.recall("Whose films am I a big fan of?", 1).hits
        assert (hit.id, hit.later.id) == ("a-2", "b-2")


def test_the_answer_to_a_question_that_matches_is_a_clear_match(home):
    write_chats(
        home, chat("why", 0, "Why should billing use SQLite?", "It needs no server, and one file is easy to copy.")
    )
    with embed(home) as soul:
        hits = soul.ok("memory", "recall", query="billing SQLite", all=True)["hits"]
        assert [hit["id"] for hit in hits] == ["why-2", "why-3"]


def test_a_fact_and_its_source_count_once(home):
    write_chats(home, chat("a", 0, TAXIS[0], "Noted.", "I paid $12 for a taxi to the dentist.", "Noted."))
    put_entries(home / "MEMORY.md", entry("fact", "Paid $12 for a taxi.", batch="one", source="a-4"))
    with embed(home) as soul:
        reply = soul.ok("memory", "recall", query="taxi", all=True)
        assert ([hit["id"] for hit in reply["hits"]], reply["total"]) == (["fact", "a-2"], 2)
        assert json.dumps(soul.ok("memory", "recall", query="taxi")).count("$12") == 1
        assert soul.ok("memory", "recall", query="dentist")["hits"][0]["id"] == "a-4"


@pytest.mark.parametrize("prompt", ["Why did we choose SQLite for billing?", "Write up the SQLite billing decision"])
def test_the_prompt_that_was_just_typed_is_no_hit_until_it_is_answered(home, prompt):
    with App(Config.load(str(home), "none")) as app:
        memory = app.services.memory
        fact = memory.remember("Billing uses SQLite, as it needs no server.")
        typed = memory.record.add("now", "User", prompt)
        assert [hit.id for hit in memory.recall("SQLite billing").hits] == [fact.id]
        memory.record.add("now", "Assistant", "It needs no server.")
        assert typed in [hit.id for hit in memory.recall("SQLite billing").hits]


def test_all_goes_past_the_size_of_a_reply_in_every_way_in(home):
    days = range(700)
    put_entries(home / "MEMORY.md", *(entry(f"e{day}", f"Taxi number {day}", day) for day in days))
    wanted = [f"Taxi number {day}" for day in days]
    with embed(home) as soul:
        first = soul.ok("memory", "recall", query="taxi", all=True)
        assert first["total"] == len(first["hits"]) + first["more"] == len(days) and first["more"]
    reply = json.loads(soul_mcp("recall", "taxi", "--all", "--json", "--home", home))
    assert [hit["text"] for hit in reply["hits"]] == wanted
    assert len(json.loads(soul_mcp("recall", "taxi", "-n", "3", "--json", "--home", home))["hits"]) == 3
    agent = SoulAgent(home / "SOUL.md", home / "MEMORY.md")
    assert [hit.text for hit in agent.recall("taxi", all=True)] == wanted


def test_a_home_too_large_to_hold_or_compare_whole_gives_the_same_answer(home, monkeypatch):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()))
    monkeypatch.setattr(vectors, "_MOST_HELD", 300)
    monkeypatch.setattr(vectors, "_ROWS_AT_ONCE", 100)
    notes = [entry(f"n{day}", WALKS[day % len(WALKS)], day) for day in range(1, 2500)]
    put_entries(home / "MEMORY.md", entry("dog", "Our dog is terrified of fireworks."), *notes)
    monkeypatch.setattr(vectors, "_COMPARED_BY_ALL_SIGNS", 100)
    with App(Config.load(str(home), "none")) as app:
        app.services.memory.catch_up()
        for _ in range(2):
            assert app.services.memory.recall("what scares the puppy").hits[0].id == "dog"


def test_arrays_that_follow_edits_equal_those_that_are_loaded_anew(home):
    chance, turns = random.Random(1), []
    with App(Config.load(str(home), "none")) as app:
        for step in range(60):
            if turns and chance.random() < 0.4:
                del turns[chance.randrange(len(turns))]
            else:
                text = chance.choice(["User: ", "Assistant: ", "Guide: ", ""]) + "word " * chance.choice([3, 300])
                turn = entry(f"e{step}", text, conversation=chance.choice(["", "one", "two"]))
                turns.insert(chance.randint(0, len(turns)), turn)
            put_entries(home / "MEMORY.md", *turns)
            followed, anew = app.search._read_arrays(lambda now: (now.view, Catalog().view(now.db)), Scope())
            for name in ("first", "speaker", "previous", "next", "conversation", "is_fact", "tells", "standing"):
                assert (getattr(followed, name) == getattr(anew, name)).all(), (step, name)
            assert (followed.visible(Scope()) == anew.visible(Scope())).all()


def test_a_reported_fault_comes_with_the_answer_that_gave_its_cause(home):
    chat = Conversation(home, "--capture")
    chat.prompt("some invoices are a penny off")
    chat.answer(cause := "Found the cause: VAT was rounded per line with floats. Rounding once at the end fixed it.")
    with embed(home) as soul:
        hit = soul.ok("memory", "recall", query="penny off", limit=1)["hits"][0]
        assert hit["then"] == [f"Assistant: {cause}"]
        assert "recall" in soul.ok("memory", "list", until="2999-01-01")["message"]
