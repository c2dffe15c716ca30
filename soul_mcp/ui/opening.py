"""Opening the page in the person's browser without showing its secret to other users."""

import contextlib
import html
import tempfile
from collections.abc import Iterator
from pathlib import Path

from soul_mcp.config import cache_folder
from soul_mcp.store import disk
from soul_mcp.store.text import storage_errors

_REDIRECT = """<!doctype html>
<meta charset="utf-8">
<title>soul</title>
<meta http-equiv="refresh" content="0; url={link}">
<a href="{link}">Open the page</a>
"""


@contextlib.contextmanager
def private_redirect(link: str) -> Iterator[str]:
    """The address of a file that leads to `link`, and that only this user can read.

    A browser is given its address on a command line, which every user of the machine can see.
    """
    with contextlib.ExitStack() as stack:
        with storage_errors("write", cache_folder()):
            disk.make_folder(cache_folder())
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="page-", dir=cache_folder()))
            file = Path(folder, "open.html")
            disk.replace(file, _REDIRECT.format(link=html.escape(link)).encode())
        yield file.as_uri()
