"""What the inner voice notices with no model, and the one account of where the work stands."""

import os
import time

from support.harness import Endpoint, embed, put
from support.hooks import Conversation
from support.learning import record

ABOUT_ME = [
    "I am allergic to peanuts.",
    "My name is Ines.",
    "Always use pnpm.",
    "Never push to main.",
    "I work as a nurse in Leeds.",
]


def noticed(soul):
    return soul.ok("context", "wake").get("observations", [])


def test_the_identity_is_asked_for_once_and_takes_no_room_until_it_is_written(home):
    with embed(home) as soul:
        for text in ABOUT_ME:
            assert noticed(soul) == []
            soul.ok("memory", "remember", text=text, always=True)
        first = Conversation(home).start()
        assert "draft SOUL.md with the user" in first and "Not written yet" not in first
        assert noticed(soul) == [] and "SOUL.md" not in soul.ok("context", "wake")["context"]
        assert "SOUL.md" in soul.call("soul", "inquiry", inquiry="What now?")["observations"][0]
        put(home / "SOUL.md", "I am a patient editor.\n")
        assert "observations" not in soul.call("soul", "inquiry", inquiry="What now?")


def test_a_correction_that_was_typed_twice_is_noticed_until_a_rule_says_so(home):
    record(
        home, "stop with the bullet point summaries", "never use tabs in this repo", "run the tests", "run the tests"
    )
    with embed(home) as soul:
        assert noticed(soul) == []
        record(home, "I told you, no more bullet point summaries")
        (line,) = noticed(soul)
        assert "twice" in line and "no more bullet point summaries" in line and "`remember`" in line
        soul.ok("memory", "remember", text="Do not write summaries as bullet points.", always=True)
        assert noticed(soul) == []


def test_a_learned_rule_is_told_once(home):
    record(home, rule := "never use tabs in this repo")
    with embed(home) as soul:
        review = soul.ok("learn", "review")
        change = {"text": "Never use tabs.", "source": review["turns"][0]["id"], "quote": rule, "always": True}
        (entry,) = soul.ok("learn", "apply", batch=review["batch"], changes=[change])["ids"]
        (line,) = noticed(soul)
        assert "Never use tabs." in line and f"`forget` {entry}" in line
        assert noticed(soul) == []


def test_dismiss_silences_the_present_ones_and_a_voice_gets_them_as_material(home):
    pad = put(home / "system" / "pad.md", "Next: paint the shed.\n")
    os.utime(pad, (month_ago := time.time() - 30 * 86_400, month_ago))
    with Endpoint() as model, embed(home, env=model.env()) as soul:
        assert noticed(soul) == [] and soul.ok("context", "wake")["pad_written"].endswith("days ago")
        soul.ok("memory", "remember", text="The shed is painted.")
        assert "system/pad.md" in noticed(soul)[0]
        assert soul.ok("soul", "inquiry", inquiry="What now?")["observations"] == noticed(soul)
        assert "The Pad is from" in model.requests[-1].text
        assert [soul.ok("soul", "dismiss")["dismissed"] for _ in range(2)] == [True, False]
        assert noticed(soul) == []
        os.utime(pad, (month_ago, month_ago + 2 * 86_400))
        assert len(noticed(soul)) == 1


def test_a_molt_stands_until_the_person_asks_for_more_work(home):
    chat = Conversation(home, "--capture")
    with embed(home) as soul:
        chat.prompt("finish the export and wrap up")
        journal = soul.ok("context", "molt", summary="Next: try the export in a spreadsheet.")["journal"]
        chat.answer("Wrapped up.")
        chat.prompt("thanks")
        wake = soul.ok("context", "wake")
        assert wake["last_molt"]["age"] == "today" and "last_conversation" not in wake

        later = Conversation(home, "--capture", key="two")
        later.prompt("try the export in a spreadsheet")
        later.answer("It opens. Shall I release it?")
        later.prompt("yes")
        later.answer("Released.")
        later.prompt("thanks")
        later.answer("Any time!")
        Conversation(home, "--capture", key="three").prompt("ok")
        wake = soul.ok("context", "wake")
        assert (wake["last_molt"], wake["overtaken_molt"]) == (None, journal)
        assert wake["last_conversation"]["requests"] == ["try the export in a spreadsheet"]
        assert wake["last_conversation"]["answer"] == "Released."


def test_two_live_entries_that_contradict_are_noticed_until_one_replaces_them(home, default_settings):
    with embed(home) as soul:
        texts = ("I live in Leeds.", "The shed is green.", "I moved to Bristol, and no longer live in Leeds.")
        old, _, new = (soul.ok("memory", "remember", text=text)["id"] for text in texts)
        soul.ok("memory", "recall", query="Leeds")
        (line,) = noticed(soul)
        assert "Bristol" in line and f'replaces ["{old}", "{new}"]' in line
        soul.ok("memory", "remember", text="I live in Bristol.", replaces=[old, new])
        assert noticed(soul) == []


def test_a_recalled_molt_is_its_summary_alone(home):
    record(home, "finish the export")
    with embed(home) as soul:
        soul.ok("context", "molt", summary="The heron census is done.")
        assert soul.ok("memory", "recall", query="heron census")["hits"][0]["text"] == "The heron census is done."


def test_a_passing_question_does_not_hide_where_the_work_stands(home):
    record(home, "write the export", "now test it", "Assistant: The test waits for the bank's keys.", days_ago=1)
    record(home, "what is the capital of Peru?", "Assistant: Lima.", conversation="passing")
    with embed(home) as soul:
        last = soul.ok("context", "wake")["last_conversation"]
    assert (last["answer"], last["before"]["answer"]) == ("Lima.", "The test waits for the bank's keys.")
    assert "the bank's keys" in Conversation(home).start()


def test_a_series_of_like_facts_is_no_contradiction(home):
    with embed(home) as soul:
        for number in range(12):
            soul.ok("memory", "remember", text=f"Shelf {number} holds jam.")
        assert noticed(soul) == []
