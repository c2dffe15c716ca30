"""The real MCP client, usable from plain tests, and a scripted model endpoint.

with serve(home) as soul:                      # a real process over stdio
    soul.call("memory", "remember", text="x")  # the result, failed or not
with Endpoint() as model, embed(home, env=model.env()) as soul:  # the same server, in this process
    model.script(Answer(status=429), "second reply")
"""

import contextlib
import ctypes
import json
import os
import select
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from unittest import mock

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import Implementation

from soul_mcp.config import Config

ERAS = ("legacy", "modern")
PATIENCE = 120
UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.cdll.ntdll, "wine_get_version")
ROOT = Path(__file__).parents[2]
# A made-up credential, in a shape that the mask knows.
TOKEN = "ghp_" + "a1B2" * 9


def command(home, *args):
    return [sys.executable, "-m", "soul_mcp", "serve", "--home", str(home), *map(str, args)]


def envelope(action, /, **fields):
    return {"action": action, "input": fields, "reasoning": f"test {action}"}


def put(path, content):
    """Write text, bytes, or any other value as JSON, making the folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def put_all(folder, files):
    """As `put`, for each name and content."""
    for name, content in files.items():
        put(folder / name, content)


def git(folder, *arguments):
    if UNDER_WINE:
        pytest.skip("Wine has no git")
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *settings, *map(str, arguments)], cwd=folder, check=True, capture_output=True).stdout


def texts(soul, query, **fields):
    return [hit["text"] for hit in soul.ok("memory", "recall", query=query, **fields)["hits"]]


def eventually(check, seconds=20):
    """The first true value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class Session:
    """One connection. Its methods may be called from several threads."""

    def __init__(self, portal, client):
        self._portal = portal
        self.client = client

    def call(self, tool, action, /, **fields):
        return self.send(tool, envelope(action, **fields))

    def ok(self, tool, action, /, **fields):
        """As `call`, for a call that must succeed."""
        result = self.call(tool, action, **fields)
        assert result["status"] == "ok", result
        return result

    def start(self, tool, action, /, **fields):
        """A call in flight, as a future: `result()` waits for it and `cancel()` cancels it."""
        return self._portal.start_task_soon(self._send, tool, envelope(action, **fields), None)

    def send(self, tool, arguments, progress=None):
        """Send a whole envelope. `progress`, a list, collects the progress notifications."""
        return self._portal.call(self._send, tool, arguments, progress)

    def run(self, method, *args, **options):
        """Any method of the SDK's client, such as `run("list_tools")`."""
        return self._portal.call(partial(getattr(self.client, method), *args, **options))

    def resource(self, uri):
        return self.run("read_resource", uri).contents[0].text

    async def _send(self, tool, arguments, progress):
        async def collect(*report):
            progress.append(report)

        reply = await self.client.call_tool(tool, arguments, progress_callback=None if progress is None else collect)
        (block,) = reply.content
        result = json.loads(block.text)
        assert result == reply.structured_content
        assert bool(reply.is_error) == (result["status"] == "failed")
        assert len(block.text) <= 30_000
        return result


@contextlib.contextmanager
def connect(target, era="legacy", **options):
    """A session with anything that the SDK's client accepts: a URL, a transport or a server."""
    mode = {"legacy": "legacy", "modern": "auto"}[era]
    client = Client(
        target, mode=mode, cache=None, validate_tool_results=False, read_timeout_seconds=PATIENCE, **options
    )
    with start_blocking_portal() as portal:
        connection = portal.wrap_async_context_manager(client)
        connection.__enter__()
        try:
            yield Session(portal, client)
        finally:
            # A test's failure must not pass through the client's task groups, which would wrap it.
            connection.__exit__(None, None, None)


def serve(home, *args, env=None, cwd=None, era="legacy"):
    """`soul-mcp serve --home HOME ARGS` as a process. `env` adds to the test's environment."""
    program, *rest = command(home, *args)
    process = StdioServerParameters(command=program, args=rest, env={**os.environ, **(env or {})}, cwd=cwd)
    return connect(stdio_client(process, errlog=sys.__stderr__), era)


@contextlib.contextmanager
def embed(home, *, env=None, cwd=None, era="legacy", background=False, client="test", **flags):
    """The server in this process, which starts far sooner. `flags` are `project`, `allow` and `read_only`."""
    from soul_mcp.server.app import build
    from soul_mcp.tools.toolbox import Toolbox

    with mock.patch.dict(os.environ, env or {}):
        config = Config.load(str(home), cwd=cwd, **flags)
    with (
        contextlib.closing(Toolbox(config, background)) as toolbox,
        connect(build(toolbox), era, client_info=Implementation(name=client, version="1")) as session,
    ):
        yield session


@dataclass
class Answer:
    """What the endpoint does with one request. `body` replaces the whole response body."""

    text: str = "A scripted reply."
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    hang: bool = False
    refusal: bool = False
    cut_off: bool = False
    body: bytes | None = None


@dataclass
class Request:
    """Header names are in lower case. `dropped` is set when the client gives up on a hanging request."""

    path: str
    headers: dict
    body: dict
    dropped: threading.Event = field(default_factory=threading.Event)

    @property
    def text(self):
        """All that the model was shown, in either format."""
        parts = [self.body.get("system", ""), *(message["content"] for message in self.body.get("messages", []))]
        blocks = [block for part in parts for block in ([{"text": part}] if isinstance(part, str) else part)]
        return "\n".join(block.get("text", "") for block in blocks)


class Endpoint:
    """A loopback model. Scripted answers are used in order, then `default`.

    An answer is an `Answer`, a text, or a function from the `Request` to either.
    """

    def __init__(self, *answers, default="A scripted reply."):
        self.default = default
        self.requests = []
        self.closed = threading.Event()
        self._answers = list(answers)
        self._lock = threading.Lock()
        # Not HTTPServer, whose look-up of the host's name can take half a minute on macOS.
        self._server = ThreadingTCPServer(("127.0.0.1", 0), _Handler)
        self._server.daemon_threads = True
        self._server.endpoint = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    def script(self, *answers):
        self._answers += answers

    def base_url(self, provider):
        return self.url if provider == "anthropic" else f"{self.url}/v1"

    def env(self, provider="openai-compatible", **more):
        """The environment that points a server at this endpoint."""
        return {
            "SOUL_PROVIDER": provider,
            "SOUL_BASE_URL": self.base_url(provider),
            "SOUL_MODEL": "scripted",
            "SOUL_API_KEY": "scripted-key",
            **more,
        }

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            answer = self._answers.pop(0) if self._answers else self.default
        answer = answer(request) if callable(answer) else answer
        return Answer(answer) if isinstance(answer, str) else answer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        endpoint = self.server.endpoint
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, json.loads(self.rfile.read(int(headers["content-length"]))))
        answer = endpoint.answer(request)
        if answer.hang:
            while not endpoint.closed.is_set():
                if select.select([self.connection], [], [], 0.05)[0]:
                    request.dropped.set()
                    break
            return
        endpoint.closed.wait(answer.delay)
        body = json.dumps(_document(self.path, answer)).encode() if answer.body is None else answer.body
        with contextlib.suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in {"Content-Type": "application/json", **answer.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _document(path, answer):
    if answer.status != 200:
        return {"type": "error", "error": {"type": "api_error", "message": answer.text}}
    if "/messages" in path:
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "scripted",
            "content": [{"type": "text", "text": answer.text}] if answer.text and not answer.refusal else [],
            "stop_reason": "refusal" if answer.refusal else "max_tokens" if answer.cut_off else "end_turn",
            "usage": {"input_tokens": 11, "output_tokens": 7},
        }
    message = {"content": None, "refusal": "No."} if answer.refusal else {"content": answer.text}
    reason = "length" if answer.cut_off else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}],
        "usage": {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18},
    }
