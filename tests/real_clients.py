"""Real OAuth clients sign in, recall, refresh, and are refused after a revoke. `make hosts` runs this.

It needs claude, mcp-inspector, mcp-remote, conformance and caddy on PATH, and a system with pseudo-terminals.
"""

import contextlib
import json
import os
import pty
import re
import shutil
import ssl
import subprocess
import threading
from pathlib import Path

import httpx
import pytest

from soul_mcp.config import config_folder
from soul_mcp.server.grants import Grants

from support.harness import PATIENCE, embed, envelope, eventually, put
from support.http import listening
from support.real_hosts import ClaudeCode, bare_environment
from support.signing_in import free_port

FACT = "The spare key is under the blue heron statue."
RECALL = envelope("recall", query="spare key")


class Terminal:
    """A program that believes a person is watching it."""

    def __init__(self, line, env):
        self.output = ""
        self._ours, theirs = pty.openpty()
        self.process = subprocess.Popen(
            [shutil.which(line[0]), *map(str, line[1:])], stdin=theirs, stdout=theirs, stderr=theirs, env=env
        )
        os.close(theirs)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self._ours, 65536):
                self.output += data.decode(errors="replace")

    def sign_in_address(self):
        return eventually(
            lambda: re.search(r"(http[^\s\x07\x1b]+/authorize\?[^\s\x07\x1b]+)[\s\x07\x1b]", self.output), PATIENCE
        )[1]

    def type(self, *messages):
        for message in messages:
            os.write(self._ours, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def finish(self):
        assert self.process.wait(PATIENCE) == 0, self.output
        self._reader.join(5)
        return self.output

    def close(self):
        print(self.output)
        self.process.kill()
        self.process.wait()
        os.close(self._ours)


def terminal(line, env):
    return contextlib.closing(Terminal(line, env | {"BROWSER": "true", "MCP_AUTO_OPEN_ENABLED": "false"}))


def agree(home, address, verify=True):
    """Do in a browser what the person does, which ends at the client's own callback."""
    with httpx.Client(follow_redirects=True, trust_env=False, verify=verify, timeout=PATIENCE) as browser:
        page = browser.get(address)
        assert "soul-mcp pair" in page.text, page.text
        onward = browser.post(
            page.url, data={"code": Grants(home).new_pairing_code(), "access": "write"}, follow_redirects=False
        )
        assert onward.next_request.url.host in ("localhost", "127.0.0.1")
        browser.send(onward.next_request, follow_redirects=False)


@contextlib.contextmanager
def must_refresh(home):
    """The access tokens have expired, and what runs inside gets new ones without another consent."""
    (file,) = (config_folder() / "clients").glob("*.json")
    stored = json.loads(file.read_bytes())
    stored["grants"][0]["access"] = {}
    put(file, stored)
    (before,) = Grants(home).all()
    yield
    (after,) = Grants(home).all()
    assert after.id == before.id and after.refresh != before.refresh


def revoke(home):
    Grants(home).revoke(Grants(home).all()[0].id)


@pytest.fixture
def origin(home):
    with embed(home) as soul:
        soul.ok("memory", "remember", text=FACT)
    address = f"http://127.0.0.1:{(port := free_port())}"
    with listening(home, "--public-url", address, port=port):
        yield address


@contextlib.contextmanager
def behind_caddy(home, folder):
    """The HTTPS address of a server behind a TLS proxy, and the certificate that vouches for it."""
    address = f"https://localhost:{free_port()}"
    with listening(home, "--public-url", address) as (url, _):
        settings = "{\nadmin off\nskip_install_trust\nauto_https disable_redirects\n}\n"
        site = f"{address} {{\nbind 127.0.0.1\ntls internal\nreverse_proxy {url.removesuffix('/mcp')}\n}}\n"
        line = ["caddy", "run", "--config", put(folder / "Caddyfile", settings + site)]
        with subprocess.Popen(
            line, env=os.environ | {"XDG_DATA_HOME": str(folder)}, stderr=subprocess.DEVNULL
        ) as proxy:
            try:
                eventually(lambda: list(folder.rglob("localhost.crt")))
                yield address, next(folder.rglob("root.crt"))
            finally:
                proxy.kill()


def test_claude_code(home, origin, endpoint):
    claude = ClaudeCode(endpoint)
    put(Path.home() / ".claude" / "settings.json", {"permissions": {"allow": ["mcp__soul"]}})
    claude.run("mcp", "add", "--transport", "http", "soul", f"{origin}/mcp")

    def recalls():
        return FACT in claude.ask("Where is the key?", "Here.", first_call=("memory", RECALL))[-1]

    def log_in():
        with terminal(["claude", "mcp", "login", "soul", "--no-browser"], claude.env) as login:
            agree(home, login.sign_in_address())
            login.finish()

    log_in()
    assert recalls()
    with must_refresh(home):
        assert recalls()
    revoke(home)
    assert not recalls()
    log_in()
    assert recalls()


def test_inspector(home, origin, endpoint):
    env = bare_environment(endpoint) | {"MCP_INSPECTOR_SECRET_STORE": "file"}
    line = ["mcp-inspector", "--cli", f"{origin}/mcp", "--method", "tools/call", "--tool-name", "memory"]
    line += ["--tool-args-json", json.dumps(RECALL)]
    with terminal(line, env) as inspector:
        agree(home, inspector.sign_in_address())
        assert FACT in inspector.finish()
    with must_refresh(home), terminal(line, env) as inspector:
        assert FACT in inspector.finish()
    revoke(home)
    with terminal(line, env) as inspector:
        assert inspector.sign_in_address() and FACT not in inspector.output


def test_mcp_remote_through_a_tls_proxy(home, endpoint, tmp_path):
    with embed(home) as soul:
        soul.ok("memory", "remember", text=FACT)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "memory", "arguments": RECALL}},
    ]

    def recalls(remote):
        eventually(lambda: "Proxy established" in remote.output, PATIENCE)
        remote.type(messages[0])
        eventually(lambda: "serverInfo" in remote.output, PATIENCE)
        remote.type(*messages[1:])
        return eventually(lambda: FACT in remote.output, PATIENCE)

    with behind_caddy(home, tmp_path / "caddy") as (address, certificate):
        env = bare_environment(endpoint) | {"NODE_EXTRA_CA_CERTS": str(certificate)}
        line = ["mcp-remote", f"{address}/mcp", free_port()]
        with terminal(line, env) as remote:
            agree(home, remote.sign_in_address(), ssl.create_default_context(cafile=certificate))
            assert recalls(remote)
        with must_refresh(home), terminal(line, env) as remote:
            assert recalls(remote)
        revoke(home)
        with terminal(line, env) as remote:
            assert remote.sign_in_address() and "Proxy established" not in remote.output


def test_the_conformance_suite(home, origin, endpoint):
    fields = {
        "redirect_uris": [f"http://127.0.0.1:{(port := free_port())}/callback"],
        "token_endpoint_auth_method": "none",
    }
    client_id = httpx.post(f"{origin}/register", json=fields, trust_env=False).json()["client_id"]
    line = ["conformance", "authorization", "--url", origin, "--client-id", client_id, "--resource", f"{origin}/mcp"]
    with terminal([*line, "-p", port], bare_environment(endpoint)) as suite:
        agree(home, suite.sign_in_address())
        assert re.search(r"[1-9] passed, 0 failed", suite.finish()), suite.output
