"""The product as it comes, with the real embedding model: it finds by meaning, and nothing leaves the machine."""

import json
import os
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest

from soul_mcp.config import cache_folder

from support.harness import PATIENCE, connect, eventually, put, serve
from support.http import TOKEN, listening, transport

FACT = "My cello lessons are on Thursday evenings."
OTHERS = ("The boiler was serviced in March.", "Invoices go out on the first of the month.")
# It has no word in common with the fact.
QUESTION = "which musical instrument do I play"


class Proxy(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.asked.append(self.rfile.readline().decode(errors="replace").strip())
        self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")


@pytest.fixture
def connections(default_settings, monkeypatch, tmp_path):
    """The requests that reach a proxy which stands before every child process and refuses them all."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or "TELEMETRY" in name]:
        monkeypatch.delenv(name)
    # Libraries turn their telemetry off by themselves where this is set.
    monkeypatch.delenv("CI", raising=False)
    (tmp_path / "temporary").mkdir()
    for name in ("TMPDIR", "TEMP", "TMP"):
        monkeypatch.setenv(name, str(tmp_path / "temporary"))
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.asked = []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, f"http://127.0.0.1:{proxy.server_address[1]}")
        yield proxy.asked
        proxy.shutdown()


def run(*arguments, stdin=""):
    line = [sys.executable, *map(str, arguments)]
    return subprocess.run(line, input=stdin, capture_output=True, encoding="utf-8", timeout=PATIENCE, check=True).stdout


def command(*arguments, stdin=""):
    return run("-m", "soul_mcp", *arguments, stdin=stdin)


def first_hit(soul):
    eventually(lambda: soul.ok("memory", "stats")["index_ready"], PATIENCE)
    found = soul.ok("memory", "recall", query=QUESTION)
    assert found["mode"] == "hybrid"
    return found["hits"][0]["text"]


def test_every_way_in_finds_by_meaning_with_no_connection_and_no_stray_file(connections, tmp_path):
    home = Path.home().resolve() / ".soul"
    prompt = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "1", "prompt": "When is my cello class?"})
    with serve(home) as soul:
        for text in (*OTHERS, FACT):
            soul.ok("memory", "remember", text=text)
        assert first_hit(soul) == FACT
        assert FACT in command("hook", "--record", stdin=prompt)
    assert FACT in command("hook", stdin=prompt.replace('"1"', '"2"'))
    with listening(home, SOUL_TOKEN=TOKEN) as (url, _), connect(transport(url)) as soul:
        assert first_hit(soul) == FACT
    assert json.loads(command("recall", QUESTION, "--json"))["hits"][0]["text"] == FACT
    command("import", notes := put(tmp_path / "notes" / "garden.md", "Beans grow by the fence."))
    command("doctor")
    agent = "import sys, soul_mcp; print(soul_mcp.SoulAgent(memory_path=sys.argv[1]).recall(sys.argv[2])[0].text)"
    assert run("-c", agent, home / "MEMORY.md", QUESTION).strip() == FACT
    with subprocess.Popen([sys.executable, "-m", "soul_mcp", "ui"], stdout=subprocess.PIPE, encoding="utf-8") as page:
        try:
            with httpx.Client(trust_env=False, follow_redirects=True, timeout=PATIENCE) as browser:
                start = browser.get(page.stdout.readline().strip()).url
                assert FACT in browser.get(start.join("memory"), params={"q": QUESTION}).text
        finally:
            page.terminate()

    assert connections == []
    ours = (
        home,
        cache_folder(),
        notes.parent.resolve(),
        *(tmp_path.resolve() / name for name in ("cache", "downloading")),
    )
    written = [file for file in tmp_path.resolve().rglob("*") if file.is_file()]
    assert [file for file in written if not any(map(file.is_relative_to, ours))] == []


def test_the_proxy_would_see_a_connection(connections, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no-models"))
    monkeypatch.setenv("HF_ENDPOINT", "http://hub.invalid")
    command("remember", FACT)
    assert json.loads(command("recall", "cello", "--json"))["mode"] == "lexical"
    assert any("hub.invalid" in request for request in connections)
