import json
import subprocess
import sys

import pytest

from soul_mcp.config import Config
from soul_mcp.context import notification
from soul_mcp.store.home import Home

from support.harness import embed

FACTS = [
    "The staging database listens on port 6543.",
    "Marit is allergic to hazelnuts.",
    "Invoices go out on the first Monday of the month.",
    "The bicycle lock is in the hallway drawer.",
]
QUESTION = "Which port does the staging database listen on?"


def send(home, data, *flags, python=()):
    command = [sys.executable, *python, "-m", "soul_mcp", "hook", "--home", str(home), *flags]
    done = subprocess.run(command, input=data, capture_output=True, timeout=60)
    assert done.returncode == 0
    return done


def hook(home, name, *flags, **fields):
    """The context that the host is given."""
    done = send(home, json.dumps({"hook_event_name": name, **fields}).encode(), *flags)
    assert not done.stderr
    if not done.stdout:
        return ""
    reply = json.loads(done.stdout)["hookSpecificOutput"]
    assert reply["hookEventName"] == name
    return reply["additionalContext"]


def remember(home, *texts, **flags):
    with embed(home, **flags) as soul:
        for text in texts:
            soul.ok("memory", "remember", text=text)


def length_in_javascript(text):
    return len(text.encode("utf-16-le")) // 2


def test_a_session_starts_awake(home):
    remember(home, *FACTS)
    (home / "SOUL.md").write_text("I am Wren from Đà Nẵng.", "utf-8")
    context = hook(home, "SessionStart", source="startup")
    assert "I am Wren from Đà Nẵng." in context and FACTS[-1] in context


@pytest.mark.parametrize("filler", ["word ", "🎉", "\n.\n"])
def test_both_caps_hold_for_long_texts(home, filler):
    remember(home, *(f"{FACTS[0]} Copy {number}. {filler * 900}" for number in range(4)))
    (home / "SOUL.md").write_text("I am Wren. " + filler * 20_000, "utf-8")
    (home / "system" / "pad.md").write_text("Open: the roof. " + filler * 20_000, "utf-8")
    context = hook(home, "SessionStart")
    assert "I am Wren." in context and "Open: the roof." in context
    assert length_in_javascript(context) <= 10_000
    notification.publish(Home.open(Config.load(str(home))), [{"voice": "present", "text": "Rest. " + filler * 5000}])
    context = hook(home, "UserPromptSubmit", prompt=QUESTION)
    assert "6543" in context and "Rest." in context
    assert length_in_javascript(context) <= 2_000


def test_a_prompt_gets_what_bears_on_it_or_nothing_and_is_not_stored(home):
    remember(home, *FACTS, "User: OK, thanks! Go ahead.")
    before = (home / "MEMORY.md").read_bytes()
    context = hook(home, "UserPromptSubmit", prompt=QUESTION)
    assert FACTS[0] in context and "hazelnuts" not in context
    for prompt in ("Write a haiku about the autumn rain.", "OK, go ahead.", None, "\ud83c"):
        assert hook(home, "UserPromptSubmit", prompt=prompt) == ""
    assert hook(home, "Stop", last_assistant_message="Done.") == ""
    assert (home / "MEMORY.md").read_bytes() == before


def test_a_prompt_past_the_limit_of_a_query_is_still_answered(home):
    remember(home, *FACTS)
    assert FACTS[0] in hook(home, "UserPromptSubmit", prompt="-" * 100_000 + QUESTION)


def test_a_notification_comes_once(home):
    notification.publish(Home.open(Config.load(str(home))), [{"voice": "present", "text": "Check the backups."}])
    assert "Check the backups." in hook(home, "UserPromptSubmit", prompt="hello")
    assert hook(home, "UserPromptSubmit", prompt="hello") == ""


def test_a_compaction_is_a_molt(home):
    summary = "<analysis>Notes on <summary> tags.</analysis>\n<summary>\nThe roof is half done.\n</summary>"
    assert hook(home, "PostCompact", compact_summary=summary) == ""
    assert hook(home, "PostCompact", compact_summary=" ") == ""
    (entry,) = (home / "journal").iterdir()
    assert b"analysis" not in entry.read_bytes()
    assert "The roof is half done." in hook(home, "SessionStart")


def test_capture_stores_both_turns_without_their_secrets(home):
    token = "ghp_" + "a1" * 18
    assert hook(home, "UserPromptSubmit", "--capture", prompt=f"Deploy Petrel with {token}") == ""
    assert hook(home, "Stop", "--capture", last_assistant_message="Petrel is deployed.") == ""
    text = (home / "MEMORY.md").read_text("utf-8")
    assert "User: Deploy Petrel" in text and "Assistant: Petrel is deployed." in text
    assert [row["action"] for row in Home.open(Config.load(str(home))).activity.rows(9)] == ["capture"] * 2
    assert not any(token.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_the_project_is_that_of_the_events_folder(home, tmp_path):
    for name in ("one", "two"):
        (tmp_path / name / ".git").mkdir(parents=True)
    remember(home, *FACTS, cwd=tmp_path / "one")
    assert FACTS[0] in hook(home, "UserPromptSubmit", prompt=QUESTION, cwd=str(tmp_path / "one"))
    assert hook(home, "UserPromptSubmit", prompt=QUESTION, cwd=str(tmp_path / "two")) == ""


def test_reading_events_create_no_home(home):
    hook(home, "SessionStart")
    hook(home, "UserPromptSubmit", prompt=QUESTION)
    hook(home, "SomethingNew", "--capture", prompt=QUESTION)
    assert not home.exists()


@pytest.mark.parametrize(
    ("data", "flags", "cause"),
    [
        (b"", [], b"not a Claude Code event"),
        (b"[1]", [], b"not a Claude Code event"),
        (b"\xff{", [], b"not a Claude Code event"),
        (b"{}", ["--captur"], b"--captur"),
        (b"{}", ["--project"], b"--project"),
        (b'{"hook_event_name": "PostCompact", "compact_summary": "x"}', ["--read-only"], b"read-only"),
    ],
)
def test_a_fault_is_one_line_on_stderr_and_never_fails_the_host(home, data, flags, cause):
    done = send(home, data, *flags)
    assert not done.stdout and cause in done.stderr and done.stderr.count(b"\n") == 1
    assert not home.exists()


def test_a_held_lock_costs_the_capture_but_not_the_answer(home):
    remember(home, *FACTS)
    event = json.dumps({"hook_event_name": "UserPromptSubmit", "prompt": QUESTION}).encode()
    with Home.open(Config.load(str(home))).writer.lock(home / "MEMORY.md"):
        done = send(home, event, "--capture")
    assert b"6543" in done.stdout and b"gave up" in done.stderr


def test_no_heavy_library_is_imported(home):
    remember(home, *FACTS)
    for name in ("SessionStart", "UserPromptSubmit"):
        event = json.dumps({"hook_event_name": name, "prompt": QUESTION}).encode()
        done = send(home, event, python=["-X", "importtime"])
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
        assert b"6543" in done.stdout and "json" in imported
        assert not imported & {"click", "pydantic", "asyncio", "mcp"}
