"""Who is making the change that is under way, and why.

A way in (a tool call, a command, the page, a hook) names the author once. The services read it when they store an
entry or log a change, so no rule about that stands in a way in.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

# The values of `via` under which the person acts, and not a model.
PAGE = "page"
COMMAND_LINE = "cli"


@dataclass(frozen=True)
class Author:
    """`via` names a host, such as claude-code, or one of our own ways in. It is empty if that is unknown."""

    via: str = ""
    reason: str = ""

    @property
    def is_person(self) -> bool:
        return self.via in (PAGE, COMMAND_LINE)


_author: ContextVar[Author | None] = ContextVar("author", default=None)


def current_author() -> Author:
    return _author.get() or Author()


@contextlib.contextmanager
def acting_as(author: Author) -> Iterator[None]:
    token = _author.set(author)
    try:
        yield
    finally:
        _author.reset(token)
