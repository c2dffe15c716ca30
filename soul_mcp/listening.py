"""The socket of the HTTP server and of the page, and what their addresses mean."""

import ipaddress
import socket
from urllib.parse import urlsplit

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


def host_in(url: str) -> str:
    """The host's name or address, or "" if there is none to be read."""
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def ip_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """None if `name` is a name and no plain address."""
    try:
        return ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    address = ip_address(name)
    return address.is_loopback if address else name == "localhost"
