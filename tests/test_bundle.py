import json
import runpy
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from support.harness import connect

build = runpy.run_path(str(Path(__file__).parent.parent / "bundle" / "build.py"))["build"]


@pytest.fixture
def unpacked(tmp_path):
    with zipfile.ZipFile(build(tmp_path / "dist")) as archive:
        archive.extractall(tmp_path / "extension")
    return tmp_path / "extension"


def test_it_holds_the_package_and_declares_each_setting_that_it_uses(unpacked):
    manifest = json.loads((unpacked / "manifest.json").read_bytes())
    pyproject = tomllib.loads((unpacked / "pyproject.toml").read_text("utf-8"))
    assert manifest["version"] == pyproject["project"]["version"] and "dependency-groups" not in pyproject
    used = set(manifest["server"]["mcp_config"]["env"].values())
    assert used == {f"${{user_config.{name}}}" for name in manifest["user_config"]}
    assert manifest["user_config"]["api_key"]["sensitive"]
    assert not list(unpacked.rglob("*.pyc"))


@pytest.mark.parametrize("defaults", [False, True])
def test_its_entry_point_serves_with_the_placeholders_left_unfilled(unpacked, tmp_path, defaults):
    manifest = json.loads((unpacked / "manifest.json").read_bytes())
    env = manifest["server"]["mcp_config"]["env"] | {"SOUL_EMBEDDING_MODEL": "off", "SOUL_CACHE": str(tmp_path / "c")}
    if defaults:
        env |= {"SOUL_HOME": manifest["user_config"]["home"]["default"], "SOUL_FLOW_ENABLED": "false"}
    (unpacked / ".git").mkdir()
    entry_point = manifest["server"]["entry_point"]
    with connect(StdioServerParameters(command=sys.executable, args=[entry_point], env=env, cwd=unpacked)) as soul:
        assert {tool.name for tool in soul.run("list_tools").tools} == {tool["name"] for tool in manifest["tools"]}
        assert Path(soul.ok("psyche", "pad")["manual_path"]).name.endswith(".md")
        assert soul.call("soul", "inquiry", inquiry="Who am I?")["status"] == "disabled"
        assert soul.call("soul", "flow")["status"] == "disabled"
        soul.ok("memory", "remember", text="The boat is called Petrel.")
    assert "Petrel" in (Path.home() / ".soul" / "MEMORY.md").read_text("utf-8")
