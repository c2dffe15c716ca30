from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.exceptions import NotAllowed
from soul_mcp.store import entries

from support.harness import TOKEN, embed, texts
from support.learning import record


@pytest.fixture
def recorded(home):
    with App(Config.load(str(home))) as app:
        yield app.services.memory.record


def stored(home):
    return [entry for file in sorted(home.glob(".state/record/*/*.md")) for entry in entries.parse(file.read_bytes())]


def test_a_turn_is_masked_found_and_kept_only_in_the_state_folder(home):
    record(home, f"The walrus key is {TOKEN}")
    (turn,) = stored(home)
    assert turn.text == "User: The walrus key is [secret masked]"
    assert (turn.via, turn.conversation) == ("claude-code", "chat")
    holders = [file for file in home.rglob("*") if file.is_file() and b"walrus" in file.read_bytes()]
    assert [file.relative_to(home).parts[:2] for file in holders] == [(".state", "record")]
    with embed(home) as soul:
        assert texts(soul, "walrus") == [turn.text]


def test_a_repeated_event_is_stored_once_and_a_repeated_answer_twice(home, recorded):
    with ThreadPoolExecutor(4) as threads:
        ids = list(threads.map(lambda _: recorded.add("a", "User", "Ship it. " * 9_000), range(4)))
    assert sum(map(bool, ids)) == 1
    record(home, "yes", conversation="a")
    record(home, "yes", conversation="b")
    record(home, "yes", "Assistant: And the docs?", "yes", conversation="a")
    assert [turn.conversation for turn in stored(home) if turn.text == "User: yes"] == ["a", "b", "a"]


def test_a_huge_turn_keeps_its_start_and_its_end(home):
    record(home, "Start. " + "middle " * 100_000 + "End.")
    (turn,) = stored(home)
    assert turn.text.startswith("User: Start.") and turn.text.endswith("End.") and len(turn.text) < 21_000


@pytest.mark.parametrize("call", [("context", "wake"), ("memory", "list"), ("learn", "review")])
def test_old_days_are_deleted_unasked(home, recorded, call):
    recorded.add("a", "User", "This stays.", datetime.now() - timedelta(days=29))
    recorded.add("a", "User", "This goes.", datetime.now() - timedelta(days=31))
    assert len(stored(home)) == 2
    with embed(home) as soul:
        soul.ok(*call)
    assert [turn.text for turn in stored(home)] == ["User: This stays."]


def test_a_read_only_home_records_nothing(home):
    with App(Config.load(str(home), read_only=True)) as app, pytest.raises(NotAllowed):
        app.services.memory.record.add("a", "User", "Hello there.")
    assert not home.exists()


def test_the_last_conversation_has_its_last_requests_and_its_answer(home, recorded, tmp_path):
    record(home, "Ship gift cards.", conversation="old", days_ago=1)
    asked = [f"Request {number}." for number in range(5)]
    record(home, *asked, "ok, go on", "Assistant: " + "Detail. " * 900 + "Next: the wishlist.", host="codex")
    record(home, "Another project's talk.", project=tmp_path, conversation="other")
    context = App(Config.load(str(home))).services.context
    last = context.wake().last_conversation
    assert (last.via, last.requests) == ("codex", asked[-3:])
    assert last.answer.endswith("Next: the wishlist.") and len(last.answer) <= 1_200
    earlier = context.wake(conversation="chat").last_conversation
    assert (earlier.requests, earlier.answer) == (["Ship gift cards."], None)
    assert [(one.first.conversation, one.turns) for one in recorded.conversations(("",))[0]] == [
        ("chat", 7),
        ("old", 1),
    ]


def test_an_answer_whose_prompt_is_gone_is_not_given_as_the_answer_to_another(home):
    said = ["Fix the login page.", "Assistant: The login works.", "Draft my resignation.", "Assistant: Here it is."]
    prompt = record(home, *said)[2]
    with embed(home) as soul:
        soul.ok("memory", "forget", id=prompt)
        last = soul.ok("context", "wake")["last_conversation"]
    assert (last["requests"], last["answer"]) == (["Fix the login page."], "The login works.")


def test_wake_gives_the_last_conversation_only_if_it_is_newer_than_the_last_molt(home):
    record(home, "Drop gift cards.")
    with embed(home) as soul:
        assert "gift cards" in str(soul.ok("context", "wake")["last_conversation"])
        soul.ok("context", "molt", summary="Dropped them.")
        assert not soul.ok("context", "wake").get("last_conversation")
        record(home, "Start on the wishlist.")
        assert "wishlist" in str(soul.ok("context", "wake")["last_conversation"])
