import json
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner
from mcp import StdioServerParameters

from soul_mcp.cli.main import cli
from soul_mcp.exceptions import Conflict
from soul_mcp.install import catalogue, launch
from soul_mcp.install.catalogue import HOSTS, hooks_file
from soul_mcp.install.hostfile import HostFile

from support.harness import connect, put

KEY = "made-up-" + "key-0123456789"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions, links or shell")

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


def run(*arguments, code=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def file_of(name, scope=None):
    return HOSTS[name].servers_file(scope or HOSTS[name].default_scope)


def sample(name):
    return TOML if name == "codex" else JSON % HOSTS[name].servers_key


def server_of(name, scope=None):
    return HostFile(file_of(name, scope)).value[HOSTS[name].servers_key]["soul"]


def hooks():
    return json.loads(hooks_file("user").read_bytes()).get("hooks")


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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
    put(file, output.partition(f"add to {file}:")[2])
    assert "Already up to date" in run("install", name)


def test_broken_hook_settings_stop_the_server_entry_too():
    put(hooks_file("user"), "{")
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
        file.save(file.holding({"ours": 1}))
    assert file.path.read_bytes() == b'{"theirs": 1}'


@posix
def test_a_linked_dotfile_stays_a_link_with_its_permissions_and_gets_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("SOUL_API_KEY", KEY)
    (tmp_path / "dotfiles" / ".git").mkdir(parents=True)
    real = put(tmp_path / "dotfiles" / "cursor.json", "{}")
    real.chmod(0o664)
    file_of("cursor").parent.mkdir()
    file_of("cursor").symlink_to(real)
    run("install", "cursor", "--provider", "anthropic")
    assert file_of("cursor").is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o664
    assert server_of("cursor")["env"]["SOUL_API_KEY"] == "${env:SOUL_API_KEY}"
    assert list(files_under(tmp_path / "dotfiles")) == [real]


@pytest.mark.parametrize("name", [name for name, host in HOSTS.items() if host.project_file])
def test_no_key_goes_into_a_project(name, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    output = run("install", name, "--scope", "project", "--provider", "openai")
    assert "OPENAI_API_KEY" in output and KEY not in output
    assert not any(KEY.encode() in data for data in files_under(tmp_path).values())
    assert ("OPENAI_API_KEY" in json.dumps(server_of(name, "project"))) == (name != "claude-code")
    url = "http://me:" + "pw@localhost:1/v1"
    assert "pw@" not in run("install", name, "--scope", "project", "--provider", "openai", "--base-url", url, code=2)


def test_a_key_is_stored_only_for_its_provider_and_never_shown(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    file = put(file_of("claude-desktop"), "{}")
    run("install", "claude-desktop")
    assert KEY.encode() not in file.read_bytes()
    for flags in (["--dry-run"], ["--json"], ["--dry-run", "--json"]):
        assert KEY not in run("install", "claude-desktop", "--provider", "anthropic", *flags)
    assert sys.platform == "win32" or stat.S_IMODE(file.stat().st_mode) == 0o600

    monkeypatch.delenv("ANTHROPIC_API_KEY")
    run("install", "claude-desktop", "--provider", "anthropic", "--model", "another")
    assert server_of("claude-desktop")["env"]["SOUL_API_KEY"] == KEY
    run("install", "claude-desktop", "--provider", "openai-compatible", "--base-url", "http://localhost:1", "--model=m")
    assert KEY.encode() not in file.read_bytes()
    run("install", "claude-desktop", "--provider", "openai-compatible", "--model=n")
    assert server_of("claude-desktop")["env"]["SOUL_BASE_URL"] == "http://localhost:1"


def test_no_key_takes_a_stored_key_out(monkeypatch):
    monkeypatch.setenv("SOUL_API_KEY", KEY)
    run("install", "codex", "--provider", "openai")
    monkeypatch.delenv("SOUL_API_KEY")
    run("install", "codex", "--provider", "openai", "--no-key")
    assert KEY.encode() not in file_of("codex").read_bytes()
    assert server_of("codex")["env_vars"] == ["SOUL_API_KEY", "OPENAI_API_KEY"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("cursor --provider openai-compatible", "--base-url"),
        ("cursor --model m", "--provider"),
        ("cursor --capture", "claude-code"),
        ("claude-desktop --scope project", "--scope"),
        ("emacs", "claude-desktop"),
    ],
)
def test_options_that_cannot_work_are_refused(arguments, named, tmp_path):
    assert named in run("install", *arguments.split(), code=2)
    assert not files_under(tmp_path)


def test_hooks_join_the_users_own_and_leave_them():
    theirs = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say 'done"}]}]}, "model": "x"}
    file = put(hooks_file("user"), original := json.dumps(theirs, indent=2))
    run("install", "claude-code", "--capture")
    run("install", "claude-code", "--home", "moved")
    assert {event: len(groups) for event, groups in hooks().items()} == {
        "Stop": 2, "SessionStart": 1, "UserPromptSubmit": 1, "PostCompact": 1,
    }  # fmt: skip
    assert all(word in json.dumps(hooks()["Stop"][1]) for word in ("moved", "--capture"))
    run("install", "claude-code", "--no-capture")
    assert hooks()["Stop"] == theirs["hooks"]["Stop"] and b"--capture" not in file.read_bytes()
    run("uninstall", "claude-code")
    assert file.read_text("utf-8") == original
    run("install", "claude-code", "--no-hooks")
    assert file.read_text("utf-8") == original


@posix
def test_a_home_with_shell_characters_reaches_the_hook_as_it_is(tmp_path):
    home = tmp_path.resolve() / 'it\'s $(touch made) `touch made`; "é" &'
    put(home / "SOUL.md", "I am Wren.")
    run("install", "claude-code", "--home", home)
    command = hooks()["SessionStart"][0]["hooks"][0]["command"]
    done = subprocess.run(command, shell=True, input=b'{"hook_event_name": "SessionStart"}', capture_output=True)
    assert b"I am Wren." in done.stdout
    assert not Path("made").exists()


def test_the_variables_that_move_a_hosts_files_are_followed(tmp_path, monkeypatch):
    for variable, name in (
        ("CLAUDE_CONFIG_DIR", "claude-code"),
        ("CODEX_HOME", "codex"),
        ("GEMINI_CLI_HOME", "gemini"),
    ):
        monkeypatch.setenv(variable, str(tmp_path / "moved"))
        run("install", name)
    assert {path.relative_to(tmp_path / "moved").as_posix() for path in files_under(tmp_path)} == {
        ".claude.json", "settings.json", "config.toml", ".gemini/settings.json",
    }  # fmt: skip


def test_claude_desktops_file_on_each_system(monkeypatch):
    def folder(platform):
        with monkeypatch.context() as patch:
            patch.setattr(catalogue.sys, "platform", platform)
            file = file_of("claude-desktop")
        return file.parent.relative_to(Path.home()).as_posix()

    assert folder("darwin") == "Library/Application Support/Claude"
    assert folder("linux") == ".config/Claude"
    assert folder("win32") == "AppData/Roaming/Claude"
    (Path.home() / (store := "AppData/Local/Packages/Claude_x1/LocalCache/Roaming/Claude")).mkdir(parents=True)
    assert folder("win32") == store


def test_a_temporary_environment_without_uv_is_refused(tmp_path, monkeypatch):
    put(tmp_path / "runs" / "CACHEDIR.TAG", "")
    monkeypatch.setattr(launch.sys, "prefix", str(tmp_path / "runs" / "archive" / "x"))
    monkeypatch.setenv("UV", str(tmp_path / "no-uv"))
    assert "pipx install" in run("install", "cursor", code=2)
    assert not file_of("cursor").exists()
