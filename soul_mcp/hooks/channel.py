"""The private channel between a hook and a running server.

Each server writes an address file in the cache folder, which only this user can read. It names a Unix socket in a
private folder, or a loopback port on Windows, and holds two secrets. One exchange goes like this:

1. The hook sends the first secret, and the server the second. Each now knows that the other can read the file.
2. The hook sends its options and the event.
3. The server sends the reply, or None if its settings differ from the hook's. It has written nothing so far.
   If it has yet to load its index and model, it first sends STILL_LOADING, and the hook waits longer.
4. The hook sends True to accept the reply. A hook that has given up waiting does not, so no turn is stored twice.
5. The server stores what the event calls for, and sends what went wrong, or an empty text.
"""

import _socket
import marshal
import os
import sys
import zlib

# Spelled out, as importing `typing` for it would slow every hook.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ADDRESS_SUFFIX = ".address"
SECRET_BYTES = 32
# Not a text, so that no reply can be taken for it.
STILL_LOADING = 1
_LENGTH_BYTES = 4
# Both ends must run the same code. An upgrade rewrites this file, so a server that is older has another stamp.
_CODE_STAMP = f"{os.path.realpath(__file__)} {os.stat(__file__).st_mtime_ns}"


class Address:
    """Where one server listens: the path of a socket, or a host and a port."""

    def __init__(self, place: str | tuple[str, int], hook_secret: bytes, server_secret: bytes) -> None:
        self.place = place
        self.hook_secret = hook_secret
        self.server_secret = server_secret

    @classmethod
    def read(cls, path: str) -> "Address":
        with open(path, "rb") as file:
            try:
                return cls(*marshal.load(file))
            except (EOFError, ValueError, TypeError):
                raise ConnectionRefusedError(f"{path} holds no address") from None

    def to_bytes(self) -> bytes:
        return marshal.dumps((self.place, self.hook_secret, self.server_secret))

    def connect(self, seconds: float) -> _socket.socket:
        if sys.platform != "win32" and isinstance(self.place, str):
            connection = _socket.socket(_socket.AF_UNIX)
        else:
            connection = _socket.socket(_socket.AF_INET)
        try:
            connection.settimeout(seconds)
            connection.connect(self.place)
        except OSError:
            connection.close()
            raise
        return connection


def servers_folder(cache: str) -> str:
    return os.path.join(cache, "servers")


def default_cache() -> str:
    """The folder that `config.cache_folder` gives, found without importing platformdirs."""
    if sys.platform == "win32":
        return os.path.join(os.environ.get("LOCALAPPDATA", ""), "soul-mcp", "Cache")
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.path.join(os.environ.get("XDG_CACHE_HOME", "").strip() or os.path.expanduser(usual), "soul-mcp")


def name_prefix(home: str) -> str:
    """How the files of the servers that run this code on `home` begin. The server checks the home exactly."""
    identity = f"{_CODE_STAMP} {os.path.normcase(os.path.realpath(home))}"
    return f"{zlib.crc32(os.fsencode(identity)):08x}-"


def send(connection: _socket.socket, message: object) -> None:
    data = marshal.dumps(message)  # type: ignore[arg-type]
    connection.sendall(len(data).to_bytes(_LENGTH_BYTES) + data)


def receive(connection: _socket.socket) -> "Any":
    """Only for use once the other end has shown its secret."""
    length = int.from_bytes(receive_bytes(connection, _LENGTH_BYTES))
    return marshal.loads(receive_bytes(connection, length))


def receive_bytes(connection: _socket.socket, length: int) -> bytes:
    data = bytearray()
    while len(data) < length:
        part = connection.recv(length - len(data))
        if not part:
            raise ConnectionResetError("the other end closed the channel")
        data += part
    return bytes(data)
