import json
import sys
import tomllib
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from soul_mcp.exceptions import Conflict
from soul_mcp.install import commands
from soul_mcp.install.hostfile import HostFile
from soul_mcp.install.hosts import HOSTS

from support.harness import connect, put
from support.hooks import soul_mcp as run
from support.hosts import KEY, file_of, files_under, hooks_file, server_of

JSON = """// mine
{
    "theme": "dünn \\u00e9", /* kept */
    "%s": {
        "other": {"command": "x", "args": ["//", 1.50]} // why
    },
    "last": [1, 2,],
}
"""
TOML = """# mine
model   = 'x'

[mcp_servers.other]  # why
command = "x"

# about the profile
[profiles.a]
n = 1_000
"""


def sample(name):
    return TOML if name == "codex" else JSON % HOSTS[name].servers_key


FORMS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs, no last newline": lambda text: text.replace("    ", "\t").rstrip(),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", HOSTS)
def test_install_only_adds_and_uninstall_gives_the_file_back(name, form, home, tmp_path):
    original = FORMS[form](sample(name)).encode()
    file = put(file_of(name), original)
    report = json.loads(run("install", name, "--home", home, "--json"))

    assert Path(report["files"][0]["backup"]).read_bytes() == original
    assert server_of(name)["args"][-3:] == ["serve", "--home", str(home)]
    rest = iter(file.read_bytes())
    assert all(byte in rest for byte in original)
    if form == "windows":
        assert file.read_bytes().count(b"\n") == file.read_bytes().count(b"\r\n")

    before = files_under(tmp_path)
    assert "Already up to date" in run("install", name, "--home", home)
    assert files_under(tmp_path) == before

    run("uninstall", name)
    assert file.read_bytes() in (original, original + b"\n" * (name == "codex"))
    assert "Changed" not in run("uninstall", name)


@pytest.mark.parametrize("text", [None, "", "\n", "{}", "{ }\n", "// only this", '{"mcpServers": null}', '{"a":1}'])
def test_a_missing_or_nearly_empty_file(text):
    if text is not None:
        put(file_of("gemini"), text)
    run("install", "gemini")
    assert server_of("gemini")["args"][-1] == str(Path.home().resolve() / ".soul")
    assert ("only this" in file_of("gemini").read_text("utf-8")) == (text == "// only this")


@pytest.mark.parametrize("name", HOSTS)
def test_a_dry_run_shows_the_entry_and_writes_nothing(name, tmp_path):
    assert "soul_mcp" in run("install", name, "--dry-run")
    assert not files_under(tmp_path)
    run("install", name)
    before = files_under(tmp_path)
    assert "Would change" in run("uninstall", name, "--dry-run")
    assert files_under(tmp_path) == before


def test_the_entry_starts_under_a_bare_environment_in_a_folder_with_its_own_modules(tmp_path):
    run("install", "claude-desktop", "--home", "my mem")
    server = server_of("claude-desktop")
    put(tmp_path / "repository" / "click.py", "raise SystemExit('the wrong click')")
    process = StdioServerParameters(
        command=server["command"], args=server["args"], env=server["env"] | {"PATH": ""}, cwd=tmp_path / "repository"
    )
    with connect(process) as soul:
        soul.ok("memory", "remember", text="The boat is called Petrel.")
    assert "Petrel" in (Path.cwd() / "my mem" / "MEMORY.md").read_text("utf-8")


@pytest.mark.parametrize(("given_home", "expected"), [("mem", "mem"), ("~/mem", "mem"), ("${user_config.x}", ".soul")])
def test_the_home_is_written_as_an_absolute_path(given_home, expected):
    run("install", "cursor", "--home", given_home)
    assert server_of("cursor")["args"][-1] == str(Path.home().resolve() / expected)


def test_the_users_additions_and_earlier_choices_survive(home):
    text = """{"mcpServers": {"soul": {
  "command": "uvx", // mine
  "args": ["--from", "somewhere", "soul-mcp", "serve", "--allow", "/notes", "--home=%s"],
  "env": {"SOUL_TIMEOUT": "9" /* slow */},
  "trust": true
}}}"""
    file = put(file_of("gemini"), text % home.as_posix())
    run("install", "gemini", "--provider", "openai", "--flow")
    run("install", "gemini")
    server = server_of("gemini")
    assert server["args"][-5:] == ["serve", "--home", str(home), "--allow", "/notes"]
    assert server["env"].items() >= {"SOUL_TIMEOUT": "9", "SOUL_PROVIDER": "openai", "SOUL_FLOW_ENABLED": "1"}.items()
    assert server["trust"] is True
    assert b"// mine" in file.read_bytes() and b"/* slow */" in file.read_bytes()
    run("install", "gemini", "--provider", "none", "--no-flow")
    assert set(server_of("gemini")["env"]) == {"SOUL_TIMEOUT", "SOUL_CACHE", "SOUL_EMBEDDING_MODEL"}


@pytest.mark.parametrize(
    "text",
    [
        '[mcp_servers.soul]\ncommand = "soul-mcp" # mine\nargs = [\n  "serve",\n]\nenabled = true\n\n'
        '[mcp_servers.soul.env]\nA = "b"\n\n# kept\n[other]\nx = 1\n',
        '# kept\nmcp_servers = {a = {command = "x"}}\n[other]\nx = 1\n',
        '# kept\nmcp_servers.a.command = "x"\n[other]\nx = 1\n',
        '[mcp_servers]\nsoul = {command = "soul-mcp", args = ["serve"]}\n# kept\n[other]\nx = 1\n',
        '[mcp_servers."soul"]\ncommand = "soul-mcp"\nargs = ["serve"]\n# kept\n[other]\nx = 1\n[mcp_servers.soulful]\n',
    ],
)
def test_each_way_to_write_the_toml(text):
    file = put(file_of("codex"), text)
    old = tomllib.loads(text)
    run("install", "codex", "--flow")
    assert server_of("codex")["env"].items() >= {"SOUL_FLOW_ENABLED": "1"}.items()
    assert server_of("codex")["env"].items() >= old["mcp_servers"].pop("soul", {}).get("env", {}).items()
    run("uninstall", "codex")
    assert {"mcp_servers": {}} | tomllib.loads(file.read_text("utf-8")) == old
    assert b"# kept" in file.read_bytes()


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        ("cursor", '{"mcpServers": {"a": {"env": {"K": "' + KEY, 2),
        ("cursor", "[]", 2),
        ("cursor", '{"mcpServers": []}', 2),
        ("cursor", '{"a": 1} {}', 2),
        ("cursor", '{"a":' * 5000, 2),
        ("cursor", "{}".encode("utf-16"), 7),
        ("cursor", '{"mcpServers": {"soul": {"url": "http://localhost:1/mcp"}}}', 4),
        ("codex", "[mcp_servers\n", 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_edited_is_left_alone_with_lines_to_add(name, data, code, tmp_path):
    file = put(file_of(name), data)
    before = files_under(tmp_path)
    output = run("install", name, code=code)
    assert files_under(tmp_path) == before
    assert KEY not in output
    entry, _, hooks = output.partition(f"add to {file}:")[2].partition(f"and to {hooks_file(name)}:")
    put(file, entry)
    put(hooks_file(name), hooks)
    assert "Changed" not in run("install", name)


def test_broken_hook_settings_stop_the_server_entry_too():
    put(hooks_file(), "{")
    assert "UserPromptSubmit" in run("install", "claude-code", code=2)
    assert not file_of("claude-code").exists()


@pytest.mark.parametrize("text", ["{}", '{\n  "theme": "x"\n}\n', '{\n  "mcpServers": {\n    // "old": {}\n  }\n}\n'])
def test_uninstall_removes_the_list_that_install_began_unless_it_has_a_comment(text):
    file = put(file_of("gemini"), text)
    run("install", "gemini")
    run("uninstall", "gemini")
    assert file.read_text("utf-8") == text


def test_a_file_for_servers_alone_keeps_its_list():
    run("install", "claude-code", "--scope", "project")
    run("uninstall", "claude-code", "--scope", "project")
    assert json.loads(file_of("claude-code", "project").read_bytes()) == {"mcpServers": {}}


def test_uninstall_leaves_another_server_of_our_name():
    file = put(file_of("cursor"), text := '{"mcpServers": {"soul": {"command": "music"}}}')
    run("uninstall", "cursor")
    assert file.read_text("utf-8") == text


def test_a_change_made_meanwhile_is_not_overwritten():
    file = HostFile(put(file_of("cursor"), "{}"))
    put(file.path, '{"theirs": 1}')
    with pytest.raises(Conflict):
        file.save(file.edited({"ours": 1}))
    assert file.path.read_bytes() == b'{"theirs": 1}'


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("cursor --provider openai-compatible", "--base-url"),
        ("cursor --model m", "--provider"),
        ("claude-desktop --capture", "hooks"),
        ("cursor --record --no-hooks", "hooks"),
        ("claude-desktop --scope project", "--scope"),
        ("emacs", "claude-desktop"),
    ],
)
def test_options_that_cannot_work_are_refused(arguments, named, tmp_path):
    assert named in run("install", *arguments.split(), code=2)
    assert not files_under(tmp_path)


def test_the_variables_that_move_a_hosts_files_are_followed(tmp_path, monkeypatch):
    for variable, name in (
        ("CLAUDE_CONFIG_DIR", "claude-code"),
        ("CODEX_HOME", "codex"),
        ("GEMINI_CLI_HOME", "gemini"),
    ):
        monkeypatch.setenv(variable, str(tmp_path / "moved"))
        run("install", name)
    assert {path.relative_to(tmp_path / "moved").as_posix() for path in files_under(tmp_path)} == {
        ".claude.json", "settings.json", "config.toml", "hooks.json", ".gemini/settings.json",
    }  # fmt: skip


def test_claude_desktops_file_on_each_system(monkeypatch):
    def folder(platform):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", platform)
            file = file_of("claude-desktop")
        return file.parent.relative_to(Path.home()).as_posix()

    assert folder("darwin") == "Library/Application Support/Claude"
    assert folder("linux") == ".config/Claude"
    assert folder("win32") == "AppData/Roaming/Claude"
    (Path.home() / (store := "AppData/Local/Packages/Claude_x1/LocalCache/Roaming/Claude")).mkdir(parents=True)
    assert folder("win32") == store


def test_a_temporary_environment_without_uv_is_refused(tmp_path, monkeypatch):
    put(tmp_path / "runs" / "CACHEDIR.TAG", "")
    monkeypatch.setattr(commands.sys, "prefix", str(tmp_path / "runs" / "archive" / "x"))
    monkeypatch.setenv("UV", str(tmp_path / "no-uv"))
    assert "pipx install" in run("install", "cursor", code=2)
    assert not file_of("cursor").exists()


def test_the_lasting_copy_of_a_temporary_environment_gets_this_python():
    assert f"--python {sys.version_info.major}.{sys.version_info.minor} " in commands.lasting_command().replace("'", "")


def test_learning_has_a_gate_like_the_flows():
    assert "needs a model" in run("install", "cursor", "--learn")
    assert "sent to openai" in run("install", "cursor", "--learn", "--provider", "openai")
    run("install", "cursor")
    assert server_of("cursor")["env"]["SOUL_LEARN_ENABLED"] == "1"
    assert "SOUL_FLOW_ENABLED" not in server_of("cursor")["env"]
    run("install", "cursor", "--no-learn")
    assert "SOUL_LEARN_ENABLED" not in server_of("cursor")["env"]


@pytest.mark.parametrize(
    ("name", "approval"), [("claude-code", b'"mcp__soul"'), ("codex", b'"approve"'), ("gemini", b'"trust": true')]
)
def test_tools_are_approved_only_when_asked_for(name, approval):
    def approved():
        return approval in file_of(name).read_bytes() + hooks_file(name).read_bytes()

    assert "--approve" in run("install", name) and not approved()
    assert "--approve" not in run("install", name, "--approve") and approved()
    assert "--approve" not in run("install", name) and approved()
    assert "--approve" in run("install", name, "--no-approve") and not approved()
    run("install", name, "--approve")
    run("uninstall", name)
    assert not approved()


def test_an_approval_joins_the_users_own_rules():
    file = put(hooks_file(), original := json.dumps({"permissions": {"allow": ["Read"], "deny": ["Bash"]}}, indent=2))
    run("install", "claude-code", "--approve")
    assert json.loads(file.read_bytes())["permissions"] == {"allow": ["Read", "mcp__soul"], "deny": ["Bash"]}
    run("uninstall", "claude-code")
    assert file.read_text("utf-8") == original


def test_install_names_what_only_the_person_can_approve():
    assert "/hooks" in run("install", "codex", "--approve")
    assert "Left for you to approve" in run("install", "cursor", "--approve")


class TestWithoutAHost:
    @pytest.fixture(autouse=True)
    def two_hosts(self, monkeypatch):
        monkeypatch.setenv("PATH", "")
        for name in ("codex", "vscode"):
            file_of(name, "user").parent.mkdir(parents=True)

    def test_each_host_that_is_found_is_offered(self):
        assert "Found: VS Code, Codex." in run("install", typed="n\ny\n")
        assert server_of("codex") and not file_of("vscode", "user").exists()

    @pytest.mark.parametrize("flags", [[], ["--json"], ["--dry-run"], ["--dry-run", "--yes"]])
    def test_nothing_changes_without_an_answer(self, tmp_path, flags):
        assert "codex" in run("install", *flags).lower()
        assert not files_under(tmp_path)

    def test_yes_sets_up_all_in_the_users_own_settings(self):
        report = json.loads(run("install", "--yes", "--json"))
        assert report["found"] == list(report["hosts"]) == ["vscode", "codex"]
        assert server_of("vscode", "user") and not file_of("vscode", "project").exists()

    def test_a_broken_file_does_not_keep_the_other_hosts_from_it(self):
        broken = put(file_of("vscode", "user"), "{")
        assert str(broken) in run("install", "--yes", code=2)
        assert server_of("codex")

    def test_no_host_is_found(self):
        file_of("codex").parent.rmdir()
        file_of("vscode", "user").parent.rmdir()
        assert "claude-code" in run("install", code=2)
