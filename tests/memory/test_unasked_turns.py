"""No unasked reply quotes a turn that repeats a forgotten or replaced entry."""

import json
import shutil

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config

from support.harness import embed, git, texts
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
