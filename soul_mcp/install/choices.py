"""What the person asks `install` for."""

from dataclasses import dataclass, field
from pathlib import Path

from soul_mcp.config import ModelConfig


@dataclass(frozen=True)
class Choices:
    """None keeps what an earlier install chose."""

    home: Path | None = None
    model: ModelConfig | None = None
    no_model: bool = False
    store_key: bool = True
    flow: bool | None = None
    learn: bool | None = None
    hooks: bool = True
    record: bool | None = None
    capture: bool | None = None
    approve: bool | None = None
    # Variables that set up the index, on which the server and the hooks must agree.
    index: dict[str, str] = field(default_factory=dict)
