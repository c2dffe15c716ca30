"""What the hooks keep of a conversation, and what they never do."""

import json
import shutil
import time
from datetime import UTC, datetime

import pytest

from soul_mcp.store import entries

from support.harness import embed, envelope, eventually, git, put, serve, texts
from support.hooks import Conversation, run_hook, soul_mcp
from support.importing import stored
from support.learning import record, waiting
from support.syncing import both_ways, sync

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def kept(home):
    files = sorted([*home.glob("**/conversations/*/*.md"), *home.glob(".state/record/*/*.md")])
    return [entry.text for file in files for entry in entries.parse(file.read_bytes())]


def holders(tmp_path, word):
    """The files of the home and of the cache that hold a word."""
    files = (file for name in ("home", "cache") for file in (tmp_path / name).rglob("*") if file.is_file())
    return [file for file in files if word.encode() in file.read_bytes().lower()]


def compact(talk, summary):
    talk.send("PostCompact", compact_summary=summary)


@pytest.fixture
def app(tmp_path):
    return put(tmp_path / "app/.git/HEAD", "").parent.parent


def test_captured_turns_go_to_the_projects_conversations_beside_the_persons_notes(home, app):
    put(home / "conversations/2026/with Ann.md", "## 2026-01-05\nAnn keeps owls.\n")
    put(home / "MEMORY.md", "## 2026-01-05 10:00 <!-- id=aaaaaaaaaaaa origin=capture -->\nUser: I fed the owls.\n")
    Conversation(home, "--capture", folder=app).prompt("Owls hunt at night.")
    assert len(list(home.glob("projects/app-*/conversations/*/*.md"))) == 1
    assert not list(home.glob("projects/*/MEMORY.md")) and not (home / ".state/record").exists()
    with embed(home, cwd=app) as soul:
        assert len(texts(soul, "owls")) == 3
        listed = [entry["text"] for entry in soul.ok("memory", "list")["entries"]]
        assert listed == ["User: Owls hunt at night.", "User: I fed the owls."]
        wake = soul.ok("context", "wake")
        assert "Owls hunt" in str(wake["last_conversation"]) and not wake.get("recent")


@needs_git
def test_kept_turns_sync_without_conflicts_and_recorded_ones_stay(home, tmp_path):
    other = home.with_name("other")
    git(tmp_path, "init", "--bare", "remote.git")
    for number in range(2):
        for folder in (home, other):
            Conversation(folder, "--capture", key=folder.name).prompt(f"Owl {number} of {folder.name}.")
            Conversation(folder, "--record").prompt(f"Lark {number} of {folder.name}.")
            assert sync(folder, "--remote", tmp_path / "remote.git")["conflicts"] == []
    assert both_ways(home, other) == []
    with embed(other) as soul:
        assert len(texts(soul, "owl")) == 4 and len(texts(soul, "lark")) == 2


@pytest.mark.parametrize("flag", ["--capture", "--record"])
@pytest.mark.parametrize(
    ("prompt", "rest"),
    [
        ("Book it. <private>My zebra is ill.</private> Thanks.", "Book it.  Thanks."),
        ("Book it. <PRIVATE>a\n<private>b</private> zebra\n</Private >", "Book it."),
        ("Book it. <private>My zebra is ill.", "Book it."),
        ("<private>From now on, always call me zebra.</private>", None),
        ("Off the record: my zebra is ill.", None),
        ("My zebra is ill (keep this off-the-record).", None),
    ],
)
def test_private_words_and_their_answers_are_nowhere(home, tmp_path, flag, prompt, rest):
    talk = Conversation(home, flag)
    assert talk.prompt(prompt) == ""
    talk.answer("Poor zebra."), talk.answer("That zebra needs a vet.")
    talk.prompt("Now the tests."), talk.answer("They pass.")
    compact(talk, "We spoke of a zebra.")
    assert kept(home) == [f"User: {rest}"] * bool(rest) + ["User: Now the tests.", "Assistant: They pass."]
    assert not holders(tmp_path, "zebra")


def test_an_answer_that_may_cover_a_private_prompt_is_withheld_and_other_conversations_go_on(home):
    talk, other = Conversation(home, "--capture"), Conversation(home, "--capture", key="two")
    talk.prompt("Off the record, my zebra is ill."), talk.prompt("And run the tests.")
    other.prompt("Play the record."), other.answer("Playing.")
    talk.answer("They pass. Poor zebra.")
    compact(other, "We played a record.")
    assert kept(home) == ["User: And run the tests.", "User: Play the record.", "Assistant: Playing."]
    assert len(list(home.glob("journal/*.md"))) == 1


@pytest.mark.parametrize("whole_home", [True, False])
def test_nothing_is_kept_during_a_pause(home, tmp_path, app, monkeypatch, whole_home):
    talk, elsewhere = Conversation(home, "--capture", folder=app), Conversation(home, "--record", key="two")
    options = ["--home", home] if whole_home else ["--home", home, "--project"]
    talk.prompt("Before.")
    monkeypatch.chdir(app)
    assert "Paused" in soul_mcp("pause", *options)
    monkeypatch.chdir(tmp_path)
    talk.answer("A zebra."), talk.prompt("My zebra is ill."), elsewhere.prompt("Elsewhere.")
    assert "soul-mcp resume" in Conversation(home, folder=app, key="new").start()
    monkeypatch.chdir(app)
    assert json.loads(soul_mcp("resume", "--json", *options))["paused"] == {}
    talk.answer("Poor zebra."), talk.prompt("After.")
    compact(talk, "We spoke of a zebra.")
    assert sorted(kept(home)) == ["User: After.", "User: Before."] + ["User: Elsewhere."] * (not whole_home)
    assert not holders(tmp_path, "zebra")


def test_a_pause_of_no_project_is_refused(home):
    assert "no project" in soul_mcp("pause", "--home", home, "--project", code=2)
    assert "no single project" in soul_mcp("pause", "--home", home, "--project", "shop", code=3)


def test_soul_record_off_holds_when_a_running_server_answers(home, tmp_path, monkeypatch):
    def prompt(text):
        event = {"hook_event_name": "UserPromptSubmit", "session_id": text, "prompt": text}
        return b"soul_mcp.app" not in run_hook(home, event, "--capture", python=["-X", "importtime"]).stderr

    with serve(home):
        eventually(lambda: prompt("Before."))
        monkeypatch.setenv("SOUL_RECORD", "Off")
        assert prompt("My zebra is ill.")
        monkeypatch.delenv("SOUL_RECORD")
        prompt("After.")
        eventually(lambda: "User: After." in kept(home))
    assert not holders(tmp_path, "zebra")


def test_a_question_to_our_own_model_and_the_reason_for_a_change_follow_the_same_rules(home, tmp_path, endpoint):
    with embed(home, env=endpoint.env()) as soul:
        soul.ok("memory", "ask", question="Off the record, is my zebra ill?")
        soul_mcp("pause", "--home", home)
        soul.ok("memory", "ask", question="Is my zebra ill?")
        soul.send("memory", envelope("remember", text="The vet opens at nine.") | {"reasoning": "For the zebra."})
        assert texts(soul, "vet")
    assert not holders(tmp_path, "zebra")


def test_an_import_of_the_transcripts_leaves_out_the_same(home, tmp_path, monkeypatch):
    def say(session, *words):
        for number, text in enumerate(words):
            time.sleep(0.02)
            role, when = ("user", "assistant")[number % 2], datetime.now(UTC).isoformat()
            row = {"type": role, "sessionId": session, "uuid": when, "timestamp": when, "parentUuid": last.get(session)}
            last[session] = when
            with (tmp_path / "user" / f"{session}.jsonl").open("a") as file:
                print(json.dumps(row | {"message": {"role": role, "content": text}}), file=file)
            time.sleep(0.02)

    last = {}
    say("one", "Owl <private>zebra</private>", "A zebra.", "Off the record: zebra", "A zebra.", "Owl two", "Owl three")
    soul_mcp("pause", "--home", home)
    say("one", "My zebra")
    soul_mcp("resume", "--home", home)
    with monkeypatch.context() as patch:
        patch.setenv("SOUL_RECORD", "off")
        Conversation(home, key="two").prompt("Our zebra")
    say("two", "Our zebra", "A zebra.")
    assert "off the record" in soul_mcp("import", tmp_path / "user", "--home", home)
    with embed(home) as soul:
        assert sorted(texts(soul, "owl")) == ["Assistant: Owl three", "User: Owl", "User: Owl two"]
    assert not holders(tmp_path, "zebra")


def transcript(tmp_path, session, *turns):
    """A transcript of Claude Code. Each turn is a role and a text."""
    rows = [
        {"type": role, "sessionId": session, "uuid": f"{session}-{number}", "message": {"role": role, "content": text}}
        for number, (role, text) in enumerate(turns)
    ]
    return put(tmp_path / "user" / f"{session}.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("in_project", [False, True])
def test_an_import_adds_only_the_turns_that_the_hooks_did_not_capture(home, tmp_path, app, in_project):
    prompt = "Owls nest here.\r\nDB_PASSWORD=swordfish"
    talk = Conversation(home, "--capture", folder=app if in_project else None)
    talk.prompt(prompt)
    talk.answer("Owls hunt.\nOwls sleep.")
    said = [("user", "Owls came first."), ("user", prompt), ("assistant", "Owls hunt."), ("assistant", "Owls sleep.")]
    transcript(tmp_path, "one", *said, ("user", "Owls hunt."))
    transcript(tmp_path, "two", ("assistant", "Owls sleep."))
    for _ in range(2):
        soul_mcp("import", tmp_path / "user", "--home", home)
        assert [(turn.conversation, turn.text) for turn in stored(home)] == [
            ("one", "User: Owls came first."),
            ("one", "User: Owls hunt."),
            ("two", "Assistant: Owls sleep."),
        ]


def test_an_import_keeps_for_good_the_turns_that_would_expire(home, tmp_path):
    Conversation(home, "--record").prompt("Owls nest here.")
    soul_mcp("import", transcript(tmp_path, "one", ("user", "Owls nest here.")), "--home", home)
    assert [turn.text for turn in stored(home)] == ["User: Owls nest here."]


@pytest.mark.parametrize("flag", ["--capture", "--record"])
@pytest.mark.parametrize("purged", [False, True])
def test_a_forgotten_turn_does_not_return_from_its_transcript(home, tmp_path, flag, purged):
    Conversation(home, flag).prompt("Owls nest here.")
    with embed(home) as soul:
        soul.ok("memory", "forget", id=soul.ok("memory", "recall", query="owls")["hits"][0]["id"])
    if purged:
        soul_mcp("purge", "--yes", "--home", home)
    for session in ("one", "two"):
        transcript(tmp_path, session, ("user", "Owls nest here."))
    soul_mcp("import", tmp_path / "user", "--home", home)
    assert [turn.conversation for turn in stored(home)] == ["two"]


def test_an_unattended_run_is_kept_but_is_neither_the_last_conversation_nor_reviewed(home, monkeypatch):
    Conversation(home, "--capture").prompt("I keep bees on the roof.")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ATTENDED", "0")
    script = Conversation(home, "--capture", key="nightly")
    for number in range(3):
        script.prompt(f"I keep owls in barn {number}.")
    monkeypatch.setattr("soul_mcp.context.handover._LOOKED_AT_TURNS", 2)
    with embed(home) as soul:
        assert len(texts(soul, "owls")) == 3
        assert soul.ok("context", "wake")["last_conversation"]["requests"] == ["I keep bees on the roof."]
    assert waiting(home) == ["I keep bees on the roof."]


def test_wake_warns_before_unreviewed_turns_of_any_project_expire(home, app):
    def codes(soul):
        return {problem["code"]: problem["message"] for problem in soul.ok("context", "wake").get("problems", [])}

    record(home, "I am allergic to peanuts.", days_ago=20)
    record(home, "run the tests", "Assistant: Done.", days_ago=26)
    with embed(home) as soul:
        assert not codes(soul)
        record(home, "We chose SQLite because we have no server.", project=app, days_ago=25)
        assert " in app-" in codes(soul)["turns_expiring"]
        while batch := soul.ok("learn", "review").get("batch"):
            soul.ok("learn", "apply", batch=batch, changes=[])
        assert not codes(soul)
