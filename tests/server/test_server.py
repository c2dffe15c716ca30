"""The server as a host meets it: both eras, resources, prompts, and a process's whole life on stdio."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
from mcp.shared.exceptions import MCPError

from soul_mcp import limits
from soul_mcp.store.writer import Writer

from support.harness import ERAS, PATIENCE, Answer, Endpoint, command, embed, envelope, eventually, serve

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


class Raw:
    """A host that writes its own lines, for what the SDK's client would not send."""

    def __init__(self, process):
        self.process = process

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def request(self, id, method, **params):
        self.write(json.dumps({"method": method, "params": params, "jsonrpc": "2.0", "id": id}).encode())

    def call(self, id, tool, action, **fields):
        self.request(id, "tools/call", name=tool, arguments=envelope(action, **fields))

    def reply(self):
        return json.loads(self.process.stdout.readline())

    def result(self):
        return self.reply()["result"]["structuredContent"]

    def hang_up(self):
        """The replies that still come, by id. The process must end by itself."""
        self.process.stdin.close()
        replies = {reply["id"]: reply for reply in map(json.loads, self.process.stdout)}
        assert self.process.wait(PATIENCE) == 0
        return replies


@contextlib.contextmanager
def raw(home, env=None, argv=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv or command(home), env={**os.environ, **(env or {})}, **pipes) as process:
        try:
            host = Raw(process)
            host.request("hello", "initialize", **HELLO)
            host.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}')
            assert host.reply()["id"] == "hello"
            yield host
        finally:
            process.kill()


@pytest.mark.parametrize("era", ERAS)
def test_a_process_serves_tools_resources_and_prompts(home, era):
    with serve(home, era=era) as soul:
        assert (soul.client.protocol_version >= "2026") == (era == "modern")
        opening = soul.client.instructions[:250].partition("\n")
        assert opening[1] and all(word in opening[0] for word in ("wake", "recall", "remember"))

        uris = [resource.uri for resource in soul.run("list_resources").resources]
        assert {"soul://context", "soul://notification", "soul://manuals/soul/manual.md"} <= set(uris)
        assert all(soul.resource(uri) for uri in uris)
        assert not home.exists()
        with pytest.raises(MCPError, match="no resource"):
            soul.resource("soul://manuals/../pyproject.toml")

        soul.ok("files", "write", path="SOUL.md", text="I keep bees.")
        assert "I keep bees." not in soul.resource("soul://context")
        assert soul.ok("context", "wake")["context"] == soul.resource("soul://context")
        assert "I keep bees." in soul.resource("soul://context")

        prompts = soul.run("list_prompts").prompts
        assert [prompt.name for prompt in prompts] == ["wake", "reflect", "molt", "learn"]
        for prompt in prompts:
            (plain,) = soul.run("get_prompt", prompt.name).messages
            (filled,) = soul.run("get_prompt", prompt.name, {prompt.arguments[0].name: "bees"}).messages
            assert ("bees" in plain.content.text, "bees" in filled.content.text) == (False, True)
        with pytest.raises(MCPError, match="no prompt"):
            soul.run("get_prompt", "dream")


def test_parallel_calls_all_land(home):
    with serve(home) as soul:
        calls = [soul.start("memory", "remember", text=f"Fact number {number}.") for number in range(50)]
        assert len({call.result()["id"] for call in calls}) == 50
        assert soul.ok("memory", "stats")["entries"] == 50


def test_console_code_page_does_not_matter(home):
    text = "Đà Nẵng 🎉"
    with serve(home, env={"PYTHONIOENCODING": "cp1252", "LANG": "C", "LC_ALL": "C", "PYTHONUTF8": "0"}) as soul:
        soul.ok("memory", "remember", text=text)
        assert soul.ok("memory", "recall", query=text)["hits"][0]["text"] == text
    assert text.encode() in (home / "MEMORY.md").read_bytes()


def test_read_only_writes_nothing(home):
    with embed(home) as soul:
        entry, gone = (soul.ok("memory", "remember", text=text)["id"] for text in ("Owls hunt at night.", "Gone."))
        soul.ok("memory", "forget", id=gone)
        version = soul.ok("files", "write", path="a.md", text="one")["version"]
        soul.ok("files", "replace", path="a.md", old="one", new="two")

    def snapshot():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in home.rglob("*")}

    before = snapshot()
    with Endpoint() as model, serve(home, "--read-only", env=model.env(SOUL_FLOW_ENABLED="1")) as soul:
        for tool, action, fields in [
            ("memory", "remember", {"text": "New."}),
            ("memory", "forget", {"id": entry}),
            ("memory", "restore", {"id": gone}),
            ("memory", "ask", {"question": "Owls?"}),
            ("context", "molt", {"summary": "Done."}),
            ("files", "write", {"path": "b.md", "text": "x"}),
            ("files", "replace", {"path": "a.md", "old": "two", "new": "x"}),
            ("files", "delete", {"path": "a.md"}),
            ("files", "restore", {"path": "a.md", "version": version}),
            ("soul", "config", {"delay_seconds": 60, "consultation_past_count": None}),
            ("soul", "voice", {"set": "observer", "prompt": None}),
            ("soul", "flow", {}),
        ]:
            assert soul.call(tool, action, **fields).get("error_code") == "NOT_ALLOWED", action
        assert model.requests == []
        assert soul.ok("memory", "recall", query="owls")["hits"][0]["id"] == entry
        soul.ok("context", "wake", topic="owls")
        soul.ok("memory", "ask", question="Owls?", remember=False)
        soul.ok("soul", "inquiry", inquiry="Owls?")
        soul.ok("soul", "voice", set=None, prompt=None)
    assert snapshot() == before


def test_a_notification_rides_once_on_a_valid_call(home):
    with Endpoint(default="Mind the gap.") as model, embed(home, env=model.env(SOUL_FLOW_ENABLED="1")) as firing:
        firing.ok("soul", "flow")
        eventually(lambda: "Mind the gap." in firing.resource("soul://notification"))
    with embed(home) as soul:
        assert "notification" not in soul.ok("soul", "manual") | soul.ok("psyche", "pad") | soul.call("files", "read")
        assert soul.ok("files", "list")["notification"]["voices"][0]["text"] == "Mind the gap."
        assert "notification" not in soul.ok("files", "list")
        assert "notification" in soul.ok("context", "wake")
        soul.ok("soul", "dismiss")
        assert soul.resource("soul://notification") == "{}"


@pytest.mark.parametrize("era", ERAS)
def test_a_model_call_reports_progress_and_can_be_cancelled(home, era):
    with Endpoint("Rest.", Answer(hang=True)) as model, serve(home, env=model.env(SOUL_TIMEOUT="999"), era=era) as soul:
        reports = []
        assert soul.send("soul", envelope("inquiry", inquiry="What now?"), reports)["voice"] == "Rest."
        assert reports

        hanging = soul.start("memory", "ask", question="And then?")
        eventually(lambda: len(model.requests) == 2)
        soul.ok("soul", "settings")
        hanging.cancel()
        eventually(model.requests[1].dropped.is_set)
        assert soul.ok("memory", "stats")["entries"] == 0


def test_broken_input_gets_an_answer_and_the_server_lives(home):
    with raw(home) as host:
        for tool, action, fields in [
            ("memory", "remember", {"text": "half \ud83c"}),
            ("memory", "remember", {"text": "x", "tags": ["\udc00"]}),
            ("memory", "remember", {"text": "x", "\ud800": 1}),
            ("files", "replace", {"path": "a.md", "old": "\ud800", "new": ""}),
            ("soul", "voice", {"set": "\ud800", "prompt": "\ud800"}),
        ]:
            host.call(1, tool, action, **fields)
            reply = host.reply()
            assert reply["id"] == 1 and "lone surrogate" in reply["error"]["message"]
        for tool, action, fields, named in [
            ("soul", "config", {"delay_seconds": float("nan"), "consultation_past_count": 1}, "input.delay_seconds"),
            ("soul", "config", {"delay_seconds": float("inf"), "consultation_past_count": 1}, "input.delay_seconds"),
            ("memory", "remember", {"text": json.loads("[" * 100 + "]" * 100)}, "input.text"),
        ]:
            host.call(1, tool, action, **fields)
            result = host.result()
            assert (result["error_code"], named in result["message"]) == ("INVALID_ARGUMENT", True), result

        call = {"name": "memory", "arguments": envelope("remember", text="@")}
        id_first = json.dumps({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": call}).encode()
        id_last = json.dumps({"method": "tools/call", "params": call, "jsonrpc": "2.0", "id": 7}).encode()
        host.write(id_first.replace(b"@", b"caf\xe9"))
        assert "not UTF-8" in host.reply()["error"]["message"]
        for line, value, code in [
            (id_first, b"[" * 200_000 + b"]" * 200_000, "TOO_LARGE"),
            (id_last, b'"' + b"x" * (limits.REQUEST_BYTES + 5) + b'"', "TOO_LARGE"),
            (id_last, b"nonsense", "INVALID_ARGUMENT"),
        ]:
            host.write(line.replace(b'"@"', value))
            reply = host.reply()
            assert (reply["id"], reply["error"]["message"].partition(":")[0]) == (7, code)

        for line in (b"not json", b"[]", b'{"jsonrpc": "2.0", "id": [], "method": "ping"}'):
            host.write(line)
            assert host.reply()["id"] is None
        host.request("\ud800", "\ud800")
        assert "error" in host.reply()
        host.write(b'\r\n\xef\xbb\xbf{"jsonrpc": "2.0", "id": 8, "method": "ping"}\r')
        assert host.hang_up() == {8: {"jsonrpc": "2.0", "id": 8, "result": {}}}
    assert not home.exists()


def test_stray_output_stays_off_the_wire(home):
    noisy = (
        "import os, soul_mcp.__main__, soul_mcp.store.notes as notes\n"
        "notes.Notes.names = lambda *_: [print('noise', flush=True), os.write(1, b'noise')] and []\n"
        "soul_mcp.__main__.main()"
    )
    with raw(home, argv=[sys.executable, "-c", noisy, *command(home)[3:]]) as host:
        host.call(1, "files", "list")
        assert host.result() == {"status": "ok", "files": []}
        assert host.hang_up() == {}


def test_no_library_or_child_can_block_on_standard_input(home):
    """On Windows, loading numpy would wait for the host's next line, and so would the first recall."""
    nosy = (
        "import os, subprocess, sys, soul_mcp.__main__, soul_mcp.store.notes as notes\n"
        "check = 'import os, stat; assert stat.S_ISCHR(os.fstat(0).st_mode) and not os.read(0, 1)'\n"
        "notes.Notes.names = lambda *_: [exec(check), subprocess.check_call([sys.executable, '-c', check])] and []\n"
        "soul_mcp.__main__.main()"
    )
    with raw(home, argv=[sys.executable, "-c", nosy, *command(home)[3:]]) as host:
        host.call(1, "files", "list")
        assert host.result() == {"status": "ok", "files": []}
        host.call(2, "memory", "recall", query="anything")
        assert host.result()["hits"] == []


def test_listing_tools_imports_nothing_heavy(home):
    with subprocess.Popen(
        [sys.executable, "-X", "importtime", *command(home)[1:]],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        Raw(process).request(1, "initialize", **HELLO)
        Raw(process).request(2, "tools/list")
        replies, log = process.communicate(timeout=PATIENCE)
    imported = {line.rpartition("|")[2].strip() for line in log.decode().splitlines()}
    assert b"inputSchema" in replies and "soul_mcp.tools.toolbox" in imported
    assert not imported & {"numpy", "onnxruntime", "anthropic", "openai", "yaml", "jinja2", "soul_mcp.memory.service"}


def test_closing_stdin_ends_a_model_call(home):
    with Endpoint(default=Answer(hang=True)) as model, raw(home, model.env(SOUL_TIMEOUT="9999")) as host:
        host.call(1, "soul", "inquiry", inquiry="Still there?")
        molt = {**envelope("molt", summary="A long day. " * 400), "summarize": True}
        host.request(2, "tools/call", name="context", arguments=molt)
        eventually(lambda: len(model.requests) == 2)
        results = {id: reply["result"]["structuredContent"] for id, reply in host.hang_up().items()}
    assert results[1]["error_code"] == "PROVIDER_ERROR"
    assert (results[2]["status"], results[2]["summarized"]) == ("ok", False)


def test_writes_already_sent_are_answered_before_the_exit(home):
    with raw(home) as host:
        for number in range(100):
            host.call(number, "memory", "remember", text=f"Last words {number}.")
        replies = host.hang_up()
    stored = (home / "MEMORY.md").read_text(encoding="utf-8")
    assert sorted(replies) == list(range(100))
    assert all(reply["result"]["structuredContent"]["id"] in stored for reply in replies.values())


def test_a_blocked_write_holds_up_neither_pings_nor_reads_and_is_not_dropped(home):
    with raw(home) as host:
        with Writer(home).lock(home / "a.md"):
            host.call(1, "files", "write", path="a.md", text="late")
            host.request(2, "ping")
            host.call(3, "soul", "settings")
            assert {host.reply()["id"], host.reply()["id"]} == {2, 3}
            host.process.stdin.close()
            with pytest.raises(subprocess.TimeoutExpired):
                host.process.wait(2)
        assert host.hang_up()[1]["result"]["isError"] is False
    assert (home / "a.md").read_bytes() == b"late"


def test_a_host_that_stops_reading_leaves_no_orphan(home):
    with raw(home) as host:
        for number in range(50):
            host.request(number, "tools/list")
        host.process.stdin.close()
        assert host.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(
    ("client", "via"), [("gemini-cli-mcp-client", "gemini"), ("My Agent --> 2", "my-agent-2"), ("page", "mcp-page")]
)
def test_an_entry_records_its_host(home, era, client, via):
    with embed(home, era=era, client=client) as soul:
        soul.ok("memory", "remember", text="The gate sticks.")
    assert f" via={via} " in (home / "MEMORY.md").read_text(encoding="utf-8")
