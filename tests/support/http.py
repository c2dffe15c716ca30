"""A server on streamable HTTP, and a client's transport to it."""

import contextlib
import os
import re
import subprocess

import httpx2
from mcp.client.streamable_http import streamable_http_client

from support.harness import PATIENCE, command

TOKEN = "a-token-for-tests"


@contextlib.contextmanager
def listening(home, *args, port=0, **env):
    """The URL of a server on a free port, and its standard error."""
    argv = command(home, "--http", port, *args)
    with subprocess.Popen(argv, env={**os.environ, **env}, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield re.fullmatch(r"Serving (http://127\.0\.0\.1:\d+/mcp)\n", process.stderr.readline())[1], process.stderr
        finally:
            process.kill()


@contextlib.asynccontextmanager
async def transport(url, token=TOKEN):
    options = {"headers": {"Authorization": f"Bearer {token}"}, "timeout": PATIENCE, "trust_env": False}
    async with httpx2.AsyncClient(**options) as client, streamable_http_client(url, http_client=client) as streams:
        yield streams
