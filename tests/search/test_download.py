"""The model's download, from hubs and through proxies as they really are. All of them run on loopback."""

import contextlib
import hashlib
import json
import os
import select
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from support.harness import PATIENCE, UNDER_WINE, embed, eventually, serve
from support.searching import english_model, entry, put_entries

FACT = "My dog is called Biscuit."


@contextlib.contextmanager
def running(handler, **attributes):
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(attributes, daemon_threads=True, seen=[], closed=threading.Event())
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.closed.set()
        server.shutdown()


class Hub(BaseHTTPRequestHandler):
    """Answers as a plain mirror does, whose 404 has none of the hub's own headers."""

    def do_HEAD(self):
        hub = self.server
        hub.seen.append(self.path)
        if hub.trouble in ("stall", f"stall on {self.command}"):
            return hub.closed.wait()
        file = hub.files.get(self.path.partition("/resolve/")[2].partition("/")[2])
        body = file.read_bytes() if file else b""
        self.send_response(429 if hub.trouble == "429" else 200 if file else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.command == "GET" and self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


class Socks(BaseRequestHandler):
    """A SOCKS 5 proxy that leads every connection to the hub."""

    def handle(self):
        self.request.recv(256)
        self.request.sendall(b"\5\0")
        self.server.seen.append(self.request.recv(256))
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(self.server.hub) as hub, contextlib.suppress(OSError):
            other = {hub: self.request, self.request: hub}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)


@pytest.fixture
def hub(home, tmp_path, monkeypatch):
    """A model whose weights have the third of the names that are tried, and a home that needs it."""
    files = {
        "tokenizer.json": english_model() / "tokenizer.json",
        "onnx/model_quint8_avx2.onnx": english_model() / "onnx" / "model_quantized.onnx",
    }
    put_entries(home / "MEMORY.md", entry("dog", FACT))
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("HF_")]:
        monkeypatch.delenv(name)
    with running(Hub, files=files, trouble=None) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_address[1]}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "models"))
        # Wine claims to make a link, but makes none.
        monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", str(UNDER_WINE))
        monkeypatch.setenv("SOUL_EMBEDDING_MODEL", "some/model")
        monkeypatch.setenv("SOUL_HOME", str(home))
        yield server


def command(*arguments, before="", wait=PATIENCE):
    """The result and the messages of a command, in a process of its own."""
    before += f"\nimport soul_mcp.search.upkeep as upkeep; upkeep._DOWNLOAD_SECONDS = {wait}"
    program = f"{before}\nfrom soul_mcp.__main__ import main; main()"
    line = [sys.executable, "-c", program, *arguments, "--json"]
    done = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=PATIENCE)
    return json.loads(done.stdout), done.stderr


def faults(**options):
    return [row["message"] for row in command("doctor", **options)[0]["findings"] if row["level"] == "fault"]


@pytest.mark.parametrize("proxy", [None, "socks5", "socks"])
def test_the_download_goes_on_past_a_plain_404_and_through_a_socks_proxy(hub, monkeypatch, proxy):
    with running(Socks, hub=hub.server_address) as socks:
        if proxy:
            monkeypatch.setenv("ALL_PROXY", f"{proxy}://127.0.0.1:{socks.server_address[1]}")
        found, said = command("recall", "What is the name of my pet?")
    assert (found["mode"], found["hits"][0]["text"]) == ("hybrid", FACT) and "Downloading" in said
    assert bool(socks.seen) == bool(proxy)


@pytest.mark.parametrize(
    ("trouble", "cause"), [("429", "429"), ("stall", "timed out"), ("stall on GET", "not arrived")]
)
def test_a_hub_in_trouble_is_waited_for_once_and_with_a_message(hub, home, monkeypatch, trouble, cause):
    hub.trouble = trouble
    with monkeypatch.context() as impatient:
        impatient.setenv("HF_HUB_ETAG_TIMEOUT", "1" if trouble == "stall" else "100")
        found, said = command("recall", "dog", wait=3 if trouble == "stall on GET" else PATIENCE)
    assert (found["mode"], found["hits"][0]["text"]) == ("lexical", FACT) and cause in said
    hub.seen.clear()
    assert cause in command("recall", "dog")[1]
    (fault,) = faults()
    assert cause in fault and not hub.seen

    hub.trouble = None
    with serve(home) as soul:
        eventually(lambda: soul.ok("memory", "recall", query="dog")["mode"] == "hybrid", PATIENCE)
        assert not soul.ok("context", "wake").get("problems")


def test_a_missing_visual_c_runtime_is_named_in_doctor_and_wake(hub, home):
    without_runtime = (
        "import sys\n"
        "class Finder:\n"
        "    def find_spec(name, *_):\n"
        "        if name == 'onnxruntime':\n"
        "            raise ImportError('DLL load failed while importing onnxruntime_pybind11_state')\n"
        "sys.meta_path.insert(0, Finder)"
    )
    (fault,) = faults(before=without_runtime)
    with embed(home, env={"HF_HUB_OFFLINE": "1"}) as soul:
        (problem,) = soul.ok("context", "wake")["problems"]
    assert "Visual C++" in fault and (problem["code"], problem["message"]) == ("embedding_failed", fault)
