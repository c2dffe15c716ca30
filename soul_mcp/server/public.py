"""The server at a public address: the SDK's authorization server, the request limits, and each client's own tools."""

import secrets
import time
from urllib.parse import urlsplit

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from pydantic import AnyHttpUrl, ValidationError
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, RedirectResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.listening import host_in, is_loopback
from soul_mcp.server.app import Request, build, host_called, http_app
from soul_mcp.server.grants import Grants
from soul_mcp.server.oauth import CONSENT_PATH, Provider, remember
from soul_mcp.tools.toolbox import Toolbox

# Requests in one minute. Each address and each client has its own count, so a stranger uses up only their own.
_SIGN_IN_STEPS = 60
_WRONG_TOKENS = 60
_CALLS = 6_000
_SIGN_IN_BYTES = 64 * 1024
_SIGN_IN_PATHS = ("/register", "/authorize", CONSENT_PATH)
_RESOURCE_METADATA = "/.well-known/oauth-protected-resource"


def origin_of(public_url: str) -> str:
    """The scheme, host and port of --public-url, as a browser would write them."""
    advice = "Give the HTTPS address of your tunnel or proxy, such as https://soul.example.com."
    try:
        url = AnyHttpUrl(public_url)
    except ValidationError:
        raise InvalidArgument(f"--public-url is not a web address. {advice}") from None
    if url.scheme != "https" and url.host not in ("localhost", "127.0.0.1", "[::1]"):
        raise InvalidArgument(f"--public-url must start with https://, or tokens would travel unencrypted. {advice}")
    if url.username or url.password or url.query or url.fragment or (url.path or "").rstrip("/") not in ("", "/mcp"):
        raise InvalidArgument(f"--public-url takes no user, query or path other than /mcp. {advice}")
    return f"{url.scheme}://{urlsplit(str(url)).netloc}"


class Public:
    """The whole server as an ASGI application. `token` is the bearer token, whose holder needs no consent."""

    def __init__(self, toolbox: Toolbox, origin: str, token: str) -> None:
        self._toolbox, self._token = toolbox, token.encode(errors="surrogateescape")
        self._provider = Provider(Grants(toolbox.config.home), origin, toolbox.config.read_only)
        self._toolboxes: dict[str, Toolbox] = {}
        self._minute = 0
        self._counts: dict[tuple[str, str], int] = {}
        settings = {
            "issuer_url": origin,
            "resource_server_url": self._provider.resource,
            "validate_token_resource": True,
            "client_registration_options": ClientRegistrationOptions(enabled=True),
            "revocation_options": RevocationOptions(enabled=True),
        }
        self._app = http_app(
            build(toolbox, self._toolbox_for),
            # Some tunnels carry no event streams, and some proxies hold them back.
            json_response=True,
            json_cancel_on_disconnect=True,
            auth=AuthSettings.model_validate(settings),
            auth_server_provider=self._provider,
            token_verifier=self,
            custom_starlette_routes=[
                Route(CONSENT_PATH, self._provider.consent, methods=["GET", "POST"]),
                Route(_RESOURCE_METADATA, RedirectResponse(f"{origin}{_RESOURCE_METADATA}/mcp")),
            ],
        )
        self._sign_in_app = RequestBodyLimitMiddleware(self._app, _SIGN_IN_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        else:
            app = self._app if scope["path"] == "/mcp" else self._sign_in_app
            await (self._refusal(scope) or app)(scope, receive, send)

    async def verify_token(self, token: str) -> AccessToken | None:
        if self._is_own(token):
            return AccessToken(token=token, client_id="", scopes=[], resource=self._provider.resource)
        return await self._provider.load_access_token(token)

    def _is_own(self, token: str) -> bool:
        return secrets.compare_digest(token.strip().encode("latin-1"), self._token)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        # Uvicorn takes this from X-Forwarded-For if the proxy is on loopback. It only chooses a count.
        address = scope["client"][0] if scope.get("client") else ""
        if scope["path"] in _SIGN_IN_PATHS:
            return self._over_limit("sign-in steps", address, _SIGN_IN_STEPS)
        headers = Headers(scope=scope)
        token = headers.get("authorization", "").partition(" ")[2]
        if scope["path"] != "/mcp" or not token:
            return None
        grant = self._provider.grant_of(token)
        if grant is None:
            # Past the limit the right bearer token is refused too, or the limit would not slow guessing.
            is_wrong = not self._is_own(token)
            if (refusal := self._over_limit("wrong tokens", address, _WRONG_TOKENS, is_wrong)) or is_wrong:
                return refusal
        known = (f"{self._provider.origin}/", grant.redirect if grant else "")
        for origin in headers.getlist("origin"):
            if not is_loopback(host_in(origin)) and not any(url.startswith(f"{origin}/") for url in known):
                return _refuse(403, "access_denied", "A web page from another Origin may not use this server.")
        return self._over_limit("calls", grant.id, _CALLS) if grant else None

    def _over_limit(self, what: str, whose: str, most: int, counts: bool = True) -> JSONResponse | None:
        minute, second = divmod(int(time.monotonic()), 60)
        if minute != self._minute:
            self._minute, self._counts = minute, {}
        count = self._counts.get((what, whose), 0)
        if count < most:
            remember(self._counts, (what, whose), count + counts)
            return None
        message = f"The limit is {most:,} {what} a minute. Try again in {60 - second} seconds."
        return _refuse(429, "temporarily_unavailable", message, {"Retry-After": str(60 - second)})

    def _toolbox_for(self, request: Request) -> Toolbox:
        assert request.request is not None
        token: AccessToken = request.request.user.access_token
        if not token.subject or not token.claims:
            return self._toolbox
        if token.subject not in self._toolboxes:
            via = f"{host_called(token.claims['name']) or 'client'}-{token.subject}"
            self._toolboxes[token.subject] = self._toolbox.for_remote_client(via, token.claims["read_only"])
        return self._toolboxes[token.subject]


def _refuse(status: int, error: str, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": error, "error_description": message}, status, headers)
