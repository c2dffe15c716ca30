"""The listener on loopback, and the guard in front of every page."""

import contextlib
import re
import secrets
from collections.abc import Callable

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from soul_mcp import limits
from soul_mcp.config import Config
from soul_mcp.listening import listen
from soul_mcp.ui.app import build
from soul_mcp.ui.places import Places

_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.I)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # Under no-referrer, a browser would send our own forms with "Origin: null".
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def serve(config: Config, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` is given the link once it can be opened."""
    secret = secrets.token_urlsafe(24)
    with contextlib.closing(Places(config)) as places, listen("127.0.0.1", port, "--port") as listener:
        settings = uvicorn.Config(
            Guard(build(places, f"/{secret}"), secret),
            headers=list(_HEADERS.items()),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/")
        uvicorn.Server(settings).run([listener])


class Guard:
    """The secret starts every path. A cookie would be sent to every other port of this machine too."""

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app = app
        self._secret = secret.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _HOST.fullmatch(host):
            return PlainTextResponse("This page answers only as 127.0.0.1 or localhost.", 421)
        if any(origin != f"http://{host}" for origin in headers.getlist("origin")):
            return PlainTextResponse("A page from another Origin may not use this one.", 403)
        if not secrets.compare_digest(scope["raw_path"][1:].partition(b"/")[0], self._secret):
            return PlainTextResponse("Open the link that `soul-mcp ui` printed. It is new at each start.", 403)
        if "transfer-encoding" in headers:
            return PlainTextResponse("Send the form with a Content-Length.", 411)
        if int(headers.get("content-length", 0)) > limits.REQUEST_BYTES:
            return PlainTextResponse(f"A form may have {limits.REQUEST_BYTES:,} bytes. Shorten the text.", 413)
        return None
