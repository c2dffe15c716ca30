"""A server with a public address, and an OAuth client's steps against it."""

import base64
import contextlib
import hashlib
import socket
from urllib.parse import parse_qsl, urlsplit

import httpx

from soul_mcp.server.grants import Grants

from support.harness import PATIENCE, connect
from support.http import TOKEN, listening, transport

REDIRECT = "https://app.example/callback"
VERIFIER = "v" * 43
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


@contextlib.contextmanager
def public(home, *args, origin="https://soul.example", port=0, **env):
    """A visitor of a new server. Requests go to loopback, with the Host header that a proxy would pass on."""
    with (
        listening(home, "--public-url", origin, *args, port=port, SOUL_TOKEN=TOKEN, **env) as (url, _),
        httpx.Client(
            base_url=url.removesuffix("/mcp"),
            headers={"Host": urlsplit(origin).netloc},
            timeout=PATIENCE,
            trust_env=False,
        ) as http,
    ):
        yield Visitor(home, url, http)


class Visitor:
    def __init__(self, home, url, http):
        self.home, self.url, self.http = home, url, http

    def register(self, name="Phone App", redirect=REDIRECT):
        fields = {"client_name": name, "redirect_uris": [redirect], "token_endpoint_auth_method": "none"}
        return self.http.post("/register", json=fields)

    def authorize(self, client_id, **changed):
        fields = {"response_type": "code", "code_challenge": CHALLENGE, "redirect_uri": REDIRECT, "state": "s"}
        return self.http.get("/authorize", params={"client_id": client_id, **fields, **changed})

    def start(self, name="Phone App"):
        """A new client's id, and the address of its consent page."""
        client_id = self.register(name).json()["client_id"]
        return client_id, "/consent?" + urlsplit(self.authorize(client_id).headers["location"]).query

    def pair(self):
        return Grants(self.home).new_pairing_code()

    def agree(self, page, access="write"):
        """The authorization code."""
        reply = self.http.post(page, data={"code": self.pair(), "access": access})
        return query_of(reply.headers["location"])["code"]

    def exchange(self, client_id, code, **changed):
        fields = {"grant_type": "authorization_code", "code_verifier": VERIFIER, "redirect_uri": REDIRECT}
        return self.http.post("/token", data={"client_id": client_id, "code": code, **fields, **changed})

    def sign_in(self, name="Phone App", access="write"):
        client_id, page = self.start(name)
        return {"client_id": client_id, **self.exchange(client_id, self.agree(page, access)).json()}

    def refresh(self, signed_in):
        fields = {name: signed_in[name] for name in ("client_id", "refresh_token")}
        return self.http.post("/token", data={"grant_type": "refresh_token", **fields})

    def hello(self, token, **headers):
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        headers |= {"Accept": "application/json, text/event-stream"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        return self.http.post("/mcp", json=body, headers=headers)

    def session(self, signed_in, era="legacy"):
        return connect(transport(self.url, signed_in["access_token"]), era)
