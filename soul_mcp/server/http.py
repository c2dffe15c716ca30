"""The server on streamable HTTP, behind a bearer token and checks of Host and Origin."""

import contextlib
import gc
import ipaddress
import secrets
import socket
import sys
from urllib.parse import urlsplit

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from soul_mcp import limits
from soul_mcp.config import Config
from soul_mcp.hooks.listener import listening
from soul_mcp.listening import listen
from soul_mcp.server.app import build
from soul_mcp.tools.toolbox import Toolbox


def serve(config: Config, host: str, port: int) -> None:
    """Serve /mcp until interrupted."""
    token = config.token or secrets.token_urlsafe(32)
    with (
        contextlib.closing(Toolbox(config, background=True)) as toolbox,
        listen(host, port, "--http port or --host") as listener,
        listening(toolbox.app),
    ):
        app = build(toolbox).streamable_http_app(
            max_request_body_size=limits.REQUEST_BYTES,
            # The guard checks instead: the SDK's fixed list cannot cover a machine's own addresses.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        address, port = listener.getsockname()[:2]
        _announce(host, port, None if config.token else token, _is_loopback(address))
        gc.freeze()
        settings = uvicorn.Config(
            Guard(app, token, host, _is_loopback(address)),
            log_level="warning",
            lifespan="on",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(settings).run([listener])


def _announce(host: str, port: int, new_token: str | None, loopback: bool) -> None:
    notes = [f"Serving http://{f'[{host}]' if ':' in host else host}:{port}/mcp"]
    if new_token:
        notes += [f"Authorization: Bearer {new_token}", "This token ends with the server. Set SOUL_TOKEN to keep one."]
    if not loopback:
        notes.append("Other machines can connect, and HTTP is not encrypted. Use a private network or a TLS proxy.")
    print("\n".join(notes), file=sys.stderr, flush=True)


class Guard:
    """Refuses a request on its headers alone, before any of its body is read."""

    def __init__(self, app: ASGIApp, token: str, host: str, loopback: bool) -> None:
        self._app = app
        self._token = token.encode(errors="surrogateescape")
        self._loopback = loopback
        self._names = {host.lower()}
        if not loopback:
            machine = socket.gethostname().lower()
            self._names |= {machine, f"{machine.partition('.')[0]}.local"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "")
        if not self._is_ours(_name(f"//{host}")):
            return _refuse(421, "The Host header does not name this server. Use its address, or the name in --host.")
        for origin in headers.getlist("origin"):
            if not _is_loopback(_name(origin)) and origin.partition("://")[2] != host:
                return _refuse(403, "A web page from another Origin may not use this server.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(token.strip().encode("latin-1"), self._token):
            return _refuse(401, "Send Authorization: Bearer with SOUL_TOKEN, or the token printed at the start.")
        return None

    def _is_ours(self, name: str) -> bool:
        # DNS rebinding needs a name, so a server open to the network answers to any plain address.
        return name in self._names or _is_loopback(name) or (not self._loopback and _address(name) is not None)


def _refuse(status: int, message: str) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"status": "failed", "error_code": "NOT_ALLOWED", "message": message}, status, headers)


def _name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
