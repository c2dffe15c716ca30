"""Work that is failing where nobody watches: a sync, a model's download, a background job.

Each kind of work has one small file, which counts its failures in a row and is deleted by its next success.
`doctor` and `wake` read these files.
"""

import contextlib
import json
import time
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from soul_mcp.config import Config
from soul_mcp.exceptions import SoulError
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.secrets import masked
from soul_mcp.wording import counted

# In a home, and in the cache. A cause may quote a file's name or a model's reply, so a scrub deletes the first.
HOME_FOLDER, _CACHE_FOLDER = ".state/failing", "failing"
_CAUSE_CHARS = 600
# Work that has not been tried for this long was probably turned off.
_RECENT_SECONDS = 14 * 24 * 3600


@dataclass(frozen=True)
class Failure:
    """`cause` is that of the last try. `calls` and `tokens` are what all the tries have spent on a model."""

    work: str
    cause: str
    first: float
    last: float
    tries: int
    calls: int
    tokens: int

    @property
    def is_recent(self) -> bool:
        return time.time() - self.last < _RECENT_SECONDS

    @property
    def message(self) -> str:
        since = f"{datetime.fromtimestamp(self.first):%Y-%m-%d %H:%M}"
        when = f"at {since}" if self.tries == 1 else f"{self.tries} times since {since}"
        tokens = f" and {counted(self.tokens, 'token')}" if self.tokens else ""
        spent = f", and has spent {counted(self.calls, 'model call')}{tokens}" if self.calls else ""
        return f"{self.work.capitalize()} failed {when}{spent}. {self.cause}"


class Failing:
    """The record of one kind of work, whose name is a word such as "sync". Keeping it never raises an error."""

    def __init__(self, work: str, file: Path) -> None:
        self._work, self._file = work, file

    @classmethod
    def in_home(cls, root: Path, work: str) -> "Failing":
        return cls(work, root / HOME_FOLDER / f"{work}.json")

    @classmethod
    def in_cache(cls, cache: Path, work: str, subject: object) -> "Failing":
        """For work whose result lies in the cache. `subject` is the model or the home that it is done for."""
        return cls(work, cache / _CACHE_FOLDER / f"{stable_id(work, str(subject))}.json")

    def add(self, cause: str, calls: int = 0, tokens: int = 0) -> None:
        """Count one more failure. `cause` says what went wrong, and what to do about it."""
        now = time.time()
        old = self.read() or Failure(self._work, "", now, now, 0, 0, 0)
        cause = " ".join(masked(cause).split())[:_CAUSE_CHARS]
        new = Failure(self._work, cause, old.first, now, old.tries + 1, old.calls + calls, old.tokens + tokens)
        with contextlib.suppress(OSError, SoulError):
            disk.replace(self._file, json.dumps(asdict(new)).encode())

    def clear(self) -> None:
        with contextlib.suppress(OSError):
            disk.delete(self._file)

    def read(self) -> Failure | None:
        """None if the work last succeeded, or the file is damaged."""
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError, OverflowError):
            failure = Failure(**json.loads(self._file.read_bytes()))
            if all(isinstance(number, int | float) for number in list(asdict(failure).values())[2:]):
                return failure if failure.message else None
        return None


def failures(config: Config) -> list[Failure]:
    """All that is failing for this home."""
    names = sorted(name for name in disk.names_in(config.home / HOME_FOLDER) if name.endswith(".json"))
    records = [Failing.in_home(config.home, name.removesuffix(".json")) for name in names]
    records.append(Failing.in_cache(config.cache, "indexing", config.home))
    if config.embedding_model:
        models = dict.fromkeys((config.embedding_model, config.multilingual_model))
        records += [Failing.in_cache(config.cache, "embedding", model) for model in models]
    return [failure for record in records if (failure := record.read())]
