"""An API key goes to one private file, and into no file of a host and no backup."""

import json
import stat
import sys
from pathlib import Path

import pytest

from soul_mcp.config import cache_folder
from soul_mcp.install.hostfile import syntax_of
from soul_mcp.install.hosts import HOSTS

from support.harness import embed, put
from support.hooks import soul_mcp as run
from support.hosts import KEY, file_of, files_under, posix, server_of


def holders(folder, key=KEY):
    return [path for path, data in files_under(folder).items() if key.encode() in data]


def key_file(name, scope=None):
    return Path(server_of(name, scope)["env"]["SOUL_API_KEY_FILE"])


def with_key_in_the_entry(name, key):
    """A host's file as version 0.1.0 wrote it."""
    env = {"SOUL_PROVIDER": "openai", "SOUL_API_KEY": key}
    server = {"command": sys.executable, "args": ["-P", "-m", "soul_mcp", "serve"], "env": env}
    return syntax_of(file_of(name)).dumps({HOSTS[name].servers_key: {"soul": server}})


@pytest.mark.parametrize(("name", "scope"), [(name, scope) for name, host in HOSTS.items() for scope in host.scopes])
def test_a_key_is_in_one_private_file_until_uninstall(name, scope, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for flags in (["--dry-run"], ["--dry-run", "--json"]):
        assert KEY not in run("install", name, "--scope", scope, "--provider", "openai", *flags)
    assert not files_under(tmp_path)
    for flags in ([], ["--flow", "--json"]):
        assert KEY not in run("install", name, "--scope", scope, "--provider", "openai", *flags)
    assert holders(tmp_path) == [key_file(name, scope)]
    assert sys.platform == "win32" or stat.S_IMODE(key_file(name, scope).stat().st_mode) == 0o600
    run("uninstall", name, "--scope", scope)
    assert not holders(tmp_path)


def test_the_server_sends_the_stored_key(home, endpoint, monkeypatch):
    monkeypatch.setenv("SOUL_API_KEY", KEY)
    address = endpoint.base_url("openai-compatible")
    run("install", "claude-desktop", "--provider", "openai-compatible", "--base-url", address, "--model", "m")
    monkeypatch.setenv("SOUL_API_KEY", "the shell's key, for another provider")
    with embed(home, env=server_of("claude-desktop")["env"]) as soul:
        soul.ok("soul", "inquiry", inquiry="What now?")
    assert endpoint.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_key_stays_with_its_provider_and_address(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    run("install", "claude-desktop")
    assert not holders(tmp_path)
    run("install", "claude-desktop", "--provider", "anthropic")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    run("install", "claude-desktop", "--provider", "anthropic", "--model", "another")
    run("install", "claude-desktop")
    assert holders(tmp_path) == [key_file("claude-desktop")]
    run("install", "claude-desktop", "--provider", "openai-compatible", "--base-url", "http://localhost:1", "--model=m")
    assert not holders(tmp_path) and "SOUL_API_KEY_FILE" not in server_of("claude-desktop")["env"]
    run("install", "claude-desktop", "--provider", "openai-compatible", "--model=n")
    assert server_of("claude-desktop")["env"]["SOUL_BASE_URL"] == "http://localhost:1"


@pytest.mark.parametrize("name", [name for name, host in HOSTS.items() if host.project_file])
def test_no_key_takes_a_stored_key_out_and_has_the_host_pass_one_on(name, tmp_path, monkeypatch):
    monkeypatch.setenv("SOUL_API_KEY", KEY)
    run("install", name, "--provider", "openai")
    assert "OPENAI_API_KEY" in run("install", name, "--provider", "openai", "--no-key")
    assert not holders(tmp_path)
    assert ("OPENAI_API_KEY" in json.dumps(server_of(name))) == (name != "claude-code")
    assert name != "codex" or server_of(name)["env_vars"] == ["SOUL_API_KEY", "OPENAI_API_KEY"]


@pytest.mark.parametrize("command", ["install", "uninstall"])
@pytest.mark.parametrize("name", HOSTS)
def test_a_key_in_the_entry_leaves_it_and_every_backup(name, command, tmp_path):
    file = put(file_of(name), with_key_in_the_entry(name, KEY))
    backup = f"{file.name}.20260102-030405-000006.bak"
    earlier = put(file.with_name(backup), with_key_in_the_entry(name, "an-earlier-key"))
    put(cache_folder() / "backups" / backup, file.read_bytes())
    run(command, name)
    assert holders(tmp_path) == ([key_file(name)] if command == "install" else [])
    assert not holders(tmp_path, "an-earlier-key")
    assert earlier.read_text("utf-8") == with_key_in_the_entry(name, "")


def test_an_address_with_a_credential_stays_out_of_a_project():
    address = "http://me:" + "pw@localhost:1/v1"
    assert "pw@" not in run("install", "vscode", "--provider", "openai", "--base-url", address, code=2)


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
    assert holders(tmp_path) == [key_file("cursor")]
    assert list(files_under(tmp_path / "dotfiles")) == [real]


def test_the_choice_to_store_no_key_sticks(monkeypatch):
    monkeypatch.setenv("SOUL_API_KEY", KEY)
    for options, is_stored in ((["--no-key"], False), (["--model", "other"], False), (["--key"], True)):
        run("install", "cursor", "--provider", "openai", *options)
        assert ("SOUL_API_KEY_FILE" in server_of("cursor")["env"]) == is_stored
