"""An import from start to end: sources, second runs, damage and limits."""

import errno
import json
import os
from datetime import UTC, datetime

import pytest

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument, NotFound, SoulError, TooLarge
from soul_mcp.memory.importing import service

from support.exports import CHATGPT, CLAUDE, CLAUDE_CODE, GRAPH, MARCH, chatgpt_chat, lines
from support.harness import TOKEN, embed, put
from support.importing import bring, live, pack, stored

FORMATS = {
    "chatgpt": (json.dumps(CHATGPT, indent=1), ["User: When is Đà Nẵng dry?", "Assistant: Go in April."]),
    "claude": (json.dumps(CLAUDE), ["User: My starter is rye.", "Assistant: Feed it daily."]),
    "claude-code": (lines(*CLAUDE_CODE), ["User: Deploy with make ship.", "Assistant: Noted."]),
    "server-memory": (
        lines(*GRAPH),
        ["Orion (project): Uses Postgres", "Orion (project): Ships in May", "orion (cat)", "Orion depends on Nowhere"],
    ),
}


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_is_recognised_and_imported_once_however_it_is_saved(home, tmp_path, format):
    content, expected = FORMATS[format]
    report = bring(home, put(tmp_path / "export.json", content))
    assert (report.added.formats, live(home)) == ({format: len(expected)}, expected)
    for again in (
        tmp_path / "export.json",
        put(tmp_path / "windows.txt", "\ufeff\r\n" + content.replace("\n", "\r\n") + "\r\n\r\n"),
        put(tmp_path / "unpacked" / "conversations-000.json", content).parent,
        pack(tmp_path / "export.zip", {"data/conversations.json": content, "user.json": "{}", "chat.html": ""}),
        pack(tmp_path / "outer.zip", {"inner.zip": (tmp_path / "export.zip").read_bytes()}),
    ):
        report = bring(home, again)
        assert (report.imported, report.errors, live(home)) == (0, [], expected)
        assert report.added.duplicates >= len(expected)


def test_dates_titles_and_reasons_are_kept(home, tmp_path):
    report = bring(home, put(tmp_path / "conversations.json", CHATGPT + CLAUDE))
    march, july = datetime.fromtimestamp(MARCH, UTC), datetime(2024, 7, 2, 12, tzinfo=UTC)
    assert [entry.when for entry in stored(home)] == [march, march, july, july]
    assert stored(home)[0].tags == ("Trip to Đà Nẵng", "chatgpt")
    assert report.skipped == {
        "conversations marked do-not-remember": 1,
        "empty conversations": 2,
        "hidden messages and thoughts": 2,
        "messages that were edited or regenerated": 1,
        "messages without text": 1,
        "sets of attached files, images or pasted text": 2,
        "system and tool messages": 2,
    }


def test_a_chat_without_a_current_node_or_with_a_cycle_is_read(home, tmp_path):
    looped = chatgpt_chat("loop", "three", "four")
    looped["mapping"]["0"]["parent"] = "2"
    bring(home, put(tmp_path / "a.json", [{**CHATGPT[0], "current_node": None}, looped]))
    assert live(home) == [*FORMATS["chatgpt"][1], "User: three", "Assistant: four"]


def test_a_whole_graph_as_one_document(home, tmp_path):
    graph = {"entities": [{"name": "Orion", "observations": ["Is late"]}], "relations": GRAPH[3:]}
    bring(home, put(tmp_path / "graph.json", json.dumps(graph, indent=2)))
    assert live(home) == ["Orion: Is late", "Orion depends on Nowhere"]


def test_graph_files_that_were_joined(home, tmp_path):
    bring(home, put(tmp_path / "memory.jsonl", lines(*GRAPH[:2]) + lines(*GRAPH[2:]) + ","))
    assert live(home) == FORMATS["server-memory"][1]


def test_a_newer_export_adds_only_what_is_new_and_other_sources_stay(home, tmp_path):
    path = tmp_path / "conversations.json"
    bring(home, put(path, [chatgpt_chat("a", "yes", "ok", "yes")]))
    renamed = chatgpt_chat("a", "yes", "ok", "yes", "more", title="Renamed")
    assert bring(home, put(path, [chatgpt_chat("b", "yes"), renamed])).imported == 2
    assert bring(home, put(path, CLAUDE)).imported == 2
    other = bring(home, put(tmp_path / "other" / path.name, [chatgpt_chat("c", "yes")]))
    assert len(live(home)) == 8
    assert len(list(home.glob("imports/*"))) == 2
    assert len(list((home / other.added.folders[0]).glob("*.md"))) == 1


def test_an_interrupted_import_is_finished_by_the_next(home, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "FILE_BYTES", 2000)
    path = put(tmp_path / "big.json", [chatgpt_chat(str(n), f"fact {n}") for n in range(400)])

    def interrupt(done, total):
        if stored(home):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bring(home, path, progress=interrupt)
    assert 0 < len(live(home)) < 400
    bring(home, path)
    assert live(home) == [f"User: fact {n}" for n in range(400)]


@pytest.mark.parametrize(("full_at", "said"), [(1, "Nothing was changed"), (2, "before it are imported")])
def test_a_full_disk_is_reported_with_what_stays(home, tmp_path, monkeypatch, full_at, said):
    monkeypatch.setattr(service, "FILE_BYTES", 2000)
    path = put(tmp_path / "big.json", [chatgpt_chat(str(n), f"fact {n}") for n in range(60)])

    def replace(temporary, file, real=os.replace):
        if os.path.basename(file) == f"{full_at:05}-chatgpt.md":
            raise OSError(errno.ENOSPC, "No space left")
        return real(temporary, file)

    with monkeypatch.context() as patch, pytest.raises(SoulError, match=f"No space left.*{said}") as failed:
        patch.setattr(os, "replace", replace)
        bring(home, path)
    assert ("Nothing was changed" in str(failed.value)) == (not live(home))
    bring(home, path)
    assert live(home) == [f"User: fact {n}" for n in range(60)]


def test_secrets_and_odd_text(home, tmp_path):
    odd = "half \udc00 an emoji\n## 2020-01-01 10:00\n<!-- end x -->\n```"
    report = bring(home, put(tmp_path / "a.json", [chatgpt_chat("a", f"Use {TOKEN}", odd, title=f"{TOKEN} -->")]))
    assert report.added.secrets_masked == 1
    assert live(home) == ["User: Use [secret masked]", "Assistant: " + odd.replace("\udc00", "?")]
    assert not any(TOKEN.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_a_markdown_folder(home, tmp_path):
    vault = tmp_path / "vault"
    put(vault / "memory" / "2024-02-03-standup.md", "# 2024-02-03-standup\nMoved to Tuesdays.")
    put(vault / "Sourdough.md", "\ufeff---\r\ncreated: 2023/05/06\r\ntags: [food]\r\n---\r\nRye.\r\n## Oven\r\nHot.")
    os.utime(put(vault / "USER.md", "# User\nLikes tea."), (MARCH, MARCH))
    put(vault / "MEMORY.md", "## 2022-01-02 10:00 <!-- id=a -->\nAt 9.\n## 2022-01-03 <!-- id=b replaces=a -->\nAt 10.")
    for name, content in {
        ".obsidian/x.md": "x",
        "node_modules/x.md": "x",
        "empty.md": "",
        "a.png": "",
        "a.json": "[1",
    }.items():
        put(vault / name, content)
    put(vault / "latin.md", "café".encode("latin-1"))
    report = bring(home, vault)
    assert {entry.text.split()[-1]: str(entry.when.date()) for entry in stored(home)} == {
        "Tuesdays.": "2024-02-03",
        "Hot.": "2023-05-06",
        "tea.": str(datetime.fromtimestamp(MARCH).date()),
        "9.": "2022-01-02",
        "10.": "2022-01-03",
    }
    assert "At 9." not in live(home)
    assert any(entry.text.startswith("Sourdough\n") and "food" in entry.tags for entry in stored(home))
    assert report.skipped == {"empty notes": 1, "files of other kinds": 1, "files in no known format": 1}
    assert ["latin.md is not UTF-8" in str(error) for error in report.errors] == [True]
    os.utime(vault / "USER.md")
    assert bring(home, vault).imported == 0


def test_an_edited_note_replaces_its_earlier_version_but_not_a_namesake(home, tmp_path):
    bring(home, put(tmp_path / "other" / "plan.md", "# Plan B").parent)
    for text in ("# Plan at 9", "# Plan at 10", "# Plan at 9"):
        vault = put(tmp_path / "vault" / "plan.md", text).parent
        assert [bring(home, vault).imported for _ in range(2)] == [1, 0]
        assert live(home) == ["# Plan B", text]


def test_notes_with_long_paths_stay_apart_and_can_be_found_by_their_tags(home, tmp_path):
    for name in "ab":
        put(tmp_path / "vault" / f"{'x' * limits.TAG_CHARS}{name}.md", f"Plan {name}")
    assert [bring(home, tmp_path / "vault").imported for _ in range(2)] == [2, 0]
    with embed(home) as soul:
        for entry in stored(home):
            hits = soul.ok("memory", "recall", query="plan", tags=list(entry.tags))["hits"]
            assert [hit["id"] for hit in hits] == [entry.id]


def test_a_forgotten_version_of_a_note_stays_out(home, tmp_path):
    for text in ("# Plan at 9", "# Plan at 10"):
        bring(home, vault := put(tmp_path / "vault" / "plan.md", text).parent)
    with embed(home) as soul:
        soul.ok("memory", "forget", id=stored(home)[-1].id, revert=True)
    assert bring(home, vault).imported == 0
    assert live(home) == ["# Plan at 9"]


def test_a_folder_around_the_home_does_not_import_the_home(home, tmp_path):
    put(home / "knowledge" / "own.md", "Own.")
    put(tmp_path / "note.md", "A note.")
    assert [bring(home, tmp_path.resolve()).imported for _ in range(2)] == [1, 0]


def test_damage_is_named_and_the_rest_is_kept(home, tmp_path):
    report = bring(home, put(tmp_path / "a.jsonl", lines(GRAPH[1]) + '\n{"type": "ent\n' + lines(GRAPH[3])))
    assert (report.imported, report.examples) == (2, {"lines that are not valid JSON": ["a.jsonl:2"]})
    report = bring(home, put(tmp_path / "b.json", json.dumps(CLAUDE)[:-10]))
    assert report.imported == 2
    assert "b.json is cut off" in str(report.errors[0])


@pytest.mark.parametrize(
    ("name", "content", "error", "words"),
    [
        ("a.json", "", InvalidArgument, "nothing to import"),
        ("a.json", '[{"a": 1}]', InvalidArgument, "nothing to import"),
        ("a.json", "// note\n[\n{", InvalidArgument, "see line 1"),
        ("a.json", '[{"a": ', InvalidArgument, "cut off"),
        ("a.json", json.dumps(CLAUDE).encode("utf-16"), InvalidArgument, "not UTF-8"),
        ("a.zip", "PK\3\4 and no more", InvalidArgument, "Download it again"),
        ("a.json", "[" * 500_000, TooLarge, "nested"),
    ],
    ids=["empty", "unknown", "comment", "cut", "utf-16", "zip", "deep"],
)
def test_a_useless_source_is_refused_and_leaves_no_home(home, tmp_path, name, content, error, words):
    with pytest.raises(error, match=words):
        bring(home, put(tmp_path / name, content))
    with pytest.raises(NotFound):
        bring(home, tmp_path / "missing")
    assert not home.exists()


def test_limits(home, tmp_path, monkeypatch):
    with pytest.raises(TooLarge, match="times its packed size"):
        bring(home, pack(tmp_path / "a.zip", {"a.md": "note", "b.json": b" " * (limits.NOTE_BYTES + 1)}))
    nested = pack(tmp_path / "b.zip", {"a.md": "note"})
    for _ in range(limits.ARCHIVE_DEPTH):
        nested = pack(nested, {"b.zip": nested.read_bytes()})
    with pytest.raises(TooLarge, match="levels of archives"):
        bring(home, nested)
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 100)
    with pytest.raises(TooLarge, match="unpacked archive"):
        bring(home, pack(tmp_path / "c.zip", {"a.md": "x" * 60, "b.md": "y" * 60}))
    monkeypatch.setattr(limits, "IMPORT_RECORD_CHARS", 1_500_000)
    for content in ([chatgpt_chat("a", "x" * 3_000_000)], chatgpt_chat("a", "x" * 3_000_000)):
        with pytest.raises(TooLarge, match="One record"):
            bring(home, put(tmp_path / "d.json", content))
    with pytest.raises(InvalidArgument, match="not valid JSON"):
        bring(home, put(tmp_path / "e.json", "[{oops}" + ",{}" * 1_000_000))
    assert not home.exists()


def test_an_archive_names_no_path_and_a_dry_run_writes_nothing(home, tmp_path):
    archive = pack(tmp_path / "a.zip", {"../../out.md": "out of bounds", "__MACOSX/._out.md": "junk"})
    assert bring(home, archive, dry_run=True).imported == 1
    assert not home.exists()
    bring(home, archive)
    assert live(home) == ["out of bounds"]
    assert not list(tmp_path.rglob("out.md"))
