"""The server on streamable HTTP, behind a bearer token and checks of Host and Origin."""

import contextlib
import gc
import secrets
import socket
import sys

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from soul_mcp.config import Config
from soul_mcp.hooks.listener import listening
from soul_mcp.listening import host_in, ip_address, is_loopback, listen
from soul_mcp.server import public
from soul_mcp.server.app import build, http_app
from soul_mcp.tools.toolbox import Toolbox


def serve(config: Config, host: str, port: int, public_url: str | None = None) -> None:
    """Serve /mcp until interrupted. With `public_url`, clients can also sign in there."""
    origin = public.origin_of(public_url) if public_url is not None else ""
    token = config.token or secrets.token_urlsafe(32)
    with (
        contextlib.closing(Toolbox(config, background=True)) as toolbox,
        listen(host, port, "--http port or --host") as listener,
        listening(toolbox.app),
    ):
        app = public.Public(toolbox, origin, token) if origin else http_app(build(toolbox))
        address, port = listener.getsockname()[:2]
        _announce(host, port, None if config.token else token, is_loopback(address), origin)
        gc.freeze()
        settings = uvicorn.Config(
            Guard(app, token, host, is_loopback(address), origin),
            log_level="warning",
            lifespan="on",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(settings).run([listener])


def _announce(host: str, port: int, new_token: str | None, loopback: bool, origin: str) -> None:
    notes = [f"Serving http://{f'[{host}]' if ':' in host else host}:{port}/mcp"]
    if new_token:
        notes += [f"Authorization: Bearer {new_token}", "This token ends with the server. Set SOUL_TOKEN to keep one."]
    if origin:
        notes.append(f"Give web and phone apps {origin}/mcp. When one signs in, get its code from `soul-mcp pair`.")
    if not loopback:
        notes.append("Other machines can connect, and HTTP is not encrypted. Use a private network or a TLS proxy.")
    print("\n".join(notes), file=sys.stderr, flush=True)


class Guard:
    """Refuses a request on its headers alone, before any of its body is read.

    A server with a public `origin` checks tokens and Origin itself, as both depend on the client that signed in.
    """

    def __init__(self, app: ASGIApp, token: str, host: str, loopback: bool, origin: str = "") -> None:
        self._app = app
        self._is_public = bool(origin)
        self._token = token.encode(errors="surrogateescape")
        self._loopback = loopback
        self._names = {host.lower(), host_in(origin)} - {""}
        if not loopback:
            machine = socket.gethostname().lower()
            self._names |= {machine, f"{machine.partition('.')[0]}.local"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "")
        if not self._is_ours(host_in(f"//{host}")):
            return _refuse(421, "The Host header does not name this server. Use its address, or the name in --host.")
        if self._is_public:
            return None
        for origin in headers.getlist("origin"):
            if not is_loopback(host_in(origin)) and origin.partition("://")[2] != host:
                return _refuse(403, "A web page from another Origin may not use this server.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(token.strip().encode("latin-1"), self._token):
            return _refuse(401, "Send Authorization: Bearer with SOUL_TOKEN, or the token printed at the start.")
        return None

    def _is_ours(self, name: str) -> bool:
        # DNS rebinding needs a name, so a server open to the network answers to any plain address.
        return name in self._names or is_loopback(name) or (not self._loopback and ip_address(name) is not None)


def _refuse(status: int, message: str) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"status": "failed", "error_code": "NOT_ALLOWED", "message": message}, status, headers)
