"""Signing in from the web: the provider behind the SDK's authorization server, and its consent page.

Anyone may register and start a sign-in, so all that happens before consent is held in memory, and only so much of it.
"""

import asyncio
import secrets
import time
from dataclasses import dataclass
from typing import TypeVar

from jinja2 import Environment, PackageLoader
from mcp.server.auth import provider as sdk
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from soul_mcp.listening import is_loopback
from soul_mcp.server.grants import ACCESS_SECONDS, Grant, Grants

K = TypeVar("K")
V = TypeVar("V")

CONSENT_PATH = "/consent"
# Of registrations without consent, of sign-ins under way and of addresses, only the newest are remembered.
_MOST_REMEMBERED = 2_000
_SIGN_IN_SECONDS = 30 * 60
_CODE_SECONDS = 60
# How often one address may get one pairing code wrong. A stranger thus spends their own tries, and not the person's.
_TRIES = 5
_REQUEST_CHARS = 8_000
_NAME_CHARS = 80
_PAGE_HEADERS = {
    # There is no form-action, because a browser would apply it to the redirect that follows the form.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
}


class Client(OAuthClientInformationFull):
    """A registration that leaves it to the consent page what the client may do."""

    def validate_scope(self, requested_scope: str | None) -> list[str]:
        return (requested_scope or "").split()

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        # A program on the person's own machine gets its port anew for each sign-in (RFC 8252).
        if redirect_uri and is_loopback(redirect_uri.host or ""):
            own = _without_port(redirect_uri)
            if any(own == _without_port(known) for known in self.redirect_uris or []):
                return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


class Code(sdk.AuthorizationCode):
    read_only: bool


@dataclass(frozen=True)
class _SignIn:
    client: OAuthClientInformationFull
    params: sdk.AuthorizationParams
    ends: float


class Provider(sdk.OAuthAuthorizationServerProvider[Code, sdk.RefreshToken, sdk.AccessToken]):
    """`origin` is the public address without a path. A token's `subject` is the id of its grant."""

    def __init__(self, grants: Grants, origin: str, read_only: bool) -> None:
        self._grants, self._read_only = grants, read_only
        self.origin, self.resource = origin, f"{origin}/mcp"
        self._registered: dict[str, Client] = {}
        self._sign_ins: dict[str, _SignIn] = {}
        self._codes: dict[str, Code] = {}
        self._tries: dict[tuple[str, str], int] = {}
        templates = Environment(loader=PackageLoader("soul_mcp.server", ""), autoescape=True)
        self._page = templates.get_template("consent.html")

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        if len(client_info.model_dump_json()) > _REQUEST_CHARS:
            raise sdk.RegistrationError("invalid_client_metadata", f"The limit is {_REQUEST_CHARS:,} characters.")
        if not all(map(_is_safe_redirect, client_info.redirect_uris or [])):
            message = "A redirect must be https, http on loopback or an app's own scheme, with no user or fragment."
            raise sdk.RegistrationError("invalid_redirect_uri", message)
        remember(self._registered, client_info.client_id, Client.model_validate(client_info.model_dump()))

    async def get_client(self, client_id: str) -> Client | None:
        stored = self._grants.registration(client_id)
        return Client.model_validate(stored) if stored else self._registered.get(client_id)

    async def authorize(self, client: OAuthClientInformationFull, params: sdk.AuthorizationParams) -> str:
        if params.resource and params.resource.lower().rstrip("/") not in (self.resource, self.origin):
            raise sdk.AuthorizeError("invalid_target", f"This server gives tokens for {self.resource} only.")
        if len(params.model_dump_json()) > _REQUEST_CHARS:
            raise sdk.AuthorizeError("invalid_request", f"The limit is {_REQUEST_CHARS:,} characters.")
        key = secrets.token_urlsafe(24)
        remember(self._sign_ins, key, _SignIn(client, params, time.time() + _SIGN_IN_SECONDS))
        return f"{self.origin}{CONSENT_PATH}?request={key}"

    async def consent(self, request: Request) -> Response:
        """The page on which the person agrees, and the answer to its form."""
        key = request.query_params.get("request", "")
        form = await request.form(max_files=0)
        sign_in = self._sign_ins.get(key)
        if sign_in is None or time.time() > sign_in.ends:
            return self._show(None, "This sign-in has ended. Connect again from your app.", 400)
        if request.method != "POST":
            return self._show(sign_in)
        params = sign_in.params
        if "deny" in form:
            answer = {"error": "access_denied"}
        elif refusal := await self._refusal_of(str(form.get("code", "")), request):
            return self._show(sign_in, refusal, 403, read_only=form.get("access") == "read")
        else:
            code = Code(
                **params.model_dump(exclude={"state", "scopes", "resource"}),
                code=secrets.token_urlsafe(32),
                scopes=params.scopes or [],
                expires_at=time.time() + _CODE_SECONDS,
                client_id=sign_in.client.client_id,
                read_only=self._read_only or form.get("access") != "write",
            )
            remember(self._codes, code.code, code)
            answer = {"code": code.code}
        self._sign_ins.pop(key, None)
        onward = sdk.construct_redirect_uri(str(params.redirect_uri), state=params.state, **answer)
        return RedirectResponse(onward, 303, _PAGE_HEADERS)

    async def _refusal_of(self, typed: str, request: Request) -> str:
        """Why the pairing code is refused, or "" if it is right. It is then spent."""
        if waiting := self._grants.waiting_code():
            trying = (waiting, request.client.host if request.client else "")
            remember(self._tries, trying, tries := self._tries.get(trying, 0) + 1)
            if tries > _TRIES:
                return f"That code has had its {_TRIES} tries. Run soul-mcp pair for a new one."
            if await asyncio.to_thread(self._grants.spend_pairing_code, typed):
                return ""
        return "That code is wrong, used or expired. Check it, or run soul-mcp pair for a new one."

    def _show(self, sign_in: _SignIn | None, error: str = "", status: int = 200, read_only: bool = False) -> Response:
        page = self._page.render(
            name=_name_of(sign_in.client) if sign_in else "",
            redirect=sign_in.params.redirect_uri if sign_in else None,
            may_write=not self._read_only,
            read_only=read_only,
            error=error,
        )
        return HTMLResponse(page, status, _PAGE_HEADERS)

    async def load_authorization_code(self, client: OAuthClientInformationFull, authorization_code: str) -> Code | None:
        # Any attempt spends the code, so its verifier cannot be guessed at.
        return self._codes.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: Code
    ) -> OAuthToken:
        grant = Grant(
            id=secrets.token_hex(3),
            client_id=client.client_id,
            name=_name_of(client),
            redirect=str(authorization_code.redirect_uri),
            resource=self.resource,
            scopes=authorization_code.scopes,
            read_only=authorization_code.read_only,
            signed_in=time.time(),
        )
        return _reply(*await asyncio.to_thread(self._grants.add, grant, client.model_dump(mode="json")))

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> sdk.RefreshToken | None:
        grant = self._grants.with_refresh_token(refresh_token)
        if grant is None or grant.resource != self.resource:
            return None
        return sdk.RefreshToken(token=refresh_token, client_id=grant.client_id, scopes=grant.scopes, subject=grant.id)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: sdk.RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        tokens = await asyncio.to_thread(self._grants.rotate, refresh_token.subject or "", refresh_token.token)
        if tokens is None:
            raise sdk.TokenError("invalid_grant", "This refresh token was used already.")
        return _reply(*tokens)

    def grant_of(self, access_token: str) -> Grant | None:
        grant = self._grants.with_access_token(access_token)
        return grant if grant and grant.resource == self.resource else None

    async def load_access_token(self, token: str) -> sdk.AccessToken | None:
        grant = self.grant_of(token)
        if grant is None:
            return None
        return sdk.AccessToken(
            token=token,
            client_id=grant.client_id,
            scopes=grant.scopes,
            resource=grant.resource,
            subject=grant.id,
            claims={"name": grant.name, "read_only": grant.read_only},
        )

    async def revoke_token(self, token: sdk.AccessToken | sdk.RefreshToken) -> None:
        await asyncio.to_thread(self._grants.revoke, token.subject or "")


def remember(table: dict[K, V], key: K, value: V) -> None:
    """Add to a table that strangers can fill, in place of its oldest row if it is full."""
    table[key] = value
    if len(table) > _MOST_REMEMBERED:
        del table[next(iter(table))]


def _reply(access_token: str, refresh_token: str) -> OAuthToken:
    return OAuthToken(access_token=access_token, refresh_token=refresh_token, expires_in=ACCESS_SECONDS)


def _name_of(client: OAuthClientInformationFull) -> str:
    return " ".join((client.client_name or "").split())[:_NAME_CHARS] or "Unnamed client"


def _without_port(url: AnyUrl) -> tuple[str | None, ...]:
    return url.scheme, url.username, url.password, url.host, url.path, url.query, url.fragment


def _is_safe_redirect(url: AnyUrl) -> bool:
    if url.username or url.password or url.fragment or url.scheme in ("javascript", "data", "file", "vbscript", "blob"):
        return False
    return url.scheme != "http" or is_loopback(url.host or "")
