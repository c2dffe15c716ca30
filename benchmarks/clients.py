"""Bare JSON-RPC clients: with no SDK on this side, a time is the server's alone. Process figures need Linux."""

import http.client
import json
import os
import re
import subprocess
import time
from pathlib import Path

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


def text_of(result):
    return "\n".join(block.get("text", "") for block in result.get("content", []))


class Client:
    def __init__(self, argv, env, cwd, **pipes):
        started = time.perf_counter()
        self.process = subprocess.Popen(argv, env=env, cwd=cwd, stdin=subprocess.PIPE, **pipes)
        self._id = 0
        self.connect()
        self.request("initialize", HELLO)
        self.exchange({"jsonrpc": "2.0", "method": "notifications/initialized"})
        self.tools = self.request("tools/list", {})["result"]["tools"]
        self.startup = time.perf_counter() - started

    def connect(self):
        """Wait until the server can be spoken to."""

    def request(self, method, params):
        self._id += 1
        return self.exchange({"jsonrpc": "2.0", "id": self._id, "method": method, "params": params})

    def call(self, tool, arguments):
        reply = self.request("tools/call", {"name": tool, "arguments": arguments})
        return reply.get("result") or {"isError": True, "content": [{"text": json.dumps(reply["error"])}]}

    def act(self, tool, action, **fields):
        """One of our actions, which must succeed."""
        result = self.call(tool, {"action": action, "input": fields, "reasoning": "benchmark"})
        if result.get("isError"):
            raise RuntimeError(f"{tool} {action}: {text_of(result)}")
        return result["structuredContent"]

    def settle(self):
        while not self.act("memory", "stats")["index_ready"]:
            time.sleep(0.05)

    def rss_mb(self):
        """Resident memory of the server and its descendants."""
        total, pids = 0, [self.process.pid]
        while pids:
            folder = Path(f"/proc/{pids.pop()}")
            total += int((folder / "statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            pids += [int(pid) for file in folder.glob("task/*/children") for pid in file.read_bytes().split()]
        return total / 2**20

    def cpu_seconds(self):
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(file.read_bytes().split()[0]) for file in tasks) / 1e9

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.terminate()
        self.process.wait()


class Stdio(Client):
    def __init__(self, argv, env=None, cwd=None):
        super().__init__(argv, env, cwd, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def exchange(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()
        while "id" in message:
            reply = json.loads(self.process.stdout.readline())
            if reply.get("id") == message["id"] and "method" not in reply:
                return reply
        return None


class Http(Client):
    def __init__(self, argv, env, cwd=None, token="benchmark-token-of-some-length"):
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        env = env | {"SOUL_TOKEN": "benchmark-token-of-some-length"}
        super().__init__([*argv, "--http", "0"], env, cwd, stderr=subprocess.PIPE)

    def connect(self):
        port = re.search(rb":(\d+)/mcp", self.process.stderr.readline())[1]
        self._connection, self._used = http.client.HTTPConnection("127.0.0.1", int(port)), time.monotonic()

    def exchange(self, message):
        # The server closes a connection that has been idle for some seconds.
        if time.monotonic() - self._used > 2:
            self._connection.close()
        self._connection.request("POST", "/mcp", json.dumps(message), self._headers)
        response = self._connection.getresponse()
        body, self._used = response.read(), time.monotonic()
        if session := response.getheader("Mcp-Session-Id"):
            self._headers["Mcp-Session-Id"] = session
        return json.loads((re.findall(rb"^data: (.+)", body, re.M) or [body])[-1]) if "id" in message else None
