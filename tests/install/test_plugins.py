"""The plugin, the extension and the registry's file agree with the package. `make hosts` runs the real validators."""

import json
import re
import tomllib

import pytest

from soul_mcp.install import hook_entries
from soul_mcp.install.hosts import HOSTS

from support.harness import ROOT

MANIFESTS = ("plugins/claude-code/.claude-plugin/plugin.json", "plugins/gemini/gemini-extension.json", "server.json")


def read(path):
    return json.loads((ROOT / path).read_bytes())


@pytest.mark.parametrize("name", ["claude-code", "gemini"])
def test_a_plugin_has_the_hooks_that_install_writes(name):
    line = ["soul-mcp", "hook", "--host", name, "--record"]
    assert read(f"plugins/{name}/hooks/hooks.json") == hook_entries.with_hooks({}, HOSTS[name].hooks, line)


@pytest.mark.parametrize("path", MANIFESTS)
def test_a_manifest_has_the_packages_version(path):
    assert read(path)["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]


def test_the_marketplace_leads_to_the_plugin():
    (listed,) = read(".claude-plugin/marketplace.json")["plugins"]
    assert read(f"{listed['source']}/.claude-plugin/plugin.json")["name"] == listed["name"]


def test_the_registrys_file_keeps_to_its_rules_for_name_and_description():
    server = read("server.json")
    assert re.fullmatch(r"[A-Za-z0-9.-]+/[\w.-]+", server["name"]) and 0 < len(server["description"]) <= 100
