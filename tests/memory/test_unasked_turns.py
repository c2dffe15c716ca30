"""No unasked reply quotes a turn that repeats a forgotten or replaced entry."""

import json
import shutil

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config

from support.harness import embed, git, put, texts
from support.hooks import Conversation, soul_mcp
from support.syncing import sync

SALARY, SAID = "The user's salary is 92000 euros.", "By the way, I make 92,000 a year, so my salary covers the rent."
OTHER = "I keep bees on the roof."


def unasked(home, question, endpoint=None):
    """All that is told without a recall."""
    told = [Conversation(home, key="start").start(), Conversation(home, key="prompt").prompt(question)]
    with App(Config.load(str(home), "none")) as app:
        told.append(" ".join(shown.text + shown.after for shown in app.services.learning.offers.uncovered()))
    with embed(home, env=endpoint and endpoint.env()) as soul:
        told.append(json.dumps(soul.ok("context", "wake", topic=question)))
        if endpoint:
            soul.ok("soul", "inquiry", inquiry=question)
            told.append(endpoint.requests[-1].text)
    return told


def say(home, *turns, flag="--capture"):
    talk = Conversation(home, flag)
    for number, text in enumerate(turns):
        (talk.prompt, talk.answer)[number % 2](text)


@pytest.mark.parametrize("flag", ["--capture", "--record"])
def test_a_forgotten_salary_is_not_quoted_until_it_is_restored(home, endpoint, flag):
    say(home, OTHER, "Nice.", SAID, "Noted: you earn 92,000.", flag=flag)
    question = "Does my salary cover the rent?"
    assert all("92,000" in told for told in unasked(home, question, endpoint))
    with embed(home) as soul:
        fact = soul.ok("memory", "remember", text=SALARY)["id"]
        soul.ok("memory", "forget", id=fact)
        told = str(unasked(home, question, endpoint))
        assert "92,000" not in told and "92000" not in told and OTHER in told
        assert f"User: {SAID}" in texts(soul, "salary")
        soul.ok("memory", "restore", id=fact)
        assert SAID in str(soul.ok("context", "wake")["last_conversation"])


def test_a_replaced_host_name_comes_only_with_its_correction(home):
    say(home, "Staging runs on birch.example.org now.", "Good.", "Staging is slow today.")
    with embed(home) as soul:
        old = soul.ok("memory", "remember", text="The staging host is birch.example.org.")["id"]
        soul.ok("memory", "remember", text="The staging host is cedar.example.org.", replaces=old)
    told = str(unasked(home, "Where does staging run now?"))
    assert "birch" not in told and "Staging is slow today." in told
    say(home, "We moved staging from birch.example.org to cedar.example.org.")
    assert "We moved staging" in Conversation(home, key="later").start()


def test_turns_that_only_share_a_word_are_still_quoted(home):
    say(home, "I would like the tests to pass.", "They do. Tea time!")
    with embed(home) as soul:
        soul.ok("memory", "forget", id=soul.ok("memory", "remember", text="I like green tea.")["id"])
        last = soul.ok("context", "wake")["last_conversation"]
    assert last["requests"] and last["answer"]


def test_it_stays_unquoted_after_a_purge(home):
    say(home, OTHER, "Nice.", SAID)
    with embed(home) as soul:
        soul.ok("memory", "forget", id=soul.ok("memory", "remember", text=SALARY)["id"])
    soul_mcp("purge", "--yes", "--home", home)
    told = str(unasked(home, "Does my salary cover the rent?"))
    assert "92,000" not in told and OTHER in told


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_it_stays_unquoted_on_the_other_machines_until_a_purge_takes_it_there_too(home, tmp_path):
    other, new, remote = home.with_name("other"), home.with_name("new"), tmp_path / "remote.git"
    git(tmp_path, "init", "--bare", remote)
    say(home, OTHER, "Nice.", SAID)
    with embed(home) as soul:
        fact = soul.ok("memory", "remember", text=SALARY)["id"]
        for folder in (home, other):
            sync(folder, "--remote", remote)
        say(other, "Remind me, is my salary 92,000?", flag="--record")
        soul.ok("memory", "forget", id=fact)
    for folder in (home, other, new):
        sync(folder, "--remote", remote)
        told = str(unasked(folder, "Does my salary cover the rent?"))
        assert "92,000" not in told and OTHER in told
    soul_mcp("purge", "--yes", "--home", home)
    sync(home), sync(other)
    assert not [file for file in other.rglob("*") if file.is_file() and SALARY.encode() in file.read_bytes()]


def test_the_answer_to_an_unquoted_request_is_not_shown_as_that_of_an_earlier_one(home):
    chat = Conversation(home, "--capture")
    chat.prompt("write the release notes")
    chat.answer("The notes are written.")
    chat.prompt("my salary is 92000 euros, is that fair?")
    chat.answer("It is on the low side.")
    with embed(home) as soul:
        soul.ok("memory", "forget", id=soul.ok("memory", "remember", text="My salary is 92000 euros.")["id"])
        last = soul.ok("context", "wake")["last_conversation"]
    assert (last["requests"], last["answer"]) == (["write the release notes"], "The notes are written.")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_it_is_quoted_again_on_every_machine_once_all_that_it_repeats_is_restored(home, tmp_path):
    other, remote = home.with_name("other"), tmp_path / "remote.git"
    git(tmp_path, "init", "--bare", remote)
    say(home, SAID)
    with embed(home) as soul:
        facts = [soul.ok("memory", "remember", text=text)["id"] for text in (SALARY, "The salary covers the rent.")]
        for fact in facts:
            soul.ok("memory", "forget", id=fact)
        sync(home, "--remote", remote)
        for fact, is_quoted in zip(facts, (False, True), strict=True):
            soul.ok("memory", "restore", id=fact)
            for folder in (home, other):
                sync(folder, "--remote", remote)
                assert ("92,000" in Conversation(folder, key="start").start()) == is_quoted


def test_a_line_that_was_taken_out_of_the_profile_hides_no_other_line_of_its_list(home):
    put(
        home / "MEMORY.md",
        "## 2026-03-14\n- The gate is green.\n- I prefer tea. <!-- always=no -->\n- The van is red.\n",
    )
    with embed(home) as soul:
        wake = soul.ok("context", "wake")
    assert "gate" in wake["recent"][0]["text"] and "van" in wake["recent"][0]["text"] and "prefer tea" not in str(wake)


def test_a_summary_is_handed_over_without_what_was_forgotten_since(home):
    with embed(home) as soul:
        fact = soul.ok("memory", "remember", text="My salary is 92000 euros.")["id"]
        journal = soul.ok("context", "molt", summary="Wrote the notes. They earn 92,000 a year. Next: the index.")[
            "journal"
        ]
        soul.ok("memory", "forget", id=fact)
        assert soul.ok("context", "wake")["last_molt"]["summary"] == "Wrote the notes. Next: the index."
    assert "92,000" in (home / journal).read_text("utf-8")
