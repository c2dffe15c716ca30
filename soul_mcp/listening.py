"""The socket of the HTTP server and of the page."""

import socket

from soul_mcp.exceptions import InvalidArgument


def listen(host: str, port: int, options: str) -> socket.socket:
    """`options` names the flags that choose another address."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InvalidArgument(
            f"Cannot listen on {host} port {port}: {error.strerror or error}. Choose another {options}."
        ) from None
    # Connections inherit this. Without it, each reply waits for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
