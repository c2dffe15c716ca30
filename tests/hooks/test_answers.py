"""What each host's events are answered with, and what they leave in the home."""

import json
import os
import time

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.context import notification

from support.harness import TOKEN, embed, put
from support.hooks import EVENTS, FACTS, QUESTION, Conversation, recorded, remember, remember_long_ago, run_hook

RULE = "Always use pnpm, and never npm."
every_host = pytest.mark.parametrize("host", EVENTS)


def length_in_javascript(text):
    return len(text.encode("utf-16-le")) // 2


def opened(home):
    return App(Config.load(str(home))).services.home


def notify(home, text):
    notification.publish(opened(home), [{"voice": "present", "text": text}])


@every_host
def test_a_whole_turn_wakes_recalls_and_is_recorded(home, host):
    remember_long_ago(home, *FACTS)
    remember(home, "I am allergic to hazelnuts.")
    put(home / "SOUL.md", "I am Wren from Đà Nẵng.")
    talk = Conversation(home, "--record", host=host)
    start = talk.start()
    assert all(text in start for text in ("I am Wren from Đà Nẵng.", "hazelnuts", "Shelf 11")) and "6543" not in start
    context = talk.prompt(QUESTION)
    assert FACTS[0] in context and "bicycle" not in context
    assert talk.answer(f"It is 6543, and the token is {TOKEN}.") == ""
    assert recorded(home)[0] == f"User: {QUESTION}" and recorded(home)[1].startswith("Assistant: It is 6543")
    assert not any(TOKEN.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())
    with embed(home) as soul:
        assert soul.ok("context", "wake")["last_conversation"]["host"] == host


def test_the_next_conversation_in_another_host_knows_where_the_last_ended(home):
    first = Conversation(home, "--record", host="codex")
    first.prompt("Drop the gift cards and start on the wishlist.")
    first.answer("The wishlist table is in place.")
    second = Conversation(home, "--record", host="gemini", key="two")
    start = second.start()
    assert "start on the wishlist" in start and "table is in place" in start
    assert second.prompt("Is the wishlist table in place?") == ""


def test_a_conversation_is_not_echoed_to_itself_but_reaches_another(home):
    remember(home, *FACTS[1:])
    talk = Conversation(home, "--record")
    talk.prompt(FACTS[0])
    assert talk.prompt(QUESTION) == ""
    assert FACTS[0] in Conversation(home, key="two").prompt(QUESTION)


def test_an_earlier_asking_of_a_question_is_not_recalled(home):
    remember(home, *FACTS)
    Conversation(home, "--record").prompt(QUESTION)
    recalled = Conversation(home, key="two").prompt(QUESTION)
    assert FACTS[0] in recalled and QUESTION not in recalled


@pytest.mark.parametrize("filler", ["word ", "🎉", "\n.\n"])
def test_both_caps_hold_for_long_texts(home, filler):
    remember_long_ago(home, *(f"{FACTS[0]} Copy {number}. {filler * 900}" for number in range(4)))
    remember(home, *(f"Always use tool {number}. {filler * 40}" for number in range(30)))
    put(home / "SOUL.md", "I am Wren. " + filler * 20_000)
    put(home / "system" / "pad.md", "Open: the roof. " + filler * 20_000)
    Conversation(home, "--record", key="earlier").prompt("Paint the fence. " + filler * 5000)
    talk = Conversation(home, host="cursor")
    context = talk.start()
    for text in ("I am Wren.", "Open: the roof.", "Always use tool", "Paint the fence."):
        assert text in context
    assert length_in_javascript(context) <= 10_000
    notify(home, "Rest. " + filler * 5000)
    context = talk.prompt(QUESTION)
    assert "6543" in context and "Rest." in context
    assert length_in_javascript(context) <= 2_000
    talk.send("preCompact")
    context = talk.prompt(QUESTION)
    assert "I am Wren." in context and "6543" in context
    assert length_in_javascript(context) <= 10_000


def test_a_prompt_gets_what_bears_on_it_or_nothing_and_is_not_stored(home):
    remember(home, *FACTS, "User: OK, thanks! Go ahead.")
    before = (home / "MEMORY.md").read_bytes()
    talk = Conversation(home)
    assert FACTS[0] in talk.prompt(QUESTION)
    for prompt in ("Write a haiku about the autumn rain.", "OK, go ahead.", None, "\ud83c"):
        assert talk.prompt(prompt) == ""
    assert talk.answer("Done.") == ""
    assert (home / "MEMORY.md").read_bytes() == before and not recorded(home)


def test_a_prompt_past_the_limit_of_a_query_is_still_answered(home):
    remember(home, *FACTS)
    assert FACTS[0] in Conversation(home).prompt("-" * 100_000 + QUESTION)


@every_host
def test_nothing_is_given_twice_within_a_conversation(home, host):
    remember_long_ago(home, FACTS[0], FACTS[0].replace("staging", "Staging") + "\n")
    remember(home, FACTS[3])
    put(home / "system" / "pad.md", "The roof tiles arrive from Delft on Friday.")
    talk = Conversation(home, host=host)
    assert "Delft" in talk.start()
    assert talk.prompt("When do the roof tiles arrive from Delft?") == ""
    assert talk.prompt("Is the bicycle lock in the hallway drawer?") == ""
    assert talk.prompt(QUESTION).count("6543") == 1
    assert talk.prompt("The staging database listens on which port?") == ""
    assert "6543" in Conversation(home, host=host, key="two").prompt(QUESTION)


def test_the_pad_is_not_recalled_even_if_the_start_was_not_seen(home):
    remember(home, *FACTS)
    put(home / "system" / "pad.md", "The roof tiles arrive from Delft on Friday.")
    assert Conversation(home, key="").prompt("When do the roof tiles arrive from Delft?") == ""


@pytest.mark.parametrize(("host", "wakes"), [("claude-code", False), ("codex", False), ("gemini", True)])
def test_a_resumed_conversation_wakes_only_if_its_host_dropped_the_first_wake(home, host, wakes):
    remember_long_ago(home, *FACTS)
    talk = Conversation(home, host=host)
    talk.start()
    talk.prompt(QUESTION)
    assert ("Shelf 11" in talk.start("resume")) == wakes
    assert ("6543" in talk.prompt(QUESTION)) == wakes


@pytest.mark.parametrize("start_comes_first", [True, False])
def test_a_compaction_is_a_molt_whose_summary_is_not_given_back(home, start_comes_first):
    remember_long_ago(home, *FACTS)
    talk = Conversation(home)
    talk.start()
    talk.prompt(QUESTION)
    summary = "<analysis>Notes on <summary> tags.</analysis>\n<summary>\nThe roof is half done.\n</summary>"
    start = talk.start("compact") if start_comes_first else ""
    assert talk.send("PostCompact", compact_summary=summary) == ""
    assert talk.send("PostCompact", compact_summary=" ") == ""
    start = start or talk.start("compact")
    assert "Shelf 11" in start and "roof" not in start
    assert "The roof is half done." in Conversation(home, key="two").start()
    assert "6543" in talk.prompt(QUESTION) and talk.prompt("What does shelf 11 hold? Jam?").count("Shelf 11") == 0
    (entry,) = (home / "journal").iterdir()
    assert b"analysis" not in entry.read_bytes()


@pytest.mark.parametrize("host", ["cursor", "vscode", "gemini"])
def test_where_no_start_follows_a_compaction_the_next_prompt_wakes(home, host):
    remember_long_ago(home, *FACTS)
    talk = Conversation(home, host=host)
    talk.start()
    talk.prompt(QUESTION)
    if host == "gemini":
        talk.send("PreCompress", trigger="auto")
        assert talk.prompt(QUESTION) == ""
        put(talk.transcript, {"type": "user", "content": [{"text": "<state_snapshot>Ports.</state_snapshot>"}]})
    else:
        talk.send("preCompact" if host == "cursor" else "PreCompact", trigger="auto")
    context = talk.prompt(QUESTION)
    assert "Shelf 11" in context and "6543" in context
    assert talk.prompt(QUESTION) == ""
    assert not (home / "journal").exists()


def test_a_notification_comes_once(home):
    notify(home, "Check the backups.")
    assert "Check the backups." in Conversation(home).prompt("hello")
    assert Conversation(home, key="two").prompt("hello") == ""
    notify(home, "Mind the gap.")
    talk = Conversation(home, key="three")
    assert "Mind the gap." in talk.start() and talk.prompt("hello") == ""


def test_a_rule_or_a_correction_gets_one_line_that_suggests_remember(home):
    talk = Conversation(home)
    for prompt in ("From now on, always use pnpm in this repository.", "No, I told you not to use tabs."):
        (line,) = talk.prompt(prompt).splitlines()
        assert "`remember`" in line
        assert talk.prompt(prompt) == ""
    assert talk.prompt("Why does the build always fail?") == ""
    assert Conversation(home, "--read-only", key="two").prompt("From now on, always use pnpm.") == ""


@pytest.mark.parametrize("flag", ["--record", "--capture"])
def test_what_the_person_did_not_type_is_neither_recalled_for_nor_stored(home, flag):
    remember_long_ago(home, *FACTS)
    talk = Conversation(home, flag, host="gemini")
    assert talk.prompt(f"<task-notification>\n<result>{QUESTION}</result>\n</task-notification>") == ""
    assert talk.send("BeforeAgent", prompt=QUESTION, agent_id="a subagent") == ""
    assert FACTS[0] in talk.prompt(f"<hook_context>{talk.start()}</hook_context>\n\n{QUESTION}")
    talk.answer("[no response text]")
    with embed(home) as soul:
        texts = [entry["text"] for entry in soul.ok("memory", "list", limit=50)["entries"]]
    assert [text for text in texts if text.startswith(("User:", "Assistant:"))] == [f"User: {QUESTION}"]


def test_capture_stores_both_turns_once_without_their_secrets(home):
    talk = Conversation(home, "--capture", "--record")
    assert talk.prompt(f"Deploy Petrel with {TOKEN}") == ""
    assert talk.answer("Petrel is deployed.") == ""
    assert talk.prompt("Is Petrel deployed?") == ""
    (file,) = home.glob("conversations/*/*.md")
    text = file.read_text("utf-8")
    assert "User: Deploy Petrel" in text and "Assistant: Petrel is deployed." in text and not recorded(home)
    assert [row["action"] for row in opened(home).activity.rows(9)] == ["capture"] * 3
    assert not any(TOKEN.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.fixture
def checkouts(home, tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    for folder in (one, two, one / "vendor"):
        (folder / ".git").mkdir(parents=True)
    remember(home, *FACTS, cwd=one)
    return one, two


@every_host
def test_the_project_is_that_of_the_events_folder(home, checkouts, host):
    assert FACTS[0] in Conversation(home, host=host, folder=checkouts[0]).prompt(QUESTION)
    assert Conversation(home, host=host, key="two", folder=checkouts[1]).prompt(QUESTION) == ""


def test_the_project_stays_when_the_agent_enters_another_checkout(home, checkouts, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(checkouts[0]))
    assert FACTS[0] in Conversation(home, folder=checkouts[0] / "vendor").prompt(QUESTION)


def test_a_cursor_window_without_a_folder_is_in_no_project(home, checkouts, monkeypatch):
    monkeypatch.chdir(checkouts[0])
    assert Conversation(home, host="cursor").prompt(QUESTION) == ""


def test_hosts_that_also_run_claude_codes_hooks_are_answered_once(home):
    remember_long_ago(home, *FACTS)
    own, borrowed = Conversation(home, "--record", host="vscode"), Conversation(home, "--record")
    borrowed.fields = own.fields
    assert borrowed.start("new") and not own.start("new")
    assert borrowed.prompt(QUESTION) and not own.prompt(QUESTION)
    own.answer("It is 6543.")
    borrowed.send("Stop")
    assert recorded(home) == [f"User: {QUESTION}", "Assistant: It is 6543."]
    assert Conversation(home, key="two").reply("SessionStart", cursor_version="3.20.17") == {}


def test_vs_code_does_not_take_an_earlier_answer_for_the_last(home):
    talk = Conversation(home, "--record", host="vscode")
    rows = [{"type": "assistant.message", "data": {"content": "Old."}}, {"type": "user.message"}, 7]
    put(talk.transcript, "\n".join(map(json.dumps, rows)))
    talk.send("Stop")
    assert not recorded(home)


def test_reading_events_create_no_home_and_keep_no_text(home, tmp_path):
    talk = Conversation(home)
    talk.start()
    talk.prompt(QUESTION)
    Conversation(home, "--capture").send("SomethingNew", prompt=QUESTION)
    assert not home.exists()
    assert not any(b"staging" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_copilots_runtime_gets_the_text_where_it_looks_for_it(home, monkeypatch):
    remember(home, RULE)
    assert "additionalContext" not in Conversation(home).reply("SessionStart")
    monkeypatch.setenv("COPILOT_PROJECT_DIR", str(home.parent))
    for host in ("vscode", "claude-code"):
        reply = Conversation(home, host=host, key=host).reply("SessionStart")
        assert RULE in reply["additionalContext"] == reply["hookSpecificOutput"]["additionalContext"]


@pytest.mark.parametrize("host", ["claude-code", "codex", "vscode"])
def test_each_subagent_gets_the_standing_rules_and_nothing_else(home, host):
    talk = Conversation(home, host=host)
    assert talk.send("SubagentStart", agent_id="first") == ""
    remember(home, RULE, FACTS[3])
    talk.start()
    for agent in ("second", "third"):
        context = talk.send("SubagentStart", agent_id=agent)
        assert RULE in context and FACTS[3] not in context


def test_the_tasks_of_vs_codes_subagents_are_not_taken_for_the_persons_words(home):
    own, borrowed = Conversation(home, "--record", host="vscode"), Conversation(home, "--record")
    borrowed.fields = own.fields
    events = [
        ("UserPromptSubmit", {"prompt": "Review both services."}),
        *(("SubagentStart", {"agent_id": agent}) for agent in "ab"),
        *[("UserPromptSubmit", {"prompt": "Never trust the tests."})] * 2,
        ("UserPromptSubmit", {"prompt": "Now merge them."}),
    ]
    for second, (name, fields) in enumerate(events):
        for hook in (own, borrowed):
            hook.send(name, timestamp=f"2026-05-01T10:00:0{second}Z", **fields)
    assert recorded(home) == ["User: Review both services.", "User: Now merge them."]


def test_a_subagent_that_never_got_its_task_costs_no_prompt(home, tmp_path):
    talk = Conversation(home, "--record", host="vscode")
    talk.send("SubagentStart", agent_id="cancelled")
    for file in (tmp_path / "cache" / "conversations").iterdir():
        os.utime(file, (time.time() - 60,) * 2)
    talk.prompt("Paint the fence.")
    talk.prompt("Mend the roof.")
    assert recorded(home) == ["User: Paint the fence.", "User: Mend the roof."]


@pytest.mark.parametrize("code_page", ["cp1252", "cp932", "ascii"])
def test_cursors_prompt_is_recorded_as_typed_whatever_powershell_made_of_it(home, tmp_path, monkeypatch, code_page):
    monkeypatch.setenv("TEMP", str(tmp_path))
    typed = "Zoë says 内容教えて"
    event = {"conversation_id": "one", "generation_id": "g", "prompt": typed, "hook_event_name": "beforeSubmitPrompt"}
    original = json.dumps(event, ensure_ascii=False)
    put(tmp_path / "cursor-hook-payload-1-2-a.json", original)
    put(tmp_path / "cursor-hook-payload-1-3-b.json", event | {"conversation_id": "two", "prompt": "Another window."})
    piped = original.encode().decode(code_page, "replace").encode("utf-8-sig") + b"\r\n"
    run_hook(home, piped, "--host", "cursor", "--record")
    assert recorded(home) == [f"User: {typed}"]


def test_a_second_reply_is_not_recorded(home):
    talk = Conversation(home, "--record")
    talk.prompt("Fix the gate.")
    talk.answer("The gate is fixed.")
    talk.send("Stop", last_assistant_message="I have saved my notes.", stop_hook_active=True)
    assert recorded(home) == ["User: Fix the gate.", "Assistant: The gate is fixed."]


@pytest.mark.parametrize("told_by", ["its end", "its process", "nothing"])
def test_after_a_clear_the_last_conversation_is_never_another_windows(home, monkeypatch, told_by):
    def window(number):
        monkeypatch.setenv("CLAUDE_PID", str(number) if told_by == "its process" else "")

    talks = [Conversation(home, "--record", key=key) for key in ("cleared", "other")]
    for number, task in enumerate(["Paint the fence.", "Mend the roof."]):
        window(number)
        talks[number].start()
        talks[number].prompt(task)
    window(0)
    if told_by == "its end":
        talks[0].send("SessionEnd", reason="clear")
    talks[1].send("SessionEnd", reason="logout")
    start = Conversation(home, "--record", key="new").start("clear")
    assert "roof" not in start and ("fence" in start) == (told_by != "nothing")


def test_a_molt_that_work_has_overtaken_is_no_handover_after_a_clear_of_an_unknown_conversation(home):
    with App(Config.load(str(home))) as app:
        app.services.context.molt("Next: tile the roof.")
        app.services.memory.record.add("one", "User", "The roof is done, so sweep the yard.")
        wake = app.services.context.wake(cleared="")
    assert wake.overtaken_molt and not wake.last_molt and not wake.last_conversation


def test_a_compactions_summary_is_no_handover_once_its_conversation_has_gone_on(home):
    talk = Conversation(home)
    talk.send("PostCompact", compact_summary="Next: tile the roof.")
    Conversation(home, key="two").prompt("Paint the fence.")
    assert "tile the roof" in Conversation(home, key="three").start()
    talk.prompt("The roof is done, so sweep the yard.")
    assert "tile the roof" not in Conversation(home, key="four").start()


@pytest.mark.parametrize("host", ["claude-code", "codex", "cursor"])
def test_a_run_that_its_host_marks_as_unattended_is_kept_but_is_not_the_last_conversation(home, monkeypatch, host):
    Conversation(home, "--record", key="person").prompt("Paint the fence.")
    script = Conversation(home, "--record", host=host)
    if host == "claude-code":
        monkeypatch.setenv("CLAUDE_CODE_SESSION_ATTENDED", "0")
    elif host == "codex":
        put(script.transcript, {"type": "session_meta", "payload": {"source": "exec"}})
    else:
        script.send("sessionStart", is_background_agent=True)
        script.send("preCompact")
    script.prompt("Check the links.")
    start = Conversation(home, host="gemini", key="next").start()
    assert "User: Check the links." in recorded(home) and "Paint the fence." in start and "links" not in start
