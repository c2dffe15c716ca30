"""The real host programs against what `install` and the bundle give them. Run by `make hosts`, not by default.

Needs claude, codex, gemini, copilot, mcpb, conformance, node and uv on PATH. Each host gets a temporary HOME, an
empty environment and a loopback model. Only uv reaches a package index.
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

from support.harness import ROOT, command, connect, embed, put
from support.hooks import QUESTION, recorded, remember, remember_long_ago, run_hook
from support.importing import bring
from support.real_hosts import ClaudeCode, Codex, Copilot, Gemini, bare_environment, run

FACT = "The staging database listens on port 6543."
RULE = "Never end an answer with a summary in bullet points."
SCENARIOS = ("server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection")


def install(*arguments):
    return run(sys.executable, "-m", "soul_mcp", "install", *arguments)


@pytest.fixture
def home(tmp_path):
    return tmp_path.resolve() / "Wren's home (é) & co"


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """The folder that the hosts are opened in."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture
def bare(endpoint):
    return bare_environment(endpoint)


def kept(home):
    """The turns that are kept for good."""
    lines = "".join(file.read_text("utf-8") for file in sorted(home.glob("conversations/*/*.md"))).splitlines()
    return [line for line in lines if line.startswith(("User: ", "Assistant: "))]


def set_up(kind, endpoint, home, *options):
    host = kind(endpoint)
    install(host.name, "--home", home, "--scope", "user", *options)
    host.approve_hooks()
    return host


@pytest.mark.parametrize("scope", ["user", "project"])
def test_claude_code_connects(endpoint, home, scope):
    put(Path(".claude/settings.local.json"), {"enabledMcpjsonServers": ["soul"]})
    claude = set_up(ClaudeCode, endpoint, home, "--scope", scope)
    (line,) = [line for line in claude.run("mcp", "list").splitlines() if line.startswith("soul:")]
    assert line.endswith(" Connected")


def test_gemini_connects(endpoint, home):
    gemini = set_up(Gemini, endpoint, home, "--provider", "openai", "--no-key")
    (line,) = [line for line in gemini.run("mcp", "list").splitlines() if "soul:" in line]
    assert line.endswith(" Connected")


def test_codex_reads_the_entry_and_doctor_sees_the_approval_of_its_hooks(endpoint, home):
    codex = Codex(endpoint)
    install("codex", "--home", home, "--provider", "openai", "--no-key")
    ((server,), _) = json.JSONDecoder().raw_decode(codex.run("mcp", "list", "--json"))
    assert server["name"] == "soul" and server["enabled"]
    assert server["transport"]["args"][-3:] == ["serve", "--home", str(home)]
    assert server["transport"]["env"]["SOUL_PROVIDER"] == "openai"
    assert "OPENAI_API_KEY" in server["transport"]["env_vars"]
    doctor = (sys.executable, "-m", "soul_mcp", "doctor", "--home", home)
    assert "Type /hooks" in run(*doctor)
    codex.approve_hooks()
    assert "Type /hooks" not in run(*doctor)


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])
def test_a_whole_turn_with_wake_recall_a_tool_call_and_the_record(kind, endpoint, home):
    remember_long_ago(home, FACT)
    put(home / "SOUL.md", "I am Wren.\n" + "A line of my identity.\n" * 200 + "That is all I am.\n")
    host = set_up(kind, endpoint, home, "--approve", "--record")
    # Every host asks about the files tool unless it is approved.
    write = {"action": "write", "input": {"path": "boat.md", "text": "It is Petrel."}, "reasoning": "Keep a note."}
    first, _ = host.ask(QUESTION, answer="It is 6543.", first_call=("files", write))

    assert all(first.count(text) == 1 for text in (FACT, "I am Wren.", "That is all I am.", "Shelf 11"))
    assert (home / "boat.md").read_text("utf-8").startswith("It is Petrel.")
    assert recorded(home) == [f"User: {QUESTION}", "Assistant: It is 6543."]

    (resumed,) = host.ask("And where is the jam?", answer="On the shelves.", resume=True)
    assert resumed.count("I am Wren.") == 1
    assert recorded(home)[2:] == ["User: And where is the jam?", "Assistant: On the shelves."]


@pytest.mark.parametrize(
    ("kind", "transcripts"), [(ClaudeCode, ".claude/projects"), (Codex, ".codex/sessions"), (Gemini, ".gemini/tmp")]
)
def test_an_import_of_the_hosts_transcripts_adds_nothing_to_what_was_captured(kind, transcripts, endpoint, home):
    host = set_up(kind, endpoint, home, "--capture")
    host.ask(QUESTION, answer="It is 6543.\n\nThat is staging's own.")
    host.ask("And where is the jam?", answer="On the shelves.", resume=True)
    report = bring(home, Path.home() / transcripts)
    assert (report.imported, report.added.duplicates) == (0, 4)


def test_copilot_gets_the_wake_and_a_recalled_memory_and_its_subagent_the_rules(endpoint, home):
    remember_long_ago(home, FACT)
    remember(home, RULE)
    put(home / "SOUL.md", "I am Wren.")
    copilot = set_up(Copilot, endpoint, home)
    endpoint.script(copilot.delegates("Look up the port."), copilot.says("The file says 6543."))
    first, subagents, _ = copilot.ask(QUESTION, answer="It is 6543.")
    assert first.count("I am Wren.") == first.count(FACT) == subagents.count(RULE) == 1
    copilot.ask("And where is the jam?", answer="On the shelves.", resume=True)
    said = [QUESTION, "It is 6543.", "And where is the jam?", "On the shelves."]
    assert [turn.partition(": ")[2] for turn in kept(home)] == said


def converse(host, home, prompt, answer, first=None, until=""):
    """One turn in a terminal. Gives the request that holds the prompt, to which `first` may be the model's reply.

    It lasts `until` some other request than the conversation's own holds that text.
    """
    endpoint, waiting = host.endpoint, [first] if first else []

    def model(request):
        return reply_to(request, waiting.pop() if waiting and is_main(request) else host.says(answer))

    def has_ended():
        others = [text for text in main_requests(endpoint) if prompt not in text]
        return f"Assistant: {answer}" in kept(home) and until in "".join(others)

    endpoint.requests.clear()
    endpoint.default = model
    with host.in_terminal(prompt) as terminal:
        terminal.wait(has_ended)
        terminal.wait(seconds=2)
    assert not re.search(r"hook(says|reported|error|failed)", terminal.screen, re.IGNORECASE)
    return next(text for text in main_requests(endpoint) if prompt in text)


def reply_to(request, reply):
    return reply(request) if callable(reply) else reply


def is_main(request):
    """In a terminal, a host also asks the model for such things as a title, and offers it next to no tools then."""
    return len(request.body.get("tools") or ()) > 1


def main_requests(endpoint):
    return [json.dumps(request.body, ensure_ascii=False) for request in endpoint.requests if is_main(request)]


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_a_correction_is_offered_applied_in_one_call_and_reaches_the_next_conversation(kind, endpoint, home):
    correction = "ugh, stop with the bullet point summaries. I never want those"
    host = set_up(kind, endpoint, home, "--approve")
    converse(host, home, correction, "Understood.")

    def settle(request):
        sent = json.dumps(request.body)
        batch, turn = re.search(r'batch \\"(\w+)', sent)[1], re.search(r"- user (\w+), [^\n]{,40}ugh, stop", sent)[1]
        change = {"text": RULE, "source": turn, "quote": "stop with the bullet point summaries"}
        arguments = {"action": "apply", "input": {"batch": batch, "changes": [change]}, "reasoning": "Keep a rule."}
        return reply_to(request, host.calls("learn", arguments))

    converse(host, home, "Rename the helper function.", "It is renamed.", first=settle)
    # One request led to the call, and one to the answer. A second reply would need a third.
    assert len(main_requests(endpoint)) == 2
    assert kept(home)[2:] == ["User: Rename the helper function.", "Assistant: It is renamed."]

    task = "List the dead links."
    request = converse(host, home, "Check the site.", "Checked.", first=host.delegates(task), until=task)
    assert RULE in request.partition("# Profile")[2].partition("\\n\\n#")[0]
    subagents = next(text for text in main_requests(endpoint) if task in text and "Check the site." not in text)
    assert subagents.count(RULE) == 1
    assert f"User: {task}" not in kept(home)


def test_a_script_is_kept_but_is_never_the_last_conversation(endpoint, home):
    codex, claude = (set_up(kind, endpoint, home) for kind in (Codex, ClaudeCode))
    converse(codex, home, "Start on the wishlist.", "The wishlist has a table now.")
    for host in (claude, codex, claude):
        (request,) = host.ask("Check the links.", answer=f"No dead link, says {host.name}.")
        assert "The wishlist has a table now." in request and '- You: \\"No dead link' not in request
    assert len(kept(home)) == 8


def test_after_a_clear_claude_code_gets_its_own_conversation_and_not_another_windows(endpoint, home):
    claude = set_up(ClaudeCode, endpoint, home)
    endpoint.default = claude.says("The fence is green.")
    with claude.in_terminal("Paint the fence.") as terminal:
        terminal.wait(lambda: len(kept(home)) == 2)
        converse(claude, home, "Mend the roof.", "The roof is tight.")
        endpoint.default = claude.says("Morning.")
        terminal.type("/clear")
        terminal.wait(seconds=3)
        terminal.type("Good morning.")
        terminal.wait(lambda: len(kept(home)) == 6)
    request = next(text for text in main_requests(endpoint) if "Good morning." in text)
    assert "The fence is green." in request and "The roof is tight." not in request


def test_what_is_told_in_one_host_reaches_the_others_with_no_tool_call(endpoint, home):
    codex, claude, gemini = (set_up(kind, endpoint, home) for kind in (Codex, ClaudeCode, Gemini))
    converse(codex, home, FACT, "Noted.")
    request = converse(claude, home, "Drop the gift cards, and start on the wishlist.", "The wishlist has a table now.")
    assert FACT in request
    (request,) = claude.ask("Good morning.", answer="Morning.")
    assert "start on the wishlist" in request and "The wishlist has a table now." in request and FACT not in request
    # By now the fact is three conversations back, so only recall can bring it.
    (request,) = gemini.ask(QUESTION, answer="It is 6543.")
    assert FACT in request


def test_claude_code_gets_the_tools_as_they_are_and_molts_on_a_compaction(endpoint, home):
    remember_long_ago(home, FACT)
    claude = set_up(ClaudeCode, endpoint, home, "--capture")
    claude.ask(QUESTION, answer="It is 6543.")
    sent = {tool["name"]: tool for tool in endpoint.requests[0].body["tools"]}
    with embed(home) as soul:
        for tool in soul.run("list_tools").tools:
            assert sent[f"mcp__soul__{tool.name}"]["input_schema"] == tool.input_schema
            assert sent[f"mcp__soul__{tool.name}"]["description"] == tool.description
    assert kept(home) == [f"User: {QUESTION}", "Assistant: It is 6543."]

    claude.ask("/compact", answer="<analysis>Notes.</analysis>\n<summary>We found the port.</summary>", resume=True)
    (entry,) = (home / "journal").iterdir()
    assert "\n\nWe found the port.\n\n" in entry.read_text("utf-8")
    (request,) = claude.ask("What is the staging database's port?", answer="6543.", resume=True)
    assert all(request.count(text) == 1 for text in ("We found the port.", "You are awake", FACT))


def test_codex_wakes_again_after_a_compaction(endpoint, home):
    remember_long_ago(home, FACT)
    codex = set_up(Codex, endpoint, home)
    codex.tokens_used = 1_000_000
    codex.ask(QUESTION, answer="It is 6543.")
    codex.tokens_used = 10
    compaction, request = codex.ask("What is the staging database's port?", answer="A summary.", resume=True)
    assert "It is 6543." in compaction and "It is 6543." not in request
    assert request.count("You are awake") == request.count(FACT) == 1


def test_gemini_wakes_again_after_it_has_compressed_the_conversation(endpoint, home):
    gemini = set_up(Gemini, endpoint, home)
    gemini.ask("Tell me about roofs. " * 500, answer="They keep rain out. " * 500)
    gemini.compress_always()
    gemini.ask("And walls?", answer="<state_snapshot>We spoke of roofs.</state_snapshot>", resume=True)
    (transcript,) = Path.home().glob(".gemini/tmp/*/chats/*.jsonl")
    event = {"hook_event_name": "BeforeAgent", "session_id": "any", "prompt": "Go on."}
    assert b"You are awake" in run_hook(home, event | {"transcript_path": str(transcript)}, "--host", "gemini").stdout


@pytest.mark.parametrize("kind", [ClaudeCode, Gemini])
def test_the_plugin_is_valid_and_brings_the_server_and_the_hooks(kind, endpoint):
    home = Path.home() / ".soul"
    put(home / "SOUL.md", "I am Wren.")
    host = kind(endpoint)
    host.env["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    host.env |= {name: os.environ[name] for name in ("SOUL_CACHE", "SOUL_EMBEDDING_MODEL")}
    host.install_plugin()
    assert re.search(r"soul.*Connected", host.run("mcp", "list"))
    (request,) = host.ask(QUESTION, answer="I do not know.")
    assert "I am Wren." in request
    assert kept(home) == [f"User: {QUESTION}", "Assistant: I do not know."]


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
