"""The three ways to keep a file private."""

import json
import os

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.store import layout, privacy

from support.harness import embed, put, put_all, texts
from support.hooks import Conversation

DIARY = "knowledge/Privé/Diary.md"
WORDS = "The owl is my secret."
WAYS = {
    "soulignore": {".soulignore": "# mine\nPrivé/\n"},
    "typed on Windows": {".soulignore": "\ufeff.\\knowledge\\prive\u0301\\ \r\n"},
    "all but": {".soulignore": "knowledge/*\n!knowledge/open.md"},
    "in a subfolder": {"knowledge/Privé/.soulignore": "*"},
    "obsidian": {".obsidian/app.json": {"userIgnoreFilters": ["knowledge/Privé/"]}},
    "obsidian pattern": {".obsidian/app.json": {"userIgnoreFilters": ["/diary\\.md$/"]}},
    "obsidian groups": {".obsidian/app.json": {"userIgnoreFilters": [r"/(?<=\/)pr(?<vowel>i)[^]*d\k<vowel>ary/"]}},
    "front matter": {DIARY: f"\ufeff---\r\ntitle: Diary\r\nPrivate: yes # keep out\r\n---\r\n{WORDS}"},
}


@pytest.mark.parametrize("way", WAYS)
def test_a_private_note_leaves_search_catalogue_and_pins_at_once(home, way):
    put_all(home, {DIARY: WORDS, "knowledge/open.md": "The owl is grey.", layout.PINS: [DIARY]})
    put(home / "knowledge" / "Privé" / ".soulignore", "")
    with embed(home) as soul:
        assert WORDS in texts(soul, "owl") and WORDS in soul.ok("context", "wake")["context"]
        put_all(home, WAYS[way])
        assert texts(soul, "owl") == ["The owl is grey."]
        context = soul.ok("context", "wake")["context"]
        assert "Diary" not in context and WORDS not in context and "open.md" in context


@pytest.mark.parametrize(
    ("name", "content"),
    [(".soulignore", "Diary.md".encode("utf-16")), (".soulignore", "[z-a]"), (".obsidian/app.json", '{"userIgnore')],
)
def test_rules_that_cannot_be_read_hide_every_note_and_say_so(home, name, content):
    put_all(home, {name: content, DIARY: WORDS, "MEMORY.md": "The owl is grey."})
    with embed(home) as soul:
        assert texts(soul, "owl") == ["The owl is grey."]
        assert f"{name} cannot be read" in json.dumps(soul.ok("memory", "stats")["problems"])


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_a_link_does_not_lead_round_the_rules(home):
    put_all(home, {DIARY: WORDS, **WAYS["soulignore"], layout.PINS: ["link.md"]})
    (home / "link.md").symlink_to(home / DIARY)
    with embed(home) as soul:
        assert not texts(soul, "owl") and WORDS not in json.dumps(soul.ok("context", "wake"))


@pytest.mark.parametrize("text", ["private: true", "---\nprivate: false\n---", "---\na: b\n---\nprivate: true"])
def test_only_front_matter_marks_a_note(text):
    assert not privacy.is_marked_private(text.encode())


def test_a_private_file_in_another_encoding_is_private(home):
    file = put(home / "diary.md", f"---\nprivate: true\n---\n{WORDS}".encode("utf-16"))
    with embed(home) as soul:
        assert soul.call("files", "delete", path="diary.md")["error_code"] == "NOT_ALLOWED"
    assert file.exists()


@pytest.mark.parametrize("name", ["SOUL.md", "USER.md"])
def test_a_private_identity_is_not_sent_with_a_question(home, endpoint, name):
    put_all(home, {name: WORDS, ".soulignore": name})
    with embed(home, env=endpoint.env()) as soul:
        soul.ok("memory", "ask", question="Who are you?")
    assert WORDS not in endpoint.requests[0].text


@pytest.mark.parametrize(("name", "content"), [("MEMORY.md", "---\nprivate: true\n---\n"), (".soulignore", "MEM*")])
def test_a_projects_turns_imports_and_molts_are_as_private_as_its_memory(home, tmp_path, name, content):
    (app := tmp_path / "app").mkdir()
    with App(Config.load(str(home), str(app))) as opened:
        opened.services.memory.record.add("chat", "User", "The owl is my secret.")
        opened.services.context.write_molt("We spoke of the owl.")
        folder = opened.services.home.workdir
    put(folder / "imports/chat/00001.md", "## 2024-01-01\nUser: The owl hoots.\n")
    with embed(home) as soul:
        assert len(texts(soul, "owl")) == 3
        file = put(folder / name, content)
        assert not texts(soul, "owl") and "owl" not in json.dumps(soul.ok("learn", "review"))
        put(file, "")
        assert len(texts(soul, "owl")) == 3


def test_no_summary_of_private_turns_is_kept(home):
    put(home / ".soulignore", "MEMORY.md")
    Conversation(home, "--capture").send("PostCompact", compact_summary="We spoke of the owl.")
    assert "owl" not in Conversation(home, key="two").start()


def test_a_wake_names_no_project_that_is_private_or_empty(home):
    put_all(home, {f"projects/{name}-aaaaaa/MEMORY.md": "A fact." for name in ("open", "shut")})
    put_all(home, {".soulignore": "projects/shut-*/", "projects/joined-aaaaaa/.state/activity.jsonl": ""})
    with embed(home) as soul:
        assert soul.ok("context", "wake")["other_projects"] == ["open-aaaaaa"]
