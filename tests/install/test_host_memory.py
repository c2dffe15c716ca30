"""`install` offers to import the memory that a host already keeps."""

import re
from pathlib import Path

import pytest

from soul_mcp.store import entries

from support.exports import code_row, lines
from support.harness import embed, put, texts
from support.hooks import Conversation
from support.hooks import soul_mcp as run
from support.importing import live

RULE = "Never mock the database in integration tests."
NOTE = "---\nname: tests\ndescription: How to test\ntype: feedback\n---\n\n{}\n"


@pytest.fixture
def checkouts(tmp_path):
    return [put(tmp_path.resolve() / name / ".git" / "config", "").parents[1] for name in ("api", "shop")]


@pytest.fixture
def memory(checkouts):
    """Claude Code's memory folder for the first checkout."""
    folder = Path.home() / ".claude" / "projects" / re.sub("[^A-Za-z0-9]", "-", str(checkouts[0]))
    put(folder / "s.jsonl", lines(code_row("1", "user", "A prompt of long ago.", cwd=str(checkouts[0]))))
    put(folder / "memory" / "MEMORY.md", "# Index\n\n- [Tests](tests.md) — how to test\n")
    return put(folder / "memory" / "tests.md", NOTE.format(RULE)).parent


def test_it_is_in_the_first_profile_of_its_own_project(home, memory, checkouts):
    assert "Imported 1 memory" in run("install", "claude-code", "--home", home, "--import")
    assert live(home) == [RULE]
    api, shop = (Conversation(home, key=folder.name, folder=folder) for folder in checkouts)
    assert RULE in api.start() and RULE in api.send("SubagentStart", agent_id="a") and RULE not in shop.start()
    put(memory / "tests.md", NOTE.format("Always mock the database."))
    run("install", "claude-code", "--import")
    assert live(home) == ["Always mock the database."]


@pytest.mark.parametrize("options", [["claude-code"], ["--yes"], ["claude-code", "--import", "--dry-run"]])
def test_nothing_is_imported_unasked(home, memory, options):
    assert "keeps 1 memory" in run("install", *options, "--home", home)
    assert not home.exists()


@pytest.mark.parametrize(("answer", "imported"), [("y", [RULE]), ("n", [])])
def test_the_person_is_asked_once(home, memory, monkeypatch, answer, imported):
    monkeypatch.setenv("PATH", "")
    assert "Import them" in run("install", "--home", home, typed=f"y\n{answer}\n")
    assert "memory" not in run("install", typed="y\n").replace(str(home.parent), "")
    assert live(home) == imported


def test_each_point_of_a_list_is_a_fact(home, checkouts):
    gemini = Path.home() / ".gemini"
    put(gemini / "GEMINI.md", "## Gemini Added Memories\n- I am allergic to hazelnuts.\n- My editor is Helix.\n")
    put(gemini / "tmp" / "api" / ".project_root", str(checkouts[0]))
    put(gemini / "tmp" / "api" / "memory" / "MEMORY.md", "# api\n## Deploys\n1. Run:\n```\n# now\nship\n```\n2. Wait.")
    run("install", "gemini", "--home", home, "--import")
    shared = ["I am allergic to hazelnuts.", "My editor is Helix."]
    assert live(home) == [*shared, "Deploys: Run:\n```\n# now\nship\n```", "Deploys: Wait."]
    assert "hazelnuts" in Conversation(home, folder=checkouts[1]).start()
    with embed(home, cwd=checkouts[1]) as soul:
        assert not texts(soul, "deploys")


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_note_that_an_earlier_version_imported_whole_is_replaced_or_stays_forgotten(home, memory, forgotten):
    text = NOTE.format(RULE).strip()
    note_id = entries.stable_id("markdown", "tests", text)
    put(home / "imports" / "old" / ".00001-markdown.ids", note_id)
    entry = f"## 2026-01-05 10:00 <!-- id={note_id} -->\n{text}\n"
    put(home / "imports" / "old" / "00001-markdown.md", "" if forgotten else entry)
    run("install", "claude-code", "--home", home, "--import")
    assert live(home) == ([] if forgotten else [RULE])
