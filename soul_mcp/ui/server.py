"""The listener on loopback, and the guard in front of every page."""

import re
import secrets
from typing import Self

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from soul_mcp import limits
from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.listening import listen
from soul_mcp.ui.app import build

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


class PageServer:
    """Its `link` can be opened as soon as it is made, and is answered once `run` is called."""

    def __init__(self, config: Config, port: int) -> None:
        self._secret = secrets.token_urlsafe(24)
        self._app = App(config, background=True)
        self._listener = listen("127.0.0.1", port, "--port")
        self.link = f"http://127.0.0.1:{self._listener.getsockname()[1]}/{self._secret}/"
        settings = uvicorn.Config(
            Guard(build(self._app, f"/{self._secret}"), self._secret),
            headers=list(_HEADERS.items()),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(settings)

    def run(self) -> None:
        """Serve until interrupted, or until `stop` is called from another thread."""
        self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()
        self._app.close()


class Guard:
    """Lets in only requests whose path starts with the secret.

    The secret is not a cookie, because a browser would send that to every other port of this machine too.
    """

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
