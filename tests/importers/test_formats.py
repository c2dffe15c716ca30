"""What each host and service exports, and which project it goes to."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soul_mcp.exceptions import InvalidArgument, SoulError

from support.exports import CHATGPT, CLAUDE, CLAUDE_CODE, GRAPH, code_row, damaged, lines
from support.harness import embed, put, put_all, texts
from support.importing import bring, live, pack, stored

AT = "2026-09-15T13:04:00.000Z"
SAID = ["User: The database is on port 5433.", "Assistant: Noted."]
PROMPT, ANSWER = (turn.partition(": ")[2] for turn in SAID)


def codex_row(kind, **payload):
    return {"timestamp": AT, "type": kind, "payload": payload}


def codex_item(kind, block, text):
    return codex_row(
        "event_msg", type="item_completed", item={"type": kind, "content": [{"type": block, "text": text}]}
    )


def codex(folder):
    injected = [{"type": "input_text", "text": "<environment_context>x</environment_context>"}]
    return [
        codex_row("session_meta", id="s1", cwd=folder),
        codex_row("response_item", type="message", role="user", content=injected),
        codex_item("UserMessage", "text", PROMPT),
        codex_row("response_item", type="message", role="assistant", content=[{"type": "output_text", "text": ANSWER}]),
        codex_item("AgentMessage", "Text", ANSWER),
    ]


def early_codex(folder):
    said = [("user_message", PROMPT), ("agent_reasoning", "Hmm."), ("agent_message", ANSWER)]
    return [codex(folder)[0], *(codex_row("event_msg", type=kind, message=text) for kind, text in said)]


def gemini(folder):
    def row(name, kind, content):
        return {"id": name, "timestamp": AT, "type": kind, "content": content}

    return [
        {"sessionId": "s1", "projectHash": hashlib.sha256(folder.encode()).hexdigest(), "kind": "main"},
        row("0", "user", [{"text": "<session_context>Folders.</session_context>"}]),
        row("1", "user", [{"text": f"<hook_context>Our wake.</hook_context>\n\n{PROMPT}"}]),
        row("2", "gemini", ""),
        {"$set": {"lastUpdated": AT}},
        row("2", "gemini", ANSWER),
        row("3", "user", [{"functionResponse": {"name": "ls"}}]),
        row("4", "user", [{"text": "Taken back."}]),
        {"$rewindTo": "4"},
    ]


def cursor(folder):
    typed = f"<timestamp>Tuesday, Sep 15, 2026, 3:04 PM (UTC+2)</timestamp>\n<user_query>\n{PROMPT}\n</user_query>"
    said = [("user", typed), ("assistant", ANSWER)]
    rows = [{"role": role, "message": {"content": [{"type": "text", "text": text}]}} for role, text in said]
    return [*rows, {"type": "turn_ended"}]


def claude_code(folder):
    said = [("user", PROMPT, folder), ("assistant", ANSWER, "/elsewhere")]
    return [code_row(role, role, text, cwd=cwd, timestamp=AT, sessionId="s1") for role, text, cwd in said]


def slug(folder):
    return re.sub("[^A-Za-z0-9]", "-", str(folder))


TRANSCRIPTS = {
    "codex": (codex, "sessions/2026/09/15/rollout-s1.jsonl"),
    "codex early": (early_codex, "sessions/2026/01/15/rollout-s1.jsonl"),
    "gemini": (gemini, "tmp/my-api/chats/session-s1.jsonl"),
    "cursor": (cursor, "projects/{}/agent-transcripts/s1/s1.jsonl"),
    "claude-code": (claude_code, "projects/-{}/s1.jsonl"),
}


@pytest.fixture
def checkouts(tmp_path):
    return [put(tmp_path.resolve() / name / ".git" / "config", "").parents[1] for name in ("my_api.v2", "shop")]


def recalled_in(home, folder):
    with embed(home, cwd=folder) as soul:
        return texts(soul, "database port")


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_a_transcript_goes_to_its_project_with_only_what_was_said(home, tmp_path, checkouts, name, zipped):
    (rows, path), (api, shop), host = TRANSCRIPTS[name], checkouts, name.split()[0]
    files = {
        path.format(slug(api).lstrip("-")): lines(*rows(str(api))),
        "projects.json": json.dumps({"projects": {str(shop): "shop", str(api): "my-api"}}),
    }
    put_all(source := tmp_path / "host", files)
    report = bring(home, pack(tmp_path / "host.zip", files) if zipped else source)
    assert (report.added.formats, live(home), report.errors) == ({host: 2}, SAID, [])
    when = datetime(2026, 9, 15, 13, 4, tzinfo=UTC)
    assert {(turn.conversation, turn.title, turn.via, turn.when) for turn in stored(home)} == {
        ("s1", "my_api.v2", host, when)
    }
    assert SAID[0] in recalled_in(home, api) and not recalled_in(home, shop)
    assert bring(home, source).imported == 0


def test_a_named_project_takes_all_and_a_folder_that_is_gone_is_not_shared(home, tmp_path, checkouts):
    _, shop = checkouts
    source = put(tmp_path / "a.jsonl", lines(*claude_code("D:\\work\\api")))
    assert [name[:4] for name in bring(home, source).added.projects] == ["api-"]
    assert not recalled_in(home, shop)
    bring(home, source, project=shop)
    assert SAID[0] in recalled_in(home, shop)


@pytest.mark.parametrize("with_transcript", [False, True])
def test_a_memory_folder_goes_to_its_project(home, tmp_path, checkouts, with_transcript):
    api, shop = checkouts
    folder = tmp_path / "claude" / "projects" / ("-shortened" if with_transcript else slug(api))
    if with_transcript:
        put(folder / "s1.jsonl", lines(*claude_code(str(api))))
    bring(home, put(folder / "memory" / "db.md", f"# db\n{PROMPT}").parent)
    assert recalled_in(home, api) == [f"# db\n{PROMPT}"] and not recalled_in(home, shop)


def test_prompts_typed_while_the_agent_works_are_each_taken_once(home, tmp_path):
    def queued(text, operation="enqueue"):
        return {"type": "queue-operation", "operation": operation, "content": text, "timestamp": AT, "sessionId": "s"}

    def attached(text):
        return code_row(text, "attachment", None, attachment={"type": "queued_command", "prompt": text})

    command = "<command-message>review</command-message>\n<command-name>/review</command-name>\n<command-args>"
    notice = "<task-notification>Done.</task-notification>"
    rows = [
        *(queued("one"), queued(None, "dequeue"), code_row("1", "user", "one")),
        *(queued("two"), queued(None, "remove"), attached("two"), code_row("2", "assistant", "Yes.")),
        *(attached("three"), code_row("3", "user", "three"), queued(notice), attached(notice)),
        *(queued("/review the cache"), code_row("4", "user", command + "the cache</command-args>"), queued("/clear")),
        *(
            queued("a typo"),
            queued("a typo", "popAll"),
            code_row("5", "assistant", "Ok."),
            code_row("6", "user", "two"),
        ),
        *(queued("four"), {"type": "custom-title", "customTitle": "Counting", "sessionId": "s"}),
    ]
    bring(home, put(tmp_path / "a.jsonl", lines(*rows)))
    said = ["one", "two", "Yes.", "three", "/review the cache", "Ok.", "two", "four"]
    assert [text.partition(": ")[2] for text in live(home)] == said
    assert {turn.title for turn in stored(home)} == {"Counting"}


def claude_chat(account, *messages):
    rows = [
        {
            "uuid": name,
            "parent_message_uuid": parent or "00000000-0000-4000-8000-000000000000",
            "sender": sender,
            "created_at": f"2026-09-15T13:0{minute}:00Z",
            "content": [{"type": "injected_prompt_block", "text": "Injected."}, {"type": "text", "text": name}],
        }
        for minute, (name, parent, sender) in enumerate(messages)
    ]
    return {"uuid": f"chat-{account}", "name": "Plans", "account": {"uuid": account}, "chat_messages": rows}


CHAT = claude_chat(
    "u1",
    ("Paris?", "", "human"),
    ("Rainy.", "Paris?", "assistant"),
    ("Rome?", "", "human"),
    ("Hot.", "Rome?", "assistant"),
)
MEMORIES = {
    "conversations_memory": "Lives in Porto.",
    "project_memories": {"p1": "Chapter two is done."},
    "memory_files": [{"path": "/food.md", "content": "Eats no fish.", "updated_at": AT}],
}
PROJECT = {
    "uuid": "p1",
    "name": "Thesis",
    "creator": {"uuid": "u1"},
    "prompt_template": "Cite sources.",
    "docs": [{"filename": "outline.md", "content": "Three parts."}],
}
OF_ONE_ACCOUNT = [
    *("User: Rome?", "Assistant: Hot.", "Lives in Porto.", "Project Thesis\n\nChapter two is done.", "Eats no fish."),
    *("Project Thesis\n\nCite sources.", "outline.md\n\nThree parts."),
]


def claude_export(folder, chats=(CHAT,), memories=MEMORIES, **more):
    put(folder / "manifest-1.json", {"data_files": [{"export_url": "https://example.com/export/one-time-link"}]})
    pack(folder / "conversations-000.zip", {"conversations.json": json.dumps(chats)})
    pack(folder / "memories-000.zip", {"memories/u1.json": json.dumps(memories)})
    pack(folder / "projects-000.zip", {"projects/p1.json": json.dumps(PROJECT, indent=2)})
    put_all(folder, more)
    return folder


def test_claudes_export_zipped_or_not(home, tmp_path):
    folder = claude_export(tmp_path / "export")
    assert bring(home, folder).skipped["messages that were edited or regenerated"] == 2
    assert live(home) == OF_ONE_ACCOUNT
    for archive in list(folder.glob("*.zip")):
        shutil.unpack_archive(archive, archive.with_suffix(""))
        archive.unlink()
    assert bring(home, folder).imported == 0
    assert not any(b"one-time-link" in file.read_bytes() for file in home.rglob("*") if file.is_file())
    bring(home, claude_export(tmp_path / "later", memories=MEMORIES | {"conversations_memory": "Lives in Faro."}))
    assert sorted(live(home)) == sorted(text.replace("Porto", "Faro") for text in OF_ONE_ACCOUNT)


def test_a_teams_export_takes_the_account_that_is_named(home, tmp_path):
    people = [{"uuid": f"u{n}", "full_name": f"User {n}", "email_address": f"u{n}@example.com"} for n in (1, 2)]
    others = {"users.json": people, "memories/u2.json": {"conversations_memory": "Is job hunting."}}
    folder = claude_export(tmp_path / "export", [CHAT, claude_chat("u2", ("A raise?", "", "human"))], **others)
    for account in (None, "nobody"):
        with pytest.raises(InvalidArgument, match=r"--account.*u1@example\.com, u2@example\.com"):
            bring(home, folder, account=account)
    assert not home.exists()
    line = [sys.executable, "-m", "soul_mcp", "import", folder, "--home", home, "--account", "U1@example.com", "--json"]
    assert json.loads(subprocess.check_output(line))["imported"] == len(OF_ONE_ACCOUNT)
    assert live(home) == OF_ONE_ACCOUNT


def test_an_account_whose_id_has_capitals_is_found_by_its_address(home, tmp_path):
    people = [{"uuid": key, "full_name": key, "email_address": f"{key}@example.com"} for key in ("A1", "B2")]
    chats = [claude_chat(key, (f"Hello from {key}.", "", "human")) for key in ("A1", "B2")]
    put(tmp_path / "export" / "users.json", people)
    bring(home, put(tmp_path / "export" / "conversations.json", chats).parent, account="a1@example.com")
    assert live(home) == ["User: Hello from A1."]


MEM0 = {"id": "m1", "memory": "Drinks tea", "user_id": "me", "categories": ["food"], "created_at": AT}


@pytest.mark.parametrize("wrap", [list, lambda rows: {"results": rows}, lambda rows: {"memories": rows}])
def test_mem0(home, tmp_path, wrap):
    deleted = {"id": "m2", "content": "Smokes", "state": "deleted", "created_at": AT}
    bring(home, put(tmp_path / "a.json", wrap([MEM0, deleted])))
    assert [(entry.text, entry.when.year, "food" in entry.tags) for entry in stored(home)] == [
        ("Drinks tea", 2026, True)
    ]
    bring(home, put(tmp_path / "b.json", wrap([MEM0 | {"memory": "Drinks coffee"}])))
    assert live(home) == ["Drinks coffee"]


SAMPLES = [*(rows("/work/api") for rows, _ in TRANSCRIPTS.values()), [CHAT], [MEMORIES], [PROJECT], [MEM0]]
SAMPLES += [CHATGPT, CLAUDE, CLAUDE_CODE, GRAPH]


@settings(max_examples=200)
@given(st.data(), st.sampled_from(SAMPLES))
def test_any_damaged_file_imports_once_or_is_refused(tmp_path_factory, data, sample):
    folder = tmp_path_factory.mktemp("fuzz")
    path = put(folder / "export.json", json.dumps(damaged(data, damaged(data, sample))))
    try:
        report = bring(folder / "home", path)
    except SoulError:
        assert not (folder / "home").exists()
    else:
        assert len(stored(folder / "home")) == report.imported
        assert all(entry.when for entry in stored(folder / "home"))
        assert bring(folder / "home", path).imported == 0


@pytest.mark.parametrize("first", [None, "0"])
def test_a_prompt_that_was_rewound_is_left_out_with_its_answers(home, tmp_path, first):
    def row(name, kind, parent, text=None):
        return code_row(name, kind, text or name, parentUuid=parent)

    result = [{"type": "tool_result", "content": "Done."}]
    rows = [
        *(row("Wrong start.", "user", first), row("Odd.", "assistant", "Wrong start.")),
        *(row("Use Redis.", "user", first), row("Reading.", "assistant", "Use Redis.")),
        # Tool calls that run side by side fork the tree too.
        *(row("r1", "user", "Reading.", result), row("Read.", "assistant", "Reading."), row("s", "system", "Read.")),
        *(row("Drop the table.", "user", "s"), row("Dropped.", "assistant", "Drop the table.")),
        *(row("Keep the table.", "user", "Read."), row("Kept.", "assistant", "Keep the table.")),
        code_row("boundary", "system", None, parentUuid=None, logicalParentUuid="Kept."),
        row("Go on.", "user", "boundary"),
    ]
    report = bring(home, put(tmp_path / "a.jsonl", lines(*rows)))
    said = ["Use Redis.", "Reading.", "Read.", "Keep the table.", "Kept.", "Go on."]
    assert [text.partition(": ")[2] for text in live(home)] == said
    assert report.skipped["messages that were edited or regenerated"] == 4


@pytest.mark.parametrize("form", ["wrapped", "bare", "resumed"])
def test_a_codex_rollout_without_events_is_read_from_the_models_items(home, tmp_path, form):
    def item(role, text):
        block = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return codex_row("response_item", type="message", role=role, content=[block])

    added = [item("developer", "Rules."), item("user", "<skill name='a'>\nSteps.</skill>")]
    rows = [*added, item("user", PROMPT), item("assistant", ANSWER), item("user", "Thanks.")]
    rows += [codex_item("UserMessage", "text", "Thanks.")] if form == "resumed" else []
    bring(home, put(tmp_path / "a.jsonl", lines(*(row["payload"] if form == "bare" else row for row in rows))))
    assert live(home) == [*SAID, "User: Thanks."]


def test_geminis_patches_change_and_remove_messages_but_a_compression_loses_none(home, tmp_path):
    def row(name, kind, text):
        return {"id": name, "timestamp": AT, "type": kind, "content": [{"text": text}]}

    rows = [
        *(row("1", "user", PROMPT), row("2", "gemini", "Not"), row("3", "user", "Cancelled.")),
        {"$patch": {"updates": [{"id": "2", "content": [{"text": ANSWER}]}], "removeIds": ["3"]}},
        *(row("4", "user", "<state_snapshot>Ports.</state_snapshot>"), row("5", "gemini", "Got it.")),
        *(row("6", "gemini", ANSWER), {"$patch": {"removeIds": ["1", "2"]}}, row("7", "user", "Thanks.")),
    ]
    bring(home, put(tmp_path / "a.jsonl", lines(*rows)))
    assert live(home) == [*SAID, "User: Thanks."]


def test_a_prompt_that_gemini_drops_on_a_resume_for_our_wake_in_it_is_imported(home, tmp_path):
    content = [{"text": f"<hook_context>You are awake.</hook_context>\n\n{PROMPT}"}]
    prompt = {"id": "1", "timestamp": AT, "type": "user", "content": content}
    answer = {"id": "2", "timestamp": AT, "type": "gemini", "content": ANSWER}
    bring(home, put(tmp_path / "a.jsonl", lines(prompt, answer, {"$patch": {"removeIds": ["1"]}})))
    assert live(home) == SAID


def test_a_transcript_in_which_no_message_is_found_is_named(home, tmp_path):
    unknown = put(tmp_path / "sessions" / "new.jsonl", lines(codex_row("event_msg", type="said", words=PROMPT)))
    with pytest.raises(InvalidArgument, match="no message was found"):
        bring(home, unknown)
    put(tmp_path / "sessions" / "old.jsonl", lines(*codex("/work/api")))
    assert bring(home, unknown.parent).examples["files in which no message was found"] == ["new.jsonl"]


@pytest.mark.parametrize("named", ["", "style.mdc"])
def test_cursors_rules_are_notes(home, tmp_path, named):
    put(tmp_path / ".cursor" / "rules" / "style.mdc", "---\nglobs: *.ts\nalwaysApply: true\n---\nUse named exports.")
    bring(home, tmp_path / ".cursor" / "rules" / named)
    assert [text.endswith("Use named exports.") for text in live(home)] == [True]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_facts_between_section_signs_are_one_entry_each(home, tmp_path, line_end):
    facts = ["Lives in Porto.", "Rent is due under § 5.\nIt is 900.", "Has a cat."]
    note = tmp_path / "USER.md"
    for count in (2, 3):
        note.write_bytes("\n§\n".join(facts[:count]).replace("\n", line_end).encode())
        bring(home, note)
    assert live(home) == facts
