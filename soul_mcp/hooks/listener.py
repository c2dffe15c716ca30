"""A server's end of the channel. It answers hooks with the index and the model that the server has already loaded."""

import contextlib
import hmac
import logging
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from soul_mcp.app import App
from soul_mcp.hooks import channel, seen
from soul_mcp.hooks.options import Options
from soul_mcp.store import disk

# Python has none on Windows.
UNIX_SOCKETS = hasattr(socket, "AF_UNIX")
# macOS allows 104 bytes for the path of a socket, and Linux 108.
_SOCKET_PATH_BYTES = 100
_SHORT_FOLDER_PREFIX = "soul-mcp-"
_PEER_SECONDS = 5.0
# By then the host has its list of tools, and the person is still typing the first prompt.
_WARM_UP_SECONDS = 1.0

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def listening(app: App) -> Iterator[None]:
    """Answer this home's hooks while the block runs. If the channel cannot be opened, hooks answer by themselves."""
    with contextlib.ExitStack() as cleanup:
        try:
            _Listener(app).start(cleanup)
        except OSError as error:
            _log.warning("Hooks cannot reach this server, so they will be slower: %s", error)
        yield


class _Listener:
    """One thread accepts connections, and each hook gets a thread of its own. All end with the process."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._folder = Path(channel.servers_folder(str(app.config.cache)))
        name = channel.name_prefix(str(app.config.home)) + os.urandom(4).hex()
        self._address_file = self._folder / (name + channel.ADDRESS_SUFFIX)
        self._is_loaded = False

    def start(self, cleanup: contextlib.ExitStack) -> None:
        disk.make_folder(self._folder)
        others = list(self._folder.glob("*" + channel.ADDRESS_SUFFIX))
        if sys.platform != "win32" and UNIX_SOCKETS:
            path = self._socket_path()
            cleanup.callback(_remove_socket, path)
            server = socket.create_server(str(path), family=socket.AF_UNIX)
            path.chmod(0o600)
        else:
            server = socket.create_server(("127.0.0.1", 0))
        cleanup.callback(_close, server)
        secrets = os.urandom(channel.SECRET_BYTES), os.urandom(channel.SECRET_BYTES)
        address = channel.Address(server.getsockname(), *secrets)
        disk.replace(self._address_file, address.to_bytes())
        cleanup.callback(disk.delete, self._address_file)
        threading.Thread(target=self._accept, args=(server, address), name="soul-hooks", daemon=True).start()
        if others:
            threading.Thread(target=_remove_ended_servers, args=(others,), name="soul-hooks", daemon=True).start()
        warm_up = threading.Timer(_WARM_UP_SECONDS, self._warm_up)
        warm_up.daemon = True
        warm_up.start()
        cleanup.callback(warm_up.cancel)

    def _warm_up(self) -> None:
        """Load the index and the model before the first prompt, if this user has hooks at all."""
        config = self._app.config
        # A search that fails here fails again for whoever asks next, who is then told why.
        with contextlib.suppress(Exception):
            if seen.folder_of(config).is_dir() and config.home.is_dir():
                from soul_mcp.hooks.answer import bearing_on

                bearing_on(self._app.services.memory, "What are we working on?")
                self._is_loaded = True

    def _socket_path(self) -> Path:
        path = self._address_file.with_suffix("")
        if len(os.fsencode(path)) <= _SOCKET_PATH_BYTES:
            return path
        # TMPDIR can be too long as well.
        return Path(tempfile.mkdtemp(prefix=_SHORT_FOLDER_PREFIX, dir="/tmp"), "socket")

    def _accept(self, server: socket.socket, address: channel.Address) -> None:
        while True:
            try:
                connection, _ = server.accept()
            except ConnectionAbortedError:
                continue
            except OSError:
                # The server is ending, or has run out of descriptors. Once it is closed, no hook waits for it.
                server.close()
                return
            threading.Thread(target=self._serve, args=(connection, address), name="soul-hook", daemon=True).start()

    def _serve(self, connection: socket.socket, address: channel.Address) -> None:
        # After any fault the hook answers by itself, and reports the fault if it meets the same one.
        with connection, contextlib.suppress(Exception):
            connection.settimeout(_PEER_SECONDS)
            if hmac.compare_digest(channel.receive_bytes(connection, channel.SECRET_BYTES), address.hook_secret):
                connection.sendall(address.server_secret)
                self._answer(connection)

    def _answer(self, connection: socket.socket) -> None:
        arguments, variables, cwd, event = channel.receive(connection)
        if not self._is_loaded:
            channel.send(connection, channel.STILL_LOADING)
        from soul_mcp.hooks import request

        options = Options(arguments, variables, cwd)
        if not request.can_answer(self._app.config, options):
            channel.send(connection, None)
            return
        handling = request.Request(self._app, options, event)
        channel.send(connection, handling.reply())
        self._is_loaded |= handling.has_searched
        if channel.receive(connection):
            channel.send(connection, handling.finish())
            # Hooks try the newest address file first, and so pass over a server that is stopped.
            os.utime(self._address_file)


def _close(server: socket.socket) -> None:
    # On Linux only a shutdown wakes the thread that waits in accept. Other systems refuse it, and wake on close.
    with contextlib.suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)
    server.close()


def _remove_socket(path: Path) -> None:
    with contextlib.suppress(OSError):
        disk.delete(path)
        if path.parent.name.startswith(_SHORT_FOLDER_PREFIX):
            path.parent.rmdir()


def _remove_ended_servers(address_files: list[Path]) -> None:
    """A server that was killed leaves its files behind."""
    for file in address_files:
        with contextlib.suppress(OSError):
            address = channel.Address.read(str(file))
            try:
                address.connect(_PEER_SECONDS).close()
            except (ConnectionRefusedError, FileNotFoundError):
                disk.delete(file)
                if isinstance(address.place, str):
                    _remove_socket(Path(address.place))
