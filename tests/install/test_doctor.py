import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from soul_mcp.cli.main import cli
from soul_mcp.install import doctor
from soul_mcp.install.hosts import HOSTS

from support.harness import Endpoint, embed, put
from support.hooks import EVENTS
from support.hosts import KEY, file_of, hooks_file, server_of


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def findings(home, level="fault"):
    result = run("doctor", "--home", home, "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == (1 if report["faults"] else 0)
    return [(row["check"], row["message"]) for row in report["findings"] if row["level"] == level]


def only_fault(home, check):
    ((found, message),) = findings(home)
    assert found == check
    return message


def edit(file, change):
    value = json.loads(file.read_bytes())
    change(value)
    file.write_text(json.dumps(value), "utf-8")


def edit_server(name, scope="user", **fields):
    edit(HOSTS[name].servers_file(scope), lambda value: value["mcpServers"]["soul"].update(fields))


@pytest.fixture
def used(home):
    with embed(home) as soul:
        soul.ok("memory", "remember", text="The boat is called Petrel.")
    return home


def test_a_new_user_has_no_faults_and_gets_no_home(home):
    result = run("doctor", "--home", home)
    assert result.exit_code == 0 and "soul-mcp install" in result.output
    assert not home.exists()


def test_a_sound_set_up_passes_without_a_request_or_a_write(used, monkeypatch):
    for name in ("claude-code", "codex", "vscode"):
        assert run("install", name, "--home", used).exit_code == 0
    before = {path: path.is_file() and path.read_bytes() for path in used.rglob("*")}
    with Endpoint() as model:
        for name, value in model.env().items():
            monkeypatch.setenv(name, value)
        passed = findings(used, "ok")
    assert [check for check, _ in passed] == [
        "home", "context", "memory", "provider", "claude-code", "claude-code", "vscode", "vscode", "codex", "codex",
    ]  # fmt: skip
    assert "Entries: 1." in dict(passed)["memory"]
    assert not model.requests
    assert {path: path.is_file() and path.read_bytes() for path in used.rglob("*")} == before


@pytest.mark.parametrize(
    ("path", "data", "check", "named"),
    [
        ("system/pad_append.json", b'["gone.md"]', "context", "gone.md"),
        ("system/pad_append.json", b"[", "context", "pad_append.json"),
        ("old.md", "Café".encode("latin-1"), "memory", "old.md"),
        (".state/settings.json", b"{", "home", "settings.json"),
    ],
)
def test_a_faulty_file_is_named(used, path, data, check, named):
    (used / path).write_bytes(data)
    assert named in only_fault(used, check)


def test_more_notes_than_a_catalogue_lists_are_no_fault(used):
    (used / "knowledge").mkdir()
    for number in range(120):
        (used / "knowledge" / f"{number}.md").write_bytes(b"A note.")
    assert not findings(used)
    assert "of 120 files" in dict(findings(used, "note"))["context"]


def test_a_home_that_is_a_file(home):
    home.write_bytes(b"")
    assert "not a folder" in only_fault(home, "home")


def test_an_embedding_model_that_does_not_load(used, tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(tmp_path / "model"))
    assert "SOUL_EMBEDDING_MODEL" in only_fault(used, "background")


@pytest.mark.parametrize(
    ("variable", "value", "fix"),
    [
        ("SOUL_PROVIDER", "anthropic", "SOUL_API_KEY"),
        ("SOUL_PROVIDER", "claude", "openai-compatible"),
        ("SOUL_FLOW_ENABLED", "1", "SOUL_PROVIDER"),
        ("SOUL_LEARN_ENABLED", "1", "SOUL_PROVIDER"),
    ],
)
def test_incomplete_provider_settings(home, monkeypatch, variable, value, fix):
    monkeypatch.setenv(variable, value)
    assert fix in only_fault(home, "provider")


def test_a_moved_program_is_mended_by_the_fix_that_is_named(home):
    run("install", "cursor", "--home", home)
    edit_server("cursor", command=str(home / "gone" / "python"))
    assert "`soul-mcp install cursor`" in only_fault(home, "cursor")
    run("install", "cursor")
    assert not findings(home)


def test_a_server_that_does_not_start(home):
    run("install", "gemini", "--home", home, "--no-hooks")
    edit_server("gemini", args=["-m", "soul_mcp", "serve", "--project", "gone"])
    assert "--project gone" in only_fault(home, "gemini")


def test_a_projects_entry_is_not_run_and_its_key_is_reported_unseen(home):
    Path("checkout/.git").mkdir(parents=True)
    os.chdir("checkout")
    run("install", "cursor", "--scope", "project", "--no-hooks")
    key = "made-up-" + "key-0123"
    edit_server("cursor", "project", args=["-c", "open('ran', 'w')", "soul-mcp", "serve"], env={"SOUL_API_KEY": key})
    message = only_fault(home, "cursor")
    assert "repository" in message and key not in message
    assert not Path("ran").exists()


def test_claude_desktop_without_its_key(home):
    run("install", "claude-desktop", "--provider", "openai")
    assert "SOUL_API_KEY" in only_fault(home, "claude-desktop")


def test_hooks_that_cannot_work(home):
    run("install", "claude-code", "--home", home)
    edit_server("claude-code", args=["-m", "soul_mcp", "serve", "--home", str(home / "other")])
    assert "another home" in only_fault(home, "claude-code")
    hooks_file().write_bytes(b"{")
    assert "line 1" in only_fault(home, "claude-code")


@pytest.mark.parametrize(
    ("name", "settings", "named"),
    [
        ("claude-code", {"disableAllHooks": True}, "disableAllHooks"),
        ("claude-code", {"enabledPlugins": {"soul@soul-mcp": True}}, "claude plugin uninstall"),
        ("gemini", {"hooksConfig": {"enabled": False}}, "hooksConfig.enabled"),
        ("gemini", {"hooksConfig": {"disabled": ["soul"]}}, "/hooks enable"),
    ],
)
def test_a_hosts_own_setting_that_spoils_the_hooks(home, name, settings, named):
    run("install", name, "--scope", "project")
    edit(hooks_file(name, "project"), lambda value: value.update(settings))
    assert named in only_fault(home, name)


@pytest.mark.parametrize("name", EVENTS)
def test_a_missing_hook_is_mended_by_install(home, name):
    Path("work").mkdir()
    os.chdir("work")
    run("install", name, "--scope", "project")
    edit(hooks_file(name, "project"), lambda value: value["hooks"].pop(EVENTS[name][1]))
    assert EVENTS[name][1] in only_fault(home, name)
    run("install", name, "--scope", "project")
    assert not findings(home)


def test_hooks_with_another_model_than_the_server(home):
    run("install", "vscode")
    edit(file_of("vscode"), lambda value: value["servers"]["soul"]["env"].update(SOUL_MULTILINGUAL_MODEL="some/model"))
    assert "SOUL_MULTILINGUAL_MODEL" in only_fault(home, "vscode")


def test_hooks_that_codex_has_not_been_told_to_trust(home):
    Path("work").mkdir()
    os.chdir("work")
    run("install", "codex", "--scope", "project")
    assert "/hooks" in dict(findings(home, "note"))["codex"]
    approval = f"{hooks_file('codex', 'project')}:session_start:0:0"
    put(file_of("codex"), f"[hooks.state.{json.dumps(approval)}]\ntrusted_hash = 'sha256:0'\n")
    assert "codex" not in dict(findings(home, "note"))


def test_a_key_in_an_entry_and_a_lost_key_file(home):
    run("install", "vscode", "--provider", "openai")
    edit(file_of("vscode"), lambda value: value["servers"]["soul"]["env"].update(SOUL_API_KEY=KEY))
    assert "private file" in only_fault(home, "vscode")
    run("install", "vscode")
    assert not findings(home)
    Path(server_of("vscode")["env"]["SOUL_API_KEY_FILE"]).unlink()
    assert "key file" in only_fault(home, "vscode")


def test_a_pin_in_a_folder_that_a_hosts_entry_allows(used, tmp_path):
    note = put(tmp_path / "notes" / "plan.md", "The plan.")
    put(used / "system" / "pad_append.json", [str(note)])
    run("install", "vscode", "--home", used)
    assert "plan.md" in only_fault(used, "context")
    edit(file_of("vscode"), lambda value: value["servers"]["soul"]["args"].extend(["--allow", str(note.parent)]))
    assert not findings(used)


def test_a_conflict_copy_is_named(used):
    put(used / "MEMORY (conflicted copy).md", (used / "MEMORY.md").read_bytes())
    assert "MEMORY (conflicted copy).md" in only_fault(used, "memory")


def test_the_embedding_model_is_named_with_the_reason_for_it(used, monkeypatch):
    monkeypatch.delenv("SOUL_EMBEDDING_MODEL")
    message = dict(findings(used, "ok"))["memory"]
    assert "all-MiniLM-L6-v2" in message and "English" in message


def test_an_unforeseen_error_is_a_fault_and_the_other_checks_go_on(used, monkeypatch):
    monkeypatch.setattr(doctor, "_check_context", lambda services: [][0])
    assert "IndexError" in only_fault(used, "context")
    assert "memory" in dict(findings(used, "ok"))


def test_a_cache_that_cannot_be_written_is_a_fault(used, tmp_path, monkeypatch):
    (tmp_path / "taken").write_text("A file.", "utf-8")
    monkeypatch.setenv("SOUL_CACHE", str(tmp_path / "taken"))
    assert "SOUL_CACHE" in only_fault(used, "memory")
