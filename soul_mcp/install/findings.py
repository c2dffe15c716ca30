"""What `doctor` reports, and how a check is run so that nothing it meets can stop the others."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from soul_mcp.exceptions import SoulError
from soul_mcp.store.secrets import masked

Level = Literal["ok", "note", "fault"]
# What a check yields: a level and a message.
Result = tuple[Level, str]


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    # The message of a fault ends with its fix.
    message: str


def run_check(name: str, check: Callable[[], Iterable[Result]]) -> Iterator[Finding]:
    def finding(level: Level, message: str) -> Finding:
        return Finding(name, level, masked(message))

    try:
        for level, message in check():
            yield finding(level, message)
    except SoulError as error:
        yield finding("fault", str(error))
    except OSError as error:
        yield finding("fault", f"{error}. Check the path and its permissions.")
    except Exception as error:
        yield finding("fault", f"This check failed with {error!r}. That is a bug in soul-mcp; please report it.")
