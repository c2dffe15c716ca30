"""Learning for an agent that never asks: the small batch, to-dos and findings."""

import re
from datetime import date, timedelta
from statistics import mean

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config

from support.harness import embed, put
from support.hooks import Conversation
from support.labelled import DATA, sections
from support.learning import facts, record

RULE = "stop with the bullet point summaries"
TOLD = [RULE, "I'm allergic to peanuts", "we moved to Leeds last month"]
SYMPTOM = "the upload test fails with ECONNRESET on CI"
CAUSE = "The ECONNRESET was caused by the proxy closing idle connections. Setting keepalive to 20 seconds fixed it."


def batch_in(text):
    match = re.search(r'batch "(\w+)"', text)
    return match and match[1]


def work(chat, prompts):
    """What the hook adds to each of so many plain requests."""
    return [chat.prompt(f"rename the helper in file{number}.py") for number in range(prompts)]


def folder(tmp_path, name):
    return put(tmp_path / name / "README.md", "").parent


def test_a_correction_is_offered_settled_by_one_call_and_in_the_next_profile(home):
    first = Conversation(home, "--record")
    assert "`remember`" in first.prompt(RULE)
    assert not any(map(batch_in, work(first, 4)))
    offer = Conversation(home, "--record", key="two").prompt("run the tests")
    assert len(offer) <= 1_500 and "rename" not in offer
    (turn,) = re.findall(rf'- user (\w+), .*"{RULE}"', offer)
    change = {"text": "No bullet point summaries.", "source": turn, "quote": RULE, "always": True}
    with embed(home) as soul:
        soul.ok("learn", "apply", batch=batch_in(offer), changes=[change])
    third = Conversation(home, "--record", key="three")
    assert "No bullet point summaries." in third.start() and not any(map(batch_in, work(third, 12)))


def test_an_offer_comes_at_most_once_in_ten_prompts_and_ever_less_if_it_is_ignored(home):
    record(home, *TOLD)
    added = [text for key in "abcdefghi" for text in work(Conversation(home, key=key), 5)]
    assert [at for at, text in enumerate(added) if batch_in(text)] == [0, 10, 20, 40]
    with embed(home) as soul:
        assert [turn["text"] for turn in soul.ok("learn", "review")["turns"]] == TOLD


def test_a_host_without_hooks_gets_it_from_wake_until_all_is_settled(home):
    record(
        home, *(f"I always take {number} sugars in my tea on weekdays, " + "never milk, " * 9 for number in range(20))
    )
    assert not batch_in(Conversation(home).start())
    offered = 0
    with embed(home) as soul:
        while due := soul.ok("context", "wake").get("review_due"):
            assert len(due["message"]) <= 1_500 and batch_in(due["message"]) == due["batch"]
            soul.ok("learn", "apply", batch=due["batch"], changes=[])
            offered += due["turns"]
    assert offered == 20


def test_other_projects_take_turns_but_no_private_one(home, tmp_path):
    for name in ("shop", "blog", "secret"):
        record(
            home,
            f"we decided on SQLite for the {name} because we have one user",
            project=folder(tmp_path, name),
            days_ago=20,
        )
    put(home / ".soulignore", "projects/secret-*/\n")
    with embed(home, project=str(folder(tmp_path, "daily"))) as soul:
        offers = [soul.ok("context", "wake")["review_due"]["message"] for _ in range(2)]
        assert sorted(re.findall(r"SQLite for the (\w+)", str(offers))) == ["blog", "shop"]
        turn, project = re.search(r"- user (\w+),.* for the (\w+)", offers[0]).groups()
        change = {"text": "Chose SQLite, as there is one user.", "source": turn, "quote": "decided on SQLite"}
        (fact,) = soul.ok("learn", "apply", batch=batch_in(offers[0]), changes=[change])["ids"]
    assert fact in next(home.glob(f"projects/{project}-*/MEMORY.md")).read_text("utf-8")


@pytest.mark.parametrize("then", ["stored", "forgotten"])
def test_what_the_agent_stored_itself_is_not_offered(home, then):
    record(home, "I'm allergic to peanuts")
    with embed(home) as soul:
        fact = soul.ok("memory", "remember", text="Is allergic to peanuts.")["id"]
        if then == "forgotten":
            soul.ok("memory", "forget", id=fact)
        assert "review_due" not in soul.ok("context", "wake")


def test_an_unattended_run_is_neither_offered_anything_nor_reviewed(home, monkeypatch):
    record(home, "I keep bees.")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ATTENDED", "0")
    assert Conversation(home, "--record").prompt(RULE) == ""
    with embed(home) as soul:
        assert [turn["text"] for turn in soul.ok("learn", "review")["turns"]] == ["I keep bees."]


def test_a_commitment_and_its_completion_are_learned_and_undone(home):
    friday = str(date.today() + timedelta(3))
    (promise,) = record(home, "I promised Omar the report by Friday", days_ago=1)
    with embed(home) as soul:
        change = {"text": "Send Omar the report.", "source": promise, "quote": "promised Omar the report"}
        batch = soul.ok("learn", "review")["batch"]
        for unclear in ("friday", "2027-02-30"):
            assert "`due`" in soul.call("learn", "apply", batch=batch, changes=[change | {"due": unclear}])["message"]
        (to_do,) = soul.ok("learn", "apply", batch=batch, changes=[change | {"due": friday}])["ids"]
        assert soul.ok("memory", "get", id=to_do)["due"] == friday

        sent, other = record(home, "I sent Omar the report this morning", "I keep bees.")
        due = soul.ok("context", "wake")["review_due"]
        assert f"open to-do {to_do}" in due["message"]
        unrelated = {"done": [to_do], "source": other, "quote": "I keep bees"}
        assert soul.call("learn", "apply", batch=due["batch"], changes=[unrelated])["error_code"] == "INVALID_ARGUMENT"
        change = {"done": [to_do], "source": sent, "quote": "I sent Omar the report"}
        assert soul.ok("learn", "apply", batch=due["batch"], changes=[change])["done"] == [to_do]
        assert soul.ok("memory", "list", open=True)["entries"] == []
        assert soul.ok("learn", "undo", batch=due["batch"])["reopened"] == [to_do]
        assert len(soul.ok("memory", "list", open=True)["entries"]) == 1


def test_a_finding_is_offered_kept_out_of_the_profile_and_recalled_with_its_symptom(home):
    _, answer, *_ = record(home, SYMPTOM, f"Assistant: {CAUSE}", "commit it", "Assistant: Committed and pushed.")
    text = "Upload test fails with ECONNRESET: the proxy closes idle connections. Always set keepalive to 20 seconds."
    with embed(home) as soul:
        rule = soul.ok("memory", "remember", text="Never change the proxy.")["id"]
        due = soul.ok("context", "wake")["review_due"]
        assert due["turns"] == 1 and SYMPTOM in due["message"] and "finding: true" in due["message"]
        change = {"text": text, "source": answer, "quote": "caused by the proxy closing idle connections"}
        for wrong in ({}, {"finding": True, "replaces": [rule]}, {"finding": True, "quote": "It was DNS"}):
            assert soul.call("learn", "apply", batch=due["batch"], changes=[change | wrong])["status"] == "failed"
        soul.ok("learn", "apply", batch=due["batch"], changes=[change | {"finding": True, "always": True}])
        assert text in facts(home) and "ECONNRESET" not in str(soul.ok("context", "wake")["profile"])
        hits = soul.ok("memory", "recall", query="ECONNRESET")["hits"]
        assert [hit["text"] for hit in hits if hit.get("finding")] == [text]
    assert "keepalive" in Conversation(home, key="later").prompt("getting ECONNRESET in the upload again")


@pytest.mark.parametrize("filler", ["<b>", "🐝", '"\n'])
def test_a_long_turn_is_cut_to_fit_and_stays_on_its_line(home, filler):
    record(home, f"I always wrap my bee names in tags, like {filler * 40} and I never want that changed.")
    offer = Conversation(home).prompt("run the tests")
    assert len(offer.splitlines()) == 2 and "<" not in offer and len(offer.encode("utf-16-le")) <= 2 * 1_500


def test_the_suggestion_comes_for_what_tells_and_seldom_otherwise(home):
    with App(Config.load(str(home))) as app:
        app.services.memory.remember("The spare key is with the caretaker.")
        app.services.memory.catch_up()
        seems_telling = app.services.learning.seems_telling
        labelled = sections(DATA / "telling-held-out.txt")
        shares = {label: mean(map(seems_telling, texts)) for label, texts in labelled.items()}
        assert not seems_telling(f"Summarise this:\n{'I am vegan, and I always pay in cash. ' * 8}")
    assert shares["tells"] >= 0.8 and shares["others"] < 0.07
