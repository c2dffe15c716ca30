"""The plugin, the extension and the registry's file agree with the package. `make hosts` runs the real validators."""

import json
import re
import shutil
import tomllib

import pytest

from soul_mcp.install import hook_entries
from soul_mcp.install.hosts import HOSTS

from support.harness import ROOT
from support.hooks import Conversation, recorded

MANIFESTS = ("plugins/claude-code/.claude-plugin/plugin.json", "plugins/gemini/gemini-extension.json", "server.json")


def read(path):
    return json.loads((ROOT / path).read_bytes())


@pytest.mark.parametrize("name", ["claude-code", "gemini"])
def test_a_plugin_has_the_hooks_that_install_writes(name):
    line = ["soul-mcp", "hook", "--host", name, "--capture", "--plugin"]
    assert read(f"plugins/{name}/hooks/hooks.json") == hook_entries.with_hooks({}, HOSTS[name], line)


@pytest.mark.parametrize("path", MANIFESTS)
def test_a_manifest_has_the_packages_version(path):
    assert read(path)["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]


def test_the_marketplace_leads_to_the_plugin():
    (listed,) = read(".claude-plugin/marketplace.json")["plugins"]
    assert read(f"{listed['source']}/.claude-plugin/plugin.json")["name"] == listed["name"]


def test_the_registrys_file_keeps_to_its_rules_for_name_and_description():
    server = read("server.json")
    assert re.fullmatch(r"[A-Za-z0-9.-]+/[\w.-]+", server["name"]) and 0 < len(server["description"]) <= 100


def test_a_plugin_that_updates_goes_on_recording_even_once_the_record_is_gone(home):
    Conversation(home, "--record").prompt("Paint the fence.")
    updated = Conversation(home, "--capture", "--plugin")
    updated.prompt("Mend the roof.")
    shutil.rmtree(home / ".state" / "record")
    updated.prompt("Sweep the yard.")
    assert recorded(home) == ["User: Sweep the yard."]
    assert not [file for file in home.rglob("*.md") if ".state" not in file.parts and b"User:" in file.read_bytes()]


def test_a_new_plugin_keeps_turns_for_good_even_once_another_host_records(home):
    plugin = Conversation(home, "--capture", "--plugin")
    plugin.prompt("Paint the fence.")
    Conversation(home, "--record", host="codex", key="two").prompt("Mend the roof.")
    plugin.prompt("Sweep the yard.")
    assert recorded(home) == ["User: Mend the roof."]
    assert any(b"User: Sweep the yard." in file.read_bytes() for file in home.rglob("*.md"))
