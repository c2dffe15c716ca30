"""What the person asks `install` for, and the choices that a host's files cannot hold for the next time."""

import contextlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from soul_mcp import config
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.text import read_bytes, storage_errors

# What the hooks keep of a conversation: its turns for good, its turns for 30 days on this machine, or nothing.
Keep = Literal["capture", "record", "nothing"]


@dataclass(frozen=True)
class Choices:
    """None keeps what an earlier install chose."""

    home: Path | None = None
    model: config.ModelConfig | None = None
    no_model: bool = False
    store_key: bool | None = None
    flow: bool | None = None
    learn: bool | None = None
    hooks: bool | None = None
    record: bool | None = None
    capture: bool | None = None
    approve: bool | None = None
    import_memory: bool | None = None
    # Variables that set up the index, on which the server and the hooks must agree.
    index: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Remembered:
    """The earlier choices for one file of a host. What the host's files show counts before these."""

    hooks: bool = True
    keep: Keep = "capture"
    store_key: bool = True
    # False once the person has declined to import the host's own memory.
    offer_import: bool = True

    @classmethod
    def read(cls, host_file: Path) -> "Remembered":
        with contextlib.suppress(ValueError, TypeError):
            found = cls(**json.loads(read_bytes(_file_for(host_file)) or b"{}"))
            return found if found.keep in get_args(Keep) else replace(found, keep="nothing")
        return cls(keep="nothing")

    def updated_by(self, choices: Choices) -> "Remembered":
        """Only --capture and --record can widen what is kept."""
        keep: Keep = "record" if self.keep == "capture" and choices.capture is False else self.keep
        if choices.capture or choices.record is not None:
            keep = "capture" if choices.capture else "record" if choices.record else "nothing"
        hooks = bool(self.hooks or choices.record or choices.capture) if choices.hooks is None else choices.hooks
        return replace(self, hooks=hooks, keep=keep, store_key=bool(choices.store_key))

    def save(self, host_file: Path) -> None:
        """The defaults need no file."""
        file = _file_for(host_file)
        with storage_errors("write", file):
            if self == Remembered():
                disk.delete(file)
            else:
                disk.replace(file, json.dumps(vars(self)).encode())


def _file_for(host_file: Path) -> Path:
    return config.config_folder() / "choices" / f"{stable_id(str(config.absolute(host_file)))}.json"
