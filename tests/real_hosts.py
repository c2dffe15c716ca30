"""The real host programs against what `install` and the bundle give them. Run by `make hosts`, not by default.

Needs claude, codex, gemini, mcpb, conformance, node and uv on PATH. Each host gets a temporary HOME, an empty
environment and a loopback model. Only uv reaches a package index.
"""

import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from support.harness import Answer, command, connect, embed, put

ROOT = Path(__file__).resolve().parent.parent
FACT = "The staging database listens on port 6543."
SCENARIOS = ("server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection")


def run(*line, env=None):
    """All that a program prints. It must succeed."""
    program = shutil.which(line[0])
    assert program, f"{line[0]} is not on PATH"
    done = subprocess.run(
        [program, *map(str, line[1:])], env=env, input="", capture_output=True, encoding="utf-8", timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def install(*arguments):
    return run(sys.executable, "-m", "soul_mcp", "install", *arguments)


@pytest.fixture
def home(tmp_path):
    return tmp_path.resolve() / "Wren's home (é) & co"


@pytest.fixture
def bare(endpoint, tmp_path, monkeypatch):
    """A host's whole environment. The endpoint is its proxy too, and turns every other address down."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return {
        "HOME": str(Path.home()),
        "PATH": os.pathsep.join([str(Path(shutil.which("node")).parent), os.defpath]),
        "HTTPS_PROXY": endpoint.url,
        "NO_PROXY": "127.0.0.1,localhost",
    }


@pytest.fixture
def claude(bare, endpoint):
    put(Path.home() / ".claude.json", {"projects": {str(Path.cwd()): {"hasTrustDialogAccepted": True}}})
    env = bare | {
        "ANTHROPIC_BASE_URL": endpoint.url,
        "ANTHROPIC_API_KEY": "scripted-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return lambda *arguments: run("claude", *arguments, env=env)


def streamed(block, delta, stop_reason):
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": f"msg_{os.urandom(6).hex()}", "type": "message", "role": "assistant", "model": "scripted"}
    events = [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Answer(headers={"Content-Type": "text/event-stream"}, body=body.encode())


def says(text):
    return streamed({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")


def calls(tool, arguments):
    block = {"type": "tool_use", "id": "toolu_1", "name": tool, "input": {}}
    return streamed(block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use")


@pytest.mark.parametrize("scope", ["user", "project"])
def test_claude_code_connects(claude, home, scope):
    put(Path(".claude/settings.local.json"), {"enabledMcpjsonServers": ["soul"]})
    install("claude-code", "--home", home, "--scope", scope)
    (line,) = [line for line in claude("mcp", "list").splitlines() if line.startswith("soul:")]
    assert line.endswith(" Connected")


def test_gemini_connects(bare, home):
    put(Path.home() / ".gemini" / "trustedFolders.json", {str(Path.cwd()): "TRUST_FOLDER"})
    put(Path.home() / ".gemini" / "settings.json", {"privacy": {"usageStatisticsEnabled": False}})
    install("gemini", "--home", home, "--provider", "openai", "--no-key")
    (line,) = [line for line in run("gemini", "mcp", "list", env=bare).splitlines() if "soul:" in line]
    assert line.endswith(" Connected")


def test_codex_reads_the_entry(bare, home):
    install("codex", "--home", home, "--provider", "openai", "--no-key")
    output = run("codex", "mcp", "list", "--json", env=bare)
    ((server,), _) = json.JSONDecoder().raw_decode(output)
    assert server["name"] == "soul" and server["enabled"]
    assert server["transport"]["args"][-3:] == ["serve", "--home", str(home)]
    assert server["transport"]["env"]["SOUL_PROVIDER"] == "openai"
    assert "OPENAI_API_KEY" in server["transport"]["env_vars"]


def test_a_claude_code_turn_and_a_compaction(claude, endpoint, home):
    with embed(home) as soul:
        # Too old to be among the recent memories of a wake, so only the prompt hook can bring it.
        soul.ok("memory", "remember", text=FACT, when="2020-01-01")
        for number in range(12):
            soul.ok("memory", "remember", text=f"Shelf {number} holds jam.")
        tools = soul.run("list_tools").tools
    (home / "SOUL.md").write_text("I am Wren.\n" + "A line of my identity.\n" * 250 + "That is all I am.\n", "utf-8")
    install("claude-code", "--home", home, "--capture")

    remember = {"action": "remember", "input": {"text": "The boat is called Petrel."}, "reasoning": "Keep a fact."}
    endpoint.script(calls("mcp__soul__memory", remember))
    endpoint.default = says("It is 6543.")
    prompt = "Which port does the staging database listen on?"
    assert "It is 6543." in claude("-p", prompt, "--allowedTools", "mcp__soul")

    request = endpoint.requests[0]
    assert all(text in request.text for text in (FACT, "I am Wren.", "That is all I am.", "Shelf 11"))
    sent = {tool["name"]: tool for tool in request.body["tools"]}
    for tool in tools:
        assert sent[f"mcp__soul__{tool.name}"]["input_schema"] == tool.input_schema
        assert sent[f"mcp__soul__{tool.name}"]["description"] == tool.description
    memory = (home / "MEMORY.md").read_text("utf-8")
    assert all(text in memory for text in ("called Petrel.", f"User: {prompt}", "Assistant: It is 6543."))

    endpoint.default = says("<analysis>Working notes.</analysis>\n<summary>We found the port.</summary>")
    claude("-p", "/compact", "--continue")
    (entry,) = (home / "journal").iterdir()
    assert "\n\nWe found the port.\n\n" in entry.read_text("utf-8")


@pytest.fixture(scope="module")
def uv_cache(tmp_path_factory):
    return str(tmp_path_factory.mktemp("uv"))


def test_the_bundle_is_valid_and_starts_as_its_manifest_says(tmp_path, uv_cache):
    run(sys.executable, ROOT / "bundle" / "build.py", tmp_path)
    folder = tmp_path / "Claude Extensions"
    with zipfile.ZipFile(tmp_path / "soul-mcp.mcpb") as archive:
        archive.extractall(folder)
    run("mcpb", "validate", folder / "manifest.json")
    config = json.loads((folder / "manifest.json").read_bytes())["server"]["mcp_config"]
    env = os.environ | config["env"] | {"UV_CACHE_DIR": uv_cache}
    run("uv", "sync", "--directory", folder, env=env)
    args = [word.replace("${__dirname}", str(folder)) for word in config["args"]]
    with connect(StdioServerParameters(command=config["command"], args=args, env=env, cwd=tmp_path.anchor)) as soul:
        assert soul.ok("psyche", "pad")["manual"]
        soul.ok("memory", "remember", text=FACT)
    assert FACT in (Path.home() / ".soul" / "MEMORY.md").read_text("utf-8")


def test_what_uvx_installs_outlives_its_cache(tmp_path, home, uv_cache):
    env = os.environ | {"UV_CACHE_DIR": uv_cache}
    run("uv", "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT, env=env)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    line = ("uvx", "--from", wheel, "soul-mcp", "install", "cursor", "--home", home)
    run(*line, env=env)
    assert "Already up to date" in run(*line, env=env)
    shutil.rmtree(uv_cache)
    server = json.loads((Path.home() / ".cursor" / "mcp.json").read_bytes())["mcpServers"]["soul"]
    env = server["env"] | {"PATH": ""}
    with connect(StdioServerParameters(command=server["command"], args=server["args"], env=env)) as soul:
        soul.ok("memory", "remember", text=FACT)
    assert FACT in (home / "MEMORY.md").read_text("utf-8")


class _AddToken(BaseHTTPRequestHandler):
    """Passes a request on with its Host and Origin as they are; the conformance tool cannot send a token."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.closing(http.client.HTTPConnection(self.server.target)) as upstream:
            upstream.request(self.command, self.path, body, {**self.headers, "Authorization": "Bearer scripted"})
            reply = upstream.getresponse()
            self.send_response(reply.status)
            for name, value in reply.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(ConnectionError, http.client.IncompleteRead):
                while chunk := reply.read1():
                    self.wfile.write(chunk)

    do_GET = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


@pytest.fixture
def url(home):
    env = os.environ | {"SOUL_TOKEN": "scripted"}
    with (
        subprocess.Popen(command(home, "--http", 0), env=env, stderr=subprocess.PIPE, text=True) as server,
        ThreadingHTTPServer(("127.0.0.1", 0), _AddToken) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            announced = re.search(r"http://(127\.0\.0\.1:\d+)/mcp", line := server.stderr.readline())
            assert announced, f"the server did not start: {line}"
            proxy.target = announced[1]
            yield f"http://127.0.0.1:{proxy.server_port}/mcp"
        finally:
            server.terminate()
            proxy.shutdown()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_conformance(url, bare, scenario):
    output = run("conformance", "server", "--url", url, "--scenario", scenario, env=bare)
    assert ", 0 failed" in output and "Passed: 0/" not in output, output
