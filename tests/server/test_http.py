"""Streamable HTTP on loopback: the token, Host, Origin and the body limit."""

import json
import re
import socket
import subprocess

import httpx
import pytest
from starlette.responses import Response

from soul_mcp import limits
from soul_mcp.server.http import Guard

from support.harness import ERAS, PATIENCE, Answer, Endpoint, command, connect, envelope, eventually
from support.http import TOKEN, listening, transport

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def status(url, method="POST", padding=0, **headers):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}) + " " * padding
    usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    sent = {name: value.encode("latin-1") for name, value in (usual | headers).items()}
    return httpx.request(method, url, content=body, headers=sent, timeout=PATIENCE, trust_env=False).status_code


def test_clients_of_both_eras_share_one_home(home):
    with Endpoint() as model, listening(home, **model.env(SOUL_TOKEN=TOKEN, SOUL_TIMEOUT="999")) as (url, _):
        for count, era in enumerate(ERAS, 1):
            with connect(transport(url), era) as soul:
                assert (soul.client.protocol_version >= "2026") == (era == "modern")
                soul.ok("memory", "remember", text=f"A heron seen by the {era} client.")
                assert len(soul.ok("memory", "recall", query="heron")["hits"]) == count
                assert soul.call("context", "page")["error_code"] == "NOT_ALLOWED"
                # Past the SDK's default limit on a body.
                soul.ok("files", "write", path=f"{era}.md", text=" " * 5_000_000)

                reports = []
                assert soul.send("soul", envelope("inquiry", inquiry="What now?"), reports)["status"] == "ok"
                assert reports
                model.script(Answer(hang=True))
                hanging = soul.start("soul", "inquiry", inquiry="And then?")
                eventually(lambda: len(model.requests) == 2 * count)  # noqa: B023
                hanging.cancel()
                eventually(model.requests[-1].dropped.is_set)


def test_requests_are_checked(home):
    with listening(home) as (url, log):
        bearer = re.fullmatch(r"Authorization: (Bearer \S{40,})\n", log.readline())[1]
        assert status(url, Authorization=bearer) == 200
        assert status(url, Authorization=bearer, Host="localhost:9", Origin="http://localhost:6274") == 200
        for method in ("POST", "GET", "DELETE"):
            assert status(url, method) == 401
        for wrong in ("Bearer", "Bearer é", bearer[:-1], bearer + "x", bearer.replace("Bearer", "Basic")):
            assert status(url, Authorization=wrong) == 401
        for host in ("other.example", "127.0.0.1.other.example", "192.0.2.1", "[", ""):
            assert status(url, Authorization=bearer, Host=host) == 421
        for origin in ("http://other.example", "http://localhost.other.example", "null"):
            assert status(url, Authorization=bearer, Origin=origin) == 403
        assert status(url, Authorization=bearer, padding=limits.REQUEST_BYTES) == 413
    assert not home.exists()


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Host": "192.0.2.1:8765"}, 200),
        ({"Host": "[2001:db8::1]:8765"}, 200),
        ({"Host": f"{socket.gethostname()}:8765"}, 200),
        ({"Host": "desk.example:8765", "Origin": "http://desk.example:8765"}, 200),
        ({"Host": "other.example:8765"}, 421),
        ({"Host": "192.0.2.1:8765", "Origin": "http://192.0.2.2:8765"}, 403),
        ({"Host": "192.0.2.1:8765", "Authorization": "Bearer wrong"}, 401),
    ],
)
async def test_a_server_open_to_the_network_answers_to_its_own_names(headers, expected):
    guard = httpx.ASGITransport(Guard(Response(), TOKEN, "desk.example", loopback=False))
    async with httpx.AsyncClient(transport=guard) as client:
        response = await client.get("http://localhost/mcp", headers={"Authorization": f"Bearer {TOKEN}", **headers})
    assert response.status_code == expected


def test_a_busy_port_is_a_plain_error(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        argv = command(home, "--http", taken.getsockname()[1])
        done = subprocess.run(argv, capture_output=True, encoding="utf-8", timeout=PATIENCE)
    assert (done.returncode, "another --http port" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
