"""The listener on loopback, the guard in front of every page, and opening the page in a browser."""

import contextlib
import html
import os
import re
import secrets
import sys
from subprocess import DEVNULL, Popen, TimeoutExpired
from typing import Self

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from soul_mcp import limits
from soul_mcp.app import App
from soul_mcp.config import cache_folder
from soul_mcp.listening import listen
from soul_mcp.store import disk
from soul_mcp.store.text import storage_errors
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
_REDIRECT = """<!doctype html>
<meta charset="utf-8">
<title>soul</title>
<meta http-equiv="refresh" content="0; url={link}">
<a href="{link}">Open the page</a>
"""
# A program that opens addresses and has not failed by then has become the browser, or is starting it.
_LAUNCH_SECONDS = 1.0


class PageServer:
    """Its `link` can be opened as soon as it is made, and is answered once `run` is called."""

    def __init__(self, app: App, port: int) -> None:
        secret = secrets.token_urlsafe(24)
        self._listener = listen("127.0.0.1", port, "--port")
        self.link = f"http://127.0.0.1:{self._listener.getsockname()[1]}/{secret}/"
        self._redirect = cache_folder() / f"page-{secrets.token_hex(6)}" / "open.html"
        settings = uvicorn.Config(
            Guard(build(app, f"/{secret}", self._remove_redirect), secret),
            headers=list(_HEADERS.items()),
            log_config=None,
            access_log=False,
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

    def private_redirect(self) -> str:
        """The address of a file that leads to the link. Only this user can read it, and it goes once it was followed.

        A browser is given its address on a command line, which every user of the machine can see.
        """
        with storage_errors("write", self._redirect):
            disk.replace(self._redirect, _REDIRECT.format(link=html.escape(self.link)).encode())
        return self._redirect.as_uri()

    def open_in_browser(self) -> bool:
        """False if no browser could be started. It gets none of our pipes, which may be a host's."""
        address = self.private_redirect()
        try:
            if sys.platform == "win32":
                os.startfile(address)
                return True
            command = ["open" if sys.platform == "darwin" else "xdg-open", address]
            opener = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
            return opener.wait(_LAUNCH_SECONDS) == 0
        except (OSError, TimeoutExpired) as error:
            return isinstance(error, TimeoutExpired)

    def _remove_redirect(self) -> None:
        with contextlib.suppress(OSError):
            disk.delete(self._redirect.parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()
        self._remove_redirect()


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
            return PlainTextResponse("This link has ended. Ask your agent for the page, or run `soul-mcp ui`.", 403)
        if "transfer-encoding" in headers:
            return PlainTextResponse("Send the form with a Content-Length.", 411)
        if int(headers.get("content-length", 0)) > limits.REQUEST_BYTES:
            return PlainTextResponse(f"A form may have {limits.REQUEST_BYTES:,} bytes. Shorten the text.", 413)
        return None
