"""Who may reach a home from the web: the pairing code, and the clients that signed in with one.

They are kept in one private file outside the home, so that no tool reads it and no sync carries it. The server and the
commands share the file, which is why a revocation counts at once. Codes and tokens are stored only as hashes.
"""

import contextlib
import functools
import hashlib
import re
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from soul_mcp.config import config_folder
from soul_mcp.exceptions import NotFound, SoulMemoryError
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.state import Json
from soul_mcp.store.text import read_bytes, storage_errors

PAIRING_SECONDS = 10 * 60
ACCESS_SECONDS = 24 * 3600
_REFRESH_SECONDS = 180 * 24 * 3600
# Two windows of one client may refresh at the same moment. A later use of a spent token means that it was copied.
_RACE_SECONDS = 60
# These cannot be mistaken for each other. Twelve of them are too many to guess, however many addresses try.
_CODE_SIGNS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
_KEPT_REGISTRATIONS = 100


class Grant(BaseModel):
    """The person's consent to one client, and the hashes of the tokens that it holds now."""

    id: str
    client_id: str
    name: str
    redirect: str
    resource: str
    scopes: list[str]
    read_only: bool
    signed_in: float
    refreshed: float = 0
    # When each access token expires. The one before the latest is kept, for requests that are under way.
    access: dict[str, int] = {}
    refresh: str = ""
    # All refresh tokens of a grant start with the same secret, by which a spent one is recognised.
    family: str = ""


class _Stored(BaseModel):
    pairing_code: str = ""
    pairing_ends: float = 0
    grants: list[Grant] = []
    # By client id. A registration outlasts its grant, since a client signs in again with the id that it has.
    registrations: dict[str, Json] = {}


class Grants:
    def __init__(self, home: Path) -> None:
        self._path = config_folder() / "clients" / f"{stable_id(str(home))}.json"

    def new_pairing_code(self) -> str:
        """A code for one consent. It takes the place of any earlier one."""
        code = "-".join("".join(secrets.choice(_CODE_SIGNS) for _ in range(4)) for _ in range(3))
        with self._changing() as stored:
            stored.pairing_code, stored.pairing_ends = _code_hash(code), time.time() + PAIRING_SECONDS
        return code

    def waiting_code(self) -> str:
        """The hash of the pairing code that can be used now, or ""."""
        stored = self._read()
        return stored.pairing_code if time.time() < stored.pairing_ends else ""

    def spend_pairing_code(self, typed: str) -> bool:
        if self.waiting_code() != _code_hash(typed):
            return False
        with self._changing() as stored:
            unspent = stored.pairing_code == _code_hash(typed)
            if unspent:
                stored.pairing_code = ""
        return unspent

    def all(self) -> list[Grant]:
        return [grant for grant in self._read().grants if time.time() < grant.refreshed + _REFRESH_SECONDS]

    def registration(self, client_id: str) -> Json | None:
        return self._read().registrations.get(client_id)

    def with_access_token(self, token: str) -> Grant | None:
        hashed = _hash(token)
        return next((grant for grant in self._read().grants if time.time() < grant.access.get(hashed, 0)), None)

    def with_refresh_token(self, token: str) -> Grant | None:
        """The grant that this token was issued under, whether or not it is spent."""
        family = _hash(token.partition(".")[0])
        return next((grant for grant in self.all() if grant.family == family), None)

    def add(self, grant: Grant, registration: Json) -> tuple[str, str]:
        """Store a grant in place of its client's earlier one, and give its access and refresh tokens."""
        with self._changing() as stored:
            stored.grants = [other for other in stored.grants if other.client_id != grant.client_id] + [grant]
            stored.registrations[grant.client_id] = registration
            in_use = {other.client_id for other in stored.grants}
            for client_id in set(list(stored.registrations)[:-_KEPT_REGISTRATIONS]) - in_use:
                del stored.registrations[client_id]
            return _issue(grant, secrets.token_urlsafe(16))

    def rotate(self, grant_id: str, refresh_token: str) -> tuple[str, str] | None:
        """New tokens for a refresh token, which is then spent. None if it was spent already, or its grant is gone."""
        with self._changing() as stored:
            grant = next((grant for grant in stored.grants if grant.id == grant_id), None)
            if grant and grant.refresh == _hash(refresh_token):
                return _issue(grant, refresh_token.partition(".")[0])
            if grant and time.time() > grant.refreshed + _RACE_SECONDS:
                stored.grants.remove(grant)
            return None

    def revoke(self, grant_id: str) -> Grant:
        with self._changing() as stored:
            grant = next((grant for grant in stored.grants if grant.id == grant_id), None)
            if grant is None:
                raise NotFound(f"No client has the id {grant_id[:100]!r}. `soul-mcp clients` lists them.")
            stored.grants.remove(grant)
            return grant

    def _read(self) -> _Stored:
        try:
            return _parse(read_bytes(self._path))
        except ValidationError:
            raise SoulMemoryError(f"{self._path} is damaged. Delete it, and sign each client in again.") from None

    @contextlib.contextmanager
    def _changing(self) -> Iterator[_Stored]:
        with storage_errors("write", self._path), disk.locked(self._path.with_suffix(".lock")):
            stored = self._read().model_copy(deep=True)
            yield stored
            # This keeps the file out of a repository that holds the user's whole folder.
            disk.replace(self._path.with_name(".gitignore"), b"*\n")
            disk.replace(self._path, stored.model_dump_json().encode())


@functools.lru_cache(1)
def _parse(data: bytes | None) -> _Stored:
    return _Stored.model_validate_json(data or b"{}")


def _issue(grant: Grant, family: str) -> tuple[str, str]:
    access, refresh = secrets.token_urlsafe(32), f"{family}.{secrets.token_urlsafe(32)}"
    grant.refreshed, grant.refresh, grant.family = time.time(), _hash(refresh), _hash(family)
    grant.access = dict(list(grant.access.items())[-1:]) | {_hash(access): int(grant.refreshed) + ACCESS_SECONDS}
    return access, refresh


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _code_hash(typed: str) -> str:
    """Case, spaces and dashes do not count, as a phone's keyboard changes them."""
    return _hash(re.sub(r"[\W_]", "", typed).upper())
