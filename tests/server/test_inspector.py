"""MCP Inspector, a client that shares no code with the Python SDK, drives the server."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.harness import ERAS, PATIENCE, command, envelope

INSPECTOR = shutil.which("mcp-inspector")

pytestmark = pytest.mark.skipif(not INSPECTOR and not os.environ.get("CI"), reason="mcp-inspector is not on PATH")


@pytest.fixture(params=ERAS)
def inspect(request, home, tmp_path, monkeypatch):
    assert INSPECTOR, "CI needs mcp-inspector on PATH: npm install @modelcontextprotocol/inspector@2.12"
    # Otherwise it opens the keychain of whoever runs the tests.
    monkeypatch.setenv("MCP_INSPECTOR_SECRET_STORE", "memory")
    env = {name: value for name, value in os.environ.items() if name.startswith("SOUL_")}
    servers = {"soul": {"command": sys.executable, "args": command(home)[1:], "env": env}}
    config = tmp_path / "servers.json"
    config.write_text(json.dumps({"mcpServers": servers}), encoding="utf-8")

    def run(*arguments):
        argv = [INSPECTOR, "--cli", "--config", config, "--server", "soul", "--protocol-era", request.param, *arguments]
        done = subprocess.run(argv, capture_output=True, encoding="utf-8", timeout=PATIENCE)
        findings = [line for line in done.stderr.splitlines() if line and not line.startswith("[mcp-inspector]")]
        assert (done.returncode, findings) == (0, [])
        return json.loads(done.stdout)

    return run


def test_inspector_lists_strictly_and_calls_each_tool(inspect):
    calls = {
        "soul": (envelope("settings"), "flow_enabled"),
        "learn": (envelope("manual"), "manuals/learn/manual.md"),
        "psyche": (envelope("pad"), "manuals/psyche/pad.md"),
        "memory": (envelope("remember", text="Seen by the inspector."), "MEMORY.md"),
        "context": (envelope("wake"), "Seen by the inspector."),
        "files": (envelope("read", path="MEMORY.md"), "Seen by the inspector."),
    }
    assert {tool["name"] for tool in inspect("--method", "tools/list", "--strict")["tools"]} == set(calls)
    for tool, (arguments, expected) in calls.items():
        reply = inspect("--method", "tools/call", "--tool-name", tool, "--tool-args-json", json.dumps(arguments))
        assert reply["structuredContent"]["status"] == "ok"
        assert expected in reply["content"][0]["text"]
